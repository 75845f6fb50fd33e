//! The rows of the smaller tables.

use std::sync::Arc;

use model::name::Name;
use ovsdb::{Atom, Column, patch};
use smallvec::SmallVec;

use crate::{
    neutron::{
        attachment::index_network_name,
        rows::Vips,
        values::{self, AddressEntry},
    },
    store::{IndexEntries, Interner, Key, Row},
};

#[derive(Clone, Default, PartialEq)]
pub struct ChassisRow {
    pub hostname: Name,
    pub name: Name,
    /// `name` as text.
    pub id: Box<str>,
}

#[derive(Clone, Default, PartialEq)]
pub struct HaChassis {
    pub chassis: Option<Key>,
    pub priority: i64,
}

impl Row for HaChassis {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        match *name {
            "chassis" => self.chassis = values::reference(value),
            _ => self.priority = values::integer(value).unwrap_or_default(),
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_entries.keys.extend(self.chassis);
    }
}

impl Row for ChassisRow {
    fn update(&mut self, column: &Column<'_>, _: &mut Interner) {
        if column.name == "name" {
            self.id = values::string(&column.value).into();
        }
        let field = if column.name == "name" { &mut self.name } else { &mut self.hostname };
        *field = values::string(&column.value).into();
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Datapath {
    /// That of its switch or router.
    pub name: Option<Arc<str>>,
    /// Neutron's name for the network.
    pub network_name: Option<Arc<str>>,
}

impl Row for Datapath {
    fn update(&mut self, column: &Column<'_>, _: &mut Interner) {
        for (key, listed) in column.value.pairs() {
            match key {
                "name" => patch::text(&mut self.name, listed, |name| name.into()),
                "name2" => patch::text(&mut self.network_name, listed, |name| name.into()),
                _ => {}
            }
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        self.name.iter().for_each(|name| index_network_name(Key::text(name), index_entries));
    }
}

/// `<mac> <ip>... is_chassis_resident("<port>")`: addresses that are served where that port is.
/// A gateway router's entries have no condition.
#[derive(Clone, Default, PartialEq)]
pub struct NatEntry {
    pub resident: Option<Name>,
    /// `None` if they are malformed.
    pub addresses: Option<AddressEntry>,
}

impl Row for NatEntry {
    fn update(&mut self, column: &Column<'_>, _: &mut Interner) {
        let text = values::string(&column.value).trim_end();
        let condition =
            text.strip_suffix("\")").and_then(|it| it.split_once("is_chassis_resident(\""));
        self.resident = condition.map(|(_, port)| port.into());
        self.addresses = AddressEntry::parse(condition.map_or(text, |(addresses, _)| addresses));
    }

    fn name(&self) -> Option<&Name> {
        self.resident.as_ref()
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct LoadBalancer {
    pub name: Name,
    pub vips: Vips,
    pub router_group: Option<Key>,
    /// Its switches, in the columns that OVN's releases have used for them, the newest first.
    pub switch_groups: [Option<Key>; 2],
    pub switches: SmallVec<Key, 2>,
}

impl Row for LoadBalancer {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        match *name {
            "name" => self.name = values::string(value).into(),
            "vips" => self.vips.update(value),
            "lr_datapath_group" => self.router_group = values::reference(value),
            "ls_datapath_group" => self.switch_groups[0] = values::reference(value),
            "datapath_group" => self.switch_groups[1] = values::reference(value),
            "datapaths" => {
                for uuid in value.atoms().iter().filter_map(Atom::as_uuid) {
                    patch::toggle(&mut self.switches, Key::row(uuid));
                }
            }
            _ => {}
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_entries.keys.extend(self.router_group);
        index_entries.keys.extend(self.switch_groups.into_iter().flatten());
        index_entries.keys.extend(&self.switches);
    }
}
