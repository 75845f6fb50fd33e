//! Drivers turn the rows of an OVN database into exposures. Nothing here does I/O.

mod neutron;
mod resolve;
mod store;

use std::net::IpAddr;

use model::{
    chassis::Chassis,
    explain::{Finding, Subject},
    exposure::Exposures,
    inventory::{FloatingIp, Inventory},
    name::Name,
    settings::Settings,
};
pub use neutron::{
    northbound::{Northbound, NorthboundEvpn},
    southbound::{ChassisTable, Southbound, StretchedL2},
};

/// The queries on a [replica](ovsdb::Replica) of one of OVN's databases.
pub trait Driver {
    /// Returns what the rows expose through `chassis`. From then on,
    /// [`apply`](ovsdb::Replica::apply) returns false for updates that do not affect this result.
    fn expose(&mut self, chassis: &Chassis, settings: &Settings) -> Exposures;

    /// Returns a finding for each row that has `subject`, exposed ones first. It scans the tables,
    /// and does not change their read sets.
    fn explain(
        &mut self,
        subject: &Subject,
        chassis: &Chassis,
        settings: &Settings,
    ) -> Vec<Finding>;

    /// Returns the floating IPs whose address `is_selected`. It scans a table, untracked.
    fn list_floating_ips(&mut self, is_selected: &dyn Fn(IpAddr) -> bool) -> Vec<FloatingIp>;

    /// Returns the migrating ports for which the driver needs [`Chassis::migrating_ports`].
    fn list_migrating_ports(&mut self) -> Vec<Name> {
        Vec::new()
    }

    /// It scans the tables, untracked.
    fn take_inventory(&mut self) -> Inventory;
}
