use model::{exposure::Reason, filter::FilterDenial};
use sources::StretchedL2;

use super::*;
use crate::{lists::prefixes, node::NOTHING};

const V4: &str = "10.0.0.0/24 via 203.0.113.2/24";
const V6: &str = "fd00::/64 via 2001:db8:1::2/64";

fn with_tenant() -> Node<StretchedL2> {
    let mut node = Node::<StretchedL2>::new();
    node.gateway("r", "203.0.113.2/24 2001:db8:1::2/64", "b");
    node.interface("private", "if", "r", "10.0.0.1/24 fd00::1/64");
    node.vm("private", "vm", "10.0.0.5/24", "a");
    node
}

#[test]
fn a_subnet_stays_wherever_its_gateway_is_bound_and_goes_when_detached() {
    let mut node = with_tenant();
    assert_eq!(node.stretched(), [V4, V6]);
    assert_eq!(node.by_domain(), NOTHING);
    for edit in ["chassis=@a", "chassis"] {
        node.set(PORT, "cr-lrp-r", edit);
        node.vm("private", "another", "10.0.0.6/24", "a");
        assert!(!node.matters());
    }
    node.delete(PORT, "lrp-if").delete(PORT, "if");
    assert_eq!(node.stretched(), NOTHING);
}

#[test]
fn both_ends_of_the_router_need_the_same_listed_scope() {
    let mut node = with_tenant();
    node.tenants.address_scopes = vec!["s".into(), "t".into()];
    node.set(PORT, "if", "neutron:subnet_pool_addr_scope4=s");
    node.set(PORT, "r", "neutron:subnet_pool_addr_scope4=t; neutron:subnet_pool_addr_scope6=s");
    assert_eq!(node.reasons(), [Reason::ScopeMismatch, Reason::OutOfScope]);
    node.set(PORT, "r", "neutron:subnet_pool_addr_scope4=s");
    assert_eq!(node.stretched(), [V4]);
}

#[test]
fn the_lowest_gateway_wins_and_only_another_networks_claim_is_a_fault() {
    for (network, faults) in [("private", 0), ("rival", 1)] {
        let mut node = with_tenant();
        node.gateway("r2", "203.0.113.1/24", "c");
        node.interface(network, "later", "r2", "10.0.0.2/24");
        assert_eq!(node.stretched(), ["10.0.0.0/24 via 203.0.113.1/24", V6]);
        assert_eq!(node.faults().len(), faults);
    }
}

#[test]
fn the_lists_apply_to_the_tenants_subnet_and_to_the_gateways() {
    let mut node = with_tenant();
    node.filter.denied_prefixes = prefixes("10.0.0.0/8");
    assert_eq!(node.stretched(), [V6]);
    node.filter.denied_prefixes = prefixes("2001:db8:1::99/128");
    assert_eq!(node.stretched(), [V4]);
    let entry = node.filter.denied_prefixes[0];
    assert_eq!(node.reasons(), [Reason::GatewayFiltered(FilterDenial::DeniedPrefix { entry })]);
    node.filter.denied_prefixes.clear();
    for network in ["private", "pub"] {
        node.filter.denied_networks = vec![network.into()];
        assert_eq!(node.stretched(), NOTHING);
    }
}

#[test]
fn an_address_or_a_port_is_explained_by_its_subnets() {
    let mut node = with_tenant();
    node.filter.denied_prefixes = prefixes("fd00::/8");
    let expected = [
        "10.0.0.0/24 of router interface lrp-if is announced as 10.0.0.0/24 via 203.0.113.2",
        "fd00::/64 of router interface lrp-if is not exposed: denied_prefixes lists fd00::/8",
    ];
    for subject in ["vm", "if", "cr-lrp-r"] {
        assert_eq!(node.explain(subject), expected);
    }
    assert_eq!([node.explain("10.0.0.77"), node.explain("fd00::5")].concat(), expected);
}
