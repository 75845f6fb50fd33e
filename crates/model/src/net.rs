//! Validated network values. Only these reach netlink, sysctl paths, `ovs-ofctl` and FRR.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn default_prefix(self) -> IpNet {
        match self {
            Self::V4 => IpNet::V4(Default::default()),
            Self::V6 => IpNet::V6(Default::default()),
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "ipv4",
            Self::V6 => "ipv6",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mac(pub [u8; 6]);

#[derive(Debug, thiserror::Error)]
#[error("not a MAC address")]
pub struct ParseMacError;

impl FromStr for Mac {
    type Err = ParseMacError;

    fn from_str(text: &str) -> Result<Self, ParseMacError> {
        let mut groups = text.split(':');
        let mut octets = [0; 6];
        for octet in &mut octets {
            let group = groups.next().filter(|group| group.len() <= 2 && !group.starts_with('+'));
            *octet =
                u8::from_str_radix(group.ok_or(ParseMacError)?, 16).map_err(|_| ParseMacError)?;
        }
        groups.next().map_or(Ok(Self(octets)), |_| Err(ParseMacError))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

/// A network interface's name that is one plain word in a path, a command line and FRR's grammar.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkName([u8; Self::MAX_LEN]);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a link name is a letter, digit or '_', then at most 14 of those or of '-', '.' and '+'")]
pub struct ParseLinkNameError;

impl LinkName {
    pub const MAX_LEN: usize = 15;
    /// What stands for every link in a sysctl's path. No link can have this name.
    pub const ALL: Self = Self(*b"all\0\0\0\0\0\0\0\0\0\0\0\0");

    pub fn as_str(&self) -> &str {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap_or(Self::MAX_LEN);
        str::from_utf8(&self.0[..len]).unwrap_or_default()
    }
}

impl FromStr for LinkName {
    type Err = ParseLinkNameError;

    fn from_str(text: &str) -> Result<Self, ParseLinkNameError> {
        let wordy = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let plain = text.starts_with(wordy) && text.chars().all(|c| wordy(c) || "-.+".contains(c));
        let mut bytes = [0; Self::MAX_LEN];
        let room = bytes.get_mut(..text.len()).filter(|_| plain).ok_or(ParseLinkNameError)?;
        room.copy_from_slice(text.as_bytes());
        Ok(Self(bytes))
    }
}

impl fmt::Display for LinkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for LinkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VlanId(u16);

impl VlanId {
    /// 802.1Q reserves 0 and 4095.
    pub fn new(id: i64) -> Option<Self> {
        u16::try_from(id).ok().filter(|id| (1..4095).contains(id)).map(Self)
    }

    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for VlanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number of a kernel routing table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub u32);

impl TableId {
    /// Whether this is `unspec`, `default`, `main` or `local`.
    pub fn is_reserved(self) -> bool {
        matches!(self.0, 0 | 253..=255)
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A BGP autonomous system number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Asn(u32);

#[derive(Debug, thiserror::Error)]
#[error("an AS number is 1 to 4294967295, or two 16-bit numbers joined by a dot")]
pub struct ParseAsnError;

impl FromStr for Asn {
    type Err = ParseAsnError;

    fn from_str(text: &str) -> Result<Self, ParseAsnError> {
        let half = |text: &str| text.parse::<u16>().ok().map(u32::from);
        let number = match text.split_once('.') {
            Some((high, low)) => half(high).zip(half(low)).map(|(high, low)| high << 16 | low),
            None => text.parse().ok(),
        };
        number.filter(|&number| number != 0).map(Self).ok_or(ParseAsnError)
    }
}

impl fmt::Display for Asn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b.addr()) || b.contains(&a.addr())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("address {cidr} dev {link}")]
pub struct Address {
    pub link: LinkName,
    pub cidr: IpNet,
    /// The metric of its connected route, or 0 for the default.
    pub metric: u32,
}

impl Address {
    pub fn new(link: LinkName, cidr: IpNet) -> Self {
        Self { link, cidr, metric: 0 }
    }

    pub fn is_host(&self) -> bool {
        self.cidr.prefix_len() == self.cidr.max_prefix_len()
    }
}

/// The bridge's name is cut so that any VLAN id fits behind it.
pub fn format_vlan_link_name(bridge: LinkName, id: VlanId) -> LinkName {
    // A valid name's first ten characters, a dot and four digits are always a valid name.
    format!("{bridge:.10}.{id}").parse().unwrap_or(bridge)
}

/// The EtherType of a network's VLAN tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum VlanProtocol {
    #[default]
    Dot1q,
    Dot1ad,
}

pub const DEFAULT_MTU: u32 = 1500;

impl Mac {
    /// Returns whether SLAAC derives `address` from this MAC address (modified EUI-64).
    pub fn is_slaac_source_of(self, address: std::net::Ipv6Addr) -> bool {
        let [a, b, c, d, e, f] = self.0;
        address.octets()[8..] == [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
    }
}
