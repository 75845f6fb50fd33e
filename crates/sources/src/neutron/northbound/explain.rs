//! Scans all rows for the subject of `explain`, and evaluates each match.

use std::net::IpAddr;

use hashbrown::HashMap;
use ipnet::IpNet;
use model::{
    explain::{Finding, Subject},
    exposure::{Reason, SourceKind},
};

use super::port::tenant_port;
use super::{
    evaluation::Evaluation,
    port::Port,
    rows::{LoadBalancer, Nat, RouterPort, id_key},
};
use crate::{
    neutron::{rows::PortType, values::Cidrs},
    resolve::{
        builder::{Candidate, Gateway},
        explain::{Explainer, Link, Paths, local_gateways},
    },
    store::{Found, Key},
};

/// A router, and the switch's end of one of its interfaces.
type RouterInterface<'a> = (Option<Key>, Found<'a, Port>);

struct RowScanner<'a> {
    evaluation: &'a Evaluation<'a>,
    explainer: Explainer<'a>,
    /// By the [`id_key`] of their names.
    routers: HashMap<Key, Key>,
    /// By switch.
    interfaces: HashMap<Key, Vec<RouterInterface<'a>>>,
    /// By load balancer, the local routers that list it. Its row knows a parent only if it has one.
    listed_here: HashMap<Key, Vec<Key>>,
}

/// `evaluation` must be complete.
pub fn explain<'a>(evaluation: &'a Evaluation<'a>, subject: &Subject) -> Vec<Finding> {
    let db = evaluation.db;
    let explainer = Explainer::new(subject, &evaluation.builder);
    let mut listed_here = HashMap::<_, Vec<_>>::new();
    for &router in &evaluation.routers {
        for balancer in db.balancers.find(router) {
            listed_here.entry(balancer.key()).or_default().push(router);
        }
    }
    let (routers, interfaces) = Default::default();
    let mut scanner = RowScanner { evaluation, explainer, routers, interfaces, listed_here };
    for router in db.routers.scan() {
        scanner.routers.insert(id_key(&router.name), router.key());
    }
    let (mut interfaces, mut others) = (Vec::new(), Vec::new());
    for port in db.router_ports.scan().filter(|port| !port.is_gateway()) {
        let Some(peer) = evaluation.get_evaluator().find_peer(&port) else { continue };
        interfaces.push((port.parent(), peer));
        if let Some(switch) = peer.parent() {
            scanner.interfaces.entry(switch).or_default().push((port.parent(), peer));
        }
    }
    for port in db.ports.scan() {
        if port.kind != PortType::RouterLink {
            let addresses = scanner.explainer.select_of_port(&port.name, &port.addressing);
            others.extend(addresses.into_iter().map(|address| (port, address)));
        }
    }
    interfaces.into_iter().for_each(|port| scanner.interface(port));
    others.into_iter().for_each(|(port, address)| scanner.port(port, address));
    db.router_ports.scan().filter(|port| port.is_gateway()).for_each(|port| scanner.gateway(port));
    db.nats.scan().for_each(|nat| scanner.floating_ip(nat));
    db.balancers.scan().for_each(|balancer| scanner.balancer(balancer));
    scanner.explainer.finish()
}

fn cidrs_of(interface: &Port) -> impl Iterator<Item = IpNet> {
    interface.addressing.cidrs().into_iter().flat_map(Cidrs::iter)
}

impl<'a> RowScanner<'a> {
    fn gateways(&self, router: Option<Key>) -> Result<Vec<Gateway>, Reason> {
        let ports = self
            .evaluation
            .db
            .router_ports
            .find(self.evaluation.get_evaluator().router(router)?.key());
        let gateways = ports.filter(|port| port.is_gateway());
        local_gateways(
            gateways.map(|port| (&port.row.name, self.evaluation.get_evaluator().gateway(port))),
        )
    }

    fn link(&self, (router, port): RouterInterface<'a>) -> Link {
        let result = self
            .gateways(router)
            .and_then(|_| self.evaluation.get_evaluator().interfaces(port))
            .map(drop);
        let source = SourceKind::RouterInterface.named(&port.name);
        Link { source, cidrs: cidrs_of(port.row).collect(), result }
    }

