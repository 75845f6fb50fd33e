//! The links and tables through which the underlay announces. Marks identify them, so they stay
//! owned when `bgp_vrf`, `bgp_nic` or a table option changes.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    net::{Address, LinkName, TableId},
    settings::BgpSettings,
};

use crate::object::list_carriers;
use crate::{
    object::{Alias, Link, LinkKind, OUR_PROTOCOL, Object, Precedence, Route},
    observed::Observed,
};

pub const ASSIGNABLE: std::ops::RangeInclusive<u32> = 1..=252;

/// Returns whether `address` has the form of one that exists only while a precedence is rewritten.
pub fn is_temporary(address: &Address, observed: &Observed) -> bool {
    let is_on_vrf =
        || observed.link(address.link).is_some_and(|it| matches!(it.kind, LinkKind::Vrf { .. }));
    let is_marked = address.metric == Route::MARKER_METRIC
        || Precedence::from_metric(address.metric) != Precedence::Normal;
    address.cidr.addr() == Precedence::PLACEHOLDER_ADDRESS
        || is_marked && address.is_host() && is_on_vrf()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcers {
    /// The options, with a substitute for each configured table that has another use.
    pub bgp: BgpSettings,
    vrfs: BTreeMap<LinkName, TableId>,
    /// The dummy links, and `bgp_nic` while it does not exist.
    nics: BTreeSet<LinkName>,
    /// The links that a foreign object depends on. They are never deleted.
    spared: BTreeSet<LinkName>,
    marker_tables: BTreeSet<TableId>,
    /// Whether the announcement table has another use, and none of our routes.
    pub is_announcement_table_taken: bool,
}

impl Announcers {
    pub fn from_observed(bgp: BgpSettings, observed: &Observed) -> Self {
        let mut announcers = Self {
            bgp,
            vrfs: BTreeMap::new(),
            nics: BTreeSet::from_iter(observed.link(bgp.nic).is_none().then_some(bgp.nic)),
            spared: BTreeSet::new(),
            marker_tables: BTreeSet::new(),
            is_announcement_table_taken: false,
        };
        for &Link { name, kind, alias, .. } in observed.links() {
            match kind {
                LinkKind::Vrf { table } if alias == Alias::Underlay || name == bgp.vrf => {
                    announcers.vrfs.insert(name, table);
                }
                LinkKind::Dummy if alias == Alias::Underlay || name == bgp.nic => {
                    announcers.nics.insert(name);
                }
                _ => {}
            }
        }
        let mut carriers = Vec::new();
        for object in observed.iter() {
            match object {
                Object::Route(route) if announcers.is_marker(route) => {
                    announcers.marker_tables.insert(route.table);
                }
                Object::Route(route) if announcers.is_on_nic(route) => {}
                Object::Address(address)
                    if announcers.announces(address) || is_temporary(address, observed) => {}
                Object::Link(link) if announcers.has_link(link.name) => {}
                _ => carriers.extend(list_carriers(object).filter(|it| announcers.has_link(*it))),
            }
        }
        let masters = carriers.iter().filter_map(|name| observed.link(*name)?.master);
        announcers.spared = masters.chain(carriers.iter().copied()).collect();
        announcers
    }

    /// Replaces each configured table that would mix our announcements with other routes.
    pub fn select_tables(
        &mut self,
        is_bridge_table: impl Fn(TableId) -> bool,
        observed: &Observed,
    ) {
        let BgpSettings { vrf, vrf_table, announcement_table, .. } = self.bgp;
        let is_replaceable =
            |name| self.vrfs.contains_key(&name) && (name == vrf || !self.is_spared(name));
        let is_usable = |&table: &TableId| {
            let mut holders = observed.links().filter(|link| link.kind == LinkKind::Vrf { table });
            !is_bridge_table(table)
                && !self.marker_tables.contains(&table)
                && holders.all(|it| is_replaceable(it.name))
        };
        let current = self.vrfs.get(&vrf).copied();
        let unused = ASSIGNABLE.map(TableId).filter(|table| {
            *table != announcement_table && !observed.tables_in_use.contains(table)
        });
        let selected = current
            .filter(|_| self.is_spared(vrf))
            .or_else(|| [vrf_table].into_iter().chain(current).chain(unused).find(is_usable));
        self.bgp.vrf_table = selected.unwrap_or(vrf_table);

        let has_other_use = |object: &Object| match object {
            Object::Route(route) => route.table == announcement_table,
            Object::Link(link) => link.kind == LinkKind::Vrf { table: announcement_table },
            _ => false,
        };
        // What others add to a table that we already use is no reason to leave it.
        if !self.marker_tables.contains(&announcement_table)
            && (is_bridge_table(announcement_table) || observed.iter().any(has_other_use))
        {
            self.is_announcement_table_taken = self.marker_tables.is_empty();
            self.bgp.announcement_table =
                self.marker_tables.first().copied().unwrap_or(announcement_table);
        }
    }

    pub fn has_link(&self, name: LinkName) -> bool {
        self.nics.contains(&name) || self.vrfs.contains_key(&name)
    }

    pub fn is_spared(&self, name: LinkName) -> bool {
        self.spared.contains(&name)
    }

    pub fn has_table(&self, table: TableId) -> bool {
        self.is_vrf_table(table)
            || table == self.bgp.announcement_table
            || self.marker_tables.contains(&table)
    }

    fn is_vrf_table(&self, table: TableId) -> bool {
        table == self.bgp.vrf_table || self.vrfs.values().any(|it| *it == table)
    }

    pub fn has_stale_markers(&self) -> bool {
        self.marker_tables.iter().any(|table| *table != self.bgp.announcement_table)
    }

    /// Returns the links that the options no longer describe, in the order of their removal. A dummy
    /// link goes before its VRF: outside it, the node would answer for the link's addresses.
    pub fn list_stale_links(&self, observed: &Observed) -> Vec<LinkName> {
        let is_stale = |&(&name, &table): &(&LinkName, &TableId)| {
            (name, table) != (self.bgp.vrf, self.bgp.vrf_table) && !self.is_spared(name)
        };
        let vrfs = Vec::from_iter(self.vrfs.iter().filter(is_stale).map(|(name, _)| *name));
        let nics = self.nics.iter().filter_map(|name| observed.link(*name)).filter(|link| {
            (link.name != self.bgp.nic || link.master.is_some_and(|it| vrfs.contains(&it)))
                && !self.is_spared(link.name)
        });
        nics.map(|link| link.name).chain(vrfs.iter().copied()).collect()
    }

    pub fn announces(&self, address: &Address) -> bool {
        address.is_host() && self.nics.contains(&address.link)
    }

    pub fn is_marker(&self, route: &Route) -> bool {
        route.protocol == OUR_PROTOCOL
            && (route.table == self.bgp.announcement_table
                || Route { metric: route.get_base_metric(), ..*route }
                    == Route::marker(route.table, route.to))
    }

    pub fn is_on_nic(&self, route: &Route) -> bool {
        route.protocol == Route::BOOT
            && route.link.is_some_and(|link| self.nics.contains(&link))
            && self.is_vrf_table(route.table)
    }
}
