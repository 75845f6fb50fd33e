//! `exposing_method = vrf`.

use anyhow::{Context, Result, ensure};
use lab::cloud::{Mode, Network, Vm};
use lab::{Agent, Client, Signal, Vtep, wait_until};

use super::{
    Log, OTHER, OTHER_ROUTER, PRIVATE, PUBLIC, PUBLIC_ROUTER, TAGGED, TENANT, Testbed, example,
    expect_exchange,
};
use crate::databases::scenarios;
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] =
    &[once!(providers_share_a_vni_and_no_other), once!(routers_lead_to_tenants).thorough()];

/// Too large for the default route distinguisher.
const LARGE: u32 = 70_000;

/// A flat and a VLAN network in VNI 100, on a node each, and the flat one's twin in another VNI.
struct RepairFixture<'a> {
    testbed: &'a Testbed,
    agent: Agent,
    far: Client,
    public: Network,
    web: Vm,
    tagged: Vm,
    twin: Vm,
}

fn manuals_agent(agent: &Agent) -> Result<Agent> {
    let options = example("bgp-agent.conf")?.lines().filter_map(|line| line.split_once(" = "));
    Ok(options.fold(agent.clone(), |agent, (key, value)| agent.set(key, value)))
}

fn providers_share_a_vni_and_no_other(agent: &Agent) -> Result<()> {
    let (testbed, agent) = (&Testbed::new(2)?, manuals_agent(agent)?);
    testbed.explaining(|| {
        let nodes = &testbed.lab.nodes;
        testbed.start(&agent)?;
        let public = testbed.provider("public", None, PUBLIC)?.with_dhcp()?;
        let fixture = &RepairFixture {
            far: testbed.vtep.route(100)?,
            web: public.vm("web", &WEB, &nodes[0])?,
            tagged: testbed
                .annotated("vlan", Some(100), OTHER, ("l3", 100))?
                .vm("tagged", &TAGGED, &nodes[1])?,
            twin: testbed
                .annotated("twin", Some(200), PUBLIC, ("l3", LARGE))?
                .vm("twin", &WEB, &nodes[0])?,
            public,
            testbed,
            agent,
        };
        scenarios!((fixture):
            the_manual_leads_to_a_ping,
            packets_flow_between_all_in_the_vni,
            the_same_addresses_in_another_vni_stay_apart,
            guests_find_the_same_router_on_every_node,
            labels_change_at_run_time,
            all_that_was_quiet,
            a_moved_address_outranks_the_route_of_a_frozen_node,
            only_the_rules_keep_guests_from_the_underlay,
            an_unusable_annotation_harms_no_other_network,
            a_vni_goes_with_its_last_port,
            a_vrf_that_is_to_be_kept_stays,
        );
        Ok(())
    })
}

impl RepairFixture<'_> {
    fn expect_announced(&self) -> Result<()> {
        let (first, second) = (&*self.testbed.lab.nodes[0], &*self.testbed.lab.nodes[1]);
        let routes = [
            (first, &WEB[..]),
            (first, &[PUBLIC_ROUTER]),
            (second, &TAGGED),
            (second, &[OTHER_ROUTER]),
        ];
        self.testbed.vtep.expect_routes(100, &routes)
    }
}

fn the_manual_leads_to_a_ping(fixture: &RepairFixture) -> Result<()> {
    fixture.testbed.lab.leaf.sh(example("Route the network")?)?;
    wait_until(|| fixture.testbed.node().sh(example("On the node")?))?;
    wait_until(|| fixture.far.sh(example("On a host")?)).map(drop)
}

fn packets_flow_between_all_in_the_vni(fixture: &RepairFixture) -> Result<()> {
    fixture.expect_announced()?;
    expect_exchange(&fixture.far, &Vtep::CLIENT, &fixture.web, &WEB)?;
    expect_exchange(&fixture.far, &Vtep::CLIENT, &fixture.tagged, &TAGGED)?;
    expect_exchange(&fixture.web.guest.clone().into(), &WEB, &fixture.tagged, &TAGGED)?;
    fixture.testbed.lab.leaf.expect_routes(&[])
}

