//! Transactions as ovsdb(5) stores them. Writing those is far quicker than committing them.

use std::collections::BTreeMap;
use std::io::Write;
use std::mem;

use anyhow::Result;
use serde_json::{Value, json};

use super::Id;

#[derive(Default)]
pub struct Record {
    rows: Vec<(&'static str, Id, Value)>,
    /// The members that a column of a row gains.
    lists: BTreeMap<(&'static str, Id, &'static str), Vec<Value>>,
    last_keys: BTreeMap<Option<Id>, usize>,
    first_key: usize,
}

impl Record {
    /// One whose tunnel keys are clear of those in a file.
    pub fn after_file() -> Self {
        Self { first_key: 30_000, ..Self::default() }
    }

    /// A tunnel key that is new on a datapath, or among datapaths.
    pub fn next_key(&mut self, datapath: Option<Id>) -> usize {
        let key = self.last_keys.entry(datapath).or_insert(self.first_key);
        *key += 1;
        *key
    }

    pub fn insert(&mut self, table: &'static str, row: Id, columns: Value) {
        self.rows.push((table, row, columns));
    }

    /// Has a row of this record, or of an earlier one, refer to `member`.
    pub fn list(&mut self, table: &'static str, row: Id, column: &'static str, member: Id) {
        self.lists.entry((table, row, column)).or_default().push(member.reference());
    }

    /// Leaves only the keys, for the next record.
    pub fn write(&mut self, file: &mut impl Write) -> Result<()> {
        let (rows, lists) = (mem::take(&mut self.rows), mem::take(&mut self.lists));
        let mut record = json!({"_is_diff": true});
        for (table, row, columns) in rows {
            record[table][row.to_string()] = columns;
        }
        for ((table, row, column), members) in lists {
            record[table][row.to_string()][column] = json!(["set", members]);
        }
        let text = serde_json::to_string(&record)? + "\n";
        let checksum = sha1_smol::Sha1::from(&text).digest();
        Ok(write!(file, "OVSDB JSON {} {checksum}\n{text}", text.len())?)
    }

    /// The same transaction, for a running server.
    pub fn into_operations(self) -> Vec<Value> {
        let inserts = self.rows.into_iter().map(|(table, row, columns)| {
            json!({"op": "insert", "table": table, "uuid": row.to_string(), "row": columns})
        });
        let mutations = self.lists.into_iter().map(|((table, row, column), members)| {
            mutate(table, row, json!([column, "insert", ["set", members]]))
        });
        inserts.chain(mutations).collect()
    }
}

pub fn mutate(table: &str, row: Id, mutation: Value) -> Value {
    let condition = json!([["_uuid", "==", row.reference()]]);
    json!({"op": "mutate", "table": table, "where": condition, "mutations": [mutation]})
}
