//! What any BGP speaker must be configured with. It does not change with single addresses.

mod evpn;

use std::collections::{BTreeMap, BTreeSet};

use model::{
    evpn::RaPrefix,
    exposure::Exposures,
    net::LinkName,
    settings::{BgpSettings, Layout, Layouts, Settings, TenantAdvertisement},
};

pub use self::evpn::EvpnRouting;
use crate::{
    method::PlanContext,
    naming::VniLink,
    object::{Alias, LinkKind},
    ownership::Ownership,
};

/// By link. A link without prefixes must stop its advertisements before it is deleted.
pub type RaPrefixes = BTreeMap<LinkName, Vec<RaPrefix>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutingConfig {
    pub bgp: BgpSettings,
    /// `None` until it is known after a start. A demotion by release 0.1.0 then stays.
    pub preference: Option<Preference>,
    pub underlay: Option<UnderlayRouting>,
    /// `None` while OVN's database is unknown, or if the agent has no VNI on the node.
    pub evpn: Option<EvpnRouting>,
    /// The router advertisements of the underlay's links. `None` while OVN's database is unknown.
    pub ra_prefixes: Option<RaPrefixes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    Normal,
    /// The node has had no current database for too long.
    Stale,
    /// The node cannot deliver packets.
    Failing,
}

/// Which kernel objects the speaker redistributes in the underlay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnderlayRouting {
    /// `None` during a cleanup.
    pub layouts: Option<Layouts>,
    /// Whether the addresses in `bgp_vrf` are redistributed.
    pub connected: bool,
    /// Whether the routes in `bgp_vrf` are redistributed.
    pub kernel: bool,
    /// Whether the node still announces through an earlier `bgp_vrf`.
    pub has_stale_links: bool,
    /// Whether the node still announces through an earlier `announcement_table_id`.
    pub has_stale_markers: bool,
}

impl UnderlayRouting {
    pub fn new(settings: &Settings, layouts: Layouts, ownership: &Ownership) -> Option<Self> {
        let connected = settings.method.is_in_datapath();
        settings.method.uses_underlay().then(|| Self {
            layouts: Some(layouts),
            connected,
            kernel: !connected || settings.tenants.advertisement == TenantAdvertisement::Subnet,
            has_stale_links: ownership.has_stale_links(),
            has_stale_markers: ownership.has_stale_markers(),
        })
    }

    pub fn has(&self, layout: Layout) -> bool {
        self.layouts.is_some_and(|it| it.has(layout))
    }
}

impl RoutingConfig {
    /// Returns the configuration that must be applied before the node's links are deleted.
    pub fn release_links(context: PlanContext<'_>) -> Self {
        let evpn = Some(EvpnRouting::for_release(context));
        Self {
            bgp: context.ownership.get_bgp_settings(),
            preference: None,
            underlay: None,
            evpn,
            ra_prefixes: Some(build_ra_prefixes(&Exposures::default(), context)),
        }
    }

    /// Returns the [`list_speaker_links`] that the speaker must release.
    pub fn list_unused_links(&self) -> BTreeSet<LinkName> {
        let silent = self
            .ra_prefixes
            .iter()
            .flatten()
            .filter(|(_, it)| it.is_empty())
            .map(|(link, _)| *link);
        silent.chain(self.evpn.iter().flat_map(EvpnRouting::unused_links)).collect()
    }
}

/// Returns the owned links that zebra 10.3 must release before they are deleted. It keeps the timer
/// of a link's router advertisements, and crashes over the remote routes of a missing tunnel.
pub fn list_speaker_links(context: PlanContext<'_>) -> impl Iterator<Item = LinkName> {
    let tunnels = evpn::tunnels(context).map(|vni| VniLink::Vxlan.name(vni));
    evpn::pairs(context).chain(tunnels).chain(list_vlan_links(context))
}

fn list_vlan_links(context: PlanContext<'_>) -> impl Iterator<Item = LinkName> {
    let links = context
        .observed
        .links()
        .filter(|it| matches!(it.kind, LinkKind::Vlan { .. }) && it.alias == Alias::Ours);
    links.map(|link| link.name)
}

pub(crate) fn build_ra_prefixes(exposures: &Exposures, context: PlanContext<'_>) -> RaPrefixes {
    let mut prefixes =
        RaPrefixes::from_iter(list_vlan_links(context).map(|link| (link, Vec::new())));
    for provider in exposures.providers.iter().filter(|it| context.sends_router_advertisements(it))
    {
        if context.observed.link(provider.link()).is_some() {
            prefixes
                .entry(provider.link())
                .or_default()
                .extend_from_slice(&provider.dhcp.ra_prefixes);
        }
    }
    prefixes
}
