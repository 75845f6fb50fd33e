//! One evaluation for this node, starting from the ports and gateways that name it.

use std::sync::Arc;

use hashbrown::HashMap;
use ipnet::IpNet;
use model::{
    chassis::Chassis,
    exposure::{NetworkAttributes, SourceKind},
    settings::{Settings, TenantAdvertisement},
};

use super::{
    Northbound,
    dhcp::record_dhcp,
    hosts, port,
    port::{Port, tenant_port},
    rows::{Router, RouterPort, get_network_gateways_index, id_key, on_chassis},
};
use crate::{
    neutron::{
        attachment::{has_network_name, list_unmatched_entries, networks_of_segment},
        northbound::{candidates::RowEvaluator, dhcp::find_ra_prefix},
        router_advertisements::add_underlay_ra_prefixes,
        rows::{get_group_gateways_index, get_router_gateways_index, localnets, subports},
        values::require_parsed,
    },
    resolve::{
        builder::{ExposureBuilder, Gateway},
        cache::{ExposureCache, TenantNetworks},
        localnet::Localnet,
        sorted_entries::CacheOwner,
        tenants::{
            Routable, expose_hosts, filter_subnets, load_cached_subnets, resolve_subnet_conflicts,
        },
    },
    store::{Extent, Found, Key},
};

pub struct Evaluation<'a> {
    pub db: &'a Northbound,
    pub builder: ExposureBuilder<'a>,
    /// The switches that have a localnet port, by the [`id_key`] of their names.
    pub networks: HashMap<Key, Key>,
    /// Those with a gateway here.
    pub routers: Vec<Key>,
}

