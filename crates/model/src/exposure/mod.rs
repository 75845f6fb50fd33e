//! What a driver finds: the addresses that are reached through this node, and why others are not.
//!
//! Every list is sorted and free of conflicts, so equal rows give equal exposures.

mod reason;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    sync::Arc,
};

use ipnet::{IpNet, Ipv6Net};
use ovsdb::Uuid;

pub use self::reason::{Reason, Skip};
use crate::{
    advertisement::Announcement,
    evpn::{Dhcp, Domain, Vni, VrfBgpConfig},
    filter::UnmatchedEntry,
    name::Name,
    net::{LinkName, Mac, VlanId, VlanProtocol},
    problem::Problem,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exposures {
    /// Every provider on a mapped physical network, in use or not, by localnet port name.
    pub providers: Vec<Provider>,
    /// The localnet ports of the mapped networks that an annotation, the lack of one or a network
    /// list keeps out of `providers`. Their frames must pass the bridge as if there were no agent.
    pub unmanaged_localnets: BTreeSet<Arc<str>>,
    /// The bridges that the underlay answers on, though their flat network is annotated for a VNI.
    /// What its guests send there must not be routed, also while that network is refused.
    pub unrouted_bridges: BTreeSet<LinkName>,
    /// By domain and address.
    pub addresses: Vec<ProviderAddress>,
    /// By domain and prefix.
    pub subnets: Vec<RoutedSubnet>,
    /// By domain and address.
    pub hosts: Vec<RoutedHost>,
    /// The VNIs that have a provider address.
    pub vnis: BTreeMap<Vni, VrfBgpConfig>,
    /// By prefix. Only the stretched-L2 driver finds these, and it finds nothing else.
    pub stretched: Vec<StretchedSubnet>,
    /// What belongs to this node, or nearly does, and is not exposed.
    pub skipped: Vec<Skip>,
    /// By bridge and VLAN id. One with [retained](planner::retention) addresses is in `providers` too.
    pub undecided_vlans: Vec<UndecidedVlan>,
    pub unmatched_entries: Vec<UnmatchedEntry>,
    /// Whether the Southbound database has no chassis with this node's system id.
    pub is_chassis_unknown: bool,
    /// The gateways that are hosted here (true), and those that may come here and have no chassis (false).
    pub gateways: BTreeMap<Name, bool>,
}

impl Exposures {
    /// The row because of which something is announced.
    pub fn find_source(&self, key: Announcement) -> Option<&Source> {
        let stretched = |it: &StretchedSubnet| Announcement::new(Domain::Underlay, it.prefix);
        (self.find_provider_address(key).filter(|it| it.announced).map(|it| &it.source))
            .or_else(|| self.find_host(key).map(|it| &it.source))
            .or_else(|| self.find_subnet(key).map(|it| &it.source))
            .or_else(|| find(&self.stretched, key, stretched).map(|it| &it.source))
    }

    /// The network through which its packets enter OVN.
    pub fn find_provider(&self, key: Announcement) -> Option<&Provider> {
        let routed = || {
            let prefix = self.find_host(key).map_or(key.prefix, |host| host.subnet);
            Some(self.find_subnet(Announcement { prefix, ..key })?.provider)
        };
        let id = self.find_provider_address(key).map(|direct| direct.provider).or_else(routed)?;
        self.providers.get(id.0 as usize)
    }

    /// A tenant's prefix has the claim of its gateway.
    pub fn find_claim(&self, key: Announcement) -> Option<&Claim> {
        let find_gateway = || {
            let prefix = self.find_host(key).map_or(key.prefix, |host| host.subnet);
            self.addresses
                .get(self.find_gateway_index(self.find_subnet(Announcement { prefix, ..key })?)?)
        };
        Some(&self.find_provider_address(key).or_else(find_gateway)?.claim)
    }

    pub fn find_provider_address(&self, key: Announcement) -> Option<&ProviderAddress> {
        find(&self.addresses, key, |it| Announcement::new(it.domain, it.address))
    }

    fn find_host(&self, key: Announcement) -> Option<&RoutedHost> {
        find(&self.hosts, key, |it| Announcement::new(it.domain, it.address))
    }

    fn find_subnet(&self, key: Announcement) -> Option<&RoutedSubnet> {
        find(&self.subnets, key, |it| Announcement::new(it.domain, it.prefix))
    }

    /// The position of a subnet's next hop among the provider addresses.
    pub fn find_gateway_index(&self, subnet: &RoutedSubnet) -> Option<usize> {
        let key = (subnet.domain, subnet.next_hop);
        self.addresses.binary_search_by_key(&key, |direct| (direct.domain, direct.address)).ok()
    }

    /// Returns the index of each provider that is in use on one of the sorted `vlans`.
    pub fn list_providers_on<'a>(
        &self,
        vlans: &'a [UndecidedVlan],
    ) -> impl Iterator<Item = (usize, &'a UndecidedVlan)> {
        let in_use = self.providers.iter().enumerate().filter(|(_, provider)| provider.in_use);
        in_use.filter_map(|(index, provider)| {
            let key = (provider.bridge, provider.vlan?);
            Some((index, &vlans[vlans.binary_search_by_key(&key, |it| (it.bridge, it.id)).ok()?]))
        })
    }

    /// Returns one problem for each undecided VLAN on which addresses are retained.
    pub fn list_pending_decisions(&self) -> impl Iterator<Item = Problem> {
        self.list_providers_on(&self.undecided_vlans).map(|(index, vlan)| {
            let (network, reason) = (&self.providers[index].network, &vlan.reason);
            let message = format!(
                "network {network:?} keeps its announced addresses and gets no new ones: {reason}"
            );
            let remedy = "a value without this VLAN, or `none`, withdraws them";
            Problem::new("vlan_decision_pending", message).with_remedy(remedy)
        })
    }

    /// Returns the skip of each undecided VLAN on which no address is retained.
    pub fn list_undecided_networks(&self) -> impl Iterator<Item = &Skip> {
        self.skipped.iter().filter(|skip| {
            skip.source.kind == SourceKind::Localnet
                && matches!(skip.reason, Reason::UndecidedVlan { .. })
        })
    }

    /// Returns what the operator has to correct in the options that select networks.
    pub fn list_config_errors(&self) -> impl Iterator<Item = Problem> {
        let unmatched = self.unmatched_entries.iter().map(|UnmatchedEntry { option, entry }| {
            let message = format!("{option} entry {entry:?} matches no network in OVN's database");
            let remedy =
                "use the whole id that `openstack network list` shows, or remove the entry";
            Problem::new("unmatched_network_entry", message).with_remedy(remedy)
        });
        self.list_pending_decisions().chain(unmatched)
    }
}

