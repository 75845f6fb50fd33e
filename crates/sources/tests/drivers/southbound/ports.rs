use model::exposure::Reason;

use super::*;
use crate::node::{NOTHING, all_tenants};

const VM: [&str; 1] = ["203.0.113.10"];

fn with_vm(host: &str) -> Node<Southbound> {
    let mut node = cloud();
    node.vm("pub", "vm", "203.0.113.10/24", host);
    node
}

#[test]
fn the_binding_outranks_every_host_name() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "options{requested-chassis}=a; neutron:host_id=a");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "chassis=@a; options{requested-chassis}=b");
    node.chassis.hostname = "a.example.net".into();
    assert_eq!(node.mac(VM[0]), "none");
}

#[test]
fn a_port_that_is_not_requested_here_needs_both_its_chassis_and_up_in_either_order() {
    for edits in [["up=true", "chassis=@a"], ["chassis=@a", "up=true"]] {
        let mut node = with_vm("b");
        node.set(PORT, "vm", "up=false; chassis").set(PORT, "vm", edits[0]);
        assert_eq!(node.direct(), NOTHING);
        node.set(PORT, "vm", edits[1]);
        assert_eq!(node.direct(), VM);
        node.set(PORT, "vm", "up=false");
        assert_eq!(node.reasons(), [Reason::Down]);
        // As old releases of OVN leave it.
        node.set(PORT, "vm", "up");
        assert_eq!(node.direct(), VM);
    }
}

#[test]
fn a_migrating_port_is_announced_where_its_guest_runs_and_its_source_is_unprogrammed_last() {
    let steps = [
        "additional_chassis+=@TO",
        "options{additional-chassis-activated}=id-TO",
        "requested_chassis=@TO; options{additional-chassis-activated}",
        "chassis; up=false",
        "chassis=@TO; additional_chassis-=@TO",
        "up=true",
        "chassis; up=false",
    ];
    let (announced, programmed) = (Some(true), Some(false));
    let arrival = [None, announced, announced, announced, announced, announced, None];
    let departure = [announced, programmed, programmed, None, None, None, None];
    for (from, to, expected) in [("b", "a", arrival), ("a", "b", departure)] {
        let mut node = with_vm(from);
        node.set(PORT, "vm", &format!("requested_chassis=@{from}"));
        let exposed = steps.map(|step| {
            node.set(PORT, "vm", &step.replace("TO", to));
            node.exposures().addresses.first().map(|direct| direct.announced)
        });
        assert_eq!(exposed, expected);
    }
}

#[test]
fn an_aborted_migration_leaves_nothing_on_the_destination() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "additional_chassis+=@a; options{additional-chassis-activated}=id-ab");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "options{additional-chassis-activated}=id-c,id-a");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", "additional_chassis-=@a");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn the_source_says_where_a_trunk_has_gone_and_announces_again_if_that_chassis_lets_go() {
    let mut node = with_vm("a");
    node.set(PORT, "vm", "parent_port=trunk; tag=7");
    node.vm("private", "trunk", "10.0.0.5/24", "a");
    node.set(PORT, "trunk", "additional_chassis+=@b; options{additional-chassis-activated}=id-b");
    let gone =
        "203.0.113.10/32 of provider port vm is not exposed: its guest has migrated to \"id-b\"";
    assert_eq!(node.explain(VM[0]), [gone]);
    node.set(PORT, "trunk", "additional_chassis-=@b");
    assert!(node.exposures().addresses[0].announced);
}

#[test]
fn a_virtual_port_moves_with_its_binding() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "type=virtual; chassis=@a; options{requested-chassis}=b");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", "chassis=@b");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn a_trunk_subport_is_bound_where_its_parent_is() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "parent_port=trunk; tag=7");
    node.vm("private", "trunk", "10.0.0.5/24", "a");
    assert_eq!(node.links(), ["br-ex"]);
    node.set(PORT, "vm", "chassis=@a").set(PORT, "trunk", "chassis=@b");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn only_guests_ports_are_exposed() {
    let mut node = with_vm("a");
    for kind in ["localport", "external", "patch", "l3gateway", "chassisredirect"] {
        node.set(PORT, "vm", &format!("type={kind}"));
        assert_eq!(node.direct(), NOTHING);
    }
}

#[test]
fn addresses_come_from_every_entry_or_else_from_the_cidrs() {
    let mut node = cloud();
    node.port("pub", "vm", "chassis=@a; mac+=unknown; neutron:cidrs= 203.0.113.10/24 ");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", &format!("mac+={VM_MAC} 2001:db8:1::10  203.0.113.10 2001:db8:2::10 "));
    assert_eq!(node.direct(), [VM[0], "2001:db8:1::10", "2001:db8:2::10"]);
}

#[test]
fn a_lone_ipv6_vm_has_its_subnet_proxied() {
    let mut node = cloud();
    node.vm("pub", "vm", "2001:db8:1::10/64", "a");
    assert_eq!(node.proxied(), ["2001:db8:1::/64"]);
}

#[test]
fn a_chassis_that_registers_anew_gets_its_ports_back() {
    let mut node = with_vm("a");
    node.delete("Chassis", "a").set(PORT, "vm", "chassis");
    assert_eq!(node.direct(), NOTHING);
    node.set("Chassis", "again", "name=id-a");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "chassis=@again");
    assert_eq!(node.direct(), VM);
}

#[test]
fn heartbeats_and_other_nodes_rows_cause_no_pass() {
    let mut node = with_vm("a");
    node.tenants = all_tenants();
    node.gateway("here", "203.0.113.3/24", "a");
    node.gateway("r", "203.0.113.2/24", "b");
    assert!(node.matters());
    node.set("SB_Global", "global", "nb_cfg=2").set(PORT, "vm", "neutron:revision_number=9");
    node.vm("pub", "far", "203.0.113.11/24", "b");
    node.vm("private", "tenant", "10.0.0.5/24", "b");
    node.distributed_fip("r", "fip", "203.0.113.20", "tenant");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    node.set(GROUP, "flows", "datapaths+=@dp-here; datapaths+=@dp-pub");
    assert!(!node.matters());
    node.set(PORT, "far", "up=false; chassis=@c").set(PORT, "cr-lrp-r", "chassis=@c");
    node.delete(PORT, "tenant");
    assert!(!node.matters());
}
