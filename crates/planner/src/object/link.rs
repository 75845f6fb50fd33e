//! Links, and what is set on them.

use std::{fmt, net::IpAddr};

use model::net::{DEFAULT_MTU, LinkName, Mac, TableId, VlanId, VlanProtocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub name: LinkName,
    pub kind: LinkKind,
    pub master: Option<LinkName>,
    pub up: bool,
    pub alias: Alias,
    pub mac: Option<Mac>,
    /// `None` in a desired link leaves it as it is.
    pub mtu: Option<u32>,
    /// As a bridge's port, it neither learns addresses nor floods requests for known neighbours.
    pub suppressing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkKind {
    Vrf {
        table: TableId,
    },
    Dummy,
    Vlan {
        parent: LinkName,
        id: VlanId,
        protocol: VlanProtocol,
    },
    Bridge,
    Vxlan {
        id: u32,
        local: Option<IpAddr>,
        port: u16,
        learning: bool,
    },
    Veth {
        peer: LinkName,
    },
    /// A kind that we never create, such as an Open vSwitch bridge's.
    Other,
}

impl LinkKind {
    /// As `ip link add` takes it.
    pub fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::Vrf { .. } => "vrf",
            Self::Dummy => "dummy",
            Self::Vlan { .. } => "vlan",
            Self::Bridge => "bridge",
            Self::Vxlan { .. } => "vxlan",
            Self::Veth { .. } => "veth",
            Self::Other => return None,
        })
    }
}

/// A link's description. Ours marks it as owned even after a flap has flushed its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alias {
    None,
    Ours,
    /// On `bgp_vrf` and `bgp_nic`, which stay ours when those options change.
    Underlay,
    Foreign,
}

impl Alias {
    pub const OURS: &str = "ovn-bgp-agent";
    pub const UNDERLAY: &str = "ovn-bgp-agent-underlay";

    /// Returns `None` unless it is one of our marks.
    pub fn get_text(self) -> Option<&'static str> {
        match self {
            Self::Ours => Some(Self::OURS),
            Self::Underlay => Some(Self::UNDERLAY),
            Self::None | Self::Foreign => None,
        }
    }
}

impl Link {
    pub fn new(name: LinkName, kind: LinkKind) -> Self {
        Self {
            name,
            kind,
            master: None,
            up: true,
            alias: Alias::None,
            mac: None,
            mtu: None,
            suppressing: false,
        }
    }

    /// One that carries our mark.
    pub fn ours(name: LinkName, kind: LinkKind, master: Option<LinkName>) -> Self {
        Self { master, alias: Alias::Ours, ..Self::new(name, kind) }
    }

    /// Whether this link can become `desired` without being deleted.
    pub fn fits(&self, desired: &Self) -> bool {
        // FRR does not restore the routes over a VNI's bridge that returns to its VRF.
        let strayed = self.kind == LinkKind::Bridge
            && self.alias == Alias::Ours
            && self.master != desired.master;
        self.kind == desired.kind && !strayed
    }

    pub(crate) fn satisfies(&self, desired: &Self) -> bool {
        self.fits(desired) && *self == self.with_updates(desired)
    }

    /// This link with what `desired` asks for. The rest stays as its owner set it.
    pub fn with_updates(&self, desired: &Self) -> Self {
        Self {
            up: desired.up,
            master: desired.master.or(self.master),
            mac: desired.mac.or(self.mac),
            mtu: desired.mtu.or(self.mtu),
            suppressing: desired.suppressing || self.suppressing,
            alias: if self.alias == Alias::None { desired.alias } else { self.alias },
            ..*self
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "link {}", self.name)?;
        match self.kind {
            LinkKind::Vrf { table } => write!(f, " type vrf table {table}")?,
            LinkKind::Dummy => write!(f, " type dummy")?,
            LinkKind::Vlan { parent, id, protocol } => {
                let protocol =
                    if protocol == VlanProtocol::Dot1ad { "protocol 802.1ad " } else { "" };
                write!(f, " on {parent} type vlan {protocol}id {id}")?
            }
            LinkKind::Bridge => write!(f, " type bridge")?,
            LinkKind::Vxlan { id, .. } => write!(f, " type vxlan id {id}")?,
            LinkKind::Veth { peer } => write!(f, " type veth peer {peer}")?,
            LinkKind::Other => {}
        }
        self.mtu
            .iter()
            .filter(|mtu| **mtu != DEFAULT_MTU)
            .try_for_each(|mtu| write!(f, " mtu {mtu}"))?;
        self.master.map_or(Ok(()), |master| write!(f, " master {master}"))
    }
}
