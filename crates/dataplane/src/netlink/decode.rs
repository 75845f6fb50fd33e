//! From the kernel's messages to objects. Dumps and notifications are read alike.
//!
//! Attributes are decoded one by one. One that the library cannot read, from a newer kernel or an
//! exotic foreign object, must not cost us the whole dump.

use std::{io, net::IpAddr};

use ipnet::IpNet;
use model::net::VlanProtocol;
use model::net::{Address, Family, LinkName, Mac, TableId, VlanId};
use netlink_packet_core::{
    DecodeError, NlaBuffer, NlasIterator, Parseable, ParseableParametrized, parse_u32,
};
use netlink_packet_route::{
    AddressFamily,
    address::{AddressAttribute, AddressHeader},
    link::{
        InfoBridgePort, InfoData, InfoKind, InfoPortData, InfoVlan, InfoVrf, InfoVxlan,
        LinkAttribute, LinkFlags, LinkHeader, LinkInfo,
    },
    neighbour::{
        NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourHeader, NeighbourState,
    },
    route::{
        RouteAddress, RouteAttribute, RouteFlags, RouteHeader, RouteLwEncapType,
        RouteNextHopAttribute, RouteVia,
    },
    rule::{RuleAction, RuleAttribute, RuleFlags, RuleHeader},
};
use planner::{
    naming::{ProviderVeth, VniLink},
    object::{
        Alias, FdbEntry, Isolation, Link, LinkKind, Neighbor, OUR_PROTOCOL, Object, Proxy, Route,
        RouteKind, Rule, RuleForm, Sysctl, SysctlKey,
    },
};

use super::links::LinkIndexes;

pub const LINK_HEADER: usize = 16;
pub const ADDRESS_HEADER: usize = 8;
/// Routes, rules and neighbours.
pub const ENTRY_HEADER: usize = 12;
pub const NETCONF_HEADER: usize = 4;

const NETCONFA_IFINDEX: u16 = 1;
const NETCONFA_FORWARDING: u16 = 2;
const NETCONFA_PROXY_NEIGH: u16 = 5;
const NETCONFA_IFINDEX_ALL: u32 = u32::MAX;

/// The kernel's own routes, those from router advertisements, and those of FRR's daemons.
pub fn is_managed_elsewhere(protocol: u8) -> bool {
    matches!(protocol, 2 | 9 | 11 | 42 | 186..=198)
}

pub fn attributes(payload: &[u8], header: usize) -> impl Iterator<Item = NlaBuffer<'_>> {
    NlasIterator::new(payload.get(header..).unwrap_or_default()).into_iter().flatten()
}

