//! Clouds of any size, in rows of the shape that the recordings in `testdata` show.

mod file;
mod model;
mod northbound;
mod southbound;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::file::Record;
pub use self::model::{Chassis, Network, Port, Router};
use self::model::{Id, Provider};

/// The rest of the cloud is made of tenants with one network and one router each.
const VMS_PER_TENANT: usize = 100;
const VMS_PER_FLOATING_IP: usize = 10;
const VMS_PER_NODE: usize = 40;
const MOST_NODES: usize = 5000;
pub const FIRST_VNI: u32 = 1000;

pub const PUBLIC_V4: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 12);
pub const PUBLIC_V6: Ipv6Net =
    Ipv6Net::new_assert(Ipv6Addr::new(0x2001, 0xdb8, 1, 0, 0, 0, 0, 0), 64);

/// Where each kind of address begins in the public subnet.
const GATEWAY: usize = 2;
const SPARE: usize = 4;
const LOCAL: usize = 256;
const FLOATING: usize = 200_000;
const FOREIGN: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schema {
    Northbound,
    Southbound,
}

/// How one of OVN's databases holds the model.
pub trait Rows {
    fn chassis(&self, record: &mut Record, chassis: Chassis);
    fn network(&self, record: &mut Record, network: &Network);
    fn vm(&self, record: &mut Record, port: &Port, running: bool);
    fn router(&self, record: &mut Record, router: &Router);
    /// The operation that starts or stops a VM.
    fn set_running(&self, port: &Port, running: bool) -> Value;
    /// The operation that moves a router's gateway.
    fn move_gateway(&self, router: &Router, to: Chassis) -> Value;
    fn delete_vm(&self, port: &Port) -> Value;
    fn ports_table(&self) -> &'static str;
}

impl Schema {
    pub const BOTH: [Self; 2] = [Self::Northbound, Self::Southbound];

    pub fn rows(self) -> &'static dyn Rows {
        match self {
            Self::Northbound => &northbound::Northbound,
            Self::Southbound => &southbound::Southbound,
        }
    }

    pub fn database(self) -> &'static str {
        match self {
            Self::Northbound => "OVN_Northbound",
            Self::Southbound => "OVN_Southbound",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cloud {
    pub schema: Schema,
    /// VMs on other nodes.
    pub ports: usize,
    /// Provider VMs on the measured node, with one address each. The families take turns.
    pub local: usize,
    /// Further VMs on other nodes, behind the gateway that may come to the measured one.
    pub behind_gateway: usize,
    /// Whether those are announced as tenant addresses. If not, each has a floating IP.
    pub tenants: bool,
    pub providers: Providers,
}

/// Where the local VMs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Providers {
    /// On the flat public network.
    Flat,
    /// The same, and reached by the `ovn` method.
    BehindLocalOvn,
    /// Each on a VLAN network of its own, all in one VNI.
    OneVni,
    /// Each on a VLAN network and in a VNI of its own.
    VniEach,
}

impl Cloud {
    pub fn new(schema: Schema, ports: usize, local: usize) -> Self {
        Self { schema, ports, local, behind_gateway: 0, tenants: false, providers: Providers::Flat }
    }

    /// Writes a database file that lacks the schema and the global row. Each tenant is a record,
    /// since the server parses a record whole.
    pub fn write(&self, file: &File) -> Result<()> {
        let mut file = BufWriter::new(file);
        let (rows, mut record) = (self.schema.rows(), Record::default());
        (0..=self.other_nodes()).for_each(|number| rows.chassis(&mut record, Chassis(number)));
        rows.network(&mut record, &public());
        if self.is_evpn() {
            self.local_networks().iter().for_each(|network| rows.network(&mut record, network));
        }
        self.local_vms().for_each(|port| rows.vm(&mut record, &port, true));
        record.write(&mut file)?;

        let others = (0..self.ports.div_ceil(VMS_PER_TENANT)).map(|number| self.tenant(number));
        for router in others.chain([self.router()]) {
            router.interfaces.iter().for_each(|port| rows.network(&mut record, &port.network));
            router.vms.iter().for_each(|port| rows.vm(&mut record, port, true));
            rows.router(&mut record, &router);
            record.write(&mut file)?;
        }
        self.spare_vms().iter().for_each(|port| rows.vm(&mut record, port, false));
        record.write(&mut file)?;
        Ok(file.flush()?)
    }

    pub fn is_evpn(&self) -> bool {
        matches!(self.providers, Providers::OneVni | Providers::VniEach)
    }

