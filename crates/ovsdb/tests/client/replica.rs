//! A small replica: boxes, each with a name, a set of items and a map of labels.

use std::collections::{BTreeMap, BTreeSet};

use ovsdb::{Atom, Replica, RowChange, Table, Uuid};
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestReplica(pub BTreeMap<Uuid, Row>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub name: String,
    pub items: BTreeSet<i64>,
    pub labels: BTreeMap<String, String>,
}

impl TestReplica {
    pub fn names(&self) -> Vec<String> {
        self.0.values().map(|row| row.name.clone()).collect()
    }
}

impl Replica for TestReplica {
    const DATABASE: &'static str = "Shelf";
    const TABLES: &'static [Table] =
        &[Table { name: "Box", columns: &["name", "items", "labels"] }];
    const MAX_ROWS: u64 = 20;

    /// Labels do not matter to the reader.
    fn apply(&mut self, _: &'static str, uuid: Uuid, change: RowChange<'_>) -> bool {
        let (RowChange::Insert(columns) | RowChange::Modify(columns)) = change else {
            return self.0.remove(&uuid).is_some();
        };
        assert_eq!(self.0.contains_key(&uuid), matches!(change, RowChange::Modify(_)));
        let row = self.0.entry(uuid).or_default();
        for column in columns {
            if column.name == "name" {
                row.name = column.value.scalar().and_then(Atom::as_str).unwrap_or_default().into();
            }
            for item in column.value.atoms().iter().filter_map(Atom::as_integer) {
                if !row.items.remove(&item) {
                    row.items.insert(item);
                }
            }
            for (key, value) in column.value.pairs() {
                if row.labels.remove(key).as_deref() != Some(value) {
                    row.labels.insert(key.into(), value.into());
                }
            }
        }
        columns.iter().any(|column| column.name != "labels")
    }

    fn is_populated(&self) -> bool {
        !self.0.is_empty()
    }
}

pub fn uuid(number: u8) -> String {
    Uuid([number; 16]).to_string()
}

pub fn schema() -> Value {
    json!({"name": "Shelf", "tables": {"Box": {"columns": {
        "name": {"type": {"key": "string", "min": 0, "max": 1}},
        "items": {"type": {"key": "integer", "min": 0, "max": "unlimited"}},
        "labels": {"type": {"key": "string", "value": "string", "min": 0, "max": "unlimited"}},
    }}}})
}

/// New boxes with one-letter names.
pub fn boxes(names: &str) -> Value {
    let row = |name: u8| (uuid(name), json!({"insert": {"name": char::from(name)}}));
    json!({"Box": Value::from_iter(names.bytes().map(row))})
}
