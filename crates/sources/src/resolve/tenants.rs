//! The filters and the conflict rules for tenant subnets and the hosts in them.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use model::{
    evpn::Domain,
    exposure::{ProviderAddress, Reason, RoutedHost, RoutedSubnet, Source, SourceKind},
    filter::Filter,
    name::Name,
    net::Family,
    settings::{TenantAdvertisement, TenantExposure, TenantSettings},
};

use super::{
    builder::{ExposureBuilder, Gateway},
    cache::TenantNetworks,
    protection,
    sorted_entries::CacheOwner,
};
use crate::{
    neutron::{
        attachment::{Attachment, check_network},
        values::PortAddresses,
    },
    store::{Extent, Key, RowId},
};

/// One CIDR of a router's port on a tenant network.
pub struct Interface {
    pub source: Source,
    pub cidr: IpNet,
    /// The tenant's switch or datapath.
    pub network: Key,
    /// The name of that switch, if the driver reads those.
    pub switch_name: Option<Key>,
    pub attachment: Attachment,
}

impl Interface {
    pub fn each_of(
        name: &Name,
        cidrs: impl Iterator<Item = IpNet>,
        network: Key,
        switch_name: Option<&str>,
        attachment: &Attachment,
    ) -> Vec<Self> {
        let interface = |cidr| Self {
            source: SourceKind::RouterInterface.named(name),
            cidr,
            network,
            switch_name: switch_name.map(Key::text),
            attachment: attachment.clone(),
        };
        cidrs.map(interface).collect()
    }

    /// Applies the allow and deny lists.
    pub fn check_listed(&self, filter: &Filter) -> Result<(), Reason> {
        let names = self.switch_name.into_iter().chain(self.attachment.network_name());
        check_network(filter, &Vec::from_iter(names))?;
        Ok(filter.check_prefix(self.cidr.trunc())?)
    }
}

pub fn check_scope(scope: Option<Key>, settings: &TenantSettings) -> Result<(), Reason> {
    let expected = &settings.address_scopes;
    if expected.is_empty() || expected.iter().any(|id| Some(Key::text(id)) == scope) {
        return Ok(());
    }
    Err(Reason::OutOfScope)
}

/// Tenant prefixes that do not overlap. The first to claim a range keeps it.
pub struct Claims<T>(BTreeMap<IpNet, (Source, T)>);

impl<T: PartialEq> Claims<T> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Returns whether the claim is new. Repeating a prefix with the same `route` is no conflict.
    pub fn claim(&mut self, prefix: IpNet, source: &Source, route: T) -> Result<bool, Reason> {
        if let Some((&taken, (winner, its_route))) = protection::overlapping(&self.0, prefix).next()
        {
            if taken == prefix && *its_route == route {
                return Ok(false);
            }
            let winner = winner.clone();
            return Err(Reason::Conflict { winner });
        }
        self.0.insert(prefix, (source.clone(), route));
        Ok(true)
    }
}

/// A subnet that passed the filters, and its tenant network.
pub struct Routable(RoutedSubnet, Key);

/// Applies the filters. `snat` holds the ranges that count as being behind SNAT.
fn check_routable(
    builder: &ExposureBuilder<'_>,
    interface: &Interface,
    gateway: &Gateway,
    snat: &[IpNet],
) -> Result<Routable, Reason> {
    let (address, prefix) = (interface.cidr.addr(), interface.cidr.trunc());
    let domain = gateway.domain;
    if let Domain::Bridged(_) = domain {
        return Err(Reason::Bridged);
    }
    interface.check_listed(&builder.settings.filter)?;
    if builder.tenants.exposure != TenantExposure::All && !protection::is_global_ipv6(address) {
        return Err(Reason::NotGlobalIpv6);
    }
    check_scope(interface.attachment.scope(prefix), builder.tenants)?;
    if snat.iter().any(|range| range.contains(&address)) {
        return Err(Reason::BehindSnat);
    }
    let next_hop = find_next_hop(builder, gateway, Family::of(address))?;
    builder.provider_subnets.check_prefix(
        domain,
        prefix,
        interface.network,
        &builder.chassis.protected,
    )?;
    for direct in builder.direct_in(domain, prefix) {
        let subnet = direct.address.into();
        if builder.providers.network(direct.provider) != interface.network || subnet == prefix {
            return Err(Reason::OverlapsProvider { subnet });
        }
    }
    let subnet = RoutedSubnet {
        domain,
        prefix,
        interface: address,
        provider: gateway.candidate.provider,
        next_hop,
        announced: builder.tenants.advertisement == TenantAdvertisement::Subnet,
        source: interface.source.clone(),
    };
    Ok(Routable(subnet, interface.network))
}

/// The gateway's lowest address in `family`, among those that it did not lose to another row.
fn find_next_hop(
    builder: &ExposureBuilder<'_>,
    gateway: &Gateway,
    family: Family,
) -> Result<IpAddr, Reason> {
    let own = gateway.candidate.addresses.iter().map(|own| own.cidr.addr());
    let own = own.filter(|&address| Family::of(address) == family);
    let kept = own.clone().flat_map(|address| builder.direct_in(gateway.domain, address.into()));
    kept.filter(|it| it.provider == gateway.candidate.provider && it.mac == gateway.mac())
        .map(|direct| direct.address)
        .min()
        .ok_or_else(|| {
            let refusal = own.filter_map(|address| builder.check_listed(address).err()).min();
            refusal.map_or(Reason::NoNextHop, Reason::GatewayFiltered)
        })
}

