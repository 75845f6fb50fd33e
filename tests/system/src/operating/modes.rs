//! `status`, `explain` and a reload with the other drivers and methods.

use anyhow::Result;
use lab::{Agent, Driver, Lab, LocalOvn};

use super::Operator;
use crate::fixture::{OnePort, WEB};

/// Both commands follow `addresses` to a peer, and then to the list that a reload has put them on.
/// It leaves the node empty.
fn expect_followed(operator: Operator, addresses: [&str; 2], row: &str) -> Result<()> {
    operator.node.start_agent(operator.agent)?;
    for address in addresses {
        operator.expect(&["explain", address], 0, &["ok frr", "ok peer"])?;
    }
    operator.expect(&["status"], 0, &[row, "announced"])?;
    operator.node.reload_agent(&operator.agent.set("allowed_prefixes", "192.0.2.0/24"))?;
    operator.expect(&["status", "--wait-empty", "--timeout", "20"], 0, &["No prefixes"])?;
    operator.expect(&["explain", addresses[0]], 3, &["BROKEN ovn", "allowed_prefixes"]).map(drop)
}

fn expect_followed_in_vni(
    one: &OnePort,
    agent: &Agent,
    [method, layer, vni]: [&str; 3],
) -> Result<()> {
    let node = &one.lab.nodes[0];
    one.public.row.annotate(&[("type", layer), ("vni", vni)])?;
    let agent = &agent.set("exposing_method", method).set("evpn_local_ip", &node.address);
    let row = format!("203.0.113.10/32 in VNI {vni} provider port");
    expect_followed(Operator { node, agent }, WEB, &row)
}

pub fn the_commands_follow_bridged_and_routed_vnis(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    expect_followed_in_vni(&one, agent, ["l2vni", "l2", "101"])?;
    expect_followed_in_vni(&one, agent, ["vrf", "l3", "102"])
}

pub fn the_commands_follow_the_compact_layout_and_the_dynamic_method(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let (node, compact) = (&one.lab.nodes[0], agent.set("kernel_layout", "compact"));
    expect_followed(Operator { node, agent: &compact }, WEB, "203.0.113.10/32 provider port")?;
    expect_followed_in_vni(&one, &compact, ["dynamic", "l3", "103"])
}

pub fn the_commands_follow_the_ovn_method(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let local = LocalOvn::start(&one.lab.leaf, node, 1, "system")?;
    let operator = Operator { node, agent: &local.configure(agent) };
    expect_followed(operator, WEB, "method ovn")?;
    local.nb.server.stop()?;
    operator.node.reload_agent(operator.agent)?;
    operator.expect_broken(WEB[0], "node", "the node's own OVN cannot be read")?;
    operator.expect_page("/readyz", 503, &["the node's own OVN cannot be read"]).map(drop)
}

pub fn the_commands_follow_the_stretched_and_evpn_drivers(agent: &Agent) -> Result<()> {
    const VM: [&str; 2] = ["10.0.1.11", "fd00:1::11"];
    let one = OnePort::in_lab(Lab::light_for(agent)?)?;
    let node = &one.lab.nodes[0];
    let private = one.lab.cloud.tenant_network("private", &["10.0.1.0/24", "fd00:1::/64"])?;
    let router = one.lab.cloud.router("router", &[&private])?;
    router.gateway(&one.public, &["203.0.113.2", "2001:db8:1::2"], &[node])?;
    private.port("vm", &VM)?.bind(node)?;
    expect_followed(Operator { node, agent }, VM, "10.0.1.0/24 router interface")?;

    router.annotate(&[("vni", "104"), ("as", "64999")])?;
    let agent = &agent.driver(Driver::Evpn).set("evpn_local_ip", &node.address);
    expect_followed(Operator { node, agent }, VM, "10.0.1.11/32 in VNI 104 tenant port")
}
