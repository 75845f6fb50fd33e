//! Damage to the kernel's links, addresses, routes, rules, neighbours and sysctls.

use std::fs;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use lab::{Agent, Node, NodeState, Signal, wait_until};

use super::{RepairFixture, TAGGED, replaced, scenarios, vlan_network};
use crate::faults::{self, snapshot};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(each_kind_of_damage_is_repaired).in_each_layout(),
    once!(events_are_enough_and_no_more_than_enough).in_each_layout(),
];

const RT_TABLES: &str = "/etc/iproute2/rt_tables";

fn each_kind_of_damage_is_repaired(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    fixture.node_objects.with_role("an IPv4 neighbour")?;
    for role in ["rule", "route", "address", "sysctl", "announcement"] {
        fixture.node_objects.with_role(&format!("an IPv4 {role}"))?;
        fixture.node_objects.with_role(&format!("an IPv6 {role}"))?;
    }
    fixture.assert_all_repaired(faults::kernel::faults(&fixture.node_objects))?;
    // FRR can miss a VRF that was made again, and then announces nothing that is new.
    fixture.expect_reaction(&[])
}

fn events_are_enough_and_no_more_than_enough(agent: &Agent) -> Result<()> {
    let use_two_tables = |node: &Node| {
        node.ip("route add blackhole 192.0.2.1 table 1\nrule add priority 100 fwmark 9 lookup 2")?;
        Ok(())
    };
    RepairFixture::after(agent, use_two_tables)?.run_scenarios(scenarios![
        a_table_that_others_use_is_not_taken,
        our_own_writes_and_guests_taps_cause_no_repair,
        a_lost_rt_tables_gets_the_same_number_again,
        lost_events_cause_a_fresh_dump,
        a_change_that_keeps_failing_is_reported_once_and_retried,
        a_flap_backs_off_and_is_reported,
        a_vlan_network_is_replaced_by_another,
    ])
}

fn a_table_that_others_use_is_not_taken(fixture: &RepairFixture) -> Result<()> {
    let names = fixture.node_objects.state.matching("table 3 br-ex");
    ensure!(names.len() == 1, "the tables are {:?}", fixture.node().read(RT_TABLES)?);
    Ok(())
}

fn our_own_writes_and_guests_taps_cause_no_repair(fixture: &RepairFixture) -> Result<()> {
    fixture
        .node()
        .ip("link add tap0 up type veth peer name tap1\nlink set tap1 up\nlink del tap0")?;
    fixture.expect_reaction(&[])?;
    // From the agent's start, so that this covers each kind of object.
    fixture.node().expect_status("/counters/external_changes", 0)?;
    fixture.node().expect_status("/counters/repairs", 0)?;
    Ok(())
}

/// As when a pod restarts.
fn a_lost_rt_tables_gets_the_same_number_again(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    faults::daemons::agent_killed()
        .inject(node, || node.enter(|| Ok(fs::remove_file(RT_TABLES)?)))?;
    fixture.expect_reaction(&[])?;
    fixture.expect_whole()
}

fn lost_events_cause_a_fresh_dump(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    let has_dropped = || -> Result<bool> {
        let pid = node.agent.pid()?;
        let open = node.run(&["ls", "-l", &format!("/proc/{pid}/fd")])?;
        let sockets = node.read(&format!("/proc/{pid}/net/netlink"))?;
        Ok(sockets.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [.., drops, inode] => drops != "0" && open.contains(&format!("socket:[{inode}]")),
            _ => false,
        }))
    };
    let event_count = node.get_counter("external_changes")?;
    node.agent.signal(Signal::SIGSTOP)?;
    // Events that the agent must read and that mean nothing to it, nor to FRR.
    let flood = "rule add priority 9 lookup 251\nrule delete priority 9\n".repeat(5000);
    wait_until(|| {
        node.ip(&flood)?;
        ensure!(has_dropped()?, "the agent's socket has not overflowed");
        Ok(())
    })?;
    node.sh(&fixture.node_objects.with_role("an IPv4 rule")?.command("delete"))?;
    let since = SystemTime::now();
    node.agent.signal(Signal::SIGCONT)?;
    fixture.expect_whole()?;
    ensure!(node.get_counter("external_changes")? == event_count, "the event was not lost");
    fixture.print_time("a rule is deleted, and the event is lost", since)
}

fn a_change_that_keeps_failing_is_reported_once_and_retried(fixture: &RepairFixture) -> Result<()> {
    let (node, mark) = (fixture.node(), fixture.log_mark()?);
    let switch = "/proc/sys/net/ipv6/conf/br-ex.100/disable_ipv6";
    node.write(switch, "1")?;
    fixture.expect_routes(&[], &[TAGGED[1]])?;
    fixture.expect_reaction(&[TAGGED[1]])?;
    node.expect_problem("ipv6_disabled", "br-ex.100")?;
    node.write(switch, "0")?;
    fixture.expect_whole()?;
    let reports = fixture.logged(mark, &["WARNING", "br-ex.100"])?;
    ensure!(reports.len() == 1, "the failure was reported like this: {reports:#?}");
    Ok(())
}

fn a_flap_backs_off_and_is_reported(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    let delete = fixture.node_objects.with_role("an IPv6 rule")?.command("delete");
    let earlier_flaps = node.get_counter("flaps")?;
    let count_flaps = || node.get_counter("flaps").map(|count| count - earlier_flaps);
    let mut rounds_since_report = 0;
    for _ in 0..100 {
        node.expect_repair_after(|| node.sh(&delete))?;
        rounds_since_report += count_flaps()?;
        if rounds_since_report == 3 {
            break;
        }
    }
    ensure!(count_flaps()? == 1, "{} flaps were counted", count_flaps()?);
    // A busy machine can only make this longer.
    let start = SystemTime::now();
    node.expect_repair_after(|| node.sh(&delete))?;
    ensure!(start.elapsed()?.as_secs() >= 1, "the agent has not slowed down");
    fixture.expect_reaction(&[])?;
    fixture.expect_whole()
}

/// The last scenario: the stage has another network afterwards.
fn a_vlan_network_is_replaced_by_another(fixture: &RepairFixture) -> Result<()> {
    fixture.vlan.delete()?;
    fixture.expect_routes(&[], &TAGGED)?;
    vlan_network(&fixture.lab, 200)?;
    fixture.expect_routes(&[], &[])?;
    // The new port has another MAC and patch port, and helper addresses are made of the tag.
    let comparable = |mut state: NodeState| {
        let differs = ["flow ", "address br-ex.", " lladdr "];
        state.lines.retain(|line| !differs.iter().any(|part| line.contains(part)));
        state
    };
    let expected = comparable(replaced(&fixture.node_objects.state, "br-ex.100", "br-ex.200"));
    wait_until(|| comparable(snapshot(fixture.node())?).ensure_same_as(&expected))
}
