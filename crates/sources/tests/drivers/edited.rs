//! Topologies that no recorded story has, as ovn-northd translates them.

use std::collections::BTreeSet;

use model::settings::{TenantAdvertisement, TenantSettings};

use crate::{
    neutron::{Tested, for_both_drivers},
    node::{all_tenants, settings},
    recordings,
};

for_both_drivers!(
    a_gateway_router_exposes_everything_from_its_chassis,
    each_address_of_a_router_with_two_gateways_has_one_node,
    interfaces_of_a_cloud_migrated_from_ml2_ovs_expose_their_subnets,
);

/// Returns the short names of the hosts that expose each address or subnet, joined by commas.
fn find_hosts<D: Tested, const N: usize>(snapshot: &str, prefixes: [&str; N]) -> [String; N] {
    let mut driver: D = recordings::load_snapshot("edited", snapshot);
    let settings =
        settings(TenantSettings { advertisement: TenantAdvertisement::Subnet, ..all_tenants() });
    let mut hosts = [(); N].map(|()| BTreeSet::new());
    for node in recordings::nodes("edited") {
        let found = driver.expose(&node, &settings);
        let direct = found.addresses.iter().map(|it| it.address.to_string());
        for exposed in direct.chain(found.subnets.iter().map(|it| it.prefix.to_string())) {
            if let Some(index) = prefixes.iter().position(|prefix| *prefix == exposed) {
                hosts[index].insert(node.hostname.replace(".example.org", ""));
            }
        }
    }
    hosts.map(|hosts| Vec::from_iter(hosts).join(","))
}

fn a_gateway_router_exposes_everything_from_its_chassis<D: Tested>() {
    let (gateway, balancer, subnet) = ("203.0.113.101", "203.0.113.60", "192.0.2.0/26");
    let prefixes = [gateway, balancer, subnet, "203.0.113.202", "203.0.113.203", "203.0.113.204"];
    assert_eq!(find_hosts::<D, _>("gateway-router", prefixes), ["gw1"; 6]);
}

fn each_address_of_a_router_with_two_gateways_has_one_node<D: Tested>() {
    let prefixes = ["203.0.113.101", "203.0.113.111", "203.0.113.206"];
    assert_eq!(find_hosts::<D, _>("two-gateways", prefixes), ["gw1", "cmp2", "gw1"]);
}

fn interfaces_of_a_cloud_migrated_from_ml2_ovs_expose_their_subnets<D: Tested>() {
    let prefixes = ["192.0.2.0/26", "198.18.1.0/24"];
    assert_eq!(find_hosts::<D, _>("migrated-interface-owner", prefixes), ["gw1"; 2]);
}