impl<'a> Evaluation<'a> {
    pub fn run(
        db: &'a Northbound,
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
        db: &'a Northbound,
        chassis: &'a Chassis,
        settings: &'a Settings,
        cache: ExposureCache,
    ) -> Self {
        let localnet = |port: Found<'a, Port>| {
            let network = port.parent()?;
            let switch = db.switches.get(network)?.row;
            Some(Localnet {
                name: &port.row.name,
                row: port.uuid(),
                network,
                network_name: switch.name.clone(),
                segment_of: db.ports.references(networks_of_segment(network)).collect(),
                annotation: &switch.annotation,
                physnet: port.row.physnet()?,
                tag: port.tag(),
                attributes: NetworkAttributes {
                    name: switch.network_name.clone(),
                    mtu: switch.mtu.as_ref().and_then(|it| it.value),
                    vlan_protocol: port.get_vlan_protocol(),
                },
            })
        };
        let mut localnets: Vec<_> = db.ports.find(localnets()).filter_map(localnet).collect();
        // Switch names need not be unique. The last one collected, the lowest localnet's, wins.
        localnets.sort_unstable_by(|a, b| b.name.cmp(a.name));
        let by_name = |localnet: &Localnet<'_>| (id_key(&localnet.network_name), localnet.network);
        Self {
            db,
            routers: Vec::new(),
            networks: localnets.iter().map(by_name).collect(),
            builder: ExposureBuilder::new(
                chassis,
                settings,
                localnets,
                |it| is_external(db, it),
                cache,
            ),
        }
    }

    pub fn get_evaluator(&self) -> RowEvaluator<'a, '_> {
        RowEvaluator { db: self.db, builder: &self.builder, networks: &self.networks }
    }

    fn collect(&mut self) {
        let db = self.db;
        self.builder.record_subnets(&db.ports, |mapped_networks| mapped_networks.network);
        self.builder
            .record_subnets(&db.router_ports, |mapped_networks| id_key(&mapped_networks.name));
        self.add_local_ports();

        self.builder.exposures.unmatched_entries =
            list_unmatched_entries(&self.builder.settings.filter, |name| {
                has_network_name(&db.switches, name) || has_network_name(&db.ports, name)
            });
        let mut gateways: Vec<_> = self
            .list_gateways()
            .into_iter()
            .filter_map(|port| {
                self.builder.add_gateway(&port.name, self.get_evaluator().gateway(port))
            })
            .collect();
        let routers: Vec<_> = Gateway::by_router(&mut gateways)
            .filter_map(|gateways| Some((db.routers.get(gateways[0].router)?, gateways)))
            .collect();
        for &(router, gateways) in &routers {
            self.routers.push(router.key());
            self.add_centralized_fips(router.key(), gateways);
            self.add_balancers(router, gateways);
        }
        self.builder.resolve_address_conflicts();
        self.builder.providers.ids().for_each(|provider| {
            record_dhcp(&mut self.builder, &self.db.ports, &self.db.dhcp, provider)
        });

        add_underlay_ra_prefixes(&mut self.builder, &db.ports, |switch, subnet| {
            find_ra_prefix(&db.ports, &db.dhcp, switch, subnet)
        });
        if self.builder.exposes_tenants() {
            let networks = load_cached_subnets(&mut self.builder).unwrap_or_else(|| {
                let subnets = routers
                    .iter()
                    .flat_map(|&(router, gateways)| self.subnets(router, &gateways[0]))
                    .collect();
                resolve_subnet_conflicts(&mut self.builder, subnets)
            });
            self.expose_hosts(&networks);
        }
    }

    /// Returns the gateway ports that are on this chassis or may fail over to it.
    fn list_gateways(&self) -> Vec<Found<'a, RouterPort>> {
        let (db, here) = (self.db, on_chassis(&self.builder.chassis.id));
        let routers = db.routers.find(here).map(|router| get_router_gateways_index(router.key()));
        let groups =
            db.ha_chassis.find(here).filter_map(|it| it.parent()).map(get_group_gateways_index);
        let mut ports = Vec::from_iter(
            routers.chain(groups).chain([here]).flat_map(|key| db.router_ports.find(key)),
        );
        let scheduled =
            db.gateway_chassis.find(here).filter_map(|it| db.router_ports.get(it.parent()?));
        ports.extend(scheduled.filter(|it| it.is_gateway()));
        ports.sort_unstable_by_key(Found::uuid);
        ports.dedup_by_key(|port| port.uuid());
        ports
    }

    fn add_local_ports(&mut self) {
        let (db, chassis) = (self.db, self.builder.chassis);
        let memberships = [&chassis.id, &chassis.hostname]
            .into_iter()
            .flat_map(|name| db.ha_chassis.find(on_chassis(name)));
        let groups = memberships.filter_map(|member| member.parent());
        for key in hosts::local_keys(chassis).chain(groups.map(port::external_ports)) {
            for (row, port) in db.ports.members(key, self.builder.cache.extent) {
                self.builder.cache_owner = CacheOwner::LocalPort(row);
                self.add_port(port);
                for subport in db.ports.find(subports(&port.name)) {
                    self.add_port(subport);
                }
            }
        }
        self.builder.cache_owner = CacheOwner::Evaluation;
    }

    fn add_port(&mut self, port: Found<'a, Port>) {
        if port.kind.is_guest() {
            let source = SourceKind::ProviderPort.named(&port.name);
            self.builder.add_candidate(source, self.get_evaluator().provider_port(port));
        }
        for nat in self.db.nats.named(&port.name) {
            if let Some(kind @ SourceKind::DistributedFip) = self.get_evaluator().get_nat_kind(nat)
            {
                self.builder.add_candidate(
                    kind.named(&nat.uuid().into()),
                    self.get_evaluator().distributed_fip(nat, port),
                );
            }
        }
    }

    fn add_centralized_fips(&mut self, router: Key, gateways: &[Gateway]) {
        if self.builder.cache.extent == Extent::Touched {
            return;
        }
        self.builder.cache_owner = CacheOwner::FloatingIps;
        for nat in self.db.nats.find(router) {
            if let Some(kind @ SourceKind::CentralizedFip) = self.get_evaluator().get_nat_kind(nat)
            {
                let result = self.get_evaluator().centralized_fip(nat, gateways);
                self.builder.add_candidate(kind.named(&nat.uuid().into()), result);
            }
        }
        self.builder.cache_owner = CacheOwner::Evaluation;
    }

    fn add_balancers(&mut self, router: Found<'a, Router>, gateways: &[Gateway]) {
        let balancers = &self.db.balancers;
        for balancer in balancers.find(router.key()).chain(balancers.find(id_key(&router.name))) {
            let exposed = self.builder.add_balancer(&balancer.name, &balancer.vips, gateways);
            let Some((source, vips)) = exposed else {
                continue;
            };
            for port in balancer.vip_ports() {
                let result = self.get_evaluator().vip_port(&port);
                let Some((switch, held)) = self.builder.or_skip(&source, result) else {
                    continue;
                };
                for address in held.iter().filter_map(|held| vips.get(&held.cidr.addr())) {
                    self.builder.add_vip(&source, switch, *address, gateways);
                }
            }
        }
    }

    /// The ranges that the SNAT filter blocks.
    fn snat_ranges(&mut self, router: Key) -> Vec<IpNet> {
        if !self.builder.tenants.require_snat_disabled {
            return Vec::new();
        }
        let nats = self.db.nats.find(router);
        nats.filter(|nat| nat.source_kind() == Some(SourceKind::Snat))
            .filter_map(|nat| {
                let source = SourceKind::Snat.named(&nat.uuid().into());
                self.builder.or_skip(&source, require_parsed(nat.logical_ip, "logical_ip"))
            })
            .collect()
    }

    fn subnets(&mut self, router: Found<'a, Router>, gateway: &Gateway) -> Vec<Routable> {
        let snat = self.snat_ranges(router.key());
        let mut subnets = Vec::new();
        for port in self.db.router_ports.find(router.key()).filter(|port| !port.is_gateway()) {
            if let Some(peer) = self.get_evaluator().find_peer(&port) {
                let result = self.get_evaluator().interfaces(peer);
                subnets.extend(filter_subnets(
                    &mut self.builder,
                    &peer.name,
                    result,
                    gateway,
                    &snat,
                ));
            }
        }
        subnets
    }

    fn expose_hosts(&mut self, networks: &Arc<TenantNetworks>) {
        if self.builder.tenants.advertisement == TenantAdvertisement::Host {
            expose_hosts(&mut self.builder, networks, |switch, extent| {
                let ports = self.db.ports.members(switch, extent);
                let guests = ports.filter(|(_, port)| port.kind.is_guest());
                guests.map(|(row, port)| (row, &port.row.name, tenant_port(port)))
            });
        }
    }
}

/// The gateway marker alone proves nothing: it follows a `device_owner` that tenants can set.
fn is_external(db: &Northbound, localnet: &Localnet<'_>) -> bool {
    let is_real_gateway = |port: Found<'_, RouterPort>| {
        let router = || port.parent().and_then(|router| db.routers.get(router));
        port.is_scheduled() || router().is_some_and(|router| router.chassis.is_some())
    };
    let names = localnet.segment_of.iter().copied().chain([id_key(&localnet.network_name)]);
    let mut indexes = names.map(get_network_gateways_index);
    db.switches.get(localnet.network).is_some_and(|switch| switch.external_marker.is_some())
        || indexes.any(|index| db.router_ports.has_match(index, is_real_gateway))
}
