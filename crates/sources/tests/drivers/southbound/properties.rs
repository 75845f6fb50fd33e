use model::method::Method;
use sources::StretchedL2;

use super::*;
use crate::properties::{
    Vocabulary, busy, check_garbage, check_no_capture, check_random_histories,
};

const ROUTERS: &Vocabulary = &[
    (
        PORT,
        &["lrp-if", "lrp-if2", "cr-lrp-r", "cr-lrp-r2", "lrp-r"],
        &[
            "chassis%||=@a|=@a|=@b",
            "mac%fa:16:3e:00:00:02 10.0.0.1/24|+=|-=",
            "mac%fa:16:3e:00:00:02 10.0.2.1/23 2001:db8:7::1/64|+=|-=",
            "%|datapath=@dp-r|datapath=@dp-r2|options{peer}=if|options{peer}=if2|options{chassis-redirect-port}",
        ],
    ),
    (
        PORT,
        &["if", "if2", "r", "r2"],
        &[
            "datapath=@dp-%|pub|private|other",
            "neutron:%|subnet_pool_addr_scope4=s|subnet_pool_addr_scope4=|network_name=neutron-x",
            "nat_addresses%fa:16:3e:00:00:03 203.0.113.20 is_chassis_resident(\"vm\")|+=|-=",
            "nat_addresses%fa:16:3e:00:00:02 203.0.113.10 is_chassis_resident(\"cr-lrp-r2\")|+=|-=",
        ],
    ),
];

const GUESTS: &Vocabulary = &[
    (
        PORT,
        &["vm", "near", "tenant", "lb-vip"],
        &[
            "%|up=true|up=false|up|chassis|chassis=@a|chassis=@b",
            "type=%|||virtual|external|localport",
            "requested_chassis%||=@a|=@b",
            "additional_chassis%|+=@a|-=@a|+=@b",
            "options{additional-chassis-activated}%||=id-a|=id-b|=id-b,id-a",
            "%|parent_port|parent_port=near|parent_port=vm|datapath=@dp-pub|datapath=@dp-private",
            "mac%fa:16:3e:00:00:09 10.0.0.6 2001:db8:1::9|+=|-=",
            "neutron:%|cidrs|cidrs=junk|cidrs=10.0.0.6/24|device_owner|device_owner=compute:az",
            "neutron:%|port_segment_id=s; neutron:network_name=neutron-x|port_segment_id",
        ],
    ),
    (
        PORT,
        &["provnet-pub", "provnet-2"],
        &["%|tag|tag=5|tag=4095|options{network_name}=rack9|options{network_name}=physnet1"],
    ),
    ("Chassis", &["a"], &["name=%|id-a|id-a|id-z"]),
    (
        BALANCER,
        &["lb"],
        &[
            "vips{%|203.0.113.80:80}|203.0.113.80:80}=x|10.0.0.6}=|10.0.0.6}",
            "%|name=pf-floatingip-1|name=lb|lr_datapath_group|lr_datapath_group=@group",
            "%|ls_datapath_group=@group|datapath_group=@only-r|datapaths+=@dp-private|datapaths-=@dp-private",
        ],
    ),
    (
        GROUP,
        &["group", "only-r"],
        &["datapaths%|+=@dp-r|-=@dp-r|+=@dp-r2|+=@dp-private|-=@dp-private"],
    ),
];

const ANNOTATIONS: &Vocabulary = &[(
    PORT,
    &["if", "if2", "r", "r2"],
    &["external_ids{neutron_bgpvpn:%|vni}|vni}=7|vni}=7|vni}=8|vni}=254|as}=1|as}=1|as}=2"],
)];

#[test]
fn southbound_depends_only_on_the_final_rows() {
    check_random_histories(busy::<Southbound>, &[GUESTS, ROUTERS].concat());
}

#[test]
fn stretched_l2_depends_only_on_the_final_rows() {
    check_random_histories(busy::<StretchedL2>, ROUTERS);
}

#[test]
fn southbound_evpn_depends_only_on_the_final_rows() {
    let start = || {
        let mut node = busy::<Southbound>();
        node.method = Method::RouterVrf;
        ["if", "if2", "r", "r2"].into_iter().for_each(|port| node.annotate(port, "7", "1"));
        node
    };
    check_random_histories(start, &[ANNOTATIONS, ROUTERS, &GUESTS[..1]].concat());
}

#[test]
fn southbound_lets_no_tenant_capture_a_protected_address() {
    check_no_capture(busy::<Southbound>);
}

#[test]
fn stretched_l2_lets_no_tenant_capture_a_protected_address() {
    check_no_capture(busy::<StretchedL2>);
}

#[test]
fn garbage_in_southbound_rows_affects_no_other_row() {
    let rows = [
        (PORT, "x1", "logical_port=x1; datapath=@dp-pub; chassis=@a; mac+=%; neutron:cidrs=%"),
        (PORT, "x2", "logical_port=x2%; datapath=@dp-private; chassis=@b; mac+=%"),
        (PORT, "x3", "logical_port=lrp-x3%; type=patch; datapath=@dp-r; options{peer}=if; mac+=%"),
        (PORT, "x4", "logical_port=cr-lrp-x4%; type=chassisredirect; chassis=@a; mac+=%"),
        (PORT, "r", "nat_addresses+=%; nat_addresses+=% is_chassis_resident(\"tenant\")"),
        (BALANCER, "x5", "name=pf-floatingip-%; vips{%}=%; lr_datapath_group=@only-r"),
    ];
    check_garbage(busy::<Southbound>, &rows);
    check_garbage(busy::<StretchedL2>, &rows);
}
