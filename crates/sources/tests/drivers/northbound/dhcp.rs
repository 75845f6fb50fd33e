//! What a routed provider's subnets tell their guests.

use model::{
    evpn::{Dhcp, RaPrefix},
    method::Method,
};
use sources::NorthboundEvpn;

use super::*;

const DHCP: &str = "DHCP_Options";

/// The VM here has no DHCP options, so those of a VM on another node have to do.
fn with_subnets() -> Node<NorthboundEvpn> {
    let mut node = Node::<NorthboundEvpn>::new();
    node.annotate("pub", "l3", "9");
    node.vm("pub", "near", "203.0.113.10/24", "a");
    node.vm("pub", "far", "203.0.113.11/24 2001:db8:1::11/64", "b");
    node.set(PORT, "far", "dhcpv4_options=@v4; dhcpv6_options=@v6")
        .set(DHCP, "v4", "cidr=203.0.113.0/24; options{router}=203.0.113.1")
        .set(DHCP, "v4", "options{dns_server}={192.0.2.53}")
        .set(DHCP, "v6", "cidr=2001:db8:1::/64; options{dhcpv6_stateless}=true")
        .set(DHCP, "v6", "options{dns_server}={2001:db8::53, 2001:db8::54}");
    node
}

fn dhcp(node: &mut Node<NorthboundEvpn>) -> Dhcp {
    node.exposures().providers.remove(0).dhcp
}

#[test]
fn a_routed_provider_in_use_has_its_routers_and_adverts() {
    let mut node = with_subnets();
    let prefix = RaPrefix {
        prefix: "2001:db8:1::/64".parse().unwrap(),
        stateless: true,
        name_servers: ["2001:db8::53", "2001:db8::54"].map(|it| it.parse().unwrap()).into(),
    };
    let routers = ["203.0.113.1".parse().unwrap()].into();
    assert_eq!(dhcp(&mut node), Dhcp { routers, ra_prefixes: vec![prefix] });
    node.set(DHCP, "v6", "options{dhcpv6_stateless}=false");
    assert!(!dhcp(&mut node).ra_prefixes[0].stateless);
    node.set(PORT, "near", "up=false");
    assert_eq!(dhcp(&mut node), Dhcp::default());
    node.set(PORT, "near", "up=true");
    node.method = Method::Dynamic;
    node.annotate("pub", "l2", "9");
    assert_eq!(dhcp(&mut node), Dhcp::default());
}

#[test]
fn a_tenants_own_options_and_other_networks_rows_are_never_read() {
    let mut node = with_subnets();
    let expected = dhcp(&mut node);
    node.vm("private", "tenant", "203.0.113.12/24", "a");
    for (port, owner) in [("near", "; external_ids{port_id}=near"), ("tenant", "")] {
        let row = format!("{port}-options");
        node.set(PORT, port, &format!("dhcpv4_options=@{row}"));
        node.set(DHCP, &row, &format!("cidr=203.0.113.0/24; options{{router}}=8.8.8.8{owner}"));
    }
    assert_eq!(dhcp(&mut node), expected);
}

#[test]
fn a_router_address_that_ovn_serves_here_is_left_to_it() {
    let mut node = with_subnets();
    node.gateway("r", "203.0.113.1/24", "a");
    assert!(dhcp(&mut node).routers.is_empty());
}

#[test]
fn a_row_that_does_not_parse_is_reported_and_harms_no_other() {
    let mut node = with_subnets();
    node.set(DHCP, "v6", "options{dns_server}={::1\nip route ::/0 Null0}");
    let Dhcp { routers, ra_prefixes } = dhcp(&mut node);
    assert_eq!((routers.len(), ra_prefixes.len()), (1, 0));
    assert!(node.faults()[0].ends_with("its dns_server option does not parse"));
}

#[test]
fn another_nodes_port_on_a_known_subnet_causes_no_pass() {
    let mut node = with_subnets();
    node.evaluate();
    node.vm("pub", "next", "203.0.113.12/24 2001:db8:1::12/64", "b");
    node.set(PORT, "next", "dhcpv4_options=@v4; dhcpv6_options=@v6");
    node.set(SWITCH, "pub", "neutron:revision_number=2");
    assert!(!node.matters());
}
