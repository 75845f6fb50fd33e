//! The chassis of the cloud, for `audit`. The daemon does not monitor these columns.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use model::inventory::ChassisRecord;
use ovsdb::{Atom, Column, Replica, RowChange, Table, Uuid, patch};

use crate::neutron::values;

#[derive(Default)]
pub struct ChassisTable {
    chassis: BTreeMap<Uuid, (ChassisRecord, BTreeSet<Uuid>)>,
    encap_addresses: BTreeMap<Uuid, IpAddr>,
}

impl Replica for ChassisTable {
    const DATABASE: &'static str = super::database::DATABASE;
    const TABLES: &'static [Table] = &[
        Table { name: "Chassis", columns: &["name", "hostname", "other_config", "encaps"] },
        Table { name: "Encap", columns: &["ip"] },
    ];

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        let (RowChange::Insert(columns) | RowChange::Modify(columns)) = change else {
            return self.chassis.remove(&row).is_some()
                | self.encap_addresses.remove(&row).is_some();
        };
        for Column { name, value } in columns {
            if table == "Encap" {
                self.encap_addresses.extend(values::string(value).parse().ok().map(|it| (row, it)));
                continue;
            }
            let (chassis, encaps) = self.chassis.entry(row).or_default();
            match *name {
                "name" => values::string(value).clone_into(&mut chassis.id),
                "hostname" => values::string(value).clone_into(&mut chassis.hostname),
                "encaps" => value
                    .atoms()
                    .iter()
                    .filter_map(Atom::as_uuid)
                    .for_each(|it| _ = patch::toggle(encaps, it)),
                _ => {
                    for (_, listed) in
                        value.pairs().filter(|(key, _)| *key == "ovn-bridge-mappings")
                    {
                        patch::entry(&mut chassis.bridge_mappings, Some(listed.to_owned()));
                    }
                }
            }
        }
        true
    }

    fn is_populated(&self) -> bool {
        true
    }
}

impl ChassisTable {
    pub fn list_chassis(&self) -> Vec<ChassisRecord> {
        let resolve = |(chassis, encaps): &(ChassisRecord, BTreeSet<Uuid>)| ChassisRecord {
            tunnel_addresses: encaps
                .iter()
                .filter_map(|it| self.encap_addresses.get(it))
                .copied()
                .collect(),
            ..chassis.clone()
        };
        self.chassis.values().map(resolve).collect()
    }
}
