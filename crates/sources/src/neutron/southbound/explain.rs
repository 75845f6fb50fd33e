//! Scans all rows for the subject of `explain`, and evaluates each match.

use std::{collections::BTreeSet, net::IpAddr};

use hashbrown::HashMap;
use model::{
    explain::{Finding, Subject},
    exposure::{Reason, SourceKind},
    name::Name,
};

use super::binding::tenant_port;
use super::{
    binding::Binding,
    evaluation::Evaluation,
    routers,
    rows::{LoadBalancer, NatEntry},
};
use crate::{
    neutron::rows::PortType,
    resolve::{
        builder::{Candidate, Gateway},
        explain::{Explainer, Link, Paths, local_gateways},
    },
    store::{Found, Key},
};

/// The router's end of its link to a tenant network, and the name of the switch's.
type Interface<'a> = (&'a Binding, &'a Name);

struct RowScanner<'a> {
    evaluation: &'a Evaluation<'a>,
    explainer: Explainer<'a>,
    /// By router, each with the name of its link's end on the switch.
    gateways: HashMap<Key, Vec<(&'a Binding, Name)>>,
    /// By switch.
    interfaces: HashMap<Key, Vec<Interface<'a>>>,
}

/// `evaluation` must be complete.
pub fn explain<'a>(evaluation: &'a Evaluation<'a>, subject: &Subject) -> Vec<Finding> {
    let db = evaluation.db;
    let explainer = Explainer::new(subject, &evaluation.builder);
    let mut scanner =
        RowScanner { evaluation, explainer, gateways: HashMap::new(), interfaces: HashMap::new() };
    let (mut interfaces, mut others) = (Vec::new(), Vec::new());
    for Found { row: port, .. } in db.ports.scan() {
        if let (Some(link), Ok(router)) =
            (super::binding::gateway_link(port), port.location.datapath())
        {
            scanner.gateway(port, &link);
            scanner.gateways.entry(router).or_default().push((port, link));
        } else if let Some(peer) = routers::interface_peer(&db.ports, port) {
            interfaces.push((port, peer));
            if let Ok(switch) =
                evaluation.get_evaluator().port(peer).and_then(|peer| peer.location.datapath())
            {
                scanner.interfaces.entry(switch).or_default().push((port, peer));
            }
        } else if port.kind != PortType::RouterLink {
            let addresses = scanner.explainer.select_of_port(&port.location.name, &port.addressing);
            others.extend(addresses.into_iter().map(|address| (port, address)));
        }
    }
    interfaces.into_iter().for_each(|interface| scanner.interface(interface));
    others.into_iter().for_each(|(port, address)| scanner.port(port, address));
    db.nat_entries.scan().for_each(|entry| scanner.floating_ips(entry));
    db.balancers.scan().for_each(|balancer| scanner.balancer(balancer.row));
    scanner.explainer.finish()
}

impl<'a> RowScanner<'a> {
    fn gateways(&self, router: Key) -> Result<Vec<Gateway>, Reason> {
        let ports = self.gateways.get(&router).into_iter().flatten();
        local_gateways(ports.map(|(port, link)| (&port.location.name, self.evaluate(port, link))))
    }

    fn evaluate(&self, gateway: &'a Binding, link: &Name) -> Result<Gateway, Reason> {
        let result = self.evaluation.get_evaluator().gateway(gateway, link)?;
        // Under EVPN the evaluation may still have refused it, for its annotation.
        self.explainer.check_not_skipped(&SourceKind::Gateway.named(&result.name), None)?;
        Ok(result)
    }

    fn link(&self, (port, peer): Interface<'a>) -> Link {
        let gateways = port.location.datapath().and_then(|router| self.gateways(router));
        let result =
            gateways.and_then(|_| self.evaluation.get_evaluator().interfaces(port, peer)).map(drop);
        let source = SourceKind::RouterInterface.named(&port.location.name);
        Link { source, cidrs: port.addressing.valid_addresses().collect(), result }
    }

    fn links_on(&self, switch: Option<Key>) -> Vec<Link> {
        let ports = switch.and_then(|switch| self.interfaces.get(&switch));
        ports.into_iter().flatten().map(|&interface| self.link(interface)).collect()
    }

    fn interface(&mut self, interface @ (port, _): Interface<'a>) {
        if self.explainer.touches(&port.location.name, port.addressing.valid_addresses()) {
            self.explainer.interface(&self.link(interface));
        }
    }

    /// Fails with the EVPN driver, which exposes only tenant ports.
    fn check_not_evpn(&self) -> Result<(), Reason> {
        (!self.evaluation.is_evpn()).then_some(()).ok_or(Reason::OnlyTenantPorts)
    }

