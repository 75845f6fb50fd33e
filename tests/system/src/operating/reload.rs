//! SIGHUP, and what a service manager is told.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lab::{Agent, Lab, Node, wait_until_with_timeout};

use super::Operator;
use crate::fixture::{OnePort, WEB};

/// Plays systemd's end of `sd_notify`.
struct Manager(UnixDatagram);

impl Manager {
    fn start(node: &Node, agent: &Agent) -> Result<Self> {
        let socket = node.enter(|| Ok(UnixDatagram::bind("/run/notify")?))?;
        socket.set_read_timeout(Some(Duration::from_secs(45)))?;
        let manager = "export NOTIFY_SOCKET=/run/notify WATCHDOG_USEC=8000000 WATCHDOG_PID=$$";
        node.start_agent(&agent.under(&["sh", "-c", &format!("{manager}; exec \"$@\""), "sh"]))?;
        Ok(Self(socket))
    }

    fn next(&self) -> Result<String> {
        let mut message = [0; 256];
        let length = self.0.recv(&mut message)?;
        Ok(String::from_utf8_lossy(&message[..length]).into_owned())
    }

    fn expect(&self, state: &str) -> Result<()> {
        for _ in 0..30 {
            if self.next().with_context(|| format!("no {state}"))?.contains(state) {
                return Ok(());
            }
        }
        anyhow::bail!("the manager was never told {state}")
    }
}

pub fn sighup_applies_the_lists_and_a_bad_file_changes_nothing(agent: &Agent) -> Result<()> {
    const TENANT: &str = "10.0.0.11";
    const GATEWAY: &str = "203.0.113.2";
    let one = OnePort::in_lab(Lab::light_for(agent)?)?;
    let (lab, node) = (&one.lab, &one.lab.nodes[0]);
    let operator = Operator { node, agent };
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
    lab.cloud.router("router", &[&private])?.gateway(&one.public, &[GATEWAY], &[node])?;
    private.port("inner", &[TENANT])?.bind(node)?;

    node.ovs.server.signal(lab::Signal::SIGSTOP)?;
    let manager = Manager::start(node, agent)?;
    manager.expect("READY=1")?;
    manager.expect("WATCHDOG=1")?;
    operator.expect_page("/readyz", 503, &["vswitch database is not current"])?;
    node.ovs.server.signal(lab::Signal::SIGCONT)?;
    lab.leaf.expect_routes(&[(node, &WEB), (node, &[GATEWAY])])?;
    let withdrawals = lab.leaf.record_withdrawals()?;

    let tenants = agent.set("expose_tenant_networks", "true");
    node.reload_agent(&tenants.set("denied_prefixes", "203.0.113.8/29").set("debug", "true"))?;
    manager.expect("RELOADING=1")?;
    manager.expect("READY=1")?;
    let filtered = [WEB[1], GATEWAY, TENANT];
    lab.leaf.expect_routes(&[(node, &filtered)])?;
    operator.expect_broken(WEB[0], "ovn", "denied_prefixes lists 203.0.113.8/29")?;
    operator.expect(&["explain", TENANT], 0, &["as a host of 10.0.0.0/24"])?;
    operator.expect(&["status"], 0, &["SKIPPED", "denied_prefixes lists"])?;
    node.agent.expect_logged("DEBUG")?;

    let bad = agent.set("denied_prefixes", "everything");
    node.reload_agent(&bad)?;
    manager.expect("READY=1")?;
    let operator = Operator { node, agent: &bad };
    operator.expect(
        &["status"],
        3,
        &["the old configuration stays", "everything", "state ready"],
    )?;
    operator.expect_metrics(&["config_reload_successful 0"])?;
    lab.leaf.expect_routes(&[(node, &filtered)])?;

    node.reload_agent(&tenants.set("denied_networks", &private.row.uuid).set("bgp_nic", "other"))?;
    lab.leaf.expect_routes(&[(node, &WEB), (node, &[GATEWAY])])?;
    operator.expect_broken(TENANT, "ovn", "denied_networks lists its network")?;
    node.agent.expect_logged("kernel_layout")?;
    ensure!(!node.sh("ip -brief link")?.contains("other"), "bgp_nic changed without a restart");
    operator.expect(&["status"], 0, &[])?;
    let seen = withdrawals.seen()?;
    ensure!(seen.iter().eq([TENANT, WEB[0]]), "the reloads withdrew {seen:?}");
    Ok(())
}

/// A pipe in the place of `rt_tables` blocks the loop until somebody writes to it.
pub fn a_stuck_loop_fails_the_probes_and_starves_the_watchdog(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let operator = Operator { node, agent };
    node.sh("cd /etc/iproute2; rm rt_tables; mkfifo rt_tables")?;
    let manager = Manager::start(node, agent)?;
    manager.expect("READY=1")?;
    operator.expect(&["status"], 1, &["busy"])?;
    operator.expect_page("/readyz", 503, &["busy"])?;
    manager.0.set_nonblocking(true)?;
    wait_until_with_timeout(Duration::from_secs(55), || {
        let (status, body) = operator.get("/healthz")?;
        while manager.next().is_ok() {}
        ensure!(status == 503 && body.contains("stuck"), "/healthz is {status}");
        Ok(())
    })?;
    ensure!(node.agent.wait()?.code() == Some(1), "the stuck agent did not fail");
    ensure!(manager.next().is_err(), "a stuck agent gave a sign of life");
    node.enter(|| Ok(fs::remove_file("/etc/iproute2/rt_tables")?))
}
