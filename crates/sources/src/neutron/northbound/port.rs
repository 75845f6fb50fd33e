//! `Logical_Switch_Port`, the table that decides how much memory the agent needs.

use model::{exposure::Reason, name::Name, net::VlanProtocol};
use ovsdb::{Column, patch};
use smallvec::SmallVec;

use super::hosts;
use crate::{
    neutron::{
        attachment::{Attachment, Fact},
        rows,
        rows::{Owner, PortType, edit_boxed},
        values,
        values::{Addressing, PortAddresses},
    },
    store::{Found, IndexEntries, Interner, Key, Row, Symbol},
};

#[derive(Clone, Default, PartialEq)]
pub struct Port {
    pub name: Name,
    pub kind: PortType,
    pub up: bool,
    pub addressing: Addressing,
    pub attachment: Attachment,
    owner: Option<Owner>,
    requested_chassis: Option<Symbol>,
    host_id: Option<Symbol>,
    optional: Option<Box<OptionalColumns>>,
}

/// What an ordinary VM's port does not have.
#[derive(Clone, Default, PartialEq)]
struct OptionalColumns {
    trunk_parent: Option<Name>,
    /// Present but empty on a virtual port that no guest has claimed.
    parent_hostname: Option<Symbol>,
    ha_group: Option<Key>,
    physnet: Option<Symbol>,
    tag: Option<i64>,
    tag_request: Option<i64>,
    vlan_protocol: Option<(Key, VlanProtocol)>,
}

/// Where a port's hosts are written down.
pub enum Placement<'a> {
    Hosts(SmallVec<&'a str, 2>),
    TrunkParent(&'a Name),
    HaGroup(Key),
}

/// Returns the index key for the external ports of an HA chassis group.
pub fn external_ports(group: Key) -> Key {
    Key::of(("external ports", group))
}

/// Returns the index key for the ports that are requested on several hosts.
pub fn get_migrating_index() -> Key {
    Key::of(("migrating ports", ()))
}

impl Port {
    pub fn placement(&self) -> Placement<'_> {
        let optional = self.optional.as_deref();
        if let Some(parent) = optional.and_then(|optional| optional.trunk_parent.as_ref()) {
            return Placement::TrunkParent(parent);
        }
        let host = match (self.kind, &self.requested_chassis) {
            // A virtual port keeps a stale `requested-chassis` when its address moves.
            (PortType::Virtual, _) => {
                let claimed = optional.and_then(|optional| optional.parent_hostname.as_deref());
                claimed.or(self.host_id.as_deref())
            }
            (PortType::External, _) => match optional.and_then(|optional| optional.ha_group) {
                Some(group) => return Placement::HaGroup(group),
                None => None,
            },
            (_, Some(list)) => return Placement::Hosts(values::comma_separated(list).collect()),
            (_, None) => self.host_id.as_deref(),
        };
        Placement::Hosts(host.into_iter().filter(|host| !host.is_empty()).collect())
    }

    pub fn physnet(&self) -> Option<&str> {
        self.optional.as_ref()?.physnet.as_deref()
    }

    /// Neutron may write only `tag_request`, which northd copies later. The network is not flat in
    /// between. A request of 0 asks for no particular tag.
    pub fn tag(&self) -> Option<i64> {
        let optional = self.optional.as_ref()?;
        optional.tag.or(optional.tag_request.filter(|&tag| tag != 0))
    }

    pub fn get_vlan_protocol(&self) -> VlanProtocol {
        self.optional.as_ref().and_then(|it| Some(it.vlan_protocol?.1)).unwrap_or_default()
    }

    fn update_option(&mut self, key: &str, listed: &str, interner: &mut Interner) {
        let intern = |text: &str| interner.intern(text);
        match key {
            "requested-chassis" => patch::text(&mut self.requested_chassis, listed, intern),
            "ethtype" => edit_boxed(&mut self.optional, |it| {
                rows::update_vlan_protocol(&mut it.vlan_protocol, listed)
            }),
            "network_name" => edit_boxed(&mut self.optional, |optional| {
                patch::text(&mut optional.physnet, listed, intern)
            }),
            _ => {}
        }
    }

    fn update_external_id(&mut self, key: &str, listed: &str, interner: &mut Interner) {
        let mut intern = |text: &str| interner.intern(text);
        match key {
            "neutron:cidrs" => self.addressing.update_cidrs(listed),
            "neutron:device_owner" => patch::entry(&mut self.owner, Owner::parse(listed)),
            "neutron:host_id" => patch::text(&mut self.host_id, listed, intern),
            "neutron:parent_hostname" => {
                edit_boxed(&mut self.optional, |optional| {
                    patch::entry(&mut optional.parent_hostname, Some(intern(listed)))
                });
            }
            _ => {}
        }
    }
}

impl Row for Port {
    fn update(&mut self, Column { name, value }: &Column<'_>, interner: &mut Interner) {
        match *name {
            "name" => self.name = values::string(value).into(),
            "type" => self.kind = PortType::parse(values::string(value)),
            "addresses" => self.addressing.update_entries(value),
            "up" => self.up = values::boolean(value) == Some(true),
            "tag" => {
                edit_boxed(&mut self.optional, |optional| optional.tag = values::integer(value))
            }
            "tag_request" => edit_boxed(&mut self.optional, |optional| {
                optional.tag_request = values::integer(value)
            }),
            "parent_name" => edit_boxed(&mut self.optional, |optional| {
                optional.trunk_parent = values::optional_string(value).map(Name::from);
            }),
            "ha_chassis_group" => edit_boxed(&mut self.optional, |optional| {
                optional.ha_group = values::reference(value)
            }),
            "options" => {
                value.pairs().for_each(|(key, listed)| self.update_option(key, listed, interner))
            }
            "external_ids" => {
                self.attachment.update(value.pairs(), interner);
                value
                    .pairs()
                    .for_each(|(key, listed)| self.update_external_id(key, listed, interner))
            }
            "dhcpv4_options" => {
                self.attachment.set(Fact::Dhcp4, values::reference(value), interner)
            }
            "dhcpv6_options" => {
                self.attachment.set(Fact::Dhcp6, values::reference(value), interner)
            }
            _ => {}
        }
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }

    fn add_index_entries(&self, switch: Option<Key>, index_entries: &mut IndexEntries) {
        if let Some(switch) = switch {
            rows::index_subnets(switch, &self.addressing, (self.kind, self.owner), index_entries);
            self.attachment.add_index_entries(switch, index_entries);
        }
        match self.kind {
            PortType::Localnet => index_entries.keys.push(rows::localnets()),
            PortType::Vm | PortType::Virtual | PortType::External => match self.placement() {
                Placement::Hosts(names) => {
                    index_entries.keys.extend((names.len() > 1).then(get_migrating_index));
                    index_entries.keys.extend(names.into_iter().flat_map(hosts::keys))
                }
                Placement::TrunkParent(parent) => index_entries.keys.push(rows::subports(parent)),
                Placement::HaGroup(group) => index_entries.keys.push(external_ports(group)),
            },
            _ => {}
        }
    }
}

pub fn check_up(port: &Port) -> Result<(), Reason> {
    port.up.then_some(()).ok_or(Reason::Down)
}

pub fn tenant_port(port: Found<'_, Port>) -> Result<PortAddresses, Reason> {
    check_up(&port)?;
    switch_of(port)?;
    port.addressing.addresses()
}

pub fn switch_of(port: Found<'_, Port>) -> Result<Key, Reason> {
    port.parent().ok_or(Reason::NoSingleOwner { owner: "switch" })
}
