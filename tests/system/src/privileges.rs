//! The agent as a user other than root.

use anyhow::{Result, ensure};
use lab::{Agent, Node, wait_until};

use crate::fixture::OnePort;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(each_missing_right_is_named_and_net_admin_with_two_groups_is_enough).in_each_layout(),
    once!(with_dac_override_no_file_needs_changing).in_each_layout(),
];

/// Stands for the group that Open vSwitch runs with.
const OVS_GROUP: &str = "operator";

/// As the user `nobody`, who can never gain more than these capabilities.
pub fn unprivileged(agent: &Agent, capabilities: &str, groups: &str) -> Agent {
    let sets = ["bounding-set", "inh-caps", "ambient-caps"];
    let sets = sets.map(|set| format!("--{set}=-all{capabilities}")).join(" ");
    let wrapper =
        format!("setpriv --no-new-privs --reuid=nobody --regid=nogroup --groups={groups} {sets}");
    agent.set("reconcile_interval", "999999").under(&Vec::from_iter(wrapper.split(' ')))
}

/// The lab's directories are open to all. These are the owners and modes of Debian's packages.
fn lock_down(node: &Node) -> Result<()> {
    node.sh("chmod 755 /run /etc/iproute2
        chown -R frr:frr /etc/frr
        chmod -R u=rwX,g=rX,o= /etc/frr")?;
    Ok(())
}

/// Waits for one line of the log that has both the block reason and the remedy.
fn expect_advice(node: &Node, obstacle: &str, remedy: &str) -> Result<()> {
    wait_until(|| {
        let advised = |line: &str| line.contains(obstacle) && line.contains(remedy);
        ensure!(node.agent.log()?.lines().any(advised), "nothing on {obstacle} says {remedy:?}");
        Ok(())
    })
}

/// Compares with what the agent makes of the node as root.
fn expect_all_programmed(one: &OnePort, as_root: &Agent) -> Result<()> {
    let node = &one.lab.nodes[0];
    one.expect_announced()?;
    one.expect_agent_reacts()?;
    let unprivileged = node.state()?;
    node.start_agent(as_root)?;
    one.expect_agent_reacts()?;
    wait_until(|| node.state()?.ensure_same_as(&unprivileged))
}

fn each_missing_right_is_named_and_net_admin_with_two_groups_is_enough(
    agent: &Agent,
) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    lock_down(node)?;
    let allow = |path: &str| node.sh(&format!("chgrp {OVS_GROUP} {path}; chmod g+rw {path}"));

    node.start_agent(&unprivileged(agent, "", OVS_GROUP))?;
    ensure!(node.agent.wait()?.code() == Some(1), "the agent did not refuse to start");
    expect_advice(node, "CAP_NET_ADMIN is missing", "AmbientCapabilities=CAP_NET_ADMIN")?;

    node.sh(&format!("chmod 600 {}", Agent::CONFIG))?;
    node.start_agent(&unprivileged(agent, ",+net_admin", OVS_GROUP))?;
    ensure!(node.agent.wait()?.code() == Some(1), "the agent did not refuse to start");
    expect_advice(node, Agent::CONFIG, "let the agent's user read it")?;
    allow(Agent::CONFIG)?;

    node.agent.start()?;
    expect_advice(node, "/run/openvswitch/db.sock", "group")?;
    expect_advice(node, "/run/frr/bgpd.vty", "group")?;
    allow("/run/openvswitch/db.sock")?;
    expect_advice(node, "/run/openvswitch/br-ex.mgmt", "group")?;
    allow("/run/openvswitch/br-ex.mgmt")?;

    // The table's name is a convenience, so the addresses do not wait for it.
    node.start_agent(&unprivileged(agent, ",+net_admin", &format!("{OVS_GROUP},frrvty")))?;
    one.expect_announced()?;
    expect_advice(node, "/etc/iproute2/rt_tables", "let the agent's user write it")?;
    allow("/etc/iproute2/rt_tables")?;
    expect_advice(node, "br-int.mgmt", "group")?;
    node.expect_status("/ready", true)?;
    allow("/run/openvswitch/br-int.mgmt")?;
    node.agent.restart()?;
    expect_all_programmed(&one, agent)
}

fn with_dac_override_no_file_needs_changing(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    lock_down(&one.lab.nodes[0])?;
    one.lab.start_agents(&unprivileged(agent, ",+net_admin,+dac_override", "nogroup"))?;
    expect_all_programmed(&one, agent)
}
