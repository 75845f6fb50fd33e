use model::{
    exposure::Reason,
    settings::{TenantAdvertisement, TenantExposure},
};

use super::*;
use crate::node::{NOTHING, all_tenants};

const V4: &str = "10.0.0.0/24 via 203.0.113.2";
const V6: &str = "2a00:1::/64 via 2001:db8:1::2";

/// A dual-stack tenant network behind a local gateway, with a VM on another node.
fn with_tenant() -> Node<Northbound> {
    let mut node = cloud();
    node.tenants = all_tenants();
    node.gateway("r", "203.0.113.3/24 203.0.113.2/24 2001:db8:1::2/64", "a");
    node.interface("private", "if", "r", "10.0.0.1/24 2a00:1::/64");
    node.vm("private", "vm", "10.0.0.5/24 2a00:1::5/64", "b");
    node
}

#[test]
fn with_tenant_exposure_off_not_even_global_ipv6_is_exposed() {
    let mut node = with_tenant();
    assert_eq!(node.subnets(), [V4, V6]);
    node.tenants.exposure = TenantExposure::Off;
    assert_eq!([node.subnets(), node.hosts()], [NOTHING; 2]);
}

#[test]
fn the_subnet_method_announces_the_prefix_instead_of_hosts() {
    let mut node = with_tenant();
    assert_eq!(node.hosts(), ["10.0.0.5", "2a00:1::5"]);
    assert!(node.exposures().subnets.iter().all(|it| !it.announced));
    node.tenants.advertisement = TenantAdvertisement::Subnet;
    assert_eq!(node.hosts(), NOTHING);
    assert!(node.exposures().subnets.iter().all(|it| it.announced));
}

#[test]
fn only_addresses_inside_an_exposed_subnet_of_their_own_switch_are_hosts() {
    let mut node = with_tenant();
    node.tenants.exposure = TenantExposure::GlobalIpv6;
    node.vm("private", "unrouted", "2a00:2::5/64", "b");
    node.vm("elsewhere", "twin", "2a00:1::6/64", "b");
    node.balancer("private", "lb", "r", "10.0.0.80/24");
    assert_eq!(node.hosts(), ["2a00:1::5"]);
    node.tenants.exposure = TenantExposure::All;
    node.set(PORT, "vm", "up=false");
    assert_eq!(node.hosts(), ["10.0.0.80"]);
}

#[test]
fn special_purpose_ranges_are_not_global_ipv6() {
    let mut node = with_tenant();
    node.tenants.exposure = TenantExposure::GlobalIpv6;
    let special = "2001::1/64 2001:1ff::1/64 2001:db8:5::1/64 2002::1/64 3fff:fff::1/64 fd00::1/64 fec0::1/64";
    node.set(PORT, "if", &format!("neutron:cidrs={special} 2001:200::1/64"));
    assert_eq!(node.subnets(), ["2001:200::/64 via 2001:db8:1::2"]);
}

#[test]
fn the_scope_of_the_subnets_own_family_must_be_listed() {
    let mut node = with_tenant();
    node.tenants.address_scopes = vec!["public".into()];
    node.set(
        PORT,
        "if",
        "neutron:subnet_pool_addr_scope4=; neutron:subnet_pool_addr_scope6=public",
    );
    assert_eq!(node.subnets(), [V6]);
    node.set(
        PORT,
        "if",
        "neutron:subnet_pool_addr_scope4=public; neutron:subnet_pool_addr_scope6=x",
    );
    assert_eq!(node.subnets(), [V4]);
    assert_eq!(node.reasons(), [Reason::OutOfScope]);
}

#[test]
fn the_snat_filter_holds_back_only_the_subnets_that_a_rule_covers() {
    let mut node = with_tenant();
    node.set(ROUTER, "r", "nat+=@snat").set(NAT, "snat", "type=snat; logical_ip=0.0.0.0/0");
    assert_eq!(node.subnets(), [V4, V6]);
    node.tenants.require_snat_disabled = true;
    assert_eq!(node.subnets(), [V6]);
    node.set(NAT, "snat", "logical_ip=10.0.1.0/24");
    assert_eq!(node.subnets(), [V4, V6]);
}

#[test]
fn a_subnet_needs_a_next_hop_of_its_family() {
    let mut node = with_tenant();
    node.set(ROUTER_PORT, "lrp-r", "networks-=2001:db8:1::2/64");
    assert_eq!([node.subnets(), node.hosts()], [[V4], ["10.0.0.5"]]);
    assert_eq!(node.reasons(), [Reason::NoNextHop]);
}

