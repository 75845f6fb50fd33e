//! `exposing_method = l2vni`.

use anyhow::{Context, Result, ensure};
use lab::cloud::{Migration, Network, Vm};
use lab::{Agent, Client, Node, wait_until};

use super::{OTHER, PUBLIC, TAGGED, Testbed, example, expect_exchange};
use crate::databases::scenarios;
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(providers_are_stretched_to_the_far_end)];

/// The far end's addresses on [`PUBLIC`].
pub(super) const FAR: [&str; 2] = ["203.0.113.200", "2001:db8:1::200"];
pub(super) const FAR_CIDRS: [&str; 2] = ["203.0.113.200/24", "2001:db8:1::200/64"];

/// A flat network in VNI 100, and a VLAN network with the same addresses in VNI 200.
struct RepairFixture<'a> {
    testbed: &'a Testbed,
    agent: Agent,
    far: [Client; 2],
    public: Network,
    web: Vm,
    twin: Vm,
}

fn providers_are_stretched_to_the_far_end(agent: &Agent) -> Result<()> {
    let (testbed, agent) = (&Testbed::new(2)?, agent.set("exposing_method", "l2vni"));
    testbed.explaining(|| {
        let node = &testbed.lab.nodes[0];
        testbed.start(&agent)?;
        let public = testbed.provider("public", None, PUBLIC)?;
        testbed.lab.leaf.sh(example("Bridge the network")?)?;
        let fixture = &RepairFixture {
            far: [testbed.vtep.bridge(100, &FAR_CIDRS)?, testbed.vtep.bridge(200, &FAR_CIDRS)?],
            web: public.vm("web", &WEB, node)?,
            twin: testbed
                .annotated("twin", Some(200), PUBLIC, ("l2", 200))?
                .vm("twin", &WEB, node)?,
            public,
            testbed,
            agent,
        };
        scenarios!((fixture):
            frames_flow_and_the_two_networks_stay_apart,
            guests_on_two_nodes_reach_each_other,
            the_node_is_no_router_for_its_guests,
            a_migrating_guest_takes_its_mac_along,
            audit_finds_each_address_in_the_fabric,
            all_that_was_quiet,
            the_links_follow_the_networks_mtu,
            a_vni_goes_with_its_last_port,
        );
        Ok(())
    })
}

fn audit_finds_each_address_in_the_fabric(fixture: &RepairFixture) -> Result<()> {
    let (lab, node) = (&fixture.testbed.lab, fixture.testbed.node());
    for command in ["show bgp all json", "show bgp l2vpn evpn json"] {
        wait_until(|| {
            node.write("/run/routes", lab.leaf.frr.vtysh(command)?)?;
            let report = node.command(
                &fixture.agent.set("evpn_local_ip", &node.address),
                &["audit", "--json", "--routes", "/run/routes"],
            )?;
            let report = report.expect(0, &[WEB[0], WEB[1]])?.json()?;
            ensure!(report["notes"] == serde_json::json!([]), "{report:#}");
            Ok(())
        })
        .context(command)?;
    }
    Ok(())
}

fn the_links_follow_the_networks_mtu(fixture: &RepairFixture) -> Result<()> {
    let (testbed, far) = (fixture.testbed, &fixture.far[0]);
    let node = testbed.node();
    testbed.lab.leaf.sh("for link in cmp1 vtep; do ip link set $link mtu 9100; done")?;
    testbed.vtep.sh("ip link set eth0 mtu 9100; for link in vxlan-100 client-100 br-100; do ip link set $link mtu 9000; done")?;
    node.sh(&format!(
        "ip link set eth0 mtu 9100; ip link set {} mtu 9000",
        fixture.web.get_tap_name()
    ))?;
    for host in [&fixture.web.guest, far] {
        host.ip("link set eth0 mtu 9000")?;
    }
    let ping = |address: &str| far.sh(&format!("ping -n -c1 -W1 -Mdo -s8900 {address}"));
    ensure!(ping(WEB[0]).is_err(), "a large packet passes although the network's MTU is 1500");
    fixture.public.row.set_keys("external_ids", &[("neutron:mtu", "9000")])?;
    WEB.into_iter().try_for_each(|address| wait_until(|| ping(address).map(drop)))
}

