//! The database is converted, removed, restored and wiped under a running agent.

use std::fs;

use anyhow::{Context, Result, ensure};
use lab::{Cluster, Server, wait_until};
use serde_json::{Value, json};

use super::{NORTHBOUND, RouteChangeFixture, SCHEMA};

const BACKUP: &str = "/tmp/backup.db";

fn stock_schema() -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(SCHEMA)?)?)
}

/// Converts the database online, to the stock schema after an edit of its tables.
fn convert(cluster: &Cluster, edit: impl FnOnce(&mut Value)) -> Result<()> {
    const FILE: &str = "/tmp/edited.ovsschema";
    let mut schema = stock_schema()?;
    edit(&mut schema["tables"]);
    fs::write(FILE, schema.to_string())?;
    let [leader, ..] = cluster.roles()?;
    leader.run(&["ovsdb-client", "convert", &leader.local_remote(), FILE])?;
    cluster.roles().map(drop)
}

fn back_up(server: &Server) -> Result<()> {
    server.sh(&format!("ovsdb-client backup {} {NORTHBOUND} > {BACKUP}", server.local_remote()))?;
    Ok(())
}

fn restore(server: &Server) -> Result<()> {
    server
        .sh(&format!("ovsdb-client restore {} {NORTHBOUND} < {BACKUP}", server.local_remote()))?;
    Ok(())
}

/// As from OVN 23.06 to 23.09, which began to say where a gateway is.
pub fn an_upgrade_brings_a_column_that_is_used(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    const GATEWAY: &str = "203.0.113.2";
    convert(cluster, |tables| {
        let columns = tables["Logical_Router_Port"]["columns"].as_object_mut();
        columns.and_then(|columns| columns.remove("status"));
    })?;
    fixture.restart_avoiding(&[])?;
    fixture.node.expect_problem("schema_too_old", "Logical_Router_Port.status")?;
    fixture.recovers("a schema upgrade", || {
        convert(cluster, |_| {})?;
        let router = fixture.lab.cloud.router("router", &[])?;
        router.gateway(fixture.public, &[GATEWAY], &[fixture.node])?;
        fixture.expected.borrow_mut().push(GATEWAY);
        fixture.change()
    })?;
    fixture.expect_error("monitor_canceled", "")?;
    ensure!(matches!(fixture.count_connections()?, (1.., 0)), "no snapshot was loaded");
    Ok(())
}

pub fn an_upgrade_brings_unknown_columns(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    fixture.restart_avoiding(&[])?;
    fixture.recovers("a schema upgrade with unknown columns", || {
        convert(cluster, |tables| {
            let weights = json!({"type": {"key": "integer", "value": "real", "min": 0, "max": 9}});
            tables["Logical_Switch_Port"]["columns"]["weights"] = weights.clone();
            tables["Novelty"] = json!({"isRoot": true, "columns": {"weights": weights}});
        })?;
        let row = json!({"weights": ["map", [[1, 0.5]]]});
        fixture.lab.central.nb.transact([
            json!({"op": "update", "table": "Logical_Switch_Port", "where": [], "row": row}),
            json!({"op": "insert", "table": "Novelty", "row": row}),
        ])?;
        fixture.change()
    })?;
    fixture.expect_error("monitor_canceled", "")?;
    convert(cluster, |_| {})
}

/// The server cancels the monitor and keeps the connection, so nothing else tells the client.
pub fn a_database_is_taken_off_its_server(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, follower, member] = cluster.roles()?;
    fixture.restart_avoiding(&[leader, follower])?;
    leader.take_writes()?;
    fixture.recovers("a canceled monitor", || {
        member.control(&["ovsdb-server/remove-db", NORTHBOUND])?;
        fixture.change()
    })?;
    fixture.expect_error("monitor_canceled", "")?;
    member.process.restart()
}

pub fn a_restore_changes_every_uuid(fixture: &RouteChangeFixture, cluster: &Cluster) -> Result<()> {
    let [leader, ..] = cluster.roles()?;
    leader.take_writes()?;
    let global = || fixture.lab.central.nb.get("NB_Global", json!(["name", "==", ""]), "_uuid");
    // Whether a row's deletion comes before its replacement is left to chance.
    for _ in 0..6 {
        let before = global()?;
        back_up(leader)?;
        fixture.recovers("a restore from a backup", || {
            restore(leader)?;
            fixture.change()
        })?;
        ensure!(global()? != before, "the restore kept the UUIDs");
    }
    Ok(())
}

pub fn an_emptied_database_is_not_believed(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, ..] = cluster.roles()?;
    back_up(leader)?;
    let schema = stock_schema()?;
    let tables = schema["tables"].as_object().context("no tables")?.keys();
    let wipe = tables.map(|table| json!({"op": "delete", "table": table, "where": []}));
    fixture.lab.central.nb.transact(wipe)?;
    cluster.roles()?;
    expect_a_pass(fixture)?;
    fixture.expect_current()?;
    fixture.recovers("an emptied database was restored", || {
        restore(leader)?;
        fixture.change()
    })
}

/// Has the agent compare the node with the rows that it holds, by planting something to remove.
fn expect_a_pass(fixture: &RouteChangeFixture) -> Result<()> {
    const STRAY: &str = "to 203.0.113.99 lookup br-ex";
    fixture.node.ip(&format!("rule add {STRAY} priority 32000"))?;
    wait_until(|| {
        ensure!(!fixture.node.ip("rule")?.contains(STRAY), "a stray rule is still there");
        Ok(())
    })
}

pub fn a_new_empty_cluster_is_not_believed(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    back_up(cluster.roles()?[0])?;
    fixture.restart_avoiding(&[])?;
    cluster.recreate(SCHEMA)?;
    fixture.expect_error("database_empty", "")?;
    expect_a_pass(fixture)?;
    fixture.expect_current()?;
    fixture.recovers("a new, empty cluster was restored", || {
        let [leader, ..] = cluster.roles()?;
        leader.take_writes()?;
        restore(leader)?;
        fixture.change()
    })
}
