//! Starting, stopping, the timers, and bad input.

use anyhow::{Result, ensure};
use lab::{Agent, Layout, wait_until};
use serde_json::json;

use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    once!(the_timers_restore_lost_programming_and_frr_configuration).in_each_layout(),
    each_driver!(sigterm_leaves_the_node_programmed_and_a_restart_withdraws_nothing)
        .in_each_layout(),
    once!(a_bad_config_is_refused_before_the_node_changes),
    once!(a_malformed_row_is_skipped_and_logged_once).in_each_layout(),
];

fn the_timers_restore_lost_programming_and_frr_configuration(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(
        &agent.set("reconcile_interval", "1").set("frr_reconcile_interval", "1"),
    )?;
    let node = &one.lab.nodes[0];
    let programmed = node.state()?;
    let (announcement, line) = match agent.layout {
        Layout::Classic => {
            (format!("address delete {}/128 dev bgp-nic", WEB[1]), "import vrf bgp-vrf")
        }
        Layout::Compact => (
            format!("route delete blackhole {} table 4179", WEB[1]),
            "redistribute table-direct 4179",
        ),
    };
    node.sh(&format!(
        "ip rule delete priority 32000
        ip {announcement}
        ovs-ofctl del-flows br-ex cookie=999/-1
        sysctl -w net.ipv4.conf.br-ex.proxy_arp=0"
    ))?;
    node.frr
        .vtysh(&format!("configure\nrouter bgp 64999\naddress-family ipv4 unicast\nno {line}"))?;
    wait_until(|| node.state()?.ensure_same_as(&programmed))?;
    one.expect_announced()?;

    node.frr.stop()?;
    one.lab.leaf.expect_routes(&[])?;
    node.frr.start()?;
    one.expect_announced()
}

fn sigterm_leaves_the_node_programmed_and_a_restart_withdraws_nothing(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    let (programmed, withdrawals) = (node.state()?, one.lab.leaf.record_withdrawals()?);
    let status = node.agent.stop()?;
    ensure!(status.success(), "the agent ended with {status}");
    node.state()?.ensure_same_as(&programmed)?;

    node.agent.start()?;
    one.expect_agent_reacts()?;
    // The probe's withdrawal shows that the recording works.
    let seen = withdrawals.seen()?;
    ensure!(seen.iter().eq([OnePort::PROBE]), "the leaf saw these withdrawn: {seen:?}");
    wait_until(|| node.state()?.ensure_same_as(&programmed))
}

fn a_bad_config_is_refused_before_the_node_changes(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let untouched = node.state()?;
    node.start_agent(&agent.set("reconcile_interval", "soon"))?;
    ensure!(
        node.agent.wait()?.code().is_some_and(|code| code != 0),
        "the agent did not exit with an error"
    );
    let (said, line) = (node.agent.log()?, node.read(Agent::CONFIG)?.lines().count());
    for part in [&format!("{}:{line}", Agent::CONFIG), "reconcile_interval", "soon"] {
        ensure!(said.contains(part), "the error does not mention {part}");
    }
    node.state()?.ensure_same_as(&untouched)
}

fn a_malformed_row_is_skipped_and_logged_once(agent: &Agent) -> Result<()> {
    const MALFORMED: &str = "203.0.113.999";
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let broken = one.public.port("broken", &["203.0.113.11"])?;
    broken.row.set(json!({"addresses": format!("{} {MALFORMED}", broken.mac)}))?;
    broken.bind(node)?;
    one.lab.start_agents(agent)?;
    one.expect_announced()?;
    for _ in 0..2 {
        one.expect_agent_reacts()?;
    }
    let reports = node.agent.log()?.matches(&format!("{} is not exposed", broken.id)).count();
    ensure!(reports == 1, "the row was reported {reports} times");

    broken.row.set(json!({"addresses": format!("{} 203.0.113.11", broken.mac)}))?;
    one.lab.leaf.expect_routes(&[(node, &WEB), (node, &["203.0.113.11"])])
}
