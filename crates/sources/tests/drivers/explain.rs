//! Questions about one address or port.

use std::net::IpAddr;

use model::{
    explain::{Exposure, Finding},
    exposure::Exposures,
    settings::{TenantAdvertisement, TenantExposure},
};
use sources::{Northbound, Southbound};

use crate::{
    lists::prefixes,
    neutron::{Neutron, Tested, for_both_drivers},
    node::{NOTHING, Node, all_tenants},
};

/// The findings offer all that exposes `address`, and only what is exposed.
pub fn check_agrees(address: IpAddr, findings: &[Finding], found: &Exposures) {
    let offered = Vec::from_iter(findings.iter().filter_map(|it| it.result.clone().ok()));
    let direct = found.addresses.iter().filter(|it| it.announced && it.address == address).cloned();
    let hosts = found.hosts.iter().filter(|it| it.address == address).cloned();
    let stretched = found.stretched.iter().filter(|it| it.prefix.contains(&address)).cloned();
    let whole = found.subnets.iter().filter(|it| it.announced && it.prefix.contains(&address));
    let exposed = direct.map(Exposure::ProviderAddress).chain(hosts.map(Exposure::Host));
    let exposed = exposed.chain(whole.cloned().map(Exposure::Subnet));
    let exposed = Vec::from_iter(exposed.chain(stretched.map(Exposure::Stretched)));
    for entry in &exposed {
        assert!(offered.contains(entry), "{entry:?} is not in {findings:#?}");
    }
    for entry in &offered {
        let routed = matches!(entry, Exposure::Subnet(subnet) if found.subnets.contains(subnet));
        assert!(routed || exposed.contains(entry), "{entry:?} is not exposed");
    }
}

for_both_drivers!(
    a_provider_port_is_here_or_down_or_elsewhere_or_unbound,
    the_list_entry_or_the_rival_that_stopped_an_address_is_named,
    a_tenant_address_is_explained_by_the_first_thing_that_it_lacks,
    an_announced_subnet_covers_an_address_that_no_port_has,
    what_lives_on_a_gateway_names_the_chassis_that_has_it,
    a_port_is_explained_with_all_of_its_addresses_and_floating_ips,
    a_gateway_is_found_by_any_of_its_names,
    a_question_about_another_node_does_not_make_its_updates_matter,
);

/// The only finding, without its source, in which the drivers differ.
fn result<D: Tested>(node: &mut Node<D>, subject: &str) -> String {
    let [line] = &node.explain(subject)[..] else { panic!("{:?}", node.explain(subject)) };
    line.split_once(" is ").unwrap().1.replace("id-", "").replace("cr-", "")
}

fn a_provider_port_is_here_or_down_or_elsewhere_or_unbound<D: Tested>() {
    let mut node = Node::<D>::new();
    assert_eq!(node.explain("203.0.113.10"), NOTHING);
    node.unbound("pub", "vm", "203.0.113.10/24");
    assert_eq!(result(&mut node, "vm"), "not exposed: it is not bound to any node");
    node.vm("pub", "vm", "203.0.113.10/24", "b");
    assert_eq!(result(&mut node, "203.0.113.10"), "not exposed: it is hosted on \"b\"");
    node.vm("pub", "vm", "203.0.113.10/24", "a");
    let here = "203.0.113.10/32 of provider port vm is exposed directly (underlay)";
    assert_eq!(node.explain("203.0.113.10"), [here]);
    node.edit_port("vm", "up=false");
    assert_eq!(result(&mut node, "vm"), "not exposed: its port is down");
    node.edit_port("vm", "up=true; neutron:cidrs=junk");
    assert_eq!(result(&mut node, "203.0.113.10"), "not exposed: its neutron:cidrs does not parse");
    node.edit_port("vm", "type=localport");
    assert_eq!(result(&mut node, "vm"), "not exposed: ports of its type are never exposed");
}

fn the_list_entry_or_the_rival_that_stopped_an_address_is_named<D: Tested>() {
    let mut node = Node::<D>::new();
    node.vm("pub", "vm", "203.0.113.10/24", "a");
    node.localnet("other", "provnet-other", "physnet2");
    node.vm("other", "twin", "203.0.113.10/24", "a");
    assert_eq!(result(&mut node, "vm"), "not exposed: it conflicts with provider port twin");
    assert_eq!(node.explain("203.0.113.10").len(), 2);
    node.filter.denied_prefixes = prefixes("203.0.113.8/29");
    assert_eq!(result(&mut node, "vm"), "not exposed: denied_prefixes lists 203.0.113.8/29");
    node.filter.denied_networks = vec!["pub".into()];
    assert_eq!(result(&mut node, "vm"), "not exposed: denied_networks lists its network, \"pub\"");
}

fn a_tenant_address_is_explained_by_the_first_thing_that_it_lacks<D: Tested>() {
    let mut node = Node::<D>::new();
    let lacks = |node: &mut Node<D>| result(node, "10.0.0.5").replace("not exposed: ", "");
    node.vm("private", "vm", "10.0.0.5/24", "b");
    assert_eq!(lacks(&mut node), "this node does not expose tenant networks");
    node.tenants.exposure = TenantExposure::GlobalIpv6;
    assert_eq!(lacks(&mut node), "no router is attached to it");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.gateway("r", "203.0.113.2/24", "c");
    let elsewhere = "its router's gateway \"lrp-r\" is not exposed here: it is hosted on \"c\"";
    assert_eq!(lacks(&mut node), elsewhere);
    node.gateway("r", "203.0.113.2/24", "a");
    assert_eq!(lacks(&mut node), "only global IPv6 tenant networks are exposed");
    node.tenants = all_tenants();
    assert_eq!(lacks(&mut node), "exposed as a host of 10.0.0.0/24 (underlay)");
    node.filter.denied_networks = vec!["pub".into()];
    let blocked = "its router's gateway is held back: denied_networks lists its network, \"pub\"";
    assert_eq!(lacks(&mut node), blocked);
}

