//! The VRFs and router advertisements that the speaker needs for the programmed VNIs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use model::{
    evpn::{Domain, RaPrefix, Vni, VpnIdentifier, VrfBgpConfig},
    exposure::Exposures,
    method::Method,
    net::LinkName,
};

use crate::{
    method::{PlanContext, list_provider_veths},
    naming::{ProviderVeth, VniLink},
    object::{Change, Object},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EvpnRouting {
    pub vrfs: BTreeMap<Vni, VrfBgpConfig>,
    /// Whether a VRF's routes are announced, besides its addresses.
    pub kernel: bool,
    /// Whether any VNI is in use, routed or bridged.
    pub in_use: bool,
    /// For each provider's link on the node.
    pub ra_prefixes: BTreeMap<LinkName, Vec<RaPrefix>>,
    /// Every VNI that has a link named as its VRF. FRR's blocks for those stay, whoever's they are.
    pub linked: BTreeSet<Vni>,
    /// The VNIs that are bridged. They have a VRF, and must have no blocks for it.
    pub bridged: BTreeSet<Vni>,
    /// The VNIs that have a tunnel of ours and are not routed. zebra must not hold them.
    pub idle: BTreeSet<Vni>,
    /// The VNIs whose links have been ours. A block of the Python agent's has no other mark.
    pub claimed: BTreeSet<Vni>,
    /// When the links of each routed VNI were last created or updated, by the count of such changes.
    relinks: BTreeMap<Vni, u64>,
    relink_count: u64,
    /// If there are any, nothing is desired but that zebra releases these.
    pub released: BTreeSet<Vni>,
}

impl EvpnRouting {
    /// Records the VNIs and pairs that are ours, before a reconcile removes any.
    pub fn claim(&mut self, context: PlanContext<'_>) {
        let ours =
            vrf_names(context).filter(|vni| context.ownership.evpn.has_vrf(*vni, context.observed));
        self.claimed.extend(ours);
        self.claimed.extend(tunnels(context));
        self.linked.extend(vrf_names(context));
        pairs(context).for_each(|link| _ = self.ra_prefixes.entry(link).or_default());
    }

    /// Records what a reconcile has left on the node.
    pub fn update(&mut self, exposures: &Exposures, context: PlanContext<'_>) {
        let domains: BTreeSet<_> = exposures.addresses.iter().map(|direct| direct.domain).collect();
        let programmed = |domain: fn(Vni) -> Domain, vni| {
            let is_ours =
                |role: VniLink| context.ownership.evpn.has_link(role.name(vni), context.observed);
            domains.contains(&domain(vni)) && is_ours(VniLink::Vrf) && is_ours(VniLink::Vxlan)
        };
        let source = context.tunnel_source();
        let labelled = |(&vni, bgp_config): (&Vni, &VrfBgpConfig)| {
            let by_source = || match source? {
                IpAddr::V4(source) => {
                    Some(VpnIdentifier::Address(source, vni.get().try_into().ok()?))
                }
                IpAddr::V6(_) => None,
            };
            (
                vni,
                VrfBgpConfig {
                    distinguisher: bgp_config.distinguisher.or_else(by_source),
                    ..bgp_config.clone()
                },
            )
        };
        let routed = exposures.vnis.iter().filter(|(vni, _)| programmed(Domain::Routed, **vni));
        self.vrfs = routed.map(labelled).collect();
        self.relinks.retain(|vni, _| self.vrfs.contains_key(vni));
        self.bridged =
            exposures.vnis.keys().copied().filter(|it| programmed(Domain::Bridged, *it)).collect();
        self.kernel = !context.settings.method.has_vrf_per_router();
        self.in_use = !exposures.vnis.is_empty();

        Self { ra_prefixes: self.ra_prefixes, linked: self.linked, idle: self.idle, .. } =
            Self::for_release(context);
        self.idle.retain(|vni| !self.vrfs.contains_key(vni));
        for (provider, pair) in
            exposures.providers.iter().zip(list_provider_veths(context, &exposures.providers))
        {
            // A provider whose VNI is refused may still have the pair from before.
            let is_programmed = |vni| self.vrfs.contains_key(&vni);
            let Some(pair) = pair.filter(|_| provider.domain.vni().is_some_and(is_programmed))
            else {
                continue;
            };
            let ra_prefixes = self.ra_prefixes.entry(pair.inside);
            ra_prefixes
                .and_modify(|ra_prefixes| ra_prefixes.clone_from(&provider.dhcp.ra_prefixes));
        }
    }

    /// Records the changes of a reconcile, before [`Self::update`].
    pub fn record_relinks<'a>(&mut self, applied: impl Iterator<Item = &'a Change>) {
        let relinked = |change: &Change| {
            let Object::Link(link) = change.object() else { return None };
            let (role, vni) = VniLink::parse(link.name)?;
            // A link that is only adopted has not been broken.
            let counts = matches!(change, Change::Add(_)) || self.vrfs.contains_key(&vni);
            (counts && matches!(role, VniLink::Vrf | VniLink::Bridge | VniLink::Vxlan))
                .then_some(vni)
        };
        for vni in applied.filter_map(relinked).collect::<BTreeSet<_>>() {
            self.relink_count += 1;
            self.relinks.insert(vni, self.relink_count);
        }
    }

    /// What must come first, if links of a VNI have changed since FRR was brought to `earlier`.
    ///
    /// When they go and come in quick succession, zebra keeps the remote routes but loses the
    /// neighbour entries of their next hops. It makes them again once it is given the VNI again.
    pub fn release_since(&self, earlier: &Self) -> Option<Self> {
        let relinked =
            self.relinks.iter().filter(|(vni, count)| earlier.relinks.get(vni) != Some(count));
        let released: BTreeSet<_> = relinked.map(|(vni, _)| *vni).collect();
        (!released.is_empty()).then(|| Self { released, ..Self::default() })
    }

    /// The [`list_speaker_links`](super::list_speaker_links) that the speaker must release.
    pub fn unused_links(&self) -> BTreeSet<LinkName> {
        let silent = self.ra_prefixes.iter().filter(|(_, it)| it.is_empty()).map(|(link, _)| *link);
        silent.chain(self.idle.iter().map(|vni| VniLink::Vxlan.name(*vni))).collect()
    }

    /// Requires only that the speaker uses none of the [`list_speaker_links`](super::list_speaker_links).
    pub(super) fn for_release(context: PlanContext<'_>) -> Self {
        let ra_prefixes = pairs(context).map(|link| (link, Vec::new())).collect();
        let (linked, idle) = (vrf_names(context).collect(), tunnels(context).collect());
        Self { ra_prefixes, linked, idle, ..Self::default() }
    }

    /// Requires no configuration. `context` is the node after its objects were removed.
    pub(crate) fn for_teardown(&self, context: PlanContext<'_>) -> Self {
        Self {
            linked: vrf_names(context).collect(),
            claimed: self.claimed.clone(),
            ..Self::default()
        }
    }

    /// Whether FRR can hold anything of ours.
    pub fn is_relevant(&self, method: Method) -> bool {
        method.uses_evpn() || !self.claimed.is_empty() || !self.ra_prefixes.is_empty()
    }
}

pub(super) fn pairs(context: PlanContext<'_>) -> impl Iterator<Item = LinkName> {
    context.observed.links().map(|link| link.name).filter(|name| ProviderVeth::is_inside(*name))
}

pub(super) fn tunnels(context: PlanContext<'_>) -> impl Iterator<Item = Vni> {
    let is_ours = move |vni: &Vni| {
        context.ownership.evpn.has_link(VniLink::Vxlan.name(*vni), context.observed)
    };
    context.observed.links().filter_map(|link| VniLink::Vxlan.vni_of(link.name)).filter(is_ours)
}

fn vrf_names(context: PlanContext<'_>) -> impl Iterator<Item = Vni> {
    context.observed.links().filter_map(|link| VniLink::Vrf.vni_of(link.name))
}