    fn links_on(&self, switch: Option<Key>) -> Vec<Link> {
        let ports = switch.and_then(|switch| self.interfaces.get(&switch));
        ports.into_iter().flatten().map(|&port| self.link(port)).collect()
    }

    fn interface(&mut self, interface @ (_, port): RouterInterface<'a>) {
        if self.explainer.touches(&port.name, cidrs_of(port.row)) {
            self.explainer.interface(&self.link(interface));
        }
    }

    fn port(&mut self, port: Found<'a, Port>, address: Option<IpAddr>) {
        let name = &port.name;
        if !port.kind.is_guest() {
            return self.explainer.refuse(
                SourceKind::OtherPort.named(name),
                address,
                Reason::UnsupportedPortType,
            );
        }
        let direct =
            self.evaluation.get_evaluator().provider_port(port).map(|candidate| candidate.provider);
        let paths = Paths {
            direct: (SourceKind::ProviderPort.named(name), direct),
            routed: (SourceKind::TenantPort.named(name), tenant_port(port).map(drop)),
            links: &self.links_on(port.parent()),
        };
        self.explainer.on_network(address, paths);
    }

    fn gateway(&mut self, port: Found<'a, RouterPort>) {
        let held = port.cidrs().map(|cidr| cidr.addr());
        for address in self.explainer.select(self.explainer.is_about(&port.name), held) {
            let result = self
                .evaluation
                .get_evaluator()
                .gateway(port)
                .map(|gateway| gateway.candidate.provider);
            self.explainer.direct(SourceKind::Gateway.named(&port.name), address, result);
        }
    }

    fn floating_ip(&mut self, nat: Found<'a, Nat>) {
        let Some(kind) = self
            .evaluation
            .get_evaluator()
            .get_nat_kind(nat)
            .filter(|&kind| kind != SourceKind::Snat)
        else {
            return;
        };
        let source = kind.named(&nat.uuid().into());
        let named =
            nat.logical_port.iter().chain([&source.name]).any(|it| self.explainer.is_about(it));
        for address in self.explainer.select(named, nat.external_ip) {
            let result = self.evaluate_nat(nat).map(|candidate| candidate.provider);
            self.explainer.direct(source.clone(), address, result);
        }
    }

    fn evaluate_nat(&self, nat: Found<'a, Nat>) -> Result<Candidate, Reason> {
        if let Some(port) = nat.followed_port()
            && self.evaluation.get_evaluator().get_nat_kind(nat) == Some(SourceKind::DistributedFip)
        {
            return self
                .evaluation
                .get_evaluator()
                .distributed_fip(nat, self.evaluation.get_evaluator().port(port)?);
        }
        self.evaluation.get_evaluator().centralized_fip(nat, &self.gateways(nat.parent())?)
    }

    fn balancer(&mut self, balancer: Found<'a, LoadBalancer>) {
        let mut names = balancer.vip_ports().chain([balancer.name.clone()]);
        let named = self.explainer.is_by_name() && names.any(|name| self.explainer.is_about(&name));
        for address in self.explainer.select(named, balancer.vips.valid_addresses()) {
            let holders: Vec<_> = balancer
                .vip_ports()
                .filter_map(|port| self.evaluation.get_evaluator().vip_port(&port).ok())
                .filter(|(_, held)| held.iter().any(|held| Some(held.cidr.addr()) == address))
                .map(|(switch, _)| (switch, self.links_on(Some(switch))))
                .collect();
            for gateways in self.gateways_of_balancer(balancer) {
                let holders = holders.iter().map(|(switch, links)| (*switch, &links[..]));
                self.explainer.balancer(
                    (&balancer.name, &balancer.vips),
                    address,
                    &gateways,
                    holders,
                );
            }
        }
    }

    fn gateways_of_balancer(
        &self,
        balancer: Found<'a, LoadBalancer>,
    ) -> Vec<Result<Vec<Gateway>, Reason>> {
        let named = balancer.routers().filter_map(|id| self.routers.get(&id)).copied();
        let listing = self.listed_here.get(&balancer.key()).into_iter().flatten().copied();
        let routers = named.chain(balancer.parent()).chain(listing);
        let all: Vec<_> = routers.map(|router| self.gateways(Some(router))).collect();
        if all.is_empty() { vec![Err(Reason::NoRouter)] } else { all }
    }
}