    fn port(&mut self, port: &'a Binding, address: Option<IpAddr>) {
        let name = &port.location.name;
        if !port.kind.is_guest() {
            return self.explainer.refuse(
                SourceKind::OtherPort.named(name),
                address,
                Reason::UnsupportedPortType,
            );
        }
        let direct = match self.evaluation.get_evaluator().provider_port(port) {
            Err(Reason::NotOnProvider) => Err(Reason::NotOnProvider),
            result => self.check_not_evpn().and(result).map(|candidate| candidate.provider),
        };
        let routed = tenant_port(&self.evaluation.db.ports, port).map(drop);
        let paths = Paths {
            direct: (SourceKind::ProviderPort.named(name), direct),
            routed: (SourceKind::TenantPort.named(name), routed),
            links: &self.links_on(port.location.datapath().ok()),
        };
        self.explainer.on_network(address, paths);
    }

    fn gateway(&mut self, port: &'a Binding, link: &Name) {
        let name = &port.location.name;
        for address in self.explainer.select_of_port(name, &port.addressing) {
            let result = self.evaluate(port, link).map(|gateway| gateway.candidate.provider);
            self.explainer.direct(SourceKind::Gateway.named(name), address, result);
        }
    }

    fn floating_ips(&mut self, entry: Found<'a, NatEntry>) {
        let ports = &self.evaluation.db.ports;
        let find_gateway_router_port = || {
            let gateway = routers::find_gateway(ports, &ports.get(entry.parent()?)?.location.name)?;
            gateway.is_on_gateway_router.then_some(&gateway.location.name)
        };
        let Some(resident) = entry.row.resident.as_ref().or_else(find_gateway_router_port) else {
            return;
        };
        let held = entry.addresses.iter().flat_map(|it| it.cidrs.iter()).map(|cidr| cidr.addr());
        for address in self.explainer.select(self.explainer.is_about(resident), held) {
            let port = self.evaluation.get_evaluator().port(resident);
            let gateway =
                port.as_ref().ok().filter(|port| super::binding::gateway_link(port).is_some());
            // The entries repeat the gateway's own addresses.
            if gateway.is_some_and(|it| {
                it.addressing.valid_addresses().any(|own| Some(own.addr()) == address)
            }) {
                continue;
            }
            let kind = gateway.map_or(SourceKind::DistributedFip, |_| SourceKind::CentralizedFip);
            let result = self
                .check_not_evpn()
                .and(port)
                .and_then(|port| self.evaluate_nat(entry, port, address));
            self.explainer.direct(kind.named(resident), address, result.map(|it| it.provider));
        }
    }

    fn evaluate_nat(
        &self,
        entry: Found<'a, NatEntry>,
        port: &'a Binding,
        address: Option<IpAddr>,
    ) -> Result<Candidate, Reason> {
        match super::binding::gateway_link(port) {
            Some(link) => {
                let gateways = local_gateways(
                    [(&port.location.name, self.evaluate(port, &link))].into_iter(),
                )?;
                let mut elsewhere =
                    self.evaluation.get_evaluator().list_sibling_addresses(&gateways[0]);
                match address.and_then(|address| elsewhere.remove(&address)) {
                    Some(name) => Err(Reason::OtherGateway { name }),
                    None => self.evaluation.get_evaluator().nat_addresses(entry),
                }
            }
            None if port.may_have_fips() => {
                self.evaluation.get_evaluator().distributed_fip(entry, port)
            }
            None => Err(Reason::UnsupportedPortType),
        }
    }

    fn balancer(&mut self, balancer: &LoadBalancer) {
        let named = self.explainer.is_about(&balancer.name);
        let row = (&balancer.name, &balancer.vips);
        for address in self.explainer.select(named, balancer.vips.valid_addresses()) {
            let routers = self.routers_of(balancer);
            if routers.is_empty() {
                self.explainer.balancer(row, address, &Err(Reason::NoRouter), []);
            }
            for (router, switches) in routers {
                let gateways = self.check_not_evpn().and(self.gateways(router));
                let local = gateways.as_deref().unwrap_or_default();
                let holders: Vec<_> = address
                    .into_iter()
                    .flat_map(|address| {
                        self.evaluation.vip_networks(&balancer.name, address, local, &switches)
                    })
                    .map(|network| (network, self.links_on(Some(network))))
                    .collect();
                let holders = holders.iter().map(|(network, links)| (*network, &links[..]));
                self.explainer.balancer(row, address, &gateways, holders);
            }
        }
    }

    /// Each with its tenant switches.
    fn routers_of(&self, balancer: &LoadBalancer) -> Vec<(Key, Vec<Key>)> {
        let groups = balancer.switch_groups.into_iter().chain([balancer.router_group]).flatten();
        let datapaths = groups.flat_map(|group| self.evaluation.db.groups.members(group));
        let mut routers = BTreeSet::new();
        for datapath in datapaths.chain(balancer.switches.iter().copied()) {
            let interfaces = self.interfaces.get(&datapath).into_iter().flatten();
            routers.extend(interfaces.filter_map(|(port, _)| port.location.datapath().ok()));
            routers.extend(self.gateways.contains_key(&datapath).then_some(datapath));
        }
        let routers =
            routers.into_iter().map(|router| (router, self.evaluation.tenant_switches(router)));
        routers
            .filter(|(router, switches)| {
                self.evaluation.get_evaluator().is_attached(balancer, *router, switches)
            })
            .collect()
    }
}
