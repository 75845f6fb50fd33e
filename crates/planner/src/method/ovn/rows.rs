//! The rows of the node's own router, under the Python agent's names.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use model::net::{Mac, VlanId};

use crate::{
    local_ovn::{ROUTER, localnet_of},
    object::{Object, Row, RowKind},
};

type Values = Vec<String>;

fn one(value: impl ToString) -> Values {
    vec![value.to_string()]
}

fn each(values: &[impl ToString]) -> Values {
    values.iter().map(ToString::to_string).collect()
}

fn row<const N: usize>(
    kind: RowKind,
    parent: Option<&str>,
    columns: [(&'static str, Values); N],
) -> Object {
    let columns =
        columns.into_iter().map(|(column, values)| (column, values.into_iter().collect()));
    Object::Row(Arc::new(Row::new(kind, parent, columns.collect())))
}

pub fn router() -> Object {
    row(RowKind::Router, None, [("name", one(ROUTER))])
}

/// A port of the router, on a switch that is bridged to a physical network.
pub struct RouterPortSpec<'a> {
    /// What the port is named after.
    pub name: &'a str,
    pub switch: &'a str,
    pub physnet: &'a str,
    pub vlan: Option<VlanId>,
    pub mac: Mac,
    pub networks: &'a [IpNet],
    /// The addresses that it answers for, besides its own.
    pub proxied: &'a [IpNet],
}

impl RouterPortSpec<'_> {
    pub fn port(&self) -> String {
        format!("{ROUTER}-{}", self.name)
    }

    pub fn rows(&self, chassis: &str) -> [Object; 5] {
        let (port, switch) = (self.port(), Some(self.switch));
        let mut options = one(format!("router-port={port}"));
        if !self.proxied.is_empty() {
            options.push(format!("arp_proxy={}", each(self.proxied).join(" ")));
        }
        let (mac, networks) = (one(self.mac), each(self.networks));
        let hosting = [
            ("name", one(format!("{port}_{chassis}"))),
            ("chassis_name", one(chassis)),
            ("priority", one(1)),
        ];
        let to_router = [
            ("name", one(format!("{}-{ROUTER}", self.name))),
            ("type", one("router")),
            ("addresses", one("router")),
            ("options", options),
        ];
        let localnet = [
            ("name", one(localnet_of(self.switch))),
            ("type", one("localnet")),
            ("addresses", one("unknown")),
            ("options", one(format!("network_name={}", self.physnet))),
            ("tag_request", each(self.vlan.as_slice())),
        ];
        [
            row(
                RowKind::RouterPort,
                Some(ROUTER),
                [("name", one(&port)), ("mac", mac), ("networks", networks)],
            ),
            row(RowKind::GatewayChassis, Some(&port), hosting),
            row(RowKind::Switch, None, [("name", one(self.switch))]),
            row(RowKind::SwitchPort, switch, to_router),
            row(RowKind::SwitchPort, switch, localnet),
        ]
    }
}

/// A BFD session, and the name by which other rows refer to it.
pub fn session(port: &str, peer: IpAddr) -> (Object, String) {
    (
        row(RowKind::Bfd, None, [("logical_port", one(port)), ("dst_ip", one(peer))]),
        format!("{port} {peer}"),
    )
}

/// With a session, it counts only while that is up.
pub fn route(prefix: IpNet, via: IpAddr, port: &str, session: Option<&str>) -> Object {
    let columns = [
        ("ip_prefix", one(prefix)),
        ("nexthop", one(via)),
        ("policy", one("dst-ip")),
        ("output_port", one(port)),
        ("bfd", each(session.as_slice())),
    ];
    row(RowKind::StaticRoute, Some(ROUTER), columns)
}

/// Spreads what matches over the peers. With sessions, only over those whose session is up.
pub fn reroute(priority: u16, matching: &str, peers: &[IpAddr], sessions: &[String]) -> Object {
    let columns = [
        ("priority", one(priority)),
        ("match", one(matching)),
        ("action", one("reroute")),
        ("nexthop", Values::new()),
        ("nexthops", each(peers)),
        ("bfd_sessions", each(sessions)),
    ];
    row(RowKind::Policy, Some(ROUTER), columns)
}

pub fn binding(port: &str, address: IpAddr, mac: Mac) -> Object {
    let columns = [
        ("logical_port", one(port)),
        ("ip", one(address)),
        ("mac", one(mac)),
        ("override_dynamic_mac", one(true)),
    ];
    row(RowKind::MacBinding, None, columns)
}
