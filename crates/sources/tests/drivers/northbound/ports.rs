use model::exposure::Reason;
use ovsdb::Replica;

use super::*;
use crate::node::{NOTHING, chassis};

const VM: [&str; 1] = ["203.0.113.10"];

fn with_vm(host: &str) -> Node<Northbound> {
    let mut node = cloud();
    node.vm("pub", "vm", "203.0.113.10/24", host);
    node
}

#[test]
fn requested_chassis_outranks_a_stale_host_id() {
    let mut node = with_vm("a");
    assert_eq!(node.mac(VM[0]), VM_MAC);
    node.set(PORT, "vm", "options{requested-chassis}=b");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "options{requested-chassis}=");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", "options{requested-chassis}=id-a; neutron:host_id=b");
    assert_eq!(node.direct(), VM);
}

#[test]
fn a_port_needs_both_its_host_and_up_in_either_order() {
    for edits in [["up=true", "neutron:host_id=a"], ["neutron:host_id=a", "up=true"]] {
        let mut node = cloud();
        node.unbound("pub", "vm", "203.0.113.10/24");
        node.set(PORT, "vm", edits[0]);
        assert_eq!(node.direct(), NOTHING);
        node.set(PORT, "vm", edits[1]);
        assert_eq!(node.direct(), VM);
        node.set(PORT, "vm", "up=false");
        assert_eq!(node.reasons(), [Reason::Down]);
    }
}

#[test]
fn both_ends_expose_a_migrating_port_even_while_it_is_down() {
    for hosts in ["a,b", "b, a"] {
        let mut node = with_vm(hosts);
        node.set(PORT, "vm", "up=false; neutron:host_id");
        assert_eq!(node.direct(), VM);
    }
}

#[test]
fn a_virtual_port_follows_its_host_key_and_not_requested_chassis() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "type=virtual; neutron:host_id=a");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", "neutron:parent_hostname=");
    assert_eq!(node.direct(), NOTHING);
    node.set(PORT, "vm", "neutron:parent_hostname=a; neutron:host_id=b");
    assert_eq!(node.direct(), VM);
}

#[test]
fn a_virtual_port_arrives_when_its_host_is_written_last_and_leaves_at_the_first_step() {
    for (from, to, expected) in [("b", "a", [0, 0, 0, 1]), ("a", "b", [0, 0, 0, 0])] {
        let mut node = with_vm(from);
        node.set(PORT, "vm", &format!("type=virtual; neutron:host_id={from}"));
        assert_eq!(node.direct().len(), usize::from(from == "a"));
        let steps = ["up=false", "neutron:host_id", "up=true", &format!("neutron:host_id={to}")];
        let exposed = steps.map(|step| {
            node.set(PORT, "vm", step);
            node.direct().len()
        });
        assert_eq!(exposed, expected);
    }
}

#[test]
fn a_virtual_port_has_no_mac_because_its_holder_answers_with_another() {
    let mut node = with_vm("a");
    node.set(PORT, "vm", "type=virtual");
    assert_eq!(node.mac(VM[0]), "none");
}

#[test]
fn a_trunk_subport_lives_where_its_parent_does() {
    let mut node = with_vm("b");
    node.set(PORT, "vm", "parent_name=trunk; tag=7");
    assert_eq!(node.direct(), NOTHING);
    node.vm("private", "trunk", "10.0.0.5/24", "a");
    assert_eq!(node.links(), ["br-ex"]);
    node.set(PORT, "trunk", "options{requested-chassis}=b");
    assert_eq!(node.direct(), NOTHING);
}

#[test]
fn only_guests_ports_are_exposed() {
    let mut node = with_vm("a");
    for kind in ["localport", "external", "router", "l2gateway"] {
        node.set(PORT, "vm", &format!("type={kind}"));
        assert_eq!(node.direct(), NOTHING);
    }
}

#[test]
fn addresses_come_from_every_entry_or_else_from_the_cidrs() {
    let mut node = cloud();
    node.port("pub", "vm", "up=true; neutron:host_id=a; addresses+=unknown");
    node.set(PORT, "vm", "neutron:cidrs= 203.0.113.10/24 ");
    assert_eq!(node.mac(VM[0]), "none");
    node.set(PORT, "vm", &format!("addresses+={VM_MAC}  2001:db8:1::10 203.0.113.10 ")).set(
        PORT,
        "vm",
        &format!("addresses+={FIP_MAC}; addresses+={FIP_MAC} 2001:db8:2::10"),
    );
    assert_eq!(node.direct(), [VM[0], "2001:db8:1::10", "2001:db8:2::10"]);
    assert_eq!([node.mac(VM[0]), node.mac("2001:db8:2::10")], [VM_MAC, FIP_MAC]);
}