/// Returns the subnets of the router port `name` that pass the filters, and skips the others.
pub fn filter_subnets(
    builder: &mut ExposureBuilder<'_>,
    name: &Name,
    result: Result<Vec<Interface>, Reason>,
    gateway: &Gateway,
    snat: &[IpNet],
) -> Vec<Routable> {
    let interfaces = builder.or_skip(&SourceKind::RouterInterface.named(name), result);
    let admit = |interface: Interface| {
        check_routable(builder, &interface, gateway, snat)
            .map_err(|reason| builder.skip(interface.source, Some(interface.cidr.trunc()), reason))
            .ok()
    };
    interfaces.into_iter().flatten().filter_map(admit).collect()
}

/// Exposes the cached subnets. Returns `None` if they are invalid, and must go through
/// [`filter_subnets`] and [`resolve_subnet_conflicts`].
pub fn load_cached_subnets(builder: &mut ExposureBuilder<'_>) -> Option<Arc<TenantNetworks>> {
    let Some((subnets, networks)) = builder.cache.subnets.clone() else {
        builder.cache_owner = CacheOwner::Subnets;
        return None;
    };
    builder.exposures.subnets = subnets;
    Some(networks)
}

/// Exposes the subnets. Of two that overlap, the one whose interface has the lower name wins.
pub fn resolve_subnet_conflicts(
    builder: &mut ExposureBuilder<'_>,
    mut subnets: Vec<Routable>,
) -> Arc<TenantNetworks> {
    subnets.sort_unstable_by(|Routable(a, _), Routable(b, _)| {
        let rank = |subnet: &RoutedSubnet| (subnet.prefix, subnet.interface, subnet.next_hop);
        (&a.source, rank(a)).cmp(&(&b.source, rank(b)))
    });
    let mut claims = BTreeMap::new();
    let mut networks = TenantNetworks::new();
    for Routable(subnet, network) in subnets {
        let claims = claims.entry(subnet.domain).or_insert_with(Claims::new);
        match claims.claim(subnet.prefix, &subnet.source, (network, subnet.next_hop)) {
            Ok(true) => {
                networks.entry(network).or_default().push((subnet.domain, subnet.prefix));
                builder.exposures.subnets.push(subnet);
            }
            Ok(false) => {}
            Err(reason) => builder.skip(subnet.source, Some(subnet.prefix), reason),
        }
    }
    let subnets = &mut builder.exposures.subnets;
    subnets.sort_unstable_by_key(|subnet| (subnet.domain, subnet.prefix));
    let networks = Arc::new(networks);
    builder.cache.subnets = Some((subnets.clone(), Arc::clone(&networks)));
    builder.cache_owner = CacheOwner::Evaluation;
    networks
}

/// Exposes the hosts of `networks`: the VIPs there, and the ports that `ports` finds on each.
pub fn expose_hosts<'p, I>(
    builder: &mut ExposureBuilder<'_>,
    networks: &Arc<TenantNetworks>,
    ports: impl Fn(Key, Extent) -> I,
) where
    I: Iterator<Item = (RowId, &'p Name, Result<PortAddresses, Reason>)>,
{
    let extent = builder.cache.begin_tenants(networks);
    for (&network, subnets) in networks.iter() {
        for (row, name, result) in ports(network, extent) {
            builder.cache_owner = CacheOwner::TenantPort(row);
            let source = SourceKind::TenantPort.named(name);
            for address in builder.or_skip(&source, result).unwrap_or_default() {
                add_tenant_host(builder, &source, address.cidr.addr(), subnets);
            }
        }
    }
    builder.cache_owner = CacheOwner::Evaluation;
    for (source, network, address) in std::mem::take(&mut builder.vips) {
        if let Some(subnets) = networks.get(&network) {
            add_tenant_host(builder, &source, address, subnets);
        }
    }
    resolve_host_conflicts(builder);
}

/// An address counts only inside `subnets`, the exposed ones of its own network.
fn add_tenant_host(
    builder: &mut ExposureBuilder<'_>,
    source: &Source,
    address: IpAddr,
    subnets: &[(Domain, IpNet)],
) {
    for &(domain, subnet) in subnets.iter().filter(|(_, subnet)| subnet.contains(&address)) {
        let host = RoutedHost { domain, address, subnet, source: source.clone() };
        builder.cache.hosts.push(host, builder.cache_owner);
    }
}

fn resolve_host_conflicts(builder: &mut ExposureBuilder<'_>) {
    let sort_key = |host: &RoutedHost| (host.domain, host.address);
    let mut candidates = std::mem::take(&mut builder.cache.hosts);
    candidates.sort_by(|a, b| (sort_key(a), &a.source).cmp(&(sort_key(b), &b.source)));
    let (mut resolved, mut passed) = (Vec::with_capacity(candidates.iter().len()), 0);
    for host in candidates.iter() {
        // Both lists are sorted, so one walk finds the provider addresses among the hosts.
        let direct = &builder.exposures.addresses;
        let before = |it: &&ProviderAddress| (it.domain, it.address) < sort_key(host);
        passed += direct[passed..].iter().take_while(before).count();
        match direct.get(passed).filter(|it| (it.domain, it.address) == sort_key(host)) {
            // Two sources of one host never disagree, since subnets do not overlap.
            None if resolved.last().map(sort_key) == Some(sort_key(host)) => {}
            None => resolved.push(host.clone()),
            // On a provider behind a router a local port is both, and the direct way is shorter.
            Some(direct) if direct.source.name == host.source.name => {}
            Some(direct) => {
                let lost = Reason::Conflict { winner: direct.source.clone() };
                builder.skip(host.source.clone(), Some(host.address.into()), lost);
            }
        }
    }
    (builder.exposures.hosts, builder.cache.hosts) = (resolved, candidates);
}
