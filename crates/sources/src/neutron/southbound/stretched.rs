//! The stretched-L2 driver: every tenant subnet of the cloud, with its gateway as the next hop.

use std::net::IpAddr;

use hashbrown::HashSet;
use ipnet::IpNet;
use model::{
    chassis::{Chassis, Protected},
    evpn::Domain,
    explain,
    explain::{Exposure, Finding, Subject},
    exposure::{Exposures, Reason, Skip, Source, SourceKind, StretchedSubnet},
    filter::FilterDenial,
    inventory::{FloatingIp, Inventory},
    name::Name,
    settings::Settings,
};
use ovsdb::{Atom, Replica, RowChange, Uuid, patch};

use super::{
    DATABASE,
    binding::{Binding, PortLocation},
    routers,
};
use crate::{
    Driver,
    neutron::{
        attachment::{Attachment, check_network, has_network_name, list_unmatched_entries},
        rows::{GlobalRow, port_id, port_named},
    },
    resolve::{
        protection,
        protection::ProviderSubnets,
        tenants::{Claims, Interface, check_scope},
    },
    store::{Key, Table, Tracked, Tracking},
};

/// Its result is the same on every node, so it does not read where anything is bound.
#[derive(Default)]
pub struct StretchedL2 {
    global: GlobalRow,
    router_ports: Table<Binding>,
    /// Any of these can still become a router's peer, and a difference would not repeat its site.
    switch_ports: Table<PortLocation>,
}

impl Replica for StretchedL2 {
    const DATABASE: &'static str = DATABASE;
    const TABLES: &'static [ovsdb::Table] = &[
        GlobalRow::table("SB_Global"),
        ovsdb::Table {
            name: "Port_Binding",
            columns: &["logical_port", "type", "datapath", "mac", "options", "external_ids"],
        },
    ];

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        if table == "SB_Global" {
            return self.global.apply(change);
        }
        // northd never renames a binding, so the name that it arrives with decides for good.
        let mut name = patch::listed(change, "logical_port").filter_map(Atom::as_str);
        if self.router_ports.has(row)
            || (!self.switch_ports.has(row) && name.any(super::binding::is_router_port))
        {
            self.router_ports.apply(row, change)
        } else {
            self.switch_ports.apply(row, change)
        }
    }

    fn is_populated(&self) -> bool {
        self.global.exists()
    }
}

impl Driver for StretchedL2 {
    fn expose(&mut self, chassis: &Chassis, settings: &Settings) -> Exposures {
        self.track(Tracking::Restart);
        self.run(chassis, settings)
    }

    /// An evaluation covers the whole cloud, so its result holds every answer.
    fn explain(
        &mut self,
        subject: &Subject,
        chassis: &Chassis,
        settings: &Settings,
    ) -> Vec<Finding> {
        let Exposures { stretched, skipped, .. } =
            self.read_untracked(|db| db.run(chassis, settings));
        let exposed = stretched.into_iter().map(|subnet| Finding {
            source: subnet.source.clone(),
            prefix: Some(subnet.prefix),
            result: Ok(Exposure::Stretched(subnet)),
        });
        let refused = skipped.into_iter().map(|Skip { source, prefix, reason }| Finding {
            source,
            prefix,
            result: Err(reason),
        });
        let all = exposed.chain(refused);
        let findings = match subject {
            Subject::Address(address) => {
                all.filter(|it| it.prefix.is_some_and(|it| it.contains(address))).collect()
            }
            Subject::Port(name) => {
                let sources = self.read_untracked(|db| db.router_ports_for(&port_id(name)));
                all.filter(|it| sources.contains(&it.source.name)).collect()
            }
        };
        explain::sort_findings(findings)
    }

    /// It announces no floating IP.
    fn list_floating_ips(&mut self, _: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp> {
        Vec::new()
    }

    /// Its result depends on no chassis and no physical network.
    fn take_inventory(&mut self) -> Inventory {
        Inventory::default()
    }
}

impl Tracked for StretchedL2 {
    fn track(&mut self, tracking: Tracking) {
        let Self { global: _, router_ports, switch_ports } = self;
        router_ports.track(tracking);
        switch_ports.track(tracking);
    }
}

impl StretchedL2 {
    /// The interfaces on the network of the port `id` or, if it is a gateway, those behind it.
    fn router_ports_for(&self, id: &Name) -> HashSet<Name> {
        let network = |name| port_named(&self.switch_ports, name).and_then(|it| it.datapath()).ok();
        let (its_network, mut names) = (network(id), HashSet::new());
        for gateway in routers::gateways(&self.router_ports).map(|gateway| gateway.row) {
            let behind = super::binding::gateway_link(gateway).as_ref() == Some(id);
            let routers = gateway.location.datapath().into_iter();
            let interfaces =
                routers.flat_map(|it| routers::interface_ports(&self.router_ports, it));
            for (port, peer) in interfaces {
                if behind || (its_network.is_some() && network(peer) == its_network) {
                    names.extend([&port.location.name, &gateway.location.name].map(Name::clone));
                }
            }
        }
        names
    }