#[test]
fn a_changed_address_replaces_the_old_one() {
    let mut node = with_vm("a");
    assert_eq!(node.direct(), VM);
    node.set(PORT, "vm", &format!("addresses-={VM_MAC} 203.0.113.10"));
    node.unbound("pub", "vm", "203.0.113.11/24");
    assert_eq!(node.direct(), ["203.0.113.11"]);
}

#[test]
fn a_respelled_value_is_not_taken_for_its_removal() {
    let mut node = cloud();
    node.vm("pub", "vm", "2001:db8:1::a/64", "a");
    assert_eq!(node.proxied(), ["2001:db8:1::/64"]);
    node.set(PORT, "vm", &format!("addresses-={VM_MAC} 2001:db8:1::a"));
    node.unbound("pub", "vm", "2001:DB8:1:0::A/64");
    assert_eq!(node.proxied(), ["2001:db8:1::/64"]);
    assert_eq!(node.mac("2001:db8:1::a"), VM_MAC);
}

#[test]
fn an_ipv6_subnet_is_proxied_until_its_last_local_user_leaves() {
    let mut node = cloud();
    node.vm("pub", "vm", "2001:db8:1::10/64", "a");
    node.gateway("r", "2001:db8:1::2/64", "a");
    node.set(PORT, "vm", "up=false");
    assert_eq!(node.proxied(), ["2001:db8:1::/64"]);
    node.delete(ROUTER_PORT, "lrp-r");
    let provider = &node.exposures().providers[0];
    assert!(provider.proxied.is_empty() && !provider.in_use);
    assert_eq!(provider.subnets, ["2001:db8:1::/64".parse().unwrap()].into());
}

#[test]
fn each_vlan_of_a_bridge_is_a_provider_and_none_is_flat_while_its_tag_is_only_requested() {
    let mut node = with_vm("a");
    for (network, tag, cidr) in
        [("v1", "tag=100", "203.0.114.1/24"), ("v2", "tag_request=200", "203.0.115.1/24")]
    {
        node.localnet(network, &format!("provnet-{network}"), "physnet1");
        node.set(PORT, &format!("provnet-{network}"), tag);
        node.vm(network, &format!("vm-{network}"), cidr, "a");
    }
    assert_eq!(node.links(), ["br-ex", "br-ex.100", "br-ex.200"]);
    node.delete(PORT, "provnet-v1").set(PORT, "provnet-v2", "tag=4095");
    assert_eq!(node.links(), ["br-ex"]);
    assert_eq!(node.faults().len(), 2);
}

#[test]
fn of_several_segments_the_lowest_mapped_localnet_wins() {
    let mut node = with_vm("a");
    node.localnet("pub", "provnet-a", "rack9");
    assert_eq!(node.links(), ["br-ex"]);
    node.localnet("pub", "provnet-b", "physnet2");
    assert_eq!(node.links(), ["br-vlan"]);
    assert_eq!(node.faults(), NOTHING);
}

#[test]
fn a_port_is_on_the_switch_that_lists_it() {
    let mut node = with_vm("a");
    node.localnet("segment", "provnet-segment", "physnet2");
    node.set(PORT, "vm", "neutron:network_name=neutron-pub");
    assert_eq!(node.links(), ["br-ex"]);
    node.set(SWITCH, "segment", "ports+=@vm");
    assert_eq!(node.reasons(), [Reason::NoSingleOwner { owner: "switch" }]);
    node.set(SWITCH, "pub", "ports-=@vm");
    assert_eq!(node.links(), ["br-vlan"]);
}

#[test]
fn nothing_is_exposed_while_the_physical_network_is_unmapped() {
    let mut node = with_vm("a");
    let mapped = std::mem::replace(&mut node.chassis, chassis("id-a", "a", "other:br-ex"));
    assert_eq!(node.direct(), NOTHING);
    let fault = "provider port vm is not exposed: ovn-bridge-mappings has no bridge for its \
                 physical network \"physnet1\"";
    assert_eq!(node.faults(), [fault]);
    node.chassis = mapped;
    assert_eq!(node.direct(), VM);
}

