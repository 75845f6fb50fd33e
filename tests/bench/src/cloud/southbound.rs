//! What ovn-northd and ovn-controller make of Neutron's rows, less the logical flows.

use std::net::Ipv4Addr;

use lab::ovsdb_map;
use serde_json::{Value, json};

use super::file::Record;
use super::{Chassis, Id, Network, Port, Router, Rows, update};

const BINDING: &str = "Port_Binding";

pub struct Southbound;

impl Rows for Southbound {
    fn chassis(&self, record: &mut Record, chassis: Chassis) {
        let (name, encap) = (chassis.id().to_string(), chassis.id().child("encap"));
        let address = Ipv4Addr::from(Ipv4Addr::new(198, 18, 0, 1).to_bits() + chassis.0 as u32);
        record.insert(
            "Encap",
            encap,
            json!({"type": "geneve", "ip": address, "chassis_name": name}),
        );
        let columns =
            json!({"name": name, "hostname": chassis.hostname(), "encaps": encap.reference()});
        record.insert("Chassis", chassis_row(chassis), columns);
        let private = json!({"name": name, "chassis": chassis_row(chassis).reference()});
        record.insert("Chassis_Private", chassis.id().child("private"), private);
    }

    fn network(&self, record: &mut Record, network: &Network) {
        datapath(record, "logical-switch", network.id);
        if let Some(provider) = network.provider {
            let localnet = json!({
                "logical_port": network.localnet(),
                "type": "localnet",
                "mac": "unknown",
                "tag": ["set", provider.tag.as_slice()],
                "options": Network::localnet_options(),
            });
            bind(record, network.id, network.id.child("localnet"), localnet);
        }
    }

    fn vm(&self, record: &mut Record, port: &Port, running: bool) {
        let columns = json!({
            "logical_port": port.id.to_string(),
            "mac": port.addresses(),
            "port_security": port.addresses(),
            "up": running,
            "chassis": claimed_by(running.then_some(port.chassis)),
            "requested_chassis": claimed_by(Some(port.chassis)),
            "options": ovsdb_map([("requested-chassis", port.chassis.hostname().as_str())]),
            "external_ids": port.vm_ids(),
        });
        bind(record, port.network.id, port.row(), columns);
    }

    fn router(&self, record: &mut Record, router: &Router) {
        datapath(record, "logical-router", router.id);
        for (port, is_gateway) in router.ports() {
            let (name, redirect) = (port.router_end(), format!("cr-{}", port.router_end()));
            let mut switch_end = json!({
                "logical_port": port.id.to_string(),
                "type": "patch",
                "mac": "router",
                "up": false,
                "options": ovsdb_map([("peer", name.as_str())]),
                "external_ids": router.switch_end_ids(port, is_gateway),
            });
            let mut router_end = json!({
                "logical_port": name,
                "type": "patch",
                "mac": format!("{} {}", port.mac(), port.cidr_texts().join(" ")),
                "up": false,
                "external_ids": router.router_end_ids(port, is_gateway),
            });
            let peer = port.id.to_string();
            let mut options = vec![("peer", peer.as_str())];
            if is_gateway {
                options.push(("chassis-redirect-port", &redirect));
                let floating: String =
                    router.floating_ips().map(|(address, _)| format!(" {address}")).collect();
                switch_end["nat_addresses"] = json!(format!(
                    "{}{floating} {} is_chassis_resident(\"{redirect}\")",
                    port.mac(),
                    port.address()
                ));
                let mut hosted = router_end.clone();
                hosted["logical_port"] = json!(redirect);
                hosted["type"] = json!("chassisredirect");
                hosted["up"] = json!(true);
                hosted["chassis"] = claimed_by(Some(port.chassis));
                hosted["options"] = ovsdb_map([("distributed-port", name.as_str())]);
                bind(record, router.id, redirect_row(router), hosted);
            }
            router_end["options"] = ovsdb_map(options);
            bind(record, port.network.id, port.row(), switch_end);
            bind(record, router.id, port.id.child("router end"), router_end);
        }
    }

    fn set_running(&self, port: &Port, running: bool) -> Value {
        let chassis = claimed_by(running.then_some(port.chassis));
        update(BINDING, port.row(), json!({"chassis": chassis, "up": running}))
    }

    fn move_gateway(&self, router: &Router, to: Chassis) -> Value {
        update(BINDING, redirect_row(router), json!({"chassis": claimed_by(Some(to))}))
    }

    fn delete_vm(&self, port: &Port) -> Value {
        json!({"op": "delete", "table": BINDING, "where": [["_uuid", "==", port.row().reference()]]})
    }

    fn ports_table(&self) -> &'static str {
        BINDING
    }
}

fn datapath(record: &mut Record, kind: &str, id: Id) {
    let ids = ovsdb_map([(kind, id.to_string().as_str()), ("name", &id.neutron_name())]);
    let columns = json!({"tunnel_key": record.next_key(None), "external_ids": ids});
    record.insert("Datapath_Binding", id.child("datapath"), columns);
}

fn bind(record: &mut Record, datapath: Id, row: Id, mut columns: Value) {
    columns["datapath"] = datapath.child("datapath").reference();
    columns["tunnel_key"] = json!(record.next_key(Some(datapath)));
    record.insert(BINDING, row, columns);
}

fn chassis_row(chassis: Chassis) -> Id {
    chassis.id().child("row")
}

fn claimed_by(chassis: Option<Chassis>) -> Value {
    json!(["set", chassis.map(|chassis| chassis_row(chassis).reference()).as_slice()])
}

fn redirect_row(router: &Router) -> Id {
    router.gateway.id.child("redirect")
}
