//! Turns the result for each row into findings. Filters and conflicts are read from a real
//! evaluation, so no rule is repeated here.

use std::net::IpAddr;

use ipnet::IpNet;
use model::{
    explain::{self, Exposure, Finding, Subject},
    exposure::{ProviderId, Reason, RoutedSubnet, Source, SourceKind},
    name::Name,
    settings::TenantAdvertisement,
};

use super::builder::{ExposureBuilder, Gateway, balancer_source};
use crate::{
    neutron::{
        rows::{Vips, port_id},
        values::Addressing,
    },
    store::Key,
};

/// A router's port on a tenant network.
pub struct Link {
    pub source: Source,
    /// Those that parse.
    pub cidrs: Vec<IpNet>,
    /// Whether the port is in order, and its router has a gateway here.
    pub result: Result<(), Reason>,
}

/// What one row says about the two ways to reach an address on its network.
pub struct Paths<'a> {
    pub direct: (Source, Result<ProviderId, Reason>),
    pub routed: (Source, Result<(), Reason>),
    /// The routers' ports on that network.
    pub links: &'a [Link],
}

/// Returns a router's gateways on this node, given the result for each of its gateways.
pub fn local_gateways<'n>(
    results: impl Iterator<Item = (&'n Name, Result<Gateway, Reason>)>,
) -> Result<Vec<Gateway>, Reason> {
    let mut results = Vec::from_iter(results);
    results.sort_unstable_by_key(|&(name, _)| name);
    if results.iter().any(|(_, result)| result.is_ok()) {
        return Ok(results.into_iter().filter_map(|(_, result)| result.ok()).collect());
    }
    Err(match results.into_iter().next() {
        Some((_, Err(Reason::Filtered(refusal)))) => Reason::GatewayFiltered(refusal),
        Some((name, Err(reason))) => Reason::Gateway { name: name.clone(), reason: reason.into() },
        _ => Reason::NoGateway,
    })
}

pub struct Explainer<'a> {
    /// Complete.
    builder: &'a ExposureBuilder<'a>,
    address: Option<IpAddr>,
    id: Option<Name>,
    findings: Vec<Finding>,
}

/// Selecting the rows that match the subject.
impl<'a> Explainer<'a> {
    pub fn new(subject: &Subject, builder: &'a ExposureBuilder<'a>) -> Self {
        let (address, id) = match subject {
            Subject::Address(address) => (Some(*address), None),
            Subject::Port(name) => (None, Some(port_id(name))),
        };
        Self { builder, address, id, findings: Vec::new() }
    }

    pub fn is_by_name(&self) -> bool {
        self.id.is_some()
    }

    pub fn is_about(&self, name: &Name) -> bool {
        self.id.as_ref().is_some_and(|id| port_id(name) == *id)
    }

    /// Of a row's `addresses`, the one asked about, or all if the row itself is `named`.
    pub fn select(
        &self,
        named: bool,
        addresses: impl IntoIterator<Item = IpAddr>,
    ) -> Vec<Option<IpAddr>> {
        let mut addresses = addresses.into_iter();
        if !named {
            let held = self.address.filter(|&asked| addresses.any(|held| held == asked));
            return held.map(Some).into_iter().collect();
        }
        let all: Vec<_> = addresses.map(Some).collect();
        if all.is_empty() { vec![None] } else { all }
    }

    pub fn select_of_port(&self, name: &Name, addressing: &Addressing) -> Vec<Option<IpAddr>> {
        self.select(self.is_about(name), addressing.valid_addresses().map(|cidr| cidr.addr()))
    }

    /// Whether any of a router port's `cidrs` could be worth a finding.
    pub fn touches(&self, name: &Name, mut cidrs: impl Iterator<Item = IpNet>) -> bool {
        self.is_about(name) || self.address.is_some_and(|asked| cidrs.any(|it| it.contains(&asked)))
    }

    pub fn finish(self) -> Vec<Finding> {
        explain::sort_findings(self.findings)
    }
}

/// The findings for each kind of row.
impl<'a> Explainer<'a> {
    pub fn refuse(&mut self, source: Source, address: Option<IpAddr>, reason: Reason) {
        self.add(source, address, Err(reason));
    }

    pub fn direct(
        &mut self,
        source: Source,
        address: Option<IpAddr>,
        result: Result<ProviderId, Reason>,
    ) {
        let result = result.and_then(|provider| {
            let address = address.ok_or(Reason::NoAddress)?;
            let mut direct = self.builder.exposures.addresses.iter();
            let found = direct.find(|it| (it.address, it.provider) == (address, provider));
            // A row with two routers can lose to itself, and is exposed all the same.
            if found.is_none_or(|direct| direct.source != source || !direct.announced) {
                self.check_not_skipped(&source, Some(address.into()))?;
            }
            found.cloned().map(Exposure::ProviderAddress).ok_or(Reason::NoAddress)
        });
        self.add(source, address, result);
    }

