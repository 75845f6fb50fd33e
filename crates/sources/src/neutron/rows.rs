//! What rows of the Northbound and the Southbound database have in common.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use ipnet::IpNet;
use model::{exposure::Reason, name::Name, net::VlanProtocol};
use ovsdb::{Datum, RowChange, Table, patch};

use super::values::{Addressing, require_parsed};
use crate::{
    store,
    store::{Found, IndexEntries, Key, Row},
};

/// Whether the database has its one global row, which a database that was just created lacks.
#[derive(Default)]
pub struct GlobalRow {
    /// A restore replaces the row in one transaction, in which the new one may come first.
    count: u32,
}

impl GlobalRow {
    /// Asks for a column that never changes, so that heartbeats in the others are not even sent.
    pub const fn table(name: &'static str) -> Table {
        Table { name, columns: &["ipsec"] }
    }

    pub fn apply(&mut self, change: RowChange<'_>) -> bool {
        let existed = self.exists();
        self.count = match change {
            RowChange::Insert(_) => self.count.saturating_add(1),
            RowChange::Modify(_) => self.count,
            RowChange::Delete => self.count.saturating_sub(1),
        };
        self.exists() != existed
    }

    pub fn exists(&self) -> bool {
        self.count > 0
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum PortType {
    #[default]
    Vm,
    Virtual,
    External,
    Localnet,
    /// Either end of the link between a switch and a router.
    RouterLink,
    ChassisRedirect,
    Other,
}

impl PortType {
    pub fn parse(text: &str) -> Self {
        match text {
            "" => Self::Vm,
            "virtual" => Self::Virtual,
            "external" => Self::External,
            "localnet" => Self::Localnet,
            "router" | "patch" | "l3gateway" => Self::RouterLink,
            "chassisredirect" => Self::ChassisRedirect,
            _ => Self::Other,
        }
    }

    /// Whether its own addresses are ever exposed.
    pub fn is_guest(self) -> bool {
        matches!(self, Self::Vm | Self::Virtual)
    }
}

/// The values of `neutron:device_owner` that matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    RouterGateway,
}

impl Owner {
    pub fn parse(text: &str) -> Option<Self> {
        (text == "network:router_gateway").then_some(Self::RouterGateway)
    }
}

/// Applies a listed `neutron:is_ext_gw`, which tells a router's gateways from its interfaces.
pub fn update_gateway_marker(marker: &mut Option<bool>, listed: &str) {
    let value = match listed {
        "True" => Some(true),
        "False" => Some(false),
        _ => None,
    };
    patch::entry(marker, value);
}

/// Returns the index key for the gateways of `router`.
pub fn get_router_gateways_index(router: Key) -> Key {
    Key::of(("gateways of router", router))
}

/// Edits fields that take memory only while one of them is set.
pub fn edit_boxed<T: Default + PartialEq>(boxed: &mut Option<Box<T>>, edit: impl FnOnce(&mut T)) {
    let mut fields = boxed.take().map(|fields| *fields).unwrap_or_default();
    edit(&mut fields);
    *boxed = (fields != T::default()).then(|| Box::new(fields));
}

pub fn port_named<'a, R: Row>(
    ports: &'a store::Table<R>,
    name: &Name,
) -> Result<Found<'a, R>, Reason> {
    let found = ports.named(name).next();
    found.ok_or_else(|| Reason::MissingPort { port: name.clone() })
}

/// Neutron's id for a port, which OVN prefixes in the names of a router's ports.
pub fn port_id(name: &Name) -> Name {
    let id = name.strip_prefix("cr-lrp-").or_else(|| name.strip_prefix("lrp-"));
    id.map_or_else(|| name.clone(), Name::from)
}

/// Returns the index key for the localnet ports.
pub fn localnets() -> Key {
    Key::of(("localnets", ()))
}

/// Returns the index key for the subports of the trunk `parent`.
pub fn subports(parent: &Name) -> Key {
    Key::of(parent)
}

/// Returns the index key for the subnets of the router gateways on `network`.
pub fn gateway_subnets(network: Key) -> Key {
    Key::of(("gateway subnets", network))
}

/// Indexes a port's IPv6 subnets by `network`, and all subnets of a gateway port by
/// [`gateway_subnets`].
pub fn index_subnets(
    network: Key,
    addressing: &Addressing,
    (kind, owner): (PortType, Option<Owner>),
    index_entries: &mut IndexEntries,
) {
    let Ok(cidrs) = addressing.cidrs() else {
        return;
    };
    for cidr in cidrs.iter() {
        if owner == Some(Owner::RouterGateway) {
            index_entries.subnets.push((gateway_subnets(network), cidr.trunc()));
        }
        if let IpNet::V6(address) = cidr {
            if kind == PortType::RouterLink && owner != Some(Owner::RouterGateway) {
                index_entries.subnets.push((get_interface_subnets_index(network), cidr.trunc()));
            }
            if address.prefix_len() == 64
                && addressing.list_macs().any(|mac| mac.is_slaac_source_of(address.addr()))
            {
                index_entries.subnets.push((get_slaac_subnets_index(network), cidr.trunc()));
            }
            index_entries.subnets.push((network, cidr.trunc()));
        }
    }
}

/// A load balancer's `vips`: by the text of each key, its address and the text of its backends.
#[derive(Clone, Default, PartialEq)]
pub struct Vips(BTreeMap<Key, (Option<IpAddr>, Key)>);

impl Vips {
    pub fn update(&mut self, listed: &Datum<'_>) {
        for (vip, backends) in listed.pairs() {
            let with_port = || vip.parse().ok().map(|socket: SocketAddr| socket.ip());
            let address = vip.parse().ok().or_else(with_port);
            patch::map(&mut self.0, Key::text(vip), (address, Key::text(backends)));
        }
    }

    /// The addresses that parse.
    pub fn valid_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.0.values().filter_map(|&(address, _)| address)
    }

    pub fn has_malformed_element(&self) -> bool {
        self.0.values().any(|(address, _)| address.is_none())
    }

    /// Fails if it has keys, and none parses.
    pub fn addresses(&self) -> Result<BTreeSet<IpAddr>, Reason> {
        let addresses = BTreeSet::from_iter(self.valid_addresses());
        require_parsed((!addresses.is_empty() || self.0.is_empty()).then_some(addresses), "vips")
    }
}

/// Applies a listed `options:ethtype` of a localnet port. OVN has two spellings of 802.1ad.
pub fn update_vlan_protocol(protocol: &mut Option<(Key, VlanProtocol)>, listed: &str) {
    let value = if matches!(listed, "802.11ad" | "802.1ad") {
        VlanProtocol::Dot1ad
    } else {
        VlanProtocol::Dot1q
    };
    patch::entry(protocol, Some((Key::text(listed), value)));
}

/// Returns the index key for the IPv6 subnets of `network` on which an OVN router has an interface.
pub fn get_interface_subnets_index(network: Key) -> Key {
    Key::of(("interface subnets", network))
}

/// Returns the index key for the subnets of `network` in which a port has a SLAAC address.
pub fn get_slaac_subnets_index(network: Key) -> Key {
    Key::of(("SLAAC subnets", network))
}

/// Returns the index key for the gateways of an HA chassis group.
pub fn get_group_gateways_index(group: Key) -> Key {
    Key::of(("gateways of group", group))
}
