use model::{exposure::Reason, settings::TenantAdvertisement};

use super::*;
use crate::node::{NOTHING, all_tenants};

const GATEWAY: &str = "203.0.113.2";
const FIP: &str = "203.0.113.20";
const VIP: &str = "203.0.113.80";

/// The router `r`, and behind it the port `vm`.
fn with_router(gateway_host: &str, vm_host: &str) -> Node<Southbound> {
    let mut node = cloud();
    node.gateway("r", "203.0.113.2/24", gateway_host);
    node.interface("private", "if", "r", "10.0.0.1/24");
    node.vm("private", "vm", "10.0.0.5/24", vm_host);
    node
}

fn remove_entry(node: &mut Node<Southbound>, mac: &str, address: &str, resident: &str) {
    node.set(PORT, "r", &format!("nat_addresses-={}", nat_entry(mac, address, resident)));
}

#[test]
fn a_gateway_is_exposed_with_its_mac_on_its_vlan_although_tenants_are_not() {
    let mut node = with_router("a", "b");
    node.set(PORT, "provnet-pub", "tag=100");
    remove_entry(&mut node, GATEWAY_MAC, GATEWAY, "cr-lrp-r");
    assert_eq!(node.by_domain(), ["underlay: 203.0.113.2"]);
    assert_eq!(node.mac(GATEWAY), GATEWAY_MAC);
    assert_eq!(node.links(), ["br-ex.100"]);
}

#[test]
fn centralized_fips_move_with_the_gateway_in_one_pass() {
    let mut node = with_router("b", "a");
    node.fip("r", "fips", "203.0.113.20 203.0.113.21", "vm");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "cr-lrp-r", "chassis=@a");
    assert_eq!(node.direct(), [GATEWAY, FIP, "203.0.113.21"]);
    node.set(PORT, "cr-lrp-r", "chassis=@c");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn a_fip_leaves_the_gateway_for_its_port_when_it_becomes_distributed() {
    for (gateway, vm, before, after) in [("a", "b", true, false), ("b", "a", false, true)] {
        let mut node = with_router(gateway, vm);
        node.fip("r", "fip", FIP, "vm");
        assert_eq!(node.direct().contains(&FIP.into()), before);
        remove_entry(&mut node, GATEWAY_MAC, FIP, "cr-lrp-r");
        node.distributed_fip("r", "fip", FIP, "vm");
        assert_eq!(node.direct().contains(&FIP.into()), after);
    }
}

#[test]
fn a_fip_stays_on_the_main_chassis_until_the_migration_ends() {
    let mut node = with_router("c", "b");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.set(PORT, "vm", "additional_chassis+=@a; options{additional-chassis-activated}=id-a");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "chassis=@a; additional_chassis-=@a");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_fip_follows_its_virtual_or_external_port_whatever_its_addresses() {
    for kind in ["virtual", "external"] {
        let mut node = with_router("c", "a");
        node.distributed_fip("r", "fip", FIP, "vm");
        node.set(PORT, "vm", &format!("type={kind}; mac+=nonsense"));
        assert_eq!(node.direct(), [FIP]);
        node.set(PORT, "vm", "chassis=@b");
        assert_eq!(node.direct(), NOTHING);
    }
}

#[test]
fn a_fip_goes_when_its_port_is_unbound_or_its_address_is_reused_elsewhere() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    assert_eq!(node.direct(), [FIP]);
    node.set(PORT, "vm", "chassis");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "chassis=@a");
    assert_eq!(node.direct(), [FIP]);
    remove_entry(&mut node, FIP_MAC, FIP, "vm");
    node.vm("private", "vm2", "10.0.0.6/24", "b");
    node.distributed_fip("r", "again", FIP, "vm2");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn entries_without_a_port_or_off_a_gateway_expose_nothing() {
    let mut node = with_router("a", "b");
    node.localnet("private", "provnet-private", "physnet2");
    node.set(PORT, "r", &format!("nat_addresses+={FIP_MAC} {FIP}"));
    let interface = nat_entry(GATEWAY_MAC, "10.0.0.1", "cr-lrp-r");
    node.set(PORT, "if", &format!("nat_addresses+={interface}"));
    assert_eq!(node.direct(), [GATEWAY]);
}

#[test]
fn an_external_network_without_a_localnet_exposes_nothing_and_harms_no_other() {
    let mut node = with_router("c", "a");
    node.distributed_fip("r", "fip", FIP, "vm");
    node.gateway_on("overlay", "r2", "r2", "192.0.2.2/24", "a");
    node.distributed_fip("r2", "stranded", "192.0.2.20", "vm");
    assert_eq!(node.direct(), [FIP]);
}

