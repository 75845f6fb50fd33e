//! How routers appear among the port bindings.
//!
//! Neutron's port `<id>` is the switch's end of a link, and `lrp-<id>` the router's. If the link is
//! a gateway there is also `cr-lrp-<id>`, which is bound to the node that hosts it. A gateway
//! router has no such port: it is bound whole, and `neutron:is_ext_gw` marks its gateway's `lrp-<id>`.

use model::{exposure::Reason, name::Name};

use super::binding::{
    Binding, PortLocation, ROUTER_END, all_gateways, gateway_of, get_network_links_index,
    hosted_by, ports_of,
};
use crate::{
    Southbound,
    neutron::rows::{PortType, get_group_gateways_index},
    resolve::{localnet::Localnet, tenants::Interface},
    store::{Found, Key, Table},
};

/// Returns whether a router has a gateway on the network of `localnet`, or on another segment of it.
pub fn is_external(ports: &Table<Binding>, localnet: &Localnet<'_>) -> bool {
    let networks = localnet.segment_of.iter().chain([&localnet.network]);
    let mut indexes = networks.copied().map(get_network_links_index);
    indexes.any(|index| ports.has_match(index, |link| is_gateway_link(ports, &link.location.name)))
}

/// Returns the port that says where the gateway with the switch's end `link` is hosted.
pub fn find_gateway<'a>(ports: &'a Table<Binding>, link: &Name) -> Option<&'a Binding> {
    ports.find(gateway_of(link)).map(|port| port.row).min_by_key(|port| &port.location.name)
}

pub fn gateways(ports: &Table<Binding>) -> impl Iterator<Item = Found<'_, Binding>> {
    ports.find(all_gateways())
}

/// Returns the gateways that are bound to `chassis` or may fail over to it, sorted by name.
pub fn list_candidate_gateways(db: &Southbound, chassis: Key) -> Vec<&Binding> {
    let groups = db.ha_chassis.find(chassis).filter_map(|it| it.parent());
    let indexes = groups.map(get_group_gateways_index).chain([hosted_by(chassis)]);
    let mut ports = Vec::from_iter(indexes.flat_map(|it| db.ports.find(it)));
    ports.sort_unstable_by_key(|it| (&it.row.location.name, it.uuid()));
    ports.dedup_by_key(|it| it.uuid());
    ports.into_iter().map(|it| it.row).collect()
}

pub fn is_gateway_link(ports: &Table<Binding>, link: &Name) -> bool {
    find_gateway(ports, link).is_some()
}

/// A router's links to its tenant networks: the router's end, and the name of the switch's.
pub fn interface_ports(
    ports: &Table<Binding>,
    router: Key,
) -> impl Iterator<Item = (&Binding, &Name)> {
    let links = ports.find(ports_of(router));
    links.filter_map(|port| Some((port.row, interface_peer(ports, port.row)?)))
}

/// If `port` is the router's end of a link to a tenant network, the name of the switch's.
pub fn interface_peer<'a>(ports: &Table<Binding>, port: &'a Binding) -> Option<&'a Name> {
    let optional = port.get_optional_columns().filter(|_| port.kind == PortType::RouterLink)?;
    let id = port.location.name.strip_prefix(ROUTER_END)?;
    // Old releases of OVN do not name a gateway's redirect port in its options.
    let is_gateway = optional.gateway_marker != Some(false)
        && (optional.redirect_port.is_some() || is_gateway_link(ports, &id.into()));
    optional
        .peer
        .as_ref()
        .filter(|_| !is_gateway && (port.is_on_gateway_router || port.chassis.is_none()))
}

pub fn interfaces(
    port: &Binding,
    peer: &PortLocation,
    switch_name: Option<&str>,
) -> Result<Vec<Interface>, Reason> {
    let cidrs = port.addressing.addresses()?.into_iter().map(|address| address.cidr);
    Ok(Interface::each_of(
        &port.location.name,
        cidrs,
        peer.datapath()?,
        switch_name,
        &peer.attachment,
    ))
}