    /// A provider network may also be behind a router, so an address may have both ways.
    pub fn on_network(&mut self, address: Option<IpAddr>, paths: Paths<'_>) {
        let ((direct_source, direct), (source, routed)) = (paths.direct, paths.routed);
        let on_provider = direct != Err(Reason::NotOnProvider);
        if on_provider {
            self.direct(direct_source, address, direct);
        }
        let usable = match address {
            Some(address) => self.check_tenants().map(|()| address),
            None => routed.clone().and(Err(Reason::NoAddress)),
        };
        let cidrs =
            paths.links.iter().flat_map(|link| link.cidrs.iter().map(move |&it| (link, it)));
        let around = cidrs.filter(|(_, cidr)| usable.as_ref().is_ok_and(|it| cidr.contains(it)));
        match (usable.clone(), around.clone().next()) {
            (Ok(address), Some(_)) => around.for_each(|(link, cidr)| {
                self.host(&source, address, self.subnet(link, cidr), &routed);
            }),
            _ if on_provider => {}
            (usable, _) => self.add(source, address, usable.and(Err(Reason::NoRouter))),
        }
    }

    /// A subnet that merely contains the address counts only where it may be announced whole.
    pub fn interface(&mut self, link: &Link) {
        let by_prefix = self.builder.tenants.advertisement == TenantAdvertisement::Subnet;
        for &cidr in &link.cidrs {
            let whole = |asked| by_prefix && link.result.is_ok() && cidr.contains(&asked);
            if self.address.is_none_or(|asked| whole(asked) || cidr.addr() == asked) {
                let (source, prefix) = (link.source.clone(), Some(cidr.trunc()));
                let result = self.subnet(link, cidr).cloned().map(Exposure::Subnet);
                self.findings.push(Finding { source, prefix, result });
            }
        }
        if link.cidrs.is_empty() {
            let reason = link.result.clone().err().unwrap_or(Reason::NoAddress);
            self.refuse(link.source.clone(), None, reason);
        }
    }

    /// For one address of a load balancer, and one of its routers with these local `gateways`.
    /// `holders` are the networks, with their links, on which a port reserves the address.
    pub fn balancer<'l>(
        &mut self,
        (name, vips): (&Name, &Vips),
        address: Option<IpAddr>,
        gateways: &Result<Vec<Gateway>, Reason>,
        holders: impl IntoIterator<Item = (Key, &'l [Link])>,
    ) {
        let source = balancer_source(name);
        let usable = vips.addresses().and(address.ok_or(Reason::NoAddress));
        let (vip, gateways) =
            match usable.and_then(|vip| Ok((vip, gateways.as_ref().map_err(Reason::clone)?))) {
                Ok(usable) => usable,
                Err(reason) => return self.refuse(source, address, reason),
            };
        let provider = |gateway: &Gateway| gateway.candidate.provider;
        if source.kind == SourceKind::PortForwarding {
            return self.direct(
                source,
                address,
                Gateway::find_serving(gateways, None, vip).map(provider),
            );
        }
        let mut holders = holders.into_iter().peekable();
        // A load balancer also lists its floating IP, which another row exposes.
        if holders.peek().is_none()
            && !self.builder.exposures.addresses.iter().any(|it| it.address == vip)
        {
            return self.refuse(source, address, Reason::NoVipPort);
        }
        for (network, links) in holders {
            let direct =
                (source.clone(), self.builder.gateway_on(network, gateways, vip).map(provider));
            self.on_network(address, Paths { direct, routed: (source.clone(), Ok(())), links });
        }
    }

    fn host(
        &mut self,
        source: &Source,
        address: IpAddr,
        subnet: Result<&RoutedSubnet, Reason>,
        own: &Result<(), Reason>,
    ) {
        let result = subnet.and_then(|subnet| {
            let exposures = &self.builder.exposures;
            self.check_not_skipped(source, Some(address.into()))?;
            let sort_key = (subnet.domain, address);
            let host =
                exposures.hosts.binary_search_by_key(&sort_key, |it| (it.domain, it.address));
            match (host, own) {
                (Ok(at), Ok(())) => Ok(Some(Exposure::Host(exposures.hosts[at].clone()))),
                _ if subnet.announced => Ok(Some(Exposure::Subnet(subnet.clone()))),
                (_, Err(reason)) => Err(reason.clone()),
                // It is a provider address, and has its finding already.
                (Err(_), Ok(())) => Ok(None),
            }
        });
        if let Some(result) = result.transpose() {
            self.add(source.clone(), Some(address), result);
        }
    }

    fn subnet(&self, link: &Link, cidr: IpNet) -> Result<&'a RoutedSubnet, Reason> {
        let prefix = cidr.trunc();
        self.check_tenants()?;
        link.result.clone()?;
        self.check_not_skipped(&link.source, None)?;
        self.check_not_skipped(&link.source, Some(prefix))?;
        // A second port on the same subnet, behind the same gateway, adds no entry of its own.
        let same = self.builder.exposures.subnets.iter().filter(|it| it.prefix == prefix);
        same.min_by_key(|it| it.source != link.source).ok_or(Reason::NoLocalGateway)
    }

    fn check_tenants(&self) -> Result<(), Reason> {
        self.builder.exposes_tenants().then_some(()).ok_or(Reason::TenantsNotExposed)
    }

    pub fn check_not_skipped(&self, source: &Source, prefix: Option<IpNet>) -> Result<(), Reason> {
        let skipped = &self.builder.exposures.skipped;
        let at = skipped.partition_point(|it| (&it.source, it.prefix) < (source, prefix));
        match skipped.get(at).filter(|it| (&it.source, it.prefix) == (source, prefix)) {
            Some(skip) => Err(skip.reason.clone()),
            None => Ok(()),
        }
    }

    fn add(&mut self, source: Source, address: Option<IpAddr>, result: Result<Exposure, Reason>) {
        self.findings.push(Finding { source, prefix: address.map(IpNet::from), result });
    }
}
