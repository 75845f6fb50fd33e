//! Collects the candidates that a driver finds, and resolves conflicts between provider addresses.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use model::{
    chassis::Chassis,
    evpn::Domain,
    exposure::{Exposures, ProviderAddress, ProviderId, Reason, Skip, Source, SourceKind},
    filter::FilterDenial,
    name::Name,
    net::Mac,
    settings::{Settings, TenantAdvertisement, TenantExposure, TenantSettings},
};

pub use super::candidate::{Candidate, Gateway};
use super::{
    cache::ExposureCache,
    localnet::Localnet,
    protection,
    protection::ProviderSubnets,
    providers::{MappedNetwork, Providers},
    sorted_entries::CacheOwner,
};
use crate::{
    neutron::{
        rows::{Vips, gateway_subnets},
        values::PortAddress,
    },
    store::{Key, Row, Table},
};

/// The tenant options that hold. The Southbound EVPN driver leaves no choice.
fn tenant_settings(settings: &Settings) -> &TenantSettings {
    static ALL: TenantSettings = TenantSettings {
        exposure: TenantExposure::All,
        advertisement: TenantAdvertisement::Host,
        require_snat_disabled: false,
        address_scopes: Vec::new(),
    };
    if settings.method.has_vrf_per_router() { &ALL } else { &settings.tenants }
}

pub struct ExposureBuilder<'a> {
    pub chassis: &'a Chassis,
    pub settings: &'a Settings,
    pub tenants: &'a TenantSettings,
    pub providers: Providers,
    pub provider_subnets: ProviderSubnets,
    pub cache: ExposureCache,
    /// The owner of the candidates and skips that are added next.
    pub cache_owner: CacheOwner,
    /// For the addresses that a router answers for, the MAC of its gateway.
    gateway_macs: Vec<(IpAddr, ProviderId, Mac)>,
    /// The addresses of local load balancers, with their networks.
    pub vips: Vec<(Source, Key, IpAddr)>,
    pub exposures: Exposures,
}

