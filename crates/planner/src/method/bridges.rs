//! What all addresses on a provider bridge share: its table, links, helper addresses and flows.
//!
//! Each family has groups of its own, so that a node without IPv6 still serves IPv4.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    chassis::Mapping,
    exposure::{Exposures, Provider},
    net::{Address, Family, LinkName, TableId, VlanId, VlanProtocol},
    settings::Layout,
};

use super::PlanContext;
use crate::{
    desired::{BlockReason, Desired, GroupId},
    naming,
    object::{Flow, Link, LinkKind, Object, Proxy, Route, Rule, Sysctl, SysctlKey, TableName},
};

/// Where one family's traffic enters a provider network.
#[derive(Clone, Copy)]
pub struct ProviderIngress {
    pub link: LinkName,
    pub table: Option<TableId>,
    /// Routes over the link need this.
    pub programmed: GroupId,
    /// Announcements need this as well: the way back out of OVN.
    pub open: GroupId,
}

#[derive(Clone, Copy)]
struct Bridge {
    up: GroupId,
    table_ready: [GroupId; 2],
}

pub struct Bridges<'a> {
    context: PlanContext<'a>,
    /// The patch ports of networks that are not ours to route.
    unmanaged_localnets: BTreeSet<String>,
    bridges: BTreeMap<LinkName, Bridge>,
    /// The bridge that has each VLAN link's name. Names are cut, so two bridges can want one.
    vlan_parents: BTreeMap<LinkName, LinkName>,
}

impl<'a> Bridges<'a> {
    /// Programs every mapped bridge, whether or not anything is exposed on it.
    pub fn add_objects(
        desired: &mut Desired,
        exposures: &Exposures,
        context: PlanContext<'a>,
    ) -> Self {
        // A bridge that has the link keeps it: a new network must not take down one that works.
        let vlan_parents = exposures.providers.iter().filter_map(|provider| {
            provider.vlan?;
            let link = context.observed.link(provider.link())?;
            matches!(link.kind, LinkKind::Vlan { parent, .. } if parent == provider.bridge)
                .then_some((link.name, provider.bridge))
        });
        let vlan_parents = vlan_parents.collect();
        let unmanaged_localnets = exposures
            .unmanaged_localnets
            .iter()
            .map(|it| context.vswitch.get_patch_port_name(it))
            .collect();
        let mut this =
            Self { context, unmanaged_localnets, bridges: BTreeMap::new(), vlan_parents };
        for mapping in &context.vswitch.mappings {
            let bridge = this.bridge(desired, mapping.bridge);
            for family in Family::BOTH {
                enable_neighbor_proxy(desired, family, mapping, None, &[bridge.up]);
            }
        }
        this
    }

    fn bridge(&mut self, desired: &mut Desired, name: LinkName) -> Bridge {
        if let Some(bridge) = self.bridges.get(&name) {
            return *bridge;
        }
        let up = match self.context.observed.link(name) {
            Some(link) => desired.add_group_with(Link::new(name, link.kind), &[]),
            None => desired.blocked(BlockReason::NoBridgeLink(name)),
        };
        let table_ready = match self.context.ownership.get_bridge_table(name) {
            Some(table) => {
                // Nothing needs the line: without it, the default routes show whose table it is.
                desired.add_group_with(TableName { table, name }, &[]);
                Family::BOTH.map(|family| {
                    let routed = self.default_route(desired, table, name, family, up);
                    match self.context.layouts.has(Layout::Compact) {
                        true => desired.add_group_with(Rule::whole_table(table, family), &[routed]),
                        false => routed,
                    }
                })
            }
            None if !self.context.settings.method.uses_bridge_tables() => [up; 2],
            None => [desired.blocked(BlockReason::NoFreeTable(name)); 2],
        };
        // With any other method, a port that is not in use may be an EVPN network's.
        let all_ours = self.context.settings.method.routes_every_network();
        let ports = self.context.vswitch.ofports(name).filter(|_| all_ours);
        let routed =
            |port| naming::is_neutron_patch_port(port) && !self.unmanaged_localnets.contains(port);
        for (_, ofport) in ports.filter(|(port, _)| routed(*port)) {
            for family in Family::BOTH {
                self.flow(desired, name, family, ofport);
            }
        }
        *self.bridges.entry(name).or_insert(Bridge { up, table_ready })
    }

