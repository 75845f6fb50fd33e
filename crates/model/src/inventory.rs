//! Facts about the whole cloud that no reconcile needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;

use crate::name::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FloatingIp {
    pub address: IpAddr,
    pub port: Name,
    pub fixed_ip: Option<IpAddr>,
    /// Whether the port is a bound guest's and is down. A VIP's port is never up, and does not count.
    pub is_port_down: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// The ids or host names of the chassis that rows refer to.
    pub chassis_names: BTreeSet<String>,
    pub physnets: BTreeSet<String>,
    /// The subnets of the ports on each network that has a localnet port, by its switch's name.
    pub subnets: BTreeSet<(Arc<str>, IpNet)>,
    /// The router gateways that no chassis hosts, with their addresses.
    pub unbound_gateways: BTreeMap<Name, Vec<IpNet>>,
}

/// A row of the Southbound database's `Chassis` table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChassisRecord {
    pub id: String,
    pub hostname: String,
    pub bridge_mappings: Option<String>,
    pub tunnel_addresses: Vec<IpAddr>,
}
