//! Whatever befalls OVN's database, nothing desired is withdrawn and what changed meanwhile arrives.

mod cluster;
mod connection;
mod contents;
mod fixture;
mod limits;
mod tls;
mod writing;

use anyhow::{Context, Result};
use lab::{Agent, Cluster};

use self::fixture::RouteChangeFixture;
use crate::fixture::OnePort;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(the_contents_are_replaced_and_a_relay_is_stranded).in_each_layout(),
    once!(a_single_server_goes_silent_and_changes_its_certificates).in_each_layout(),
    once!(the_members_of_a_cluster_fail).in_each_layout(),
    once!(input_past_a_limit_is_refused_under_a_memory_cap).in_each_layout(),
    once!(a_snapshot_of_too_many_rows_is_refused).in_each_layout().thorough(),
];

const NORTHBOUND: &str = "OVN_Northbound";
const SCHEMA: &str = "/usr/share/ovn/ovn-nb.ovsschema";
/// Open vSwitch's default.
const USUAL_ELECTION_MS: u32 = 1000;

/// Calls each function with the same arguments, and names the one that fails.
macro_rules! scenarios {
    ($arguments:tt: $($scenario:path),+ $(,)?) => {
        $($scenario $arguments.context(stringify!($scenario))?;)+
    };
}
pub(crate) use scenarios;

fn the_members_of_a_cluster_fail(agent: &Agent) -> Result<()> {
    let testbed = OnePort::new()?;
    let fixture = RouteChangeFixture::new(&testbed, agent)?;
    // No election starts by itself, and a member that is cut off is slow to admit it.
    let cluster = Cluster::take_over(&testbed.lab, 60_000)?;
    fixture.set_remotes(&cluster.remotes())?;
    scenarios!((&fixture, &cluster):
        cluster::a_change_of_leader_keeps_the_connection,
        cluster::compaction_keeps_the_connection,
        cluster::only_members_of_the_named_cluster_are_accepted,
        cluster::a_member_that_is_behind_is_not_believed,
        writing::a_transaction_goes_to_the_leader,
        writing::a_failed_transaction_is_explained,
    );
    cluster.set_election_timer(USUAL_ELECTION_MS)?;
    scenarios!((&fixture, &cluster):
        cluster::a_killed_follower_is_left,
        cluster::a_killed_leader_is_left,
        cluster::a_partitioned_member_is_left,
        cluster::rows_deleted_beyond_the_history_go,
    );
    Ok(())
}

fn the_contents_are_replaced_and_a_relay_is_stranded(agent: &Agent) -> Result<()> {
    let testbed = OnePort::new()?;
    let fixture = RouteChangeFixture::new(&testbed, agent)?;
    let cluster = Cluster::take_over(&testbed.lab, 5 * USUAL_ELECTION_MS)?;
    fixture.set_remotes(&cluster.remotes())?;
    scenarios!((&fixture, &cluster):
        contents::an_upgrade_brings_a_column_that_is_used,
        contents::an_upgrade_brings_unknown_columns,
        contents::a_database_is_taken_off_its_server,
        contents::a_restore_changes_every_uuid,
        contents::an_emptied_database_is_not_believed,
        contents::a_new_empty_cluster_is_not_believed,
        cluster::a_relay_without_upstream_is_left,
    );
    Ok(())
}

fn a_single_server_goes_silent_and_changes_its_certificates(agent: &Agent) -> Result<()> {
    let testbed = OnePort::new()?;
    let fixture = RouteChangeFixture::new(&testbed, agent)?;
    scenarios!((&fixture):
        connection::a_heartbeat_is_not_even_received,
        connection::retries_slow_down_and_are_spread,
        connection::a_silent_connection_is_replaced,
        connection::a_connection_is_replaced_only_if_it_was_silent_while_a_link_was_down,
        tls::certificates_are_checked_and_can_be_rotated,
        tls::a_host_name_is_sent_as_sni,
    );
    Ok(())
}

fn input_past_a_limit_is_refused_under_a_memory_cap(agent: &Agent) -> Result<()> {
    let testbed = OnePort::new()?;
    let fixture = RouteChangeFixture::new(&testbed, agent)?;
    scenarios!((&fixture): limits::oversized_messages_are_refused, limits::an_oversized_config_is_refused);
    Ok(())
}

fn a_snapshot_of_too_many_rows_is_refused(agent: &Agent) -> Result<()> {
    let testbed = OnePort::new()?;
    limits::an_endless_snapshot_is_refused(&RouteChangeFixture::new(&testbed, agent)?)
}
