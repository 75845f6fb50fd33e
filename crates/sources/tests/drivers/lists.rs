//! The allow and deny lists.

use ipnet::IpNet;
use model::{exposure::Reason, filter::FilterDenial};

use crate::{
    neutron::{Neutron, Tested, for_both_drivers},
    node::{NOTHING, Node, all_tenants},
};

for_both_drivers!(
    a_denied_prefix_holds_back_every_kind_of_address_and_wins_over_an_allowed_one,
    a_subnet_must_lie_wholly_inside_an_allowed_prefix_and_clear_of_the_denied_ones,
    subnets_go_with_their_gateways_address_and_floating_ips_do_not,
    a_network_list_applies_to_the_network_that_the_address_is_on,
    a_denied_vlan_tenant_network_is_no_provider,
    a_denied_providers_subnet_stays_out_of_tenants_reach,
    a_segments_switch_belongs_to_its_network,
);

pub fn prefixes(list: &str) -> Vec<IpNet> {
    list.split(' ').map(|prefix| prefix.parse().unwrap()).collect()
}

fn denied(prefix: &str) -> FilterDenial {
    FilterDenial::DeniedPrefix { entry: prefix.parse().unwrap() }
}

fn with_tenant<D: Tested>() -> Node<D> {
    let mut node = Node::<D>::new();
    node.tenants = all_tenants();
    node.gateway("r", "203.0.113.2/24", "a");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.vm("private", "vm", "10.0.0.5/24", "a");
    node
}

fn a_denied_prefix_holds_back_every_kind_of_address_and_wins_over_an_allowed_one<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.vm("pub", "near", "203.0.113.65/24 2001:db8:1::10/64", "a");
    node.fip("r", "central", "203.0.113.66", "vm");
    node.distributed_fip("r", "fip", "203.0.113.67", "vm");
    node.balancer("pub", "lb", "r", "203.0.113.68/24");
    node.forwarding("pf-floatingip-1", "r", "203.0.113.69");
    assert_eq!(node.direct().len(), 7);
    node.filter.denied_prefixes = prefixes("192.0.2.0/24 203.0.113.64/26");
    assert_eq!(node.direct(), ["203.0.113.2", "2001:db8:1::10"]);
    assert_eq!(node.reasons(), vec![denied("203.0.113.64/26").into(); 5]);
    assert_eq!(node.faults(), NOTHING);
    node.filter.allowed_prefixes = prefixes("0.0.0.0/0");
    assert_eq!(node.direct(), ["203.0.113.2"]);
    assert_eq!(node.proxied(), NOTHING);
}

fn a_subnet_must_lie_wholly_inside_an_allowed_prefix_and_clear_of_the_denied_ones<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.filter.allowed_prefixes = prefixes("203.0.113.0/24 10.0.0.0/25");
    assert_eq!([node.subnets(), node.hosts()], [NOTHING; 2]);
    assert_eq!(node.reasons(), [FilterDenial::NoAllowedPrefix.into()]);
    node.filter.allowed_prefixes = prefixes("203.0.113.0/24 10.0.0.0/24");
    assert_eq!(node.hosts(), ["10.0.0.5"]);
    for entry in ["10.0.0.200/32", "10.0.0.0/8"] {
        node.filter.denied_prefixes = prefixes(entry);
        assert_eq!([node.subnets(), node.hosts()], [NOTHING; 2]);
        assert_eq!(node.reasons(), [denied(entry).into()]);
    }
}

fn subnets_go_with_their_gateways_address_and_floating_ips_do_not<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.fip("r", "central", "203.0.113.66", "vm");
    node.filter.denied_prefixes = prefixes("203.0.113.2/32");
    assert_eq!(node.by_domain(), ["underlay: 203.0.113.66"]);
    assert!(node.reasons().contains(&Reason::GatewayFiltered(denied("203.0.113.2/32"))));
}

fn a_network_list_applies_to_the_network_that_the_address_is_on<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.distributed_fip("r", "fip", "203.0.113.67", "vm");
    node.filter.denied_networks = vec!["PRIVATE".into()];
    assert_eq!(node.by_domain(), ["underlay: 203.0.113.2", "underlay: 203.0.113.67"]);
    assert_eq!(node.reasons(), [FilterDenial::DeniedNetwork { entry: "PRIVATE".into() }.into()]);
    node.filter.denied_networks.clear();
    node.filter.allowed_networks = vec!["pub".into()];
    assert_eq!(node.reasons(), [FilterDenial::NoAllowedNetwork.into()]);
    node.filter.allowed_networks = vec!["private".into()];
    assert_eq!(node.by_domain(), NOTHING);
    node.filter.allowed_networks.push("pub".into());
    assert_eq!(node.by_domain().len(), 4);
}

fn a_denied_vlan_tenant_network_is_no_provider<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.localnet("private", "provnet-private", "physnet2");
    assert_eq!(node.direct(), ["10.0.0.5", "203.0.113.2"]);
    node.filter.denied_networks = vec!["private".into()];
    assert_eq!(node.by_domain(), ["underlay: 203.0.113.2"]);
    let found = node.exposures();
    assert_eq!(found.providers.len(), 1);
    assert_eq!(found.unmanaged_localnets, ["provnet-private".into()].into());
}

fn a_denied_providers_subnet_stays_out_of_tenants_reach<D: Tested>() {
    let mut node = with_tenant::<D>();
    node.localnet("secret", "provnet-secret", "physnet2");
    node.gateway_on("secret", "far", "far", "10.0.0.2/16", "b");
    node.filter.denied_networks = vec!["secret".into()];
    assert_eq!(node.subnets(), NOTHING);
}

fn a_segments_switch_belongs_to_its_network<D: Tested>() {
    let mut node = Node::<D>::new();
    node.localnet("segment", "provnet-segment", "physnet2");
    node.vm("segment", "vm", "192.0.2.10/24", "a");
    node.edit_port("vm", "neutron:network_name=neutron-routed; neutron:port_segment_id=segment");
    node.filter.allowed_networks = vec!["routed".into()];
    assert_eq!(node.direct(), ["192.0.2.10"]);
    node.filter.denied_networks = std::mem::take(&mut node.filter.allowed_networks);
    assert_eq!(node.direct(), NOTHING);
}
