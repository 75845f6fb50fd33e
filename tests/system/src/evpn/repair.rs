//! A routed and a bridged VNI are repaired when they are damaged, and then carry packets again.

use anyhow::{Context, Result, ensure};
use lab::{Agent, wait_until};

use super::dynamic::Trio;
use super::{Log, PUBLIC, Testbed};
use crate::faults::{Fault, daemons, evpn::link_faults, snapshot};
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(restarts_and_deleted_links).thorough(),
    once!(all_other_damage).thorough(),
    once!(zebra_survives_the_leaving_of_a_vni).thorough(),
    once!(a_restore_of_the_database_changes_nothing),
];

/// After each fault the agent reacts, the node is as before, and `expect_served` passes.
pub(super) fn assert_all_repaired(
    testbed: &Testbed,
    faults: Vec<Fault>,
    expect_served: impl Fn() -> Result<()>,
) -> Result<()> {
    let node = testbed.node();
    let state = || {
        let mut state = snapshot(node)?;
        // These flows have the MAC of a link in them, which is new each time.
        state.lines.retain(|line| !line.contains("cookie=0x3e6"));
        // ovs-vswitchd turns this on for an internal port whenever it next looks at it.
        state.lines = state.lines.iter().map(|line| line.replace("PROMISC,", "")).collect();
        anyhow::Ok(state)
    };
    let whole = state()?;
    for fault in faults {
        let assert_repaired = || {
            let log = Log::from_now(node);
            fault.inject(node, || Ok(()))?;
            log.expect(&[""])?;
            wait_until(|| state()?.ensure_same_as(&whole))?;
            expect_served()
        };
        assert_repaired().with_context(|| fault.name.clone())?;
    }
    Ok(())
}

/// `faults` is given the inner ends of the pairs of links of VNI 100 and VNI 200.
fn on_a_trio(
    agent: &Agent,
    faults: impl FnOnce(&Testbed, [&str; 2]) -> Result<Vec<Fault>>,
) -> Result<()> {
    let testbed = &Testbed::new(1)?;
    testbed.explaining(|| {
        testbed.start(&agent.set("exposing_method", "dynamic"))?;
        let trio = Trio::new(testbed)?;
        trio.expect_served()?;
        let inner = |master| {
            testbed
                .node()
                .sh(&format!("ip -brief link show master {master} type veth | cut -d@ -f1"))
        };
        let (bridged, routed) = (inner("br-100")?, inner("vrf-200")?);
        assert_all_repaired(testbed, faults(testbed, [bridged.trim(), routed.trim()])?, || {
            trio.expect_served()
        })
    })
}

fn restarts_and_deleted_links(agent: &Agent) -> Result<()> {
    on_a_trio(agent, |testbed, [bridged, routed]| {
        let links = ["vrf-200", "br-200", "vxlan-200", routed, "br-100", "vxlan-100", bridged];
        let mut faults = link_faults(&links, &["delete"]);
        faults.extend(daemons::frr_restarts());
        faults.extend(daemons::vswitch_damage(testbed.node())?.pop());
        faults.push(daemons::agent_killed());
        Ok(faults)
    })
}

