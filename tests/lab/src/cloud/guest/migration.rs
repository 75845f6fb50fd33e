//! Live migration and evacuation, step by step as Nova and Neutron do them.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{Vm, mac_bytes};
use crate::{Host, Node};

/// A guest with a tap on two nodes. A switch between them and the guest plays the hypervisors:
/// the guest keeps its link and its caches, and is joined to one tap at a time.
pub struct Migration {
    source: Vm,
    destination: Vm,
    hypervisor: Host,
    /// The hypervisor's links to the source and to the destination.
    links: [&'static str; 2],
}

impl Vm {
    /// The guest is cut off for a moment, so do this before measuring.
    pub fn migratable_to(self, node: &Arc<Node>) -> Result<Migration> {
        let (hypervisor, tap) =
            (Host::new(&format!("{}-qemu", self.guest.name))?, self.get_tap_name());
        hypervisor.write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")?;
        hypervisor.write("/run/rarp", rarp(&mac_bytes(&self.port.mac)?))?;
        let [namespace, ..] = hypervisor.namespace_paths();
        self.stop()?;
        self.node.ip(&format!("link set {tap} netns {namespace}"))?;
        self.node.cable(&tap, &hypervisor, "first")?;
        node.cable(&tap, &hypervisor, "second")?;
        hypervisor.ip(&format!(
            "link add switch up type bridge
            link set {tap} master switch up
            link set first master switch up
            link set second up"
        ))?;
        self.start()?;
        let (port, guest) = (self.port.clone(), self.guest.clone());
        let destination = Vm { port, guest, node: node.clone() };
        Ok(Migration { source: self, destination, hypervisor, links: ["first", "second"] })
    }
}

impl Migration {
    /// The guest's memory starts to be copied. It goes on running at the source.
    pub fn begin(&self) -> Result<()> {
        self.destination.start()?;
        let both = format!("{},{}", self.source.node.hostname, self.destination.node.hostname);
        let options = [("requested-chassis", both.as_str()), ("activation-strategy", "rarp")];
        self.source.port.row.set_keys("options", &options)
    }

    /// The guest stops at the source, runs at the destination, and announces itself there.
    pub fn resume(&self) -> Result<()> {
        let [source, destination] = self.links;
        self.hypervisor
            .ip(&format!("link set {source} nomaster\nlink set {destination} master switch"))?;
        self.hypervisor.run(&[
            "socat",
            "-u",
            "OPEN:/run/rarp",
            &format!("INTERFACE:{destination}"),
        ])?;
        Ok(())
    }

    /// Nova tells Neutron that the guest has moved.
    pub fn activate(&self) -> Result<()> {
        self.settle_on(&self.destination.node)
    }

    pub fn clean_up_source(&self) -> Result<()> {
        self.source.stop()
    }

    /// Gives up before the guest has moved.
    pub fn abort(&self) -> Result<()> {
        self.settle_on(&self.source.node)?;
        self.destination.stop()
    }

    /// Rebuilds the guest at the destination, without a word to the source.
    pub fn evacuate(&self) -> Result<()> {
        self.activate()?;
        self.destination.start()?;
        self.resume()
    }

    /// After a completed migration, prepares the way back.
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.source, &mut self.destination);
        self.links.reverse();
    }

    pub fn delete_port(&self) -> Result<()> {
        self.source.port.delete()
    }

    fn settle_on(&self, node: &Node) -> Result<()> {
        let row = &self.source.port.row;
        row.cloud.commit([
            row.update(json!({"options": ["map", [["requested-chassis", node.hostname]]]})),
            row.merge("external_ids", &[("neutron:host_id", &node.hostname)]),
        ])
    }
}

fn rarp(mac: &[u8]) -> Vec<u8> {
    const ETHERTYPE_AND_REQUEST: [u8; 10] = [0x80, 0x35, 0, 1, 8, 0, 6, 4, 0, 3];
    [&[0xff; 6][..], mac, &ETHERTYPE_AND_REQUEST, mac, &[0; 4], mac, &[0; 4]].concat()
}
