//! `exposing_method = dynamic`, and the operator's own EVPN beside ours.

use anyhow::{Context, Result, ensure};
use lab::cloud::{Network, Vm};
use lab::{Agent, Client, Vtep, wait_until};

use super::bridged::{FAR, FAR_CIDRS};
use super::{OTHER, OTHER_ROUTER, PUBLIC, PUBLIC_ROUTER, TAGGED, Testbed, expect_exchange};
use crate::faults::{evpn::OPERATORS, snapshot};
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(networks_change_their_method_at_run_time)];

const PLAIN: [&str; 2] = ["192.168.0.10", "2001:db8:3::10"];

const OPERATORS_BLOCKS: &str = "configure
    vrf vrf-77
     vni 7700
    exit
    router bgp 64999 vrf vrf-77
    exit
    vrf vrf-80
     vni 80
    exit
    router bgp 64999 vrf vrf-80";
/// Only a method that takes over from the Python agent would count these as its own.
const LOOKALIKES: &str = "link add vrf-81 up type vrf table 81
    link add br-81 up master vrf-81 type bridge
    link add vxlan-81 up master br-81 type vxlan id 81 local 198.19.241.2 dstport 4789 nolearning";

/// One node with a network of each kind: bridged in VNI 100, routed in VNI 200, and in the underlay.
pub(super) struct Trio<'a> {
    testbed: &'a Testbed,
    far: [Client; 2],
    pub networks: [Network; 2],
    vms: [Vm; 3],
}

impl<'a> Trio<'a> {
    pub fn new(testbed: &'a Testbed) -> Result<Self> {
        let node = &testbed.lab.nodes[0];
        let networks = [
            testbed.annotated("public", None, PUBLIC, ("l2", 100))?,
            testbed.annotated("vlan", Some(200), OTHER, ("l3", 200))?,
        ];
        let plain = testbed.provider("plain", Some(300), ["192.168.0.0/24", "2001:db8:3::/64"])?;
        let vms = [
            networks[0].vm("web", &WEB, node)?,
            networks[1].vm("tagged", &TAGGED, node)?,
            plain.vm("plain", &PLAIN, node)?,
        ];
        Ok(Self {
            testbed,
            far: [testbed.vtep.bridge(100, &FAR_CIDRS)?, testbed.vtep.route(200)?],
            networks,
            vms,
        })
    }

    pub fn expect_served(&self) -> Result<()> {
        let (testbed, node) = (self.testbed, self.testbed.node());
        testbed.vtep.expect_routes(100, &[(node, &WEB)])?;
        testbed.vtep.expect_routes(200, &[(node, &TAGGED), (node, &[OTHER_ROUTER])])?;
        testbed.lab.leaf.expect_routes(&[(node, &PLAIN)])?;
        expect_exchange(&self.far[0], &FAR, &self.vms[0], &WEB)?;
        expect_exchange(&self.far[1], &Vtep::CLIENT, &self.vms[1], &TAGGED)?;
        testbed.lab.client.expect_guests(&PLAIN.map(|address| (address, "plain")))
    }
}

fn networks_change_their_method_at_run_time(plain: &Agent) -> Result<()> {
    let (testbed, agent) = (&Testbed::new(1)?, &plain.set("exposing_method", "dynamic"));
    testbed.explaining(|| {
        let (node, vtep, leaf) = (testbed.node(), &testbed.vtep, &testbed.lab.leaf);
        node.sh(OPERATORS)?;
        node.frr.vtysh(OPERATORS_BLOCKS)?;
        let mut foreign = snapshot(node)?;
        testbed.start(agent)?;
        let trio = Trio::new(testbed)?;
        trio.expect_served()?;
        let ([public, vlan], [web, tagged, _]) = (&trio.networks, &trio.vms);
        testbed.ensure_isolated(web)?;
        testbed.ensure_isolated(tagged)?;

        // A guest does not hear that its router has another MAC now.
        let forget_router =
            |vm: &Vm| vm.guest.sh("ip neighbour flush dev eth0; ip -6 route flush protocol ra");
        public.row.annotate(&[("type", "l3"), ("vni", "200")])?;
        let routed = [&WEB[..], &TAGGED, &[PUBLIC_ROUTER, OTHER_ROUTER]].concat();
        vtep.expect_routes(200, &[(node, &routed)])?;
        vtep.expect_routes(100, &[])?;
        forget_router(web)?;
        expect_exchange(&trio.far[1], &Vtep::CLIENT, web, &WEB).context("from l2 to l3")?;

        public.row.unannotate(&["type", "vni"])?;
        leaf.expect_routes(&[(node, &PLAIN), (node, &WEB)])?;
        vtep.expect_routes(200, &[(node, &TAGGED), (node, &[OTHER_ROUTER])])?;
        forget_router(web)?;
        testbed
            .lab
            .client
            .expect_guests(&WEB.map(|it| (it, "web")))
            .context("from l3 to the underlay")?;

        public.row.annotate(&[("type", "l2"), ("vni", "100")])?;
        trio.expect_served().context("from the underlay to l2")?;

        // The far end routes this VNI, so it takes no guests from it meanwhile.
        vlan.row.annotate(&[("type", "l2")])?;
        wait_until(|| {
            let routes = vtep.frr.show_bgp("l2vpn evpn")?;
            let of_guest =
                |kind| routes.lines().any(|it| it.contains(kind) && it.contains(TAGGED[0]));
            ensure!(of_guest("[2]:") && !of_guest("[5]:"), "the far end has:\n{routes}");
            Ok(())
        })?;
        vlan.row.annotate(&[("type", "l3")])?;
        trio.expect_served().context("from l3 to l2 and back, in one VNI")?;
        testbed.ensure_no_warning()?;
        testbed.ensure_idle(agent)?;

        // The underlay method takes away what is ours, and that alone.
        node.agent.stop()?;
        let before = snapshot(node)?;
        node.ip(LOOKALIKES)?;
        node.frr.vtysh("configure\nvrf vrf-81\nvni 81\nexit\nrouter bgp 64999 vrf vrf-81")?;
        foreign.lines.extend(snapshot(node)?.lines.difference(&before.lines).cloned());
        foreign.lines.retain(|line| ["-7", "-8", "blue"].iter().any(|name| line.contains(name)));
        testbed.start(plain)?;
        leaf.expect_routes(&[(node, &PLAIN), (node, &WEB), (node, &TAGGED)])?;
        testbed.expect_nothing_of(node, &["-100", "-200", "interface vrf", "@vrf"])?;
        let lost = Vec::from_iter(&foreign.lines - &snapshot(node)?.lines);
        ensure!(lost.is_empty(), "the operator has lost {lost:#?}");
        Ok(())
    })
}
