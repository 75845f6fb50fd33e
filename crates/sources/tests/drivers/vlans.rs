//! Which tagged networks are providers.

use model::{method::Method, net::VlanId, provider_vlans::ProviderVlans};
use sources::{Northbound, NorthboundEvpn};

use crate::{
    neutron::{Neutron, Tested, for_both_drivers},
    node::{NOTHING, Node, all_tenants},
    northbound::SWITCH,
};

for_both_drivers!(
    an_undecided_vlan_is_skipped_with_the_line_that_keeps_the_known_ones,
    a_real_gateway_makes_a_vlan_a_provider_and_a_device_owner_does_not,
    allowed_networks_makes_a_vlan_a_provider,
    the_option_alone_decides_once_it_is_set,
    a_vlan_tenant_network_is_routed_like_any_other,
    an_undecided_vlan_exposes_only_its_retained_addresses,
);

const GUEST: [&str; 1] = ["198.51.100.10"];

fn add_vlan_network(rows: &mut impl Neutron, network: &str, vlan: u16) {
    let localnet = format!("provnet-{network}");
    rows.localnet(network, &localnet, "physnet2");
    rows.edit_port(&localnet, &format!("tag={vlan}"));
}

/// Has a guest on VLAN 300, and `provider_vlan_ranges` unset.
fn build_node<D: Tested>() -> Node<D> {
    let mut node = Node::<D>::new();
    node.filter.provider_vlans = None;
    add_vlan_network(&mut *node, "tagged", 300);
    node.vm("tagged", "vm", "198.51.100.10/24", "a");
    node
}

fn parse_ranges(text: &str) -> Option<ProviderVlans> {
    Some(ProviderVlans::Ranges(text.split(',').map(|it| it.parse().unwrap()).collect()))
}

fn an_undecided_vlan_is_skipped_with_the_line_that_keeps_the_known_ones<D: Tested>() {
    let mut node = build_node::<D>();
    for vlan in [100, 101] {
        let name = format!("external-{vlan}");
        add_vlan_network(&mut *node, &name, vlan);
        node.gateway_on(&name, &name, &name, &format!("192.0.2.{vlan}/32"), "b");
    }
    let found = node.exposures();
    let [skip] = Vec::from_iter(found.list_undecided_networks())[..] else { panic!("{found:#?}") };
    let line = "provider_vlan_ranges = physnet2:100:101,physnet2:300";
    assert!(skip.to_string().ends_with(line), "{skip}");
    assert_eq!((found.addresses.len(), found.list_config_errors().count()), (0, 0));
    assert_eq!(node.faults(), NOTHING);
    assert!(node.explain(GUEST[0]).concat().contains(line));
}

fn a_real_gateway_makes_a_vlan_a_provider_and_a_device_owner_does_not<D: Tested>() {
    let mut node = build_node::<D>();
    node.interface("tagged", "if", "own", "198.51.100.1/24");
    for port in ["if", "vm"] {
        node.edit_port(port, "neutron:device_owner=network:router_gateway");
    }
    assert_eq!(node.direct(), NOTHING);
    node.edit_port("vm", "neutron:device_owner=compute:nova");
    node.gateway_on("tagged", "gw", "r", "198.51.100.2/24", "b");
    assert_eq!(node.direct(), GUEST);
}

fn allowed_networks_makes_a_vlan_a_provider<D: Tested>() {
    let mut node = build_node::<D>();
    node.filter.allowed_networks = vec!["tagged".into()];
    assert_eq!(node.direct(), GUEST);
}

fn the_option_alone_decides_once_it_is_set<D: Tested>() {
    let mut node = build_node::<D>();
    node.vm("pub", "flat", "203.0.113.10/24", "a");
    for (ranges, is_provider) in
        [("physnet2:300", true), ("physnet1:9,physnet2:200:300", true), ("physnet1:300", false)]
    {
        node.filter.provider_vlans = parse_ranges(ranges);
        assert_eq!(node.direct().len(), 1 + usize::from(is_provider), "{ranges}");
    }
    node.gateway_on("tagged", "gw", "r", "198.51.100.2/24", "a");
    node.filter.allowed_networks = vec!["tagged".into(), "pub".into()];
    assert_eq!(node.direct(), ["203.0.113.10"]);
    assert_eq!(node.exposures().undecided_vlans, []);
}

fn a_vlan_tenant_network_is_routed_like_any_other<D: Tested>() {
    let mut node = build_node::<D>();
    node.gateway("r", "203.0.113.2/24", "a");
    node.interface("tagged", "if", "r", "198.51.100.1/24");
    node.distributed_fip("r", "fip", "203.0.113.20", "vm");
    for ranges in [None, parse_ranges("physnet2:100")] {
        (node.filter.provider_vlans, node.tenants) = (ranges, Default::default());
        assert_eq!(node.direct(), ["203.0.113.2", "203.0.113.20"]);
        assert_eq!(node.links(), ["br-ex"; 2]);
        node.tenants = all_tenants();
        assert_eq!(node.subnets(), ["198.51.100.0/24 via 203.0.113.2"]);
        assert_eq!(node.hosts(), GUEST);
    }
}

fn an_undecided_vlan_exposes_only_its_retained_addresses<D: Tested>() {
    let mut node = build_node::<D>();
    node.vm("tagged", "new", "198.51.100.11/24", "a");
    let vlan = ("br-vlan".parse().unwrap(), VlanId::new(300).unwrap());
    node.chassis.retained.insert(vlan, [GUEST[0].parse().unwrap()].into());
    assert_eq!(node.direct(), GUEST);
    let decisions = Vec::from_iter(node.exposures().list_pending_decisions().map(|it| it.message));
    assert!(decisions.concat().contains("provider_vlan_ranges = physnet2:300"), "{decisions:?}");
    node.filter.provider_vlans = parse_ranges("physnet2:100");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn neutrons_marker_makes_a_vlan_a_provider_with_either_value() {
    for value in [true, false] {
        let mut node = build_node::<Northbound>();
        node.set(
            SWITCH,
            "tagged",
            &format!("other_config{{broadcast-arps-to-all-routers}}={value}"),
        );
        assert_eq!(node.direct(), GUEST);
    }
}

#[test]
fn an_annotation_makes_a_vlan_a_provider_only_for_a_method_that_uses_it() {
    let mut node = build_node::<NorthboundEvpn>();
    node.method = Method::Dynamic;
    assert_eq!(node.direct(), NOTHING);
    node.annotate("tagged", "l3", "7");
    assert_eq!(node.direct(), GUEST);
    let mut node = build_node::<Northbound>();
    node.annotate("tagged", "l3", "7");
    assert_eq!(node.direct(), NOTHING);
}