/// A tagged network that nothing shows to be a provider, while `provider_vlan_ranges` is unset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UndecidedVlan {
    pub bridge: LinkName,
    pub id: VlanId,
    pub reason: Reason,
}

/// A position in [`Exposures::providers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderId(pub u32);

/// A network that leaves the node through one of its bridges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// The switch's name.
    pub network: Arc<str>,
    pub attributes: NetworkAttributes,
    pub localnet: Arc<str>,
    /// The localnet port's row, after which EVPN's veth pair is named.
    pub localnet_row: Uuid,
    pub physnet: Arc<str>,
    pub bridge: LinkName,
    pub vlan: Option<VlanId>,
    /// That of all its exposures, except with the Southbound EVPN driver, where each router has one.
    pub domain: Domain,
    /// Only while it is in use. In the underlay it has no routers.
    pub dhcp: Dhcp,
    /// Whether any provider address is on it.
    pub in_use: bool,
    /// The IPv6 subnets of its provider addresses, whose guests need an NDP proxy to get out.
    pub proxied: BTreeSet<Ipv6Net>,
    /// Its IPv6 subnets, on any node. They tell an old proxy entry from a foreign one.
    pub subnets: BTreeSet<Ipv6Net>,
}

/// What the rows say about a provider network, besides where it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NetworkAttributes {
    /// Neutron's name for the network.
    pub name: Option<Arc<str>>,
    /// `None` with the Southbound drivers, whose database lacks it.
    pub mtu: Option<u32>,
    pub vlan_protocol: VlanProtocol,
}

