//! The identity and the mappings of this node, as a driver's input.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use crate::{
    name::Name,
    net::{Address, LinkName, VlanId},
};

/// By bridge and VLAN.
pub type RetainedAddresses = BTreeMap<(LinkName, VlanId), BTreeSet<IpAddr>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chassis {
    /// Open vSwitch's `system-id`.
    pub id: String,
    pub hostname: String,
    /// One per physical network, in the order of `ovn-bridge-mappings`.
    pub mappings: Vec<Mapping>,
    pub protected: Protected,
    /// The only addresses that may be exposed on undecided VLANs. See [`planner::retention`].
    pub retained: RetainedAddresses,
    /// By the far chassis's id. It is empty where no OVN runs, as in an offline plan.
    pub tunnels: Arc<BTreeMap<String, TunnelState>>,
    /// The migrating ports that have an interface here, each with whether OVN has installed its flows.
    pub migrating_ports: BTreeMap<Name, bool>,
}

/// The state of a tunnel's BFD session. Of several tunnels to one chassis, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TunnelState {
    Unmonitored,
    Down,
    Up,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The position in `ovn-bridge-mappings`, from 1. Helper addresses are derived from it.
    pub index: u16,
    pub physnet: String,
    pub bridge: LinkName,
}

/// Addresses whose traffic no row may capture: the node would cut itself off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Protected {
    /// The node's own addresses, each with the length of its connected subnet.
    pub own: Vec<Address>,
    /// OVSDB servers, BGP peers and tunnel endpoints. There is one for each node of the cloud.
    pub peers: BTreeSet<IpAddr>,
    /// The next hops of the main table.
    pub gateways: BTreeSet<IpAddr>,
}
