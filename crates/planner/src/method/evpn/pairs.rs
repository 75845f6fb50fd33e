//! Which veth pair joins a provider to its VNI.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    evpn::Domain,
    exposure::Provider,
    net::{LinkName, VlanId},
};

use crate::{
    method::PlanContext,
    naming::{ProviderVeth, VniLink},
    object::{LinkKind, Port},
};

/// What a pair joins: a provider bridge, with the port's tag, and a VNI's VRF or bridge.
type Ends = (LinkName, Option<u16>, LinkName);

/// The pair of each provider that is in use in a VNI.
///
/// It is named after the localnet port's row, whose UUID a restore of the database changes. The
/// pair from before is then kept: a new one would cost the routes, and on a bridge make a loop.
pub fn list_provider_veths(
    context: PlanContext<'_>,
    providers: &[Provider],
) -> Vec<Option<ProviderVeth>> {
    let mut orphans = None;
    let pair = |provider: &Provider| {
        let ends = get_ends(provider).filter(|_| provider.in_use)?;
        let named = ProviderVeth::of(provider.localnet_row);
        if context.observed.link(named.inside).is_some() {
            return Some(named);
        }
        orphans
            .get_or_insert_with(|| list_orphans(context, providers))
            .remove(&ends)
            .or(Some(named))
    };
    providers.iter().map(pair).collect()
}

/// The node's pairs that are named after none of these providers.
fn list_orphans(context: PlanContext<'_>, providers: &[Provider]) -> BTreeMap<Ends, ProviderVeth> {
    let named = providers.iter().map(|it| ProviderVeth::of(it.localnet_row).outside);
    let named: BTreeSet<_> = named.collect();
    let mut ports = Vec::from_iter(context.observed.ports());
    ports.retain(|port| ProviderVeth::is_outside(port.name) && !named.contains(&port.name));
    ports.sort_unstable_by_key(|port| port.name);
    let orphan = |port: &Port| {
        let LinkKind::Veth { peer } = context.observed.link(port.name)?.kind else { return None };
        let inside = context.observed.link(peer).filter(|it| ProviderVeth::is_inside(it.name))?;
        let pair = ProviderVeth { inside: inside.name, outside: port.name };
        Some(((port.bridge, port.tag, inside.master?), pair))
    };
    ports.iter().filter_map(orphan).collect()
}

/// That of its pair's port. Without a tag a bridged one would be a trunk, and flood other
/// networks' frames into its VNI.
pub(super) fn get_port_tag(provider: &Provider) -> Option<u16> {
    provider.vlan.map(VlanId::get).or(matches!(provider.domain, Domain::Bridged(_)).then_some(0))
}

fn get_ends(provider: &Provider) -> Option<Ends> {
    let master = match provider.domain {
        Domain::Underlay => return None,
        Domain::Routed(vni) => VniLink::Vrf.name(vni),
        Domain::Bridged(vni) => VniLink::Bridge.name(vni),
    };
    Some((provider.bridge, get_port_tag(provider), master))
}