/// An address on a provider network that is entered through this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderAddress {
    pub domain: Domain,
    pub address: IpAddr,
    pub provider: ProviderId,
    pub mac: Option<Mac>,
    /// If not, it is only programmed, for the packets that the fabric still sends here.
    pub announced: bool,
    pub claim: Claim,
    pub source: Source,
}

/// What brings an address to this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Port,
    /// Its port is migrating here. OVN tunnels its packets to the source until that ends.
    MigrationTarget,
    /// It is served wherever the gateway of this name is.
    Gateway(Name),
}

/// A tenant subnet behind a gateway on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutedSubnet {
    pub domain: Domain,
    /// Without host bits.
    pub prefix: IpNet,
    /// The router's own address in it.
    pub interface: IpAddr,
    pub provider: ProviderId,
    /// The gateway's address, which is in [`Exposures::addresses`] on the same provider.
    pub next_hop: IpAddr,
    /// Whether the prefix itself is announced.
    pub announced: bool,
    pub source: Source,
}

/// A tenant address that is announced on its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutedHost {
    pub domain: Domain,
    pub address: IpAddr,
    /// The prefix of its [`RoutedSubnet`].
    pub subnet: IpNet,
    pub source: Source,
}

/// A tenant subnet that is announced with its router's gateway as the next hop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StretchedSubnet {
    /// Without host bits.
    pub prefix: IpNet,
    /// The gateway's address, with the length of its subnet.
    pub gateway: IpNet,
    pub source: Source,
}

/// The row behind an exposure. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub name: Name,
    pub kind: SourceKind,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
pub enum SourceKind {
    #[strum(serialize = "provider_port")]
    ProviderPort,
    #[strum(serialize = "gateway")]
    Gateway,
    #[strum(serialize = "distributed_fip")]
    DistributedFip,
    #[strum(serialize = "centralized_fip")]
    CentralizedFip,
    #[strum(serialize = "load_balancer")]
    LoadBalancer,
    #[strum(serialize = "port_forwarding")]
    PortForwarding,
    #[strum(serialize = "router_interface")]
    RouterInterface,
    #[strum(serialize = "tenant_port")]
    TenantPort,
    #[strum(serialize = "other_port")]
    OtherPort,
    #[strum(serialize = "localnet")]
    Localnet,
    #[strum(serialize = "snat")]
    Snat,
    #[strum(serialize = "dhcp_options")]
    DhcpOptions,
}

impl SourceKind {
    pub fn named(self, name: &Name) -> Source {
        Source { name: name.clone(), kind: self }
    }
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ProviderPort => "provider port",
            Self::Gateway => "router gateway",
            Self::DistributedFip => "distributed floating IP",
            Self::CentralizedFip => "centralized floating IP",
            Self::LoadBalancer => "load balancer",
            Self::PortForwarding => "port forwarding",
            Self::RouterInterface => "router interface",
            Self::TenantPort => "tenant port",
            Self::OtherPort => "port",
            Self::Localnet => "localnet port",
            Self::Snat => "SNAT rule",
            Self::DhcpOptions => "DHCP options",
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name.to_string().escape_debug())
    }
}

impl Provider {
    /// The link through which the kernel reaches this network.
    pub fn link(&self) -> LinkName {
        self.vlan.map_or(self.bridge, |id| crate::net::format_vlan_link_name(self.bridge, id))
    }
}

fn find<T>(sorted: &[T], key: Announcement, get_key: impl Fn(&T) -> Announcement) -> Option<&T> {
    sorted.binary_search_by_key(&key, get_key).ok().map(|at| &sorted[at])
}
