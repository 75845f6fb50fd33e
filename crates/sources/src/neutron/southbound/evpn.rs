//! The Southbound EVPN driver: the tenant addresses of annotated routers, each in its router's VNI.

use std::collections::BTreeMap;

use model::{
    evpn::{Domain, Vni, VrfBgpConfig},
    exposure::{ProviderId, Reason},
    name::Name,
    net::Asn,
};

use super::binding::Binding;
use crate::{
    Southbound,
    neutron::southbound::candidates::RowEvaluator,
    resolve::{
        builder::{ExposureBuilder, Gateway},
        providers::VniOwner,
    },
    store::Key,
};

/// The annotation on `link`, the switch's end of a router port.
fn get_annotation(rows: RowEvaluator<'_, '_>, link: &Name) -> Result<(Vni, Asn), Reason> {
    rows.port(link)?.annotation().of_router_port()
}

/// Adds the addresses of the annotated gateways among `ports`, and returns those gateways.
pub fn add_evpn_gateways<'a>(
    builder: &mut ExposureBuilder<'a>,
    db: &'a Southbound,
    here: Option<Key>,
    ports: Vec<&'a Binding>,
) -> Vec<Gateway> {
    let mut uplinks = BTreeMap::new();
    let mut gateways = Vec::new();
    for port in ports {
        let Some(link) = super::binding::gateway_link(port) else {
            continue;
        };
        let rows = RowEvaluator { db, builder, here };
        let (gateway, annotation) = (rows.gateway(port, &link), get_annotation(rows, &link));
        let result =
            gateway.and_then(|gateway| join_vni(builder, gateway, annotation?, &mut uplinks));
        gateways.extend(builder.add_gateway(&port.location.name, result));
    }
    gateways
}

/// A VRF has one BGP instance and one link to a provider. Its first gateway chooses them.
fn join_vni(
    builder: &mut ExposureBuilder<'_>,
    gateway: Gateway,
    (vni, asn): (Vni, Asn),
    uplinks: &mut BTreeMap<Vni, ProviderId>,
) -> Result<Gateway, Reason> {
    let (domain, provider) = (Domain::Routed(vni), gateway.candidate.provider);
    let bgp_config = VrfBgpConfig { asn: Some(asn), ..VrfBgpConfig::default() };
    let first = VniOwner { name: gateway.name.clone(), bgp_config };
    let (_, owner) = builder.providers.vnis.entry(vni).or_insert((domain, first));
    if owner.bgp_config.asn != Some(asn) || *uplinks.entry(vni).or_insert(provider) != provider {
        return Err(Reason::VniTaken { vni, owner: owner.name.clone() });
    }
    Ok(Gateway { domain, ..gateway })
}

/// Of one router's `gateways`, the first that is annotated as the interface `peer` is.
pub fn evpn_gateway_for<'g>(
    rows: RowEvaluator<'_, '_>,
    peer: &Name,
    gateways: &'g [Gateway],
) -> Result<&'g Gateway, Reason> {
    let (vni, asn) = get_annotation(rows, peer)?;
    let owner = rows.builder.providers.vnis.get(&vni);
    let same_as = owner.is_some_and(|(_, owner)| owner.bgp_config.asn == Some(asn));
    let found = gateways.iter().find(|gateway| gateway.domain == Domain::Routed(vni));
    found.filter(|_| same_as).ok_or(Reason::AnnotationMismatch)
}