#[test]
fn a_short_name_against_an_fqdn_is_reported_with_both_names() {
    for (theirs, ours) in [("a.example.net", "a"), ("a", "a.example.net")] {
        let mut node = with_vm(theirs);
        node.chassis.hostname = ours.into();
        assert_eq!(node.direct(), NOTHING);
        let fault = format!(
            "provider port vm is not exposed: it is hosted on \"{theirs}\", and this node is \
             called \"{ours}\""
        );
        assert_eq!(node.faults(), [fault]);
    }
    let mut node = with_vm("a.example.org");
    node.chassis.hostname = "a.example.net".into();
    assert_eq!(node.reasons(), []);
}

#[test]
fn addresses_and_macs_that_no_host_can_have_are_never_used() {
    let mut node = cloud();
    let odd = "0.0.0.0 127.0.0.1 169.254.0.1 224.0.0.5 255.255.255.255 :: ::1 ::ffff:1.2.3.4 fe80::1 ff02::1";
    node.vm("pub", "vm", &format!("{odd} 203.0.113.10"), "a");
    assert_eq!(node.direct(), VM);
    assert_eq!(node.reasons(), vec![Reason::NotUnicast; 10]);
    for mac in ["01:00:5e:00:00:01", "00:00:00:00:00:00"] {
        let mut node = cloud();
        node.port(
            "pub",
            "vm",
            &format!("up=true; neutron:host_id=a; addresses+={mac} 203.0.113.10"),
        );
        assert_eq!(node.direct(), NOTHING);
    }
}

#[test]
fn no_port_takes_an_address_that_the_node_depends_on() {
    let mut node = cloud();
    node.vm("pub", "vm", "203.0.113.8/24 203.0.113.9/24 203.0.113.10/24", "a");
    node.chassis.protected.own =
        vec![model::net::Address::new("br-ex".parse().unwrap(), "203.0.113.8/24".parse().unwrap())];
    node.chassis.protected.peers = ["203.0.113.9".parse().unwrap()].into();
    assert_eq!(node.direct(), VM);
    assert_eq!(node.faults().len(), 2);
}

#[test]
fn of_two_ports_that_disagree_about_an_address_the_lower_name_wins() {
    let mut node = with_vm("a");
    node.localnet("other", "provnet-other", "physnet2");
    node.vm("other", "twin", "203.0.113.10/24", "a");
    assert_eq!(node.links(), ["br-vlan"]);
    let fault = "203.0.113.10/32 of provider port vm is not exposed: it conflicts with provider \
                 port twin";
    assert_eq!(node.faults(), [fault]);
}

#[test]
fn a_malformed_port_is_reported_in_escaped_text_and_harms_no_other() {
    let mut node = with_vm("a");
    node.vm("pub", "bad\nline", "203.0.113.300/24", "a");
    assert_eq!(node.direct(), VM);
    let fault = "provider port bad\\nline is not exposed: its neutron:cidrs does not parse";
    assert_eq!(node.faults(), [fault]);
}

#[test]
fn heartbeats_and_other_nodes_rows_cause_no_pass() {
    let mut node = with_vm("a");
    node.gateway("r", "203.0.113.2/24", "b");
    assert!(node.matters());
    node.set("NB_Global", "global", "neutron:liveness_check_at=now");
    node.set(PORT, "vm", "neutron:revision_number=9");
    node.vm("pub", "far", "203.0.113.11/24", "b");
    node.vm("private", "tenant", "10.0.0.5/24", "b");
    node.distributed_fip("r", "fip", "203.0.113.20", "tenant");
    node.balancer("pub", "lb", "r", "203.0.113.80/24");
    assert!(!node.matters());
    node.set(PORT, "far", "up=false; options{requested-chassis}=c");
    node.set(ROUTER_PORT, "lrp-r", "status{hosting-chassis}=id-c");
    assert!(!node.matters());
    node.delete(PORT, "far").set(SWITCH, "pub", "ports-=@far");
    assert!(!node.matters());
}

#[test]
fn a_database_without_its_global_row_is_not_in_use() {
    let mut driver = Northbound::default();
    assert!(!driver.is_populated());
    cloud().send(&Default::default(), &mut driver, &mut fastrand::Rng::with_seed(1));
    assert!(driver.is_populated());
}

#[test]
fn a_restore_that_replaces_the_global_row_leaves_the_database_in_use() {
    let (old, mut restored) = (cloud(), cloud());
    restored.delete("NB_Global", "global").set("NB_Global", "restored", "");
    for seed in 0..8 {
        let (mut driver, rng) = (Northbound::default(), &mut fastrand::Rng::with_seed(seed));
        old.send(&Default::default(), &mut driver, rng);
        restored.send(&old, &mut driver, rng);
        assert!(driver.is_populated());
    }
}
