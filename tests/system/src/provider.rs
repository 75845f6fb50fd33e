//! Addresses of guests on provider networks.

use anyhow::{Result, ensure};
use lab::cloud::Segment::{Flat, Vlan};
use lab::{Agent, Lab, Options};

use crate::fixture::{WEB, public_network};
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] = &[
    each_driver!(vms_answer_on_flat_and_vlan_networks_and_on_a_second_bridge).in_each_layout(),
    each_driver!(vms_answer_on_each_segment_of_a_routed_network).in_each_layout(),
    each_driver!(a_virtual_port_follows_the_guest_that_claims_it).in_each_layout(),
    each_driver!(a_trunk_subport_is_announced_where_its_parent_runs).in_each_layout(),
];

fn vms_answer_on_flat_and_vlan_networks_and_on_a_second_bridge(agent: &Agent) -> Result<()> {
    const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
    const OTHER: [&str; 2] = ["192.0.2.10", "2001:db8:3::10"];
    let lab = Lab::start(&Options { nodes: &["physnet1:br-ex,physnet2:br-ex2"; 2], light: false })?;
    let (cloud, cmp1, cmp2) = (&lab.cloud, &lab.nodes[0], &lab.nodes[1]);
    let flat = public_network(&lab)?.vm("flat", &WEB, cmp1)?;
    flat.port.expect_up()?;
    ensure!(lab.client.ping(WEB[0]).is_err(), "the VM is reachable without an agent");

    lab.start_agents(agent)?;
    lab.leaf.expect_routes(&[(cmp1, &WEB)])?;
    let vlan = cloud.provider_network(
        "vlan",
        &[Vlan("physnet1", 100)],
        &["198.51.100.0/24", "2001:db8:2::/64"],
    )?;
    let second = cloud.provider_network(
        "second",
        &[Flat("physnet2")],
        &["192.0.2.0/24", "2001:db8:3::/64"],
    )?;
    let tagged = vlan.vm("tagged", &TAGGED, cmp2)?;
    let other = second.vm("other", &OTHER, cmp1)?;
    lab.leaf.expect_routes(&[(cmp1, &WEB), (cmp1, &OTHER), (cmp2, &TAGGED)])?;
    let guests = [(WEB, "flat"), (TAGGED, "tagged"), (OTHER, "other")];
    lab.client.expect_guests(
        guests.map(|(addresses, name)| addresses.map(|at| (at, name))).as_flattened(),
    )?;

    flat.stop()?;
    tagged.port.delete()?;
    lab.leaf.expect_routes(&[(cmp1, &OTHER)])?;
    flat.start()?;
    other.stop()?;
    lab.leaf.expect_routes(&[(cmp1, &WEB)])?;
    lab.client.expect_pings(&WEB)
}

fn vms_answer_on_each_segment_of_a_routed_network(agent: &Agent) -> Result<()> {
    let lab = Lab::start(&Options { nodes: &["rack1:br-ex", "rack2:br-ex"], light: false })?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let segments = [Vlan("rack1", 101), Vlan("rack2", 102)];
    let routed =
        lab.cloud.provider_network("routed", &segments, &["203.0.113.0/25", "203.0.113.128/25"])?;
    let one = routed.vm("one", &["203.0.113.10"], cmp1)?;
    routed.vm("two", &["203.0.113.140"], cmp2)?;
    lab.leaf.expect_routes(&[(cmp1, &["203.0.113.10"]), (cmp2, &["203.0.113.140"])])?;
    lab.client.expect_guests(&[("203.0.113.10", "one"), ("203.0.113.140", "two")])?;

    one.stop()?;
    lab.leaf.expect_routes(&[(cmp2, &["203.0.113.140"])])
}

fn a_virtual_port_follows_the_guest_that_claims_it(agent: &Agent) -> Result<()> {
    const A: &str = "203.0.113.11";
    const B: &str = "203.0.113.12";
    const VIP: &str = "203.0.113.50";
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let public = public_network(&lab)?;
    let (a, b) = (public.vm("a", &[A], cmp1)?, public.vm("b", &[B], cmp2)?);
    let vip = public.virtual_port(VIP, &[&a, &b])?;
    lab.leaf.expect_routes(&[(cmp1, &[A]), (cmp2, &[B])])?;

    for (holder, node) in [(&a, cmp1), (&b, cmp2)] {
        holder.claim(&vip)?;
        lab.leaf.expect_routes(&[(cmp1, &[A]), (cmp2, &[B]), (node, &[VIP])])?;
        lab.client.expect_guests(&[(VIP, &holder.guest.name)])?;
    }

    vip.delete()?;
    lab.leaf.expect_routes(&[(cmp1, &[A]), (cmp2, &[B])])
}

fn a_trunk_subport_is_announced_where_its_parent_runs(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let cmp2 = &lab.nodes[1];
    lab.start_agents(agent)?;
    let parent = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?.vm(
        "parent",
        &["10.0.0.11"],
        cmp2,
    )?;
    parent.subport("subport", &public_network(&lab)?, &WEB, 7)?;
    lab.leaf.expect_routes(&[(cmp2, &WEB)])?;
    lab.client.expect_guests(&WEB.map(|address| (address, "subport")))?;

    parent.stop()?;
    lab.leaf.expect_routes(&[])
}
