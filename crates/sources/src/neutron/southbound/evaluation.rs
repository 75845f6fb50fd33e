//! One evaluation for this node, starting from the ports that are bound to its chassis row.

use std::net::IpAddr;

use hashbrown::HashSet;
use model::{
    chassis::Chassis,
    evpn::RaPrefix,
    exposure::{NetworkAttributes, SourceKind},
    name::Name,
    settings::Settings,
};

use super::{
    Southbound,
    binding::{Binding, get_vip_ports_index, tenant_port},
    routers,
};
use crate::{
    neutron::{
        annotation::Annotation,
        attachment::{has_network_name, list_unmatched_entries, networks_of_segment},
        router_advertisements::add_underlay_ra_prefixes,
        rows::{localnets, subports},
        southbound::{
            candidates::RowEvaluator,
            evpn::{add_evpn_gateways, evpn_gateway_for},
        },
    },
    resolve::{
        builder::{ExposureBuilder, Gateway},
        cache::ExposureCache,
        localnet::Localnet,
        sorted_entries::CacheOwner,
        tenants::{
            Routable, expose_hosts, filter_subnets, load_cached_subnets, resolve_subnet_conflicts,
        },
    },
    store::{Extent, Found, Key},
};

pub struct Evaluation<'a> {
    pub db: &'a Southbound,
    /// This node's chassis row.
    pub here: Option<Key>,
    pub builder: ExposureBuilder<'a>,
}

impl<'a> Evaluation<'a> {
    pub fn run(
        db: &'a Southbound,
        chassis: &'a Chassis,
        settings: &'a Settings,
        cache: ExposureCache,
    ) -> Self {
        let mut evaluation = Self::new(db, chassis, settings, cache);
        evaluation.collect();
        evaluation.builder.sort_skips();
        evaluation
    }

