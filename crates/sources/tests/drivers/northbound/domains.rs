//! Which provider is in which VNI, and what keeps VNIs apart.

use model::{evpn::Domain, exposure::Reason, method::Method};
use sources::NorthboundEvpn;

use super::*;
use crate::{
    database::uuid,
    node::{NOTHING, all_tenants},
};

/// The providers `pub`, `red` and `blue`, each with a VM here.
fn three_providers(method: Method) -> Node<NorthboundEvpn> {
    let mut node = Node::<NorthboundEvpn>::new();
    node.method = method;
    node.vm("pub", "vm-pub", "203.0.113.10/24", "a");
    for (network, tag, cidr) in [("red", 1, "192.0.2.1/24"), ("blue", 2, "198.51.100.1/24")] {
        node.localnet(network, &format!("provnet-{network}"), "physnet2");
        node.set(PORT, &format!("provnet-{network}"), &format!("tag={tag}"));
        node.vm(network, &format!("vm-{network}"), cidr, "a");
    }
    node
}

fn set_key(node: &mut Node<NorthboundEvpn>, network: &str, key: &str, value: &str) {
    node.set(SWITCH, network, &format!("external_ids{{neutron_bgpvpn:{key}}}={value}"));
}

#[test]
fn each_method_takes_the_providers_that_are_annotated_for_it() {
    let (plain, routed, bridged) =
        ("underlay: 203.0.113.10", "VNI 9: 192.0.2.1", "VNI 5: 198.51.100.1");
    let all = ["underlay: 192.0.2.1", "underlay: 198.51.100.1", plain];
    for (method, expected) in [
        (Method::Underlay, &all[..]),
        (Method::Ovn, &all),
        (Method::Vrf, &[routed]),
        (Method::L2vni, &[bridged]),
        (Method::Dynamic, &[plain, routed, bridged]),
    ] {
        let mut node = three_providers(method);
        node.annotate("red", "l3", "9");
        node.annotate("blue", "l2", "5");
        assert_eq!(node.by_domain(), expected);
        assert_eq!(node.faults(), NOTHING);
        let found = node.exposures();
        assert_eq!(
            (found.providers.len(), found.unmanaged_localnets.len()),
            (expected.len(), 3 - expected.len())
        );
    }
}

#[test]
fn a_bad_or_half_written_annotation_is_a_fault_and_never_means_the_underlay() {
    let good = [("type", "l3"), ("vni", "9")];
    let mut cases = vec![vec![good[0]], vec![good[1]], vec![("rt", "['1:2']")], vec![("type", "")]];
    let vnis = ["0", "253", "254", "255", "16777216", "-1", "9 ", ""].map(|it| ("vni", it));
    let lists =
        ["1:2", "[1:2]", "['1:2\"]", "['1:2',\n'1:3']", "['1:2\nexit']", "[,]", "['65536:65536']"];
    let lists = ["rt", "rd", "it", "et"].into_iter().flat_map(|key| lists.map(|it| (key, it)));
    let bad = lists.chain(vnis).chain([("type", "L3")]);
    cases.extend(bad.map(|bad| vec![good[0], good[1], bad]));
    for keys in cases {
        let mut node = three_providers(Method::Dynamic);
        node.annotate("blue", "l3", "9");
        keys.iter().for_each(|(key, value)| set_key(&mut node, "red", key, value));
        assert_eq!(node.by_domain(), ["underlay: 203.0.113.10", "VNI 9: 198.51.100.1"], "{keys:?}");
        assert!(node.faults()[0].starts_with("localnet port provnet-red"), "{keys:?}");
        assert_eq!(node.exposures().unmanaged_localnets, ["provnet-red".into()].into());
    }
}

#[test]
fn any_annotation_keeps_a_flat_networks_bridge_from_routing() {
    for (network, vni, bridges) in [("pub", "9", 1), ("pub", "254", 1), ("red", "9", 0)] {
        let mut node = three_providers(Method::Dynamic);
        node.annotate(network, "l3", vni);
        assert_eq!(node.exposures().unrouted_bridges.len(), bridges, "{network} in {vni}");
    }
}

#[test]
fn the_lowest_switch_name_labels_a_shared_vni_and_only_a_live_vni_is_listed() {
    let mut node = three_providers(Method::Vrf);
    node.annotate("red", "l3", "9");
    node.annotate("blue", "l3", "9");
    set_key(&mut node, "red", "rt", "['7:7']");
    set_key(&mut node, "blue", "rt", "['1:1', \"192.0.2.1:2\",]");
    set_key(&mut node, "blue", "it", "['4200000000:3']");
    set_key(&mut node, "blue", "et", "[]");
    set_key(&mut node, "blue", "rd", "['5:5', '4:4']");
    node.set(PORT, "vm-blue", "up=false");
    let found = node.exposures();
    let bgp_config = &found.vnis[&"9".parse().unwrap()];
    let tags = |list: &str| list.split(' ').map(|tag| tag.parse().unwrap()).collect();
    assert_eq!(bgp_config.import, tags("1:1 192.0.2.1:2 4200000000:3"));
    assert_eq!(bgp_config.export, tags("1:1 192.0.2.1:2"));
    assert_eq!((bgp_config.distinguisher, bgp_config.asn), ("5:5".parse().ok(), None));
    assert_eq!(found.providers[0].localnet_row, uuid("provnet-blue"));
    node.set(PORT, "vm-red", "up=false");
    assert!(node.exposures().vnis.is_empty());
}