fn all_other_damage(agent: &Agent) -> Result<()> {
    on_a_trio(agent, |testbed, [bridged, routed]| {
        let members = ["br-200", "vxlan-200", routed, "br-100", "vxlan-100", bridged];
        let mut faults = link_faults(&members, &["down", "nomaster"]);
        faults.extend(link_faults(&["vrf-200", "vrf-100"], &["down", "delete"]));
        faults.extend(link_faults(&[routed], &["address 02:00:00:00:ee:ee"]));
        faults.extend(link_faults(&["vxlan-100"], &["type bridge_slave learning on"]));
        let outer = routed.replacen("vrf", "ovs", 1);
        faults.extend(link_faults(&[&outer], &["down"]));
        let scripts = [
            format!("ovs-vsctl del-port {outer}"),
            format!("ovs-vsctl set Port {outer} tag=300"),
            format!("ip address flush dev {routed}"),
            format!("ip neighbour flush dev {routed} nud permanent"),
            format!("echo 0 >/proc/sys/net/ipv4/conf/{routed}/forwarding"),
            format!("echo 0 >/proc/sys/net/ipv6/conf/{routed}/proxy_ndp"),
            format!("bridge fdb flush dev br-100 brport {bridged} static"),
            // The command gives up with this status if the repair overtakes it.
            "ip neighbour flush dev br-100 nud permanent || [ $? = 255 ]".to_owned(),
            "ip route flush table 200 protocol boot".to_owned(),
            "ip route add 198.51.100.254 table 200 dev ".to_owned() + routed,
        ];
        faults.extend(scripts.map(|script| Fault::script(&script, &script)));
        faults.extend(daemons::vswitch_damage(testbed.node())?);
        faults.push(daemons::vswitch_database_restart());
        Ok(faults)
    })
}

/// It crashes when a tunnel is deleted while two far ends share a router MAC, as a pair of
/// switches does.
fn zebra_survives_the_leaving_of_a_vni(agent: &Agent) -> Result<()> {
    let (testbed, agent) = (&Testbed::new(2)?, agent.set("exposing_method", "vrf"));
    let (node, twin) = (&testbed.lab.nodes[0], &testbed.lab.nodes[1]);
    let _far = testbed.vtep.route(100)?;
    let public = testbed.annotated("public", None, PUBLIC, ("l3", 100))?;
    testbed.start(&agent)?;
    public.vm("twin", &["203.0.113.11"], twin)?;
    let mac = testbed.vtep.read("/sys/class/net/br-100/address")?;
    wait_until(|| twin.ip(&format!("link set br-100 address {mac}")))?;
    for deletes_vrf in ["true", "false"] {
        testbed.start(&agent.set("delete_vrf_on_disconnect", deletes_vrf))?;
        let vm = public.vm(deletes_vrf, &WEB, node)?;
        wait_until(|| {
            let hops = node.sh("ip -4 neighbour show dev br-100")?;
            ensure!(hops.matches(mac.trim()).count() == 2, "the next hops are:\n{hops}");
            Ok(())
        })?;
        vm.port.delete()?;
        testbed.expect_nothing_of(node, &["vxlan-100", "vni 100"])?;
        ensure!(node.frr.zebra.is_running(), "zebra has crashed");
    }
    Ok(())
}

fn a_restore_of_the_database_changes_nothing(agent: &Agent) -> Result<()> {
    let testbed = &Testbed::new(1)?;
    testbed.explaining(|| {
        let (central, leaf, node) = (&testbed.lab.central, &testbed.lab.leaf, testbed.node());
        testbed.start(&agent.set("exposing_method", "dynamic"))?;
        let trio = Trio::new(testbed)?;
        trio.expect_served()?;
        // It would rebuild the Southbound database, which interrupts OVN's own forwarding.
        central.northd.stop()?;
        let localnets = || {
            leaf.sh(
                "ovn-nbctl --bare --columns _uuid find Logical_Switch_Port type=localnet | sort",
            )
        };
        let (rows, before, withdrawals) =
            (localnets()?, snapshot(node)?, leaf.record_withdrawals()?);
        leaf.sh("db=unix:/run/ovn/ovnnb_db.sock
            ovsdb-client backup $db >/tmp/backup.db
            ovsdb-client restore $db OVN_Northbound </tmp/backup.db")?;
        ensure!(localnets()? != rows, "the restore kept the UUIDs");
        trio.expect_served()?;
        testbed.start(&agent.set("exposing_method", "dynamic"))?;
        trio.expect_served()?;
        let seen = withdrawals.seen()?;
        ensure!(seen.is_empty(), "the leaf lost {seen:?}");
        snapshot(node)?.ensure_same_as(&before)
    })
}
