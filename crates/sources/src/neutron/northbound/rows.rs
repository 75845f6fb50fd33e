//! The rows of the smaller tables.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use model::{
    exposure::{Reason, SourceKind},
    name::Name,
    net::Mac,
};
use ovsdb::{Atom, Column, patch};
use smallvec::SmallVec;

use crate::{
    neutron::{
        annotation::Annotation,
        attachment::index_network_name,
        rows::get_group_gateways_index,
        rows::{Vips, gateway_subnets, get_router_gateways_index, update_gateway_marker},
        values::{self, Parsed, PortAddress, PortAddresses, neutron_id, require_parsed},
    },
    store::{IndexEntries, Interner, Key, Row, Symbol},
};

/// Returns the key of a router or a network that is referred to by name.
pub fn id_key(name: &str) -> Key {
    Key::text(neutron_id(name))
}

/// Returns the index key for the gateways on a network, given a key of the network's id or name.
pub fn get_network_gateways_index(network: Key) -> Key {
    Key::of(("gateways on network", network))
}

/// Returns the index key for the rows that name the chassis `id`.
pub fn on_chassis(id: &str) -> Key {
    Key::of(("chassis", id))
}

#[derive(Clone, Default, PartialEq)]
pub struct Switch {
    pub name: Arc<str>,
    pub annotation: Annotation,
    pub network_name: Option<Arc<str>>,
    pub mtu: Option<Parsed<u32>>,
    /// `other_config:broadcast-arps-to-all-routers`. Neutron 25 and later write it, with either
    /// value, on external networks only.
    pub external_marker: Option<Key>,
}

