//! Rows in the shapes that Neutron writes, for the tests of the Northbound driver.

mod dhcp;
mod domains;
mod ports;
mod properties;
mod routers;
mod tenants;

use sources::Northbound;

use crate::{neutron::*, node::Node};

pub const SWITCH: &str = "Logical_Switch";
pub const PORT: &str = "Logical_Switch_Port";
pub const ROUTER: &str = "Logical_Router";
pub const ROUTER_PORT: &str = "Logical_Router_Port";
pub const NAT: &str = "NAT";
pub const BALANCER: &str = "Load_Balancer";

pub fn cloud() -> Node<Northbound> {
    Node::new()
}

pub struct Schema;

pub type Rows = Written<Schema>;

impl Rows {
    pub fn annotate(&mut self, network: &str, vpn_type: &str, vni: &str) {
        self.set(SWITCH, network, &format!("external_ids{{neutron_bgpvpn:type}}={vpn_type}"));
        self.set(SWITCH, network, &format!("external_ids{{neutron_bgpvpn:vni}}={vni}"));
    }
}

impl Neutron for Rows {
    const PORT: &str = PORT;

    fn start(&mut self) {
        self.set("NB_Global", "global", "");
    }

    fn port(&mut self, network: &str, name: &str, edits: &str) {
        self.set(SWITCH, network, &format!("name=neutron-{network}; ports+=@{name}"));
        self.set(PORT, name, &format!("name={name}; {edits}"));
    }

    fn unbound(&mut self, network: &str, name: &str, cidrs: &str) {
        let addresses = without_lengths(cidrs);
        let edits = format!("addresses+={VM_MAC} {addresses}; neutron:cidrs={cidrs}");
        self.port(network, name, &edits);
    }

    fn vm(&mut self, network: &str, name: &str, cidrs: &str, host: &str) {
        self.unbound(network, name, cidrs);
        let edits = format!("up=true; options{{requested-chassis}}={host}; neutron:host_id={host}");
        self.set(PORT, name, &edits);
    }

    fn gateway_on(&mut self, network: &str, name: &str, router: &str, cidrs: &str, host: &str) {
        let port = format!("lrp-{name}");
        self.set(ROUTER, router, &format!("name=neutron-{router}; ports+=@{port}"));
        self.set(ROUTER_PORT, &port, &format!("name={port}; mac={GATEWAY_MAC}"))
            .set(ROUTER_PORT, &port, &format!("neutron:network_name=neutron-{network}"))
            .set(ROUTER_PORT, &port, &format!("status{{hosting-chassis}}=id-{host}"));
        for cidr in cidrs.split(' ') {
            self.set(ROUTER_PORT, &port, &format!("networks+={cidr}"));
        }
    }

    fn interface(&mut self, network: &str, name: &str, router: &str, cidrs: &str) {
        self.port(network, name, "type=router; up=true; addresses+=router");
        self.set(PORT, name, "neutron:device_owner=network:router_interface").set(
            PORT,
            name,
            &format!("neutron:device_id={router}; neutron:cidrs={cidrs}"),
        );
        let port = format!("lrp-{name}");
        self.set(ROUTER, router, &format!("name=neutron-{router}; ports+=@{port}"));
        self.set(ROUTER_PORT, &port, &format!("name={port}; neutron:is_ext_gw=False"));
    }

    fn fip(&mut self, router: &str, id: &str, address: &str, port: &str) {
        self.set(ROUTER, router, &format!("name=neutron-{router}; nat+=@{id}"))
            .set(NAT, id, "type=dnat_and_snat; neutron:fip_network_id=pub")
            .set(NAT, id, &format!("external_ip={address}; logical_port={port}"));
    }

    fn distributed_fip(&mut self, router: &str, id: &str, address: &str, port: &str) {
        self.fip(router, id, address, port);
        self.set(NAT, id, &format!("external_mac={FIP_MAC}"));
    }

    fn balancer(&mut self, network: &str, name: &str, router: &str, cidr: &str) {
        self.unbound(network, &format!("{name}-vip"), cidr);
        let vip = without_lengths(cidr);
        self.set(BALANCER, name, &format!("name={name}; vips{{{vip}:80}}=10.0.0.9:80"))
            .set(BALANCER, name, &format!("neutron:vip_port_id={name}-vip"))
            .set(BALANCER, name, &format!("external_ids{{lr_ref}}=neutron-{router}"));
    }

    fn forwarding(&mut self, name: &str, router: &str, address: &str) {
        self.set(BALANCER, name, &format!("name={name}; neutron:router_name=neutron-{router}"));
        self.set(BALANCER, name, &format!("vips{{{address}:22}}=10.0.0.5:22"));
    }
}