    fn run(&self, chassis: &Chassis, settings: &Settings) -> Exposures {
        let mut evaluation = Evaluation {
            db: self,
            settings,
            protected: &chassis.protected,
            provider_subnets: ProviderSubnets::default(),
            skipped: Vec::new(),
        };
        let gateways = evaluation.gateways();
        let routes = gateways.iter().flat_map(|gateway| evaluation.routes(gateway)).collect();
        evaluation.resolve_conflicts(routes)
    }
}

struct Gateway {
    router: Key,
    /// Sorted.
    cidrs: Vec<IpNet>,
    attachment: Attachment,
}

/// A subnet, and its tenant network.
type Route = (StretchedSubnet, Key);

struct Evaluation<'a> {
    db: &'a StretchedL2,
    settings: &'a Settings,
    protected: &'a Protected,
    provider_subnets: ProviderSubnets,
    skipped: Vec<Skip>,
}

impl Evaluation<'_> {
    fn or_skip<T>(
        &mut self,
        source: &Source,
        prefix: Option<IpNet>,
        result: Result<T, Reason>,
    ) -> Option<T> {
        let skip = |reason| Skip { source: source.clone(), prefix, reason };
        result.map_err(|reason| self.skipped.push(skip(reason))).ok()
    }

    fn gateways(&mut self) -> Vec<Gateway> {
        let ports = routers::gateways(&self.db.router_ports);
        let gateway = |port: &Binding| {
            let source = SourceKind::Gateway.named(&port.location.name);
            let result = self.gateway(port, &super::binding::gateway_link(port)?, &source);
            self.or_skip(&source, None, result)
        };
        ports.map(|port| port.row).filter_map(gateway).collect()
    }

    fn gateway(&mut self, port: &Binding, link: &Name, source: &Source) -> Result<Gateway, Reason> {
        let router = port.location.datapath()?;
        let link = port_named(&self.db.switch_ports, link).ok();
        let network = link.and_then(|link| link.datapath().ok()).unwrap_or(router);
        let mut cidrs = Vec::new();
        for address in port.addressing.addresses()? {
            let cidr = address.cidr;
            let usable = protection::check_unicast(cidr)
                .and(protection::check_address(cidr.addr(), self.protected));
            if self.or_skip(source, Some(cidr), usable).is_some() {
                self.provider_subnets.add(Domain::Underlay, cidr, network);
                cidrs.push(cidr);
            }
        }
        cidrs.sort_unstable();
        let attachment = link.map(|link| link.attachment.clone()).unwrap_or_default();
        Ok(Gateway { router, cidrs, attachment })
    }

    fn routes(&mut self, gateway: &Gateway) -> Vec<Route> {
        let mut routes = Vec::new();
        for (port, peer) in routers::interface_ports(&self.db.router_ports, gateway.router) {
            let source = SourceKind::RouterInterface.named(&port.location.name);
            let peer = port_named(&self.db.switch_ports, peer);
            let result = peer.and_then(|peer| routers::interfaces(port, &peer, None));
            for interface in self.or_skip(&source, None, result).unwrap_or_default() {
                let result = self.route(&interface, gateway);
                routes.extend(self.or_skip(&source, Some(interface.cidr.trunc()), result));
            }
        }
        routes
    }

    fn route(&self, interface: &Interface, gateway: &Gateway) -> Result<Route, Reason> {
        let prefix = interface.cidr.trunc();
        interface.check_listed(&self.settings.filter)?;
        let scope = interface.attachment.scope(prefix);
        check_scope(scope, &self.settings.tenants)?;
        if !self.settings.tenants.address_scopes.is_empty()
            && scope != gateway.attachment.scope(prefix)
        {
            return Err(Reason::ScopeMismatch);
        }
        let subnet = StretchedSubnet {
            prefix,
            gateway: self.next_hop(gateway, prefix)?,
            source: interface.source.clone(),
        };
        self.provider_subnets.check_prefix(
            Domain::Underlay,
            prefix,
            interface.network,
            self.protected,
        )?;
        Ok((subnet, interface.network))
    }

    /// The gateway's subnet is announced too, so the lists have to let all of it through.
    fn next_hop(&self, gateway: &Gateway, prefix: IpNet) -> Result<IpNet, Reason> {
        let filter = &self.settings.filter;
        let listed = |&cidr: &IpNet| -> Result<IpNet, FilterDenial> {
            check_network(filter, gateway.attachment.network_name().as_slice())?;
            filter.check_prefix(cidr.trunc()).map(|()| cidr)
        };
        let cidrs = gateway.cidrs.iter();
        let results =
            cidrs.filter(|cidr| cidr.addr().is_ipv4() == prefix.addr().is_ipv4()).map(listed);
        // Every `Ok` sorts before every `Err`.
        results.min().ok_or(Reason::NoNextHop)?.map_err(Reason::GatewayFiltered)
    }

    /// Of subnets that overlap, the one with the lowest gateway address wins.
    fn resolve_conflicts(mut self, mut routes: Vec<Route>) -> Exposures {
        routes.sort_unstable_by(|(a, _), (b, _)| {
            (a.gateway, &a.source, a.prefix).cmp(&(b.gateway, &b.source, b.prefix))
        });
        let mut claims = Claims::new();
        let mut stretched = Vec::new();
        for (subnet, network) in routes {
            let result = claims.claim(subnet.prefix, &subnet.source, network);
            if self.or_skip(&subnet.source, Some(subnet.prefix), result) == Some(true) {
                stretched.push(subnet);
            }
        }
        stretched.sort_unstable_by_key(|subnet| subnet.prefix);
        self.skipped.sort_unstable();
        self.skipped.dedup();
        let unmatched_entries = list_unmatched_entries(&self.settings.filter, |name| {
            has_network_name(&self.db.switch_ports, name)
        });
        Exposures { stretched, skipped: self.skipped, unmatched_entries, ..Exposures::default() }
    }
}
