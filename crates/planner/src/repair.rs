//! Makes the kernel notify the speaker again of routes that it missed or kept.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use model::{advertisement::Announcement, evpn::Domain, net::Address, settings::Layout};

use crate::{
    method::PlanContext,
    naming::VniLink,
    object::{Change, LinkKind, Object, Precedence, Route},
};

/// For each announcement, the metrics of the kernel routes that the speaker believes to exist.
pub type HeldMetrics = BTreeMap<Announcement, BTreeSet<u32>>;

/// Returns the changes for `announcements`, each of which the speaker has although the node does not,
/// or the reverse. The kernel is silent about an object that is replaced by itself, and about one
/// that is already gone. So a present object is removed and added, and an absent one added and removed.
pub fn list_repair_changes(announcements: &HeldMetrics, context: PlanContext<'_>) -> Vec<Change> {
    let PlanContext { ownership, observed, .. } = context;
    let (mut changes, mut absent) = (Vec::new(), announcements.clone());
    for object in observed.iter() {
        if let Some(announcement) =
            ownership.announcement(object).filter(|it| announcements.contains_key(it))
        {
            absent.remove(&announcement);
            if ownership.owns(object, observed) {
                changes.extend([Change::Remove(object.clone()), Change::Add(object.clone())]);
            }
        }
    }
    let objects = absent.into_iter().flat_map(|(announcement, metrics)| {
        let placeholders = list_placeholders(announcement, context).into_iter();
        placeholders.flat_map(move |it| list_variants(it, &metrics))
    });
    changes
        .extend(objects.flat_map(|object| [Change::Add(object.clone()), Change::Remove(object)]));
    changes
}

/// The speaker tells routes apart by their metric, which follows their precedence.
fn list_variants(object: Object, metrics: &BTreeSet<u32>) -> Vec<Object> {
    let Object::Route(route) = object else { return vec![object] };
    let others = metrics.iter().filter(|it| Precedence::from_metric(**it) != Precedence::Normal);
    others.map(|&metric| Route { metric, ..route }.into()).chain([object]).collect()
}

/// Returns each kind of object that could have announced `announcement`.
fn list_placeholders(
    Announcement { domain, prefix }: Announcement,
    context: PlanContext<'_>,
) -> Vec<Object> {
    let bgp = context.ownership.get_bgp_settings();
    let (table, link) = match (domain, bgp.layout) {
        (Domain::Underlay, Layout::Compact) => {
            return vec![Route::marker(bgp.announcement_table, prefix).into()];
        }
        (Domain::Underlay, Layout::Classic) => (bgp.vrf_table, bgp.nic),
        (Domain::Routed(vni), _) if context.settings.method.has_vrf_per_router() => {
            (vni.table(), VniLink::Loopback.name(vni))
        }
        (Domain::Routed(vni), _) => (vni.table(), VniLink::Bridge.name(vni)),
        (Domain::Bridged(_), _) => return Vec::new(),
    };
    let address = Object::from(Address::new(link, prefix));
    let is_address =
        prefix == prefix.addr().into() && context.ownership.announcement(&address).is_some();
    let object = if is_address { address } else { Route::new(table, prefix, link, None).into() };
    Vec::from_iter(context.observed.link(link).map(|_| object))
}

/// Returns the prefixes that the speaker rightly takes from the kernel, although they are no
/// advertisement: the subnets of addresses, and the routes of others.
pub fn list_other_prefixes(context: PlanContext<'_>) -> BTreeSet<IpNet> {
    let is_in_vrf = |link| {
        context
            .observed
            .link(link)
            .is_some_and(|it| it.master.is_some() || matches!(it.kind, LinkKind::Vrf { .. }))
    };
    let vrf_tables =
        BTreeSet::from_iter(context.observed.links().filter_map(|link| match link.kind {
            LinkKind::Vrf { table } => Some(table),
            _ => None,
        }));
    let get_prefix = |object: &Object| match object {
        Object::Address(it) if is_in_vrf(it.link) => Some(it.cidr.trunc()),
        Object::Route(it) if vrf_tables.contains(&it.table) => Some(it.to),
        _ => None,
    };
    let is_advertisement = |it: &Object| {
        context.ownership.announcement(it).is_some() && context.ownership.owns(it, context.observed)
    };
    context.observed.iter().filter(|it| !is_advertisement(it)).filter_map(get_prefix).collect()
}
