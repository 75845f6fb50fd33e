//! Guests: a host behind a port, with trunk subports and virtual addresses.

mod migration;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::network::gateway_address;
use super::{Network, Port};
use crate::client::answer_with_name;
use crate::{Host, Node, ovsdb_map, wait_until};
pub use migration::Migration;

/// A running guest. It answers pings, and TCP and UDP on [`ECHO_PORT`](crate::ECHO_PORT).
pub struct Vm {
    pub port: Port,
    pub guest: Host,
    node: Arc<Node>,
}

impl Network {
    /// Creates a port, binds it and boots a guest on it.
    pub fn vm(&self, name: &str, addresses: &[&str], node: &Arc<Node>) -> Result<Vm> {
        let vm =
            Vm { port: self.port(name, addresses)?, guest: Host::new(name)?, node: node.clone() };
        node.cable(&vm.get_tap_name(), &vm.guest, "eth0")?;
        configure(&vm.guest, &vm.port)?;
        vm.port.bind(node)?;
        vm.start()?;
        Ok(vm)
    }

    /// An IPv4 address that any of the parents may claim, as with keepalived.
    pub fn virtual_port(&self, address: &str, parents: &[&Vm]) -> Result<Port> {
        let port = self.draft_port("vip", &[address])?;
        let parents: Vec<&str> = parents.iter().map(|vm| vm.port.id.as_str()).collect();
        let options = ovsdb_map([("virtual-ip", address), ("virtual-parents", &parents.join(","))]);
        self.row.cloud.commit(port.insertion(
            "",
            "",
            json!({"type": "virtual", "options": options}),
        ))?;
        Ok(port)
    }
}

impl Vm {
    /// Plugs the guest into its node, which brings the port up.
    pub fn start(&self) -> Result<()> {
        let (tap, id) = (self.get_tap_name(), &self.port.id);
        self.node.sh(&format!(
            "ovs-vsctl --no-wait add-port br-int {tap} -- set Interface {tap} external_ids:iface-id={id}"
        ))?;
        Ok(())
    }

    /// Unplugs the guest. The port stays bound, and goes down.
    pub fn stop(&self) -> Result<()> {
        self.node.run(&["ovs-vsctl", "--no-wait", "del-port", &self.get_tap_name()])?;
        Ok(())
    }

    /// Removes the guest from its node, and its port from the cloud.
    pub fn delete(&self) -> Result<()> {
        let tap = self.get_tap_name();
        self.node
            .sh(&format!("ovs-vsctl --no-wait --if-exists del-port {tap}; ip link del {tap}"))?;
        self.port.delete()
    }

    /// Adds a trunk subport. Its VLAN link gets a host of its own, to keep the routing apart.
    pub fn subport(
        &self,
        name: &str,
        network: &Network,
        addresses: &[&str],
        tag: u16,
    ) -> Result<Port> {
        let port = network.draft_port(name, addresses)?;
        let columns = json!({"parent_name": self.port.id, "tag_request": tag});
        port.row.cloud.commit(port.insertion("trunk:subport", "", columns))?;
        let host = Host::new(name)?;
        let [namespace, ..] = host.namespace_paths();
        self.guest.ip(&format!(
            "link add link eth0 name sub type vlan id {tag}\nlink set sub netns {namespace} name eth0"
        ))?;
        configure(&host, &port)?;
        Ok(port)
    }

    /// Takes a virtual port's address and announces it until OVN agrees. Neutron then notes the host.
    pub fn claim(&self, vip: &Port) -> Result<()> {
        let address = vip.address(true)?;
        self.guest.ip(&format!("address add {address}/32 dev eth0"))?;
        // A guest that has held the address before still listens on it.
        if !self.guest.sh("ss -Hltn")?.contains(&format!(" {address}:")) {
            answer_with_name(&self.guest, address)?;
        }
        self.guest
            .write("/run/arp", gratuitous_arp(&self.port.mac, address.to_string().parse()?)?)?;
        wait_until(|| {
            self.guest.run(&["socat", "-u", "OPEN:/run/arp", "INTERFACE:eth0"])?;
            let binding = json!(["logical_port", "==", vip.id]);
            let parent = vip.row.cloud.central.sb.get("Port_Binding", binding, "virtual_parent")?;
            ensure!(parent == self.port.id, "OVN has not given {address} to {}", self.guest.name);
            Ok(())
        })?;
        vip.row.set_keys("external_ids", &[("neutron:parent_hostname", &self.node.hostname)])
    }

    pub fn get_tap_name(&self) -> String {
        format!("tap{}", &self.port.id[..11])
    }
}

fn configure(guest: &Host, port: &Port) -> Result<()> {
    // The MTU leaves room for Geneve.
    let mut lines = format!("link set lo up\nlink set eth0 address {} mtu 1400 up\n", port.mac);
    for cidr in &port.cidrs {
        let flag = if cidr.addr().is_ipv6() { "nodad" } else { "" };
        let gateway = gateway_address(cidr);
        lines +=
            &format!("address add {cidr} dev eth0 {flag}\nroute replace default via {gateway}\n");
    }
    guest.ip(&lines)?;
    port.cidrs.iter().try_for_each(|cidr| answer_with_name(guest, cidr.addr()))
}

fn gratuitous_arp(mac: &str, address: Ipv4Addr) -> Result<Vec<u8>> {
    const ETHERTYPE_AND_REQUEST: [u8; 10] = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
    let mac = mac_bytes(mac)?;
    let address = address.octets();
    Ok([&[0xff; 6][..], &mac, &ETHERTYPE_AND_REQUEST, &mac, &address, &[0; 6], &address].concat())
}

fn mac_bytes(mac: &str) -> Result<Vec<u8>> {
    Ok(mac.split(':').map(|byte| u8::from_str_radix(byte, 16)).collect::<Result<_, _>>()?)
}
