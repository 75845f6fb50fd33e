//! The stretched-L2 driver: the provider network is one layer 2 that reaches the leaf, and any
//! node tells the leaf which gateway on it has which tenant subnet.

use anyhow::{Result, ensure};
use lab::{Agent, Driver, Lab};

use crate::fixture::public_network;
use crate::harness::{Test, with_drivers};

pub const TESTS: &[Test] =
    &[with_drivers!(&[Driver::StretchedL2], a_tenant_subnet_is_reached_through_its_gateway)];

const SUBNETS: [&str; 2] = ["10.0.1.0/24", "fd00:1::/64"];
const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const VM: [&str; 2] = ["10.0.1.11", "fd00:1::11"];

fn a_tenant_subnet_is_reached_through_its_gateway(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.leaf.ip("link add provider up type bridge
        address add 203.0.113.1/24 dev provider
        address add 2001:db8:1::/64 dev provider")?;
    for node in &lab.nodes {
        let link = format!("l2-{}", node.name);
        lab.leaf.cable(&link, node, "eth1")?;
        lab.leaf.ip(&format!("link set {link} master provider"))?;
        node.sh("ip link set eth1 up; ovs-vsctl add-port br-ex eth1")?;
    }
    let private = lab.cloud.tenant_network("private", &SUBNETS)?;
    let router = lab.cloud.router("router", &[&private])?;
    let gateway = router.gateway(&public_network(&lab)?, &GATEWAY, &[cmp2])?;
    private.vm("vm", &VM, cmp1)?;
    lab.client.expect_pings(&GATEWAY)?;
    ensure!(lab.client.ping(VM[0]).is_err(), "the VM is reachable without an agent");

    // The operator's part: without both, the leaf would send the packets to the announcing node.
    cmp1.frr.vtysh(
        "configure
        router bgp 64999
        address-family ipv4 unicast
        neighbor 198.19.241.1 attribute-unchanged next-hop
        address-family ipv6 unicast
        neighbor 198.19.241.1 attribute-unchanged next-hop",
    )?;
    lab.leaf.frr.vtysh(
        "configure
        route-map global permit 10
        set ipv6 next-hop prefer-global
        router bgp 64998
        address-family ipv6 unicast
        neighbor nodes route-map global in",
    )?;
    cmp1.start_agent(&agent.set("reconcile_interval", "999999"))?;
    let guests = VM.map(|address| (address, "vm"));
    lab.client.expect_guests(&guests)?;
    let routes = lab.leaf.sh("ip route show protocol bgp; ip -6 route show protocol bgp")?;
    for gateway in GATEWAY {
        ensure!(routes.contains(&format!("via {gateway} dev provider")), "the leaf has:\n{routes}");
    }

    let withdrawals = lab.leaf.record_withdrawals()?;
    gateway.schedule(&[cmp1])?;
    cmp1.controller.expect_logged("lport cr-lrp-")?;
    lab.client.expect_guests(&guests)?;
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "the gateway's move withdrew {seen:?}");

    router.detach(&private)?;
    lab.leaf.expect_routes(&[])
}