fn malformed(error: DecodeError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

fn family(family: AddressFamily) -> Option<Family> {
    match family {
        AddressFamily::Inet => Some(Family::V4),
        AddressFamily::Inet6 => Some(Family::V6),
        _ => None,
    }
}

fn prefix(address: IpAddr, length: u8) -> io::Result<IpNet> {
    IpNet::new(address, length).map_err(io::Error::other)
}

/// A link that still refers to others by index, since a dump may list those later.
pub struct RawLink {
    pub index: u32,
    pub name: Option<LinkName>,
    pub carrier: bool,
    up: bool,
    alias: Alias,
    mac: Option<Mac>,
    mtu: Option<u32>,
    master: Option<u32>,
    parent: Option<u32>,
    info: Vec<LinkInfo>,
}

impl RawLink {
    /// Returns `None` for a Linux bridge's port notification, which is also a link message.
    pub fn decode(payload: &[u8]) -> io::Result<Option<Self>> {
        use libc::{
            IFLA_ADDRESS, IFLA_IFALIAS, IFLA_IFNAME, IFLA_LINK, IFLA_LINKINFO, IFLA_MASTER,
            IFLA_MTU,
        };
        let header = LinkHeader::parse(payload).map_err(malformed)?;
        let mut link = Self {
            index: header.index,
            name: None,
            carrier: header.flags.contains(LinkFlags::LowerUp),
            up: header.flags.contains(LinkFlags::Up),
            alias: Alias::None,
            mac: None,
            mtu: None,
            master: None,
            parent: None,
            info: Vec::new(),
        };
        let desired = [
            IFLA_ADDRESS,
            IFLA_IFALIAS,
            IFLA_IFNAME,
            IFLA_LINK,
            IFLA_LINKINFO,
            IFLA_MASTER,
            IFLA_MTU,
        ];
        for raw in attributes(payload, LINK_HEADER).filter(|raw| desired.contains(&raw.kind_bare()))
        {
            match LinkAttribute::parse_with_param(&raw, header.interface_family) {
                Ok(LinkAttribute::IfName(name)) => link.name = name.parse().ok(),
                Ok(LinkAttribute::IfAlias(alias)) if alias == Alias::OURS => {
                    link.alias = Alias::Ours
                }
                Ok(LinkAttribute::IfAlias(alias)) if alias == Alias::UNDERLAY => {
                    link.alias = Alias::Underlay
                }
                Ok(LinkAttribute::Address(bytes)) => link.mac = bytes.try_into().ok().map(Mac),
                Ok(LinkAttribute::Mtu(mtu)) => link.mtu = Some(mtu),
                Ok(LinkAttribute::Controller(master)) => link.master = Some(master),
                Ok(LinkAttribute::Link(parent)) => link.parent = Some(parent),
                Ok(LinkAttribute::LinkInfo(info)) => link.info = info,
                _ if raw.kind_bare() == IFLA_IFALIAS => link.alias = Alias::Foreign,
                _ => {}
            }
        }
        // No link of ours leads to a database, and a VNI's bridge loses its carrier as it is built.
        link.carrier &= link.alias.get_text().is_none();
        Ok((header.interface_family == AddressFamily::Unspec).then_some(link))
    }

    pub fn resolve(&self, links: &LinkIndexes) -> io::Result<Link> {
        let parent = self.parent.map(|parent| links.name(parent)).transpose()?;
        let kind = self.info.iter().find_map(|info| match info {
            LinkInfo::Kind(InfoKind::Dummy) => Some(LinkKind::Dummy),
            LinkInfo::Kind(InfoKind::Bridge) => Some(LinkKind::Bridge),
            LinkInfo::Kind(InfoKind::Veth) => Some(LinkKind::Veth { peer: parent? }),
            LinkInfo::Data(InfoData::Vxlan(data)) => Some(vxlan(data)),
            LinkInfo::Data(InfoData::Vrf(data)) => data.iter().find_map(|datum| match datum {
                InfoVrf::TableId(table) => Some(LinkKind::Vrf { table: TableId(*table) }),
                _ => None,
            }),
            LinkInfo::Data(InfoData::Vlan(data)) => data.iter().find_map(|datum| match datum {
                InfoVlan::Id(id) => {
                    let is_dot1ad = data.contains(&InfoVlan::Protocol(
                        netlink_packet_route::link::VlanProtocol::Ieee8021Ad,
                    ));
                    let protocol =
                        if is_dot1ad { VlanProtocol::Dot1ad } else { VlanProtocol::Dot1q };
                    Some(LinkKind::Vlan {
                        parent: parent?,
                        id: VlanId::new((*id).into())?,
                        protocol,
                    })
                }
                _ => None,
            }),
            _ => None,
        });
        // Open vSwitch becomes the master of each of its ports, which its database tells better.
        let switched = self.info.iter().any(
            |info| matches!(info, LinkInfo::PortKind(kind) if kind.to_string() == "openvswitch"),
        );
        let master = self.master.filter(|_| !switched);
        Ok(Link {
            name: self.name.map_or_else(|| links.name(self.index), Ok)?,
            kind: kind.unwrap_or(LinkKind::Other),
            master: master.map(|master| links.name(master)).transpose()?,
            up: self.up,
            alias: self.alias,
            mac: self.mac, mtu: self.mtu,
            suppressing: self.info.iter().any(|info| {
                let quiet = [InfoBridgePort::NeighSuppress(true), InfoBridgePort::Learning(false)];
                matches!(info, LinkInfo::PortData(InfoPortData::BridgePort(held)) if quiet.iter().all(|it| held.contains(it)))
            }),
        })
    }
}

fn vxlan(data: &[InfoVxlan]) -> LinkKind {
    let (mut id, mut local, mut port, mut learning) = (0, None, 0, false);
    for datum in data {
        match *datum {
            InfoVxlan::Id(number) => id = number,
            InfoVxlan::Local(address) => local = Some(address.into()),
            InfoVxlan::Local6(address) => local = Some(address.into()),
            InfoVxlan::Port(number) => port = number,
            InfoVxlan::Learning(on) => learning = on,
            _ => {}
        }
    }
    LinkKind::Vxlan { id, local, port, learning }
}

/// `None` for a link-local IPv6 address that is not ours to choose: every guest's tap has one.
pub fn address(payload: &[u8], links: &LinkIndexes) -> io::Result<Option<Address>> {
    let header = AddressHeader::parse(payload).map_err(malformed)?;
    let (mut address, mut metric) = (None, 0);
    for raw in attributes(payload, ADDRESS_HEADER) {
        match AddressAttribute::parse_with_param(&raw, header.family) {
            Ok(AddressAttribute::RoutePriority(priority)) => metric = priority,
            // On a point-to-point link, only this one is the node's own.
            Ok(AddressAttribute::Local(local)) => address = Some(local),
            Ok(AddressAttribute::Address(other)) => address = address.or(Some(other)),
            _ => {}
        }
    }
    let link_local =
        |address: &IpAddr| matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    let link = links.name(header.index)?;
    let Some(address) = address.filter(|it| !link_local(it) || ProviderVeth::is_inside(link))
    else {
        return Ok(None);
    };
    Ok(Some(Address { link, cidr: prefix(address, header.prefix_len)?, metric }))
}

/// The route's table, and the route itself if it could be ours or compete with ours.
pub fn route(payload: &[u8], links: &LinkIndexes) -> io::Result<(TableId, Option<Route>)> {
    let header = RouteHeader::parse(payload).map_err(malformed)?;
    // The header has eight bits for the table.
    let wide = attributes(payload, ENTRY_HEADER).find(|raw| raw.kind_bare() == libc::RTA_TABLE);
    let table =
        TableId(wide.and_then(|raw| parse_u32(raw.value()).ok()).unwrap_or(header.table.into()));
    let plain = header.tos == 0
        && header.source_prefix_length == 0
        && !header.flags.contains(RouteFlags::Cloned);
    let protocol: u8 = header.protocol.into();
    let on_loopback = || {
        let out = attributes(payload, ENTRY_HEADER).find(|raw| raw.kind_bare() == libc::RTA_OIF)?;
        let link = links.known_name(parse_u32(out.value()).ok()?)?;
        VniLink::Loopback.vni_of(link).map(|_| link)
    };
    // The kernel's own routes for an address that is only there to be announced swallow its packets.
    let swallowing = (protocol == Route::KERNEL
        && matches!(header.destination_prefix_length, 32 | 128))
    .then(on_loopback)
    .flatten();
    let relevant =
        plain && !table.is_reserved() && (swallowing.is_some() || !is_managed_elsewhere(protocol));
    let Some(family) = family(header.address_family).filter(|_| relevant) else {
        return Ok((table, None));
    };

    let (mut to, mut via, mut link, mut metric, mut simple) = (None, None, None, 0, true);
    let context = (header.address_family, RouteLwEncapType::None);
    for raw in attributes(payload, ENTRY_HEADER) {
        match RouteAttribute::parse_with_param(&raw, context) {
            Ok(RouteAttribute::Destination(address)) => to = convert_route_address(address),
            Ok(RouteAttribute::Gateway(address)) => via = convert_route_address(address),
            Ok(RouteAttribute::Oif(index)) => link = Some(links.name(index)?),
            Ok(RouteAttribute::Priority(priority)) => metric = priority,
            Ok(RouteAttribute::Via(_) | RouteAttribute::EncapType(_)) => simple = false,
            _ => {}
        }
    }
    let kind = RouteKind(header.kind.into());
    let to = to.unwrap_or(family.default_prefix().addr());
    let route = Route {
        table,
        to: prefix(to, header.destination_prefix_length)?,
        metric,
        kind,
        link: link.filter(|_| simple && kind == RouteKind::UNICAST).or(swallowing),
        via,
        protocol,
        scope: header.scope.into(),
    };
    Ok((table, Some(route)))
}

fn convert_route_address(address: RouteAddress) -> Option<IpAddr> {
    match address {
        RouteAddress::Inet(address) => Some(IpAddr::V4(address)),
        RouteAddress::Inet6(address) => Some(IpAddr::V6(address)),
        _ => None,
    }
}

/// The next hops of a route in the main table.
#[derive(Default)]
pub struct Gateways {
    pub next_hops: Vec<(IpAddr, LinkName)>,
    /// Whether an operator or a DHCP client added the route, and not a routing daemon.
    pub is_static: bool,
}

/// Returns no next hops for a route of any other table.
pub fn decode_gateways(payload: &[u8], links: &LinkIndexes) -> io::Result<Gateways> {
    const RTPROT_DHCP: u8 = 16;
    const RTA_VIA: u16 = 18;
    let header = RouteHeader::parse(payload).map_err(malformed)?;
    if header.table != libc::RT_TABLE_MAIN {
        return Ok(Gateways::default());
    }
    let convert_via = |via| match via {
        RouteVia::Inet(address) => Some(IpAddr::V4(address)),
        RouteVia::Inet6(address) => Some(IpAddr::V6(address)),
        _ => None,
    };
    let (mut gateway, mut link_index, mut next_hops) = (None, 0, Vec::new());
    let kinds = [libc::RTA_GATEWAY, RTA_VIA, libc::RTA_OIF, libc::RTA_MULTIPATH];
    for raw in attributes(payload, ENTRY_HEADER).filter(|raw| kinds.contains(&raw.kind_bare())) {
        let context = (header.address_family, RouteLwEncapType::None);
        match RouteAttribute::parse_with_param(&raw, context) {
            Ok(RouteAttribute::Gateway(address)) => gateway = convert_route_address(address),
            Ok(RouteAttribute::Via(via)) => gateway = convert_via(via),
            Ok(RouteAttribute::Oif(index)) => link_index = index,
            Ok(RouteAttribute::MultiPath(paths)) => {
                next_hops.extend(paths.into_iter().map(|path| {
                    let gateway =
                        path.attributes.into_iter().find_map(|attribute| match attribute {
                            RouteNextHopAttribute::Gateway(address) => {
                                convert_route_address(address)
                            }
                            RouteNextHopAttribute::Via(via) => convert_via(via),
                            _ => None,
                        });
                    (gateway, path.interface_index)
                }))
            }
            _ => {}
        }
    }
    let next_hops = next_hops.into_iter().chain([(gateway, link_index)]);
    let next_hops = next_hops.filter_map(|(it, index)| Some((it?, links.name(index).ok()?)));
    let protocol = u8::from(header.protocol);
    let is_static = matches!(protocol, libc::RTPROT_BOOT | libc::RTPROT_STATIC | RTPROT_DHCP);
    Ok(Gateways { next_hops: next_hops.collect(), is_static })
}

/// The rule's priority and table, and the rule itself if it has one of our priorities.
pub fn rule(payload: &[u8], position: u32) -> io::Result<((u32, TableId), Option<Object>)> {
    let header = RuleHeader::parse(payload).map_err(malformed)?;
    let (mut table, mut to, mut priority) = (TableId(header.table.into()), None, 0);
    let (mut from_link, mut marked, mut whole_table) = (None, false, false);
    let mut selective =
        header.src_len != 0 || header.tos != 0 || header.flags.contains(RuleFlags::Invert);
    for raw in attributes(payload, ENTRY_HEADER) {
        match RuleAttribute::parse(&raw) {
            Ok(RuleAttribute::Destination(address)) => to = Some(address),
            Ok(RuleAttribute::Priority(number)) => priority = number,
            Ok(RuleAttribute::Table(id)) => table = TableId(id),
            Ok(RuleAttribute::IifName(name)) => from_link = Some(name),
            Ok(RuleAttribute::Protocol(protocol)) => marked = u8::from(protocol) == OUR_PROTOCOL,
            Ok(RuleAttribute::SuppressPrefixLen(0)) => whole_table = true,
            Ok(RuleAttribute::SuppressPrefixLen(u32::MAX)) => {}
            _ => selective = true,
        }
    }
    let Some(family) = family(header.family) else { return Ok(((0, table), None)) };
    let to = prefix(to.unwrap_or(family.default_prefix().addr()), header.dst_len)?;
    let rule = match (priority, header.action) {
        (Rule::PRIORITY, action) => {
            let form = match (whole_table, header.dst_len) {
                _ if selective || from_link.is_some() || action != RuleAction::ToTable => {
                    RuleForm::Other
                }
                (false, _) => RuleForm::Destination,
                (true, 0) => RuleForm::WholeTable,
                (true, _) => RuleForm::Other,
            };
            Some(Rule { table, to, form, position }.into())
        }
        (Isolation::PRIORITY, RuleAction::Unreachable) if marked && !selective => {
            from_link.and_then(|name| Some(Isolation { link: name.parse().ok()?, family }.into()))
        }
        _ => None,
    };
    Ok(((priority, table), rule))
}

/// A neighbour, proxy or forwarding entry, and whether it is one that lasts.
pub fn neighbour(payload: &[u8], links: &LinkIndexes) -> io::Result<Option<(Object, bool)>> {
    let header = NeighbourHeader::parse(payload).map_err(malformed)?;
    let (mut address, mut mac, mut marked, mut tagged) = (None, Mac([0; 6]), false, false);
    for raw in attributes(payload, ENTRY_HEADER) {
        match NeighbourAttribute::parse_with_param(&raw, header.family) {
            Ok(NeighbourAttribute::Destination(NeighbourAddress::Inet(v4))) => {
                address = Some(v4.into())
            }
            Ok(NeighbourAttribute::Destination(NeighbourAddress::Inet6(v6))) => {
                address = Some(v6.into())
            }
            Ok(NeighbourAttribute::LinkLayerAddress(bytes)) => {
                mac = bytes.try_into().map_or(mac, Mac)
            }
            Ok(NeighbourAttribute::Vlan(_)) => tagged = true,
            Ok(NeighbourAttribute::Protocol(protocol)) => {
                marked = u8::from(protocol) == OUR_PROTOCOL
            }
            _ => {}
        }
    }
    let link = links.name(header.ifindex)?;
    if header.family == AddressFamily::Bridge {
        // A bridge repeats each entry for its default VLAN.
        let entry = (FdbEntry { link, mac }.into(), header.state == NeighbourState::NoArp);
        return Ok((ProviderVeth::is_inside(link) && !tagged).then_some(entry));
    }
    let Some(address) = address else { return Ok(None) };
    Ok(Some(if header.flags.contains(NeighbourFlags::Proxy) {
        (Proxy { link, address, marked }.into(), true)
    } else {
        (Neighbor { link, address, mac }.into(), header.state == NeighbourState::Permanent)
    }))
}

/// A link's sysctls that the message holds, and whether each is on.
pub fn netconf(payload: &[u8], links: &LinkIndexes) -> impl Iterator<Item = (Sysctl, bool)> {
    let value = |kind| {
        let raw = attributes(payload, NETCONF_HEADER).find(|raw| raw.kind_bare() == kind)?;
        parse_u32(raw.value()).ok()
    };
    let sysctl = |(kind, key)| {
        let link = match value(NETCONFA_IFINDEX)? {
            NETCONFA_IFINDEX_ALL => LinkName::ALL,
            index => links.known_name(index)?,
        };
        Some((Sysctl { link, family: family((*payload.first()?).into())?, key }, value(kind)? != 0))
    };
    [(NETCONFA_PROXY_NEIGH, SysctlKey::Proxy), (NETCONFA_FORWARDING, SysctlKey::Forwarding)]
        .map(sysctl)
        .into_iter()
        .flatten()
}

/// Returns whether the kernel consults a rule of others at `priority` before the agent's. Its own
/// rules for the local table and for VRFs do not count.
pub fn is_earlier_rule(priority: u32) -> bool {
    priority < Rule::PRIORITY && ![0, 1000, Isolation::PRIORITY].contains(&priority)
}

pub fn has_prefix_route(payload: &[u8]) -> bool {
    let flags = attributes(payload, ADDRESS_HEADER).find(|raw| raw.kind_bare() == libc::IFA_FLAGS);
    flags
        .and_then(|raw| parse_u32(raw.value()).ok())
        .is_none_or(|flags| flags & libc::IFA_F_NOPREFIXROUTE == 0)
}
