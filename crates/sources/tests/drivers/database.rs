//! A database of raw values, which tells a replica its differences as ovsdb-server would.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use fastrand::Rng;
use ovsdb::{Atom, Column, Datum, Replica, RowChange, Uuid};

/// Where a value lives: its column, and in a set or a map which member or key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Scalar,
    Member(String),
    Key(String),
}

type Row = BTreeMap<(String, Place), String>;

#[derive(Clone, Debug, Default)]
pub struct Database(BTreeMap<(&'static str, String), Row>);

pub fn uuid(id: &str) -> Uuid {
    let half = |salt| BuildHasherDefault::<DefaultHasher>::default().hash_one((salt, id));
    Uuid((u128::from(half(0)) << 64 | u128::from(half(1))).to_be_bytes())
}

impl Database {
    /// Creates or changes a row. The edits are separated by `; `, and `@id` refers to a row.
    ///
    /// | Edit | Meaning |
    /// |---|---|
    /// | `column=value`, `column` | set or clear a column of at most one value |
    /// | `column+=member`, `column-=member` | add to or remove from a set |
    /// | `column{key}=value`, `column{key}` | set or remove a map's entry |
    /// | `neutron:key` | short for `external_ids{neutron:key}` |
    pub fn set(&mut self, table: &'static str, id: &str, edits: &str) -> &mut Self {
        let row = self.0.entry((table, id.into())).or_default();
        for edit in edits.split("; ").filter(|edit| !edit.is_empty()) {
            let (target, mut value) = match edit.split_once('=') {
                Some((target, value)) => (target, Some(value)),
                None => (edit, None),
            };
            let (column, sort_key) = if let Some((column, key)) = target.split_once('{') {
                (column, Place::Key(key.trim_end_matches('}').into()))
            } else if target.starts_with("neutron:") {
                ("external_ids", Place::Key(target.into()))
            } else if let Some(column) = target.strip_suffix('+') {
                (column, Place::Member(value.unwrap().into()))
            } else if let Some(column) = target.strip_suffix('-') {
                (column, Place::Member(value.take().unwrap().into()))
            } else {
                (target, Place::Scalar)
            };
            match value {
                Some(value) => row.insert((column.into(), sort_key), value.into()),
                None => row.remove(&(column.into(), sort_key)),
            };
        }
        self
    }

    /// References to the row stay, so that each order of a transaction's rows gets its turn.
    pub fn delete(&mut self, table: &'static str, id: &str) -> &mut Self {
        self.0.remove(&(table, id.into()));
        self
    }

    /// Brings a deleted row back as it is in `original`.
    pub fn restore(&mut self, table: &'static str, id: &str, original: &Self) {
        let key = (table, id.into());
        let row = original.0.get(&key).cloned().unwrap_or_default();
        self.0.entry(key).or_insert(row);
    }

    /// Takes a replica of `old` to this state, with the rows in random order.
    pub fn send<R: Replica>(&self, old: &Self, replica: &mut R, rng: &mut Rng) -> bool {
        let rows: BTreeSet<_> = self.0.keys().chain(old.0.keys()).collect();
        let mut rows = Vec::from_iter(rows);
        rng.shuffle(&mut rows);
        let (mut matters, empty) = (false, Row::new());
        for key @ (table, id) in rows {
            let (before, after) = (old.0.get(key), self.0.get(key));
            let monitored = R::TABLES.iter().find(|it| it.name == *table);
            let Some(monitored) = monitored.filter(|_| before != after) else {
                continue;
            };
            let (from, to) = (before.unwrap_or(&empty), after.unwrap_or(&empty));
            let changed = |&name| Some(Column { name, value: difference(name, from, to)? });
            let mut columns: Vec<_> = monitored.columns.iter().filter_map(changed).collect();
            rng.shuffle(&mut columns);
            let change = match (before, after) {
                (_, None) => RowChange::Delete,
                (None, _) => RowChange::Insert(&columns),
                _ => RowChange::Modify(&columns),
            };
            matters |= replica.apply(table, uuid(id), change);
        }
        matters
    }
}

fn difference<'a>(column: &str, from: &'a Row, to: &'a Row) -> Option<Datum<'a>> {
    let places = from.keys().chain(to.keys());
    let changed: BTreeSet<_> = places
        .filter(|&sort_key| sort_key.0 == column && from.get(sort_key) != to.get(sort_key))
        .collect();
    let (mut atoms, mut pairs) = (Vec::new(), Vec::new());
    for &sort_key in &changed {
        match &sort_key.1 {
            Place::Scalar => atoms.extend(to.get(sort_key).map(|value| atom(column, value))),
            Place::Member(member) => atoms.push(atom(column, member)),
            Place::Key(key) => {
                let value = to.get(sort_key).or(from.get(sort_key))?;
                pairs.push((Atom::String(key.into()), Atom::String(value.into())));
            }
        }
    }
    changed.first()?;
    Some(if pairs.is_empty() { Datum::Set(atoms) } else { Datum::Map(pairs) })
}

fn atom<'a>(column: &str, text: &'a str) -> Atom<'a> {
    match (column, text.strip_prefix('@')) {
        ("up" | "enabled", _) => Atom::Boolean(text.parse().unwrap()),
        ("tag" | "tag_request" | "priority", _) => Atom::Integer(text.parse().unwrap()),
        (_, Some(id)) => Atom::Uuid(uuid(id)),
        (_, None) => Atom::String(text.into()),
    }
}