fn frames_flow_and_the_two_networks_stay_apart(fixture: &RepairFixture) -> Result<()> {
    let (testbed, vtep) = (fixture.testbed, &fixture.testbed.vtep);
    for (vni, far, vm) in
        [(100, &fixture.far[0], &fixture.web), (200, &fixture.far[1], &fixture.twin)]
    {
        vtep.expect_routes(vni, &[(testbed.node(), &WEB)])?;
        expect_exchange(far, &FAR, vm, &WEB)?;
        let fdb_entries = vtep.fdb_entries(vni)?;
        ensure!(
            fdb_entries.keys().filter(|mac| mac.starts_with("fa:16:")).eq([&vm.port.mac]),
            "VNI {vni} has {fdb_entries:?}"
        );
    }
    testbed.lab.leaf.expect_routes(&[])
}

fn guests_on_two_nodes_reach_each_other(fixture: &RepairFixture) -> Result<()> {
    const SECOND: [&str; 2] = ["203.0.113.11", "2001:db8:1::11"];
    let (testbed, other) = (fixture.testbed, &fixture.testbed.lab.nodes[1]);
    let second = fixture.public.vm("second", &SECOND, other)?;
    testbed.vtep.expect_routes(100, &[(testbed.node(), &WEB), (other, &SECOND)])?;
    expect_exchange(&fixture.web.guest.clone().into(), &WEB, &second, &SECOND)?;
    second.port.delete()?;
    testbed.vtep.expect_routes(100, &[(testbed.node(), &WEB)])
}

/// The guest sends its packets to the MAC of the VNI's own bridge.
fn the_node_is_no_router_for_its_guests(fixture: &RepairFixture) -> Result<()> {
    for (vm, bridge) in [(&fixture.web, "br-100"), (&fixture.twin, "br-200")] {
        let mac = fixture.testbed.node().read(&format!("/sys/class/net/{bridge}/address"))?;
        let route_via = |router| format!("neighbour replace {router} dev eth0 lladdr {mac}");
        vm.guest.ip(&["203.0.113.1", "2001:db8:1::"].map(route_via).concat())?;
        fixture.testbed.ensure_isolated(vm)?;
    }
    Ok(())
}

fn a_migrating_guest_takes_its_mac_along(fixture: &RepairFixture) -> Result<()> {
    const FAR: [&str; 2] = ["198.51.100.200/24", "2001:db8:2::200/64"];
    let (testbed, nodes) = (fixture.testbed, &fixture.testbed.lab.nodes);
    let far = testbed.vtep.bridge(300, &FAR)?;
    let vm = testbed
        .annotated("vlan", Some(300), OTHER, ("l2", 300))?
        .vm("migrant", &TAGGED, &nodes[0])?;
    let mac = vm.port.mac.clone();
    let migration = vm.migratable_to(&nodes[1])?;
    let expect_answers = || far.expect_guests(&TAGGED.map(|address| (address, "migrant")));
    let expect_mac_at = |node: &Node| {
        wait_until(|| {
            let fdb_entries = testbed.vtep.fdb_entries(300)?;
            ensure!(fdb_entries.get(&mac) == Some(&node.name), "the far end has {fdb_entries:?}");
            Ok(())
        })?;
        expect_answers()
    };
    expect_mac_at(&nodes[0])?;

    migration.begin()?;
    wait_until(|| nodes[1].sh("ip link show vxlan-300"))?;
    expect_mac_at(&nodes[0])?;
    migration.resume()?;
    expect_mac_at(&nodes[1])?;
    for step in [Migration::activate, Migration::clean_up_source] {
        step(&migration)?;
        testbed.vtep.expect_routes(300, &[(&nodes[1], &TAGGED)])?;
        expect_mac_at(&nodes[1])?;
    }
    testbed.expect_nothing_of(&nodes[0], &["-300"])?;
    for frr in nodes.iter().map(|node| &node.frr).chain([&testbed.vtep.frr]) {
        let log = frr.zebra.log()?;
        ensure!(!log.contains("detected as duplicate"), "zebra logged:\n{log}");
    }
    Ok(())
}

fn all_that_was_quiet(fixture: &RepairFixture) -> Result<()> {
    fixture.testbed.ensure_no_warning()?;
    fixture.testbed.ensure_idle(&fixture.agent)
}

fn a_vni_goes_with_its_last_port(fixture: &RepairFixture) -> Result<()> {
    let testbed = fixture.testbed;
    for (vni, vm) in [(100, &fixture.web), (200, &fixture.twin)] {
        vm.stop()?;
        testbed.vtep.expect_routes(vni, &[])?;
    }
    testbed.expect_nothing_of(testbed.node(), &["vrf", "-100", "-200", "unreachable"])?;
    fixture.web.start()?;
    fixture.twin.start()?;
    frames_flow_and_the_two_networks_stay_apart(fixture)
}
