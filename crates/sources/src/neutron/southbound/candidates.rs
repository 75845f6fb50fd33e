//! Evaluates one row of any chassis: its candidate addresses on this node, or why it has none.

use std::net::IpAddr;

use hashbrown::HashMap;
use model::{
    exposure::{Claim, Reason},
    name::Name,
};

use super::{
    binding::{Binding, anchor},
    routers,
    rows::{LoadBalancer, NatEntry},
};
use crate::{
    Southbound,
    neutron::{
        election::find_gateway_host,
        rows::{PortType, get_router_gateways_index, port_named},
        values::{comma_separated, require_parsed},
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
    pub db: &'a Southbound,
    pub builder: &'b ExposureBuilder<'a>,
    pub here: Option<Key>,
}

impl<'a> RowEvaluator<'a, '_> {
    pub fn port(&self, name: &Name) -> Result<&'a Binding, Reason> {
        Ok(port_named(&self.db.ports, name)?.row)
    }

    /// Returns the chassis that hosts a gateway, which this node may know before the database does.
    fn find_host(&self, gateway: &Binding) -> Option<Key> {
        let Some(group) = gateway.get_optional_columns().and_then(|it| it.ha_chassis_group) else {
            return gateway.chassis;
        };
        let get_id = |chassis: Option<Key>| Some(&*self.db.chassis.get(chassis?)?.row.id);
        let rows = || self.db.ha_chassis.find(group);
        let members =
            Vec::from_iter(rows().filter_map(|it| Some((it.priority, get_id(it.chassis)?))));
        let host = find_gateway_host(get_id(gateway.chassis), &members, self.builder.chassis)?;
        rows().map(|it| it.chassis).find(|it| get_id(*it) == Some(host)).unwrap_or(gateway.chassis)
    }

    fn check_here(&self, chassis: Option<Key>) -> Result<(), Reason> {
        let chassis = chassis.ok_or(Reason::Unbound)?;
        if Some(chassis) == self.here {
            return Ok(());
        }
        let chassis = self.db.chassis.get(chassis).ok_or(Reason::Unbound)?.row;
        let host =
            if chassis.hostname == Name::default() { &chassis.name } else { &chassis.hostname }
                .clone();
        Err(Reason::BoundToOtherChassis { host })
    }

    /// A guest that stops loses its chassis. Where a port is both requested and bound, it is down
    /// only while OVN renews its flows, as after a migration, and packets pass meanwhile.
    fn check_up(&self, port: &Binding, anchor: &Binding) -> Result<(), Reason> {
        let requested_here = port.kind == PortType::Vm && anchor.requested_chassis == self.here;
        (!port.down || requested_here).then_some(()).ok_or(Reason::Down)
    }

    /// The ids of the additional chassis on which a migrating guest has resumed. When Nova says so,
    /// ovn-northd drops the activation and requests that chassis, some time before OVN rebinds.
    fn resumed_on(&self, port: &'a Binding) -> impl Iterator<Item = &'a Name> {
        let db = self.db;
        port.get_optional_columns().into_iter().flat_map(move |optional| {
            let activated = optional.activated_on.as_deref().unwrap_or_default();
            let additional =
                optional.additional_chassis.iter().filter_map(|&key| db.chassis.get(key));
            let resumed = additional.filter(move |chassis| {
                port.requested_chassis == Some(chassis.key())
                    || comma_separated(activated).any(|id| Name::from(id) == chassis.name)
            });
            resumed.map(|chassis| &chassis.row.name)
        })
    }

    fn has_moved_here(&self, port: &'a Binding) -> bool {
        self.resumed_on(port).any(|id| *id == Name::from(self.builder.chassis.id.as_str()))
    }

    /// OVN stops delivering from the source the moment that Nova ends the migration, which is too
    /// late to withdraw. So the source withdraws as soon as the guest runs elsewhere.
    pub fn migrated_away(&self, port: &'a Binding) -> Option<&'a Name> {
        let anchor = anchor(&self.db.ports, port).ok()?;
        self.resumed_on(anchor).min().filter(|_| !self.has_moved_here(anchor))
    }

    fn check_bound_here(&self, port: &'a Binding) -> Result<(), Reason> {
        let anchor = anchor(&self.db.ports, port)?;
        if self.has_moved_here(anchor) {
            return Ok(());
        }
        self.check_here(anchor.chassis)
    }

    pub fn provider_port(&self, port: &'a Binding) -> Result<Candidate, Reason> {
        let provider = self.builder.providers.of(port.location.datapath()?)?;
        self.check_bound_here(port)?;
        self.check_up(port, anchor(&self.db.ports, port)?)?;
        // With this driver only gateways get a permanent neighbour entry.
        let mut addresses = port.addressing.addresses()?;
        addresses.iter_mut().for_each(|address| address.mac = None);
        Ok(Candidate {
            provider,
            addresses,
            malformed_field: port.addressing.get_malformed_field(),
            claim: Claim::Port,
        })
    }

    /// `link` is the gateway's end on the switch.
    pub fn gateway(&self, port: &'a Binding, link: &Name) -> Result<Gateway, Reason> {
        self.check_here(self.find_host(port))?;
        let provider = self.builder.providers.of(self.port(link)?.location.datapath()?)?;
        Ok(Gateway {
            name: port.location.name.clone(),
            router: port.location.datapath()?,
            domain: self.builder.providers.domain(provider),
            candidate: Candidate {
                provider,
                addresses: port.addressing.addresses()?,
                malformed_field: port.addressing.get_malformed_field(),
                claim: Claim::Gateway(port.location.name.clone()),
            },
            siblings: self.list_siblings(port)?,
        })
    }

    /// ovn-northd orders gateways by their Northbound UUIDs, which this database lacks. The names
    /// give another order that every node agrees on.
    fn list_siblings(&self, port: &Binding) -> Result<Vec<Sibling>, Reason> {
        let get_network = |port: &Binding| {
            self.port(&super::binding::gateway_link(port)?).ok()?.location.datapath().ok()
        };
        let gateways = self.db.ports.find(get_router_gateways_index(port.location.datapath()?));
        let to_sibling = |other: Found<'a, Binding>| Sibling {
            name: other.location.name.clone(),
            has_precedence: other.location.name < port.location.name,
            is_on_same_network: get_network(&other) == get_network(port),
            cidrs: other.addressing.valid_addresses().collect(),
        };
        let mut siblings = Vec::from_iter(
            gateways.filter(|it| it.location.name != port.location.name).map(to_sibling),
        );
        siblings.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(siblings)
    }

    /// Returns the NAT entries that are served wherever `gateway` is.
    pub fn list_centralized_entries(&self, gateway: &Binding) -> Vec<Found<'a, NatEntry>> {
        let db = self.db;
        if !gateway.is_on_gateway_router {
            return db.nat_entries.named(&gateway.location.name).collect();
        }
        let link = super::binding::gateway_link(gateway)
            .and_then(|name| port_named(&db.ports, &name).ok());
        let entries = link.into_iter().flat_map(|link| db.nat_entries.find(link.key()));
        entries.filter(|entry| entry.resident.is_none()).collect()
    }

    /// Returns the addresses that another gateway of the router serves, with its name. ovn-northd
    /// lists a NAT row without `gateway_port` under every gateway on its subnet.
    pub fn list_sibling_addresses(&self, gateway: &Gateway) -> HashMap<IpAddr, Name> {
        let mut addresses = HashMap::new();
        for sibling in &gateway.siblings {
            let port = self.port(&sibling.name).ok().filter(|_| sibling.has_precedence);
            let entries = port.into_iter().flat_map(|port| self.list_centralized_entries(port));
            let listed = entries
                .filter_map(|entry| entry.row.addresses.as_ref())
                .flat_map(|it| it.cidrs.iter());
            let cidrs = sibling.cidrs.iter().copied().chain(listed);
            addresses.extend(cidrs.map(|cidr| (cidr.addr(), sibling.name.clone())));
        }
        addresses
    }

    /// OVN serves a distributed floating IP only on the main chassis, until a migration ends.
    pub fn distributed_fip(
        &self,
        entry: Found<'a, NatEntry>,
        resident: &'a Binding,
    ) -> Result<Candidate, Reason> {
        let anchor = anchor(&self.db.ports, resident)?;
        self.check_here(anchor.chassis)?;
        self.check_up(resident, anchor)?;
        self.nat_addresses(entry)
    }

    /// The entry's addresses, given that its resident port is here. Only a gateway's link counts:
    /// an interface on a VLAN tenant network has entries too.
    pub fn nat_addresses(&self, entry: Found<'a, NatEntry>) -> Result<Candidate, Reason> {
        let link = entry.parent().and_then(|link| self.db.ports.get(link));
        let link = link.filter(|link| {
            link.kind == PortType::RouterLink
                && routers::is_gateway_link(&self.db.ports, &link.location.name)
        });
        let datapath = link.ok_or(Reason::NotOnProvider)?.location.datapath()?;
        let provider = self.builder.providers.of(datapath)?;
        let cidrs = &require_parsed(entry.addresses.as_ref(), "nat_addresses")?.cidrs;
        Ok(Candidate::bare(provider, cidrs.iter().map(|cidr| cidr.addr()), None))
    }

    /// The CIDRs of the router port whose end on the switch is `peer`.
    pub fn interfaces(&self, port: &Binding, peer: &Name) -> Result<Vec<Interface>, Reason> {
        let peer = &self.port(peer)?.location;
        let switch = self.db.datapaths.get(peer.datapath()?);
        routers::interfaces(port, peer, switch.and_then(|switch| switch.row.name.as_deref()))
    }

    /// Older releases of OVN list only a load balancer's switches. Then it belongs to the routers
    /// of its tenant `switches`, and not to every router that has a gateway on its VIP's network.
    pub fn is_attached(&self, balancer: &LoadBalancer, router: Key, switches: &[Key]) -> bool {
        let groups = &self.db.groups;
        let filled = |group: &Key| !groups.is_empty(*group);
        if let Some(group) = balancer.router_group.filter(filled) {
            return groups.of(router).contains(&group);
        }
        let group = balancer.switch_groups.into_iter().flatten().find(filled);
        switches.iter().any(|switch| match group {
            Some(group) => groups.of(*switch).contains(&group),
            None => balancer.switches.contains(switch),
        })
    }
}
