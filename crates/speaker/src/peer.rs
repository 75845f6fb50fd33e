//! A BGP peer of the speaker.

use std::{collections::BTreeMap, time::Duration};

use ipnet::IpNet;
use model::{advertisement::Announcement, evpn::Domain};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// An address, or an interface name.
    pub name: String,
    pub hostname: Option<String>,
    pub asn: Option<u64>,
    pub state: String,
    /// Why its session last ended, or does not start.
    pub last_error: Option<String>,
    /// The negotiated one. Zero disables it.
    pub hold_time: Option<Duration>,
    /// `None` unless a BFD session is up.
    pub bfd_detection_time: Option<Duration>,
    /// For each activated family, the number of prefixes sent.
    pub prefixes_sent: BTreeMap<AddressFamily, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum AddressFamily {
    #[strum(serialize = "ipv4")]
    Ipv4,
    #[strum(serialize = "ipv6")]
    Ipv6,
    #[strum(serialize = "evpn")]
    Evpn,
}

impl Peer {
    pub fn is_established(&self) -> bool {
        self.state == "Established"
    }
}

impl AddressFamily {
    pub fn of(announcement: Announcement) -> Self {
        match (announcement.domain, announcement.prefix) {
            (Domain::Underlay, IpNet::V4(_)) => Self::Ipv4,
            (Domain::Underlay, IpNet::V6(_)) => Self::Ipv6,
            _ => Self::Evpn,
        }
    }
}
