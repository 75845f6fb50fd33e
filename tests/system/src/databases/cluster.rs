//! Faults of a cluster's members, and of a relay.

use anyhow::{Result, ensure};
use lab::{Cluster, Server, wait_until};

use super::{NORTHBOUND, RouteChangeFixture};

pub fn a_change_of_leader_keeps_the_connection(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, followers @ ..] = cluster.roles()?;
    fixture.restart_avoiding(&followers)?;
    fixture.recovers("a change of leader", || {
        leader.control(&["cluster/failure-test", "transfer-leadership"])?;
        wait_until(|| {
            ensure!(cluster.roles()?[0].name != leader.name, "{} still leads", leader.name);
            Ok(())
        })?;
        fixture.change()
    })?;
    ensure_still_connected(fixture)
}

pub fn compaction_keeps_the_connection(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    fixture.recovers("compaction", || {
        cluster.members.iter().try_for_each(compact)?;
        fixture.change()
    })?;
    ensure_still_connected(fixture)
}

fn compact(member: &Server) -> Result<()> {
    wait_until(|| member.control(&["ovsdb-server/compact"])).map(drop)
}

fn ensure_still_connected(fixture: &RouteChangeFixture) -> Result<()> {
    let connections = fixture.count_connections()?;
    ensure!(connections == (0, 0), "the agent reconnected: {connections:?}");
    Ok(())
}

/// Believing it would bring a deleted port back and withdraw a new one.
pub fn a_member_that_is_behind_is_not_believed(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, follower, laggard] = cluster.roles()?;
    fixture.restart_avoiding(&[follower, laggard])?;
    leader.take_writes()?;
    laggard.isolate()?;
    fixture.change()?;
    fixture.expect_current()?;
    fixture.recovers("only a member that is behind could be reached", || {
        fixture.without(&[leader, follower], || {
            leader.control(&["ovsdb-server/reconnect"])?;
            fixture.expect_error("server_behind", &laggard.remote())?;
            fixture.change()
        })
    })?;
    fixture.ensure_resumed()?;
    laggard.rejoin()
}

pub fn a_killed_follower_is_left(fixture: &RouteChangeFixture, cluster: &Cluster) -> Result<()> {
    let [leader, follower, victim] = cluster.roles()?;
    a_killed_member_is_left(fixture, "a killed follower", victim, [leader, follower])
}

pub fn a_killed_leader_is_left(fixture: &RouteChangeFixture, cluster: &Cluster) -> Result<()> {
    let [leader, followers @ ..] = cluster.roles()?;
    a_killed_member_is_left(fixture, "a killed leader", leader, followers)
}

fn a_killed_member_is_left(
    fixture: &RouteChangeFixture,
    fault: &str,
    victim: &Server,
    others: [&Server; 2],
) -> Result<()> {
    fixture.restart_avoiding(&others)?;
    others[0].take_writes()?;
    fixture.recovers(fault, || {
        victim.process.kill()?;
        fixture.change()
    })?;
    fixture.ensure_resumed()?;
    victim.process.start()
}

pub fn a_partitioned_member_is_left(fixture: &RouteChangeFixture, cluster: &Cluster) -> Result<()> {
    let [leader, follower, victim] = cluster.roles()?;
    fixture.restart_avoiding(&[leader, follower])?;
    leader.take_writes()?;
    fixture.recovers("a partitioned member", || {
        victim.isolate()?;
        fixture.change()
    })?;
    fixture.ensure_resumed()?;
    victim.rejoin()
}

/// A member that starts from a compacted file cannot say what changed, only what there is.
pub fn rows_deleted_beyond_the_history_go(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, follower, member] = cluster.roles()?;
    fixture.restart_avoiding(&[leader, follower])?;
    member.take_writes()?;
    fixture.without(&[leader, follower], || {
        fixture.recovers("a restart that lost the history", || {
            fixture.without(&[member], || {
                member.control(&["ovsdb-server/reconnect"])?;
                fixture.change()?;
                cluster.roles()?;
                compact(member)?;
                member.process.restart()
            })
        })
    })?;
    let connections = fixture.count_connections()?;
    ensure!(connections.0 > 0, "no snapshot: {connections:?}");
    Ok(())
}

pub fn a_relay_without_upstream_is_left(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let relay = cluster.relay()?;
    fixture.set_remotes(&format!("{},{}", relay.remote(), cluster.remotes()))?;
    fixture.restart_avoiding(&cluster.roles()?)?;
    fixture.change()?;
    fixture.expect_current()?;
    fixture.recovers("a relay lost its upstream", || {
        relay.isolate()?;
        fixture.change()?;
        fixture.expect_error("no_upstream", "")
    })?;
    fixture.ensure_resumed()
}

pub fn only_members_of_the_named_cluster_are_accepted(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    const OTHER_ID: &str = "11111111-1111-4111-8111-111111111111";
    let [leader, ..] = cluster.roles()?;
    let own_id = leader.control(&["cluster/cid", NORTHBOUND])?;
    fixture.set_checkpoint()?;
    fixture.set_remotes(&format!("{},cid:{OTHER_ID}", cluster.remotes()))?;
    fixture.expect_error("other_cluster", OTHER_ID)?;
    fixture.change()?;
    fixture.expect_behind()?;
    fixture.set_remotes(&format!("{},cid:{}", cluster.remotes(), own_id.trim()))?;
    fixture.expect_current()?;
    fixture.set_checkpoint()?;
    fixture.set_remotes(&cluster.remotes())?;
    wait_until(|| {
        ensure!(fixture.count_connections()? != (0, 0), "not connected again");
        Ok(())
    })
}
