//! What the Northbound database of the node's own OVN holds, and which of it is ours.

use std::collections::{BTreeMap, BTreeSet};

use ovsdb::{Atom, Column, Replica, RowChange, Table, Uuid, patch};

use crate::object::{ColumnType, Columns, Row, RowKind};

/// The router's name, with which the names of all its ports begin.
pub const ROUTER: &str = "bgp-router";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LocalOvn {
    /// Its rows are not absent but unknown.
    #[default]
    Unknown,
    Current,
    /// It has Neutron's rows, so the option that names it is wrong.
    OpenStack,
}

#[derive(Debug, Default)]
pub struct LocalRows(BTreeMap<(&'static str, Uuid), Columns>);

const GLOBAL: Table = Table { name: "NB_Global", columns: &["external_ids"] };

impl Replica for LocalRows {
    const DATABASE: &'static str = "OVN_Northbound";
    const TABLES: &'static [Table] = &{
        let (mut tables, mut at) = ([GLOBAL; RowKind::ALL.len() + 1], 0);
        while at < RowKind::ALL.len() {
            tables[at] = RowKind::ALL[at].table();
            at += 1;
        }
        tables
    };

    fn apply(&mut self, table: &'static str, uuid: Uuid, change: RowChange<'_>) -> bool {
        match change {
            RowChange::Insert(columns) | RowChange::Modify(columns) => {
                let row = self.0.entry((table, uuid)).or_default();
                columns
                    .iter()
                    .for_each(|column| update(row.entry(column.name).or_default(), column));
            }
            RowChange::Delete => _ = self.0.remove(&(table, uuid)),
        }
        true
    }

    /// An empty one is ours to fill.
    fn is_populated(&self) -> bool {
        true
    }
}

fn update(held: &mut BTreeSet<String>, Column { name, value }: &Column<'_>) {
    let listed = value.atoms().iter().filter_map(|atom| match atom {
        Atom::String(text) => (!text.is_empty()).then(|| text.to_string()),
        Atom::Integer(number) => Some(number.to_string()),
        Atom::Boolean(on) => on.then(|| on.to_string()),
        Atom::Uuid(uuid) => Some(uuid.to_string()),
        Atom::Real(_) => None,
    });
    match ColumnType::of(name) {
        ColumnType::Text | ColumnType::Integer | ColumnType::Boolean | ColumnType::Session => {
            *held = listed.collect()
        }
        ColumnType::Texts | ColumnType::Sessions | ColumnType::Children => {
            listed.for_each(|it| _ = patch::toggle(held, it))
        }
        ColumnType::Map => {
            for (key, value) in value.pairs() {
                let (prefix, entry) = (format!("{key}="), format!("{key}={value}"));
                held.retain(|other| *other == entry || !other.starts_with(&prefix));
                patch::toggle(held, entry);
            }
        }
    }
}

fn values<'a>(columns: &'a Columns, column: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    columns.get(column).into_iter().flatten().map(String::as_str)
}

impl LocalRows {
    /// `missing` are the tables and columns that the server's schema lacks.
    pub fn observe(&self, missing: &[(&str, &str)]) -> (LocalOvn, Vec<Row>) {
        let neutrons = |table, column, prefix| {
            self.table(table)
                .any(|(_, row)| values(row, column).any(|value| value.starts_with(prefix)))
        };
        if neutrons(GLOBAL.name, "external_ids", "neutron:")
            || neutrons("Logical_Switch", "name", "neutron-")
        {
            return (LocalOvn::OpenStack, Vec::new());
        }
        // Each kind comes after those that it refers to.
        let (mut rows, mut parents, mut sessions) =
            (Vec::<Row>::new(), BTreeMap::new(), BTreeMap::new());
        for kind in RowKind::ALL {
            let table = kind.table();
            for (uuid, held) in self.table(table.name) {
                let (children, known): (Vec<&str>, Vec<&'static str>) = table
                    .columns
                    .iter()
                    .copied()
                    .partition(|it| ColumnType::of(it) == ColumnType::Children);
                let named =
                    |value: &str| sessions.get(value).cloned().unwrap_or_else(|| value.to_owned());
                let known =
                    known.into_iter().filter(|column| !missing.contains(&(table.name, *column)));
                let columns =
                    known.map(|column| (column, values(held, column).map(named).collect()));
                let parent: Option<&Row> =
                    parents.get(uuid.to_string().as_str()).map(|at: &usize| &rows[*at]);
                let mut row =
                    Row::new(kind, parent.map(|parent| parent.name.as_str()), columns.collect());
                (row.uuid, row.ours) = (Some(uuid), self.is_ours(&row, held, parent));

                if kind == RowKind::Bfd {
                    sessions.insert(uuid.to_string(), row.name.clone());
                }
                parents.extend(
                    children
                        .into_iter()
                        .flat_map(|column| values(held, column))
                        .map(|child| (child, rows.len())),
                );
                // These have no index, so another router's cannot be in the way of ours.
                if row.ours || !matches!(kind, RowKind::Policy | RowKind::StaticRoute) {
                    rows.push(row);
                }
            }
        }
        (LocalOvn::Current, rows)
    }

    fn table(&self, name: &'static str) -> impl Iterator<Item = (Uuid, &Columns)> {
        let rows = self.0.range((name, Uuid([0; 16]))..=(name, Uuid([u8::MAX; 16])));
        rows.map(|((_, uuid), columns)| (*uuid, columns))
    }

    fn is_ours(&self, row: &Row, held: &Columns, parent: Option<&Row>) -> bool {
        match row.kind {
            RowKind::Router => row.name == ROUTER,
            RowKind::Bfd | RowKind::MacBinding => values(held, "logical_port").any(is_router_port),
            // A switch takes its ports with it, so one with a foreign port stays.
            RowKind::Switch => {
                let ports: Vec<_> =
                    values(held, "ports").filter_map(|port| self.port(port)).collect();
                ports.iter().any(|port| leads_to_router(port))
                    && ports.iter().all(|port| is_switch_port(port, &row.name))
            }
            RowKind::SwitchPort => parent.is_some_and(|switch| {
                leads_to_router(held)
                    || is_switch_port(held, &switch.name) && self.is_attached(switch)
            }),
            _ => parent.is_some_and(|parent| parent.ours),
        }
    }

    fn port(&self, uuid: &str) -> Option<&Columns> {
        self.0.get(&(RowKind::SwitchPort.table().name, uuid.parse().ok()?))
    }

    fn is_attached(&self, switch: &Row) -> bool {
        let held = switch.uuid.and_then(|uuid| self.0.get(&(switch.kind.table().name, uuid)));
        held.into_iter()
            .flat_map(|held| values(held, "ports"))
            .filter_map(|port| self.port(port))
            .any(leads_to_router)
    }
}

fn is_router_port(name: &str) -> bool {
    name.strip_prefix(ROUTER).is_some_and(|rest| rest.starts_with('-'))
}

fn leads_to_router(port: &Columns) -> bool {
    values(port, "options")
        .filter_map(|entry| entry.strip_prefix("router-port="))
        .any(is_router_port)
}

fn is_switch_port(port: &Columns, switch: &str) -> bool {
    leads_to_router(port) || values(port, "name").any(|name| name == localnet_of(switch))
}

pub(crate) fn localnet_of(switch: &str) -> String {
    format!("{switch}-localnet")
}

pub(crate) fn append_vlan(name: &str, vlan: Option<model::net::VlanId>) -> String {
    vlan.map_or(name.to_owned(), |id| format!("{name}-{id}"))
}