#[test]
fn a_bridged_vni_is_shared_with_no_other_network() {
    for (first, later) in [("l2", "l2"), ("l2", "l3"), ("l3", "l2")] {
        let mut node = three_providers(Method::Dynamic);
        node.annotate("blue", first, "9");
        node.annotate("red", later, "9");
        assert_eq!(node.by_domain(), ["underlay: 203.0.113.10", "VNI 9: 198.51.100.1"]);
        let fault = "localnet port provnet-red is not exposed: it cannot share VNI 9 with \
                     \"neutron-blue\"";
        assert_eq!(node.faults()[0], fault);
    }
}

/// A tenant network behind a local gateway on `provider`.
fn attach(node: &mut Node<NorthboundEvpn>, provider: &str, gateway: &str, subnet: &str) {
    let [router, network, port] = ["r", "t", "if"].map(|kind| format!("{kind}-{provider}"));
    node.tenants = all_tenants();
    node.gateway_on(provider, &router, &router, gateway, "a");
    node.interface(&network, &port, &router, subnet);
    node.vm(&network, &format!("guest-{provider}"), "10.0.0.5/24", "b");
}

#[test]
fn equal_addresses_conflict_only_inside_one_domain() {
    let mut node = three_providers(Method::Vrf);
    node.annotate("red", "l3", "1");
    node.annotate("blue", "l3", "2");
    node.delete(PORT, "vm-blue");
    node.vm("blue", "twin", "192.0.2.1/24", "a");
    attach(&mut node, "red", "192.0.2.2/24", "10.0.0.1/24");
    attach(&mut node, "blue", "192.0.2.2/24", "10.0.0.1/24");
    assert_eq!(node.faults(), NOTHING);
    let direct = ["VNI 1: 192.0.2.1", "VNI 1: 192.0.2.2", "VNI 2: 192.0.2.1", "VNI 2: 192.0.2.2"];
    let routed = [
        "VNI 1: 10.0.0.0/24",
        "VNI 2: 10.0.0.0/24",
        "VNI 1: host 10.0.0.5",
        "VNI 2: host 10.0.0.5",
    ];
    assert_eq!(node.by_domain(), [direct, routed].concat());
    node.annotate("blue", "l3", "1");
    assert_eq!(node.by_domain(), [direct[0], direct[1], routed[0], routed[2]]);
    assert_eq!(node.faults().len(), 2);
}

#[test]
fn a_tenant_in_a_vni_may_overlap_the_node_and_other_domains_but_not_its_own_providers() {
    let mut node = three_providers(Method::Dynamic);
    node.annotate("red", "l3", "1");
    node.chassis.protected.own = vec![crate::node::build_uplink_address("172.16.0.5/16")];
    node.chassis.protected.peers = ["192.0.2.1".parse().unwrap()].into();
    attach(&mut node, "red", "192.0.2.2/24", "172.16.0.1/24 203.0.113.1/24");
    assert_eq!((node.subnets().len(), node.faults().len()), (2, 0));
    node.set(PORT, "if-red", "neutron:cidrs=192.0.2.129/25 10.0.0.1/0");
    assert_eq!((node.subnets().len(), node.faults().len()), (0, 2));
}

#[test]
fn a_bridged_network_carries_no_tenants_and_no_mac_of_a_migrating_port() {
    let mut node = three_providers(Method::L2vni);
    node.annotate("red", "l2", "1");
    attach(&mut node, "red", "192.0.2.2/24", "10.0.0.1/24");
    assert_eq!(node.by_domain(), ["VNI 1: 192.0.2.1", "VNI 1: 192.0.2.2"]);
    assert!(node.reasons().contains(&Reason::Bridged));
    assert_eq!(node.exposures().providers[0].domain, Domain::Bridged("1".parse().unwrap()));
    assert_eq!(node.mac("192.0.2.1"), VM_MAC);
    node.set(PORT, "vm-red", "options{requested-chassis}=a,b");
    assert_eq!(node.mac("192.0.2.1"), "none");
    node.method = Method::Underlay;
    assert_eq!(node.mac("192.0.2.1"), VM_MAC);
}

#[test]
fn the_lists_hold_in_a_vni_and_a_denied_network_claims_none() {
    let mut node = three_providers(Method::L2vni);
    node.annotate("blue", "l2", "9");
    node.annotate("red", "l2", "9");
    node.filter.denied_networks = vec!["blue".into()];
    assert_eq!(node.by_domain(), ["VNI 9: 192.0.2.1"]);
    node.filter.denied_prefixes = vec!["192.0.2.0/24".parse().unwrap()];
    assert!(node.exposures().vnis.is_empty());
}

#[test]
fn the_ovn_method_lends_a_gateways_mac_to_what_has_none() {
    let mut node = three_providers(Method::Ovn);
    attach(&mut node, "pub", "203.0.113.2/24", "10.0.0.1/24");
    node.balancer("pub", "lb", "r-pub", "203.0.113.80/24");
    node.forwarding("pf-floatingip-1", "r-pub", "203.0.113.30");
    node.forwarding("pf-floatingip-2", "r-pub", "203.0.113.10");
    let macs = ["203.0.113.80", "203.0.113.30", "203.0.113.10"].map(|it| node.mac(it));
    assert_eq!(macs, [GATEWAY_MAC, GATEWAY_MAC, VM_MAC]);
    assert_eq!((node.subnets().len(), node.faults().len()), (1, 0));
}
