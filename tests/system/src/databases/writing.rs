//! The client's one way to write, against real servers.

use std::time::Duration;

use anyhow::{Result, ensure};
use lab::{Cluster, Server};
use serde_json::{Value, json};

use super::{NORTHBOUND, RouteChangeFixture};

fn transact(servers: &[&Server], database: &str, operations: &[Value]) -> Result<Vec<Value>> {
    let remotes = servers
        .iter()
        .map(|server| server.local_remote().parse::<ovsdb::Endpoint>().map(Into::into));
    let remotes: Vec<_> = remotes.collect::<Result<_, _>>()?;
    Ok(ovsdb::transact(&remotes, None, database, operations.to_vec(), Duration::from_secs(45))?)
}

fn ensure_fails(result: Result<Vec<Value>>, cause: &str) -> Result<()> {
    let said = result.map_err(|error| error.to_string());
    ensure!(said.as_ref().is_err_and(|said| said.contains(cause)), "not {cause:?}: {said:?}");
    Ok(())
}

fn insert(name: &str) -> Value {
    json!({"op": "insert", "table": "Address_Set", "row": {"name": name}})
}

fn stored(fixture: &RouteChangeFixture, name: &str) -> Result<Vec<Value>> {
    fixture.lab.central.nb.select("Address_Set", &json!(["name", "==", name]), "_uuid")
}

pub fn a_transaction_goes_to_the_leader(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let [leader, first, second] = cluster.roles()?;
    leader.take_writes()?;
    ensure_fails(transact(&[first, second], NORTHBOUND, &[insert("a")]), "is not the leader")?;
    let results = transact(&[first, second, leader], NORTHBOUND, &[insert("a")])?;
    ensure!(stored(fixture, "a")? == [results[0]["uuid"].clone()], "not stored: {results:?}");

    let select = json!({"op": "select", "table": "Bridge", "where": [["name", "==", "br-ex"]]});
    let standalone = ovsdb::Remote::parse_list("unix:/run/openvswitch/db.sock")?;
    let results = fixture.node.enter(|| {
        Ok(ovsdb::transact(
            &standalone,
            None,
            "Open_vSwitch",
            vec![select],
            Duration::from_secs(45),
        )?)
    })?;
    ensure!(results[0]["rows"][0]["name"] == "br-ex", "no bridge in {results:?}");
    Ok(())
}

pub fn a_failed_transaction_is_explained(
    fixture: &RouteChangeFixture,
    cluster: &Cluster,
) -> Result<()> {
    let servers = cluster.roles()?;
    let bad_tag = json!({"op": "insert", "table": "Logical_Switch_Port", "row": {"tag": 5000}});
    ensure_fails(
        transact(&servers, NORTHBOUND, &[insert("b"), bad_tag]),
        "operation 2 (insert Logical_Switch_Port) failed: constraint violation: 5000 is not in",
    )?;
    ensure_fails(
        transact(&servers, NORTHBOUND, &[insert("b"), insert("b")]),
        "the commit failed: constraint violation: Transaction causes multiple rows",
    )?;
    ensure_fails(transact(&servers, "Other", &[insert("b")]), "does not have the database Other")?;
    ensure!(stored(fixture, "b")?.is_empty(), "part of a failed transaction was stored");
    Ok(())
}
