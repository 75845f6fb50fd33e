//! Tenant networks behind a router.

use anyhow::Result;
use lab::cloud::{Gateway, Network, Vm};
use lab::{Agent, Lab};

use crate::fixture::public_network;
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(hosts_are_announced_at_the_gateway_as_the_filters_allow).in_each_layout(),
    once!(subnets_are_announced_instead_of_hosts_unless_translated).in_each_layout(),
];

const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
// The documentation prefix does not count as global, so another stands in for one.
const SCOPED_SUBNETS: [&str; 2] = ["10.0.1.0/24", "2a00:db8:0:1::/64"];
const SCOPED: [&str; 2] = ["10.0.1.11", "2a00:db8:0:1::11"];
const PLAIN_SUBNETS: [&str; 2] = ["10.0.2.0/24", "fd00:2::/64"];
const PLAIN: [&str; 2] = ["10.0.2.11", "fd00:2::11"];

/// Two networks, one of them in address scopes, with a VM each on cmp1. The gateway is on cmp2.
struct Tenants {
    lab: Lab,
    gateway: Gateway,
    plain_network: Network,
    scoped_vm: Vm,
}

impl Tenants {
    fn new() -> Result<Self> {
        let lab = Lab::with_nodes(2)?;
        let scoped =
            lab.cloud.tenant_network("scoped", &SCOPED_SUBNETS)?.in_scopes("scope4", "scope6");
        let plain_network = lab.cloud.tenant_network("plain", &PLAIN_SUBNETS)?;
        let router = lab.cloud.router("router", &[&scoped, &plain_network])?;
        let gateway = router.gateway(&public_network(&lab)?, &GATEWAY, &[&lab.nodes[1]])?;
        let scoped_vm = scoped.vm("scoped", &SCOPED, &lab.nodes[0])?;
        plain_network.vm("plain", &PLAIN, &lab.nodes[0])?;
        Ok(Self { lab, gateway, plain_network, scoped_vm })
    }

    /// Waits until the leaf has the gateway, these prefixes through it, and nothing else.
    fn expect_routes(&self, prefixes: &[&str]) -> Result<()> {
        let node = &self.lab.nodes[1];
        self.lab.leaf.expect_routes(&[(node, &GATEWAY), (node, prefixes)])
    }

    fn expect_all_answer(&self) -> Result<()> {
        let guests =
            [SCOPED.map(|address| (address, "scoped")), PLAIN.map(|address| (address, "plain"))];
        self.lab.client.expect_guests(guests.as_flattened())
    }
}

fn hosts_are_announced_at_the_gateway_as_the_filters_allow(agent: &Agent) -> Result<()> {
    let tenants = Tenants::new()?;
    let lab = &tenants.lab;
    let exposing = agent.set("expose_tenant_networks", "true");
    lab.start_agents(&exposing)?;
    tenants.expect_routes(&[SCOPED, PLAIN].concat())?;
    tenants.expect_all_answer()?;

    lab.start_agents(&exposing.set("address_scopes", "scope4,unused"))?;
    tenants.expect_routes(&[SCOPED[0]])?;
    lab.client.expect_guests(&[(SCOPED[0], "scoped")])?;

    lab.start_agents(&agent.set("expose_ipv6_gua_tenant_networks", "true"))?;
    tenants.expect_routes(&[SCOPED[1]])?;
    lab.client.expect_guests(&[(SCOPED[1], "scoped")])?;

    lab.start_agents(agent)?;
    tenants.expect_routes(&[])?;

    lab.start_agents(&exposing)?;
    tenants.expect_routes(&[SCOPED, PLAIN].concat())?;
    tenants.scoped_vm.stop()?;
    tenants.expect_routes(&PLAIN)?;
    tenants.gateway.router.detach(&tenants.plain_network)?;
    tenants.expect_routes(&[])
}

fn subnets_are_announced_instead_of_hosts_unless_translated(agent: &Agent) -> Result<()> {
    let tenants = Tenants::new()?;
    let agent = agent
        .set("expose_tenant_networks", "true")
        .set("advertisement_method_tenant_networks", "subnet")
        .set("require_snat_disabled_for_tenant_networks", "true");
    tenants.lab.start_agents(&agent)?;
    tenants.expect_routes(&[SCOPED_SUBNETS, PLAIN_SUBNETS].concat())?;
    tenants.expect_all_answer()?;

    tenants.gateway.router.detach(&tenants.plain_network)?;
    tenants.expect_routes(&SCOPED_SUBNETS)?;
    tenants.gateway.enable_snat()?;
    tenants.expect_routes(&[SCOPED_SUBNETS[1]])?;
    tenants.lab.client.expect_guests(&[(SCOPED[1], "scoped")])?;
    tenants.gateway.schedule(&[])?;
    tenants.lab.leaf.expect_routes(&[])
}