impl Row for Switch {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        if *name == "name" {
            self.name = values::string(value).into();
        }
        for (key, listed) in value.pairs() {
            match (*name, key) {
                ("external_ids", "neutron:network_name") => {
                    patch::text(&mut self.network_name, listed, |name| name.into())
                }
                ("external_ids", "neutron:mtu") => patch::text(&mut self.mtu, listed, |text| {
                    Parsed::new(text, |text| {
                        text.parse().ok().filter(|mtu| (68..=65_485).contains(mtu))
                    })
                }),
                ("external_ids", _) => self.annotation.update(key, listed),
                ("other_config", "broadcast-arps-to-all-routers") => {
                    patch::entry(&mut self.external_marker, Some(Key::text(listed)));
                }
                _ => {}
            }
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_network_name(Key::text(&self.name), index_entries);
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Router {
    pub name: Box<str>,
    pub disabled: bool,
    /// `options:chassis`, which makes it a gateway router: all of it runs on that chassis.
    pub chassis: Option<Symbol>,
}

impl Row for Router {
    fn update(&mut self, Column { name, value }: &Column<'_>, interner: &mut Interner) {
        match *name {
            "name" => self.name = values::string(value).into(),
            "enabled" => self.disabled = values::boolean(value) == Some(false),
            "options" => {
                for (_, listed) in value.pairs().filter(|&(key, _)| key == "chassis") {
                    patch::text(&mut self.chassis, listed, |id| interner.intern(id));
                }
            }
            _ => {}
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_entries.keys.extend(self.chassis.as_deref().map(on_chassis));
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct RouterPort {
    pub name: Name,
    mac: Option<Mac>,
    networks: SmallVec<Parsed<IpNet>, 1>,
    pub hosting_chassis: Option<Symbol>,
    network_name: Option<Parsed<Key>>,
    gateway_marker: Option<bool>,
    gateway_chassis: SmallVec<Key, 1>,
    pub ha_chassis_group: Option<Key>,
}

impl RouterPort {
    /// Older Neutron releases do not mark gateways, but only a gateway is scheduled.
    pub fn is_gateway(&self) -> bool {
        self.gateway_marker.unwrap_or_else(|| self.is_scheduled())
    }

    /// Whether it is a distributed gateway port. It is also one while no chassis hosts it.
    pub fn is_scheduled(&self) -> bool {
        self.hosting_chassis.is_some()
            || self.ha_chassis_group.is_some()
            || !self.gateway_chassis.is_empty()
    }

    pub fn get_malformed_field(&self) -> Option<&'static str> {
        self.networks.iter().any(|cidr| cidr.value.is_none()).then_some("networks")
    }

    /// The [`id_key`] of its network.
    pub fn network(&self) -> Option<Key> {
        self.network_name.as_ref()?.value
    }

    pub fn cidrs(&self) -> impl Iterator<Item = IpNet> {
        self.networks.iter().filter_map(|cidr| cidr.value)
    }

    pub fn addresses(&self) -> Result<PortAddresses, Reason> {
        let mac = Some(require_parsed(self.mac, "mac")?);
        Ok(self.cidrs().map(|cidr| PortAddress { cidr, mac }).collect())
    }
}

impl Row for RouterPort {
    fn update(&mut self, Column { name, value }: &Column<'_>, interner: &mut Interner) {
        match *name {
            "name" => self.name = values::string(value).into(),
            "mac" => self.mac = values::unicast_mac(values::string(value)),
            "gateway_chassis" => {
                for uuid in value.atoms().iter().filter_map(Atom::as_uuid) {
                    patch::toggle(&mut self.gateway_chassis, Key::row(uuid));
                }
            }
            "ha_chassis_group" => self.ha_chassis_group = values::reference(value),
            "networks" => {
                for text in value.atoms().iter().filter_map(Atom::as_str) {
                    patch::toggle(&mut self.networks, Parsed::new(text, values::cidr));
                }
            }
            _ => {}
        }
        for (key, listed) in value.pairs() {
            match (*name, key) {
                ("status", "hosting-chassis") => {
                    patch::text(&mut self.hosting_chassis, listed, |id| interner.intern(id));
                }
                ("external_ids", "neutron:network_name") => {
                    let parse = |text: &str| Parsed::new(text, |name| Some(id_key(name)));
                    patch::text(&mut self.network_name, listed, parse);
                }
                ("external_ids", "neutron:is_ext_gw") => {
                    update_gateway_marker(&mut self.gateway_marker, listed);
                }
                _ => {}
            }
        }
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }

    fn add_index_entries(&self, router: Option<Key>, index_entries: &mut IndexEntries) {
        if !self.is_gateway() {
            return;
        }
        index_entries.keys.extend(self.hosting_chassis.as_deref().map(on_chassis));
        index_entries.keys.extend(router.map(get_router_gateways_index));
        index_entries.keys.extend(self.ha_chassis_group.map(get_group_gateways_index));
        if let Some((network, name)) = self.network().zip(self.network_name.as_ref()) {
            // A segment's switch knows its routed network only by the name's exact text.
            index_entries
                .keys
                .extend([network, name.get_text_key()].map(get_network_gateways_index));
            for subnet in self.cidrs().map(|cidr| cidr.trunc()) {
                index_entries
                    .subnets
                    .extend([(network, subnet), (gateway_subnets(network), subnet)]);
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum NatType {
    FloatingIp,
    Snat,
    #[default]
    Other,
}

#[derive(Clone, Default, PartialEq)]
pub struct Nat {
    kind: NatType,
    /// In these three, `None` is malformed. The MAC may be absent as well.
    pub external_ip: Option<IpAddr>,
    pub logical_ip: Option<IpNet>,
    pub external_mac: Option<Option<Mac>>,
    pub logical_port: Option<Name>,
    pub gateway_port: Option<Key>,
    /// The [`id_key`] of the floating IP's network.
    pub network: Option<Key>,
}

impl Nat {
    /// The port that a distributed floating IP follows. As in OVN, each row decides for itself.
    pub fn followed_port(&self) -> Option<&Name> {
        let distributed = self.kind == NatType::FloatingIp && self.external_mac.is_some();
        self.logical_port.as_ref().filter(|_| distributed)
    }

    pub fn source_kind(&self) -> Option<SourceKind> {
        match (self.kind, self.followed_port()) {
            (NatType::FloatingIp, Some(_)) => Some(SourceKind::DistributedFip),
            (NatType::FloatingIp, None) => Some(SourceKind::CentralizedFip),
            (NatType::Snat, _) => Some(SourceKind::Snat),
            (NatType::Other, _) => None,
        }
    }
}

impl Row for Nat {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        match *name {
            "type" => {
                self.kind = match values::string(value) {
                    "dnat_and_snat" => NatType::FloatingIp,
                    "snat" => NatType::Snat,
                    _ => NatType::Other,
                }
            }
            "external_ip" => self.external_ip = values::string(value).parse().ok(),
            "logical_ip" => self.logical_ip = values::cidr(values::string(value)),
            "external_mac" => {
                self.external_mac = values::optional_string(value).map(values::unicast_mac);
            }
            "gateway_port" => self.gateway_port = values::reference(value),
            "logical_port" => self.logical_port = values::optional_string(value).map(Name::from),
            "external_ids" => {
                for (_, id) in value.pairs().filter(|&(key, _)| key == "neutron:fip_network_id") {
                    patch::text(&mut self.network, id, Key::text);
                }
            }
            _ => {}
        }
    }

    fn name(&self) -> Option<&Name> {
        self.followed_port()
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct LoadBalancer {
    pub name: Name,
    pub vips: Vips,
    /// Comma-separated lists. Octavia writes the first of the routers, port forwarding the second.
    routers: [Option<Box<str>>; 2],
    vip_ports: [Option<Box<str>>; 2],
}

fn items(lists: &[Option<Box<str>>]) -> impl Iterator<Item = &str> {
    lists.iter().flatten().flat_map(|list| values::comma_separated(list))
}

impl LoadBalancer {
    /// The [`id_key`]s of the routers that it names.
    pub fn routers(&self) -> impl Iterator<Item = Key> {
        items(&self.routers).map(id_key)
    }

    pub fn vip_ports(&self) -> impl Iterator<Item = Name> {
        items(&self.vip_ports).map(Name::from)
    }
}

impl Row for LoadBalancer {
    fn update(&mut self, Column { name, value }: &Column<'_>, _: &mut Interner) {
        match *name {
            "name" => self.name = values::string(value).into(),
            "vips" => self.vips.update(value),
            "external_ids" => {
                for (key, listed) in value.pairs() {
                    let list = match key {
                        "lr_ref" => &mut self.routers[0],
                        "neutron:router_name" => &mut self.routers[1],
                        "neutron:vip_port_id" => &mut self.vip_ports[0],
                        "neutron:additional_vip_port_ids" => &mut self.vip_ports[1],
                        _ => continue,
                    };
                    patch::text(list, listed, |text| text.into());
                }
            }
            _ => {}
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_entries.keys.extend(self.routers());
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct HaChassis {
    pub chassis: Option<Symbol>,
    pub priority: i64,
}

impl Row for HaChassis {
    fn update(&mut self, Column { name, value }: &Column<'_>, interner: &mut Interner) {
        match *name {
            "chassis_name" => {
                self.chassis = values::optional_string(value).map(|id| interner.intern(id));
            }
            "priority" => self.priority = values::integer(value).unwrap_or_default(),
            _ => {}
        }
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        index_entries.keys.extend(self.chassis.as_deref().map(on_chassis));
    }
}
