//! `Port_Binding`, the table that decides how much memory the agent needs.

use model::{exposure::Reason, name::Name, net::VlanProtocol};
use ovsdb::{Atom, Column, patch};
use smallvec::SmallVec;

use crate::{
    neutron::{
        annotation::Annotation,
        attachment::{Attachment, index_network_name},
        rows,
        rows::{Owner, PortType, edit_boxed, port_named},
        values,
        values::{Addressing, Parsed, PortAddresses},
    },
    store::{IndexEntries, Interner, Key, Row, Symbol, Table},
};

/// Where a port is. This much is enough for the switch's end of a router port.
#[derive(Clone, Default, PartialEq)]
pub struct PortLocation {
    pub name: Name,
    datapath: Option<Key>,
    pub attachment: Attachment,
}

impl PortLocation {
    pub fn datapath(&self) -> Result<Key, Reason> {
        self.datapath.ok_or(Reason::NoSingleOwner { owner: "datapath" })
    }
}

impl Row for PortLocation {
    fn update(&mut self, Column { name, value }: &Column<'_>, interner: &mut Interner) {
        match *name {
            "logical_port" => self.name = values::string(value).into(),
            "datapath" => self.datapath = values::reference(value),
            "external_ids" => self.attachment.update(value.pairs(), interner),
            _ => {}
        }
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        self.attachment
            .network_name()
            .into_iter()
            .for_each(|name| index_network_name(name, index_entries));
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Binding {
    pub location: PortLocation,
    pub kind: PortType,
    /// Whether its type is `l3gateway`, as on both ends of every link of a gateway router.
    pub is_on_gateway_router: bool,
    /// Old releases of OVN leave `up` unset, which is not down.
    pub down: bool,
    pub chassis: Option<Key>,
    pub requested_chassis: Option<Key>,
    pub addressing: Addressing,
    /// `neutron:port_fip`.
    pub floating_ip: Option<std::net::Ipv4Addr>,
    owner: Option<Owner>,
    /// Set if Nova owns it.
    compute_owner: Option<Key>,
    optional: Option<Box<OptionalColumns>>,
}

/// What the port of an ordinary VM at rest does not have.
#[derive(Clone, Default, PartialEq)]
pub struct OptionalColumns {
    pub trunk_parent: Option<Name>,
    pub additional_chassis: SmallVec<Key, 2>,
    /// The ids of the additional chassis that the guest has been heard on, comma-separated.
    pub activated_on: Option<Symbol>,
    pub ha_chassis_group: Option<Key>,
    pub physnet: Option<Symbol>,
    pub tag: Option<i64>,
    pub vlan_protocol: Option<(Key, VlanProtocol)>,
    pub peer: Option<Name>,
    pub redirect_port: Option<Key>,
    pub gateway_marker: Option<bool>,
    /// The load balancer that `neutron:port_name` names, and the one that `neutron:device_id` does.
    balancers: [Option<Parsed<Key>>; 2],
    annotation: Annotation,
}

/// Returns the index key for the VIP ports of the load balancer `name`.
pub fn get_vip_ports_index(name: &Name) -> Key {
    Key::of(("VIP ports", name))
}

/// Octavia's OVN provider names them `ovn-lb-vip-ID` and `ovn-lb-vip-additional-INDEX-ID`.
fn parse_vip_port_name(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("ovn-lb-vip-")?;
    rest.strip_prefix("additional-").map_or(Some(rest), |rest| Some(rest.split_once('-')?.1))
}

impl Binding {
    /// Returns `neutron:is_ext_gw` of a router's port.
    pub fn get_gateway_marker(&self) -> Option<bool> {
        self.get_optional_columns()?.gateway_marker
    }

    fn update_balancer(&mut self, index: usize, listed: &str, balancer: Option<&str>) {
        let listed =
            balancer.map(|id| Parsed::new(listed, |_| Some(get_vip_ports_index(&id.into()))));
        if listed.is_some() || self.optional.is_some() {
            edit_boxed(&mut self.optional, |optional| {
                patch::entry(&mut optional.balancers[index], listed)
            });
        }
    }
    pub fn get_optional_columns(&self) -> Option<&OptionalColumns> {
        self.optional.as_deref()
    }

    pub fn trunk_parent(&self) -> Option<&Name> {
        self.get_optional_columns()?.trunk_parent.as_ref()
    }

    pub fn may_have_fips(&self) -> bool {
        self.kind.is_guest() || self.kind == PortType::External
    }

    pub fn annotation(&self) -> &Annotation {
        self.get_optional_columns().map_or(Annotation::NONE, |optional| &optional.annotation)
    }

    /// A VIP's port is never plugged into a guest.
    fn may_hold_vip(&self) -> bool {
        let unplugged = self.chassis.is_none() && self.compute_owner.is_none();
        self.kind == PortType::Virtual || (self.kind == PortType::Vm && unplugged)
    }

    fn update_option(&mut self, key: &str, listed: &str, interner: &mut Interner) {
        let intern = |text: &str| interner.intern(text);
        edit_boxed(&mut self.optional, |optional| match key {
            "additional-chassis-activated" => {
                patch::text(&mut optional.activated_on, listed, intern)
            }
            "network_name" => patch::text(&mut optional.physnet, listed, intern),
            "ethtype" => rows::update_vlan_protocol(&mut optional.vlan_protocol, listed),
            "peer" => patch::text(&mut optional.peer, listed, |name| name.into()),
            "chassis-redirect-port" => patch::text(&mut optional.redirect_port, listed, Key::text),
            _ => {}
        });
    }

    fn update_external_id(&mut self, key: &str, listed: &str) {
        match key {
            "neutron:cidrs" => self.addressing.update_cidrs(listed),
            "neutron:device_owner" => {
                patch::entry(&mut self.owner, Owner::parse(listed));
                let compute = listed.starts_with("compute:").then(|| Key::text(listed));
                patch::entry(&mut self.compute_owner, compute);
            }
            "neutron:port_fip" => patch::entry(&mut self.floating_ip, listed.parse().ok()),
            "neutron:port_name" => self.update_balancer(0, listed, parse_vip_port_name(listed)),
            "neutron:device_id" => self.update_balancer(1, listed, listed.strip_prefix("lb-")),
            "neutron:is_ext_gw" => {
                edit_boxed(&mut self.optional, |optional| {
                    rows::update_gateway_marker(&mut optional.gateway_marker, listed)
                });
            }
            _ if Annotation::has_key(key) => {
                edit_boxed(&mut self.optional, |optional| optional.annotation.update(key, listed));
            }
            _ => {}
        }
    }
}

/// The port that says where `port` is bound: its trunk's parent, or itself.
pub fn anchor<'a>(ports: &'a Table<Binding>, port: &'a Binding) -> Result<&'a Binding, Reason> {
    port.trunk_parent().map_or(Ok(port), |parent| Ok(port_named(ports, parent)?.row))
}

pub fn tenant_port(ports: &Table<Binding>, port: &Binding) -> Result<PortAddresses, Reason> {
    if port.kind != PortType::Virtual {
        anchor(ports, port)?.chassis.ok_or(Reason::Unbound)?;
    }
    port.addressing.addresses()
}

impl Row for Binding {
    fn update(&mut self, column: &Column<'_>, interner: &mut Interner) {
        self.location.update(column, interner);
        let value = &column.value;
        match column.name {
            "type" => {
                self.kind = PortType::parse(values::string(value));
                self.is_on_gateway_router = values::string(value) == "l3gateway";
            }
            "up" => self.down = values::boolean(value) == Some(false),
            "chassis" => self.chassis = values::reference(value),
            "requested_chassis" => self.requested_chassis = values::reference(value),
            "mac" => self.addressing.update_entries(value),
            "tag" => {
                edit_boxed(&mut self.optional, |optional| optional.tag = values::integer(value))
            }
            "ha_chassis_group" => {
                edit_boxed(&mut self.optional, |it| it.ha_chassis_group = values::reference(value))
            }
            "parent_port" => edit_boxed(&mut self.optional, |optional| {
                optional.trunk_parent = values::optional_string(value).map(Name::from);
            }),
            "additional_chassis" => edit_boxed(&mut self.optional, |optional| {
                for uuid in value.atoms().iter().filter_map(Atom::as_uuid) {
                    patch::toggle(&mut optional.additional_chassis, Key::row(uuid));
                }
            }),
            "options" => {
                value.pairs().for_each(|(key, listed)| self.update_option(key, listed, interner))
            }
            "external_ids" => {
                value.pairs().for_each(|(key, listed)| self.update_external_id(key, listed))
            }
            _ => {}
        }
    }

    fn name(&self) -> Option<&Name> {
        self.location.name()
    }

    fn add_index_entries(&self, _: Option<Key>, index_entries: &mut IndexEntries) {
        if let Some(parent) = self.trunk_parent() {
            index_entries.keys.push(rows::subports(parent));
        } else {
            let additional = self
                .get_optional_columns()
                .into_iter()
                .flat_map(|optional| &optional.additional_chassis);
            for &chassis in self.chassis.iter().chain(additional) {
                index_entries.keys.push(chassis);
                index_entries.keys.extend(index_bound_port(self, chassis));
            }
        }
        let Ok(datapath) = self.location.datapath() else {
            return;
        };
        add_router_index_entries(self, datapath, index_entries);
        rows::index_subnets(datapath, &self.addressing, (self.kind, self.owner), index_entries);
        self.location.attachment.add_index_entries(datapath, index_entries);
        if self.kind == PortType::Localnet {
            index_entries.keys.push(rows::localnets());
        }
        if self.kind.is_guest() {
            index_entries.keys.push(datapath);
        }
        if self.may_hold_vip() {
            let balancers = self
                .get_optional_columns()
                .into_iter()
                .flat_map(|optional| optional.balancers.iter().flatten());
            index_entries.keys.extend(balancers.filter_map(|balancer| balancer.value));
        }
    }
}

pub const ROUTER_END: &str = "lrp-";
const GATEWAY: &str = "cr-lrp-";

pub fn is_router_port(name: &str) -> bool {
    name.starts_with(ROUTER_END) || name.starts_with(GATEWAY)
}

/// If the port is a gateway, the name of its link's end on the switch.
pub fn gateway_link(port: &Binding) -> Option<Name> {
    let prefix = match (port.kind, port.get_gateway_marker()) {
        (PortType::ChassisRedirect, Some(true) | None) => GATEWAY,
        (PortType::RouterLink, Some(true)) if port.is_on_gateway_router => ROUTER_END,
        _ => return None,
    };
    port.location.name.strip_prefix(prefix).map(Name::from)
}

/// Returns the index key for the switch's ends of the router links on a datapath or a named network.
pub fn get_network_links_index(network: Key) -> Key {
    Key::of(("router links on network", network))
}

pub fn all_gateways() -> Key {
    Key::of(("gateways", ()))
}

pub fn gateway_of(link: &Name) -> Key {
    Key::of(("gateway of", link))
}

pub fn hosted_by(chassis: Key) -> Key {
    Key::of(("gateways on", chassis))
}

pub fn ports_of(router: Key) -> Key {
    Key::of(("router ports", router))
}

fn add_router_index_entries(port: &Binding, datapath: Key, index_entries: &mut IndexEntries) {
    if let Some(link) = gateway_link(port) {
        index_entries.keys.extend([
            all_gateways(),
            gateway_of(&link),
            rows::get_router_gateways_index(datapath),
        ]);
        let group = port.get_optional_columns().and_then(|it| it.ha_chassis_group);
        index_entries.keys.extend(group.map(rows::get_group_gateways_index));
    } else if port.kind == PortType::RouterLink {
        if port.location.name.strip_prefix(ROUTER_END).is_some() {
            index_entries.keys.push(ports_of(datapath));
        } else {
            let networks = port.location.attachment.network_name().into_iter().chain([datapath]);
            index_entries.keys.extend(networks.map(get_network_links_index));
        }
    }
}

/// Returns the index key of a gateway port that is bound to `chassis`.
fn index_bound_port(port: &Binding, chassis: Key) -> Option<Key> {
    gateway_link(port).map(|_| hosted_by(chassis))
}
