//! The replica of the Northbound database.

use super::tables;
use super::{
    dhcp::DhcpRow,
    port::Port,
    rows::{HaChassis, LoadBalancer, Nat, Router, RouterPort, Switch},
};
use crate::neutron::rows::GlobalRow;
use crate::{
    resolve::cache::ExposureCache,
    store::{Table, Tracked, Tracking},
};
use ovsdb::{Replica, RowChange, Uuid};

#[derive(Default)]
pub struct Northbound {
    pub(super) global: GlobalRow,
    pub(super) switches: Table<Switch>,
    pub(super) ports: Table<Port>,
    pub(super) routers: Table<Router>,
    pub(super) router_ports: Table<RouterPort>,
    pub(super) nats: Table<Nat>,
    pub(super) balancers: Table<LoadBalancer>,
    pub(super) ha_chassis: Table<HaChassis>,
    pub(super) gateway_chassis: Table<HaChassis>,
    pub(super) dhcp: Table<DhcpRow>,
    pub(super) cache: ExposureCache,
}

impl Replica for Northbound {
    const DATABASE: &'static str = "OVN_Northbound";
    const TABLES: &'static [ovsdb::Table] = tables::UNDERLAY;

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        let of_ports = match table {
            "Logical_Switch" => self.ports.apply_list(row, "ports", change),
            "Logical_Switch_Port" => self.ports.apply(row, change),
            _ => false,
        };
        let of_others = match table {
            "NB_Global" => self.global.apply(change),
            "Logical_Switch" => self.switches.apply(row, change),
            "Logical_Router" => {
                self.routers.apply(row, change)
                    | self.router_ports.apply_list(row, "ports", change)
                    | self.nats.apply_list(row, "nat", change)
                    | self.balancers.apply_list(row, "load_balancer", change)
            }
            "Logical_Router_Port" => {
                self.router_ports.apply(row, change)
                    | self.gateway_chassis.apply_list(row, "gateway_chassis", change)
            }
            "Gateway_Chassis" => self.gateway_chassis.apply(row, change),
            "NAT" => self.nats.apply(row, change),
            "Load_Balancer" => self.balancers.apply(row, change),
            "HA_Chassis_Group" => self.ha_chassis.apply_list(row, "ha_chassis", change),
            "HA_Chassis" => self.ha_chassis.apply(row, change),
            "DHCP_Options" => self.dhcp.apply(row, change),
            _ => false,
        };
        of_ports | self.cache.invalidate_if(of_others)
    }

    fn is_populated(&self) -> bool {
        self.global.exists()
    }
}

impl Tracked for Northbound {
    fn track(&mut self, tracking: Tracking) {
        // No `..`, so that a new table cannot be left untracked.
        let Self {
            global: _,
            switches,
            ports,
            routers,
            router_ports,
            nats,
            balancers,
            ha_chassis,
            gateway_chassis,
            dhcp,
            cache: _,
        } = self;
        switches.track(tracking);
        ports.track(tracking);
        routers.track(tracking);
        router_ports.track(tracking);
        nats.track(tracking);
        balancers.track(tracking);
        ha_chassis.track(tracking);
        gateway_chassis.track(tracking);
        dhcp.track(tracking);
    }
}
