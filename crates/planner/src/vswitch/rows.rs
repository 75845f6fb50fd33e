//! The rows that we keep of the local Open vSwitch database.

use std::collections::{BTreeMap, BTreeSet};

use model::name::Name;
use ovsdb::{Atom, Column, Replica, RowChange, Table, Uuid, patch};

#[derive(Debug, Default)]
pub struct VswitchRows {
    pub(super) root: BTreeMap<Uuid, Row>,
    pub(super) bridges: BTreeMap<Uuid, Row>,
    pub(super) ports: BTreeMap<Uuid, Row>,
    pub(super) interfaces: BTreeMap<Uuid, Row>,
}

/// The four tables have one shape, and each fills a part of it.
#[derive(Debug, Default)]
pub(super) struct Row {
    pub name: String,
    /// A bridge's ports, or a port's interfaces.
    pub members: BTreeSet<Uuid>,
    /// The entries that we read of all its map columns, whose keys do not collide.
    pub keys: BTreeMap<String, String>,
    pub protocols: BTreeSet<String>,
    pub ofport: Option<i64>,
    pub tag: Option<i64>,
    pub internal: bool,
}

impl Row {
    fn update(&mut self, Column { name, value }: &Column<'_>) {
        let texts = || value.atoms().iter().filter_map(Atom::as_str).map(str::to_owned);
        match *name {
            "name" => self.name = texts().collect(),
            "ofport" => self.ofport = value.scalar().and_then(Atom::as_integer),
            "tag" => self.tag = value.scalar().and_then(Atom::as_integer),
            "type" => self.internal = texts().eq(["internal"]),
            "protocols" => texts().for_each(|it| _ = patch::toggle(&mut self.protocols, it)),
            "ports" | "interfaces" => {
                for member in value.atoms().iter().filter_map(Atom::as_uuid) {
                    patch::toggle(&mut self.members, member);
                }
            }
            column => {
                for (key, value) in value.pairs().filter(|(key, _)| is_read(column, key)) {
                    patch::map(&mut self.keys, key.to_owned(), value.to_owned());
                }
            }
        }
    }
}

fn is_read(column: &str, key: &str) -> bool {
    match column {
        "options" => key == "remote_ip",
        "bfd" => matches!(key, "min_rx" | "min_tx" | "mult"),
        "bfd_status" => key == "state",
        _ => {
            matches!(key, "system-id" | "iface-id")
                || key.starts_with("hostname")
                || key.starts_with("ovn-")
        }
    }
}

impl VswitchRows {
    /// Returns the logical port of each guest's interface, and whether OVN has installed its flows.
    /// An internal interface is the node's own, such as that of Octavia's health manager.
    pub fn list_guest_ports(&self) -> BTreeMap<Name, bool> {
        let plugged = self.interfaces.values().filter(|it| !it.internal && it.ofport > Some(0));
        let get_entry = |row: &Row| {
            let is_installed = row.keys.get("ovn-installed").is_some_and(|it| it == "true");
            Some((row.keys.get("iface-id")?.as_str().into(), is_installed))
        };
        plugged.filter_map(get_entry).collect()
    }

    /// Returns the far chassis's id and the interface of each tunnel of OVN.
    pub(super) fn list_tunnels(&self) -> impl Iterator<Item = (&str, &Row)> {
        self.ports.values().filter_map(|port| {
            // The id is followed by `@` and the far address.
            let id = port.keys.get("ovn-chassis-id")?;
            let id = id.rsplit_once('@').map_or(id.as_str(), |(id, _)| id);
            Some((id, self.interfaces.get(port.members.first()?)?))
        })
    }
}

impl Replica for VswitchRows {
    const DATABASE: &'static str = "Open_vSwitch";
    const TABLES: &'static [Table] = &[
        Table { name: "Open_vSwitch", columns: &["external_ids"] },
        Table { name: "Bridge", columns: &["name", "ports", "protocols"] },
        Table { name: "Port", columns: &["interfaces", "tag", "external_ids"] },
        Table {
            name: "Interface",
            columns: &["name", "type", "ofport", "options", "external_ids", "bfd", "bfd_status"],
        },
    ];

    fn apply(&mut self, table: &'static str, uuid: Uuid, change: RowChange<'_>) -> bool {
        let rows = match table {
            "Bridge" => &mut self.bridges,
            "Port" => &mut self.ports,
            "Interface" => &mut self.interfaces,
            _ => &mut self.root,
        };
        match change {
            RowChange::Insert(columns) | RowChange::Modify(columns) => {
                let row = rows.entry(uuid).or_default();
                columns.iter().for_each(|column| row.update(column));
            }
            RowChange::Delete => _ = rows.remove(&uuid),
        }
        true
    }

    fn is_populated(&self) -> bool {
        !self.root.is_empty()
    }
}
