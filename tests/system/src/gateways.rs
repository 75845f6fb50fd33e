//! Router gateways, and what moves with them.

use anyhow::Result;
use lab::cloud::{Mode, Segment};
use lab::{Agent, Lab};

use crate::fixture::public_network;
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] = &[
    each_driver!(a_gateway_fails_over_with_its_floating_ip).in_each_layout(),
    each_driver!(a_gateway_on_a_vlan_follows_its_schedule).in_each_layout(),
];

fn a_gateway_fails_over_with_its_floating_ip(agent: &Agent) -> Result<()> {
    const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
    const FIP: &str = "203.0.113.20";
    // A chassis that has lost all its tunnels takes itself for the failed one, so it takes three.
    let lab = Lab::with_nodes(3)?;
    let (cmp1, cmp2, cmp3) = (&lab.nodes[0], &lab.nodes[1], &lab.nodes[2]);
    lab.start_agents(agent)?;
    let (public, private) =
        (public_network(&lab)?, lab.cloud.tenant_network("private", &["10.0.0.0/24"])?);
    let router = lab.cloud.router("router", &[&private])?;
    let gateway = router.gateway(&public, &GATEWAY, &[cmp3, cmp2, cmp1])?;
    gateway.floating_ip(FIP, &private.vm("vm", &["10.0.0.11"], cmp1)?.port, Mode::Centralized)?;
    let expect_on = |node| {
        lab.leaf.expect_routes(&[(node, &GATEWAY), (node, &[FIP])])?;
        lab.client.expect_pings(&GATEWAY)?;
        lab.client.expect_guests(&[(FIP, "vm")])
    };
    expect_on(cmp3)?;

    lab.leaf.unplug(cmp3)?;
    expect_on(cmp2)?;

    router.detach(&public)?;
    lab.leaf.expect_routes(&[])
}

fn a_gateway_on_a_vlan_follows_its_schedule(agent: &Agent) -> Result<()> {
    const GATEWAY: [&str; 2] = ["198.51.100.2", "2001:db8:2::2"];
    let lab = Lab::with_nodes(2)?;
    lab.start_agents(agent)?;
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let vlan = lab.cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 100)], &subnets)?;
    let gateway = lab.cloud.router("router", &[])?.gateway(&vlan, &GATEWAY, &[])?;
    for node in &lab.nodes {
        gateway.schedule(&[node])?;
        lab.leaf.expect_routes(&[(node, &GATEWAY)])?;
        lab.client.expect_pings(&GATEWAY)?;
    }

    gateway.schedule(&[])?;
    lab.leaf.expect_routes(&[])
}
