//! The little that a reader needs of a schema.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Error, Table, decode::parse};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
pub(crate) struct Schema {
    pub name: String,
    tables: HashMap<String, TableSchema>,
}

#[derive(Deserialize)]
struct TableSchema {
    columns: HashMap<String, ColumnSchema>,
}

#[derive(Deserialize)]
struct ColumnSchema {
    r#type: Value,
}

impl Schema {
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        Error::check("the schema", json.len() as u64, MAX_BYTES, "bytes")?;
        parse(json)
    }

    /// The `monitor-cond-requests` for what this schema has of `tables`.
    pub fn requests(&self, tables: &[Table]) -> Map<String, Value> {
        let known = tables.iter().filter(|table| self.tables.contains_key(table.name));
        known
            .map(|table| {
                let has = |column: &&&str| self.column(table.name, column).is_some();
                let columns: Vec<_> = table.columns.iter().filter(has).collect();
                (table.name.to_owned(), json!([{ "columns": columns }]))
            })
            .collect()
    }

    /// The columns of `tables` that this schema lacks.
    pub fn missing(&self, tables: &[Table]) -> Vec<(&'static str, &'static str)> {
        tables
            .iter()
            .flat_map(|table| table.columns.iter().map(|&column| (table.name, column)))
            .filter(|(table, column)| self.column(table, column).is_none())
            .collect()
    }

    /// Whether a column may hold more than one value, so that its changes are differences.
    pub fn holds_many(&self, table: &str, column: &str) -> bool {
        self.column(table, column)
            .and_then(|column| column.r#type.get("max"))
            .is_some_and(|max| max != 1)
    }

    fn column(&self, table: &str, column: &str) -> Option<&ColumnSchema> {
        self.tables.get(table)?.columns.get(column)
    }
}
