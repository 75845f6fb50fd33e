//! From changes to netlink requests.

mod link;

use std::{io, net::IpAddr};

use model::net::{Address, Family, LinkName};
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage as Rtnl,
    address::{AddressAttribute, AddressFlags, AddressHeaderFlags, AddressMessage},
    neighbour::{
        NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
    },
    neighbour_table::{NeighbourTableAttribute, NeighbourTableMessage, NeighbourTableParameter},
    route::{RouteAttribute, RouteMessage},
    rule::{RuleAction, RuleAttribute, RuleMessage},
};
use planner::{
    naming::IPV6_HELPER_PREFIX,
    object::{Change, Isolation, OUR_PROTOCOL, Object, Route, Rule, RuleForm, Sysctl, SysctlKey},
    observed::Observed,
};

pub use self::link::build_tunnel_refresh;
use super::{links::LinkIndexes, socket::Request};

/// Fails rather than overwrite what another program has just put there.
const NEW: u16 = NLM_F_CREATE | NLM_F_EXCL;
const OVERWRITE: u16 = NLM_F_CREATE | NLM_F_REPLACE;

pub fn requests(
    change: &Change,
    links: &LinkIndexes,
    observed: &Observed,
) -> io::Result<Vec<Request>> {
    let creating = if matches!(change, Change::Add(_)) { NEW } else { OVERWRITE };
    let neighbour =
        |message| request(change, message, Rtnl::NewNeighbour, Rtnl::DelNeighbour, OVERWRITE);
    // Not exclusive: the kernel would take a rule with more conditions for the same one.
    let rule = |message| {
        request(change, message, Rtnl::NewRule, Rtnl::DelRule, NLM_F_CREATE | NLM_F_APPEND)
    };
    Ok(vec![match change.object() {
        Object::Link(link) => return link::requests(change, link, links, observed),
        Object::Address(address) => request(
            change,
            address_message(address, links)?,
            Rtnl::NewAddress,
            Rtnl::DelAddress,
            creating,
        ),
        Object::Route(route) => {
            request(change, route_message(route, links)?, Rtnl::NewRoute, Rtnl::DelRoute, creating)
        }
        Object::Rule(steering) => rule(rule_message(steering)),
        Object::Isolation(isolation) => rule(isolation_message(isolation)),
        // The kernel may hold a dynamic entry, which is not observed.
        Object::Neighbor(entry) => {
            let mut message = neighbour_message(entry.link, entry.address, links)?;
            message.attributes.push(NeighbourAttribute::LinkLayerAddress(entry.mac.0.into()));
            neighbour(message)
        }
        Object::Proxy(entry) => {
            let mut message = neighbour_message(entry.link, entry.address, links)?;
            message.header.flags = NeighbourFlags::Proxy;
            message.attributes.push(NeighbourAttribute::Protocol(OUR_PROTOCOL.into()));
            neighbour(message)
        }
        // Static and not sticky, so that the address can move to another node.
        Object::FdbEntry(entry) => {
            let mut message = NeighbourMessage::default();
            message.header.family = AddressFamily::Bridge;
            message.header.ifindex = links.index(entry.link)?;
            (message.header.state, message.header.flags) =
                (NeighbourState::NoArp, NeighbourFlags::Controller);
            message.attributes.push(NeighbourAttribute::LinkLayerAddress(entry.mac.0.into()));
            neighbour(message)
        }
        // Unlike its file, this needs no writable /proc/sys.
        Object::Sysctl(Sysctl { link, family: ip_family, key: SysctlKey::NoProxyDelay }) => {
            let mut message = NeighbourTableMessage::default();
            message.header.family = family(ip_family.default_prefix().addr());
            let parameters = vec![
                NeighbourTableParameter::IfIndex(links.index(*link)?),
                NeighbourTableParameter::ProxyDelay(0),
            ];
            let table = if *ip_family == Family::V4 { "arp_cache" } else { "ndisc_cache" };
            message.attributes = vec![
                NeighbourTableAttribute::Name(table.to_owned()),
                NeighbourTableAttribute::Params(parameters),
            ];
            Request { message: Rtnl::SetNeighbourTable(message), flags: 0 }
        }
        _ => return Err(io::Error::new(io::ErrorKind::Unsupported, "netlink does not carry this")),
    }])
}

