//! Evaluates one row of any chassis: its candidate addresses on this node, or why it has none.

use std::{cmp::Reverse, net::IpAddr};

use hashbrown::HashMap;
use model::{
    evpn::Domain,
    exposure::{Claim, ProviderId, Reason, SourceKind},
    name::Name,
};
use smallvec::SmallVec;

use super::{
    hosts::check_here,
    port::{Placement, Port, check_up, switch_of},
    rows::{Nat, Router, RouterPort},
};
use crate::{
    Northbound,
    neutron::{
        election::find_gateway_host,
        rows::{PortType, get_router_gateways_index, port_named},
        values::{PortAddresses, require_parsed},
    },
    resolve::{
        builder::{Candidate, ExposureBuilder, Gateway},
        candidate::Sibling,
        tenants::Interface,
    },
    store::{Found, Key},
};

#[derive(Clone, Copy)]
pub struct RowEvaluator<'a, 'b> {
    pub db: &'a Northbound,
    pub builder: &'b ExposureBuilder<'a>,
    pub networks: &'b HashMap<Key, Key>,
}

impl<'a> RowEvaluator<'a, '_> {
    pub fn port(&self, name: &Name) -> Result<Found<'a, Port>, Reason> {
        port_named(&self.db.ports, name)
    }

    pub fn router(&self, key: Option<Key>) -> Result<Found<'a, Router>, Reason> {
        match key.and_then(|key| self.db.routers.get(key)) {
            Some(router) if router.disabled => Err(Reason::RouterDisabled),
            Some(router) => Ok(router),
            None => Err(Reason::NoSingleOwner { owner: "router" }),
        }
    }

    /// A port has several while it migrates, and the source comes first.
    fn hosts(&self, port: &'a Port) -> Result<SmallVec<&'a str, 2>, Reason> {
        let placement = match port.placement() {
            Placement::TrunkParent(parent) => self.port(parent)?.row.placement(),
            own => own,
        };
        Ok(match placement {
            Placement::Hosts(hosts) => hosts,
            Placement::HaGroup(group) => {
                let members = self.db.ha_chassis.find(group);
                let ranked = members.filter_map(|member| {
                    Some((Reverse(member.priority), member.row.chassis.as_deref()?))
                });
                ranked.min().map(|(_, chassis)| chassis).into_iter().collect()
            }
            // Trunks do not nest.
            Placement::TrunkParent(_) => SmallVec::new(),
        })
    }

    /// Northbound never shows the moment at which a guest moves, and a port is briefly down then. So
    /// each end of a migration exposes it while it can deliver, and the source is preferred.
    fn claim_migrating_port(&self, port: &Port, hosts: &[&str]) -> Result<Claim, Reason> {
        let chassis = self.builder.chassis;
        let is_source = check_here(&hosts[..1], chassis).is_ok();
        let name = match port.placement() {
            Placement::TrunkParent(parent) => parent,
            _ => &port.name,
        };
        let can_deliver = chassis
            .migrating_ports
            .get(name)
            .is_some_and(|is_installed| is_source || *is_installed);
        // Without tunnels there is no OVN here, and so no interface to go by.
        if !can_deliver && !chassis.tunnels.is_empty() {
            return Err(Reason::Down);
        }
        Ok(if is_source { Claim::Port } else { Claim::MigrationTarget })
    }

    pub fn provider_port(&self, port: Found<'a, Port>) -> Result<Candidate, Reason> {
        let provider = self.builder.providers.of(switch_of(port)?)?;
        let hosts = self.hosts(port.row)?;
        check_here(&hosts, self.builder.chassis)?;
        let migrating = hosts.len() > 1;
        let claim = match migrating {
            true => self.claim_migrating_port(&port, &hosts)?,
            false => check_up(&port).map(|()| Claim::Port)?,
        };
        let mut addresses = port.addressing.addresses()?;
        // Two nodes that both claim a MAC would trip EVPN's detection of duplicates.
        let bridged = matches!(self.builder.providers.domain(provider), Domain::Bridged(_));
        // No guest has a virtual port's MAC: whoever holds the address answers with its own.
        if (migrating && bridged) || port.kind == PortType::Virtual {
            addresses.iter_mut().for_each(|address| address.mac = None);
        }
        Ok(Candidate {
            provider,
            addresses,
            malformed_field: port.addressing.get_malformed_field(),
            claim,
        })
    }

    pub fn gateway(&self, port: Found<'a, RouterPort>) -> Result<Gateway, Reason> {
        match self.get_router_chassis(port.parent()).or_else(|| self.find_host(port)) {
            Some(id) if id == self.builder.chassis.id => {}
            Some(id) => return Err(Reason::BoundToOtherChassis { host: id.into() }),
            None => return Err(Reason::Unbound),
        }
        let router = self.router(port.parent())?.key();
        let provider = self.gateway_provider(&port)?;
        let addresses = port.addresses()?;
        require_parsed(addresses.first(), "networks")?;
        Ok(Gateway {
            name: port.name.clone(),
            router,
            domain: self.builder.providers.domain(provider),
            candidate: Candidate {
                provider,
                addresses,
                malformed_field: port.get_malformed_field(),
                claim: Claim::Gateway(port.name.clone()),
            },
            siblings: self.list_siblings(port, router),
        })
    }

    /// As in ovn-northd, a group takes the place of the port's own list.
    fn find_host(&self, port: Found<'a, RouterPort>) -> Option<&'a str> {
        let (table, key) = match port.ha_chassis_group {
            Some(group) => (&self.db.ha_chassis, group),
            None => (&self.db.gateway_chassis, port.key()),
        };
        let members: SmallVec<_, 5> = table
            .find(key)
            .filter_map(|it| Some((it.priority, it.row.chassis.as_deref()?)))
            .collect();
        find_gateway_host(port.row.hosting_chassis.as_deref(), &members, self.builder.chassis)
    }

    /// Returns the chassis of `router` if it is a gateway router.
    fn get_router_chassis(&self, router: Option<Key>) -> Option<&'a str> {
        self.db.routers.get(router?)?.row.chassis.as_deref()
    }

    /// ovn-northd goes through a router's ports in the order of their UUIDs.
    fn list_siblings(&self, port: Found<'a, RouterPort>, router: Key) -> Vec<Sibling> {
        let gateways = self.db.router_ports.find(get_router_gateways_index(router));
        let mut others = Vec::from_iter(gateways.filter(|other| other.uuid() != port.uuid()));
        others.sort_unstable_by_key(Found::uuid);
        let to_sibling = |other: Found<'a, RouterPort>| Sibling {
            name: other.name.clone(),
            has_precedence: other.uuid() < port.uuid(),
            is_on_same_network: other.network() == port.network(),
            cidrs: other.cidrs().collect(),
        };
        others.into_iter().map(to_sibling).collect()
    }

    /// Returns the switch's end of a router port. Its `device_id` and `device_owner` are not read,
    /// because the port's project can change them.
    pub fn find_peer(&self, port: &RouterPort) -> Option<Found<'a, Port>> {
        let peer = self.port(&port.name.strip_prefix("lrp-")?.into()).ok();
        peer.filter(|peer| peer.kind == PortType::RouterLink)
    }

    /// A gateway router has no distributed NAT, whatever the row says.
    pub fn get_nat_kind(&self, nat: Found<'a, Nat>) -> Option<SourceKind> {
        match nat.source_kind()? {
            SourceKind::DistributedFip if self.get_router_chassis(nat.parent()).is_some() => {
                Some(SourceKind::CentralizedFip)
            }
            kind => Some(kind),
        }
    }

    /// With a switch per segment the network's name fits no switch, so the peer port goes first.
    fn gateway_provider(&self, port: &RouterPort) -> Result<ProviderId, Reason> {
        let named = || self.networks.get(&port.network()?).copied();
        let switch = self.find_peer(port).and_then(|peer| peer.parent()).or_else(named);
        self.builder.providers.of(switch.ok_or(Reason::NotOnProvider)?)
    }

    /// OVN serves a distributed floating IP only on the first host, until the migration ends.
    pub fn distributed_fip(
        &self,
        nat: Found<'a, Nat>,
        port: Found<'a, Port>,
    ) -> Result<Candidate, Reason> {
        let hosts = self.hosts(port.row)?;
        check_here(&hosts[..hosts.len().min(1)], self.builder.chassis)?;
        check_up(&port)?;
        let address = require_parsed(nat.external_ip, "external_ip")?;
        let mac = require_parsed(nat.external_mac.flatten(), "external_mac")?;
        let provider = self.fip_provider(&nat, address, self.router(nat.parent())?.key())?;
        Ok(Candidate::bare(provider, [address], Some(mac)))
    }

    /// `gateways` are the local ones of the router that lists the row.
    pub fn centralized_fip(
        &self,
        nat: Found<'a, Nat>,
        gateways: &[Gateway],
    ) -> Result<Candidate, Reason> {
        let address = require_parsed(nat.external_ip, "external_ip")?;
        let provider = self.fip_provider(&nat, address, self.router(nat.parent())?.key())?;
        // ovn-northd ignores `gateway_port` on a gateway router.
        let pinned = nat.gateway_port.filter(|_| self.get_router_chassis(nat.parent()).is_none());
        let gateway = match pinned.and_then(|port| self.db.router_ports.get(port)) {
            Some(port) => {
                let gateway = gateways.iter().find(|gateway| gateway.name == port.name);
                gateway.ok_or_else(|| Reason::OtherGateway { name: port.name.clone() })?
            }
            None => Gateway::find_serving(gateways, Some(provider), address)?,
        };
        Ok(Candidate::bare(provider, [address], gateway.mac()).behind(&gateway.name))
    }

    /// The network that the row names. Failing that, the router's gateways tell: the ones on that
    /// network, narrowed to those on the address's subnet if there are any.
    fn fip_provider(&self, nat: &Nat, address: IpAddr, router: Key) -> Result<ProviderId, Reason> {
        if let Some(&switch) = nat.network.and_then(|id| self.networks.get(&id)) {
            return self.builder.providers.of(switch);
        }
        let ports = self.db.router_ports.find(get_router_gateways_index(router));
        let mut gateways: SmallVec<_, 2> =
            ports.filter(|port| nat.network.is_none() || nat.network == port.network()).collect();
        let on_subnet = |port: &RouterPort| port.cidrs().any(|cidr| cidr.contains(&address));
        if gateways.iter().any(|port| on_subnet(port)) {
            gateways.retain(|port| on_subnet(port));
        }
        let mut results = gateways.iter().map(|port| self.gateway_provider(port));
        match results.next() {
            Some(first) if results.all(|other| other == first) => first,
            None if nat.network.is_some() => Err(Reason::NotOnProvider),
            _ => Err(Reason::UnknownNetwork),
        }
    }

    /// The switch and the addresses of a load balancer's VIP port.
    pub fn vip_port(&self, name: &Name) -> Result<(Key, PortAddresses), Reason> {
        let port = self.port(name)?;
        Ok((switch_of(port)?, port.addressing.addresses()?))
    }

    pub fn interfaces(&self, port: Found<'_, Port>) -> Result<Vec<Interface>, Reason> {
        check_up(&port)?;
        let (cidrs, switch) = (port.addressing.cidrs()?.iter(), switch_of(port)?);
        let name = self.db.switches.get(switch).map(|switch| &*switch.row.name);
        Ok(Interface::each_of(&port.name, cidrs, switch, name, &port.attachment))
    }
}
