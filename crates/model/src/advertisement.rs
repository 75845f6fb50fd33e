//! What the BGP speaker is to announce.

use std::fmt;

use ipnet::IpNet;

use crate::{evpn::Domain, net::Mac};

/// The identity of a route: a prefix in a routing domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Announcement {
    pub domain: Domain,
    pub prefix: IpNet,
}

impl Announcement {
    pub fn new(domain: Domain, prefix: impl Into<IpNet>) -> Self {
        Self { domain, prefix: prefix.into() }
    }
}

impl fmt::Display for Announcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.domain {
            Domain::Underlay => write!(f, "{}", self.prefix),
            domain => write!(f, "{} in {domain}", self.prefix),
        }
    }
}

/// A route as the planner gives it to the speaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advertisement {
    pub announcement: Announcement,
    pub attributes: Attributes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// The MAC address of an EVPN type 2 route.
    pub mac: Option<Mac>,
}

impl Advertisement {
    pub fn new(domain: Domain, prefix: impl Into<IpNet>) -> Self {
        Self { announcement: Announcement::new(domain, prefix), attributes: Attributes::default() }
    }
}

pub type Advertisements = std::collections::BTreeMap<Announcement, Attributes>;

/// The difference that one reconcile made. A withdrawn route has no attributes.
pub type AdvertisementChanges = Vec<(Announcement, Option<Attributes>)>;

pub fn apply_changes(advertisements: &mut Advertisements, changes: &AdvertisementChanges) {
    for &(announcement, attributes) in changes {
        match attributes {
            Some(attributes) => advertisements.insert(announcement, attributes),
            None => advertisements.remove(&announcement),
        };
    }
}
