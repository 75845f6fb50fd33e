//! The drivers that read the Southbound database: what OVN has bound, by chassis id.

mod binding;
mod candidates;
mod chassis_table;
mod database;
mod evaluation;
mod evpn;
mod explain;
mod groups;
mod inventory;
mod routers;
mod rows;
mod stretched;

use std::net::IpAddr;

use model::{
    chassis::Chassis,
    explain::{Finding, Subject},
    exposure::Exposures,
    inventory::{FloatingIp, Inventory},
    settings::Settings,
};
pub use stretched::StretchedL2;

pub use self::{chassis_table::ChassisTable, database::Southbound};
use self::{database::DATABASE, evaluation::Evaluation};
use crate::{Driver, resolve::cache::ExposureCache, store::Tracked};

impl Driver for Southbound {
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

    fn take_inventory(&mut self) -> Inventory {
        self.read_untracked(inventory::take_inventory)
    }
}
