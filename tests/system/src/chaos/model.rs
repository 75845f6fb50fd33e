//! A cloud that changes at random, and its own record of which node must announce what.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use lab::cloud::{Network, Segment, Vm};
use lab::{Cloud, ECHO_PORT, Lab, Node};

use super::method::{Domain, Method};
use super::tenant::Tenant;

const MOST_GUESTS: usize = 6;
pub const MOST_NETWORKS: usize = 4;

/// One address that must be announced.
pub struct Entry {
    pub domain: Domain,
    pub address: String,
    /// Without one, a bridged VNI finds the address by flooding.
    pub has_mac: bool,
    pub node: Arc<Node>,
    /// The UDP port on which a guest answers there, and that guest's name.
    pub service: Option<(u16, String)>,
}

pub struct Guest {
    pub vm: Vm,
    pub node: Arc<Node>,
    pub running: bool,
    addresses: Vec<String>,
}

impl Guest {
    pub fn boot(
        network: &Network,
        name: &str,
        addresses: &[String],
        node: &Arc<Node>,
    ) -> Result<Self> {
        let borrowed: Vec<&str> = addresses.iter().map(String::as_str).collect();
        let vm = network.vm(name, &borrowed, node)?;
        Ok(Self { vm, node: node.clone(), running: true, addresses: addresses.to_vec() })
    }

    pub fn toggle(&mut self) -> Result<String> {
        if self.running { self.vm.stop() } else { self.vm.start() }?;
        self.running = !self.running;
        Ok(format!("{} {}", self.vm.guest.name, if self.running { "starts" } else { "stops" }))
    }

    pub fn service(&self, port: u16) -> Option<(u16, String)> {
        self.running.then(|| (port, self.vm.guest.name.clone()))
    }

    pub fn entries(&self, domain: Domain) -> impl Iterator<Item = Entry> {
        self.addresses.iter().filter(|_| self.running).map(move |address| Entry {
            domain,
            has_mac: true,
            address: address.clone(),
            node: self.node.clone(),
            service: self.service(ECHO_PORT),
        })
    }
}

/// A provider network, which hands out its addresses in turn.
pub struct Provider {
    pub network: Network,
    /// Its VLAN's tag less 100, which is also in its subnets. 0 is flat.
    number: u8,
    hosts: std::iter::Cycle<std::ops::Range<u8>>,
}

impl Provider {
    fn new(cloud: &Cloud, number: u8, method: Method) -> Result<Self> {
        let segment = match number {
            0 => Segment::Flat("physnet1"),
            _ => Segment::Vlan("physnet1", 100 + u16::from(number)),
        };
        let [v4, v6] = addresses(number, 0);
        let subnets = [&format!("{v4}/24")[..], &format!("{v6}/64")];
        let mut network = cloud.provider_network(&format!("net{number}"), &[segment], &subnets)?;
        match method.domain(number) {
            _ if method == Method::RouterVrf => {}
            Domain::Underlay => {}
            Domain::Routed(vni) => {
                network = network.with_dhcp()?;
                network.row.annotate(&[("type", "l3"), ("vni", &vni.to_string())])?;
            }
            Domain::Bridged(vni) => {
                network.row.annotate(&[("type", "l2"), ("vni", &vni.to_string())])?
            }
        }
        Ok(Self { network, number, hosts: (10..250).cycle() })
    }

    /// An IPv4 and an IPv6 address, of which neither is `taken`.
    pub fn allocate(&mut self, taken: &[String]) -> [String; 2] {
        let mut candidates = self.hosts.by_ref().map(|host| addresses(self.number, host));
        candidates.find(|pair| !pair.iter().any(|it| taken.contains(it))).unwrap_or_default()
    }
}

pub fn addresses(network: u8, host: u8) -> [String; 2] {
    let v6 = std::net::Ipv6Addr::new(0x2001, 0xdb8, 0x100, network.into(), 0, 0, 0, host.into());
    [format!("198.18.{network}.{host}"), v6.to_string()]
}

pub struct Model {
    cloud: Cloud,
    method: Method,
    nodes: Vec<Arc<Node>>,
    providers: Vec<Provider>,
    /// They never change, so that every node always has each kind of object to damage.
    anchors: Vec<(u8, Guest)>,
    /// Like the anchors, each with its provider's number.
    guests: Vec<(u8, Guest)>,
    tenants: Vec<Tenant>,
    serial: usize,
}

