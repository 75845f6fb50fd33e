//! The driver that reads the Northbound database: what Neutron asked for, by host name.

mod candidates;
mod database;
mod dhcp;
mod evaluation;
mod explain;
mod hosts;
mod inventory;
mod port;
mod rows;
mod tables;

use std::net::IpAddr;

use model::{
    chassis::Chassis,
    explain::{Finding, Subject},
    exposure::Exposures,
    inventory::{FloatingIp, Inventory},
    name::Name,
    settings::Settings,
};
use ovsdb::{Replica, RowChange, Uuid};

pub use self::database::Northbound;
use self::evaluation::Evaluation;
use crate::{Driver, resolve::cache::ExposureCache, store::Tracked};

/// The same driver for the `vrf`, `l2vni` and `dynamic` methods, which need more of the database.
#[derive(Default)]
pub struct NorthboundEvpn(Northbound);

impl Driver for Northbound {
    fn expose(&mut self, chassis: &Chassis, settings: &Settings) -> Exposures {
        let mut cache = std::mem::take(&mut self.cache);
        self.track(cache.begin(chassis, settings, self.ports.touched()));
        let (exposures, cache) = Evaluation::run(self, chassis, settings, cache).builder.finish();
        self.cache = cache;
        exposures
    }

    fn explain(
        &mut self,
        subject: &Subject,
        chassis: &Chassis,
        settings: &Settings,
    ) -> Vec<Finding> {
        self.read_untracked(|db| {
            explain::explain(
                &Evaluation::run(db, chassis, settings, ExposureCache::default()),
                subject,
            )
        })
    }

    fn list_floating_ips(&mut self, is_selected: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp> {
        self.read_untracked(|db| inventory::list_floating_ips(db, is_selected))
    }

    fn list_migrating_ports(&mut self) -> Vec<Name> {
        self.read_untracked(|db| {
            db.ports.find(port::get_migrating_index()).map(|it| it.name.clone()).collect()
        })
    }

    fn take_inventory(&mut self) -> Inventory {
        self.read_untracked(inventory::take_inventory)
    }
}

impl Replica for NorthboundEvpn {
    const DATABASE: &'static str = Northbound::DATABASE;
    const TABLES: &'static [ovsdb::Table] = tables::EVPN;

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        self.0.apply(table, row, change)
    }

    fn is_populated(&self) -> bool {
        self.0.is_populated()
    }
}

impl Driver for NorthboundEvpn {
    fn expose(&mut self, chassis: &Chassis, settings: &Settings) -> Exposures {
        self.0.expose(chassis, settings)
    }

    fn explain(
        &mut self,
        subject: &Subject,
        chassis: &Chassis,
        settings: &Settings,
    ) -> Vec<Finding> {
        self.0.explain(subject, chassis, settings)
    }

    fn list_floating_ips(&mut self, is_selected: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp> {
        self.0.list_floating_ips(is_selected)
    }

    fn list_migrating_ports(&mut self) -> Vec<Name> {
        self.0.list_migrating_ports()
    }

    fn take_inventory(&mut self) -> Inventory {
        self.0.take_inventory()
    }
}
