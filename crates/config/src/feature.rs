//! The drivers and exposing methods.

use std::fmt;

use crate::types::{Choice, spelling};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverKind {
    Northbound,
    Southbound,
    Evpn,
    StretchedL2,
}

impl Choice for DriverKind {
    const CHOICES: &[(&str, Self)] = &[
        ("ovn_bgp_driver", Self::Southbound),
        ("nb_ovn_bgp_driver", Self::Northbound),
        ("ovn_stretched_l2_bgp_driver", Self::StretchedL2),
        ("ovn_evpn_driver", Self::Evpn),
    ];
}

impl fmt::Display for DriverKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(spelling(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Underlay,
    Vrf,
    Ovn,
    L2vni,
    Dynamic,
}

impl Choice for Method {
    const CHOICES: &[(&str, Self)] = &[
        ("underlay", Self::Underlay),
        ("vrf", Self::Vrf),
        ("ovn", Self::Ovn),
        ("l2vni", Self::L2vni),
        ("dynamic", Self::Dynamic),
    ];
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(spelling(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    Driver(DriverKind),
    Method(Method),
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Driver(driver) => write!(f, "driver = {driver}"),
            Self::Method(method) => write!(f, "exposing_method = {method}"),
        }
    }
}