impl<'a> ExposureBuilder<'a> {
    pub fn new(
        chassis: &'a Chassis,
        settings: &'a Settings,
        localnets: Vec<Localnet<'_>>,
        is_external: impl Fn(&Localnet<'_>) -> bool,
        cache: ExposureCache,
    ) -> Self {
        let mut exposures = Exposures::default();
        Self {
            chassis,
            settings,
            tenants: tenant_settings(settings),
            providers: Providers::new(localnets, is_external, chassis, settings, &mut exposures),
            provider_subnets: ProviderSubnets::default(),
            cache,
            cache_owner: CacheOwner::Evaluation,
            gateway_macs: Vec::new(),
            vips: Vec::new(),
            exposures,
        }
    }

    pub fn exposes_tenants(&self) -> bool {
        self.tenants.exposure != TenantExposure::Off
    }

    /// Records the providers' subnets from the `rows` of all nodes, which index them by `key`.
    pub fn record_subnets<R: Row>(&mut self, rows: &Table<R>, key: impl Fn(&MappedNetwork) -> Key) {
        let exposes_tenants = self.exposes_tenants();
        for mapped_networks in &self.providers.mapped_networks {
            if let Ok(provider) = self.providers.of(mapped_networks.network) {
                let known = &mut self.providers.list[provider.0 as usize].subnets;
                known.extend(rows.subnets(key(mapped_networks)).filter_map(
                    |subnet| match subnet {
                        IpNet::V4(_) => None,
                        IpNet::V6(subnet) => Some(subnet),
                    },
                ));
            }
            if exposes_tenants {
                for subnet in rows.subnets(gateway_subnets(key(mapped_networks))) {
                    self.provider_subnets.add(
                        mapped_networks.domain,
                        subnet,
                        mapped_networks.network,
                    );
                }
            }
        }
    }

    pub fn skip(&mut self, source: Source, prefix: Option<IpNet>, reason: Reason) {
        if !reason.is_foreign() {
            self.cache.skips.push(Skip { source, prefix, reason }, self.cache_owner);
        }
    }

    /// Returns the value of `result`, or records its error as a skip of `source`.
    pub fn or_skip<T>(&mut self, source: &Source, result: Result<T, Reason>) -> Option<T> {
        result.map_err(|reason| self.skip(source.clone(), None, reason)).ok()
    }

    /// Adds a port forwarding's addresses. For a load balancer it returns them instead, because
    /// each is exposed only where a VIP port has it.
    pub fn add_balancer(
        &mut self,
        name: &Name,
        vips: &Vips,
        gateways: &[Gateway],
    ) -> Option<(Source, BTreeSet<IpAddr>)> {
        let source = balancer_source(name);
        let addresses = self.or_skip(&source, vips.addresses())?;
        if vips.has_malformed_element() {
            self.skip(source.clone(), None, Reason::MalformedElement { field: "vips" });
        }
        if source.kind == SourceKind::LoadBalancer {
            return (!addresses.is_empty()).then_some((source, addresses));
        }
        for address in addresses {
            self.add_through_gateway(
                &source,
                address,
                Gateway::find_serving(gateways, None, address),
            );
        }
        None
    }

    /// Adds a VIP on `network`: as a provider address if one of `gateways` is on that network, and
    /// as a host if the network's subnet is exposed.
    pub fn add_vip(
        &mut self,
        source: &Source,
        network: Key,
        address: IpAddr,
        gateways: &[Gateway],
    ) {
        self.add_through_gateway(source, address, self.gateway_on(network, gateways, address));
        self.vips.push((source.clone(), network, address));
    }

    pub fn gateway_on<'g>(
        &self,
        network: Key,
        gateways: &'g [Gateway],
        address: IpAddr,
    ) -> Result<&'g Gateway, Reason> {
        Gateway::find_serving(gateways, Some(self.providers.of(network)?), address)
    }

    /// Adds an address that has no MAC of its own, because a gateway answers for it.
    fn add_through_gateway(
        &mut self,
        source: &Source,
        address: IpAddr,
        via: Result<&Gateway, Reason>,
    ) {
        let Some(gateway) = self.or_skip(source, via) else {
            return;
        };
        let provider = gateway.candidate.provider;
        // The node's own OVN router cannot ask for a MAC, so it has to be told one.
        if let Some(mac) = gateway.mac().filter(|_| self.settings.method.uses_local_ovn()) {
            self.gateway_macs.push((address, provider, mac));
        }
        self.add_in_domain(
            gateway.domain,
            source,
            &Candidate::bare(provider, [address], None).behind(&gateway.name),
        );
    }

    pub fn add_candidate(&mut self, source: Source, result: Result<Candidate, Reason>) {
        if let Some(candidate) = self.or_skip(&source, result) {
            self.add_in_domain(self.providers.domain(candidate.provider), &source, &candidate);
        }
    }

    /// Adds the addresses of a guest that has left for `host`, to be programmed but not announced.
    pub fn add_migrated(&mut self, source: Source, result: Result<Candidate, Reason>, host: Name) {
        if let Some(candidate) = self.or_skip(&source, result) {
            let domain = self.providers.domain(candidate.provider);
            self.add_addresses(domain, &source, &candidate, Some(&host));
        }
    }

    fn add_in_domain(&mut self, domain: Domain, source: &Source, candidate: &Candidate) {
        self.add_addresses(domain, source, candidate, None);
    }

    fn add_addresses(
        &mut self,
        domain: Domain,
        source: &Source,
        candidate: &Candidate,
        left_for: Option<&Name>,
    ) {
        if let Some(field) = candidate.malformed_field {
            self.skip(source.clone(), None, Reason::MalformedElement { field });
        }
        for &PortAddress { cidr, mac } in &candidate.addresses {
            let (address, source) = (cidr.addr(), source.clone());
            if let Err(reason) = self.check_direct(domain, candidate.provider, address) {
                self.skip(source, Some(address.into()), reason);
                continue;
            }
            if let Some(host) = left_for.cloned() {
                self.skip(source.clone(), Some(address.into()), Reason::Migrated { host });
            }
            let (provider, announced) = (candidate.provider, left_for.is_none());
            let claim = candidate.claim.clone();
            let direct =
                ProviderAddress { domain, address, provider, mac, announced, claim, source };
            self.cache.add_candidate((direct, cidr.prefix_len()), self.cache_owner);
        }
    }

    fn check_direct(
        &self,
        domain: Domain,
        provider: ProviderId,
        address: IpAddr,
    ) -> Result<(), Reason> {
        self.check_listed(address)?;
        self.providers.check_retained(provider, address, self.chassis)?;
        let protected = protection::protected_in(domain, &self.chassis.protected);
        protection::check_routed_address(address, self.providers.get_link(provider), protected)
    }

    /// Applies the prefix lists to a provider address. With a VRF per router none is announced.
    pub fn check_listed(&self, address: IpAddr) -> Result<(), FilterDenial> {
        match self.settings.method.has_vrf_per_router() {
            true => Ok(()),
            false => self.settings.filter.check_prefix(address.into()),
        }
    }

    /// Adds a gateway's own addresses, and returns it if it is on this node.
    pub fn add_gateway(&mut self, name: &Name, result: Result<Gateway, Reason>) -> Option<Gateway> {
        let source = SourceKind::Gateway.named(name);
        if let Ok(_) | Err(Reason::Unbound) = result {
            self.exposures.gateways.insert(name.clone(), result.is_ok());
        }
        let gateway = self.or_skip(&source, result)?;
        self.add_in_domain(gateway.domain, &source, &gateway.candidate);
        Some(gateway)
    }

    /// Leaves one entry per address and domain. Sources agree unless they name different providers
    /// or MACs, and among those that disagree the lowest name that is announced wins. A retained
    /// address never wins against one on a known provider.
    pub fn resolve_address_conflicts(&mut self) {
        let mut candidates = std::mem::take(&mut self.cache.candidates);
        candidates.sort_by(|(a, _), (b, _)| {
            let rest = || {
                let by_name =
                    || (&a.source, a.provider, a.mac).cmp(&(&b.source, b.provider, b.mac));
                let rank = |it: &ProviderAddress| {
                    (self.providers.is_undecided(it.provider), !it.announced)
                };
                rank(a).cmp(&rank(b)).then_with(by_name)
            };
            (a.domain, a.address).cmp(&(b.domain, b.address)).then_with(rest)
        });
        let mut resolved: Vec<ProviderAddress> = Vec::with_capacity(candidates.iter().len());
        let mut last_subnet = None;
        for &(ref candidate, length) in candidates.iter() {
            let ProviderAddress { domain, address, provider, .. } = *candidate;
            match resolved
                .last_mut()
                .filter(|last| (last.domain, last.address) == (domain, address))
            {
                None => resolved.push(candidate.clone()),
                Some(winner) if agree(winner, candidate) => {
                    winner.mac = winner.mac.or(candidate.mac)
                }
                Some(winner) => {
                    let lost = Reason::Conflict { winner: winner.source.clone() };
                    self.skip(candidate.source.clone(), Some(address.into()), lost);
                    continue;
                }
            }
            self.providers.list[provider.0 as usize].in_use = true;
            let subnet = IpNet::new(address, length).ok();
            let subnet = subnet.filter(|subnet| length < subnet.max_prefix_len());
            // Neighbours in the list nearly always share their subnet.
            if let Some(subnet) = subnet.map(|subnet| subnet.trunc())
                && last_subnet.replace((domain, provider, subnet))
                    != Some((domain, provider, subnet))
            {
                self.use_subnet(domain, provider, subnet);
            }
        }
        (self.exposures.addresses, self.cache.candidates) = (resolved, candidates);
        self.fill_gateway_macs();
    }

    fn fill_gateway_macs(&mut self) {
        self.gateway_macs.sort_unstable();
        let direct = &mut self.exposures.addresses;
        for &(address, provider, mac) in &self.gateway_macs {
            let sort_key = (self.providers.domain(provider), address);
            if let Ok(at) = direct.binary_search_by_key(&sort_key, |it| (it.domain, it.address))
                && direct[at].provider == provider
            {
                direct[at].mac.get_or_insert(mac);
            }
        }
    }

    fn use_subnet(&mut self, domain: Domain, provider: ProviderId, subnet: IpNet) {
        self.provider_subnets.add(domain, subnet, self.providers.network(provider));
        if let IpNet::V6(subnet) = subnet {
            let provider = &mut self.providers.list[provider.0 as usize];
            provider.proxied.insert(subnet);
            provider.subnets.insert(subnet);
        }
    }

    /// The resolved provider addresses inside `prefix`.
    pub fn direct_in(&self, domain: Domain, prefix: IpNet) -> &[ProviderAddress] {
        let (first, last) = ((domain, prefix.network()), (domain, prefix.broadcast()));
        let direct = &self.exposures.addresses;
        let from = &direct[direct.partition_point(|it| (it.domain, it.address) < first)..];
        &from[..from.partition_point(|it| (it.domain, it.address) <= last)]
    }

    pub fn sort_skips(&mut self) {
        let (kept, all) = (&mut self.cache.skips, &mut self.exposures.skipped);
        kept.sort_by(Skip::cmp);
        all.extend(kept.iter().cloned());
        all.sort();
        all.dedup();
    }

    pub fn finish(mut self) -> (Exposures, ExposureCache) {
        for (vni, (domain, owner)) in self.providers.vnis {
            if self.exposures.addresses.binary_search_by_key(&domain, |it| it.domain).is_ok() {
                self.exposures.vnis.insert(vni, owner.bgp_config);
            }
        }
        self.exposures.providers = self.providers.list;
        (self.exposures, self.cache)
    }
}

/// Neutron implements port forwarding as load balancers with a name of their own.
pub fn balancer_source(name: &Name) -> Source {
    match name.strip_prefix("pf-floatingip-") {
        Some(_) => SourceKind::PortForwarding.named(name),
        None => SourceKind::LoadBalancer.named(name),
    }
}

fn agree(a: &ProviderAddress, b: &ProviderAddress) -> bool {
    a.provider == b.provider && a.mac.zip(b.mac).is_none_or(|(a, b)| a == b)
}
