//! Rows in the shapes that northd and ovn-controller write, for the Southbound drivers' tests.

mod evpn;
mod ports;
mod properties;
mod routers;
mod stretched;

use sources::Southbound;

use crate::{neutron::*, node::Node};

pub const PORT: &str = "Port_Binding";
pub const BALANCER: &str = "Load_Balancer";
pub const GROUP: &str = "Logical_DP_Group";

pub fn cloud() -> Node<Southbound> {
    Node::new()
}

pub fn nat_entry(mac: &str, addresses: &str, resident: &str) -> String {
    format!("{mac} {addresses} is_chassis_resident(\"{resident}\")")
}

pub struct Schema;

/// The chassis of host `a` is the row `@a`, and the datapath of `x` is `@dp-x`.
pub type Rows = Written<Schema>;

impl Rows {
    /// Both ends of the link between a switch and a router.
    fn link(&mut self, network: &str, name: &str, router: &str, cidrs: &str) {
        let end = format!("lrp-{name}");
        self.port(network, name, &format!("type=patch; mac+=router; options{{peer}}={end}"));
        self.set(PORT, name, &format!("neutron:cidrs={cidrs}"));
        self.port(router, &end, &format!("type=patch; options{{peer}}={name}"));
        self.set(PORT, &end, &format!("mac+={GATEWAY_MAC} {cidrs}"));
    }

    fn router_balancer(&mut self, name: &str, router: &str, vip: &str) {
        self.set(GROUP, &format!("only-{router}"), &format!("datapaths+=@dp-{router}"))
            .set(BALANCER, name, &format!("name={name}; lr_datapath_group=@only-{router}"))
            .set(BALANCER, name, &format!("vips{{{vip}}}=10.0.0.9:80"));
    }

    pub fn annotate(&mut self, port: &str, vni: &str, asn: &str) {
        self.set(PORT, port, &format!("external_ids{{neutron_bgpvpn:vni}}={vni}"));
        self.set(PORT, port, &format!("external_ids{{neutron_bgpvpn:as}}={asn}"));
    }
}

impl Neutron for Rows {
    const PORT: &str = PORT;

    fn start(&mut self) {
        self.set("SB_Global", "global", "");
        for host in ["a", "b", "c"] {
            self.set("Chassis", host, &format!("name=id-{host}"));
        }
    }

    fn port(&mut self, network: &str, name: &str, edits: &str) {
        let datapath = format!("dp-{network}");
        self.set("Datapath_Binding", &datapath, &format!("external_ids{{name}}=neutron-{network}"))
            .set(PORT, name, &format!("logical_port={name}; datapath=@{datapath}"))
            .set(PORT, name, &format!("neutron:network_name=neutron-{network}; {edits}"));
    }

    fn unbound(&mut self, network: &str, name: &str, cidrs: &str) {
        let addresses = without_lengths(cidrs);
        self.port(network, name, &format!("mac+={VM_MAC} {addresses}; neutron:cidrs={cidrs}"));
    }

    fn vm(&mut self, network: &str, name: &str, cidrs: &str, host: &str) {
        self.unbound(network, name, cidrs);
        self.set(
            PORT,
            name,
            &format!("up=true; chassis=@{host}; neutron:device_owner=compute:nova"),
        );
    }

    fn gateway_on(&mut self, network: &str, name: &str, router: &str, cidrs: &str, host: &str) {
        let redirect = format!("cr-lrp-{name}");
        self.link(network, name, router, cidrs);
        self.port(router, &redirect, &format!("type=chassisredirect; chassis=@{host}"));
        let own = nat_entry(GATEWAY_MAC, &without_lengths(cidrs), &redirect);
        self.set(PORT, &redirect, &format!("mac+={GATEWAY_MAC} {cidrs}"))
            .set(
                PORT,
                &format!("lrp-{name}"),
                &format!("options{{chassis-redirect-port}}={redirect}"),
            )
            .set(PORT, name, "neutron:device_owner=network:router_gateway")
            .set(PORT, name, &format!("nat_addresses+={own}"));
    }

    fn interface(&mut self, network: &str, name: &str, router: &str, cidrs: &str) {
        self.link(network, name, router, cidrs);
    }

    fn fip(&mut self, router: &str, _: &str, address: &str, _: &str) {
        let entry = nat_entry(GATEWAY_MAC, address, &format!("cr-lrp-{router}"));
        self.set(PORT, router, &format!("nat_addresses+={entry}"));
    }

    fn distributed_fip(&mut self, router: &str, _: &str, address: &str, port: &str) {
        self.set(PORT, router, &format!("nat_addresses+={}", nat_entry(FIP_MAC, address, port)));
    }

    fn balancer(&mut self, network: &str, name: &str, router: &str, cidr: &str) {
        self.unbound(network, &format!("{name}-vip"), cidr);
        self.set(PORT, &format!("{name}-vip"), &format!("neutron:port_name=ovn-lb-vip-{name}"));
        self.router_balancer(name, router, &format!("{}:80", without_lengths(cidr)));
    }

    fn forwarding(&mut self, name: &str, router: &str, address: &str) {
        self.router_balancer(name, router, &format!("{address}:22"));
    }
}
