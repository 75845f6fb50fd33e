//! What the EVPN methods read: the operator's annotations, and Neutron's DHCP options.

use anyhow::Result;
use ipnet::IpNet;
use serde_json::json;

use super::network::gateway_address;
use super::{Network, Router, Row};
use crate::ovsdb_map;

impl Row {
    /// Sets `neutron_bgpvpn:` keys.
    pub fn annotate(&self, keys: &[(&str, &str)]) -> Result<()> {
        let names: Vec<_> = keys.iter().map(|(key, _)| format!("neutron_bgpvpn:{key}")).collect();
        let pairs = names.iter().zip(keys).map(|(name, (_, value))| (name.as_str(), *value));
        self.set_keys("external_ids", &Vec::from_iter(pairs))
    }

    pub fn unannotate(&self, keys: &[&str]) -> Result<()> {
        let names: Vec<_> = keys.iter().map(|key| format!("neutron_bgpvpn:{key}")).collect();
        self.cloud.commit([self.mutate(json!([["external_ids", "delete", ["set", names]]]))])
    }
}

impl Router {
    /// Annotates the ports that it has so far, for the Southbound EVPN driver.
    pub fn annotate(&self, keys: &[(&str, &str)]) -> Result<()> {
        let ours = ovsdb_map([("neutron:device_id", self.row.uuid.as_str())]);
        let ours = json!(["external_ids", "includes", ours]);
        let ports = Row::find(&self.row.cloud, "Logical_Switch_Port", ours)?;
        ports.iter().try_for_each(|port| port.annotate(keys))
    }
}

impl Network {
    pub const NAME_SERVER: &str = "2001:db8:53::53";

    /// Turns DHCP on for the ports made from now on. In IPv6 it is stateful, so guests make up no address.
    pub fn with_dhcp(mut self) -> Result<Self> {
        let cloud = &self.row.cloud;
        for subnet in &self.subnets {
            let (row, mac) = (Row::new(cloud, "DHCP_Options"), cloud.new_mac());
            let router = gateway_address(subnet).to_string();
            let servers = format!("{{{}}}", Self::NAME_SERVER);
            let (column, options) = match subnet {
                IpNet::V4(_) => (
                    "dhcpv4_options",
                    vec![
                        ("router", &*router),
                        ("server_id", &router),
                        ("server_mac", &mac),
                        ("lease_time", "43200"),
                    ],
                ),
                IpNet::V6(_) => {
                    ("dhcpv6_options", vec![("server_id", &*mac), ("dns_server", &servers)])
                }
            };
            cloud.commit([row.insert(json!({
                "cidr": subnet.to_string(),
                "options": ovsdb_map(options),
                "external_ids": ovsdb_map([("subnet_id", row.uuid.as_str())]),
            }))])?;
            self.dhcp.push((column, row));
        }
        Ok(self)
    }
}
