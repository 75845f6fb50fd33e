//! Load balancers, as Octavia's OVN provider writes them, and port forwarding.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use serde_json::json;

use super::row::neutron_name;
use super::{FloatingIp, Gateway, Mode, Network, Port, Router, Row};
use crate::{ECHO_PORT, ovsdb_map};

/// Sends TCP and UDP for one port number to a member's [`ECHO_PORT`].
pub struct Balancer {
    /// One per protocol.
    pub rows: [Row; 2],
    listener: u16,
    member: Port,
}

impl Router {
    /// Returns the balancer and its VIP port.
    pub fn load_balancer(
        &self,
        network: &Network,
        vip: &str,
        listener: u16,
        member: &Port,
    ) -> Result<(Balancer, Port)> {
        let (cloud, id) = (&self.row.cloud, self.row.cloud.new_id());
        let port = network.draft_port(&format!("ovn-lb-vip-{id}"), &[vip])?;
        cloud.commit(port.insertion("ovn-lb:vip", &format!("lb-{id}"), json!({})))?;
        let router = neutron_name(&self.row);
        let ids = [
            ("enabled", "True"),
            ("lr_ref", &router),
            ("neutron:vip", vip),
            ("neutron:vip_port_id", &port.id),
        ];
        Ok((self.balance(|_| id.clone(), &ids, vip, listener, member)?, port))
    }

    /// Forwards one port number of a floating IP.
    pub fn port_forwarding(&self, address: &str, listener: u16, target: &Port) -> Result<Balancer> {
        let (id, router) = (self.row.cloud.new_id(), neutron_name(&self.row));
        let ids = [
            ("neutron:device_owner", "port_forwarding_plugin"),
            ("neutron:fip_id", &id),
            ("neutron:router_name", &router),
        ];
        self.balance(
            |protocol| format!("pf-floatingip-{id}-{protocol}"),
            &ids,
            address,
            listener,
            target,
        )
    }

    fn balance(
        &self,
        name: impl Fn(&str) -> String,
        ids: &[(&str, &str)],
        address: &str,
        listener: u16,
        member: &Port,
    ) -> Result<Balancer> {
        let cloud = &self.row.cloud;
        let rows = [(); 2].map(|()| Row::new(cloud, "Load_Balancer"));
        let balancer = Balancer { rows, listener, member: member.clone() };
        let (front, back) = balancer.endpoints(address)?;
        let rows = balancer.rows.iter().zip(["tcp", "udp"]);
        cloud.commit(rows.flat_map(|(row, protocol)| {
            let columns = json!({
                "name": name(protocol),
                "protocol": protocol,
                "vips": ovsdb_map([(front.as_str(), back.as_str())]),
                "external_ids": ovsdb_map(ids.iter().copied()),
            });
            [
                row.insert(columns),
                self.row.link("load_balancer", row),
                member.network.row.link("load_balancer", row),
            ]
        }))?;
        Ok(balancer)
    }
}

impl Balancer {
    /// A VIP port never comes up, so its floating IP is on the gateway in either mode.
    pub fn floating_ip(&self, gateway: &Gateway, address: &str, vip: &Port) -> Result<FloatingIp> {
        let (front, back) = self.endpoints(address)?;
        let fip = gateway.floating_ip(address, vip, Mode::Centralized)?;
        vip.row.cloud.commit(self.rows.iter().flat_map(|row| {
            [
                row.merge("vips", &[(&front, &back)]),
                row.merge("external_ids", &[("neutron:vip_fip", address)]),
            ]
        }))?;
        Ok(fip)
    }

    pub fn delete(&self) -> Result<()> {
        self.member.row.cloud.commit(self.rows.iter().map(Row::delete))
    }

    fn endpoints(&self, address: &str) -> Result<(String, String)> {
        let address: IpAddr = address.parse()?;
        let member = SocketAddr::new(self.member.address(address.is_ipv4())?, ECHO_PORT);
        Ok((SocketAddr::new(address, self.listener).to_string(), member.to_string()))
    }
}
