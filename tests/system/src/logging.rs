//! The running agent's log destinations. The tests listen on the syslog and journal sockets
//! themselves, because systemd-journald needs cgroups, which the lab's guest kernel lacks.

use std::os::unix::net::UnixDatagram;
use std::{fs, iter};

use anyhow::{Context, Result, ensure};
use lab::{Agent, Node, wait_until};

use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(the_log_file_is_followed_through_logrotate),
    once!(missing_or_stuck_log_daemons_stop_no_announcement_and_catch_up),
    once!(a_closed_standard_output_stops_no_announcement).thorough(),
];

const SYSLOG: &str = "/run/syslog";
const JOURNAL: &str = "/run/systemd/journal/socket";

/// The agent, with `/dev/log` leading to [`SYSLOG`]. A lab may share `/dev` with the machine.
fn with_own_dev() -> Agent {
    let script = format!(
        "mkdir /run/dev
        touch /run/dev/null
        mount --bind /dev/null /run/dev/null
        ln -s {SYSLOG} /run/dev/log
        mount --rbind /run/dev /dev
        exec ovn-bgp-agent \"$@\""
    );
    Agent::program(["unshare", "--mount", "sh", "-ec", &script, "sh"])
}

fn listen(node: &Node, path: &str) -> Result<UnixDatagram> {
    let socket = node.enter(|| Ok(UnixDatagram::bind(path)?))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// Fills a listener's queue. Each datagram has a new sender, so that no sender's limit comes first.
fn fill(path: &str) -> Result<()> {
    loop {
        let sender = UnixDatagram::unbound()?;
        sender.set_nonblocking(true)?;
        if sender.send_to(b"filler", path).is_err() {
            return Ok(());
        }
    }
}

fn received(socket: &UnixDatagram) -> Vec<String> {
    let mut buffer = [0; 1 << 16];
    let next = || {
        let size = socket.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..size]).into_owned())
    };
    iter::from_fn(next).collect()
}

/// Waits until `records` gives an INFO record about the address, and returns it.
fn expect_logged(
    node: &Node,
    address: &str,
    records: impl Fn() -> Result<Vec<String>>,
) -> Result<String> {
    let fields = format!(" {} INFO ovn_bgp_agent", node.agent.pid()?);
    wait_until(|| {
        let mut records = records()?;
        records.retain(|record| record.contains(&fields) && record.contains(address));
        records.pop().with_context(|| format!("nothing is logged about {address}"))
    })
}

fn the_log_file_is_followed_through_logrotate(agent: &Agent) -> Result<()> {
    const FILE: &str = "/var/log/ovn-bgp-agent.log";
    let one = OnePort::announced_by(&agent.set("log_dir", "/var/log"))?;
    let node = &one.lab.nodes[0];
    let lines = || Ok(node.read(FILE)?.lines().map(String::from).collect());
    expect_logged(node, WEB[1], lines)?;
    // logrotate refuses a directory that everyone can write to.
    node.sh("chmod 755 /var/log")?;
    for mode in ["create", "nocreate", "copytruncate"] {
        node.write("/run/logrotate.conf", format!("{FILE} {{\n{mode}\n}}\n"))?;
        node.sh("logrotate --force --state /run/logrotate.state /run/logrotate.conf")?;
        one.expect_agent_reacts()?;
        expect_logged(node, OnePort::PROBE, lines)?;
        let log = node.read(FILE)?;
        ensure!(!log.contains(WEB[1]) && !log.contains('\0'), "{mode} left this behind: {log:?}");
    }
    ensure!(node.agent.log()?.is_empty(), "the agent also printed its records");
    Ok(())
}

fn missing_or_stuck_log_daemons_stop_no_announcement_and_catch_up(_: &Agent) -> Result<()> {
    let agent = with_own_dev().set("use_journal", "true").set("use_syslog", "true");
    let one = OnePort::announced_by(&agent.set("syslog_log_facility", "LOG_LOCAL3"))?;
    let node = &one.lab.nodes[0];
    let said = node.agent.log()?;
    for path in ["/dev/log", JOURNAL] {
        ensure!(said.matches(path).count() == 1, "{path} should be reported once:\n{said}");
    }

    node.enter(|| Ok(fs::create_dir_all("/run/systemd/journal")?))?;
    let (syslog, journal) = (listen(node, SYSLOG)?, listen(node, JOURNAL)?);
    for path in [SYSLOG, JOURNAL] {
        node.enter(|| fill(path))?;
    }
    one.expect_agent_reacts()?;
    for socket in [&syslog, &journal] {
        ensure!(received(socket).len() > 1, "the queue was not filled");
    }

    one.expect_agent_reacts()?;
    let record = expect_logged(node, OnePort::PROBE, || Ok(received(&syslog)))?;
    ensure!(record.starts_with("<158>"), "not local3.info: {record}");
    let record = expect_logged(node, OnePort::PROBE, || Ok(received(&journal)))?;
    for field in ["PRIORITY=6", "SYSLOG_FACILITY=19", "SYSLOG_IDENTIFIER=ovn-bgp-agent"] {
        ensure!(record.lines().any(|line| line == field), "no {field} in {record}");
    }
    Ok(())
}

fn a_closed_standard_output_stops_no_announcement(_: &Agent) -> Result<()> {
    let into_closed_pipe = "ovn-bgp-agent \"$@\" | true";
    let one = OnePort::announced_by(&Agent::program(["sh", "-c", into_closed_pipe, "sh"]))?;
    one.expect_agent_reacts()?;
    let said = one.lab.nodes[0].agent.log()?;
    ensure!(said.contains("cannot log to standard output"), "the pipe was not closed:\n{said}");
    Ok(())
}
