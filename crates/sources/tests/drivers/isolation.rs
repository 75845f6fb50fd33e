//! Under default options, nothing that a tenant creates harms the node or another project.

use std::{collections::BTreeSet, net::IpAddr};

use fastrand::Rng;
use model::{exposure::Exposures, net::Address};

use crate::{
    neutron::{Neutron, Tested, VM_MAC, for_both_drivers},
    node::{NOTHING, Node, all_tenants, build_uplink_address, chassis},
};

for_both_drivers!(
    a_tenants_rows_change_no_other_announcement_and_add_only_its_allocated_addresses,
    no_address_captures_a_peer_a_gateway_or_the_subnet_of_another_link,
    a_private_vip_does_not_take_the_same_address_on_a_provider,
    an_unusable_element_of_a_set_leaves_the_other_addresses,
    a_list_entry_that_matches_no_network_is_reported,
);

const HOSTS: [&str; 2] = ["a", "b"];
/// The victim's addresses, a free one on the provider, and some of other networks.
const CHOSEN_ADDRESSES: [&str; 11] = [
    "203.0.113.2",
    "203.0.113.10",
    "203.0.113.20",
    "203.0.113.21",
    "203.0.113.50",
    "203.0.113.80",
    "203.0.113.99",
    "198.51.100.10",
    "2001:db8:1::10",
    "10.0.0.5",
    "192.0.2.53",
];
/// The victim's ids, in each spelling that a driver gives a meaning to.
const CHOSEN_NAMES: [&str; 10] = [
    "pub",
    "neutron-pub",
    "r",
    "neutron-r",
    "lb",
    "lb-lb",
    "ovn-lb-vip-lb",
    "lrp-r",
    "web",
    "a\nb",
];
const CHOSEN_OWNERS: [&str; 4] =
    ["network:router_gateway", "network:router_interface", "ovn-lb:vip", "compute:nova"];

fn set_vlan(rows: &mut impl Neutron, network: &str, physnet: &str, vlan: u16) {
    rows.localnet(network, &format!("provnet-{network}"), physnet);
    rows.edit_port(&format!("provnet-{network}"), &format!("tag={vlan}"));
}

fn add_virtual_port(rows: &mut impl Neutron, network: &str, name: &str, cidr: &str, host: &str) {
    rows.unbound(network, name, cidr);
    let address = cidr.split('/').next().unwrap();
    rows.edit_port(name, &format!("type=virtual; up=true; options{{virtual-ip}}={address}"));
    rows.edit_port(name, &format!("neutron:parent_hostname={host}; chassis=@{host}"));
}

fn build_victim<D: Tested>() -> Node<D> {
    let mut node = Node::<D>::new();
    node.filter = Default::default();
    set_vlan(&mut *node, "external", "physnet2", 100);
    node.gateway_on("external", "gw", "r2", "198.51.100.2/24", "b");
    node.vm("external", "tagged", "198.51.100.10/24", "a");
    node.gateway("r", "203.0.113.2/24", "a");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.vm("pub", "web", "203.0.113.10/24 2001:db8:1::10/64", "a");
    node.vm("private", "db", "10.0.0.5/24", "b");
    node.distributed_fip("r", "fip", "203.0.113.20", "db");
    node.fip("r", "central", "203.0.113.21", "db");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    add_virtual_port(&mut *node, "pub", "vip", "203.0.113.50/24", "b");
    node
}

/// What a project with the `member` role can ask of Neutron and Octavia.
struct Tenant {
    rng: Rng,
    networks: Vec<String>,
    routers: Vec<String>,
    ports: Vec<String>,
    /// What Neutron has given it on `pub`.
    allocated: BTreeSet<IpAddr>,
}

impl Tenant {
    fn choose<T: Clone>(rng: &mut Rng, choices: &[T]) -> Option<T> {
        rng.choice(choices).cloned()
    }

    fn allocate_address(&mut self) -> String {
        let address = format!("203.0.113.{}", 128 + self.allocated.len());
        self.allocated.insert(address.parse().unwrap());
        address
    }

    /// Returns `None` if the chosen request needs something that the tenant does not have yet.
    fn make_request(&mut self, rows: &mut impl Neutron, index: usize) -> Option<()> {
        // Ties are broken by id, so some sort before the victim's and some after.
        let id = format!("{}{index}", if self.rng.bool() { "0" } else { "z" });
        let (host, address) = (self.rng.choice(HOSTS)?, self.rng.choice(CHOSEN_ADDRESSES)?);
        let cidr = format!("{address}/{}", self.rng.choice([8, 24, 30])?);
        let network = Self::choose(&mut self.rng, &self.networks);
        let router = Self::choose(&mut self.rng, &self.routers);
        let port = Self::choose(&mut self.rng, &self.ports);
        match self.rng.u8(..13) {
            0 => self.networks.push(id),
            1 => {
                let physnet = self.rng.choice(["physnet1", "physnet2"])?;
                set_vlan(rows, &id, physnet, 500 + index as u16);
                self.networks.push(id);
            }
            2 => {
                rows.gateway(&id, &format!("{}/24", self.allocate_address()), host);
                self.routers.push(id);
            }
            3 => {
                rows.interface(&network?, &id, &router?, &cidr);
                rows.edit_port(
                    &id,
                    &format!("neutron:device_owner={}", self.rng.choice(CHOSEN_OWNERS)?),
                );
                rows.edit_port(
                    &id,
                    &format!("neutron:device_id={}", self.rng.choice(CHOSEN_NAMES)?),
                );
            }
            4 | 5 => {
                rows.vm(&network?, &id, &cidr, host);
                self.ports.push(id);
            }
            6 => {
                rows.vm("pub", &id, &format!("{}/24", self.allocate_address()), host);
                self.ports.push(id);
            }
            7 => add_virtual_port(rows, &network?, &id, &cidr, host),
            8 => rows.balancer(&network?, &id, &router?, &cidr),
            9 => rows.distributed_fip(&router?, &id, &self.allocate_address(), &port?),
            10 => {
                let mac = self.rng.choice([VM_MAC, "01:00:5e:00:00:05", "02:00:00:00:00:09"])?;
                rows.edit_port(
                    &port?,
                    &format!("port_security+={mac} {cidr}; addresses+={mac}; mac+={mac}"),
                );
            }
            _ => {
                let key = self.rng.choice(["port_name", "device_id"])?;
                let (name, owner) =
                    (self.rng.choice(CHOSEN_NAMES)?, self.rng.choice(CHOSEN_OWNERS)?);
                rows.edit_port(
                    &port?,
                    &format!("neutron:{key}={name}; neutron:device_owner={owner}"),
                );
            }
        }
        Some(())
    }
}

