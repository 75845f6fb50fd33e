//! Routers, their gateways and their floating IPs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::network::gateway_address;
use super::row::neutron_name;
use super::{Cloud, Network, Port, Row};
use crate::{Node, ovsdb_map, wait_until};

#[derive(Clone)]
pub struct Router {
    pub row: Row,
}

/// A router's port on a provider network.
pub struct Gateway {
    /// The router's side.
    pub row: Row,
    pub router: Router,
    port: Port,
    chassis_group: Row,
}

/// What Neutron's `enable_distributed_floating_ip` makes of a floating IP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Distributed,
    Centralized,
}

pub struct FloatingIp {
    pub row: Row,
    router: Row,
    address: String,
}

impl Cloud {
    /// A router with an interface in every subnet of these networks.
    pub fn router(&self, name: &str, networks: &[&Network]) -> Result<Router> {
        let row = Row::new(self, "Logical_Router");
        self.commit([row.insert(json!({
            "name": neutron_name(&row),
            "enabled": true,
            "options": ovsdb_map([("always_learn_from_arp_request", "false"), ("dynamic_neigh_routers", "true")]),
            "external_ids": ovsdb_map([("neutron:router_name", name)]),
        }))])?;
        let router = Router { row };
        networks.iter().try_for_each(|network| router.attach(network))?;
        Ok(router)
    }
}

impl Router {
    /// Adds an interface for each subnet.
    pub fn attach(&self, network: &Network) -> Result<()> {
        for subnet in &network.subnets {
            let port = network.draft_port("", &[&gateway_address(subnet).to_string()])?;
            self.row.cloud.commit(self.connect(&port, false).1)?;
        }
        Ok(())
    }

    /// Removes all its ports on a network: its interfaces, or its gateway.
    pub fn detach(&self, network: &Network) -> Result<()> {
        let cloud = &self.row.cloud;
        let on_network = ("neutron:network_name", neutron_name(&network.row));
        let sides = [
            ("Logical_Router_Port", &self.row, ("neutron:router_name", neutron_name(&self.row))),
            ("Logical_Switch_Port", &network.row, ("neutron:device_id", self.row.uuid.clone())),
        ];
        let mut operations = Vec::new();
        for (table, parent, of_router) in sides {
            let ids = json!(["external_ids", "includes", ["map", [on_network, of_router]]]);
            let ports = Row::find(cloud, table, ids)?;
            operations.extend(ports.iter().map(|port| parent.unlink("ports", port)));
        }
        cloud.commit(operations)
    }

    /// Adds a gateway without SNAT, hosted by the first of the nodes that is alive.
    pub fn gateway(
        &self,
        network: &Network,
        addresses: &[&str],
        nodes: &[&Node],
    ) -> Result<Gateway> {
        let cloud = &self.row.cloud;
        let port = network.draft_port("", addresses)?;
        let (row, mut operations) = self.connect(&port, true);
        let chassis_group = Row::new(cloud, "HA_Chassis_Group");
        operations.push(chassis_group.insert(json!({"name": format!("neutron-{}", port.id)})));
        operations.push(row.update(json!({"ha_chassis_group": chassis_group.reference()})));
        for cidr in &port.cidrs {
            let route = Row::new(cloud, "Logical_Router_Static_Route");
            operations.push(route.insert(json!({
                "ip_prefix": if cidr.addr().is_ipv4() { "0.0.0.0/0" } else { "::/0" },
                "nexthop": gateway_address(cidr),
                "external_ids": ovsdb_map([("neutron:is_ext_gw", "true")]),
            })));
            operations.push(self.row.link("static_routes", &route));
        }
        let gateway = Gateway { row, router: self.clone(), port, chassis_group };
        operations.extend(gateway.scheduling(nodes));
        cloud.commit(operations)?;
        gateway.claim(nodes)?;
        Ok(gateway)
    }

    /// The router's port that faces `port`, and the operations that create both.
    fn connect(&self, port: &Port, is_gateway: bool) -> (Row, Vec<Value>) {
        let (row, name) =
            (Row::new(&self.row.cloud, "Logical_Router_Port"), format!("lrp-{}", port.id));
        let mut options = vec![("router-port", name.as_str())];
        if is_gateway {
            options.extend([("nat-addresses", "router"), ("exclude-lb-vips-from-garp", "true")]);
        }
        let owner = if is_gateway { "network:router_gateway" } else { "network:router_interface" };
        let columns = json!({"type": "router", "addresses": "router", "up": true, "options": ovsdb_map(options)});
        let mut operations = port.insertion(owner, &self.row.uuid, columns).to_vec();
        operations.push(row.insert(json!({
            "name": name,
            "mac": port.mac,
            "networks": ["set", port.cidr_texts()],
            "external_ids": ovsdb_map([
                ("neutron:is_ext_gw", if is_gateway { "True" } else { "False" }),
                ("neutron:network_name", &neutron_name(&port.network.row)),
                ("neutron:router_name", &neutron_name(&self.row)),
            ]),
        })));
        operations.push(self.row.link("ports", &row));
        (row, operations)
    }
}

