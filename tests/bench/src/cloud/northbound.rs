//! The rows that Neutron writes.

use lab::ovsdb_map;
use serde_json::{Value, json};

use super::file::{Record, mutate};
use super::{Chassis, Id, Network, Port, Router, Rows, update};

const SWITCH: &str = "Logical_Switch";
const PORT: &str = "Logical_Switch_Port";
const ROUTER: &str = "Logical_Router";
const ROUTER_PORT: &str = "Logical_Router_Port";

pub struct Northbound;

impl Rows for Northbound {
    fn chassis(&self, _: &mut Record, _: Chassis) {}

    fn network(&self, record: &mut Record, network: &Network) {
        let vni = network.provider.and_then(|provider| provider.vni).map(|vni| vni.to_string());
        let annotation =
            vni.iter().flat_map(|vni| [("neutron_bgpvpn:type", "l3"), ("neutron_bgpvpn:vni", vni)]);
        let ids = [("neutron:mtu", "1500"), ("neutron:revision_number", "3")];
        let ids = ovsdb_map(ids.into_iter().chain(annotation));
        record.insert(
            SWITCH,
            network.id,
            json!({"name": network.id.neutron_name(), "external_ids": ids}),
        );
        let dhcp = json!({
            "cidr": network.subnets[0].to_string(),
            "options": ovsdb_map([("lease_time", "43200"), ("router", &network.address(1).to_string())]),
            "external_ids": ovsdb_map([("subnet_id", network.id.child("subnet").to_string().as_str())]),
        });
        record.insert("DHCP_Options", network.id.child("dhcp"), dhcp);
        if let Some(provider) = network.provider {
            let tag = json!(["set", provider.tag.as_slice()]);
            let localnet = json!({
                "name": network.localnet(),
                "type": "localnet",
                "addresses": "unknown",
                "tag": tag,
                "tag_request": tag,
                "options": Network::localnet_options(),
            });
            plug(record, network, network.id.child("localnet"), localnet);
        }
    }

    fn vm(&self, record: &mut Record, port: &Port, running: bool) {
        let columns = json!({
            "name": port.id.to_string(),
            "addresses": port.addresses(),
            "port_security": port.addresses(),
            "enabled": true,
            "up": running,
            "dhcpv4_options": port.network.id.child("dhcp").reference(),
            "options": ovsdb_map([("requested-chassis", port.chassis.hostname().as_str())]),
            "external_ids": port.vm_ids(),
        });
        plug(record, &port.network, port.row(), columns);
    }

    fn router(&self, record: &mut Record, router: &Router) {
        record.insert(
            ROUTER,
            router.id,
            json!({"name": router.id.neutron_name(), "enabled": true}),
        );
        for (port, is_gateway) in router.ports() {
            let switch_end = json!({
                "name": port.id.to_string(),
                "type": "router",
                "addresses": "router",
                "enabled": true,
                "up": true,
                "options": ovsdb_map([("router-port", port.router_end().as_str())]),
                "external_ids": router.switch_end_ids(port, is_gateway),
            });
            plug(record, &port.network, port.row(), switch_end);
            let router_end = json!({
                "name": port.router_end(),
                "mac": port.mac(),
                "networks": ["set", port.cidr_texts()],
                "status": if is_gateway { hosted_by(port.chassis) } else { ovsdb_map([]) },
                "external_ids": router.router_end_ids(port, is_gateway),
            });
            record.insert(ROUTER_PORT, router_end_row(port), router_end);
            record.list(ROUTER, router.id, "ports", router_end_row(port));
        }
        for (address, port) in router.floating_ips() {
            let row = port.id.child("floating");
            let nat = json!({
                "type": "dnat_and_snat",
                "external_ip": address,
                "logical_ip": port.address(),
                "logical_port": port.id.to_string(),
                "gateway_port": router_end_row(&router.gateway).reference(),
                "options": ovsdb_map([("stateless", "false")]),
                "external_ids": ovsdb_map([
                    ("neutron:fip_external_mac", port.mac().as_str()),
                    ("neutron:fip_id", &row.to_string()),
                    ("neutron:fip_network_id", &router.gateway.network.id.to_string()),
                    ("neutron:fip_port_id", &port.id.to_string()),
                    ("neutron:revision_number", "1"),
                    ("neutron:router_name", &router.id.neutron_name()),
                ]),
            });
            record.insert("NAT", row, nat);
            record.list(ROUTER, router.id, "nat", row);
        }
    }

    fn set_running(&self, port: &Port, running: bool) -> Value {
        update(PORT, port.row(), json!({"up": running}))
    }

    fn move_gateway(&self, router: &Router, to: Chassis) -> Value {
        update(ROUTER_PORT, router_end_row(&router.gateway), json!({"status": hosted_by(to)}))
    }

    fn delete_vm(&self, port: &Port) -> Value {
        mutate(SWITCH, port.network.id, json!(["ports", "delete", port.row().reference()]))
    }

    fn ports_table(&self) -> &'static str {
        PORT
    }
}

fn plug(record: &mut Record, network: &Network, row: Id, columns: Value) {
    record.insert(PORT, row, columns);
    record.list(SWITCH, network.id, "ports", row);
}

fn router_end_row(port: &Port) -> Id {
    port.id.child("router end")
}

fn hosted_by(chassis: Chassis) -> Value {
    ovsdb_map([("hosting-chassis", chassis.id().to_string().as_str())])
}
