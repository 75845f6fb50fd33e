//! Keeps the addresses that a node already announces on an undecided VLAN, and adds no others.
//!
//! Release 0.1.0 and the Python agent treat every VLAN network as a provider. Withdrawing those
//! addresses at an upgrade would be an outage.

use std::{collections::BTreeMap, net::IpAddr};

use model::{
    chassis::{Chassis, RetainedAddresses},
    evpn::Domain,
    exposure::{Exposures, UndecidedVlan},
    net::LinkName,
};

use crate::{method::PlanContext, object::Object};

/// Runs the driver's `expose`, with `chassis.retained` set to what is announced on undecided VLANs.
///
/// That is read from the `previous` exposures, so that damage to the node is still repaired. The
/// first call of a process has none, and reads the node.
pub fn compute_exposures(
    chassis: &mut Chassis,
    previous: Option<&Exposures>,
    context: PlanContext<'_>,
    mut expose: impl FnMut(&mut Chassis) -> Option<Exposures>,
) -> Option<Exposures> {
    let exposures = expose(chassis)?;
    let announced = match previous {
        Some(previous) => list_exposed(previous, &exposures.undecided_vlans),
        None => list_announced(context, &exposures.undecided_vlans),
    };
    let mut retain = |addresses: RetainedAddresses, exposures| {
        let is_changed = std::mem::replace(&mut chassis.retained, addresses) != chassis.retained;
        if is_changed { expose(chassis) } else { Some(exposures) }
    };
    let exposures = retain(announced, exposures)?;
    // A VLAN whose last address has gone is no longer a provider.
    retain(list_exposed(&exposures, &exposures.undecided_vlans), exposures)
}

fn list_exposed(exposures: &Exposures, vlans: &[UndecidedVlan]) -> RetainedAddresses {
    let mut addresses = RetainedAddresses::new();
    for (index, vlan) in exposures.list_providers_on(vlans) {
        let direct = exposures.addresses.iter().filter(|it| it.provider.0 as usize == index);
        let direct = direct.filter(|it| it.domain == Domain::Underlay).map(|it| it.address);
        addresses.entry((vlan.bridge, vlan.id)).or_default().extend(direct);
    }
    addresses
}

fn list_announced(context: PlanContext<'_>, vlans: &[UndecidedVlan]) -> RetainedAddresses {
    let mut addresses = RetainedAddresses::new();
    if vlans.is_empty() {
        return addresses;
    }
    let announced = context.ownership.announced(context.observed);
    let hosts = announced.iter().filter(|it| it.domain == Domain::Underlay).map(|it| it.prefix);
    let hosts: Vec<IpAddr> =
        hosts.filter(|it| *it == it.addr().into()).map(|it| it.addr()).collect();
    let mut insert = |vlan: &UndecidedVlan, address| {
        addresses.entry((vlan.bridge, vlan.id)).or_default().insert(address);
    };
    if context.settings.method.uses_local_ovn() {
        // The local OVN's routes may be unknown yet. Its patch port shows that the VLAN is in use.
        for vlan in vlans.iter().filter(|it| context.has_local_router_port(it.bridge, it.id)) {
            hosts.iter().for_each(|&address| insert(vlan, address));
        }
        return addresses;
    }
    let by_link: BTreeMap<LinkName, _> = vlans
        .iter()
        .map(|vlan| (model::net::format_vlan_link_name(vlan.bridge, vlan.id), vlan))
        .collect();
    for object in context.observed.iter() {
        if let Object::Route(route) = object
            && let Some(vlan) = route.link.and_then(|link| by_link.get(&link))
            && route.to == route.to.addr().into()
            && hosts.binary_search(&route.to.addr()).is_ok()
            && context.ownership.owns(object, context.observed)
        {
            insert(vlan, route.to.addr());
        }
    }
    addresses
}
