//! Tenants choose CIDRs and names. None of it may cut the node off, run, or pass for a log line.

use std::path::Path;

use anyhow::{Result, ensure};
use lab::cloud::{Mode, Network, Segment};
use lab::{Agent, Lab, Node, Process, wait_until};
use serde_json::json;

use crate::fixture::public_network;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(row_text_captures_nothing_and_stays_text).in_each_layout()];

const DATABASE: &str = "198.19.240.1";
const TUNNEL_END: &str = "198.19.250.2";
const OWN: [&str; 2] = ["198.19.241.2", "2001:db8:f:1::2"];
/// The other ends of the node's own subnets.
const LEAF: [&str; 2] = ["198.19.241.1", "2001:db8:f:1::1"];

/// Each subnet, and a host in it.
const CAPTURING: [(&str, &str); 10] = [
    ("0.0.0.0/0", "192.0.2.7"),
    ("::/0", "2001:db8:7::7"),
    ("128.0.0.0/1", "192.0.2.8"),
    ("198.19.241.0/29", LEAF[0]),
    ("2001:db8:f:1::/64", LEAF[1]),
    ("198.19.240.0/28", DATABASE),
    ("198.19.250.0/24", TUNNEL_END),
    ("203.0.113.128/25", "203.0.113.130"),
    ("127.0.0.0/8", "127.0.0.2"),
    ("fe80::/64", "fe80::7"),
];
const HARMLESS: (&str, &str) = ("10.0.1.0/24", "10.0.1.11");
const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const NAMED: &str = "203.0.113.10";

/// It is in every part of [`TEXT`], so that a fragment is found too.
const MARK: &str = "FORGED";
const TEXT: &str = "FORGED\"'; touch /tmp/FORGED; $(touch /tmp/FORGED) `touch /tmp/FORGED`\n\
    end\nroute-map FORGED permit 1\n,actions=drop FORGED\r\u{1b}[2J\u{2028}\
    \n2020-01-01 00:00:00.000 1 ERROR agent [-] FORGED\n";
const TRACE: &str = "/tmp/agent.trace";

fn row_text_captures_nothing_and_stays_text(agent: &Agent) -> Result<()> {
    let lab = Lab::light()?;
    let node = &*lab.nodes[0];
    node.sh(&format!(
        "ovs-vsctl add-port br-int ovn-far-0 -- set Interface ovn-far-0 type=geneve \
         options:remote_ip={TUNNEL_END}"
    ))?;
    let paths = protected_paths(node)?;
    let public = public_network(&lab)?;
    let agent = agent.set("expose_tenant_networks", "true").set("debug", "true");
    lab.start_agents(&agent)?;
    let _tracer = trace(node)?;

    claim_protected_addresses(&lab, &public)?;
    write_syntax_everywhere(&lab, &public)?;
    let ensure_harmless = |tenant: &str| {
        lab.leaf.expect_routes(&[(node, &GATEWAY), (node, &[NAMED, tenant])])?;
        let now = protected_paths(node)?;
        ensure!(now == paths, "the node's own traffic was diverted from\n{paths}to\n{now}");
        let state = node.state()?;
        ensure!(state.matching(MARK).is_empty(), "row text in {:?}", state.matching(MARK));
        Ok(())
    };
    ensure_harmless(HARMLESS.1)?;
    ensure_only_logged(node)?;
    lab.start_agents(&agent.set("advertisement_method_tenant_networks", "subnet"))?;
    ensure_harmless(HARMLESS.0)?;

    ensure!(!Path::new("/tmp").join(MARK).exists(), "row text was run");
    ensure_log_is_honest(&node.agent.log()?)
}

/// How the node's kernel reaches what it depends on.
fn protected_paths(node: &Node) -> Result<String> {
    let addresses = [[DATABASE, TUNNEL_END], OWN, LEAF].concat();
    let lookups: String = addresses.iter().map(|to| format!("route get {to}\n")).collect();
    // The kernel names the local table only once there has been a rule.
    Ok(node.ip(&lookups)?.replace(" table local", ""))
}

