//! The one order in which objects come and go.

use crate::{
    naming::{ProviderVeth, VniLink},
    object::{Link, LinkKind, Object},
    ownership::Ownership,
};

/// Objects are added in this order and removed in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyOrder {
    /// Before the links that it guards can carry a packet.
    Isolation,
    TableName,
    BaseLink,
    StackedLink,
    BridgedLink,
    /// The second end of a pair.
    OuterLink,
    LinkSetting,
    Port,
    /// All of them in one transaction, removals included.
    Row,
    Flow,
    /// First in and last out, because it shows whose table this is.
    DefaultRoute,
    OnLinkRoute,
    /// Inside its route's lifetime, because the route shows whose entry this is.
    Neighbor,
    GatewayRoute,
    Rule,
    AnnouncedAddress,
    /// Withdrawn first: when a link loses its last IPv4 address, the kernel drops its routes
    /// without telling FRR, which would go on announcing them.
    AnnouncedRoute,
    AnnouncedGatewayRoute,
}

impl ApplyOrder {
    pub fn of(object: &Object, ownership: &Ownership) -> Self {
        let announced = ownership.announcement(object).is_some();
        match object {
            Object::Route(route) if announced && route.via.is_some() => Self::AnnouncedGatewayRoute,
            Object::Route(_) if announced => Self::AnnouncedRoute,
            _ if announced => Self::AnnouncedAddress,
            Object::Isolation(_) => Self::Isolation,
            Object::TableName(_) => Self::TableName,
            Object::Link(link) => Self::of_link(link),
            Object::Sysctl(_) | Object::Address(_) => Self::LinkSetting,
            Object::Port(_) => Self::Port,
            Object::Row(_) => Self::Row,
            Object::Flow(_) => Self::Flow,
            Object::Route(route) if route.is_default() => Self::DefaultRoute,
            Object::Route(route) if route.via.is_some() => Self::GatewayRoute,
            Object::Route(_) => Self::OnLinkRoute,
            Object::Neighbor(_) | Object::Proxy(_) | Object::FdbEntry(_) => Self::Neighbor,
            Object::Rule(_) => Self::Rule,
        }
    }

    fn of_link(link: &Link) -> Self {
        let is = |role: VniLink, name| role.vni_of(name).is_some();
        let outer = ProviderVeth::is_outside(link.name) || is(VniLink::VethOutside, link.name);
        match link.kind {
            _ if outer => Self::OuterLink,
            _ if link.master.is_some_and(|it| is(VniLink::Bridge, it)) => Self::BridgedLink,
            LinkKind::Vlan { .. } => Self::StackedLink,
            _ if link.master.is_some() => Self::StackedLink,
            _ => Self::BaseLink,
        }
    }

    pub fn announces(self) -> bool {
        self >= Self::AnnouncedAddress
    }
}