#[test]
fn the_gateway_with_the_lowest_name_carries_the_subnets() {
    let mut node = with_tenant();
    node.localnet("second", "provnet-second", "physnet2");
    node.gateway_on("second", "q", "r", "192.0.2.2/24", "a");
    assert_eq!(node.direct().len(), 4);
    assert_eq!(node.subnets(), ["10.0.0.0/24 via 192.0.2.2"]);
}

#[test]
fn an_interface_counts_whatever_its_owner_and_device_id_and_goes_when_detached() {
    let mut node = with_tenant();
    for owner in ["network:router_interface_distributed", "network:ha_router_replicated_interface"]
    {
        node.set(PORT, "if", &format!("neutron:device_owner={owner}; neutron:device_id=other"));
        assert_eq!(node.subnets(), [V4, V6]);
    }
    node.delete(ROUTER_PORT, "lrp-if").set(ROUTER, "r", "ports-=@lrp-if");
    assert_eq!([node.subnets(), node.hosts()], [NOTHING; 2]);
}

#[test]
fn no_tenant_cidr_captures_the_nodes_networks_or_a_providers() {
    let mut node = with_tenant();
    node.chassis.protected.own = vec![crate::node::build_uplink_address("172.16.0.5/16")];
    node.chassis.protected.peers = ["172.20.0.9".parse().unwrap()].into();
    node.gateway("far", "198.51.100.2/24", "b");
    node.fip("r", "fip", "192.0.2.20", "vm");
    let captures = [
        "10.0.0.1/0",
        "2a00::1/0",
        "172.16.9.1/24",
        "172.0.0.1/8",
        "172.20.0.1/24",
        "203.0.113.129/25",
        "198.51.100.129/25",
        "198.0.0.1/8",
        "192.0.2.1/24",
    ];
    for cidr in captures {
        node.set(PORT, "if", &format!("neutron:cidrs={cidr}"));
        assert_eq!(node.subnets(), NOTHING, "{cidr}");
        assert_eq!(node.faults().len(), 1, "{cidr}");
    }
}

#[test]
fn a_tenant_subnet_yields_to_a_provider_port_in_it_for_as_long_as_that_is_up() {
    let mut node = with_tenant();
    node.vm("pub", "near", "10.0.0.77/32", "a");
    for (up, subnets, faults) in [(false, &[V4, V6][..], 0), (true, &[V6], 1)].repeat(2) {
        node.set(PORT, "near", &format!("up={up}"));
        assert_eq!(node.subnets(), subnets);
        // A tenant's port changes nothing about the subnets, nor about why one is missing.
        node.set(PORT, "vm", &format!("up={up}"));
        assert_eq!(node.faults().len(), faults);
    }
}

#[test]
fn of_overlapping_tenant_subnets_the_lower_interface_name_wins_and_the_other_waits() {
    for (cidr, prefix) in [
        ("10.0.0.1/24", "10.0.0.0/24"),
        ("10.0.0.1/16", "10.0.0.0/16"),
        ("10.0.0.9/29", "10.0.0.8/29"),
    ] {
        let mut node = with_tenant();
        node.gateway("r2", "203.0.113.4/24", "a");
        node.interface("rival", "late", "r2", cidr);
        node.vm("rival", "rival-vm", "10.0.0.10/24", "b");
        assert_eq!(node.subnets(), [V4, V6]);
        assert_eq!(node.hosts(), ["10.0.0.5", "2a00:1::5"]);
        let fault = format!(
            "{prefix} of router interface late is not exposed: it conflicts with router interface if"
        );
        assert_eq!(node.faults(), [fault]);
        node.delete(PORT, "if");
        assert_eq!(node.subnets(), [format!("{prefix} via 203.0.113.4")]);
    }
}

#[test]
fn on_a_vlan_tenant_network_a_local_port_is_direct_and_a_remote_one_routed() {
    let mut node = with_tenant();
    node.localnet("private", "provnet-private", "physnet2");
    node.vm("private", "near", "10.0.0.6/24", "a");
    assert!(node.direct().contains(&"10.0.0.6".into()));
    assert_eq!(node.hosts(), ["10.0.0.5", "2a00:1::5"]);
    assert_eq!(node.faults(), NOTHING);
}
