//! A gateway fails over; and the floor, which is the same objects written by `ip -batch`,
//! and with the `ovn` method by one transaction before that.

use std::net::IpAddr;
use std::time::Instant;

use anyhow::{Context, Result};
use lab::{NodeState, Signal};
use serde_json::{Value, json};

use super::Testbed;
use crate::cloud::{Chassis, Router, Schema};
use crate::trial::{Kernel, Measure};

impl Testbed {
    pub(super) fn move_gateway(&mut self, here: bool) -> Result<()> {
        let router = self.trial.cloud.router();
        let addresses = self.addresses_of(&router);
        let (to, measure): (_, fn(_) -> _) = match here {
            true => (Chassis::HERE, Measure::Arrival),
            false => (router.gateway.chassis, Measure::Departure),
        };
        self.settle()?;
        let start = self.commit(self.trial.cloud.schema.rows().move_gateway(&router, to))?;
        self.time(start, &addresses, here, measure)?;
        Ok(())
    }

    pub(super) fn leave_kernel_alone(&mut self) -> Result<()> {
        self.peer = None;
        self.node().frr.stop()?;
        self.node().vswitchd.signal(Signal::SIGSTOP)
    }

    fn addresses_of(&self, router: &Router) -> Vec<IpAddr> {
        let behind = router.vms.iter().map(|port| port.floating_ip.unwrap_or(port.address()));
        behind.chain([router.gateway.address()]).collect()
    }

    /// Ends with the agent stopped, and its programming and FRR lines in place.
    pub(super) fn gateway_beside_floor(&mut self, rounds: usize) -> Result<()> {
        let mut made = None;
        for _ in 0..rounds {
            self.move_gateway(true)?;
            // Reading the state takes FRR and Open vSwitch.
            if made.is_none() && self.peer.is_some() {
                made = Some(self.state()?);
            }
            self.move_gateway(false)?;
        }
        self.settle()?;
        self.node().agent.stop()?;

        let router = self.trial.cloud.router();
        let addresses = self.addresses_of(&router);
        let objects = self.objects_of(&router);
        let batch = |verb: &str| -> String {
            objects.iter().map(|(kind, rest)| format!("{kind} {verb} {rest}\n")).collect()
        };
        self.node().write("/run/arrive", batch("add"))?;
        self.node().write("/run/leave", batch("delete"))?;
        for _ in 0..rounds {
            let [bind, unbind] = bindings(&addresses, &router.gateway.mac());
            self.settle()?;
            let start = Instant::now();
            self.write_local_ovn(bind)?;
            self.node().run(&["ip", "-batch", "/run/arrive"])?;
            self.time(start, &addresses, true, Measure::FloorArrival)?;
            if let Some(made) = made.take() {
                self.state()?
                    .ensure_same_as(&made)
                    .context("the floor is not the agent's objects")?;
            }
            self.node().run(&["ip", "-batch", "/run/leave"])?;
            self.write_local_ovn(unbind)?;
            self.await_withdrawal(&addresses)?;
        }
        Ok(())
    }

    fn write_local_ovn(&self, operations: Vec<Value>) -> Result<()> {
        self.local_ovn.as_ref().map_or(Ok(()), |local| local.nb.transact(operations).map(drop))
    }

    fn state(&self) -> Result<NodeState> {
        self.settle()?;
        let mut state = self.node().state()?;
        if self.local_ovn.is_some() {
            let rows = self.node().run(&["ovn-nbctl", "static-mac-binding-list"])?;
            state.lines.extend(rows.lines().map(String::from));
        }
        Ok(state)
    }

    /// The kind of each and the rest of its `ip` line, with the announcements last.
    fn objects_of(&self, router: &Router) -> Vec<(&'static str, String)> {
        let (addresses, mac) = (self.addresses_of(router), router.gateway.mac());
        // Only the Northbound driver knows a floating IP's MAC.
        let with_mac = match self.trial.cloud.schema {
            Schema::Northbound => &addresses[..],
            Schema::Southbound => &[router.gateway.address()],
        };
        let mut objects = Vec::new();
        let mut each = |addresses: &[IpAddr], kind, before: &str, after: &str| {
            objects.extend(addresses.iter().map(|it| (kind, format!("{before}{it}{after}"))));
        };
        if self.local_ovn.is_none() {
            each(&addresses, "route", "", " dev br-ex table br-ex");
            each(with_mac, "neighbour", "", &format!(" dev br-ex lladdr {mac} nud permanent"));
        }
        if self.trial.kernel == Kernel::Host {
            each(&addresses, "route", "blackhole ", " table 4179 protocol 179 metric 179");
        } else {
            each(&addresses, "rule", "to ", " table br-ex priority 32000");
            each(&addresses, "address", "", "/32 dev bgp-nic");
        }
        objects
    }
}

/// The transactions that add and remove what the node's own OVN needs for these addresses.
fn bindings(addresses: &[IpAddr], mac: &str) -> [Vec<Value>; 2] {
    const TABLE: &str = "Static_MAC_Binding";
    let insert = |address: &IpAddr| {
        json!({"op": "insert", "table": TABLE, "row": {"logical_port": "bgp-router-openstack",
            "ip": address, "mac": mac, "override_dynamic_mac": true}})
    };
    let delete = json!({"op": "delete", "table": TABLE, "where": [["mac", "==", mac]]});
    [addresses.iter().map(insert).collect(), vec![delete]]
}