    fn other_nodes(&self) -> usize {
        (self.ports / VMS_PER_NODE).clamp(1, MOST_NODES)
    }

    fn elsewhere(&self, number: usize) -> Chassis {
        Chassis(1 + number % self.other_nodes())
    }

    pub fn local_networks(&self) -> Vec<Network> {
        match self.providers {
            Providers::Flat | Providers::BehindLocalOvn => vec![public()],
            _ => (0..self.local).map(|number| self.vlan(number)).collect(),
        }
    }

    fn vlan(&self, number: usize) -> Network {
        let vni = FIRST_VNI + if self.providers == Providers::VniEach { number as u32 } else { 0 };
        let provider = Provider { tag: Some(100 + number), vni: Some(vni) };
        Network::new(("vlan", number), vec![private_v4([172, 16], number)], Some(provider))
    }

    pub fn local_vms(&self) -> impl Iterator<Item = Port> {
        let public = public();
        (0..self.local).map(move |number| match self.providers {
            Providers::Flat | Providers::BehindLocalOvn => {
                public.port(LOCAL + number, Chassis::HERE).only_in(number % 2)
            }
            _ => self.vlan(number).port(10, Chassis::HERE),
        })
    }

    /// Stopped VMs that the measured node would announce: one for each family there is.
    pub fn spare_vms(&self) -> Vec<Port> {
        match self.providers {
            _ if self.tenants => vec![behind_gateway(0).port(SPARE, self.elsewhere(0))],
            Providers::Flat | Providers::BehindLocalOvn => {
                [0, 1].map(|at| public().port(SPARE + at, Chassis::HERE).only_in(at)).into()
            }
            _ => vec![self.vlan(0).port(SPARE, Chassis::HERE)],
        }
    }

    /// The router whose gateway may come to the measured node. It starts elsewhere.
    pub fn router(&self) -> Router {
        let networks = 0..self.behind_gateway.div_ceil(VMS_PER_TENANT);
        let networks: Vec<_> = networks.map(behind_gateway).collect();
        let vms = (0..self.behind_gateway).map(|number| {
            let network = &networks[number / VMS_PER_TENANT];
            let mut port = network.port(10 + number % VMS_PER_TENANT, self.elsewhere(number));
            port.floating_ip = (!self.tenants).then(|| public().address(FLOATING + number));
            port
        });
        Router::new(public().port(GATEWAY, self.elsewhere(0)).only_in(0), &networks, vms.collect())
    }

    /// One of those that make up the rest of the cloud.
    pub fn tenant(&self, number: usize) -> Router {
        let v6 = Ipv6Addr::new(0xfd00, 1, (number >> 16) as u16, number as u16, 0, 0, 0, 0);
        let subnets =
            vec![private_v4([192, 168], number % 256), Ipv6Net::new_assert(v6, 64).into()];
        let (public, network) = (public(), Network::new(("tenant", number), subnets, None));
        let first_public = FOREIGN + number * (1 + VMS_PER_TENANT / VMS_PER_FLOATING_IP);
        let vms = (0..VMS_PER_TENANT).map(|at| {
            let mut port = network.port(10 + at, self.elsewhere(number * VMS_PER_TENANT + at));
            let floating = public.address(first_public + 1 + at / VMS_PER_FLOATING_IP);
            port.floating_ip = (at % VMS_PER_FLOATING_IP == 0).then_some(floating);
            port
        });
        let vms = vms.collect();
        Router::new(public.port(first_public, self.elsewhere(number)), &[network], vms)
    }

    /// The operations of one transaction that creates a VM's port.
    pub fn create_vm(&self, port: &Port) -> Vec<Value> {
        let mut record = Record::after_file();
        self.schema.rows().vm(&mut record, port, false);
        record.into_operations()
    }
}

fn public() -> Network {
    let provider = Provider { tag: None, vni: None };
    Network::new(("public", 0), vec![PUBLIC_V4.into(), PUBLIC_V6.into()], Some(provider))
}

fn behind_gateway(number: usize) -> Network {
    Network::new(("behind", number), vec![private_v4([10, 0], number)], None)
}

/// The /24 of this number, counted from a /16's first.
fn private_v4([a, b]: [u8; 2], number: usize) -> IpNet {
    let first = Ipv4Addr::new(a, b, 0, 0).to_bits() + ((number as u32) << 8);
    Ipv4Net::new_assert(first.into(), 24).into()
}

fn update(table: &str, row: Id, columns: Value) -> Value {
    let condition = serde_json::json!([["_uuid", "==", row.reference()]]);
    serde_json::json!({"op": "update", "table": table, "where": condition, "row": columns})
}
