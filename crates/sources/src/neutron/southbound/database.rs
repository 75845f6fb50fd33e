//! The replica of the Southbound database.

use super::{
    binding::Binding,
    groups::DatapathGroups,
    rows::{ChassisRow, Datapath, HaChassis, LoadBalancer, NatEntry},
};
use crate::neutron::rows::GlobalRow;
use crate::{
    resolve::cache::ExposureCache,
    store::{Key, Table, Tracked, Tracking},
};
use ovsdb::{Replica, RowChange, Uuid};

/// It is also the EVPN driver, which reads the same rows under another method.
pub const DATABASE: &str = "OVN_Southbound";

#[derive(Default)]
pub struct Southbound {
    pub(super) global: GlobalRow,
    pub(super) chassis: Table<ChassisRow>,
    pub(super) ha_chassis: Table<HaChassis>,
    pub(super) datapaths: Table<Datapath>,
    pub(super) ports: Table<Binding>,
    /// The members of the ports' `nat_addresses`. One port can have thousands.
    pub(super) nat_entries: Table<NatEntry>,
    pub(super) balancers: Table<LoadBalancer>,
    pub(super) groups: DatapathGroups,
    pub(super) cache: ExposureCache,
}

impl Replica for Southbound {
    const DATABASE: &'static str = DATABASE;
    const TABLES: &'static [ovsdb::Table] = &[
        GlobalRow::table("SB_Global"),
        ovsdb::Table { name: "Chassis", columns: &["name", "hostname"] },
        ovsdb::Table { name: "HA_Chassis_Group", columns: &["ha_chassis"] },
        ovsdb::Table { name: "HA_Chassis", columns: &["chassis", "priority"] },
        ovsdb::Table { name: "Datapath_Binding", columns: &["external_ids"] },
        ovsdb::Table {
            name: "Port_Binding",
            columns: &[
                "logical_port",
                "type",
                "datapath",
                "chassis",
                "additional_chassis",
                "requested_chassis",
                "ha_chassis_group",
                "parent_port",
                "up",
                "mac",
                "tag",
                "nat_addresses",
                "options",
                "external_ids",
            ],
        },
        ovsdb::Table {
            name: "Load_Balancer",
            columns: &[
                "name",
                "vips",
                "lr_datapath_group",
                "ls_datapath_group",
                "datapath_group",
                "datapaths",
            ],
        },
        ovsdb::Table { name: "Logical_DP_Group", columns: &["datapaths"] },
    ];

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        let of_ports = table == "Port_Binding" && self.ports.apply(row, change);
        let of_others = match table {
            "SB_Global" => self.global.apply(change),
            "Chassis" => self.chassis.apply(row, change),
            "HA_Chassis_Group" => self.ha_chassis.apply_list(row, "ha_chassis", change),
            "HA_Chassis" => self.ha_chassis.apply(row, change),
            "Datapath_Binding" => self.datapaths.apply(row, change),
            "Port_Binding" => self.nat_entries.apply_members(row, "nat_addresses", change),
            "Load_Balancer" => self.balancers.apply(row, change),
            "Logical_DP_Group" => {
                // Most groups serve logical flows, and come and go with every network of the cloud.
                // The lookup is remembered, so a load balancer that takes the group later matters.
                self.groups.apply(row, change) && self.balancers.find(Key::row(row)).count() > 0
            }
            _ => false,
        };
        of_ports | self.cache.invalidate_if(of_others)
    }

    fn is_populated(&self) -> bool {
        self.global.exists()
    }
}

impl Tracked for Southbound {
    fn track(&mut self, tracking: Tracking) {
        // No `..`, so that a new table cannot be left untracked.
        let Self {
            global: _,
            chassis,
            ha_chassis,
            datapaths,
            ports,
            nat_entries,
            balancers,
            groups,
            cache: _,
        } = self;
        chassis.track(tracking);
        ha_chassis.track(tracking);
        datapaths.track(tracking);
        ports.track(tracking);
        nat_entries.track(tracking);
        balancers.track(tracking);
        groups.track(tracking);
    }
}
