//! A Northbound row, and the operations on it.

use anyhow::Result;
use serde_json::{Value, json};

use super::Cloud;
use crate::ovsdb_map;

/// Every object of the cloud shows its row, so that a test can write what Neutron never would.
#[derive(Clone)]
pub struct Row {
    pub uuid: String,
    table: &'static str,
    pub(super) cloud: Cloud,
}

impl Row {
    pub(super) fn new(cloud: &Cloud, table: &'static str) -> Self {
        Self { uuid: cloud.new_id(), table, cloud: cloud.clone() }
    }

    pub(super) fn find(cloud: &Cloud, table: &'static str, condition: Value) -> Result<Vec<Self>> {
        let uuids = cloud.central.nb.select(table, &condition, "_uuid")?;
        let row = |uuid: &Value| {
            Some(Self { uuid: uuid[1].as_str()?.to_owned(), table, cloud: cloud.clone() })
        };
        Ok(uuids.iter().filter_map(row).collect())
    }

    /// Replaces whole columns.
    pub fn set(&self, columns: Value) -> Result<()> {
        self.cloud.commit([self.update(columns)])
    }

    /// Sets keys of a map column, and keeps its others.
    pub fn set_keys(&self, column: &str, pairs: &[(&str, &str)]) -> Result<()> {
        self.cloud.commit([self.merge(column, pairs)])
    }

    pub fn get(&self, column: &str) -> Result<Value> {
        self.cloud.central.nb.get(self.table, self.condition(), column)
    }

    pub(super) fn reference(&self) -> Value {
        json!(["uuid", self.uuid])
    }

    pub(super) fn insert(&self, columns: Value) -> Value {
        json!({"op": "insert", "table": self.table, "uuid": self.uuid, "row": columns})
    }

    pub(super) fn update(&self, columns: Value) -> Value {
        json!({"op": "update", "table": self.table, "where": [self.condition()], "row": columns})
    }

    pub(super) fn delete(&self) -> Value {
        json!({"op": "delete", "table": self.table, "where": [self.condition()]})
    }

    pub(super) fn merge(&self, column: &str, pairs: &[(&str, &str)]) -> Value {
        let keys: Vec<&str> = pairs.iter().map(|(key, _)| *key).collect();
        let pairs = ovsdb_map(pairs.iter().copied());
        self.mutate(json!([[column, "delete", ["set", keys]], [column, "insert", pairs]]))
    }

    pub(super) fn link(&self, column: &str, child: &Row) -> Value {
        self.mutate(json!([[column, "insert", child.reference()]]))
    }

    /// The database deletes a port or a NAT row that nothing refers to.
    pub(super) fn unlink(&self, column: &str, child: &Row) -> Value {
        self.mutate(json!([[column, "delete", child.reference()]]))
    }

    pub(super) fn mutate(&self, mutations: Value) -> Value {
        json!({"op": "mutate", "table": self.table, "where": [self.condition()], "mutations": mutations})
    }

    fn condition(&self) -> Value {
        json!(["_uuid", "==", self.reference()])
    }
}

/// Neutron's name for a switch or a router, whose row has the resource's own id.
pub(super) fn neutron_name(row: &Row) -> String {
    format!("neutron-{}", row.uuid)
}
