//! Why something is not exposed.

use std::{fmt, sync::Arc};

use ipnet::IpNet;

use super::Source;
use crate::{evpn::Vni, filter::FilterDenial, name::Name, net::VlanId, problem::Problem};

/// Something that a driver skipped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Skip {
    pub source: Source,
    pub prefix: Option<IpNet>,
    pub reason: Reason,
}

impl Skip {
    pub fn to_problem(&self) -> Problem {
        Problem::new((&self.reason).into(), self)
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prefix {
            Some(prefix) => {
                write!(f, "{prefix} of {} is not exposed: {}", self.source, self.reason)
            }
            None if matches!(self.reason, Reason::MalformedElement { .. }) => {
                write!(f, "{} is only partly exposed: {}", self.source, self.reason)
            }
            None => write!(f, "{} is not exposed: {}", self.source, self.reason),
        }
    }
}

/// Why something is not exposed. Text from the database is shown quoted and escaped.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    thiserror::Error,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
pub enum Reason {
    #[error("its {field} does not parse")]
    #[strum(serialize = "malformed")]
    Malformed { field: &'static str },
    #[error("an element of its {field} does not parse")]
    #[strum(serialize = "malformed_element")]
    MalformedElement { field: &'static str },
    #[error("it is not bound to any node")]
    #[strum(serialize = "unbound")]
    Unbound,
    #[error("it is hosted on {host:?}")]
    #[strum(serialize = "elsewhere")]
    BoundToOtherChassis { host: Name },
    #[error("it is hosted on {host:?}, and this node is called {ours:?}")]
    #[strum(serialize = "near_miss")]
    HostnameMismatch { host: Name, ours: Name },
    #[error("its guest has migrated to {host:?}")]
    #[strum(serialize = "migrated")]
    Migrated { host: Name },
    #[error("its port is down")]
    #[strum(serialize = "down")]
    Down,
    #[error("its router is disabled")]
    #[strum(serialize = "router_disabled")]
    RouterDisabled,
    #[error("its router has no gateway for it on this node")]
    #[strum(serialize = "no_local_gateway")]
    NoLocalGateway,
    #[error("the port {port:?} that it refers to does not exist")]
    #[strum(serialize = "missing_port")]
    MissingPort { port: Name },
    #[error("it does not belong to exactly one {owner}")]
    #[strum(serialize = "no_single_owner")]
    NoSingleOwner { owner: &'static str },
    #[error("it is not on a provider network")]
    #[strum(serialize = "not_on_provider")]
    NotOnProvider,
    #[error("ovn-bridge-mappings has no bridge for its physical network {physnet:?}")]
    #[strum(serialize = "unmapped")]
    Unmapped { physnet: Name },
    #[error("provider_vlan_ranges does not contain its VLAN, {vlan} on {physnet:?}")]
    #[strum(serialize = "tenant_vlan")]
    TenantVlan { physnet: Name, vlan: VlanId },
    /// `known_ranges` are the node's other provider VLANs, which the option must list too.
    #[error(
        "VLAN {vlan} on {physnet:?} may be a tenant's network; if it is a provider, set \
         provider_vlan_ranges = {known_ranges}{}:{vlan}",
        physnet.to_string().escape_debug()
    )]
    #[strum(serialize = "undecided_vlan")]
    UndecidedVlan { physnet: Name, vlan: VlanId, known_ranges: Arc<str> },
    #[error("its router serves it through the gateway {name:?}")]
    #[strum(serialize = "other_gateway")]
    OtherGateway { name: Name },
    #[error("it names no network, and its router's gateways do not tell which one is meant")]
    #[strum(serialize = "unknown_network")]
    UnknownNetwork,
    #[error("its network already leaves this node through {localnet:?}")]
    #[strum(serialize = "other_localnet")]
    OtherLocalnet { localnet: Name },
    #[error("it is not a unicast address or range that can be routed")]
    #[strum(serialize = "not_unicast")]
    NotUnicast,
    #[error("only global IPv6 tenant networks are exposed")]
    #[strum(serialize = "not_global_ipv6")]
    NotGlobalIpv6,
    #[error("its address scope is not in address_scopes")]
    #[strum(serialize = "out_of_scope")]
    OutOfScope,
    #[error("its address scope differs from its gateway's")]
    #[strum(serialize = "scope_mismatch")]
    ScopeMismatch,
    #[error("its router applies SNAT to it")]
    #[strum(serialize = "behind_snat")]
    BehindSnat,
    #[error("its router's gateway has no usable address of that family")]
    #[strum(serialize = "no_next_hop")]
    NoNextHop,
    #[error("it would capture traffic for {protected}, which this node depends on")]
    #[strum(serialize = "protected")]
    Protected { protected: IpNet },
    #[error("it overlaps {subnet} of a provider network")]
    #[strum(serialize = "overlaps_provider")]
    OverlapsProvider { subnet: IpNet },
    #[error("it conflicts with {winner}")]
    #[strum(serialize = "conflict")]
    Conflict { winner: Source },
    #[error(transparent)]
    #[strum(serialize = "filtered")]
    Filtered(#[from] FilterDenial),
    #[error("its router's gateway is held back: {0}")]
    #[strum(serialize = "gateway_filtered")]
    GatewayFiltered(FilterDenial),
    #[error("it has no neutron_bgpvpn annotation")]
    #[strum(serialize = "not_annotated")]
    NotAnnotated,
    #[error("its neutron_bgpvpn:type is {vpn_type}, which this exposing_method does not serve")]
    #[strum(serialize = "other_method")]
    OtherMethod { vpn_type: &'static str },
    #[error("its annotation lacks neutron_bgpvpn:{key}")]
    #[strum(serialize = "annotation_lacks")]
    AnnotationLacks { key: &'static str },
    #[error("its neutron_bgpvpn:{key} must be {expected}")]
    #[strum(serialize = "bad_annotation")]
    BadAnnotation { key: &'static str, expected: &'static str },
    #[error("its neutron_bgpvpn:vni or neutron_bgpvpn:as differs from its gateway's")]
    #[strum(serialize = "annotation_mismatch")]
    AnnotationMismatch,
    #[error("it cannot share VNI {vni} with {owner:?}")]
    #[strum(serialize = "vni_taken")]
    VniTaken { vni: Vni, owner: Name },
    #[error("its router's gateway is on a bridged network, which carries no routes")]
    #[strum(serialize = "bridged")]
    Bridged,

    // Only `explain` produces the following.
    #[error("its router's gateway {name:?} is not exposed here: {reason}")]
    #[strum(serialize = "gateway")]
    Gateway { name: Name, reason: Box<Reason> },
    #[error("its router has no gateway")]
    #[strum(serialize = "no_gateway")]
    NoGateway,
    #[error("no router is attached to it")]
    #[strum(serialize = "no_router")]
    NoRouter,
    #[error("this node does not expose tenant networks")]
    #[strum(serialize = "tenants_not_exposed")]
    TenantsNotExposed,
    #[error("the EVPN driver exposes only the ports of tenant networks")]
    #[strum(serialize = "only_tenant_ports")]
    OnlyTenantPorts,
    #[error("ports of its type are never exposed")]
    #[strum(serialize = "no_guest")]
    UnsupportedPortType,
    #[error("it has no address to expose")]
    #[strum(serialize = "no_address")]
    NoAddress,
    #[error("no VIP port holds the address")]
    #[strum(serialize = "no_vip_port")]
    NoVipPort,
}

impl Reason {
    /// Returns the chassis that hosts the row or its gateway, if that is the reason.
    pub fn find_chassis(&self) -> Option<&Name> {
        match self {
            Self::BoundToOtherChassis { host }
            | Self::HostnameMismatch { host, .. }
            | Self::Migrated { host } => Some(host),
            Self::Gateway { reason, .. } => reason.find_chassis(),
            _ => None,
        }
    }

    /// Returns whether it is logged as a warning. A stopped VM or a filtered prefix is not.
    pub fn is_fault(&self) -> bool {
        matches!(
            self,
            Self::Malformed { .. }
                | Self::MalformedElement { .. }
                | Self::HostnameMismatch { .. }
                | Self::NoSingleOwner { .. }
                | Self::Unmapped { .. }
                | Self::UnknownNetwork
                | Self::Protected { .. }
                | Self::OverlapsProvider { .. }
                | Self::Conflict { .. }
                | Self::AnnotationLacks { .. }
                | Self::BadAnnotation { .. }
                | Self::AnnotationMismatch
                | Self::VniTaken { .. }
        )
    }

    /// Whether it only says that something is not this node's to expose directly.
    pub fn is_foreign(&self) -> bool {
        matches!(
            self,
            Self::Unbound
                | Self::BoundToOtherChassis { .. }
                | Self::NotOnProvider
                | Self::OtherGateway { .. }
        )
    }
}
