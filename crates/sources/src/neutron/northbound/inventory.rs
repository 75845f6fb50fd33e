//! Scans of the Northbound database for `status` and `audit`.

use std::net::IpAddr;

use model::{
    exposure::SourceKind,
    inventory::{FloatingIp, Inventory},
};

use crate::{
    Northbound,
    neutron::{
        northbound::{port::Placement, rows::Nat},
        rows::{PortType, localnets},
    },
    store::Found,
};

pub fn list_floating_ips(db: &Northbound, is_selected: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp> {
    let rows =
        db.nats.scan().filter(|nat| nat.source_kind().is_some_and(|it| it != SourceKind::Snat));
    let convert = |nat: Found<'_, Nat>| {
        let (address, port) =
            (nat.external_ip.filter(|it| is_selected(*it))?, nat.logical_port.clone()?);
        let is_port_down = db.ports.named(&port).any(|it| {
            it.kind == PortType::Vm
                && !it.up
                && !matches!(it.placement(), Placement::Hosts(hosts) if hosts.is_empty())
        });
        Some(FloatingIp {
            address,
            port,
            fixed_ip: nat.logical_ip.map(|it| it.addr()),
            is_port_down,
        })
    };
    rows.filter_map(convert).collect()
}

pub fn take_inventory(db: &Northbound) -> Inventory {
    let (mut inventory, mut chassis_names) = (Inventory::default(), hashbrown::HashSet::new());
    for localnet in db.ports.find(localnets()) {
        inventory.physnets.extend(localnet.physnet().map(str::to_owned));
        let Some(switch) = localnet.parent().and_then(|it| db.switches.get(it)) else { continue };
        let cidrs = db
            .ports
            .find(switch.key())
            .filter_map(|it| it.row.addressing.cidrs().ok())
            .flat_map(|it| it.iter());
        let subnets = hashbrown::HashSet::<_>::from_iter(cidrs.map(|it| it.trunc()));
        inventory.subnets.extend(subnets.into_iter().map(|it| (switch.name.clone(), it)));
    }
    for port in db.ports.scan() {
        if let Placement::Hosts(hosts) = port.row.placement() {
            chassis_names.extend(hosts);
        }
    }
    chassis_names.extend(db.ha_chassis.scan().filter_map(|it| it.row.chassis.as_deref()));
    for port in db.router_ports.scan().filter(|port| port.is_gateway()) {
        let router = port.parent().and_then(|it| db.routers.get(it));
        match router
            .and_then(|it| it.row.chassis.as_deref())
            .or(port.row.hosting_chassis.as_deref())
        {
            Some(chassis) => _ = chassis_names.insert(chassis),
            None if router.is_some_and(|it| it.disabled) => {}
            None => {
                _ = inventory.unbound_gateways.insert(port.name.clone(), port.cidrs().collect())
            }
        }
    }
    Inventory { chassis_names: chassis_names.into_iter().map(str::to_owned).collect(), ..inventory }
}
