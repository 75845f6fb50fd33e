//! The options that decide what a node holds.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use crate::{
    filter::Filter,
    method::Method,
    net::{Asn, LinkName, TableId},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub method: Method,
    pub tenants: TenantSettings,
    pub filter: Filter,
    /// The destinations that the guest filter lets through.
    pub guest_allowed_prefixes: Vec<IpNet>,
    /// The clients towards which the health checks look up a route.
    pub return_path_addresses: Vec<IpAddr>,
    /// How long a prefix that has come to this node outranks the routes of other nodes.
    pub takeover_duration: std::time::Duration,
    pub bgp: BgpSettings,
    pub evpn: EvpnSettings,
    pub local_ovn: LocalOvnSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TenantSettings {
    pub exposure: TenantExposure,
    pub advertisement: TenantAdvertisement,
    pub require_snat_disabled: bool,
    /// Neutron's address scope ids. Empty means no filter.
    pub address_scopes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TenantExposure {
    #[default]
    Off,
    GlobalIpv6,
    All,
}

/// How a tenant network is announced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TenantAdvertisement {
    #[default]
    Host,
    Subnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BgpSettings {
    pub asn: Asn,
    /// When unset, that of FRR's default instance.
    pub router_id: Option<Ipv4Addr>,
    /// The dummy link whose addresses FRR announces.
    pub nic: LinkName,
    pub vrf: LinkName,
    pub vrf_table: TableId,
    pub layout: Layout,
    /// The table whose routes FRR announces in the compact layout.
    pub announcement_table: TableId,
}

/// Which kernel objects steer and announce an address in the underlay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Layout {
    /// A rule each, and an address on a dummy link in a VRF.
    Classic,
    /// One rule for all, and a route each in a table that only FRR reads.
    Compact,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EvpnSettings {
    pub local_ip: Option<IpAddr>,
    pub nic: Option<LinkName>,
    pub udp_port: u16,
    pub delete_vrf_on_disconnect: bool,
}

/// The node's own OVN, for [`Method::Ovn`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalOvnSettings {
    pub external_nics: Vec<LinkName>,
    pub peer_ips: Vec<IpAddr>,
    pub provider_prefixes: Vec<IpNet>,
    pub chassis: String,
}

impl Layout {
    pub fn other(self) -> Self {
        match self {
            Self::Classic => Self::Compact,
            Self::Compact => Self::Classic,
        }
    }
}

/// The layouts in use. While a node passes from one to the other, it has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    One(Layout),
    Both,
}

impl Layouts {
    pub fn has(self, layout: Layout) -> bool {
        self != Self::One(layout.other())
    }
}
