//! Which objects are ours. It is all read off the node, so a process with no memory can tell.

mod announcers;
mod evpn;
mod tables;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use model::{
    advertisement::Announcement,
    evpn::Domain,
    exposure::Provider,
    method::Method,
    net::{Address, LinkName, TableId, VlanId},
    settings::{BgpSettings, Layout, Settings},
};

use self::{announcers::Announcers, evpn::EvpnClaims, tables::BridgeTables};
use crate::{
    naming,
    naming::ProviderVeth,
    object::{Alias, Flow, Key, Link, LinkKind, Object, Route, Rule, RuleForm, list_carriers},
    observed::Observed,
    vswitch::Vswitch,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    announcers: Announcers,
    /// The announcing links of earlier options, in the order of their removal.
    stale_links: Vec<LinkName>,
    method: Method,
    pub evpn: EvpnClaims,
    /// The layouts in which the node has announcements, or the links for them.
    layouts: BTreeSet<Layout>,
    /// Counts every route in the VRF's table as ours, for `clear_vrf_routes_on_startup`.
    pub claims_vrf_table: bool,
    tables: BridgeTables,
    /// The provider bridges, now or formerly mapped, and their VLAN links.
    devices: BTreeMap<LinkName, Device>,
    /// Those of them that lead from the node's own OVN to the fabric.
    external: BTreeSet<LinkName>,
    /// Where a proxy entry without our mark is the Python agent's.
    provider_subnets: BTreeSet<(LinkName, IpAddr)>,
    own_addresses: Vec<Address>,
    /// The next hops of the main table, without those that FRR copies there from a VRF.
    gateways: BTreeSet<IpAddr>,
    /// Only while the agent [leaves the node](Self::for_teardown): the links that have to stay.
    spared: Option<BTreeSet<LinkName>>,
    /// Those of the [fragile links](speaker::frr::config::list_speaker_links) that FRR may be using. They stay,
    /// desired or not.
    pub used_by_speaker: BTreeSet<LinkName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Device {
    vlan: Option<VlanId>,
    /// Whether it carries our alias or an IPv6 helper address.
    marked: bool,
}

impl Ownership {
    pub fn from_observed(settings: &Settings, vswitch: &Vswitch, observed: &Observed) -> Self {
        let mut announcers = Announcers::from_observed(settings.bgp, observed);
        let tables = BridgeTables::assign(settings, vswitch, observed, &mut announcers);
        let stale_links =
            settings.method.uses_underlay().then(|| announcers.list_stale_links(observed));
        let gateways = observed.gateways.iter().filter(|(_, link)| !is_in_vrf(*link, observed));
        let mapped = vswitch.mappings.iter().map(|mapping| &mapping.bridge);
        let external: BTreeSet<_> =
            vswitch.local_mappings(settings).1.iter().map(|it| it.bridge).collect();
        let bridges = tables.bridge_of.values().chain(mapped).chain(&external);
        let mut ownership = Self {
            announcers,
            stale_links: stale_links.unwrap_or_default(),
            gateways: gateways.map(|(address, _)| *address).collect(),
            method: settings.method,
            evpn: EvpnClaims::new(settings),
            layouts: BTreeSet::new(),
            claims_vrf_table: false,
            devices: bridges.map(|name| (*name, Device { vlan: None, marked: false })).collect(),
            tables,
            external,
            provider_subnets: BTreeSet::new(),
            own_addresses: Vec::new(),
            spared: None,
            used_by_speaker: BTreeSet::new(),
        };
        let mut addresses = Vec::new();
        for object in observed.iter() {
            ownership.layouts.extend(ownership.get_layout(object));
            match object {
                Object::Link(link) => ownership.record_vlan_link(link),
                Object::Address(address) if !ownership.announcers.announces(address) => {
                    addresses.push(*address)
                }
                _ => {}
            }
        }
        addresses.sort_unstable();
        for address in addresses {
            ownership.record_address(&address, observed);
        }
        ownership
    }

    fn record_vlan_link(&mut self, link: &Link) {
        if let LinkKind::Vlan { parent, id, .. } = link.kind
            && self.is_bridge(parent)
            && link.name == model::net::format_vlan_link_name(parent, id)
        {
            let marked = link.alias == Alias::Ours;
            self.devices.insert(link.name, Device { vlan: Some(id), marked });
        }
    }

    fn record_address(&mut self, address: &Address, observed: &Observed) {
        if self.is_helper(address) {
            let device = self.devices.entry(address.link);
            device.and_modify(|device| device.marked |= address.cidr.addr().is_ipv6());
            return;
        }
        // A provider's veth is outside its VRF only until the next reconcile.
        if !is_in_vrf(address.link, observed) && !ProviderVeth::is_inside(address.link) {
            self.own_addresses.push(*address);
        }
    }

    /// Records the providers' subnets, which only the database knows.
    pub fn record_provider_subnets(&mut self, providers: &[Provider]) {
        let subnets = providers.iter().flat_map(|provider| {
            let link = provider.link();
            provider.subnets.iter().map(move |subnet| (link, subnet.network().into()))
        });
        self.provider_subnets = subnets.collect();
    }

    /// The table of a mapped bridge, unless none was free.
    pub fn get_bridge_table(&self, bridge: LinkName) -> Option<TableId> {
        self.tables.current.get(&bridge).copied()
    }

    /// The provider bridges, now or formerly mapped.
    pub fn bridges(&self) -> BTreeSet<LinkName> {
        self.devices.keys().copied().filter(|name| self.is_bridge(*name)).collect()
    }

    /// The node's addresses in the underlay, without those that we added.
    pub fn own_addresses(&self) -> &[Address] {
        &self.own_addresses
    }

    pub fn get_gateways(&self) -> &BTreeSet<IpAddr> {
        &self.gateways
    }

    /// Returns the options, with a substitute for each configured table that has another use.
    pub fn get_bgp_settings(&self) -> BgpSettings {
        self.announcers.bgp
    }

    pub fn has_stale_links(&self) -> bool {
        !self.stale_links.is_empty()
    }

    pub(crate) fn list_stale_links(&self) -> impl Iterator<Item = LinkName> {
        self.stale_links.iter().copied()
    }

    /// Returns whether an earlier `announcement_table_id` still has routes of ours.
    pub fn has_stale_markers(&self) -> bool {
        self.announcers.has_stale_markers()
    }

    /// Returns whether a bridge is to get a table that was unused at the last dump.
    pub fn has_new_bridge_table(&self, observed: &Observed) -> bool {
        self.tables.current.values().any(|table| !observed.tables_in_use.contains(table))
    }

    /// Whether the node is set up to announce in this layout.
    pub fn holds(&self, layout: Layout) -> bool {
        self.layouts.contains(&layout)
    }

    /// Whether another program had the announcement table first. What they add once we use it is no
    /// reason to withdraw: FRR announces only our routes.
    pub fn is_announcement_table_taken(&self) -> bool {
        self.announcers.is_announcement_table_taken
    }

    /// Whether the underlay has a use for this table.
    pub(crate) fn reserves(&self, table: TableId) -> bool {
        self.announcers.has_table(table) || self.tables.bridge_of.contains_key(&table)
    }

    /// The layout that has this object among its means of announcing.
    pub fn get_layout(&self, object: &Object) -> Option<Layout> {
        match object {
            Object::Link(link) if link.kind == LinkKind::Dummy && self.is_announcing_link(link) => {
                Some(Layout::Classic)
            }
            Object::Address(address) if self.announcers.announces(address) => Some(Layout::Classic),
            Object::Route(route) if self.announcers.is_on_nic(route) => Some(Layout::Classic),
            Object::Route(route) if self.announcers.is_marker(route) => Some(Layout::Compact),
            _ => None,
        }
    }

    /// What FRR announces because of this object, if anything.
    pub fn announcement(&self, object: &Object) -> Option<Announcement> {
        let prefix = match object {
            Object::Address(address) if self.announcers.announces(address) => address.cidr,
            Object::Route(route)
                if route.table == self.announcers.bgp.vrf_table
                    || self.announcers.is_on_nic(route)
                    || self.announcers.is_marker(route) =>
            {
                route.to
            }
            _ => return self.evpn.announcement(object),
        };
        Some(Announcement::new(Domain::Underlay, prefix))
    }

    /// What the node has FRR announce through objects of ours.
    pub fn announced(&self, observed: &Observed) -> BTreeSet<Announcement> {
        let ours = |object| self.announcement(object).filter(|_| self.owns(object, observed));
        observed.iter().filter_map(ours).collect()
    }

    /// Whether we may change or remove an observed object.
    pub fn owns(&self, object: &Object, observed: &Observed) -> bool {
        let in_underlay = match object {
            Object::Link(link) if self.spares(link.name) => return false,
            Object::TableName(_) | Object::Sysctl(_) | Object::Port(_) => false,
            Object::FdbEntry(entry) => self.external.contains(&entry.link),
            Object::Row(row) => row.ours,
            Object::Isolation(_) => true,
            Object::Link(link) => self.owns_link(link),
            Object::Address(address) => {
                self.announcers.announces(address)
                    || self.is_helper(address)
                    || self.is_temporary(object, observed)
            }
            Object::Flow(flow) => {
                [Flow::COOKIE, Flow::VRF_COOKIE, Flow::FILTER_COOKIE].contains(&flow.cookie)
                    && self.is_bridge(flow.bridge)
            }
            Object::Route(route) => self.owns_route(route),
            Object::Rule(rule) => self.owns_rule(rule) && !is_shadowed(rule, observed),
            Object::Neighbor(entry) => {
                self.devices.contains_key(&entry.link) && self.routes_to(entry.address, observed)
            }
            Object::Proxy(entry) => {
                entry.marked || self.provider_subnets.contains(&(entry.link, entry.address))
            }
        };
        in_underlay || self.evpn.owns(object, observed)
    }

    /// Whether it can matter to us that another program changed this object.
    pub fn is_concerned_with(&self, object: &Object) -> bool {
        let in_underlay = match object {
            Object::Link(link) => {
                let named_as_vlan = link.name.as_str().rsplit_once('.').is_some_and(|(stem, _)| {
                    self.devices.keys().any(|bridge| bridge.as_str().starts_with(stem))
                });
                named_as_vlan
                    || self.devices.contains_key(&link.name)
                    || [self.announcers.bgp.nic, self.announcers.bgp.vrf].contains(&link.name)
                    || self.announcers.has_link(link.name)
            }
            // Each of the node's addresses is protected from capture.
            Object::Address(_) | Object::Row(_) => true,
            Object::TableName(_) | Object::Flow(_) | Object::Port(_) | Object::Isolation(_) => true,
            Object::Route(Route { table, .. }) | Object::Rule(Rule { table, .. }) => {
                self.reserves(*table)
            }
            Object::Sysctl(_) | Object::Neighbor(_) | Object::Proxy(_) | Object::FdbEntry(_) => {
                object.link().is_some_and(|link| self.devices.contains_key(&link))
            }
        };
        in_underlay || self.evpn.is_concerned_with(object)
    }

    /// Returns whether it is an address of ours that exists only while a precedence is rewritten.
    pub fn is_temporary(&self, object: &Object, observed: &Observed) -> bool {
        matches!(object, Object::Address(it) if announcers::is_temporary(it, observed)
            && (self.announcers.has_link(it.link) || self.evpn.has_link(it.link, observed)))
    }

    /// Whether a change to this object is the late effect of one of ours, and so no damage.
    pub fn is_expected_side_effect(&self, object: &Object, observed: &Observed) -> bool {
        self.evpn.is_expected_side_effect(object, observed)
    }

    pub(crate) fn is_used_by_speaker(&self, object: &Object) -> bool {
        let Object::Link(link) = object else { return false };
        self.used_by_speaker.contains(&link.name)
            || matches!(link.kind, LinkKind::Veth { peer } if self.used_by_speaker.contains(&peer))
    }

    /// Returns whether it is an announcing VRF or dummy link that no foreign object depends on.
    fn is_announcing_link(&self, link: &Link) -> bool {
        self.announcers.has_link(link.name) && !self.announcers.is_spared(link.name)
    }

    fn is_bridge(&self, name: LinkName) -> bool {
        self.devices.get(&name).is_some_and(|device| device.vlan.is_none())
    }

    fn is_helper(&self, address: &Address) -> bool {
        let fits = |device: &Device| naming::is_helper_address(address.cidr.addr(), device.vlan);
        address.is_host() && self.devices.get(&address.link).is_some_and(fits)
    }

    fn owns_link(&self, link: &Link) -> bool {
        // Under another method, FRR would be left with an instance for the VRF.
        let has_underlay = self.method.uses_underlay() || self.is_teardown();
        match link.kind {
            LinkKind::Vrf { .. } | LinkKind::Dummy => has_underlay && self.is_announcing_link(link),
            LinkKind::Vlan { .. } => {
                link.alias == Alias::Ours || self.devices.get(&link.name).is_some_and(|d| d.marked)
            }
            _ => false,
        }
    }

    fn owns_route(&self, route: &Route) -> bool {
        self.announcers.is_marker(route)
            || self.announcers.is_on_nic(route)
            || self.claims_vrf_table && route.table == self.announcers.bgp.vrf_table
            || route.protocol == Route::BOOT && self.tables.bridge_of.contains_key(&route.table)
    }

    fn owns_rule(&self, rule: &Rule) -> bool {
        let our_form = match rule.form {
            RuleForm::Destination => rule.to.prefix_len() > 0,
            RuleForm::WholeTable => true,
            RuleForm::Other => false,
        };
        our_form && self.tables.bridge_of.contains_key(&rule.table)
    }

    /// Whether we hold a rule or a route for this one address.
    fn routes_to(&self, address: IpAddr, observed: &Observed) -> bool {
        let to = IpNet::from(address);
        self.tables.bridge_of.iter().any(|(&table, &bridge)| {
            let route = Object::from(Route::new(table, to, bridge, None));
            let mut held = observed.at(route.key()).chain(observed.at(Key::Rule(
                table,
                to,
                RuleForm::Destination,
            )));
            held.any(|object| self.owns(object, observed))
        })
    }

    /// Also owns what only another method would. It gives up each link that would take a foreign
    /// object with it.
    pub fn for_teardown(&self, observed: &Observed) -> Self {
        let mut all = Self {
            evpn: self.evpn.for_teardown(),
            claims_vrf_table: false,
            spared: Some(BTreeSet::new()),
            ..self.clone()
        };
        let foreign = observed.iter().filter(|object| !all.owns(object, observed));
        // Open vSwitch made an internal link for us.
        let foreign = foreign.filter(
            |it| !matches!(it, Object::Link(link) if all.evpn.has_link(link.name, observed)),
        );
        let mut carriers: Vec<_> = foreign.flat_map(list_carriers).collect();
        let announcing =
            observed.links().map(|link| link.name).filter(|it| all.announcers.has_link(*it));
        let announcing = Vec::from_iter(announcing.filter(|it| all.announcers.is_spared(*it)));
        let mut spared = BTreeSet::from_iter(announcing);
        while let Some(name) = carriers.pop() {
            let Some(link) = observed.link(name) else { continue };
            if all.owns(&(*link).into(), observed) && spared.insert(name) {
                carriers.extend(link.master);
                if let LinkKind::Veth { peer } = link.kind {
                    carriers.push(peer);
                }
            }
        }
        all.spared = Some(spared);
        all
    }

    /// The links of ours that stay because of what others have put on them.
    pub fn spared(&self) -> impl Iterator<Item = LinkName> {
        self.spared.iter().flatten().copied()
    }

    fn is_teardown(&self) -> bool {
        self.spared.is_some()
    }

    fn spares(&self, name: LinkName) -> bool {
        self.spared.as_ref().is_some_and(|spared| spared.contains(&name))
    }
}

fn is_in_vrf(name: LinkName, observed: &Observed) -> bool {
    let link = observed.link(name);
    let master = link.and_then(|link| observed.link(link.master?));
    link.into_iter().chain(master).any(|link| matches!(link.kind, LinkKind::Vrf { .. }))
}

/// The kernel deletes the first rule that has all the conditions it was given, even one that has
/// more. Behind such a foreign rule, ours cannot be deleted without deleting that one.
fn is_shadowed(rule: &Rule, observed: &Observed) -> bool {
    observed.at(Key::Rule(rule.table, rule.to.trunc(), RuleForm::Other)).any(|twin| {
        matches!(twin, Object::Rule(twin) if twin.to == rule.to && twin.position < rule.position)
    })
}
