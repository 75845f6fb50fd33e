//! Neutron ports.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::row::neutron_name;
use super::{Network, Row};
use crate::{Node, ovsdb_map, wait_until};

#[derive(Clone)]
pub struct Port {
    pub row: Row,
    /// Neutron's id, which is the row's name.
    pub id: String,
    pub mac: String,
    pub(super) name: String,
    pub(super) cidrs: Vec<IpNet>,
    pub(super) network: Network,
}

impl Network {
    /// A port that is not bound anywhere.
    pub fn port(&self, name: &str, addresses: &[&str]) -> Result<Port> {
        let port = self.draft_port(name, addresses)?;
        self.row.cloud.commit(port.insertion("", "", json!({})))?;
        Ok(port)
    }

    /// A port that is not in the database yet.
    pub(super) fn draft_port(&self, name: &str, addresses: &[&str]) -> Result<Port> {
        let cloud = &self.row.cloud;
        Ok(Port {
            row: Row::new(cloud, "Logical_Switch_Port"),
            id: cloud.new_id(),
            mac: cloud.new_mac(),
            name: name.to_owned(),
            cidrs: addresses.iter().map(|address| self.cidr(address)).collect::<Result<_>>()?,
            network: self.clone(),
        })
    }
}

impl Port {
    /// Asks for the port on a node. In a light lab, where no guest can, that also brings it up.
    pub fn bind(&self, node: &Node) -> Result<()> {
        let ids =
            [("neutron:host_id", node.hostname.as_str()), ("neutron:device_owner", "compute:nova")];
        let mut operations = vec![
            self.row.merge("options", &[("requested-chassis", &node.hostname)]),
            self.row.merge("external_ids", &ids),
        ];
        if self.row.cloud.light {
            operations.push(self.row.update(json!({"up": true})));
        }
        self.row.cloud.commit(operations)?;
        self.row.cloud.claim(&self.id, Some(node))
    }

    /// Waits until OVN reports it up.
    pub fn expect_up(&self) -> Result<()> {
        wait_until(|| {
            ensure!(self.row.get("up")? == true, "{} is not up", self.name);
            Ok(())
        })
    }

    pub fn delete(&self) -> Result<()> {
        self.row.cloud.commit([self.network.row.unlink("ports", &self.row)])
    }

    /// The columns that all ports have, under those of its own kind.
    pub(super) fn insertion(&self, owner: &str, device: &str, mut columns: Value) -> [Value; 2] {
        let addresses: String = self.cidrs.iter().map(|cidr| format!(" {}", cidr.addr())).collect();
        if columns.get("addresses").is_none() {
            columns["addresses"] = json!(format!("{}{addresses}", self.mac));
        }
        for (column, row) in self.network.dhcp.iter().filter(|_| !owner.starts_with("network:")) {
            columns[column] = row.reference();
        }
        columns["name"] = json!(self.id);
        columns["enabled"] = json!(true);
        columns["external_ids"] = ovsdb_map([
            ("neutron:cidrs", self.cidr_texts().join(" ").as_str()),
            ("neutron:device_id", device),
            ("neutron:device_owner", owner),
            ("neutron:network_name", &neutron_name(&self.network.row)),
            ("neutron:port_name", &self.name),
            ("neutron:subnet_pool_addr_scope4", &self.network.scopes[0]),
            ("neutron:subnet_pool_addr_scope6", &self.network.scopes[1]),
            ("neutron:vnic_type", "normal"),
        ]);
        [self.row.insert(columns), self.network.row.link("ports", &self.row)]
    }

    pub(super) fn cidr_texts(&self) -> Vec<String> {
        self.cidrs.iter().map(IpNet::to_string).collect()
    }

    /// Its first address of a family.
    pub(super) fn address(&self, ipv4: bool) -> Result<IpAddr> {
        let address = self.cidrs.iter().map(IpNet::addr).find(|address| address.is_ipv4() == ipv4);
        address.with_context(|| format!("{} has no address of that family", self.name))
    }
}
