//! From a bare node through `plan` and the daemon, and with `cleanup` back, by every other method.

use anyhow::{Result, ensure};
use lab::cloud::Segment;
use lab::{Agent, Driver, Lab, LocalOvn, wait_until};
use serde_json::{Value, json};

use super::{clean_up, ensure_prefixes, plan_and_start, prefixes};
use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, once, with_drivers};

pub const TESTS: &[Test] = &[
    once!(with_a_routed_and_a_bridged_vni),
    once!(with_the_nodes_own_ovn).thorough(),
    once!(what_an_earlier_method_left_goes_too).thorough(),
    with_drivers!(&[Driver::Southbound], with_a_vrf_for_each_router).thorough(),
    with_drivers!(&[Driver::StretchedL2], with_stretched_subnets).thorough(),
];

const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];

/// Waits until the leaf's EVPN table has exactly these of the addresses.
fn expect_evpn(lab: &Lab, addresses: &[&str], present: bool) -> Result<()> {
    wait_until(|| {
        let table = lab.leaf.frr.show_bgp("l2vpn evpn")?;
        let has = |address: &&str| table.contains(&format!("[{address}]"));
        ensure!(addresses.iter().all(|it| has(it) == present), "the leaf has:\n{table}");
        Ok(())
    })
}

/// The port's network in VNI 100, routed, and another one bridged into VNI 200.
fn annotated(agent: &Agent) -> Result<(Lab, Agent)> {
    let OnePort { lab, public, .. } = OnePort::new()?;
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let vlan = lab.cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 7)], &subnets)?;
    vlan.port("tagged", &TAGGED)?.bind(&lab.nodes[0])?;
    for (network, layer, vni) in [(public, "l3", "100"), (vlan, "l2", "200")] {
        let keys = [("neutron_bgpvpn:type", layer), ("neutron_bgpvpn:vni", vni)];
        network.row.set_keys("external_ids", &keys)?;
    }
    let agent = agent.set("exposing_method", "dynamic").set("evpn_local_ip", &lab.nodes[0].address);
    Ok((lab, agent))
}

fn with_a_routed_and_a_bridged_vni(agent: &Agent) -> Result<()> {
    let ((lab, agent), all) = (annotated(agent)?, [WEB, TAGGED].concat());
    let node = &lab.nodes[0];
    node.ip("link add vrf-300 type vrf table 301")?;
    node.frr.vtysh("configure\nrouter bgp 64999 vrf vrf-300\nbgp router-id 192.0.2.1")?;
    let (bare, ports) = (node.state()?, node.sh("ovs-vsctl list-ports br-ex")?);

    ensure_prefixes(&plan_and_start(node, &agent)?["announce"], &all)?;
    expect_evpn(&lab, &all, true)?;
    node.command(&agent, &["check"])?.expect(0, &["vxlan", "prefixes to announce: 4"])?;
    ensure_prefixes(&clean_up(node, &agent, &bare)?["withdraw"], &all)?;
    ensure!(node.sh("ovs-vsctl list-ports br-ex")? == ports, "a port is left");
    expect_evpn(&lab, &all, false)
}

fn what_an_earlier_method_left_goes_too(underlay: &Agent) -> Result<()> {
    let ((lab, dynamic), all) = (annotated(underlay)?, [WEB, TAGGED].concat());
    let (node, bare) = (&lab.nodes[0], lab.nodes[0].state()?);
    node.start_agent(&dynamic)?;
    expect_evpn(&lab, &all, true)?;
    let change = node.command(underlay, &["plan"])?;
    change.expect(3, &["4 to withdraw, 4 to announce", "203.0.113.10/32 in VNI 100"])?;
    ensure_prefixes(&clean_up(node, underlay, &bare)?["withdraw"], &all)?;

    node.start_agent(underlay)?;
    lab.leaf.expect_routes(&[(node, &all)])?;
    clean_up(node, &dynamic.set("exposing_method", "vrf"), &bare)?;
    lab.leaf.expect_routes(&[])
}

