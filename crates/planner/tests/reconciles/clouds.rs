//! Exposures, by example and at random.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use model::{
    evpn::{Dhcp, Domain},
    exposure::{
        Exposures, Provider, ProviderAddress, ProviderId, RoutedHost, RoutedSubnet, Source,
        SourceKind,
    },
    net::{Mac, VlanId},
};

use proptest::{collection::btree_map, prelude::*};

use crate::model::parse;

pub fn source() -> Source {
    Source { name: "port".into(), kind: SourceKind::ProviderPort }
}

pub fn provider(localnet: &str, bridge: &str, vlan: i64) -> Provider {
    Provider {
        network: localnet.into(),
        localnet: localnet.into(),
        physnet: bridge.into(),
        bridge: parse(bridge),
        vlan: VlanId::new(vlan),
        localnet_row: ovsdb::Uuid([vlan as u8; 16]),
        domain: Domain::Underlay,
        dhcp: Dhcp::default(),
        attributes: Default::default(),
        in_use: false,
        proxied: [].into(),
        subnets: [].into(),
    }
}

pub const FLAT: u32 = 0;
pub const VLAN_100: u32 = 1;

/// The providers of [`Model::new`](crate::model::Model::new).
pub fn providers() -> Vec<Provider> {
    vec![
        provider("provnet-flat", "br-ex", 0),
        provider("provnet-100", "br-ex", 100),
        provider("provnet-200", "br-two", 200),
    ]
}

pub trait Build {
    fn direct(self, address: &str, provider: u32, mac: Option<u8>) -> Self;
    fn subnet(self, prefix: &str, next_hop: &str, announced: bool) -> Self;
    fn host(self, address: &str) -> Self;
}

pub fn cloud(providers: Vec<Provider>) -> Exposures {
    Exposures { providers, ..Exposures::default() }
}

impl Build for Exposures {
    fn direct(mut self, address: &str, provider: u32, mac: Option<u8>) -> Self {
        let (address, network) = (parse(address), &mut self.providers[provider as usize]);
        network.in_use = true;
        if let IpAddr::V6(address) = address {
            network.proxied.insert(ipnet::Ipv6Net::new(address, 64).unwrap().trunc());
        }
        let mac = mac.map(|last| Mac([0xfa, 0x16, 0x3e, 0, 0, last]));
        let domain = network.domain;
        self.addresses.push(ProviderAddress {
            claim: model::exposure::Claim::Port,
            domain,
            address,
            provider: ProviderId(provider),
            mac,
            announced: true,
            source: source(),
        });
        self.addresses.sort_by_key(|direct| (direct.domain, direct.address));
        self
    }

    /// `None` unless its gateway is here.
    fn subnet(mut self, prefix: &str, next_hop: &str, announced: bool) -> Self {
        let (prefix, next_hop): (IpNet, _) = (parse(prefix), parse(next_hop));
        if let Some(&ProviderAddress { domain, provider, .. }) =
            self.addresses.iter().find(|it| it.address == next_hop)
        {
            let (interface, source) = (prefix.addr(), source());
            self.subnets.push(RoutedSubnet {
                domain,
                prefix,
                interface,
                provider,
                next_hop,
                announced,
                source,
            });
            self.subnets.sort_by_key(|subnet| (subnet.domain, subnet.prefix));
        }
        self
    }

    /// `None` unless its subnet is here.
    fn host(mut self, address: &str) -> Self {
        let address = parse(address);
        if let Some(subnet) = self.subnets.iter().find(|subnet| subnet.prefix.contains(&address)) {
            self.hosts.push(RoutedHost {
                domain: subnet.domain,
                address,
                subnet: subnet.prefix,
                source: source(),
            });
            self.hosts.sort_by_key(|host| (host.domain, host.address));
        }
        self
    }
}

/// The choices that make a cloud. They come from a small world, so that two clouds share much.
#[derive(Clone, Debug)]
pub struct Choices {
    pub direct: BTreeMap<(bool, u8), (u32, Option<u8>)>,
    pub subnets: BTreeMap<(bool, u8), (u8, bool)>,
    pub hosts: BTreeMap<(bool, u8), u8>,
    pub networks: usize,
}

pub fn choices() -> impl Strategy<Value = Choices> {
    let host_key = |count| (any::<bool>(), 1..=count);
    let direct = btree_map(host_key(5u8), (0..3u32, proptest::option::of(0..2u8)), 0..9);
    let subnets = btree_map(host_key(2), (1..3u8, any::<bool>()), 0..4);
    (direct, subnets, btree_map(host_key(4), 1..3u8, 0..6), 1..=3usize)
        .prop_map(|(direct, subnets, hosts, networks)| Choices { direct, subnets, hosts, networks })
}

impl Choices {
    /// Gateways and shared objects mostly stay, so that a reconcile over the difference is often enough.
    pub fn partly(&self, other: Self) -> Self {
        let mut after = Self { hosts: other.hosts, ..self.clone() };
        after.direct.retain(|(_, n), _| *n != 5);
        after.direct.extend(other.direct.into_iter().filter(|((_, n), _)| *n > 3));
        after
    }

    pub fn exposures(&self) -> Exposures {
        self.exposures_on(providers())
    }

    pub fn exposures_on(&self, providers: Vec<Provider>) -> Exposures {
        let public = |v6, n| {
            if v6 { format!("2001:db8:1::{n}") } else { format!("203.0.113.{n}") }
        };
        let tenant = |v6, net, n| {
            if v6 { format!("2001:db8:a:{net}::{n}") } else { format!("198.18.{net}.{n}") }
        };
        let mut all = cloud(providers[..self.networks].to_vec());
        for (&(v6, n), &(provider, mac)) in &self.direct {
            all = all.direct(&public(v6, n), provider % self.networks as u32, mac);
        }
        for (&(v6, net), &(gateway, announced)) in &self.subnets {
            let prefix = format!("{}/{}", tenant(v6, net, 0), if v6 { 64 } else { 24 });
            all = all.subnet(&prefix, &public(v6, gateway), announced);
        }
        for (&(v6, n), &net) in &self.hosts {
            all = all.host(&tenant(v6, net, n));
        }
        all
    }
}

pub fn prefixes(all: &Exposures) -> std::collections::BTreeSet<IpNet> {
    let hosts =
        all.addresses.iter().map(|it| it.address).chain(all.hosts.iter().map(|it| it.address));
    let subnets = all.subnets.iter().filter(|subnet| subnet.announced).map(|subnet| subnet.prefix);
    hosts.map(IpNet::from).chain(subnets).collect()
}