/// Returns one line for each exposure on any host, except those of the `ignored` addresses.
fn list_exposures<D: Tested>(node: &mut Node<D>, ignored: &BTreeSet<IpAddr>) -> Vec<String> {
    let mut lines = Vec::new();
    for host in HOSTS {
        node.chassis = chassis(&format!("id-{host}"), host, "physnet1:br-ex,physnet2:br-vlan");
        let Exposures { addresses: direct, providers, subnets, hosts, .. } = node.exposures();
        assert_eq!((subnets, hosts), (Vec::new(), Vec::new()));
        lines.extend(direct.iter().filter(|it| !ignored.contains(&it.address)).map(|it| {
            let link = providers[it.provider.0 as usize].link();
            format!("{host}: {} on {link} at {:?} for {}", it.address, it.mac, it.source)
        }));
    }
    lines
}

fn a_tenants_rows_change_no_other_announcement_and_add_only_its_allocated_addresses<D: Tested>() {
    let expected = list_exposures(&mut build_victim::<D>(), &BTreeSet::new());
    assert_eq!(expected.len(), 9, "{expected:#?}");
    let mut own_count = 0;
    for seed in 0..40 {
        let mut node = build_victim::<D>();
        let (networks, routers, ports, allocated) = Default::default();
        let mut tenant = Tenant { rng: Rng::with_seed(seed), networks, routers, ports, allocated };
        for index in 1..=40 {
            tenant.make_request(&mut *node, index);
            if index % 20 == 0 {
                assert_eq!(list_exposures(&mut node, &tenant.allocated), expected, "seed {seed}");
            }
        }
        own_count += node
            .exposures()
            .addresses
            .iter()
            .filter(|it| tenant.allocated.contains(&it.address))
            .count();
    }
    assert!(own_count > 100, "only {own_count} of the tenant's own addresses were exposed");
}

fn no_address_captures_a_peer_a_gateway_or_the_subnet_of_another_link<D: Tested>() {
    let mut node = Node::<D>::new();
    node.tenants = all_tenants();
    let on_provider =
        Address { link: "br-ex".parse().unwrap(), ..build_uplink_address("203.0.113.254/24") };
    node.chassis.protected.own = vec![on_provider, build_uplink_address("203.0.113.130/30")];
    node.chassis.protected.peers = ["203.0.113.9".parse().unwrap()].into();
    node.chassis.protected.gateways =
        ["203.0.113.1", "10.0.0.254"].map(|it| it.parse().unwrap()).into();
    node.gateway("r", "203.0.113.2/24", "a");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.vm("pub", "vm", "203.0.113.1/24 203.0.113.9/24 203.0.113.129/24", "a");
    node.fip("r", "fip", "203.0.113.131", "vm");
    assert_eq!(node.direct(), ["203.0.113.2"]);
    assert_eq!(node.subnets(), NOTHING);
    assert_eq!(node.faults().len(), 5);
}

fn a_private_vip_does_not_take_the_same_address_on_a_provider<D: Tested>() {
    let mut node = Node::<D>::new();
    add_virtual_port(&mut *node, "pub", "theirs", "203.0.113.50/24", "b");
    node.unbound("pub", "unplugged", "203.0.113.51/24");
    node.gateway("r", "203.0.113.2/24", "a");
    node.balancer("private", "first", "r", "203.0.113.50/24");
    node.balancer("private", "second", "r", "203.0.113.51/24");
    assert_eq!(node.direct(), ["203.0.113.2"]);
}

fn an_unusable_element_of_a_set_leaves_the_other_addresses<D: Tested>() {
    let mut node = Node::<D>::new();
    node.vm("pub", "vm", "203.0.113.10/24", "a");
    for (element, fault_count) in [("01:00:5e:00:00:05", 0), ("garbage 1.2.3", 1)] {
        node.edit_port("vm", &format!("addresses+={element}; mac+={element}"));
        assert_eq!(node.direct(), ["203.0.113.10"]);
        assert_eq!(node.faults().len(), fault_count);
    }
}

fn a_list_entry_that_matches_no_network_is_reported<D: Tested>() {
    let mut node = Node::<D>::new();
    node.filter.denied_networks = vec!["PUB".into(), "later".into()];
    node.filter.allowed_networks = vec!["pu".into()];
    let list_entries = |node: &mut Node<D>| {
        Vec::from_iter(node.exposures().unmatched_entries.into_iter().map(|it| it.entry))
    };
    assert_eq!(list_entries(&mut node), ["pu", "later"]);
    node.unbound("later", "port", "10.0.0.5/24");
    assert_eq!(list_entries(&mut node), ["pu"]);
}