fn the_same_addresses_in_another_vni_stay_apart(fixture: &RepairFixture) -> Result<()> {
    let (vtep, node) = (&fixture.testbed.vtep, fixture.testbed.node());
    let far = vtep.route(LARGE)?;
    vtep.expect_routes(LARGE, &[(node, &WEB), (node, &[PUBLIC_ROUTER])])?;
    expect_exchange(&far, &Vtep::CLIENT, &fixture.twin, &WEB)?;
    expect_exchange(&fixture.far, &Vtep::CLIENT, &fixture.web, &WEB)?;
    let twin = Client::from(fixture.twin.guest.clone());
    ensure!(TAGGED.iter().all(|it| twin.ping(it).is_err()), "a guest reaches another VNI");
    Ok(())
}

fn guests_find_the_same_router_on_every_node(fixture: &RepairFixture) -> Result<()> {
    let late = fixture.public.vm("late", &["203.0.113.11"], &fixture.testbed.lab.nodes[1])?;
    fixture.far.expect_guests(&[("203.0.113.11", "late")])?;
    for vm in [&fixture.web, &late] {
        wait_until(|| {
            let learned = vm.guest.sh("ip neighbour; ip -6 route")?;
            let router = format!("{PUBLIC_ROUTER} dev eth0 lladdr 02:00:00:64:00:00");
            for expected in [&router, "default via fe80::200:64:0 ", "2001:db8:1::/64 dev eth0"] {
                ensure!(
                    learned.contains(expected),
                    "{} lacks {expected:?} in:\n{learned}",
                    vm.guest.name
                );
            }
            Ok(())
        })?;
    }
    late.port.delete()?;
    fixture.expect_announced()
}

fn labels_change_at_run_time(fixture: &RepairFixture) -> Result<()> {
    let (testbed, row) = (fixture.testbed, &fixture.public.row);
    let expect_labels = |has: &[&str], lacks: &[&str]| {
        wait_until(|| {
            for address in WEB {
                let route = testbed.lab.leaf.frr.show_bgp(&format!("l2vpn evpn {address}"))?;
                let fits = has.iter().all(|it| route.contains(it))
                    && !lacks.iter().any(|it| route.contains(it));
                ensure!(fits, "expected {has:?} and not {lacks:?} in:\n{route}");
            }
            Ok(())
        })
    };
    let imports = |expected: bool| {
        wait_until(|| {
            let routes = testbed.node().sh("ip route show vrf vrf-100")?;
            ensure!(routes.contains("192.0.2.0/24") == expected, "the VRF has:\n{routes}");
            Ok(())
        })
    };
    let derived = ["198.19.241.2:100", "RT:64999:100"];
    expect_labels(&derived, &[])?;
    row.annotate(&[("rd", "['65000:7']"), ("rt", "['1:1']"), ("et", "['1:2', '192.0.2.9:3']")])?;
    expect_labels(&["65000:7", "RT:1:1", "RT:1:2", "RT:192.0.2.9:3"], &derived)?;
    imports(false)?;
    row.annotate(&[("rd", "['64999:8']"), ("et", "['4200000000:4']"), ("it", "['64997:100']")])?;
    expect_labels(&["64999:8", "RT:1:1", "RT:4200000000:4"], &["65000:7", "RT:1:2", ":3 "])?;
    imports(true)?;
    row.unannotate(&["rd", "rt", "et", "it"])?;
    expect_labels(&derived, &["64999:8", "RT:1:1"])?;
    packets_flow_between_all_in_the_vni(fixture)
}

fn all_that_was_quiet(fixture: &RepairFixture) -> Result<()> {
    fixture.testbed.ensure_no_warning()?;
    fixture.testbed.ensure_idle(&fixture.agent)
}