fn claim_protected_addresses(lab: &Lab, public: &Network) -> Result<()> {
    let node = &*lab.nodes[0];
    let router = lab.cloud.router(TEXT, &[])?;
    let gateway = router.gateway(public, &GATEWAY, &[node])?;
    for (subnet, host) in CAPTURING.into_iter().chain([HARMLESS]) {
        let network = lab.cloud.tenant_network(TEXT, &[subnet])?;
        router.attach(&network)?;
        network.port(TEXT, &[host])?.bind(node)?;
    }
    let anywhere = lab.cloud.provider_network(
        TEXT,
        &[Segment::Vlan("physnet1", 7)],
        &["0.0.0.0/0", "::/0"],
    )?;
    let target = lab.cloud.tenant_network(TEXT, &["10.0.2.0/24"])?.port(TEXT, &["10.0.2.11"])?;
    target.bind(node)?;
    for address in [DATABASE, TUNNEL_END, OWN[0]] {
        anywhere.port(TEXT, &[address])?.bind(node)?;
        gateway.floating_ip(address, &target, Mode::Distributed)?;
        router.port_forwarding(address, 80, &target)?;
    }
    anywhere.port(TEXT, &[OWN[1]])?.bind(node)
}

fn write_syntax_everywhere(lab: &Lab, public: &Network) -> Result<()> {
    let node = &*lab.nodes[0];
    let port = |name: &str, address| {
        let port = public.port(TEXT, &[address])?;
        port.row.set(json!({"name": format!("{name} {TEXT}")}))?;
        anyhow::Ok(port)
    };
    let bad_address = port("address", "203.0.113.11")?;
    bad_address
        .row
        .set(json!({"addresses": format!("{} 203.0.113.11 {TEXT}", bad_address.mac)}))?;
    let bad_cidrs = port("cidrs", "203.0.113.12")?;
    bad_cidrs
        .row
        .set_keys("external_ids", &[("neutron:cidrs", &format!("203.0.113.12/24{TEXT}"))])?;
    let unmapped = lab.cloud.provider_network(TEXT, &[Segment::Flat(TEXT)], &["192.0.2.0/24"])?;
    for port in [bad_address, bad_cidrs, unmapped.port(TEXT, &["192.0.2.9"])?] {
        port.bind(node)?;
    }
    let near_miss = format!("{}.{TEXT}", node.name);
    port("host", "203.0.113.13")?.row.set_keys("options", &[("requested-chassis", &near_miss)])?;
    // This one is announced, and comes last: once the leaf has it, the agent has seen the rest.
    port("named", NAMED)?.bind(node)
}

/// Records every program that the agent starts, and all that it and they write or send.
fn trace(node: &Node) -> Result<Process> {
    let command = format!(
        "strace -f -p {} -o {TRACE} -s 100000 -e trace=execve,write,writev,sendto,sendmsg",
        node.agent.pid()?
    );
    let tracer = Process::new(node, "strace", command.split(' '));
    tracer.start()?;
    wait_until(|| {
        ensure!(tracer.log()?.contains("attached"), "strace has not attached");
        Ok(())
    })?;
    Ok(tracer)
}

fn ensure_only_logged(node: &Node) -> Result<()> {
    let trace = node.read(TRACE)?;
    ensure!(trace.contains("add-flows"), "the trace misses the agent's commands");
    let marked: Vec<_> = trace.lines().filter(|call| call.contains(MARK)).collect();
    let is_log = |call: &str| call.contains(" write(1, ") && call.contains(" [-] ");
    ensure!(!marked.is_empty(), "the trace misses the agent's log");
    ensure!(marked.iter().all(|call| is_log(call)), "row text left the agent:\n{marked:#?}");
    Ok(())
}

fn ensure_log_is_honest(log: &str) -> Result<()> {
    for line in log.split_terminator('\n') {
        let is_record = line.split(' ').nth(5) == Some("[-]") && !line.starts_with("2020-");
        let is_plain = !line.contains(|c: char| c.is_control() || c == '\u{2028}');
        ensure!(is_record && is_plain, "a forged line: {line:?}");
    }
    let named = |line: &str| line.contains(&format!("announced {NAMED}")) && line.contains(MARK);
    ensure!(log.lines().any(named), "the name of a port is not in the log");
    let subnets = CAPTURING.map(|(subnet, _)| format!("{subnet} of router interface"));
    let hosts = [DATABASE, TUNNEL_END, OWN[0], OWN[1]].map(|host| format!("traffic for {host}/"));
    for refusal in subnets[..8].iter().chain(&hosts) {
        ensure!(log.contains(refusal), "the operator is not told of {refusal:?}");
    }
    Ok(())
}