impl Gateway {
    /// Gives the gateway new candidates, the most preferred first.
    pub fn schedule(&self, nodes: &[&Node]) -> Result<()> {
        self.row.cloud.commit(self.scheduling(nodes))?;
        self.claim(nodes)
    }

    fn claim(&self, nodes: &[&Node]) -> Result<()> {
        self.row.cloud.claim(&format!("cr-lrp-{}", self.port.id), nodes.first().copied())
    }

    /// Waits until OVN reports that this node hosts it.
    pub fn expect_on(&self, node: &Node) -> Result<()> {
        wait_until(|| {
            let status = self.row.get("status")?;
            let expected = ovsdb_map([("hosting-chassis", node.chassis.as_str())]);
            ensure!(status == expected, "the gateway is not on {}: {status}", node.name);
            Ok(())
        })
    }

    fn scheduling(&self, nodes: &[&Node]) -> Vec<Value> {
        let cloud = &self.row.cloud;
        let mut operations = vec![self.chassis_group.update(json!({"ha_chassis": ["set", []]}))];
        for (node, priority) in nodes.iter().rev().zip(1..) {
            let member = Row::new(cloud, "HA_Chassis");
            operations
                .push(member.insert(json!({"chassis_name": node.chassis, "priority": priority})));
            operations.push(self.chassis_group.link("ha_chassis", &member));
        }
        if cloud.light {
            let hosting = nodes.first().map(|node| ("hosting-chassis", node.chassis.as_str()));
            operations.push(self.row.update(json!({"status": ovsdb_map(hosting)})));
        }
        operations
    }

    /// Translates all IPv4 that leaves to the gateway's address.
    pub fn enable_snat(&self) -> Result<()> {
        let nat = Row::new(&self.row.cloud, "NAT");
        let columns = json!({"type": "snat", "logical_ip": "0.0.0.0/0", "external_ip": self.port.address(true)?});
        self.row.cloud.commit([nat.insert(columns), self.router.row.link("nat", &nat)])
    }

    /// Adds centralized floating IPs in one transaction, each with a fixed IP that no port has.
    pub fn add_unused_floating_ips(
        &self,
        pairs: impl Iterator<Item = (String, String)>,
    ) -> Result<()> {
        let network = ovsdb_map([("neutron:fip_network_id", self.port.network.row.uuid.as_str())]);
        self.row.cloud.commit(pairs.flat_map(|(external_ip, logical_ip)| {
            let nat = Row::new(&self.row.cloud, "NAT");
            let columns = json!({"type": "dnat_and_snat", "external_ip": external_ip, "logical_ip": logical_ip, "external_ids": network});
            [nat.insert(columns), self.router.row.link("nat", &nat)]
        }))
    }

    pub fn floating_ip(&self, address: &str, target: &Port, mode: Mode) -> Result<FloatingIp> {
        let cloud = &self.row.cloud;
        let fip = FloatingIp {
            row: Row::new(cloud, "NAT"),
            router: self.router.row.clone(),
            address: address.to_owned(),
        };
        let mac = cloud.new_mac();
        let mut columns = json!({
            "type": "dnat_and_snat",
            "external_ip": address,
            "options": ovsdb_map([("stateless", "false")]),
            "external_ids": ovsdb_map([
                ("neutron:fip_id", fip.row.uuid.as_str()),
                ("neutron:fip_external_mac", &mac),
                ("neutron:fip_network_id", &self.port.network.row.uuid),
                ("neutron:router_name", &neutron_name(&fip.router)),
            ]),
        });
        if mode == Mode::Distributed {
            columns["external_mac"] = json!(mac);
            columns["gateway_port"] = self.row.reference();
        }
        let creation = [fip.row.insert(columns), fip.router.link("nat", &fip.row)];
        cloud.commit(creation.into_iter().chain(fip.association(target)?))?;
        Ok(fip)
    }
}

impl FloatingIp {
    /// Points it at another port. As in Neutron, the row is updated in place.
    pub fn move_to(&self, target: &Port) -> Result<()> {
        self.row.cloud.commit(self.association(target)?)
    }

    pub fn delete(&self) -> Result<()> {
        self.row.cloud.commit([self.router.unlink("nat", &self.row)])
    }

    fn association(&self, target: &Port) -> Result<[Value; 3]> {
        Ok([
            self.row
                .update(json!({"logical_port": target.id, "logical_ip": target.address(true)?})),
            self.row.merge("external_ids", &[("neutron:fip_port_id", &target.id)]),
            // Only the Python agent reads this.
            target.row.merge("external_ids", &[("neutron:port_fip", &self.address)]),
        ])
    }
}
