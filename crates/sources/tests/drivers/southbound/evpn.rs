use model::{evpn::Domain, exposure::Reason, method::Method, settings::TenantAdvertisement};
use sources::Southbound;

use super::*;
use crate::{lists::prefixes, node::NOTHING};

const EXPOSED: [&str; 3] = ["VNI 7: 203.0.113.2", "VNI 7: 10.0.0.0/24", "VNI 7: host 10.0.0.5"];

/// Adds an annotated router, with the tenant network `<router>-net` and a VM on it.
fn add_router(node: &mut Node<Southbound>, router: &str, gateway: &str, vni: &str) {
    let [network, interface, vm] = ["net", "if", "vm"].map(|kind| format!("{router}-{kind}"));
    node.gateway(router, gateway, "a");
    node.interface(&network, &interface, router, "10.0.0.1/24");
    node.vm(&network, &vm, "10.0.0.5/24", "b");
    node.annotate(router, vni, "64512");
    node.annotate(&interface, vni, "64512");
}

fn with_router() -> Node<Southbound> {
    let mut node = cloud();
    node.method = Method::RouterVrf;
    add_router(&mut node, "r", "203.0.113.2/24", "7");
    node
}

#[test]
fn only_tenant_ports_are_exposed_whatever_the_tenant_options() {
    let mut node = with_router();
    node.tenants.address_scopes = vec!["s".into()];
    node.tenants.advertisement = TenantAdvertisement::Subnet;
    node.vm("pub", "near", "203.0.113.10/24", "a");
    node.fip("r", "fip", "203.0.113.20", "r-vm");
    node.balancer("r-net", "lb", "r", "10.0.0.80/24");
    node.gateway("plain", "203.0.113.3/24", "a");
    assert_eq!(node.by_domain(), EXPOSED);
    assert_eq!(node.faults(), NOTHING);
    assert!(!node.exposures().subnets[0].announced);
    for subject in ["near", "203.0.113.20", "lb"] {
        assert!(node.explain(subject)[0].ends_with("only the ports of tenant networks"));
    }
    assert!(node.explain("plain")[0].ends_with("it has no neutron_bgpvpn annotation"));
}

#[test]
fn the_gateway_brings_its_mac_its_as_and_its_proxy_and_the_provider_stays_in_the_underlay() {
    let mut node = with_router();
    add_router(&mut node, "r6", "2001:db8:1::2/64", "8");
    let found = node.exposures();
    assert_eq!(found.vnis[&"7".parse().unwrap()].asn, "64512".parse().ok());
    assert_eq!((found.providers[0].domain, found.providers[0].in_use), (Domain::Underlay, true));
    assert_eq!(node.mac("203.0.113.2"), GATEWAY_MAC);
    assert_eq!(node.proxied(), ["2001:db8:1::/64"]);
}

#[test]
fn everything_follows_the_gateway_from_one_chassis_straight_to_another() {
    let mut node = with_router();
    node.set(PORT, "cr-lrp-r", "chassis=@b");
    assert_eq!((node.by_domain().len(), node.exposures().vnis.len()), (0, 0));
    node.set(PORT, "cr-lrp-r", "chassis=@a");
    assert_eq!(node.by_domain(), EXPOSED);
}

#[test]
fn the_two_keys_may_arrive_in_either_order_and_must_both_be_usable() {
    for (key, good, bad) in [("vni", "7", "254"), ("as", "64512", "1\nexit")] {
        let mut node = with_router();
        for edit in [String::new(), format!("={bad}")] {
            node.set(PORT, "r", &format!("external_ids{{neutron_bgpvpn:{key}}}{edit}"));
            assert_eq!((node.by_domain().len(), node.faults().len()), (0, 1));
        }
        node.set(PORT, "r", &format!("external_ids{{neutron_bgpvpn:{key}}}={good}"));
        assert_eq!(node.by_domain(), EXPOSED);
    }
}

#[test]
fn a_subnet_must_be_annotated_as_its_gateway_is() {
    for (vni, asn) in [("8", "64512"), ("7", "64513")] {
        let mut node = with_router();
        node.annotate("r-if", vni, asn);
        assert_eq!(node.by_domain(), EXPOSED[..1]);
        assert_eq!(node.reasons(), [Reason::AnnotationMismatch]);
        assert!(node.explain("r-vm")[0].ends_with("differs from its gateway's"));
    }
}

#[test]
fn equal_subnets_stay_apart_in_two_vnis_and_conflict_in_one() {
    let mut node = with_router();
    node.chassis.protected.own = vec![crate::node::build_uplink_address("10.0.0.9/8")];
    add_router(&mut node, "s", "203.0.113.3/24", "8");
    assert_eq!((node.hosts().len(), node.faults().len()), (2, 0));
    add_router(&mut node, "s", "203.0.113.3/24", "7");
    assert_eq!((node.direct().len(), node.hosts().len(), node.faults().len()), (2, 1, 1));
}

#[test]
fn a_vni_has_one_as_and_one_provider() {
    for (network, asn) in [("pub", "64513"), ("other", "64512")] {
        let mut node = with_router();
        node.localnet("other", "provnet-other", "physnet2");
        node.gateway_on(network, "s", "s", "192.0.2.2/24", "a");
        node.annotate("s", "7", asn);
        assert_eq!(node.by_domain(), EXPOSED);
        let fault =
            "router gateway cr-lrp-s is not exposed: it cannot share VNI 7 with \"cr-lrp-r\"";
        assert_eq!(node.faults(), [fault]);
    }
}

#[test]
fn the_lists_apply_to_tenants_and_not_to_the_gateway_which_is_never_announced() {
    let mut node = with_router();
    node.filter.allowed_prefixes = prefixes("10.0.0.0/8");
    node.filter.allowed_networks = vec!["r-net".into()];
    assert_eq!(node.by_domain(), EXPOSED);
    node.filter.denied_networks = vec!["r-net".into()];
    assert_eq!(node.by_domain(), EXPOSED[..1]);
}
