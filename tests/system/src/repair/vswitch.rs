//! Open vSwitch restarts, hangs, or is changed.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use lab::{Agent, Signal, wait_until};

use super::{GATEWAY, PROBE, RepairFixture, TAGGED, replaced, scenarios};
use crate::faults::daemons;
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(restarts_and_changes_are_followed).in_each_layout()];

fn restarts_and_changes_are_followed(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    fixture.assert_all_repaired(daemons::vswitch_damage(fixture.node())?)?;
    fixture.run_scenarios(scenarios![
        a_database_restart_withdraws_nothing,
        the_flows_follow_the_bridges_mac,
        addresses_of_an_unmapped_network_are_withdrawn,
        ports_go_by_the_hostname_and_gateways_by_the_system_id,
        without_a_hostname_the_systems_is_used_and_a_near_miss_is_logged,
        a_missing_patch_port_holds_back_only_its_network,
        a_hung_switch_holds_back_nothing,
        flows_are_watched_in_each_openflow_version,
    ])
}

/// The next scenarios show that the agent has connected again.
fn a_database_restart_withdraws_nothing(fixture: &RepairFixture) -> Result<()> {
    let (node, withdrawals) = (fixture.node(), fixture.lab.leaf.record_withdrawals()?);
    let restart = daemons::vswitch_database_restart();
    fixture.assert_repaired(&restart, || fixture.expect_reaction(&[]))?;
    let seen = withdrawals.seen()?;
    ensure!(seen.iter().eq([PROBE]), "{} withdrew {seen:?}", node.name);
    Ok(())
}

fn the_flows_follow_the_bridges_mac(fixture: &RepairFixture) -> Result<()> {
    let (programmed, mac) = (&fixture.node_objects.state, daemons::bridge_mac(fixture.node())?);
    ensure!(!programmed.matching(&mac).is_empty(), "no flow has the bridge's MAC");
    let changed = replaced(programmed, &mac, daemons::OTHER_MAC);
    fixture.assert_repaired(&daemons::other_mac(fixture.node())?, || fixture.expect_state(&changed))
}

fn addresses_of_an_unmapped_network_are_withdrawn(fixture: &RepairFixture) -> Result<()> {
    fixture.assert_repaired(&daemons::other_mappings(), || fixture.lab.leaf.expect_routes(&[]))
}

fn ports_go_by_the_hostname_and_gateways_by_the_system_id(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    let hostname = daemons::other_identity("hostname", &node.hostname);
    fixture.assert_repaired(&hostname, || fixture.lab.leaf.expect_routes(&[(node, &[GATEWAY])]))?;
    let id = daemons::other_identity("system-id", &node.chassis);
    fixture.assert_repaired(&id, || fixture.expect_routes(&[], &[GATEWAY]))
}

fn without_a_hostname_the_systems_is_used_and_a_near_miss_is_logged(
    fixture: &RepairFixture,
) -> Result<()> {
    let node = fixture.node();
    node.sh("ovs-vsctl remove Open_vSwitch . external_ids hostname")?;
    fixture.lab.leaf.expect_routes(&[(node, &[GATEWAY])])?;
    node.expect_problem("near_miss", &node.hostname)?;
    fixture.web.row.set_keys("options", &[("requested-chassis", &node.name)])?;
    fixture.expect_routes(&[], &TAGGED)?;

    fixture.web.bind(node)?;
    node.sh(&format!("ovs-vsctl set Open_vSwitch . external_ids:hostname={}", node.hostname))?;
    fixture.expect_whole()
}

fn a_missing_patch_port_holds_back_only_its_network(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    let patch = daemons::patch_port(node)?;
    let localnet = patch.strip_prefix("patch-").and_then(|it| it.strip_suffix("-to-br-int"));
    let localnet = localnet.context("the patch port has an unexpected name")?;
    node.sh(&format!("ovs-vsctl del-port {patch} -- del-port patch-br-int-to-{localnet}"))?;
    fixture.expect_routes(&[], &[WEB[0], WEB[1], GATEWAY])?;

    let since = SystemTime::now();
    node.patch_localnet(localnet, "physnet1")?;
    fixture.expect_whole()?;
    fixture.print_time("a patch port comes late", since)
}

fn a_hung_switch_holds_back_nothing(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    node.vswitchd.signal(Signal::SIGSTOP)?;
    fixture.expect_reaction(&[])?;
    node.vswitchd.signal(Signal::SIGCONT)?;
    fixture.expect_whole()
}

fn flows_are_watched_in_each_openflow_version(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    for version in (10..=15).map(|number| format!("OpenFlow{number}")) {
        let ofctl = |verb| node.run(&["ovs-ofctl", "-O", &version, verb, "br-ex", "cookie=999/-1"]);
        let count = || Ok::<_, anyhow::Error>(ofctl("dump-flows")?.matches("0x3e7").count());
        node.sh(&format!("ovs-vsctl set Bridge br-ex protocols={version}"))?;
        // The first round may be repaired because the connection is new.
        for _ in 0..2 {
            ofctl("del-flows")?;
            wait_until(|| {
                ensure!(count()? == 4, "the flows are not back with {version}");
                Ok(())
            })?;
        }
    }
    node.sh("ovs-vsctl clear Bridge br-ex protocols")?;
    fixture.expect_whole()
}
