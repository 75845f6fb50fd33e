//! Reads `testdata/recordings.tar.zst`.

use std::{collections::HashMap, io::Read, net::IpAddr, sync::LazyLock};

use ipnet::IpNet;
use model::chassis::Chassis;
use ovsdb::Replica;

use serde::Deserialize;

use crate::node;

pub const RECORDINGS: [&str; 2] = ["cloud", "centralized"];

static FILES: LazyLock<HashMap<String, Vec<u8>>> = LazyLock::new(|| {
    let packed = include_bytes!("../../../../testdata/recordings.tar.zst");
    let unpacked = ruzstd::decoding::StreamingDecoder::new(&packed[..]).unwrap();
    let mut files = HashMap::new();
    for entry in tar::Archive::new(unpacked).entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut content = vec![0; entry.size() as usize];
        entry.read_exact(&mut content).unwrap();
        files.insert(entry.path().unwrap().display().to_string(), content);
    }
    files
});

pub fn file(recording: &str, name: &str) -> &'static [u8] {
    &FILES[&format!("{recording}/{name}")]
}

#[derive(Deserialize)]
pub struct Step {
    #[serde(rename = "step")]
    pub name: String,
    pub nb_history_records: usize,
    pub addresses: Vec<Address>,
    pub router_subnets: Vec<Subnet>,
    pub address_scopes: HashMap<String, String>,
    pub hosts_down: Vec<String>,
}

#[derive(Deserialize)]
pub struct Address {
    pub address: IpAddr,
    pub kind: String,
    /// For a gateway, its router's.
    pub name: String,
    pub host: Option<String>,
    pub network: String,
    pub physnet: Option<String>,
    pub vlan: Option<u16>,
    #[serde(default)]
    pub members: Vec<String>,
    /// Whether its VLAN network is a tenant's.
    #[serde(default)]
    pub self_service: bool,
}

#[derive(Deserialize)]
pub struct Subnet {
    cidr: String,
    pub network: String,
    pub router: String,
    /// Null without a gateway.
    pub enable_snat: Option<bool>,
    pub address_scope: Option<String>,
    pub gateway_hosts: Vec<String>,
}

impl Subnet {
    pub fn prefix(&self) -> IpNet {
        self.cidr.parse().unwrap()
    }
}

impl Step {
    /// The address of the subnet's family on its router's gateway.
    pub fn gateway_of(&self, subnet: &Subnet) -> Option<&Address> {
        self.addresses.iter().find(|entry| {
            (entry.kind == "gateway" && entry.name == subnet.router)
                && entry.address.is_ipv4() == subnet.prefix().addr().is_ipv4()
        })
    }
}

pub fn steps(recording: &str) -> Vec<Step> {
    serde_json::from_slice(file(recording, "steps.json")).unwrap()
}

pub fn snapshot<R: Replica>(recording: &str, step: &Step) -> R {
    load_snapshot(recording, &step.name)
}

pub fn load_snapshot<R: Replica>(recording: &str, name: &str) -> R {
    let database = match R::DATABASE {
        "OVN_Northbound" => "nb",
        _ => "sb",
    };
    ovsdb::file::load(file(recording, &format!("{name}.{database}.db"))).unwrap()
}

pub fn nodes(recording: &str) -> Vec<Chassis> {
    #[derive(Deserialize)]
    struct Node {
        system_id: String,
        hostname: String,
        bridge_mappings: String,
    }
    let nodes: Vec<Node> = serde_json::from_slice(file(recording, "chassis.json")).unwrap();
    let chassis = |it: &Node| node::chassis(&it.system_id, &it.hostname, &it.bridge_mappings);
    nodes.iter().map(chassis).collect()
}
