//! A node that release 0.1.0 or the current agent has programmed, restarted with other options.

use anyhow::{Result, ensure};
use lab::Driver::Southbound;
use lab::cloud::Segment::Vlan;
use lab::{Agent, Layout, wait_until};

use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, each_driver, once, with_drivers};
use crate::takeover::testbed::Testbed;

pub const TESTS: &[Test] = &[
    once!(from_release_0_1_0_in_the_classic_layout_nothing_is_withdrawn),
    with_drivers!(&[Southbound], from_release_0_1_0_in_the_compact_layout_nothing_is_withdrawn),
    each_driver!(an_undecided_vlan_keeps_its_addresses_and_gets_no_new_ones).in_each_layout(),
    once!(changed_link_and_table_options_leave_nothing_behind).in_each_layout(),
];

const TAGGED: &str = "198.51.100.10";

fn from_release_0_1_0_in_the_classic_layout_nothing_is_withdrawn(agent: &Agent) -> Result<()> {
    check_upgrade(&agent.layout(Layout::Classic))
}

fn from_release_0_1_0_in_the_compact_layout_nothing_is_withdrawn(agent: &Agent) -> Result<()> {
    check_upgrade(&agent.layout(Layout::Compact))
}

fn check_upgrade(agent: &Agent) -> Result<()> {
    let testbed = Testbed::new()?;
    let node = testbed.node();
    let undecided = agent.set("provider_vlan_ranges", "");
    testbed.start_ours(&undecided.with_first_release())?;
    testbed.expect_all_announced()?;
    let pings = testbed.lab.client.keep_pinging(&Testbed::announced_by_both(Southbound))?;
    let (before, withdrawals) = (node.state()?, testbed.lab.leaf.record_withdrawals()?);
    node.command(agent, &["status"])?.expect(0, &[])?;
    node.command(agent, &[])?.expect(1, &["already running"])?;

    testbed.start_ours(&undecided)?;
    let line = "provider_vlan_ranges = physnet1:100";
    wait_until(|| node.command(agent, &["status"])?.expect(3, &["not ready", line]))?;
    let decided =
        agent.set("provider_vlan_ranges", "physnet1:100").set("expose_tenant_networks", "true");
    node.reload_agent(&decided)?;
    wait_until(|| node.command(agent, &["status"])?.expect(0, &["state ready"]))?;
    let mut changes = node.state()?.changes_since(&before);
    let additions = ["+ flow br-ex cookie=0x3e5", "+ alias bgp-", "+ frr interface br-ex"];
    changes.retain(|change| !additions.iter().any(|it| change.starts_with(it)));
    changes.retain(|change| !change[2..].starts_with("frr route-map ovn-bgp-agent-"));
    ensure!(changes.is_empty(), "{changes:#?}");

    // The changelog's rollback.
    node.agent.stop()?;
    node.sh("ovs-ofctl del-flows br-ex cookie=997/-1")?;
    testbed.start_ours(&undecided.with_first_release())?;
    wait_until(|| node.command(agent, &["status"])?.expect(0, &["state ready"]))?;
    testbed.expect_all_announced()?;
    let seen = withdrawals.seen()?;
    ensure!(seen.is_empty(), "withdrawn: {seen:?}");
    pings.ensure_none_lost()
}

fn an_undecided_vlan_keeps_its_addresses_and_gets_no_new_ones(agent: &Agent) -> Result<()> {
    const LINE: &str = "provider_vlan_ranges = physnet1:100";
    let one = OnePort::announced_by(agent)?;
    let (lab, node) = (&one.lab, &one.lab.nodes[0]);
    let vlan =
        lab.cloud.provider_network("vlan", &[Vlan("physnet1", 100)], &["198.51.100.0/24"])?;
    let old = vlan.port("old", &[TAGGED])?;
    old.bind(node)?;
    let expect_retained = || lab.leaf.expect_routes(&[(node, &WEB), (node, &[TAGGED])]);
    expect_retained()?;

    node.agent.stop()?;
    vlan.port("new", &["198.51.100.11"])?.bind(node)?;
    let (agent, withdrawals) =
        (agent.set("provider_vlan_ranges", ""), lab.leaf.record_withdrawals()?);
    node.command(&agent, &["plan"])?.expect(3, &["0 to withdraw, 0 to announce", LINE])?;
    node.command(&agent, &["check"])?.expect(3, &[LINE])?;
    node.start_agent(&agent)?;
    wait_until(|| node.command(&agent, &["status"])?.expect(3, &["not ready", LINE]))?;
    let state = node.state()?;
    node.ip("link delete br-ex.100")?;
    wait_until(|| {
        ensure!(node.state()?.matching(TAGGED) == state.matching(TAGGED), "not repaired");
        Ok(())
    })?;
    expect_retained()?;
    ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);

    old.delete()?;
    one.expect_announced()?;
    wait_until(|| node.command(&agent, &["status"])?.expect(0, &["state ready", LINE]))?;
    node.command(&agent, &["check"])?.expect(0, &["warning", LINE])?;
    let skipped = node.get_status()?["skipped"].to_string();
    ensure!(skipped.contains("VLAN 100"), "{skipped}");
    ensure!(node.state()?.matching("br-ex.100").is_empty(), "the VLAN link stays");
    node.reload_agent(&agent.set("provider_vlan_ranges", "physnet1:100"))?;
    lab.leaf.expect_routes(&[(node, &WEB), (node, &["198.51.100.11"])])
}

fn changed_link_and_table_options_leave_nothing_behind(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    let renamed = agent.set("bgp_vrf", "other-vrf").set("bgp_nic", "other-nic");
    let renumbered = renamed.set("bgp_vrf_table_id", "11").set("announcement_table_id", "4180");
    for (options, earlier) in [
        (&renamed, &["bgp-vrf", "bgp-nic"][..]),
        (&renumbered, &["table 10 ", "4179"]),
        (agent, &["other-vrf", "other-nic", "table 11 ", "4180"]),
    ] {
        node.start_agent(options)?;
        wait_until(|| {
            let state = node.state()?;
            let orphans = Vec::from_iter(earlier.iter().flat_map(|it| state.matching(it)));
            ensure!(orphans.is_empty(), "orphaned: {orphans:#?}");
            Ok(())
        })?;
        one.expect_agent_reacts()?;
    }

    let (state, withdrawals) = (node.state()?, one.lab.leaf.record_withdrawals()?);
    let option =
        if agent.layout == Layout::Classic { "bgp_vrf_table_id" } else { "announcement_table_id" };
    node.start_agent(&agent.set(option, "1"))?;
    node.expect_problem("table_substituted", option)?;
    node.state()?.ensure_same_as(&state)?;
    ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);
    Ok(())
}