    fn default_route(
        &self,
        desired: &mut Desired,
        table: TableId,
        bridge: LinkName,
        family: Family,
        up: GroupId,
    ) -> GroupId {
        let PlanContext { ownership, observed, .. } = self.context;
        let route = Object::from(Route::new(table, family.default_prefix(), bridge, None));
        // No exposure is routed by it, so an operator's own default route may take its place.
        let taken = observed.at(route.key()).any(|held| !ownership.owns(held, observed));
        if taken { up } else { desired.add_group_with(route, &[up]) }
    }

    fn flow(
        &self,
        desired: &mut Desired,
        bridge: LinkName,
        family: Family,
        ofport: u16,
    ) -> GroupId {
        match self.context.observed.link(bridge).and_then(|link| link.mac) {
            Some(mac) => desired.add_group_with(Flow::to_kernel(bridge, family, ofport, mac), &[]),
            None => desired.blocked(BlockReason::NoBridgeLink(bridge)),
        }
    }

    /// Enables proxy ARP and NDP on `provider`'s bridge or VLAN interface. Returns the IPv4 and
    /// IPv6 dependency groups.
    pub fn add_proxy_objects(
        &mut self,
        desired: &mut Desired,
        provider: &Provider,
    ) -> [GroupId; 2] {
        let (name, up) = (provider.bridge, self.bridge(desired, provider.bridge).up);
        let up = provider.vlan.map_or(up, |id| {
            self.add_vlan_link(desired, name, (id, provider.attributes.vlan_protocol), up)
        });
        let mappings = &self.context.vswitch.mappings;
        let mapping = mappings.iter().find(|mapping| mapping.physnet == *provider.physnet);
        Family::BOTH.map(|family| {
            let Some(mapping) = mapping else { return up };
            enable_neighbor_proxy(desired, family, mapping, provider.vlan, &[up])
        })
    }

    /// Adds the objects of `provider`, and returns its ingress for IPv4 and IPv6.
    pub fn enter(&mut self, desired: &mut Desired, provider: &Provider) -> [ProviderIngress; 2] {
        let (name, link) = (provider.bridge, provider.link());
        let (bridge, answering) =
            (self.bridge(desired, name), self.add_proxy_objects(desired, provider));
        Family::BOTH.map(|family| {
            let answering = answering[family as usize];
            let programmed = desired.group(&[answering, bridge.table_ready[family as usize]]);
            let mut open = match provider.in_use {
                true => self.context.with_patch_port(desired, provider, |desired, ofport| {
                    self.flow(desired, name, family, ofport)
                }),
                false => programmed,
            };
            if family == Family::V6 {
                let proxied = proxy_routers(desired, provider, link, answering);
                open = desired.group(&[open, proxied]);
            }
            ProviderIngress {
                link,
                table: self.context.ownership.get_bridge_table(name),
                programmed,
                open,
            }
        })
    }

    fn add_vlan_link(
        &mut self,
        desired: &mut Desired,
        parent: LinkName,
        (id, protocol): (VlanId, VlanProtocol),
        up: GroupId,
    ) -> GroupId {
        let name = model::net::format_vlan_link_name(parent, id);
        let first = *self.vlan_parents.entry(name).or_insert(parent);
        if first != parent {
            return desired.blocked(BlockReason::SharedVlanName { name, first, second: parent });
        }
        // The kernel lowers its MTU with the parent's, and never raises it.
        let mtu = self.context.observed.link(parent).and_then(|it| it.mtu);
        desired.add_group_with(
            Link { mtu, ..Link::ours(name, LinkKind::Vlan { parent, id, protocol }, None) },
            &[up],
        )
    }
}

/// What makes the kernel answer guests' ARP or NDP on a bridge or on one of its VLANs.
fn enable_neighbor_proxy(
    desired: &mut Desired,
    family: Family,
    mapping: &Mapping,
    vlan: Option<VlanId>,
    needs: &[GroupId],
) -> GroupId {
    let link =
        vlan.map_or(mapping.bridge, |id| model::net::format_vlan_link_name(mapping.bridge, id));
    let group = desired.add_group_with(Sysctl { link, family, key: SysctlKey::Proxy }, needs);
    desired.add_group_with(Sysctl { link, family, key: SysctlKey::NoProxyDelay }, needs);
    let cidr = naming::helper_address(family, mapping.index, vlan).into();
    desired.add(group, Address::new(link, cidr));
    group
}

/// Has the node answer on `link` for the router of each of a provider's IPv6 subnets in use.
pub fn proxy_routers(
    desired: &mut Desired,
    provider: &Provider,
    link: LinkName,
    needs: GroupId,
) -> GroupId {
    let group = desired.group(&[needs]);
    for subnet in &provider.proxied {
        desired.add(group, Proxy { link, address: subnet.network().into(), marked: true });
    }
    group
}
