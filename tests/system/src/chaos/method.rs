//! The ways of exposing that a run can put to the test.

use anyhow::{Result, bail};
use lab::{Agent, Driver};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Underlay,
    Ovn,
    Vrf,
    L2vni,
    Dynamic,
    /// That of the Southbound EVPN driver.
    RouterVrf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Domain {
    Underlay,
    Routed(u32),
    Bridged(u32),
}

impl Method {
    /// `name` is a value of `exposing_method`.
    pub fn of(agent: &Agent, name: &str) -> Result<Self> {
        Ok(match (agent.driver, name) {
            (Driver::Evpn, "underlay") => Self::RouterVrf,
            (_, "underlay") => Self::Underlay,
            (Driver::Northbound, "ovn") => Self::Ovn,
            (Driver::Northbound, "vrf") => Self::Vrf,
            (Driver::Northbound, "l2vni") => Self::L2vni,
            (Driver::Northbound, "dynamic") => Self::Dynamic,
            (driver, _) => bail!("{} has no method {name}", driver.name()),
        })
    }

    pub fn is_evpn(self) -> bool {
        !matches!(self, Self::Underlay | Self::Ovn)
    }

    /// That of the provider network with this number, or of the router on it.
    pub fn domain(self, network: u8) -> Domain {
        let own = 100 + u32::from(network);
        match (self, network) {
            (Self::Underlay | Self::Ovn, _) | (Self::Dynamic, 0) => Domain::Underlay,
            (Self::L2vni, _) | (Self::Dynamic, 2) => Domain::Bridged(own),
            (Self::RouterVrf, _) | (Self::Vrf, 2) => Domain::Routed(own),
            (Self::Vrf | Self::Dynamic, _) => Domain::Routed(100),
        }
    }

    /// How many of the first networks stay. They have the anchors and the gateways.
    pub fn lasting_networks(self) -> usize {
        if self == Self::Dynamic { 3 } else { 2 }
    }
}
