//! The far end of the EVPN tunnels: a router with FRR behind the leaf, and a client in each VNI.

use std::collections::BTreeMap;
use std::ops::Deref;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::answer_with_name;
use crate::leaf::expect_routes;
use crate::{Client, Frr, Host, Lab, Node, Routes, Withdrawals};

const ADDRESS: &str = "198.19.255.2";
const PEER: &str = "198.19.255.1";
/// FRR looks for a tunnel's other end in no default route.
const TUNNEL_ENDS: &str = "198.19.240.0/20";
/// How the addresses begin that every node has, and announces, on its providers' links.
const HELPERS: [&str; 2] = ["169.254.", "fd53:d91e:400:7f17:"];

pub struct Vtep {
    pub frr: Frr,
    host: Host,
    /// Each node's name, by its address.
    nodes: BTreeMap<String, String>,
}

/// A route, a neighbour or a forwarding entry, as iproute2 prints it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dst: String,
    gateway: String,
    nexthops: Vec<Entry>,
    #[serde(alias = "lladdr")]
    mac: String,
    protocol: String,
    state: serde_json::Value,
}

impl Vtep {
    /// The addresses of the client in every routed VNI.
    pub const CLIENT: [&str; 2] = ["192.0.2.2", "2001:db8:fa::2"];

    pub fn join(lab: &Lab) -> Result<Self> {
        let host = Host::new("vtep")?;
        host.forward()?;
        lab.leaf.cable("vtep", &host, "eth0")?;
        lab.leaf.ip(&format!("address add {PEER}/30 dev vtep"))?;
        host.ip(&format!(
            "link set lo up
            link set eth0 up
            address add {ADDRESS}/30 dev eth0
            route add {TUNNEL_ENDS} via {PEER}"
        ))?;
        let mut nodes = BTreeMap::new();
        for node in &lab.nodes {
            node.ip(&format!("route add {TUNNEL_ENDS} via {}", node.peer))?;
            nodes.insert(node.address.clone(), node.name.clone());
        }
        let config = format!(
            "frr defaults datacenter
router bgp 64997
 bgp router-id {ADDRESS}
 coalesce-time 10
 no bgp default ipv4-unicast
 neighbor {PEER} remote-as external
 neighbor {PEER} timers 60 180
 neighbor {PEER} timers connect 1
 address-family l2vpn evpn
  neighbor {PEER} activate
  advertise-all-vni
"
        );
        let frr = Frr::new(&host, &config)?;
        frr.start()?;
        Ok(Self { frr, host, nodes })
    }

    /// Routes a VNI, and announces in it the subnets of a client with the [`Self::CLIENT`] addresses.
    pub fn route(&self, vni: u32) -> Result<Client> {
        let client = self.client(vni, &["192.0.2.2/24", "2001:db8:fa::2/64"])?;
        self.ip(&format!(
            "link set client-{vni} master vrf-{vni}
            address add 192.0.2.1/24 dev client-{vni}
            address add 2001:db8:fa::1/64 dev client-{vni}"
        ))?;
        client.ip("route add default via 192.0.2.1\nroute add default via 2001:db8:fa::1")?;
        self.frr.vtysh(&format!(
            "configure
            vrf vrf-{vni}
             vni {vni}
            exit
            router bgp 64997 vrf vrf-{vni}
             bgp router-id {ADDRESS}
             address-family ipv4 unicast
              redistribute connected
             exit
             address-family ipv6 unicast
              redistribute connected
             exit
             address-family l2vpn evpn
              advertise ipv4 unicast
              advertise ipv6 unicast"
        ))?;
        Ok(client)
    }

    /// Bridges a VNI to a client with these addresses.
    pub fn bridge(&self, vni: u32, cidrs: &[&str]) -> Result<Client> {
        let client = self.client(vni, cidrs)?;
        self.ip(&format!("link set client-{vni} master br-{vni}"))?;
        Ok(client)
    }

    /// Makes a VNI's links, and a client that is not yet joined to them. It answers as `far-VNI`.
    fn client(&self, vni: u32, cidrs: &[&str]) -> Result<Client> {
        self.ip(&format!(
            "link add vrf-{vni} up type vrf table {vni}
            link add br-{vni} up master vrf-{vni} type bridge
            link add vxlan-{vni} master br-{vni} type vxlan id {vni} local {ADDRESS} dstport 4789 nolearning
            link set vxlan-{vni} type bridge_slave neigh_suppress on learning off
            link set vxlan-{vni} up"
        ))?;
        let host = Host::new(&format!("far-{vni}"))?;
        self.cable(&format!("client-{vni}"), &host, "eth0")?;
        let flag = |cidr: &str| if cidr.contains(':') { "nodad" } else { "" };
        let addresses: String =
            cidrs.iter().map(|it| format!("\naddress add {it} dev eth0 {}", flag(it))).collect();
        host.ip(&format!("link set lo up\nlink set eth0 mtu 1400 up{addresses}"))?;
        for cidr in cidrs {
            answer_with_name(&host, cidr.parse::<ipnet::IpNet>()?.addr())?;
        }
        Ok(host.into())
    }

    /// What FRR has put into the kernel for a VNI: its routes, and the addresses on its bridge.
    pub fn routes(&self, vni: u32) -> Result<Routes> {
        let mut routes = Routes::new();
        for family in ["-4", "-6"] {
            let held: Vec<Entry> =
                self.json(&format!("ip {family} -json route show vrf vrf-{vni}"))?;
            for route in held.iter().filter(|route| route.protocol == "bgp") {
                let hops = route.nexthops.iter().chain([route]);
                let nodes = hops.filter_map(|hop| self.node_at(&hop.gateway));
                routes.entry(route.dst.clone()).or_default().extend(nodes);
            }
        }
        let fdb_entries = self.fdb_entries(vni)?;
        let neighbours: Vec<Entry> =
            self.json(&format!("ip -json neighbour show nud noarp dev br-{vni}"))?;
        // A routed VNI has one for each of its next hops.
        let guests = neighbours.into_iter().filter(|it| self.node_at(&it.dst).is_none());
        for Entry { dst, mac, .. } in guests.filter(|it| !it.dst.starts_with("fe80:")) {
            if let Some(node) = fdb_entries.get(&mac) {
                routes.entry(dst).or_default().insert(node.clone());
            }
        }
        routes.retain(|prefix, _| !HELPERS.iter().any(|start| prefix.starts_with(start)));
        Ok(routes)
    }

    /// The node that each MAC address in a VNI is sent to.
    pub fn fdb_entries(&self, vni: u32) -> Result<BTreeMap<String, String>> {
        let entries: Vec<Entry> = self.json(&format!("bridge -json fdb show dev vxlan-{vni}"))?;
        let learned = entries.into_iter().filter(|entry| entry.state != "permanent");
        Ok(learned.filter_map(|entry| Some((entry.mac, self.node_at(&entry.dst)?))).collect())
    }

    /// Waits until a VNI has these prefixes through these nodes, and no other.
    pub fn expect_routes(&self, vni: u32, expected: &[(&Node, &[&str])]) -> Result<()> {
        expect_routes(&format!("the routes of VNI {vni}"), expected, || self.routes(vni))
    }

    pub fn record_withdrawals(&self) -> Result<Withdrawals<'_>> {
        Withdrawals::record(self, &self.frr)
    }

    fn node_at(&self, address: &str) -> Option<String> {
        self.nodes.get(address.trim_start_matches("::ffff:")).cloned()
    }

    fn json<T: DeserializeOwned>(&self, command: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.run(&Vec::from_iter(command.split(' ')))?)?)
    }
}

impl Deref for Vtep {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}
