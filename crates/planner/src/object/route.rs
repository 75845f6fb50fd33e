//! Routes, and the names of their tables.

use std::{fmt, net::IpAddr};

use derive_more::Display;
use ipnet::IpNet;
use model::net::{Family, LinkName, TableId};

use super::{OUR_PROTOCOL, Precedence};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub table: TableId,
    pub to: IpNet,
    pub metric: u32,
    pub kind: RouteKind,
    /// Absent from a route with several next hops.
    pub link: Option<LinkName>,
    pub via: Option<IpAddr>,
    pub protocol: u8,
    /// Kept because the kernel compares it when it looks for the route to delete.
    pub scope: u8,
}

/// The kernel's route type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteKind(pub u8);

impl RouteKind {
    pub const UNICAST: Self = Self(1);
    pub const BLACKHOLE: Self = Self(6);
    pub const UNREACHABLE: Self = Self(7);
}

impl Route {
    /// The protocol of what `ip route add` and the Python agent write.
    pub const BOOT: u8 = 3;
    /// The protocol of what the kernel derives from addresses.
    pub const KERNEL: u8 = 2;
    /// FRR cannot match a route's protocol, so this is how it tells [markers](Self::marker).
    pub const MARKER_METRIC: u32 = 179;
    /// FRR reads it as distance 255, so any route that it learns wins.
    const LAST_RESORT_METRIC: u32 = 4_278_198_272;
    const SCOPE_UNIVERSE: u8 = 0;
    const SCOPE_LINK: u8 = 253;

    /// A route as the kernel reports it after `ip route add TO [via VIA] dev LINK table TABLE`.
    pub fn new(table: TableId, to: IpNet, link: LinkName, via: Option<IpAddr>) -> Self {
        let (metric, scope) = match (Family::of(to.addr()), via) {
            (Family::V4, None) => (0, Self::SCOPE_LINK),
            (Family::V4, Some(_)) => (0, Self::SCOPE_UNIVERSE),
            (Family::V6, _) => (1024, Self::SCOPE_UNIVERSE),
        };
        let (kind, protocol) = (RouteKind::UNICAST, Self::BOOT);
        Self { table, to, metric, kind, link: Some(link), via, protocol, scope }
    }

    /// A route that carries no packet and is there for FRR to announce.
    pub fn marker(table: TableId, to: IpNet) -> Self {
        Self {
            table,
            to,
            metric: Self::MARKER_METRIC,
            kind: RouteKind::BLACKHOLE,
            link: None,
            via: None,
            protocol: OUR_PROTOCOL,
            scope: Self::SCOPE_UNIVERSE,
        }
    }

    /// What ends a lookup that finds nothing else in a VRF's table.
    pub fn last_resort(table: TableId, family: Family) -> Self {
        Self {
            metric: Self::LAST_RESORT_METRIC,
            kind: RouteKind::UNREACHABLE,
            protocol: Self::BOOT,
            ..Self::marker(table, family.default_prefix())
        }
    }

    /// Returns the metric that it would have with the normal precedence, by which it is identified.
    pub fn get_base_metric(&self) -> u32 {
        match (Precedence::from_metric(self.metric), self.protocol, self.link) {
            (Precedence::Normal, ..) => self.metric,
            (_, OUR_PROTOCOL, _) => Self::MARKER_METRIC,
            (_, Self::BOOT, Some(link)) => Self::new(self.table, self.to, link, self.via).metric,
            _ => self.metric,
        }
    }

    pub fn is_last_resort(&self) -> bool {
        *self == Self::last_resort(self.table, Family::of(self.to.addr()))
    }

    pub fn is_default(&self) -> bool {
        self.to.prefix_len() == 0
    }

    pub(super) fn satisfies(&self, desired: &Self) -> bool {
        (self.kind, self.link, self.via) == (desired.kind, desired.link, desired.via)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            RouteKind::BLACKHOLE => "blackhole ",
            RouteKind::UNREACHABLE => "unreachable ",
            _ => "",
        };
        write!(f, "route {kind}{}", self.to)?;
        if let Some(via) = self.via {
            write!(f, " via {via}")?;
        }
        if let Some(link) = self.link {
            write!(f, " dev {link}")?;
        }
        write!(f, " table {}", self.table)
    }
}

/// A line of iproute2's `rt_tables`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("rt_tables line \"{table} {name}\"")]
pub struct TableName {
    pub table: TableId,
    pub name: LinkName,
}