fn a_moved_address_outranks_the_route_of_a_frozen_node(fixture: &RepairFixture) -> Result<()> {
    const MOVING: [&str; 2] = ["203.0.113.77", "2001:db8:1::77"];
    let Testbed { lab, vtep } = fixture.testbed;
    let expect_on = |node: &lab::Node| {
        wait_until(|| {
            let routes = vtep.routes(100)?;
            let is_there =
                |it: &&str| routes.get(*it).is_some_and(|nodes| nodes.iter().eq([&node.name]));
            ensure!(MOVING.iter().all(is_there), "not only on {}: {routes:?}", node.name);
            Ok(())
        })?;
        fixture.far.expect_pings(&MOVING)
    };
    let migration =
        fixture.public.vm("moving", &MOVING, &lab.nodes[1])?.migratable_to(&lab.nodes[0])?;
    expect_on(&lab.nodes[1])?;
    // No MED reaches the far end's AS, so the first takeover must have ended.
    let agent = fixture.agent.set("evpn_local_ip", &lab.nodes[1].address);
    lab.nodes[1].reload_agent(&agent.set("prefer_new_routes_for", "1"))?;
    wait_until(|| {
        lab.nodes[1].command(&agent, &["explain", MOVING[0]])?.expect(0, &["origin EGP"])
    })?;
    lab.nodes[1].freeze()?;
    migration.evacuate()?;
    expect_on(&lab.nodes[0])?;
    lab.nodes[1].thaw()?;
    migration.delete_port()?;
    fixture.expect_announced()
}

fn only_the_rules_keep_guests_from_the_underlay(fixture: &RepairFixture) -> Result<()> {
    let (testbed, node) = (fixture.testbed, fixture.testbed.node());
    testbed.ensure_isolated(&fixture.web)?;
    testbed.ensure_isolated(&fixture.twin)?;
    let leaks = node.expect_repair_after(|| {
        node.agent.signal(Signal::SIGSTOP)?;
        node.sh("ip -4 rule flush priority 2000; ip -6 rule flush priority 2000")?;
        let leaks = testbed.leaks_from(&fixture.web);
        node.agent.signal(Signal::SIGCONT)?;
        leaks
    })?;
    ensure!(!leaks.is_empty(), "nothing leaks without the rules either");
    testbed.ensure_isolated(&fixture.web)
}

fn an_unusable_annotation_harms_no_other_network(fixture: &RepairFixture) -> Result<()> {
    let (testbed, node) = (fixture.testbed, fixture.testbed.node());
    node.ip("route add blackhole 192.0.2.99 table 4242")?;
    let withdrawals = testbed.lab.leaf.record_withdrawals()?;
    let network = testbed.provider("odd", Some(300), ["192.168.0.0/24", "fd00:3::/64"])?;
    network.vm("odd", &["192.168.0.5"], &testbed.lab.nodes[0])?;
    for (vni, targets, code, subject) in [
        ("254", "", "bad_annotation", "neutron_bgpvpn:vni"),
        ("4242", "", "vni_table_taken", "4242"),
        ("300", "['1:1\nrouter bgp 1 vrf evil']", "bad_annotation", "neutron_bgpvpn:rt"),
    ] {
        network.row.annotate(&[("type", "l3"), ("vni", vni), ("rt", targets)])?;
        node.expect_problem(code, subject)?;
        testbed.expect_nothing_of(node, &[&format!("vrf-{vni}"), &format!("br-{vni}"), "evil"])?;
    }
    ensure!(node.sh("ip route show table 4242")?.contains("192.0.2.99"), "the table was swept");
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "other networks lost {seen:?}");
    network.delete()?;
    expect_exchange(&fixture.far, &Vtep::CLIENT, &fixture.web, &WEB)
}

fn a_vni_goes_with_its_last_port(fixture: &RepairFixture) -> Result<()> {
    let (testbed, node) = (fixture.testbed, &*fixture.testbed.lab.nodes[1]);
    let log = Log::from_now(node);
    fixture.tagged.stop()?;
    testbed
        .vtep
        .expect_routes(100, &[(testbed.node(), &WEB), (testbed.node(), &[PUBLIC_ROUTER])])?;
    testbed.expect_nothing_of(node, &["vrf", "-100", "cookie=0x3e7", "unreachable"])?;
    fixture.tagged.start()?;
    packets_flow_between_all_in_the_vni(fixture)?;
    log.ensure_none(&["WARNING"])
}

