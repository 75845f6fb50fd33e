use std::net::IpAddr;

use derive_more::Display;
use model::net::{LinkName, Mac};

/// A permanent neighbour entry. Dynamic ones are the kernel's and are not observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("neighbour {address} lladdr {mac} dev {link}")]
pub struct Neighbor {
    pub link: LinkName,
    pub address: IpAddr,
    pub mac: Mac,
}

/// An NDP proxy entry. Guests use their subnet's first address as their router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("proxy neighbour {address} dev {link}")]
pub struct Proxy {
    pub link: LinkName,
    pub address: IpAddr,
    /// Whether it has [our protocol](super::OUR_PROTOCOL), which shows that it is ours even when
    /// the database has forgotten its subnet.
    pub marked: bool,
}

/// A static entry of a bridge, which says that a MAC address is behind one of its ports. That is
/// a provider's veth on a Linux bridge, or else the own link of an Open vSwitch bridge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("forwarding entry {mac} dev {link}")]
pub struct FdbEntry {
    pub link: LinkName,
    pub mac: Mac,
}
