//! Follows and writes the Northbound database of the node's own OVN.

use std::{
    collections::HashMap,
    io,
    sync::mpsc::{Receiver, sync_channel},
    time::{Duration, Instant},
};

use ovsdb::{Monitor, Options};
use planner::{
    local_ovn::{LocalOvn, LocalRows},
    object::{Change, ColumnType, Key, Object, Row, RowKind},
    observed::Observed,
};
use serde_json::{Map, Value, json};

use crate::LocalDatabase;

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct LocalNorthbound {
    database: LocalDatabase,
    monitor: Monitor<LocalRows>,
    updates: Receiver<()>,
}

impl LocalNorthbound {
    pub fn follow(database: LocalDatabase, notify: impl Fn() + Send + 'static) -> io::Result<Self> {
        let (remotes, tls) = (database.remotes.clone(), Some(database.tls.clone()));
        let (update_sender, updates) = sync_channel(1);
        let monitor = Monitor::spawn(
            Options { remotes, tls, timeout: TIMEOUT * 6, probe: TIMEOUT * 4 },
            move |_| {
                // A full channel already holds a wake-up.
                update_sender.try_send(()).ok();
                notify();
            },
        )?;
        Ok(Self { database, monitor, updates })
    }

    /// Returns whether the rows differ from those that were observed.
    pub fn observe(&self, observed: &mut Observed) -> bool {
        let status = self.monitor.status();
        let replica = self.monitor.lock();
        let current = replica.as_ref().filter(|_| status.remote.is_some());
        let (state, rows) = current.map(|rows| rows.observe(&status.missing)).unwrap_or_default();
        observed.set_rows(state, rows)
    }

    /// Observes until `done` holds, or for a few seconds.
    pub fn observe_until(&self, observed: &mut Observed, done: impl Fn(&Observed) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        self.observe(observed);
        while !done(observed) && self.updates.recv_timeout(deadline - Instant::now()).is_ok() {
            self.observe(observed);
        }
    }

    /// Commits `changes` in one transaction, and waits for the replica to show them, so that the
    /// next reconcile does not repeat them.
    pub fn apply(&self, changes: &[Change], observed: &mut Observed) -> io::Result<()> {
        if observed.local_ovn() != LocalOvn::Current {
            return Err(io::Error::other("the database is not known to be the node's own"));
        }
        let missing = self.monitor.status().missing;
        self.database
            .transact(
                "OVN_Northbound",
                Transaction { observed, missing, new: HashMap::new() }.of(changes)?,
            )
            .map_err(io::Error::other)?;
        self.observe_until(observed, |observed| {
            changes.iter().all(|change| match change {
                Change::Remove(gone) => !observed.contains(gone),
                Change::Add(desired) | Change::Update(desired) => observed.satisfies(desired),
            })
        });
        Ok(())
    }
}

struct Transaction<'a> {
    observed: &'a Observed,
    missing: Vec<(&'static str, &'static str)>,
    /// What the rows that it inserts are called inside it.
    new: HashMap<Key<'a>, String>,
}

impl<'a> Transaction<'a> {
    fn of(mut self, changes: &'a [Change]) -> io::Result<Vec<Value>> {
        let added = changes.iter().filter(|change| matches!(change, Change::Add(_)));
        self.new = added
            .zip(0..)
            .map(|(change, at)| (change.object().key(), format!("row{at}")))
            .collect();
        let mut operations = Vec::new();
        for change in changes {
            let Object::Row(row) = change.object() else { continue };
            let table = row.kind.table().name;
            match change {
                Change::Add(object) => {
                    let name = &self.new[&object.key()];
                    operations.push(json!({"op": "insert", "table": table, "uuid-name": name, "row": self.columns(row, true)?}));
                    operations.extend(on_parent(row, "insert", json!(["named-uuid", name])));
                }
                Change::Update(_) => {
                    let held = json!([["_uuid", "==", self.reference(row.kind, &row.name)?]]);
                    operations.push(json!({"op": "update", "table": table, "where": held, "row": self.columns(row, false)?}));
                    operations.extend(map_mutations(row).map(|it| json!({"op": "mutate", "table": table, "where": held, "mutations": it})));
                }
                // A row with a parent goes when that releases it.
                Change::Remove(_) => {
                    let uuid = uuid_of(row)?;
                    let delete =
                        json!({"op": "delete", "table": table, "where": [["_uuid", "==", uuid]]});
                    operations.push(on_parent(row, "delete", uuid).unwrap_or(delete));
                }
            }
        }
        Ok(operations)
    }

    fn reference(&self, kind: RowKind, name: &str) -> io::Result<Value> {
        let key = Key::Row(kind, name);
        match (self.new.get(&key), self.observed.at(key).min()) {
            (Some(new), _) => Ok(json!(["named-uuid", new])),
            (None, Some(Object::Row(held))) => uuid_of(held),
            _ => Err(io::Error::other(format!("there is no {} {name:?}", kind.table().name))),
        }
    }

    fn columns(&self, row: &Row, with_maps: bool) -> io::Result<Map<String, Value>> {
        let mut columns = Map::new();
        let known = row
            .columns
            .iter()
            .filter(|(name, _)| !self.missing.contains(&(row.kind.table().name, name)));
        for (&name, values) in known {
            let atom = |value: &String| match ColumnType::of(name) {
                ColumnType::Integer | ColumnType::Boolean => Ok(serde_json::from_str(value)?),
                ColumnType::Session | ColumnType::Sessions => self.reference(RowKind::Bfd, value),
                _ => Ok(json!(value)),
            };
            let datum = match ColumnType::of(name) {
                ColumnType::Map if with_maps => json!(["map", pairs(row, name)]),
                ColumnType::Map => continue,
                _ => json!(["set", values.iter().map(atom).collect::<io::Result<Vec<_>>>()?]),
            };
            columns.insert(name.to_owned(), datum);
        }
        Ok(columns)
    }
}

fn uuid_of(row: &Row) -> io::Result<Value> {
    let uuid = row.uuid.ok_or_else(|| io::Error::other(format!("{row} has not been observed")))?;
    Ok(json!(["uuid", uuid.to_string()]))
}

fn on_parent(row: &Row, how: &str, reference: Value) -> Option<Value> {
    let ((parent, column), name) = row.kind.parent().zip(row.parent.as_ref())?;
    Some(json!({"op": "mutate", "table": parent.table().name, "where": [["name", "==", name]],
        "mutations": [[column, how, reference]]}))
}

fn pairs<'a>(row: &'a Row, column: &str) -> Vec<(&'a str, &'a str)> {
    row.columns
        .get(column)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.split_once('='))
        .collect()
}

/// Sets our keys of each map, and leaves the others.
fn map_mutations(row: &Row) -> impl Iterator<Item = Value> {
    row.columns.keys().filter(|name| ColumnType::of(name) == ColumnType::Map).map(|name| {
        let pairs = pairs(row, name);
        let keys: Vec<_> = pairs.iter().map(|(key, _)| key).collect();
        json!([[name, "delete", ["set", keys]], [name, "insert", ["map", pairs]]])
    })
}
