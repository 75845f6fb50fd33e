//! What no row may expose. Tenants choose their own CIDRs, and one could name the node's networks.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use model::{
    chassis::Protected,
    evpn::Domain,
    exposure::Reason,
    net::{LinkName, overlap},
};

use crate::store::Key;

const fn v4(a: u8, b: u8, length: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(a, b, 0, 0)), length)
}

const fn v6(a: u16, b: u16, length: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)), length)
}

/// Unspecified, loopback, link-local, multicast, broadcast, and IPv4 embedded in IPv6.
const NOT_UNICAST: [IpNet; 8] = [
    v4(0, 0, 8),
    v4(127, 0, 8),
    v4(169, 254, 16),
    v4(224, 0, 4),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::BROADCAST), 32),
    v6(0, 0, 80),
    v6(0xfe80, 0, 10),
    v6(0xff00, 0, 8),
];

/// Leaves out the protocol assignments, the two documentation ranges and 6to4.
pub fn is_global_ipv6(address: IpAddr) -> bool {
    const SPECIAL: [IpNet; 4] =
        [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
    v6(0x2000, 0, 3).contains(&address) && !SPECIAL.iter().any(|range| range.contains(&address))
}

pub fn check_unicast(prefix: IpNet) -> Result<(), Reason> {
    if NOT_UNICAST.iter().any(|&range| overlap(range, prefix)) {
        return Err(Reason::NotUnicast);
    }
    Ok(())
}

/// A VNI's routes are in a table of their own, which the node's traffic never consults.
pub fn protected_in(domain: Domain, underlay: &Protected) -> &Protected {
    static NOTHING: Protected =
        Protected { own: Vec::new(), peers: BTreeSet::new(), gateways: BTreeSet::new() };
    if domain == Domain::Underlay { underlay } else { &NOTHING }
}

/// For an address on a provider network, which may well share a subnet with the node.
pub fn check_address(address: IpAddr, protected: &Protected) -> Result<(), Reason> {
    if NOT_UNICAST.iter().any(|range| range.contains(&address)) {
        return Err(Reason::NotUnicast);
    }
    if protected.own.iter().any(|own| own.cidr.addr() == address)
        || protected.peers.contains(&address)
    {
        let protected = address.into();
        return Err(Reason::Protected { protected });
    }
    Ok(())
}

/// For an address that the node routes into `link`, ahead of the main table.
pub fn check_routed_address(
    address: IpAddr,
    link: LinkName,
    protected: &Protected,
) -> Result<(), Reason> {
    check_address(address, protected)?;
    let subnet = protected.own.iter().find(|own| own.link != link && own.cidr.contains(&address));
    let gateway = protected.gateways.get(&address).copied().map(IpNet::from);
    match gateway.or(subnet.map(|own| own.cidr.trunc())) {
        Some(protected) => Err(Reason::Protected { protected }),
        None => Ok(()),
    }
}

/// The provider subnets that no tenant subnet may overlap, each with the networks that have it.
#[derive(Default)]
pub struct ProviderSubnets(BTreeMap<Domain, BTreeMap<IpNet, Vec<Key>>>);

impl ProviderSubnets {
    pub fn add(&mut self, domain: Domain, cidr: IpNet, network: Key) {
        let networks = self.0.entry(domain).or_default().entry(cidr.trunc()).or_default();
        if !networks.contains(&network) {
            networks.push(network);
        }
    }

    /// For the subnet `prefix`, without host bits, of the tenant network `network`.
    pub fn check_prefix(
        &self,
        domain: Domain,
        prefix: IpNet,
        network: Key,
        protected: &Protected,
    ) -> Result<(), Reason> {
        let protected = protected_in(domain, protected);
        let own = protected.own.iter().map(|own| own.cidr).find(|&own| overlap(own, prefix));
        let hosts = [&protected.peers, &protected.gateways].into_iter();
        let mut hosts = hosts.flat_map(|it| it.range(prefix.network()..=prefix.broadcast()));
        let captured = own.or(hosts.next().copied().map(IpNet::from));
        if let Some(protected) = captured.or((prefix.prefix_len() == 0).then_some(prefix)) {
            return Err(Reason::Protected { protected });
        }
        check_unicast(prefix)?;
        let foreign = |(_, networks): &(_, &Vec<Key>)| networks.iter().any(|&key| key != network);
        match self.0.get(&domain).and_then(|subnets| overlapping(subnets, prefix).find(foreign)) {
            Some((&subnet, _)) => Err(Reason::OverlapsProvider { subnet }),
            None => Ok(()),
        }
    }
}

/// The entries that `prefix` covers or lies in. No prefix here may have host bits.
pub fn overlapping<V>(
    prefixes: &BTreeMap<IpNet, V>,
    prefix: IpNet,
) -> impl Iterator<Item = (&IpNet, &V)> {
    let inside = prefixes.range(prefix..=IpNet::from(prefix.broadcast()));
    let around = std::iter::successors(prefix.supernet(), IpNet::supernet);
    inside.chain(around.filter_map(|supernet| prefixes.get_key_value(&supernet)))
}
