//! zebra or bgpd misses or keeps a route on its way from the kernel to the peer.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use lab::cloud::Segment::Vlan;
use lab::{Agent, Driver, Frr, Lab, Node, Signal, wait_until};
use serde_json::json;

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, once, with_drivers};

pub const TESTS: &[Test] = &[
    once!(routes_that_zebra_missed_or_kept_are_rewritten).in_each_layout(),
    once!(an_import_that_was_loaded_before_its_vrf_is_restarted),
    once!(helper_addresses_do_not_reach_the_fabric),
    once!(suppress_fib_pending_is_named_if_it_stops_the_prefixes).in_each_layout(),
    with_drivers!(&[Driver::StretchedL2], routes_that_only_zebra_dropped_are_rewritten),
];

/// The second burst goes unnoticed by the agent that wrote it, which stops before zebra continues.
fn routes_that_zebra_missed_or_kept_are_rewritten(agent: &Agent) -> Result<()> {
    let one = OnePort::in_lab(Lab::light_for(agent)?)?;
    let (leaf, node) = (&one.lab.leaf, &one.lab.nodes[0]);
    let network =
        one.lab.cloud.provider_network("large", &[Vlan("physnet1", 7)], &["10.0.0.0/16"])?;
    shrink_netlink_buffer(node)?;
    node.start_agent(agent)?;
    let mut previous = network.port("first", &["10.0.0.10"])?;
    previous.bind(node)?;
    leaf.expect_routes(&[(node, &WEB), (node, &["10.0.0.10"])])?;

    for (block, restarts) in [(1, false), (2, true)] {
        let addresses = Vec::from_iter((1..=250).map(|index| format!("10.0.{block}.{index}")));
        let addresses = Vec::from_iter(addresses.iter().map(String::as_str));
        let has_route = |address: &str| -> Result<bool> {
            Ok(node.ip("route show table br-ex")?.contains(&format!("{address} ")))
        };
        node.frr.zebra.signal(Signal::SIGSTOP)?;
        let port = network.port("burst", &addresses)?;
        port.bind(node)?;
        wait_until(|| ensure_that(has_route(addresses[249])?, "the burst is not programmed"))?;
        previous.row.set(json!({"up": false}))?;
        let old = format!("10.0.{}.10", block - 1);
        wait_until(|| ensure_that(!has_route(&old)?, "the old port is still programmed"))?;
        if restarts {
            node.agent.stop()?;
        }
        node.frr.zebra.signal(Signal::SIGCONT)?;
        if restarts {
            node.start_agent(agent)?;
        }
        leaf.expect_routes(&[(node, &WEB), (node, &addresses)])?;
        ensure!(node.get_counter("rewritten_routes")? > 0, "zebra has missed nothing");
        wait_until(|| node.command(agent, &["status"])?.expect(0, &[]))?;
        previous = port;
    }
    Ok(())
}

fn ensure_that(condition: bool, message: &str) -> Result<()> {
    ensure!(condition, "{message}");
    Ok(())
}

fn an_import_that_was_loaded_before_its_vrf_is_restarted(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let lines = "address-family ipv4 unicast\nimport vrf bgp-vrf\naddress-family ipv6 unicast\nimport vrf bgp-vrf\n";
    node.write(Frr::CONFIG, node.read(Frr::CONFIG)? + lines)?;
    node.frr.restart()?;
    node.start_agent(agent)?;
    one.expect_announced()
}

fn helper_addresses_do_not_reach_the_fabric(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let (leaf, node) = (&one.lab.leaf, &one.lab.nodes[0]);
    node.ip("address add 192.0.2.200/32 dev lo\naddress add 2001:db8:9::200/128 dev lo")?;
    node.frr.vtysh(
        "configure\nip prefix-list hosts permit 0.0.0.0/0 ge 32\nipv6 prefix-list hosts permit ::/0 ge 128
        router bgp 64999\naddress-family ipv4 unicast\nredistribute connected
        neighbor 198.19.241.1 prefix-list hosts out\naddress-family ipv6 unicast\nredistribute connected
        neighbor 198.19.241.1 prefix-list hosts out",
    )?;
    node.start_agent(agent)?;
    leaf.expect_routes(&[(node, &WEB), (node, &["192.0.2.200", "2001:db8:9::200"])])?;
    ensure!(!node.state()?.matching("fd53:").is_empty(), "the node has no helper address");
    Ok(())
}

/// Whether the option stops a prefix depends on FRR's release and on the layout.
fn suppress_fib_pending_is_named_if_it_stops_the_prefixes(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let (leaf, node) = (&one.lab.leaf, &one.lab.nodes[0]);
    node.frr.vtysh("configure\nrouter bgp 64999\nbgp suppress-fib-pending")?;
    node.start_agent(agent)?;
    wait_until(|| {
        let status = node.command(agent, &["status"])?;
        match leaf.routes()?.into_keys().collect::<BTreeSet<_>>()
            == BTreeSet::from(WEB.map(String::from))
        {
            true => status.expect(0, &["announced"]),
            false => status.expect(3, &["not ready", "not_sent", "suppress-fib-pending"]),
        }
    })?;
    node.frr.vtysh("configure\nrouter bgp 64999\nno bgp suppress-fib-pending\ndo clear bgp *")?;
    one.expect_announced()
}

/// FRR 10.7 drops the IPv4 routes of `bgp_nic` when any link goes down. The same state is made here:
/// zebra hears of a route's deletion, and misses its return.
fn routes_that_only_zebra_dropped_are_rewritten(agent: &Agent) -> Result<()> {
    const SUBNET: &str = "10.0.1.0/24";
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    shrink_netlink_buffer(node)?;
    let private = lab.cloud.tenant_network("private", &[SUBNET])?;
    lab.cloud.router("router", &[&private])?.gateway(
        &public_network(&lab)?,
        &["203.0.113.2"],
        &[node],
    )?;
    node.start_agent(agent)?;
    let is_at_peer =
        || -> Result<bool> { Ok(lab.leaf.frr.show_bgp("ipv4 unicast")?.contains(SUBNET)) };
    wait_until(|| ensure_that(is_at_peer()?, "the subnet is not announced"))?;

    let withdrawals = lab.leaf.record_withdrawals()?;
    node.agent.signal(Signal::SIGSTOP)?;
    node.frr.zebra.signal(Signal::SIGSTOP)?;
    let flood: String =
        (1..=250).map(|it| format!("\nroute add blackhole 192.0.2.{it} table 250")).collect();
    node.ip(&format!("route delete {SUBNET} vrf bgp-vrf{flood}"))?;
    node.agent.signal(Signal::SIGCONT)?;
    wait_until(|| {
        ensure_that(
            node.ip("route show vrf bgp-vrf")?.contains(SUBNET),
            "the route is not restored",
        )
    })?;
    node.frr.zebra.signal(Signal::SIGCONT)?;
    wait_until(|| ensure_that(withdrawals.seen()?.contains(SUBNET), "zebra has missed nothing"))?;
    wait_until(|| ensure_that(is_at_peer()?, "the subnet is not announced again"))
}

fn shrink_netlink_buffer(node: &Node) -> Result<()> {
    let command = "/usr/lib/frr/zebra --vty_port 0 --log stdout --nl-bufsize 65536";
    node.frr.zebra.set_command(command.split(' ').map(String::from).collect());
    node.frr.restart()
}
