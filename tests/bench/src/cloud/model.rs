//! Neutron's resources, before they become the rows of either database.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use ovsdb::Uuid;
use serde_json::{Value, json};

const PROJECT: &str = "5f1c0a7e3b9d4c62a8e1f04d7b6c2a91";

/// A UUID that looks random, as ovsdb-server's hash tables need, and is the same on every run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(Uuid);

impl Id {
    fn new(seed: &[u8], (kind, number): (&str, usize)) -> Self {
        let digest = sha1_smol::Sha1::from([seed, kind.as_bytes(), &number.to_be_bytes()].concat());
        let digest = digest.digest().bytes();
        Self(Uuid(std::array::from_fn(|at| digest[at])))
    }

    /// The id of something that belongs to this.
    pub fn child(self, kind: &str) -> Self {
        Self::new(&self.0.0, (kind, 0))
    }

    pub fn reference(self) -> Value {
        json!(["uuid", self.to_string()])
    }

    pub fn neutron_name(self) -> String {
        format!("neutron-{self}")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy)]
pub struct Chassis(pub usize);

impl Chassis {
    /// The node that is measured.
    pub const HERE: Self = Self(0);

    pub fn id(self) -> Id {
        Id::new(&[], ("chassis", self.0))
    }

    pub fn hostname(self) -> String {
        format!("compute{}.example.org", self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Provider {
    pub tag: Option<usize>,
    pub vni: Option<u32>,
}

#[derive(Clone)]
pub struct Network {
    pub id: Id,
    pub subnets: Arc<[IpNet]>,
    pub provider: Option<Provider>,
}

impl Network {
    pub const PHYSNET: &str = "physnet1";

    pub(super) fn new(
        name: (&str, usize),
        subnets: Vec<IpNet>,
        provider: Option<Provider>,
    ) -> Self {
        Self { id: Id::new(&[], name), subnets: subnets.into(), provider }
    }

    /// The port with the address of this number in each subnet.
    pub fn port(&self, number: usize, chassis: Chassis) -> Port {
        Port {
            id: Id::new(&self.id.0.0, ("port", number)),
            network: self.clone(),
            cidrs: self.subnets.iter().map(|subnet| nth(subnet, number)).collect(),
            chassis,
            floating_ip: None,
        }
    }

    /// In its first subnet.
    pub fn address(&self, number: usize) -> IpAddr {
        nth(&self.subnets[0], number).addr()
    }

    pub fn localnet(&self) -> String {
        format!("provnet-{}", self.id.child("segment"))
    }

    pub(super) fn localnet_options() -> Value {
        lab::ovsdb_map([
            ("localnet_learn_fdb", "false"),
            ("mcast_flood", "false"),
            ("mcast_flood_reports", "true"),
            ("network_name", Self::PHYSNET),
        ])
    }
}

fn nth(subnet: &IpNet, number: usize) -> IpNet {
    let address = match subnet.network() {
        IpAddr::V4(first) => IpAddr::V4((first.to_bits() + number as u32).into()),
        IpAddr::V6(first) => IpAddr::V6((first.to_bits() + number as u128).into()),
    };
    IpNet::new_assert(address, subnet.prefix_len())
}

#[derive(Clone)]
pub struct Port {
    pub id: Id,
    pub network: Network,
    pub cidrs: Vec<IpNet>,
    pub chassis: Chassis,
    pub floating_ip: Option<IpAddr>,
}

impl Port {
    /// With an address in only one of the network's subnets.
    pub(super) fn only_in(self, subnet: usize) -> Self {
        Self { cidrs: vec![self.cidrs[subnet]], ..self }
    }

    /// Its first.
    pub fn address(&self) -> IpAddr {
        self.cidrs[0].addr()
    }

    pub fn mac(&self) -> String {
        let [a, b, c, ..] = self.id.0.0;
        format!("fa:16:3e:{a:02x}:{b:02x}:{c:02x}")
    }

    /// The MAC and the addresses.
    pub(super) fn addresses(&self) -> String {
        self.cidrs.iter().fold(self.mac(), |text, cidr| format!("{text} {}", cidr.addr()))
    }

    pub(super) fn cidr_texts(&self) -> Vec<String> {
        self.cidrs.iter().map(IpNet::to_string).collect()
    }

    /// Its row on the switch.
    pub(super) fn row(&self) -> Id {
        self.id.child("row")
    }

    /// The name of the router's end, if it is a router's port.
    pub(super) fn router_end(&self) -> String {
        format!("lrp-{}", self.id)
    }

    pub(super) fn vm_ids(&self) -> Value {
        self.external_ids("compute:nova", self.id.child("vm"))
    }

    pub(super) fn external_ids(&self, owner: &str, device: Id) -> Value {
        let floating_ip = self.floating_ip.map(|address| ("neutron:port_fip", address.to_string()));
        let ids = [
            ("neutron:cidrs", self.cidr_texts().join(" ")),
            ("neutron:device_id", device.to_string()),
            ("neutron:device_owner", owner.to_owned()),
            ("neutron:host_id", self.chassis.hostname()),
            ("neutron:mtu", String::new()),
            ("neutron:network_name", self.network.id.neutron_name()),
            ("neutron:port_capabilities", String::new()),
            ("neutron:port_name", String::new()),
            ("neutron:project_id", PROJECT.to_owned()),
            ("neutron:revision_number", "5".to_owned()),
            ("neutron:security_group_ids", self.network.id.child("group").to_string()),
            ("neutron:subnet_pool_addr_scope4", String::new()),
            ("neutron:subnet_pool_addr_scope6", String::new()),
            ("neutron:vnic_type", "normal".to_owned()),
        ];
        json!(["map", Vec::from_iter(ids.into_iter().chain(floating_ip))])
    }
}

/// A router, with the VMs behind it. Their floating IPs are centralized.
pub struct Router {
    pub id: Id,
    pub gateway: Port,
    pub interfaces: Vec<Port>,
    pub vms: Vec<Port>,
}

impl Router {
    pub(super) fn new(gateway: Port, networks: &[Network], vms: Vec<Port>) -> Self {
        let interfaces = networks.iter().map(|network| network.port(1, gateway.chassis)).collect();
        Self { id: gateway.id.child("router"), gateway, interfaces, vms }
    }

    pub fn floating_ips(&self) -> impl Iterator<Item = (IpAddr, &Port)> {
        self.vms.iter().filter_map(|port| Some((port.floating_ip?, port)))
    }

    /// Each of its ports, and whether that is the gateway.
    pub(super) fn ports(&self) -> impl Iterator<Item = (&Port, bool)> {
        self.interfaces.iter().map(|port| (port, false)).chain([(&self.gateway, true)])
    }

    pub(super) fn switch_end_ids(&self, port: &Port, is_gateway: bool) -> Value {
        let owner = if is_gateway { "network:router_gateway" } else { "network:router_interface" };
        port.external_ids(owner, self.id)
    }

    pub(super) fn router_end_ids(&self, port: &Port, is_gateway: bool) -> Value {
        lab::ovsdb_map([
            ("neutron:is_ext_gw", if is_gateway { "True" } else { "False" }),
            ("neutron:network_name", &port.network.id.neutron_name()),
            ("neutron:revision_number", "2"),
            // As older Neutrons write it. With today's prefix the Python agent finds no tenants.
            ("neutron:router_name", &self.id.to_string()),
            ("neutron:subnet_ids", &port.network.id.child("subnet").to_string()),
        ])
    }
}