fn an_announced_subnet_covers_an_address_that_no_port_has<D: Tested>() {
    let mut node = Node::<D>::new();
    node.tenants = all_tenants();
    node.gateway("r", "203.0.113.2/24", "a");
    node.interface("private", "if", "r", "10.0.0.1/24");
    assert_eq!(node.explain("10.0.0.99"), NOTHING);
    node.tenants.advertisement = TenantAdvertisement::Subnet;
    for subject in ["10.0.0.99", "if"] {
        assert_eq!(result(&mut node, subject), "routed as 10.0.0.0/24 via 203.0.113.2 (underlay)");
    }
    node.interface("broken", "if2", "r", "junk");
    assert!(result(&mut node, "if2").ends_with("does not parse"));
}

fn what_lives_on_a_gateway_names_the_chassis_that_has_it<D: Tested>() {
    let mut node = Node::<D>::new();
    let elsewhere = "its router's gateway \"lrp-r\" is not exposed here: it is hosted on \"b\"";
    for (host, expected) in [("b", elsewhere), ("a", "is exposed directly (underlay)")] {
        node.gateway("r", "203.0.113.2/24", host);
        node.fip("r", "fip", "203.0.113.20", "vm");
        node.forwarding("pf-floatingip-1", "r", "203.0.113.30");
        node.balancer("pub", "lb", "r", "203.0.113.80/24");
        for subject in ["203.0.113.20", "203.0.113.30", "203.0.113.80", "lb"] {
            let first = node.explain(subject)[0].replace("\"id-", "\"").replace("cr-", "");
            assert!(first.ends_with(expected), "{first}");
        }
    }
}

fn a_port_is_explained_with_all_of_its_addresses_and_floating_ips<D: Tested>() {
    let mut node = Node::<D>::new();
    node.gateway("r", "203.0.113.2/24", "b");
    node.vm("private", "vm", "10.0.0.5/24 fd00::5/64", "a");
    node.distributed_fip("r", "fip", "203.0.113.20", "vm");
    node.evaluate();
    let findings = node.query("vm");
    let summary = findings.iter().map(|it| (it.prefix.unwrap(), it.result.is_ok()));
    let expected = prefixes("203.0.113.20/32 10.0.0.5/32 fd00::5/128");
    assert!(summary.eq(expected.into_iter().zip([true, false, false])), "{findings:?}");
}

fn a_gateway_is_found_by_any_of_its_names<D: Tested>() {
    let mut node = Node::<D>::new();
    node.gateway("r", "203.0.113.2/24", "b");
    for subject in ["r", "lrp-r", "cr-lrp-r", "203.0.113.2"] {
        assert_eq!(result(&mut node, subject), "not exposed: it is hosted on \"b\"");
    }
}

fn a_question_about_another_node_does_not_make_its_updates_matter<D: Tested>() {
    let mut node = Node::<D>::new();
    node.tenants = all_tenants();
    node.gateway("r", "203.0.113.2/24", "b");
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.vm("private", "vm", "10.0.0.5/24", "b");
    node.distributed_fip("r", "fip", "203.0.113.20", "vm");
    assert_eq!(node.explain("vm").len(), 2);
    node.vm("private", "vm", "10.0.0.5/24", "c");
    node.gateway("r", "203.0.113.2/24", "c");
    assert!(!node.matters());
}

#[test]
fn a_near_miss_shows_both_host_names() {
    let mut node = Node::<Northbound>::new();
    node.vm("pub", "vm", "203.0.113.10/24", "a.example.net");
    let both = "not exposed: it is hosted on \"a.example.net\", and this node is called \"a\"";
    assert_eq!(result(&mut node, "203.0.113.10"), both);
}

#[test]
fn a_row_that_two_routers_list_is_explained_as_it_is_exposed() {
    let mut node = Node::<Northbound>::new();
    node.localnet("other", "provnet-other", "physnet2");
    for (network, router, cidr) in [("pub", "r", "203.0.113.2/24"), ("other", "s", "192.0.2.2/24")]
    {
        node.gateway_on(network, router, router, cidr, "a");
        node.fip(router, "fip", "203.0.113.20", "vm");
        node.forwarding("pf-floatingip-1", "r", "203.0.113.30");
        node.set("Logical_Router", router, "load_balancer+=@pf-floatingip-1");
    }
    let found = node.exposures();
    for address in ["203.0.113.20", "203.0.113.30"] {
        check_agrees(address.parse().unwrap(), &node.query(address), &found);
    }
}

#[test]
fn a_load_balancer_without_its_vip_port_says_so() {
    let mut node = Node::<Southbound>::new();
    node.gateway("r", "203.0.113.2/24", "a");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    node.delete("Port_Binding", "lb-vip");
    assert_eq!(result(&mut node, "203.0.113.80"), "not exposed: no VIP port holds the address");
}
