//! `driver = ovn_evpn_driver`.

use anyhow::{Context, Result};
use lab::{Agent, Driver, Vtep};

use super::repair::assert_all_repaired;
use super::{OTHER, PRIVATE, PUBLIC, TENANT, Testbed, example, expect_exchange};
use crate::faults::{daemons, evpn::link_faults};
use crate::harness::{Test, with_drivers};

pub const TESTS: &[Test] = &[with_drivers!(&[Driver::Evpn], each_router_has_its_vni)];

/// Two routers whose tenants have the same addresses, one on a flat provider and one on a VLAN.
fn each_router_has_its_vni(agent: &Agent) -> Result<()> {
    const LATE: [&str; 2] = ["10.0.0.12", "fd00:1::12"];
    let testbed = &Testbed::new(1)?;
    testbed.explaining(|| {
        let (cloud, node, vtep) = (&testbed.lab.cloud, &testbed.lab.nodes[0], &testbed.vtep);
        let tenant = |vni: u32, vlan, subnets, gateway: [&str; 2]| -> Result<_> {
            let private = cloud.tenant_network("private", &PRIVATE)?;
            let router = cloud.router("router", &[&private])?;
            router.gateway(&testbed.provider("provider", vlan, subnets)?, &gateway, &[node])?;
            let vm = private.vm(&format!("tenant-{vni}"), &TENANT, node)?;
            Ok((vni, vtep.route(vni)?, vm, router, private))
        };
        let flat = tenant(100, None, PUBLIC, ["203.0.113.2", "2001:db8:1::2"])?;
        let ports = "ovn-nbctl --bare --columns=name find Logical_Switch_Port type=router";
        testbed
            .lab
            .leaf
            .sh(&format!("for PORT in $({ports}); do\n{}done", example("Put the Neutron port")?))?;
        let tagged = tenant(200, Some(200), OTHER, ["198.51.100.2", "2001:db8:2::2"])?;
        tagged.3.annotate(&[("vni", "200"), ("as", "64999")])?;
        testbed.start(agent)?;
        let expect_served = || {
            [&flat, &tagged].into_iter().try_for_each(|(vni, far, vm, ..)| {
                vtep.expect_routes(*vni, &[(node, &TENANT)])?;
                expect_exchange(far, &Vtep::CLIENT, vm, &TENANT)
                    .with_context(|| format!("in VNI {vni}"))
            })
        };
        expect_served()?;
        testbed.lab.leaf.expect_routes(&[])?;

        for (vni, far, vm, _, private) in [&flat, &tagged] {
            testbed.ensure_isolated(vm)?;
            let late = private.vm(&format!("late-{vni}"), &LATE, node)?;
            expect_exchange(far, &Vtep::CLIENT, &late, &LATE)?;
            late.port.delete()?;
        }
        testbed.ensure_no_warning()?;
        tagged.3.annotate(&[("as", "65001")])?;
        lab::wait_until(|| {
            node.sh("vtysh -c 'show running-config bgpd' | grep '65001 vrf vrf-200'")
        })?;
        expect_served()?;
        testbed.ensure_idle(agent)?;

        let mut faults = link_faults(&["vrf-100", "lo-200", "veth-vrf-100"], &["delete"]);
        faults.extend(link_faults(&["vlan-200"], &["down", "nomaster"]));
        faults.extend(daemons::vswitch_damage(node)?.pop());
        faults.extend(daemons::frr_restarts().into_iter().take(1));
        assert_all_repaired(testbed, faults, expect_served)?;

        for (vni, _, vm, router, private) in [&flat, &tagged] {
            vm.port.delete()?;
            vtep.expect_routes(*vni, &[])?;
            router.detach(private)?;
            router.annotate(&[("vni", "")])?;
        }
        testbed.expect_nothing_of(
            node,
            &["vrf", "-100", "-200", "cookie=0x3e6", "unreachable", "br-ex.200"],
        )
    })
}
