//! The Python agent and ours on the same cloud: how they differ, and how one replaces the other.

mod differences;
pub mod testbed;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use lab::Driver::{Northbound, Southbound, StretchedL2};
use lab::{Agent, NodeState};

use self::testbed::Testbed;
use crate::harness::{Test, each_driver, once, with_drivers};

pub const TESTS: &[Test] = &[
    with_drivers!(&[Southbound], from_python_and_back_no_packet_is_lost),
    with_drivers!(&[Northbound], from_python_and_back_no_packet_is_lost).thorough(),
    with_drivers!(&[StretchedL2], both_agents_make_the_same_routes).thorough(),
    each_driver!(python_takes_over_a_node_that_it_never_had).thorough(),
    once!(from_one_driver_to_the_other_and_back_no_packet_is_lost),
];

const MANUAL: &str = include_str!("../../../../docs/guides/migration.md");
const RT_TABLES: &str = "/etc/iproute2/rt_tables";

/// Lets each agent wire a node of its own, and returns the Python agent's.
fn compare(agent: &Agent) -> Result<(Testbed, NodeState)> {
    for difference in differences::of(agent.driver) {
        let title = difference.title;
        ensure!(MANUAL.contains(&format!("\n| {title} |")), "the manual lacks {title:?}");
    }
    let testbed = Testbed::new()?;
    let python = testbed.run_python(agent.driver)?;
    let fresh = Testbed::new()?;
    fresh.start_ours(agent)?;
    fresh.expect_changes(&python, differences::of(agent.driver).flat_map(|it| it.lines))?;
    Ok((testbed, python))
}

fn from_python_and_back_no_packet_is_lost(agent: &Agent) -> Result<()> {
    let (testbed, python) = compare(agent)?;
    let (leaf, node) = (&testbed.lab.leaf, testbed.node());
    let python_routes = leaf.routes()?;
    let pings = testbed.lab.client.keep_pinging(&Testbed::announced_by_both(agent.driver))?;
    let withdrawals = leaf.record_withdrawals()?;
    let corrected = differences::of(agent.driver).filter(|it| it.title != differences::HOST_BITS);
    let corrected: Vec<_> = corrected.flat_map(|it| it.lines).collect();
    let tables = node.read(RT_TABLES)?;

    // The second time is a new pod, whose image has no line for the bridge's table.
    for tables_at_start in [tables.clone(), node.read("/usr/share/iproute2/rt_tables")?] {
        node.write(RT_TABLES, tables_at_start)?;
        testbed.start_ours(agent)?;
        testbed.expect_changes(&python, corrected.iter().copied())?;
        testbed.expect_all_announced()?;
        ensure!(node.read(RT_TABLES)? == tables, "the bridge's table has another number");
        node.agent.stop()?;
    }
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "the takeover withdrew {seen:?}");

    let mut only_ours = leaf.routes()?;
    only_ours.retain(|prefix, _| !python_routes.contains_key(prefix));
    node.sh(rollback_commands()?)?;
    testbed.run_python(agent.driver)?;
    let stale_objects = corrected.into_iter().filter(|line| differences::outlasts_rollback(line));
    testbed.expect_changes(&python, stale_objects)?;
    let seen = withdrawals.seen()?;
    ensure!(seen.iter().eq(only_ours.keys()), "the rollback withdrew {seen:?}");
    pings.ensure_none_lost()
}

fn rollback_commands() -> Result<&'static str> {
    let block =
        || MANUAL.split_once("## Rolling back")?.1.split_once("```sh")?.1.split("```").next();
    block().context("the manual has no commands for a rollback")
}

fn both_agents_make_the_same_routes(agent: &Agent) -> Result<()> {
    let (testbed, python) = compare(agent)?;
    let routes = python.matching("dev bgp-nic table 10");
    ensure!(routes.len() == 4, "not two routes for each family: {routes:#?}");
    let withdrawals = testbed.lab.leaf.record_withdrawals()?;
    testbed.start_ours(agent)?;
    testbed.expect_changes(&python, differences::of(agent.driver).flat_map(|it| it.lines))?;
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "the takeover withdrew {seen:?}");
    Ok(())
}

fn python_takes_over_a_node_that_it_never_had(agent: &Agent) -> Result<()> {
    let testbed = Testbed::new()?;
    testbed.start_ours(agent)?;
    testbed.expect_all_announced()?;
    let pings = testbed.lab.client.keep_pinging(&Testbed::announced_by_both(agent.driver))?;
    let withdrawals = testbed.lab.leaf.record_withdrawals()?;
    testbed.run_python(agent.driver)?;

    let lines = differences::of(agent.driver).flat_map(|it| it.lines);
    let only_ours =
        lines.filter_map(|line| line.strip_prefix("+ address ")?.split([' ', '/']).nth(2));
    let (only_ours, seen): (BTreeSet<_>, _) = (only_ours.collect(), withdrawals.seen()?);
    ensure!(seen.iter().eq(only_ours), "the Python agent withdrew {seen:?}");
    pings.ensure_none_lost()
}

fn from_one_driver_to_the_other_and_back_no_packet_is_lost(agent: &Agent) -> Result<()> {
    let testbed = Testbed::new()?;
    testbed.start_ours(agent)?;
    testbed.expect_all_announced()?;
    let northbound = testbed.made()?;
    let pings = testbed.lab.client.keep_pinging(&Testbed::announced_by_both(Southbound))?;
    let withdrawals = testbed.lab.leaf.record_withdrawals()?;
    // The Southbound driver gives only gateways a permanent neighbour.
    let permanent = northbound.matching("PERMANENT").into_iter();
    let of_gateway = |line: &&str| line.split(' ').any(|word| testbed::GATEWAY.contains(&word));
    let dropped = permanent.filter(|line| !of_gateway(line)).map(|line| format!("- {line}"));
    for (driver, changes) in [(Southbound, dropped.collect()), (Northbound, Vec::new())] {
        testbed.start_ours(&agent.driver(driver))?;
        testbed.expect_changes(&northbound, changes)?;
    }
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "the change of driver withdrew {seen:?}");
    pings.ensure_none_lost()
}