    fn new(
        db: &'a Southbound,
        chassis: &'a Chassis,
        settings: &'a Settings,
        cache: ExposureCache,
    ) -> Self {
        let localnet = |found: Found<'a, Binding>| {
            let port = found.row;
            let (network, optional) =
                (port.location.datapath().ok()?, port.get_optional_columns()?);
            let datapath = db.datapaths.get(network);
            Some(Localnet {
                name: &port.location.name,
                row: found.uuid(),
                network,
                network_name: datapath.and_then(|it| it.name.clone()).unwrap_or_default(),
                segment_of: db.ports.references(networks_of_segment(network)).collect(),
                annotation: Annotation::NONE,
                physnet: optional.physnet.as_deref()?,
                tag: optional.tag,
                attributes: NetworkAttributes {
                    name: datapath.and_then(|it| it.network_name.clone()),
                    mtu: None,
                    vlan_protocol: optional.vlan_protocol.map(|it| it.1).unwrap_or_default(),
                },
            })
        };
        let localnets = db.ports.find(localnets()).filter_map(localnet).collect();
        let own_row = db.chassis.named(&chassis.id.as_str().into()).next();
        Self {
            db,
            here: own_row.map(|row| row.key()),
            builder: ExposureBuilder::new(
                chassis,
                settings,
                localnets,
                |it| routers::is_external(&db.ports, it),
                cache,
            ),
        }
    }

    pub fn get_evaluator(&self) -> RowEvaluator<'a, '_> {
        RowEvaluator { db: self.db, builder: &self.builder, here: self.here }
    }

    fn collect(&mut self) {
        let ports = &self.db.ports;
        self.builder.record_subnets(ports, |mapped_networks| mapped_networks.network);
        self.builder.exposures.unmatched_entries =
            list_unmatched_entries(&self.builder.settings.filter, |name| {
                has_network_name(&self.db.datapaths, name) || has_network_name(ports, name)
            });
        let hosted =
            self.here.into_iter().flat_map(|here| routers::list_candidate_gateways(self.db, here));
        let mut gateways = if self.is_evpn() {
            add_evpn_gateways(&mut self.builder, self.db, self.here, hosted.collect())
        } else {
            self.add_bound_ports();
            hosted.filter_map(|port| self.add_gateway(port)).collect()
        };
        let routers: Vec<_> = Gateway::by_router(&mut gateways).collect();
        if !self.is_evpn() {
            routers.iter().for_each(|gateways| self.add_balancers(gateways));
        }
        self.builder.resolve_address_conflicts();
        self.builder.exposures.is_chassis_unknown = self.here.is_none();
        // This database does not show which subnets have DHCPv6.
        add_underlay_ra_prefixes(&mut self.builder, ports, |_, prefix| {
            Some(RaPrefix { prefix, stateless: false, name_servers: Default::default() })
        });

        if self.builder.exposes_tenants() {
            let networks = load_cached_subnets(&mut self.builder).unwrap_or_else(|| {
                let subnets = routers.iter().flat_map(|gateways| self.subnets(gateways)).collect();
                resolve_subnet_conflicts(&mut self.builder, subnets)
            });
            expose_hosts(&mut self.builder, &networks, |datapath, extent| {
                let guests = ports.members(datapath, extent).map(|(row, port)| (row, port.row));
                guests.map(|(row, port)| (row, &port.location.name, tenant_port(ports, port)))
            });
        }
    }

    pub fn is_evpn(&self) -> bool {
        self.builder.settings.method.has_vrf_per_router()
    }

    fn add_bound_ports(&mut self) {
        let (ports, extent) = (&self.db.ports, self.builder.cache.extent);
        for (row, port) in self.here.into_iter().flat_map(|here| ports.members(here, extent)) {
            self.builder.cache_owner = CacheOwner::LocalPort(row);
            self.add_port(port.row);
            for subport in ports.find(subports(&port.location.name)) {
                self.add_port(subport.row);
            }
        }
        self.builder.cache_owner = CacheOwner::Evaluation;
    }

    fn add_port(&mut self, port: &'a Binding) {
        let name = &port.location.name;
        if port.kind.is_guest() {
            let (source, result) =
                (SourceKind::ProviderPort.named(name), self.get_evaluator().provider_port(port));
            match self.get_evaluator().migrated_away(port) {
                Some(host) => self.builder.add_migrated(source, result, host.clone()),
                None => self.builder.add_candidate(source, result),
            }
        }
        if port.may_have_fips() {
            for entry in self.db.nat_entries.named(name) {
                let result = self.get_evaluator().distributed_fip(entry, port);
                self.builder.add_candidate(SourceKind::DistributedFip.named(name), result);
            }
        }
    }

    fn add_gateway(&mut self, port: &'a Binding) -> Option<Gateway> {
        let name = &port.location.name;
        let link = super::binding::gateway_link(port)?;
        let result = self.get_evaluator().gateway(port, &link);
        let gateway = self.builder.add_gateway(name, result)?;
        if self.builder.cache.extent == Extent::All {
            self.builder.cache_owner = CacheOwner::FloatingIps;
            let elsewhere = self.get_evaluator().list_sibling_addresses(&gateway);
            for entry in self.get_evaluator().list_centralized_entries(port) {
                let result = self.get_evaluator().nat_addresses(entry).map(|mut candidate| {
                    candidate.addresses.retain(|it| !elsewhere.contains_key(&it.cidr.addr()));
                    candidate.behind(name)
                });
                self.builder.add_candidate(SourceKind::CentralizedFip.named(name), result);
            }
            self.builder.cache_owner = CacheOwner::Evaluation;
        }
        Some(gateway)
    }

    /// For the local `gateways` of one router.
    fn add_balancers(&mut self, gateways: &[Gateway]) {
        let (db, router) = (self.db, gateways[0].router);
        let switches = self.tenant_switches(router);
        let datapaths = switches.iter().chain([&router]);
        let groups = datapaths.flat_map(|&datapath| db.groups.of(datapath));
        let keys: HashSet<_> = groups.chain(&switches).collect();
        let mut asked = HashSet::new();
        for balancer in keys.into_iter().flat_map(|&key| db.balancers.find(key)) {
            if !asked.insert(balancer.key())
                || !self.get_evaluator().is_attached(&balancer, router, &switches)
            {
                continue;
            }
            let exposed = self.builder.add_balancer(&balancer.name, &balancer.vips, gateways);
            let Some((source, vips)) = exposed else {
                continue;
            };
            for address in vips {
                for network in self.vip_networks(&balancer.name, address, gateways, &switches) {
                    self.builder.add_vip(&source, network, address, gateways);
                }
            }
        }
    }

    pub fn tenant_switches(&self, router: Key) -> Vec<Key> {
        let peers = routers::interface_ports(&self.db.ports, router).map(|(_, peer)| peer);
        peers
            .filter_map(|peer| self.get_evaluator().port(peer).ok()?.location.datapath().ok())
            .collect()
    }

    /// Among a router's providers and tenant `switches`, those where a VIP port of `balancer` has
    /// `address`. Another port with that address is another program's.
    pub fn vip_networks(
        &self,
        balancer: &Name,
        address: IpAddr,
        gateways: &[Gateway],
        switches: &[Key],
    ) -> Vec<Key> {
        let is_attached = |network: &Key| {
            let mut providers = gateways.iter().map(|it| it.candidate.provider);
            providers.any(|it| self.builder.providers.network(it) == *network)
                || switches.contains(network)
        };
        let ports = self.db.ports.find(get_vip_ports_index(balancer));
        let holders = ports.filter(|port| {
            port.addressing
                .addresses()
                .is_ok_and(|all| all.iter().any(|it| it.cidr.addr() == address))
        });
        holders.filter_map(|port| port.location.datapath().ok()).filter(is_attached).collect()
    }

    /// For the local `gateways` of one router.
    fn subnets(&mut self, gateways: &[Gateway]) -> Vec<Routable> {
        let mut subnets = Vec::new();
        for (port, peer) in routers::interface_ports(&self.db.ports, gateways[0].router) {
            let name = &port.location.name;
            let gateway = if self.is_evpn() {
                evpn_gateway_for(self.get_evaluator(), peer, gateways)
            } else {
                Ok(&gateways[0])
            };
            let source = SourceKind::RouterInterface.named(name);
            if let Some(gateway) = self.builder.or_skip(&source, gateway) {
                let result = self.get_evaluator().interfaces(port, peer);
                // SNAT rules are not in this database.
                subnets.extend(filter_subnets(&mut self.builder, name, result, gateway, &[]));
            }
        }
        subnets
    }
}
