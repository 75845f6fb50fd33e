//! Provider and tenant networks.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde_json::json;

use super::row::neutron_name;
use super::{Cloud, Row};
use crate::ovsdb_map;

/// A provider network's presence on one physical network.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Flat(&'a str),
    Vlan(&'a str, u16),
}

#[derive(Clone)]
pub struct Network {
    pub row: Row,
    pub(super) subnets: Vec<IpNet>,
    /// For IPv4 and IPv6; empty is none.
    pub(super) scopes: [String; 2],
    /// The `DHCP_Options` rows, each with the column by which a port refers to it.
    pub(super) dhcp: Vec<(&'static str, Row)>,
}

impl Cloud {
    /// A network with one segment, or a routed one with several.
    pub fn provider_network(
        &self,
        name: &str,
        segments: &[Segment],
        subnets: &[&str],
    ) -> Result<Network> {
        let kind = if matches!(segments, [Segment::Flat(_), ..]) { "flat" } else { "vlan" };
        let network = self.network(name, kind, subnets)?;
        segments.iter().try_for_each(|segment| network.add_segment(*segment))?;
        Ok(network)
    }

    pub fn tenant_network(&self, name: &str, subnets: &[&str]) -> Result<Network> {
        self.network(name, "geneve", subnets)
    }

    fn network(&self, name: &str, kind: &str, subnets: &[&str]) -> Result<Network> {
        let row = Row::new(self, "Logical_Switch");
        self.commit([row.insert(json!({
            "name": neutron_name(&row),
            "external_ids": ovsdb_map([("neutron:network_name", name), ("neutron:provnet-network-type", kind)]),
        }))])?;
        let subnets = subnets.iter().map(|subnet| subnet.parse()).collect::<Result<_, _>>()?;
        Ok(Network { row, subnets, scopes: Default::default(), dhcp: Vec::new() })
    }
}

impl Network {
    /// Gives the ports made from now on these address scopes. An empty id is no scope.
    pub fn in_scopes(self, ipv4: &str, ipv6: &str) -> Self {
        Self { scopes: [ipv4, ipv6].map(String::from), ..self }
    }

    pub fn delete(&self) -> Result<()> {
        self.row.cloud.commit([self.row.delete()])
    }

    fn add_segment(&self, segment: Segment) -> Result<()> {
        let cloud = &self.row.cloud;
        let (physnet, tag) = match segment {
            Segment::Flat(physnet) => (physnet, json!(["set", []])),
            Segment::Vlan(physnet, tag) => (physnet, json!(tag)),
        };
        let (port, name) =
            (Row::new(cloud, "Logical_Switch_Port"), format!("provnet-{}", cloud.new_id()));
        let mut columns = json!({
            "name": name,
            "type": "localnet",
            "addresses": "unknown",
            "tag_request": tag,
            "options": ovsdb_map([
                ("network_name", physnet),
                ("localnet_learn_fdb", "false"),
                ("mcast_flood", "false"),
                ("mcast_flood_reports", "true"),
            ]),
            "external_ids": ovsdb_map([("neutron:provnet-physical-network", physnet)]),
        });
        if cloud.light {
            columns["tag"] = tag;
            cloud.nodes.iter().try_for_each(|node| node.patch_localnet(&name, physnet))?;
        }
        cloud.commit([port.insert(columns), self.row.link("ports", &port)])
    }

    /// The address with the length of its subnet.
    pub(super) fn cidr(&self, address: &str) -> Result<IpNet> {
        let address: IpAddr = address.parse()?;
        let subnet = self.subnets.iter().find(|subnet| subnet.contains(&address));
        let subnet = subnet.with_context(|| format!("{address} is not in {:?}", self.subnets))?;
        Ok(IpNet::new(address, subnet.prefix_len())?)
    }
}

/// Neutron's default: the first host in IPv4, and the subnet's own address in IPv6.
pub(super) fn gateway_address(subnet: &IpNet) -> IpAddr {
    match subnet {
        IpNet::V4(subnet) => IpAddr::V4((subnet.network().to_bits() + 1).into()),
        IpNet::V6(subnet) => IpAddr::V6(subnet.network()),
    }
}