fn a_vrf_that_is_to_be_kept_stays(fixture: &RepairFixture) -> Result<()> {
    let (testbed, node) = (fixture.testbed, &*fixture.testbed.lab.nodes[1]);
    testbed.start(&fixture.agent.set("delete_vrf_on_disconnect", "false"))?;
    fixture.tagged.stop()?;
    testbed
        .expect_nothing_of(node, &["link br-100", "vxlan-100", "cookie=0x3e7", "interface vrf"])?;
    testbed
        .vtep
        .expect_routes(100, &[(testbed.node(), &WEB), (testbed.node(), &[PUBLIC_ROUTER])])?;
    let state = node.state()?;
    for kept in ["link vrf-100:", "router bgp 64999 vrf vrf-100"] {
        state.matching(kept).first().with_context(|| format!("{kept:?} is gone"))?;
    }
    fixture.tagged.start()?;
    packets_flow_between_all_in_the_vni(fixture)
}

/// In the end a dozen more networks join the VNI at once.
fn routers_lead_to_tenants(agent: &Agent) -> Result<()> {
    const GATEWAY: [&str; 2] = ["198.51.100.2", "2001:db8:2::2"];
    const FLOATING: [(&str, Mode); 2] =
        [("198.51.100.20", Mode::Distributed), ("198.51.100.21", Mode::Centralized)];
    let (testbed, agent) =
        (&Testbed::new(1)?, manuals_agent(agent)?.set("expose_tenant_networks", "true"));
    testbed.explaining(|| {
        let (cloud, node, vtep) = (&testbed.lab.cloud, &testbed.lab.nodes[0], &testbed.vtep);
        let far = vtep.route(100)?;
        testbed.start(&agent)?;
        let outside = testbed.annotated("outside", Some(100), OTHER, ("l3", 100))?;
        let private = cloud.tenant_network("private", &PRIVATE)?;
        let router = cloud.router("router", &[&private])?;
        let gateway = router.gateway(&outside, &GATEWAY, &[node])?;
        let (tenant, guest) =
            (private.vm("tenant", &TENANT, node)?, outside.vm("tagged", &TAGGED, node)?);
        let direct = [&GATEWAY[..], &TAGGED, &[OTHER_ROUTER]].concat();
        let expect = |more: &[&str]| vtep.expect_routes(100, &[(node, &direct), (node, more)]);

        expect(&[&TENANT[..], &["10.0.0.1", "fd00:1::"]].concat()).context("by host")?;
        far.expect_pings(&GATEWAY)?;
        expect_exchange(&far, &Vtep::CLIENT, &tenant, &TENANT).context("by host")?;
        testbed.start(&agent.set("advertisement_method_tenant_networks", "subnet"))?;
        expect(&PRIVATE).context("by subnet")?;
        expect_exchange(&far, &Vtep::CLIENT, &tenant, &TENANT).context("by subnet")?;
        testbed.ensure_isolated(&tenant)?;

        for (address, mode) in FLOATING {
            let floating = gateway.floating_ip(address, &tenant.port, mode)?;
            expect(&[PRIVATE[0], PRIVATE[1], address])?;
            far.expect_guests(&[(address, "tenant")])?;
            floating.delete()?;
        }
        router.detach(&private)?;
        expect(&[])?;

        let many = lab::in_parallel(1..=12, |n| {
            let subnets = [format!("10.1.{n}.0/24"), format!("fd00:2:{n}::/64")];
            let network = testbed.annotated(
                "many",
                Some(1000 + n),
                [&subnets[0], &subnets[1]],
                ("l3", 100),
            )?;
            let address = format!("10.1.{n}.5");
            network.vm(&format!("vm{n}"), &[&address], node)?;
            far.expect_guests(&[(&address, &format!("vm{n}"))])?;
            Ok(network)
        })?;
        many.iter().try_for_each(Network::delete)?;
        expect(&[])?;
        router.detach(&outside)?;
        guest.port.delete()?;
        vtep.expect_routes(100, &[])?;
        testbed.expect_nothing_of(node, &["vrf", "-100"])?;
        testbed.ensure_no_warning()
    })
}