impl Model {
    /// The lasting networks, of which the first is flat, with an anchor on each of them on every node.
    pub fn new(lab: &Lab, method: Method) -> Result<Self> {
        let (mut providers, mut anchors) = (Vec::new(), Vec::new());
        for number in (0..).take(method.lasting_networks()) {
            let provider = Provider::new(&lab.cloud, number, method)?;
            for (node, host) in lab.nodes.iter().zip(2..) {
                let name = format!("anchor{number}-{}", node.name);
                anchors.push((
                    number,
                    Guest::boot(&provider.network, &name, &addresses(number, host), node)?,
                ));
            }
            providers.push(provider);
        }
        anchors.iter().try_for_each(|(_, anchor)| anchor.vm.port.expect_up())?;
        let (cloud, nodes) = (lab.cloud.clone(), lab.nodes.clone());
        let (guests, tenants) = (Vec::new(), Vec::new());
        Ok(Self { cloud, method, nodes, providers, anchors, guests, tenants, serial: 0 })
    }

    /// The addresses of the flat network's anchor on the node at this position.
    pub fn anchor(&self, node: usize) -> [&str; 2] {
        [0, 1].map(|family| self.anchors[node].1.addresses[family].as_str())
    }

    /// Adds a router for each lasting network.
    pub fn add_tenants(&mut self, rng: &mut Rng) -> Result<()> {
        for number in 0..self.method.lasting_networks() {
            let taken = self.taken();
            let mut tenant = Tenant::new(&self.cloud, &self.nodes, number, self.method, rng)?;
            tenant.change(&mut self.providers[number], &taken, rng)?;
            self.tenants.push(tenant);
        }
        Ok(())
    }

    pub fn truth(&self) -> Vec<Entry> {
        if self.method == Method::RouterVrf {
            return self.tenants.iter().flat_map(Tenant::guests_at_gateway).collect();
        }
        let guests = self.anchors.iter().chain(&self.guests);
        let guests = guests.flat_map(|(number, guest)| guest.entries(self.method.domain(*number)));
        guests.chain(self.tenants.iter().flat_map(Tenant::truth)).collect()
    }

    /// Makes one change, and says which.
    pub fn change(&mut self, rng: &mut Rng) -> Result<String> {
        let guest = rng.usize(..MOST_GUESTS);
        match (rng.u8(..12), guest < self.guests.len()) {
            (0, _) => self.add_or_delete_network(rng),
            (1..=5, false) => self.boot(None, rng),
            (1 | 2, true) => self.guests[guest].1.toggle(),
            (3..=5, true) => {
                let (number, old) = self.guests.swap_remove(guest);
                old.vm.delete()?;
                let reused =
                    rng.bool().then(|| self.boot(Some((number, &old)), rng)).transpose()?;
                let reused = reused.map(|boot| format!(", and {boot}")).unwrap_or_default();
                Ok(format!("{} is deleted{reused}", old.vm.guest.name))
            }
            _ => {
                let (at, taken) = (rng.usize(..self.tenants.len()), self.taken());
                self.tenants[at].change(&mut self.providers[at], &taken, rng)
            }
        }
    }

    /// With the addresses of a guest that has just gone, it boots on another node than that one.
    fn boot(&mut self, heir_of: Option<(u8, &Guest)>, rng: &mut Rng) -> Result<String> {
        let taken = self.taken();
        let mut nodes = self.nodes.clone();
        nodes.retain(|node| heir_of.is_none_or(|(_, old)| old.node.name != node.name));
        let inherited = |it: &Provider| heir_of.is_some_and(|(number, _)| it.number == number);
        let at = self.providers.iter().position(inherited);
        let at = at.unwrap_or_else(|| rng.usize(..self.providers.len()));
        let (provider, node) = (&mut self.providers[at], &nodes[rng.usize(..nodes.len())]);
        let addresses = match heir_of {
            Some((_, old)) => old.addresses.clone(),
            None => provider.allocate(&taken)[[0..1, 1..2, 0..2][rng.usize(..3)].clone()].to_vec(),
        };
        self.serial += 1;
        let name = format!("vm{}", self.serial);
        let guest = Guest::boot(&provider.network, &name, &addresses, node)?;
        self.guests.push((provider.number, guest));
        Ok(format!("{name} boots on {} with {}", node.name, addresses.join(" and ")))
    }

    fn add_or_delete_network(&mut self, rng: &mut Rng) -> Result<String> {
        let at = rng.usize(self.method.lasting_networks()..MOST_NETWORKS);
        if at >= self.providers.len() {
            let is_free = |number: &u8| self.providers.iter().all(|it| it.number != *number);
            let number = (0..u8::MAX).find(is_free).unwrap_or_default();
            self.providers.push(Provider::new(&self.cloud, number, self.method)?);
            return Ok(format!("net{number} is created"));
        }
        let gone = self.providers.remove(at);
        for (_, guest) in self.guests.extract_if(.., |(number, _)| *number == gone.number) {
            guest.vm.delete()?;
        }
        gone.network.delete()?;
        Ok(format!("net{} is deleted with its guests", gone.number))
    }

    fn taken(&self) -> Vec<String> {
        let of_guests = self.guests.iter().flat_map(|(_, guest)| guest.addresses.clone());
        of_guests.chain(self.tenants.iter().flat_map(Tenant::addresses)).collect()
    }
}
