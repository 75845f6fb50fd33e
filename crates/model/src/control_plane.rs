//! The servers and peers that the node's own daemons talk to. No guest may capture or reach them.

use std::{collections::BTreeSet, net::IpAddr};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControlPlane {
    pub database_addresses: BTreeSet<IpAddr>,
    /// The TCP ports of all known OVSDB remotes.
    pub database_ports: BTreeSet<u16>,
    /// `None` until the BGP speaker has answered once.
    pub bgp: Option<BgpAddresses>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BgpAddresses {
    pub peers: BTreeSet<IpAddr>,
    /// The router id, and the source addresses of the sessions.
    pub local: BTreeSet<IpAddr>,
}

impl ControlPlane {
    pub fn list_bgp_peers(&self) -> impl Iterator<Item = IpAddr> {
        self.bgp.iter().flat_map(|bgp| &bgp.peers).copied()
    }
}
