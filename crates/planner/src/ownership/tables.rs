//! Which routing table belongs to which bridge.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use model::{
    net::{LinkName, TableId},
    settings::Settings,
};

use super::announcers::ASSIGNABLE;
use super::announcers::Announcers;
use crate::{
    object::{Link, LinkKind, Object, Route},
    observed::Observed,
    vswitch::Vswitch,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BridgeTables {
    /// Every bridge table. A bridge can have several: in a pod the Python agent forgets its
    /// choice and makes another at each start.
    pub bridge_of: BTreeMap<TableId, LinkName>,
    /// The one table that each mapped bridge uses.
    pub current: BTreeMap<LinkName, TableId>,
}

/// What the node shows of its tables.
#[derive(Default)]
struct TableUsage {
    listed: BTreeSet<(TableId, LinkName)>,
    default_routes: BTreeSet<(TableId, LinkName)>,
    /// Of all VRFs but the announcing ones, which yield to a bridge.
    of_vrfs: BTreeSet<TableId>,
    rules: BTreeMap<TableId, usize>,
}

impl TableUsage {
    fn from_observed(observed: &Observed, announcers: &Announcers) -> Self {
        let mut usage = Self::default();
        for object in observed.iter() {
            match *object {
                Object::TableName(line) => _ = usage.listed.insert((line.table, line.name)),
                Object::Link(Link { name, kind: LinkKind::Vrf { table }, .. })
                    if !announcers.has_link(name) =>
                {
                    usage.of_vrfs.insert(table);
                }
                Object::Rule(rule) => *usage.rules.entry(rule.table).or_default() += 1,
                Object::Route(route @ Route { link: Some(link), via: None, .. })
                    if route.is_default() && route.protocol == Route::BOOT =>
                {
                    usage.default_routes.insert((route.table, link));
                }
                _ => {}
            }
        }
        usage
    }

    /// Tables with a name, then those that lost their line with a pod's `rt_tables`, or kept only
    /// the start of it on a full disk.
    fn claims(&self) -> impl Iterator<Item = (TableId, LinkName)> {
        let has_other_name = |(table, link): &(TableId, LinkName)| {
            let mut lines = self.listed.iter().filter(|line| line.0 == *table);
            lines.any(|(_, name)| !link.as_str().starts_with(name.as_str()))
        };
        let unnamed = self
            .default_routes
            .iter()
            .filter(move |it| ASSIGNABLE.contains(&it.0.0) && !has_other_name(it));
        self.listed.iter().chain(unnamed).copied()
    }
}

impl BridgeTables {
    /// A bridge keeps a table that the options give to `announcers`, which then select another.
    pub fn assign(
        settings: &Settings,
        vswitch: &Vswitch,
        observed: &Observed,
        announcers: &mut Announcers,
    ) -> Self {
        let usage = TableUsage::from_observed(observed, announcers);
        let usable = |table: &TableId| !table.is_reserved() && !usage.of_vrfs.contains(table);
        let mut tables = Self::default();
        for (table, name) in usage.claims() {
            if usable(&table) && vswitch.has_bridge(name) {
                tables.bridge_of.entry(table).or_insert(name);
            }
        }
        announcers.select_tables(|table| tables.bridge_of.contains_key(&table), observed);
        if !settings.method.uses_bridge_tables() {
            return tables;
        }
        for bridge in vswitch.mappings.iter().map(|mapping| mapping.bridge) {
            let held = tables.bridge_of.iter().filter(|(_, owner)| **owner == bridge);
            let best = held.map(|(table, _)| *table).max_by_key(|table| {
                let listed = usage.listed.contains(&(*table, bridge));
                (listed, usage.rules.get(table), Reverse(*table))
            });
            let free = |table: &TableId| {
                usable(table)
                    && !observed.tables_in_use.contains(table)
                    && !announcers.has_table(*table)
                    && ![settings.bgp.vrf_table, settings.bgp.announcement_table].contains(table)
                    && !tables.bridge_of.contains_key(table)
            };
            if let Some(table) = best.or_else(|| ASSIGNABLE.map(TableId).find(free)) {
                tables.bridge_of.insert(table, bridge);
                tables.current.insert(bridge, table);
            }
        }
        tables
    }
}
