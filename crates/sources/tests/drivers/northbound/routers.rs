use model::exposure::Reason;

use super::*;
use crate::node::NOTHING;

const GATEWAY: &str = "203.0.113.2";
const FIP: &str = "203.0.113.20";
const VIP: &str = "203.0.113.80";

/// The router `r`, and behind it the port `vm`.
fn with_router(gateway_host: &str, vm_host: &str) -> Node<Northbound> {
    let mut node = cloud();
    node.gateway("r", "203.0.113.2/24", gateway_host);
    node.vm("private", "vm", "10.0.0.5/24", vm_host);
    node
}

#[test]
fn a_gateway_is_exposed_with_its_mac_on_its_vlan_although_tenants_are_not() {
    let mut node = with_router("a", "b");
    node.set(PORT, "provnet-pub", "tag=100");
    assert_eq!(node.mac(GATEWAY), GATEWAY_MAC);
    assert_eq!(node.links(), ["br-ex.100"]);
}

#[test]
fn a_gateway_is_placed_by_chassis_id_alone() {
    let mut node = with_router("a", "b");
    node.set(ROUTER_PORT, "lrp-r", "status{hosting-chassis}=a");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn centralized_fips_move_with_the_gateway_in_one_pass() {
    let mut node = with_router("b", "a");
    node.fip("r", "fip", FIP, "vm");
    node.fip("r", "member", "203.0.113.21", "");
    node.fip("r", "never-up", "203.0.113.22", "missing");
    assert_eq!(node.direct(), NOTHING);
    node.set(ROUTER_PORT, "lrp-r", "status{hosting-chassis}=id-a");
    assert_eq!(node.direct(), [GATEWAY, FIP, "203.0.113.21", "203.0.113.22"]);
    assert_eq!(node.mac(FIP), GATEWAY_MAC);
}

#[test]
fn a_fip_leaves_the_gateway_for_its_port_when_its_mac_is_filled_in() {
    for (gateway, vm, before, after) in [("a", "b", true, false), ("b", "a", false, true)] {
        let mut node = with_router(gateway, vm);
        node.fip("r", "fip", FIP, "vm");
        assert_eq!(node.direct().contains(&FIP.into()), before);
        assert_eq!(node.faults(), NOTHING);
        node.set(NAT, "fip", &format!("external_mac={FIP_MAC}"));
        assert_eq!(node.direct().contains(&FIP.into()), after);
    }
}

#[test]
fn a_fip_stays_on_the_first_host_until_the_migration_ends() {
    let mut node = with_router("c", "b");
    node.distributed_fip("r", "fip", FIP, "vm");
    for edit in [
        "options{requested-chassis}=b,a",
        "up=false",
        "neutron:host_id",
        "options{requested-chassis}=a",
    ] {
        node.set(PORT, "vm", edit);
        assert_eq!(node.direct(), NOTHING, "{edit}");
    }
    node.set(PORT, "vm", "up=true");
    assert_eq!(node.mac(FIP), FIP_MAC);
    node.set(PORT, "vm", "options{requested-chassis}=a,b");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_reused_fip_leaves_its_old_node() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    assert_eq!(node.direct(), [FIP]);
    node.delete(NAT, "fip").delete(PORT, "vm");
    node.vm("private", "next", "10.0.0.6/24", "b");
    node.distributed_fip("r", "again", FIP, "next");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn a_fip_follows_its_virtual_port() {
    let mut node = with_router("c", "b");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.set(PORT, "vm", "type=virtual; neutron:parent_hostname=a");
    assert_eq!(node.direct(), [FIP]);
    node.set(PORT, "vm", "neutron:parent_hostname=b");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn the_fip_of_an_external_port_is_on_the_chassis_with_the_highest_priority() {
    let mut node = with_router("c", "b");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.set(PORT, "vm", "type=external; ha_chassis_group=@group")
        .set("HA_Chassis_Group", "group", "ha_chassis+=@first; ha_chassis+=@second")
        .set("HA_Chassis", "first", "chassis_name=id-b; priority=9")
        .set("HA_Chassis", "second", "chassis_name=id-a; priority=8");
    assert_eq!(node.direct(), NOTHING);
    node.set("HA_Chassis", "first", "priority=7");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_fip_goes_with_its_port_or_its_row_in_any_order() {
    for rows in [&[(PORT, "vm")][..], &[(NAT, "fip")], &[(PORT, "vm"), (NAT, "fip")]] {
        let mut node = with_router("c", "a");
        node.distributed_fip("r", "fip", FIP, "vm");
        assert_eq!(node.direct(), [FIP]);
        for (table, id) in rows {
            node.delete(table, id);
        }
        assert_eq!(node.direct(), NOTHING);
    }
}

#[test]
fn a_port_has_all_of_its_fips_and_none_of_a_port_with_a_similar_name() {
    let mut node = with_router("c", "b");
    node.vm("pub", "vm2", "203.0.113.10/24", "a");
    node.distributed_fip("r", "other", FIP, "vm");
    node.distributed_fip("r", "one", "203.0.113.21", "vm2");
    node.distributed_fip("r", "two", "203.0.113.22", "vm2");
    assert_eq!(node.direct(), ["203.0.113.10", "203.0.113.21", "203.0.113.22"]);
}

#[test]
fn a_fip_does_not_depend_on_its_ports_addresses() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.set(PORT, "vm", "addresses+=nonsense");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_fip_without_a_network_id_is_placed_if_the_gateways_leave_no_doubt() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", "198.51.100.20", "vm");
    node.set(NAT, "fip", "neutron:fip_network_id");
    assert_eq!(node.links(), ["br-ex"]);
    node.localnet("second", "provnet-second", "physnet2");
    node.gateway_on("second", "r2", "r", "192.0.2.2/24", "c");
    assert_eq!(node.reasons(), [Reason::UnknownNetwork]);
    node.set(NAT, "fip", "external_ip=192.0.2.20");
    assert_eq!(node.links(), ["br-vlan"]);
}

#[test]
fn with_a_switch_per_segment_a_gateway_and_its_fips_are_on_the_switch_of_its_peer() {
    let mut node = cloud();
    node.localnet("segment", "provnet-segment", "physnet2");
    node.gateway_on("routed", "peer", "r", "203.0.113.2/24", "a");
    node.port("segment", "peer", "type=router");
    node.fip("r", "fip", FIP, "vm");
    node.set(NAT, "fip", "neutron:fip_network_id=routed");
    assert_eq!(node.links(), ["br-vlan", "br-vlan"]);
}

#[test]
fn an_external_network_without_a_localnet_exposes_nothing_and_harms_no_other() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.gateway_on("overlay", "r2", "r2", "192.0.2.2/24", "a");
    node.distributed_fip("r2", "stranded", "192.0.2.20", "vm");
    node.set(NAT, "stranded", "neutron:fip_network_id=overlay");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_disabled_or_deleted_router_takes_all_of_its_addresses_along() {
    let mut node = with_router("a", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    node.set(ROUTER, "r", "enabled=false");
    assert_eq!(node.direct(), NOTHING);
    node.set(ROUTER, "r", "enabled=true");
    assert_eq!(node.direct(), [GATEWAY, FIP, VIP]);
    node.delete(ROUTER, "r").delete(ROUTER_PORT, "lrp-r").delete(NAT, "fip");
    assert_eq!((node.direct().len(), node.reasons()), (0, vec![]));
}

#[test]
fn a_vip_is_only_on_its_own_routers_gateway_and_only_with_members() {
    let mut node = with_router("a", "b");
    node.gateway("far", "203.0.113.3/24", "b");
    node.balancer("pub", "lb", "far", "203.0.113.80/24");
    assert_eq!(node.direct(), [GATEWAY]);
    node.set(BALANCER, "lb", "external_ids{lr_ref}=neutron-far,neutron-r");
    assert_eq!(node.mac(VIP), "none");
    node.set(BALANCER, "lb", "vips{203.0.113.80:80}=10.0.0.8:80");
    assert_eq!(node.direct(), [GATEWAY, VIP]);
    node.set(BALANCER, "lb", "vips{203.0.113.80:80}");
    assert_eq!(node.direct(), [GATEWAY]);
}

#[test]
fn a_load_balancer_finds_its_router_by_any_of_the_references() {
    let references = [
        (BALANCER, "lb", "external_ids{lr_ref}=r"),
        (BALANCER, "lb", "neutron:router_name=neutron-r"),
        (ROUTER, "r", "load_balancer+=@lb"),
    ];
    for (table, id, edit) in references {
        let mut node = with_router("a", "b");
        node.balancer("pub", "lb", "none", "203.0.113.80/24");
        assert_eq!(node.direct(), [GATEWAY]);
        node.set(table, id, edit);
        assert_eq!(node.direct(), [GATEWAY, VIP], "{edit}");
    }
}

#[test]
fn a_vip_goes_with_its_port_or_its_row_in_either_order() {
    for (table, id) in [(PORT, "lb-vip"), (BALANCER, "lb")] {
        let mut node = with_router("a", "b");
        node.balancer("pub", "lb", "r", "203.0.113.80/24");
        assert_eq!(node.direct(), [GATEWAY, VIP]);
        node.delete(table, id);
        assert_eq!(node.direct(), [GATEWAY]);
    }
}

#[test]
fn a_forwarded_address_stays_until_its_last_rule_goes() {
    let mut node = with_router("a", "b");
    for name in ["pf-floatingip-1-tcp", "pf-floatingip-1-udp"] {
        node.forwarding(name, "r", "203.0.113.30");
    }
    assert_eq!(node.faults(), NOTHING);
    node.delete(BALANCER, "pf-floatingip-1-tcp");
    assert_eq!(node.direct(), [GATEWAY, "203.0.113.30"]);
    node.delete(BALANCER, "pf-floatingip-1-udp");
    assert_eq!(node.direct(), [GATEWAY]);
}

#[test]
fn an_address_with_two_sources_has_the_mac_that_one_of_them_knows() {
    let mut node = with_router("a", "b");
    node.balancer("pub", "0", "r", "203.0.113.2/24");
    assert_eq!(node.mac(GATEWAY), GATEWAY_MAC);
    assert_eq!(node.faults(), NOTHING);
}