fn request<M>(
    change: &Change,
    message: M,
    add: fn(M) -> Rtnl,
    remove: fn(M) -> Rtnl,
    flags: u16,
) -> Request {
    match change {
        Change::Remove(_) => Request { message: remove(message), flags: 0 },
        Change::Add(_) | Change::Update(_) => Request { message: add(message), flags },
    }
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn address_message(address: &Address, links: &LinkIndexes) -> io::Result<AddressMessage> {
    let ip = address.cidr.addr();
    let mut message = AddressMessage::default();
    message.header.family = family(ip);
    message.header.prefix_len = address.cidr.prefix_len();
    message.header.index = links.index(address.link)?;
    if ip.is_ipv6() {
        // Every node has the same helper addresses, and announced ones are meant to be elsewhere.
        message.header.flags = AddressHeaderFlags::NoDad;
    }
    if IPV6_HELPER_PREFIX.contains(&ip) {
        // zebra then makes no connected route, which `redistribute connected` would announce.
        message
            .attributes
            .push(AddressAttribute::Flags(AddressFlags::NoDad | AddressFlags::NoPrefixRoute));
    }
    message.attributes.push(AddressAttribute::Local(ip));
    message
        .attributes
        .extend((address.metric != 0).then_some(AddressAttribute::RoutePriority(address.metric)));
    Ok(message)
}

fn route_message(route: &Route, links: &LinkIndexes) -> io::Result<RouteMessage> {
    let mut message = RouteMessage::default();
    message.header.address_family = family(route.to.addr());
    message.header.destination_prefix_length = route.to.prefix_len();
    message.header.protocol = route.protocol.into();
    message.header.scope = route.scope.into();
    message.header.kind = route.kind.0.into();
    let link = route.link.map(|link| links.index(link)).transpose()?;
    message.attributes = vec![
        RouteAttribute::Table(route.table.0),
        RouteAttribute::Destination(route.to.addr().into()),
        RouteAttribute::Priority(route.metric),
    ];
    message.attributes.extend(link.map(RouteAttribute::Oif));
    message.attributes.extend(route.via.map(|via| RouteAttribute::Gateway(via.into())));
    Ok(message)
}

fn rule_message(rule: &Rule) -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = family(rule.to.addr());
    message.header.dst_len = rule.to.prefix_len();
    message.header.action = RuleAction::ToTable;
    message.attributes = vec![
        RuleAttribute::Priority(Rule::PRIORITY),
        RuleAttribute::Table(rule.table.0),
        match rule.form {
            RuleForm::WholeTable => RuleAttribute::SuppressPrefixLen(0),
            RuleForm::Destination | RuleForm::Other => RuleAttribute::Destination(rule.to.addr()),
        },
    ];
    message
}

fn isolation_message(rule: &Isolation) -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = family(rule.family.default_prefix().addr());
    message.header.action = RuleAction::Unreachable;
    message.attributes = vec![
        RuleAttribute::Priority(Isolation::PRIORITY),
        RuleAttribute::IifName(rule.link.to_string()),
        RuleAttribute::Protocol(OUR_PROTOCOL.into()),
    ];
    message
}

fn neighbour_message(
    link: LinkName,
    address: IpAddr,
    links: &LinkIndexes,
) -> io::Result<NeighbourMessage> {
    let mut message = NeighbourMessage::default();
    message.header.family = family(address);
    message.header.ifindex = links.index(link)?;
    message.header.state = NeighbourState::Permanent;
    message.attributes.push(NeighbourAttribute::Destination(match address {
        IpAddr::V4(address) => NeighbourAddress::Inet(address),
        IpAddr::V6(address) => NeighbourAddress::Inet6(address),
    }));
    Ok(message)
}