#[test]
fn a_router_that_is_deleted_with_its_gateway_takes_everything_along() {
    let mut node = with_router("a", "a");
    node.tenants = all_tenants();
    node.distributed_fip("r", "fip", FIP, "vm");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    assert_eq!(node.by_domain().len(), 5);
    for port in ["r", "lrp-r", "cr-lrp-r", "if", "lrp-if"] {
        node.delete(PORT, port);
    }
    node.delete("Datapath_Binding", "dp-r");
    assert_eq!((node.by_domain().len(), node.reasons()), (0, vec![]));
}

#[test]
fn a_vip_is_only_on_its_own_routers_gateway_in_every_schema() {
    let schemas = [
        "lr_datapath_group=@only-r; ls_datapath_group=@switches",
        "ls_datapath_group=@switches",
        "datapath_group=@switches",
        "datapaths+=@dp-pub; datapaths+=@dp-private",
    ];
    for columns in schemas {
        let mut node = with_router("a", "b");
        node.gateway("neighbour", "203.0.113.3/24", "b");
        node.balancer("pub", "lb", "r", "203.0.113.80/24");
        node.set(GROUP, "switches", "datapaths+=@dp-pub; datapaths+=@dp-private");
        node.set(BALANCER, "lb", "lr_datapath_group").set(BALANCER, "lb", columns);
        assert_eq!(node.direct(), [GATEWAY, VIP], "{columns}");
        assert!(node.explain(VIP)[0].ends_with("exposed directly (underlay)"), "{columns}");
        node.set(PORT, "cr-lrp-r", "chassis=@b").set(PORT, "cr-lrp-neighbour", "chassis=@a");
        assert_eq!(node.direct(), ["203.0.113.3"], "{columns}");
    }
}

#[test]
fn an_old_vip_port_is_known_by_its_cidrs() {
    let mut node = with_router("a", "b");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    node.set(PORT, "lb-vip", &format!("mac-={VM_MAC} {VIP}"));
    assert_eq!(node.direct(), [GATEWAY, VIP]);
}

#[test]
fn a_vip_goes_with_its_port_its_row_or_its_last_listener() {
    let removals: [fn(&mut Rows); 3] = [
        |rows| _ = rows.delete(PORT, "lb-vip"),
        |rows| _ = rows.delete(BALANCER, "lb"),
        |rows| _ = rows.set(BALANCER, "lb", "vips{203.0.113.80:80}"),
    ];
    for remove in removals {
        let mut node = with_router("a", "b");
        node.balancer("pub", "lb", "r", "203.0.113.80/24");
        assert_eq!(node.direct(), [GATEWAY, VIP]);
        remove(&mut node);
        assert_eq!(node.direct(), [GATEWAY]);
    }
}

#[test]
fn a_forwarded_address_stays_until_its_last_rule_goes() {
    let mut node = with_router("a", "b");
    node.forwarding("pf-floatingip-1-tcp", "r", "203.0.113.30");
    node.forwarding("pf-floatingip-1-udp", "r", "203.0.113.30");
    assert_eq!(node.faults(), NOTHING);
    node.delete(BALANCER, "pf-floatingip-1-tcp");
    assert_eq!(node.direct(), [GATEWAY, "203.0.113.30"]);
    node.delete(BALANCER, "pf-floatingip-1-udp");
    assert_eq!(node.direct(), [GATEWAY]);
}

#[test]
fn the_subnet_method_announces_every_prefix_of_an_interface_and_its_hosts_too() {
    let mut node = with_router("a", "b");
    node.tenants = all_tenants();
    node.tenants.advertisement = TenantAdvertisement::Subnet;
    node.interface("second", "if2", "r", "10.0.1.1/24 10.0.2.1/24 2a00:1::/64");
    let announced = Vec::from_iter(node.exposures().subnets.iter().map(|it| it.announced));
    assert_eq!(announced, [true; 3]);
    assert_eq!(node.hosts(), ["10.0.0.5"]);
    assert_eq!(node.reasons(), [Reason::NoNextHop]);
}

#[test]
fn tenant_hosts_are_bound_ports_virtual_ports_and_vips_inside_an_exposed_subnet() {
    let mut node = with_router("a", "b");
    node.tenants = all_tenants();
    node.set(PORT, "vm", "up=false");
    node.unbound("private", "idle", "10.0.0.6/24");
    node.unbound("private", "virtual", "10.0.0.7/24");
    node.set(PORT, "virtual", "type=virtual");
    node.vm("private", "unrouted", "10.9.0.5/24", "b");
    node.balancer("private", "lb", "r", "10.0.0.80/24");
    node.balancer("private", "lb2", "r", "10.9.0.80/24");
    assert_eq!(node.hosts(), ["10.0.0.5", "10.0.0.7", "10.0.0.80"]);
}

#[test]
fn a_gateways_own_link_is_no_tenant_subnet_where_ovn_does_not_mark_it() {
    let mut node = with_router("a", "b");
    node.tenants = all_tenants();
    node.set(PORT, "lrp-r", "options{chassis-redirect-port}");
    assert_eq!(node.subnets(), ["10.0.0.0/24 via 203.0.113.2"]);
    assert_eq!(node.reasons(), []);
}
