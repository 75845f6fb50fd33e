//! EVPN's vocabulary: routing domains, and what Neutron says about each.

use std::{
    collections::BTreeSet,
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use derive_more::Display;
use ipnet::Ipv6Net;

use crate::net::{Asn, TableId};

/// A VXLAN network identifier that can also number its VRF's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct Vni(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[error("a VNI is 1 to 16777215, except 253 to 255, which number the kernel's own tables")]
pub struct ParseVniError;

impl Vni {
    pub fn new(number: u32) -> Result<Self, ParseVniError> {
        let usable = number < 1 << 24 && !TableId(number).is_reserved();
        usable.then_some(Self(number)).ok_or(ParseVniError)
    }

    pub fn get(self) -> u32 {
        self.0
    }

    pub fn table(self) -> TableId {
        TableId(self.0)
    }
}

impl FromStr for Vni {
    type Err = ParseVniError;

    fn from_str(text: &str) -> Result<Self, ParseVniError> {
        Self::new(text.parse().map_err(|_| ParseVniError)?)
    }
}

/// Where an address means one thing. Exposures conflict only inside one domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Domain {
    #[default]
    Underlay,
    /// A VRF, announced with type-5 routes.
    Routed(Vni),
    /// A broadcast domain, announced with type-2 routes.
    Bridged(Vni),
}

impl Domain {
    pub fn vni(self) -> Option<Vni> {
        match self {
            Self::Underlay => None,
            Self::Routed(vni) | Self::Bridged(vni) => Some(vni),
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vni() {
            None => f.write_str("underlay"),
            Some(vni) => write!(f, "VNI {vni}"),
        }
    }
}

/// A route target or a route distinguisher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum VpnIdentifier {
    #[display("{_0}:{_1}")]
    ShortAs(u16, u32),
    #[display("{_0}:{_1}")]
    LongAs(u32, u16),
    #[display("{_0}:{_1}")]
    Address(Ipv4Addr, u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[error(
    "a route target or distinguisher is an AS or IPv4 address, a colon and a number, in 48 bits"
)]
pub struct ParseVpnIdentifierError;

impl FromStr for VpnIdentifier {
    type Err = ParseVpnIdentifierError;

    fn from_str(text: &str) -> Result<Self, ParseVpnIdentifierError> {
        let (owner, number) = text.split_once(':').ok_or(ParseVpnIdentifierError)?;
        let tag = if let Ok(asn) = owner.parse() {
            number.parse().map(|number| Self::ShortAs(asn, number))
        } else if let Ok(asn) = owner.parse() {
            number.parse().map(|number| Self::LongAs(asn, number))
        } else {
            let address = owner.parse().map_err(|_| ParseVpnIdentifierError)?;
            number.parse().map(|number| Self::Address(address, number))
        };
        tag.map_err(|_| ParseVpnIdentifierError)
    }
}

/// The AS, RD and RTs of one VNI. The agent or the speaker chooses those that are unset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VrfBgpConfig {
    pub asn: Option<Asn>,
    pub distinguisher: Option<VpnIdentifier>,
    pub import: BTreeSet<VpnIdentifier>,
    pub export: BTreeSet<VpnIdentifier>,
}

/// The DHCP options of a provider's subnets, which the node follows as the guests' router.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dhcp {
    pub routers: BTreeSet<Ipv4Addr>,
    /// By prefix.
    pub ra_prefixes: Vec<RaPrefix>,
}

/// One IPv6 subnet in router advertisements.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RaPrefix {
    /// Without host bits.
    pub prefix: Ipv6Net,
    /// Whether guests derive their own addresses.
    pub stateless: bool,
    pub name_servers: BTreeSet<Ipv6Addr>,
}
