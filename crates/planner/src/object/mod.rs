//! The things that a node holds. Desired and observed objects share these types.

mod flow;
mod link;
mod neighbor;
mod port;
mod precedence;
mod route;
mod row;
mod rule;
mod sysctl;

use std::{fmt, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use model::net::{Address, LinkName, TableId};

pub(crate) use self::flow::format_address_match;
pub use self::{
    flow::{Endpoint, Flow},
    link::{Alias, Link, LinkKind},
    neighbor::{FdbEntry, Neighbor, Proxy},
    port::Port,
    precedence::Precedence,
    route::{Route, RouteKind, TableName},
    row::{ColumnType, Columns, Row, RowKind},
    rule::{Isolation, Rule, RuleForm},
    sysctl::{Sysctl, SysctlKey},
};

/// The protocol number on what we create where the Python agent's own has no mark of its origin.
pub const OUR_PROTOCOL: u8 = 179;

/// One resource on the node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::From, derive_more::Display)]
pub enum Object {
    TableName(TableName),
    Link(Link),
    Port(Port),
    Sysctl(Sysctl),
    Address(Address),
    Flow(Flow),
    Route(Route),
    Neighbor(Neighbor),
    Proxy(Proxy),
    FdbEntry(FdbEntry),
    Rule(Rule),
    Isolation(Isolation),
    /// Shared, because it is large and rare.
    Row(Arc<Row>),
}

/// The identity of an object in the kernel or Open vSwitch. Two objects with one key conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    TableName(TableName),
    Link(LinkName),
    Port(LinkName),
    Sysctl(Sysctl),
    Address(LinkName, IpAddr),
    Flow(LinkName, u8, u16, &'a str),
    Route(TableId, IpNet, u32),
    Neighbor(LinkName, IpAddr),
    Proxy(LinkName, IpAddr),
    FdbEntry(FdbEntry),
    Rule(TableId, IpNet, RuleForm),
    Isolation(Isolation),
    Row(RowKind, &'a str),
}

impl Object {
    pub fn key(&self) -> Key<'_> {
        match self {
            Self::TableName(line) => Key::TableName(*line),
            Self::Link(link) => Key::Link(link.name),
            Self::Port(port) => Key::Port(port.name),
            Self::Sysctl(sysctl) => Key::Sysctl(*sysctl),
            Self::Address(address) => Key::Address(address.link, address.cidr.addr()),
            Self::Flow(flow) => Key::Flow(flow.bridge, flow.table, flow.priority, &flow.matching),
            Self::Route(route) => Key::Route(route.table, route.to, route.get_base_metric()),
            Self::Neighbor(entry) => Key::Neighbor(entry.link, entry.address),
            Self::Proxy(entry) => Key::Proxy(entry.link, entry.address),
            Self::FdbEntry(entry) => Key::FdbEntry(*entry),
            Self::Rule(rule) => Key::Rule(rule.table, rule.to.trunc(), rule.form),
            Self::Isolation(rule) => Key::Isolation(*rule),
            Self::Row(row) => Key::Row(row.kind, &row.name),
        }
    }

    /// Whether this observed object does the job of `desired`, which has the same key. Whatever
    /// the kernel or another writer fills in differently without effect causes no rewrite.
    pub fn satisfies(&self, desired: &Self) -> bool {
        match (self, desired) {
            (Self::Link(link), Self::Link(desired)) => link.satisfies(desired),
            (Self::Flow(flow), Self::Flow(desired)) => flow.satisfies(desired),
            (Self::Route(route), Self::Route(desired)) => route.satisfies(desired),
            (Self::Port(port), Self::Port(desired)) => port.satisfies(desired),
            (Self::Row(row), Self::Row(desired)) => row.satisfies(desired),
            (Self::Rule(_), Self::Rule(_)) => true,
            (Self::Address(address), Self::Address(desired)) => address.cidr == desired.cidr,
            _ => self == desired,
        }
    }

    /// Returns `None` for a kind of object that has no metric.
    pub fn get_precedence(&self) -> Option<Precedence> {
        match self {
            Self::Route(Route { metric, .. }) | Self::Address(Address { metric, .. }) => {
                Some(Precedence::from_metric(*metric))
            }
            _ => None,
        }
    }

    /// The link with which the kernel deletes this object.
    pub fn link(&self) -> Option<LinkName> {
        match self {
            Self::Sysctl(Sysctl { link, .. })
            | Self::FdbEntry(FdbEntry { link, .. })
            | Self::Address(Address { link, .. })
            | Self::Neighbor(Neighbor { link, .. })
            | Self::Proxy(Proxy { link, .. }) => Some(*link),
            Self::Route(route) => route.link,
            Self::TableName(_)
            | Self::Link(_)
            | Self::Port(_)
            | Self::Flow(_)
            | Self::Rule(_)
            | Self::Isolation(_)
            | Self::Row(_) => None,
        }
    }
}

/// One write to the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add(Object),
    /// Alters in place the owned object that has this one's key.
    Update(Object),
    /// Removes an object exactly as it was observed.
    Remove(Object),
}

impl Change {
    pub fn object(&self) -> &Object {
        match self {
            Self::Add(object) | Self::Update(object) | Self::Remove(object) => object,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(object) => write!(f, "add {object}"),
            Self::Update(object) => write!(f, "update {object}"),
            Self::Remove(object) => write!(f, "remove {object}"),
        }
    }
}

/// Returns the links that `object` depends on, unless the kernel made it along with them.
pub(crate) fn list_carriers(object: &Object) -> impl Iterator<Item = LinkName> + use<> {
    let carriers = match *object {
        Object::Address(address) => {
            let automatic =
                matches!(address.cidr, ipnet::IpNet::V6(net) if net.addr().is_unicast_link_local());
            [(!automatic).then_some(address.link), None]
        }
        Object::Route(route) if route.protocol != Route::KERNEL => [route.link, None],
        Object::Link(link) => match link.kind {
            LinkKind::Vlan { parent, .. } => [link.master, Some(parent)],
            _ => [link.master, None],
        },
        _ => [None, None],
    };
    carriers.into_iter().flatten()
}
