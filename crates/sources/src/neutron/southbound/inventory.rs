//! Scans of the Southbound database for `status` and `audit`.

use std::net::IpAddr;

use model::inventory::{FloatingIp, Inventory};

use crate::{
    Southbound,
    neutron::{
        rows::{PortType, localnets},
        southbound::binding::Binding,
    },
    store::Found,
};

pub fn list_floating_ips(db: &Southbound, is_selected: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp> {
    let convert = |port: Found<'_, Binding>| {
        let address = port.floating_ip.map(IpAddr::V4).filter(|it| is_selected(*it))?;
        let fixed_ip = port.addressing.valid_addresses().map(|it| it.addr()).find(IpAddr::is_ipv4);
        let is_port_down =
            port.kind == PortType::Vm && port.requested_chassis.is_some() && port.chassis.is_none();
        Some(FloatingIp { address, port: port.location.name.clone(), fixed_ip, is_port_down })
    };
    db.ports.scan().filter_map(convert).collect()
}

pub fn take_inventory(db: &Southbound) -> Inventory {
    let chassis_names = db.chassis.scan().map(|it| it.name.to_string()).collect();
    let mut inventory = Inventory { chassis_names, ..Inventory::default() };
    let mut subnets = hashbrown::HashMap::<_, hashbrown::HashSet<_>>::new();
    for localnet in db.ports.find(localnets()) {
        inventory.physnets.extend(
            localnet.get_optional_columns().and_then(|it| it.physnet.as_deref()).map(str::to_owned),
        );
        subnets.extend(localnet.location.datapath().ok().map(|it| (it, Default::default())));
    }
    for port in db.ports.scan() {
        if let Some(subnets) = port.location.datapath().ok().and_then(|it| subnets.get_mut(&it)) {
            subnets.extend(
                port.addressing.cidrs().into_iter().flat_map(|it| it.iter()).map(|it| it.trunc()),
            );
        }
    }
    for (datapath, subnets) in subnets {
        let name = db.datapaths.get(datapath).and_then(|it| it.name.clone()).unwrap_or_default();
        inventory.subnets.extend(subnets.into_iter().map(|it| (name.clone(), it)));
    }
    let unbound = super::routers::gateways(&db.ports).filter(|it| it.chassis.is_none());
    inventory.unbound_gateways = unbound
        .map(|it| (it.location.name.clone(), it.addressing.valid_addresses().collect()))
        .collect();
    inventory
}
