//! Seeded random histories. Each look at a [`Node`] also checks that shuffled differences give
//! what a snapshot gives, and that nothing changed if the driver said that nothing mattered.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
};

use fastrand::Rng;
use ipnet::IpNet;
use model::{
    evpn::Domain,
    exposure::Exposures,
    settings::{TenantAdvertisement, TenantExposure},
};

use crate::{
    explain::check_agrees,
    neutron::{Neutron, Tested},
    node::{Node, all_tenants, build_uplink_address},
};

/// A table, its rows, and edits for them. `%` stands for any one of the values after the `|`s.
pub type Vocabulary = [(&'static str, &'static [&'static str], &'static [&'static str])];

/// The addresses that the histories play with.
const ADDRESSES: [&str; 9] = [
    "203.0.113.2",
    "203.0.113.10",
    "203.0.113.20",
    "203.0.113.21",
    "203.0.113.80",
    "10.0.0.5",
    "10.0.0.6",
    "10.0.0.7",
    "2001:db8:1::9",
];

/// A cloud with something of every kind.
pub fn busy<D: Tested>() -> Node<D> {
    let mut node = Node::<D>::new();
    node.localnet("other", "provnet-2", "physnet2");
    node.gateway("r", "203.0.113.2/24 2001:db8:1::2/64", "a");
    node.gateway("r2", "203.0.113.3/24", "b");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.interface("other", "if2", "r2", "10.0.1.1/24");
    node.vm("pub", "near", "203.0.113.10/24 2001:db8:1::10/64", "a");
    node.vm("private", "vm", "10.0.0.5/24", "b");
    node.vm("private", "tenant", "10.0.0.7/24", "a");
    node.distributed_fip("r2", "fip", "203.0.113.20", "tenant");
    node.fip("r", "central", "203.0.113.21", "vm");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    node
}

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn overlap(a: IpNet, b: IpNet) -> bool {
    a.network() <= b.broadcast() && b.network() <= a.broadcast()
}

/// What those who turn exposures into routes rely on.
fn check_consistent(found: &Exposures) {
    assert!(found.addresses.is_sorted_by(|a, b| (a.domain, a.address) < (b.domain, b.address)));
    assert!(found.hosts.is_sorted_by(|a, b| (a.domain, a.address) < (b.domain, b.address)));
    let routed = found.subnets.iter().map(|it| (it.domain, it.prefix));
    let prefixes = routed.chain(found.stretched.iter().map(|it| (Domain::Underlay, it.prefix)));
    assert!(prefixes.is_sorted_by(|a, b| (a.0, a.1.broadcast()) < (b.0, b.1.network())));
    let direct = |sort_key| found.addresses.iter().find(|it| (it.domain, it.address) == sort_key);
    for subnet in &found.subnets {
        assert_eq!(direct((subnet.domain, subnet.next_hop)).unwrap().provider, subnet.provider);
        assert!(!matches!(subnet.domain, Domain::Bridged(_)));
    }
    for host in &found.hosts {
        assert!(host.subnet.contains(&host.address));
        assert_eq!(direct((host.domain, host.address)), None);
        assert!(
            found.subnets.iter().any(|it| (it.domain, it.prefix) == (host.domain, host.subnet))
        );
    }
    let domains = BTreeSet::from_iter(found.addresses.iter().map(|it| it.domain));
    let mut vnis = Vec::from_iter(domains.into_iter().filter_map(Domain::vni));
    vnis.sort_unstable();
    assert_eq!(vnis, Vec::from_iter(found.vnis.keys().copied()));
}

pub fn check_random_histories<D: Tested>(start: fn() -> Node<D>, vocabulary: &Vocabulary) {
    let (mut changes, mut passed_over) = (0, 0);
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut node = start();
        node.rng = rng.fork();
        node.tenants.exposure =
            *pick(&mut rng, &[TenantExposure::Off, TenantExposure::All, TenantExposure::All]);
        node.tenants.advertisement =
            *pick(&mut rng, &[TenantAdvertisement::Host, TenantAdvertisement::Subnet]);
        node.tenants.require_snat_disabled = rng.bool();
        node.tenants.address_scopes.extend((seed % 5 == 0).then(|| "s".into()));
        node.filter.denied_networks.extend((seed % 4 == 1).then(|| "x".into()));
        node.filter
            .denied_prefixes
            .extend("203.0.113.2/32".parse::<IpNet>().ok().filter(|_| seed % 7 == 2));
        let (original, mut last) = (node.clone(), node.exposures());
        for _ in 0..30 {
            for _ in 0..*pick(&mut rng, &[1, 1, 1, 2, 5]) {
                let table =
                    if rng.u8(..3) == 0 { &vocabulary[0] } else { pick(&mut rng, vocabulary) };
                let &(table, rows, edits) = table;
                let row = pick(&mut rng, rows);
                let edit: Vec<_> = pick(&mut rng, edits).split('|').collect();
                if rng.u8(..25) == 0 {
                    node.delete(table, row);
                } else {
                    node.restore(table, row, &original);
                    node.set(table, row, &edit[0].replace('%', edit[rng.usize(1..edit.len())]));
                }
            }
            let (matters, found) = node.evaluate();
            check_consistent(&found);
            for address in ADDRESSES.into_iter().filter(|_| rng.bool()) {
                check_agrees(address.parse().unwrap(), &node.query(address), &found);
            }
            passed_over += usize::from(!matters);
            changes += usize::from(found != last);
            last = found;
        }
    }
    assert!(changes > 100 && passed_over > 100, "{changes}, {passed_over}");
}

pub fn check_no_capture<D: Tested>(start: fn() -> Node<D>) {
    let mut rng = Rng::with_seed(7);
    let mut address = || IpAddr::from(Ipv4Addr::new(203, 0, rng.u8(96..128), rng.u8(..)));
    let mut lengths = Rng::with_seed(8);
    let mut exposed = 0;
    for _ in 0..150 {
        let mut node = start();
        node.tenants = all_tenants();
        let (own, peer) = (IpNet::new(address(), lengths.u8(22..=32)).unwrap(), address());
        node.chassis.protected.own = vec![build_uplink_address(&own.to_string())];
        node.chassis.protected.peers = [peer].into();
        for name in ["t1", "t2", "t3", "t4"] {
            let length = *pick(&mut lengths, &[0, 1, 16, 20, 21, 22, 23, 24, 26, 32]);
            node.interface(name, name, "r", &format!("{}/{length}", address()));
        }
        let found = node.exposures();
        check_consistent(&found);
        let routed = found.subnets.iter().map(|it| it.prefix);
        for prefix in routed.chain(found.stretched.iter().map(|it| it.prefix)) {
            for protected in [own, peer.into(), "203.0.113.0/24".parse().unwrap()] {
                assert!(!overlap(prefix, protected), "{prefix} captures {protected}");
            }
            exposed += usize::from(prefix.to_string().starts_with("203."));
        }
    }
    assert!(exposed > 100, "{exposed}");
}

/// Pieces of what the columns should hold, in an order that they should not.
fn garbage(rng: &mut Rng) -> String {
    const PIECES: &[&str] = &[
        " ",
        " ",
        ",",
        "/",
        ":",
        "::",
        ".",
        "[",
        "]",
        "\n",
        "\0",
        "\"",
        "é",
        "💥",
        "-1",
        "+8",
        "999",
        "33",
        "fa:16:3e:00:00:0f",
        "192.0.2",
        "unknown",
        "router",
        "is_chassis_resident(",
        ")",
    ];
    let text: String = (0..rng.usize(..8)).map(|_| *pick(rng, PIECES)).collect();
    let mut words = text.split([' ', '\n', '/', '[', ']']);
    if words.any(|word| word.parse::<IpAddr>().is_ok()) { garbage(rng) } else { text }
}

/// `rows` adds rows that belong to this node, with garbage in place of each `%`.
pub fn check_garbage<D: Tested>(start: fn() -> Node<D>, rows: &[(&'static str, &str, &str)]) {
    let mut rng = Rng::with_seed(9);
    let mut node = start();
    node.tenants = all_tenants();
    let (clean, expected) = (node.clone(), node.exposures());
    let mut faults = 0;
    for _ in 0..150 {
        *node = clean.clone();
        for (table, id, edits) in rows {
            let mut fill = |(at, part)| {
                if at == 0 { String::from(part) } else { garbage(&mut rng) + part }
            };
            let edits: String = edits.split('%').enumerate().map(&mut fill).collect();
            node.set(table, id, &edits);
        }
        let found = node.exposures();
        assert_eq!(found.addresses, expected.addresses);
        assert_eq!(
            (found.subnets, found.hosts),
            (expected.subnets.clone(), expected.hosts.clone())
        );
        assert_eq!(found.stretched, expected.stretched);
        for skip in found.skipped {
            assert!(!skip.to_string().contains(char::is_control), "{skip:?}");
            faults += usize::from(skip.reason.is_fault());
        }
    }
    assert!(faults > 100, "{faults}");
}