fn with_the_nodes_own_ovn(agent: &Agent) -> Result<()> {
    let OnePort { lab, .. } = OnePort::new()?;
    let node = &lab.nodes[0];
    let local = LocalOvn::start(&lab.leaf, node, 1, "system")?;
    let agent = local.configure(agent);
    node.sh(
        "ovn-nbctl ls-add theirs -- lr-add theirs -- lr-route-add theirs 10.0.0.0/8 192.0.2.2",
    )?;
    let rows = || {
        let tables = "Logical_Switch Logical_Switch_Port Logical_Router Logical_Router_Port BFD \
                      Logical_Router_Static_Route Logical_Router_Policy Static_MAC_Binding";
        let select =
            |table| json!({"op": "select", "table": table, "where": [], "columns": ["_uuid"]});
        local.nb.transact(tables.split_whitespace().map(select))
    };
    wait_until(|| node.sh("ovs-vsctl br-exists br-bgp; ip link show br-bgp"))?;
    let (bare, foreign): (_, Vec<Value>) = (node.state()?, rows()?);

    ensure_prefixes(&plan_and_start(node, &agent)?["announce"], &WEB)?;
    wait_until(|| {
        ensure!(lab.leaf.routes()?.len() == WEB.len(), "the leaf has {:?}", lab.leaf.routes()?);
        Ok(())
    })?;
    // This node does not forward, and need not.
    node.command(&agent, &["check"])?.expect(0, &["ok forwarding", "ovs-appctl"])?;
    clean_up(node, &agent, &bare)?;
    ensure!(rows()? == foreign, "the local OVN has {:#?}", rows()?);
    node.sh("! ovs-appctl fdb/show br-up1 | grep static")?;
    lab.leaf.expect_routes(&[])?;

    local.nb.server.stop()?;
    lab.central.nb.server.stop()?;
    node.command(&agent, &["cleanup"])?.expect(3, &["the node's own OVN cannot be read"])?;
    Ok(())
}

/// A router with a guest behind it on each of a flat and a VLAN provider, in VNIs 100 and 200.
fn with_a_vrf_for_each_router(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (cloud, node) = (&lab.cloud, &lab.nodes[0]);
    let vlan =
        cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 7)], &["198.51.100.0/24"])?;
    let mut guests = Vec::new();
    for (vni, provider, gateway) in
        [(100, public_network(&lab)?, "203.0.113.2"), (200, vlan, "198.51.100.2")]
    {
        let private = cloud.tenant_network("private", &[&format!("10.0.{vni}.0/24")])?;
        let router = cloud.router("router", &[&private])?;
        router.gateway(&provider, &[gateway], &[node])?.expect_on(node)?;
        guests.push(private.vm(&format!("vm{vni}"), &[&format!("10.0.{vni}.11")], node)?);
        let keys = format!(
            r#"'external_ids:"neutron_bgpvpn:vni"={vni}' 'external_ids:"neutron_bgpvpn:as"=64999'"#
        );
        let of_router = format!(r#"'external_ids:"neutron:device_id"="{}"'"#, router.row.uuid);
        lab.leaf.sh(&format!(
            "for port in $(ovn-nbctl --bare --columns=name find Logical_Switch_Port {of_router}); do
                ovn-nbctl set Logical_Switch_Port $port {keys}
            done"
        ))?;
    }
    guests.iter().try_for_each(|vm| vm.port.expect_up())?;
    lab.leaf.sh("ovn-nbctl --wait=hv sync")?;
    let agent = agent.set("driver", "ovn_evpn_driver").set("evpn_local_ip", &node.address);
    let (bare, tenants) = (node.state()?, ["10.0.100.11", "10.0.200.11"]);

    lab.leaf.sh("ovsdb-client backup unix:/run/ovn/ovnsb_db.sock > /tmp/backup")?;
    let offline = ["plan", "--json", "--backup", "/tmp/backup", "--chassis", &node.chassis];
    ensure_prefixes(&lab.client.command(&agent, &offline)?.json()?["announce"], &tenants)?;
    ensure_prefixes(&plan_and_start(node, &agent)?["announce"], &tenants)?;
    expect_evpn(&lab, &tenants, true)?;
    clean_up(node, &agent, &bare)?;
    expect_evpn(&lab, &tenants, false)
}

fn with_stretched_subnets(agent: &Agent) -> Result<()> {
    let lab = Lab::light_for(agent)?;
    let (cloud, node, bare) = (&lab.cloud, &lab.nodes[0], lab.nodes[0].state()?);
    let private = cloud.tenant_network("private", &["10.0.0.0/24"])?;
    cloud.router("router", &[&private])?.gateway(
        &public_network(&lab)?,
        &["203.0.113.2"],
        &[node],
    )?;
    wait_until(|| node.command(agent, &["plan"])?.expect(3, &["10.0.0.0/24"]))?;
    let planned = prefixes(&plan_and_start(node, agent)?["announce"]);
    wait_until(|| {
        ensure!(lab.leaf.routes()?.keys().eq(&planned), "the leaf has {:?}", lab.leaf.routes()?);
        Ok(())
    })?;
    clean_up(node, agent, &bare)?;
    lab.leaf.expect_routes(&[])
}
