use model::method::Method;
use sources::NorthboundEvpn;

use super::*;
use crate::properties::{
    Vocabulary, busy, check_garbage, check_no_capture, check_random_histories,
};

const NORTHBOUND: &Vocabulary = &[
    (
        PORT,
        &["vm", "near", "tenant", "if", "if2", "lb-vip", "r"],
        &[
            "up=%|true|true|false",
            "type=%|||virtual|external|router",
            "options{requested-chassis}%||=|=a|=b|=a,b|=b,a|=id-a|=a.example",
            "neutron:%|host_id|host_id=a|host_id=b|parent_hostname|parent_hostname=|parent_hostname=a",
            "%|parent_name|parent_name=near|parent_name=vm|ha_chassis_group=@group",
            "addresses+=%|unknown|fa:16:3e:00:00:09 10.0.0.6 2001:db8:1::9|fa:16:3e:00:00:09 203.0.113.20",
            "addresses-=%|unknown|fa:16:3e:00:00:09 10.0.0.6 2001:db8:1::9|fa:16:3e:00:00:01 10.0.0.5",
            "neutron:cidrs%||=|=10.0.0.1/24|=10.0.0.1/24 |=10.0.0.1/16|=2001:db8:7::1/64|=junk",
            "neutron:device_%|id=r|id=neutron-r|id=r2|owner|owner=network:router_interface|owner=x",
            "neutron:subnet_pool_addr_scope4%||=|=s|=t",
            "neutron:%|port_segment_id=s; neutron:network_name=neutron-x|network_name|port_segment_id",
        ],
    ),
    (
        PORT,
        &["provnet-pub", "provnet-2"],
        &[
            "type=localnet; options{network_name}=%|physnet1|physnet2|rack9",
            "%|tag|tag=5|tag=4095|tag_request|tag_request=6",
        ],
    ),
    (
        SWITCH,
        &["pub", "private", "other"],
        &[
            "ports+=@%|vm|near|tenant|provnet-2|provnet-pub|r",
            "ports-=@%|vm|near|tenant|provnet-2|if|r",
        ],
    ),
    (
        ROUTER,
        &["r", "r2"],
        &[
            "enabled%||=true|=false",
            "%|nat+=@fip|nat-=@fip|ports+=@lrp-r2|ports-=@lrp-r2|load_balancer+=@lb|load_balancer-=@lb",
        ],
    ),
    (
        ROUTER_PORT,
        &["lrp-r", "lrp-r2"],
        &[
            "status{hosting-chassis}%||=id-a|=id-a|=id-b",
            "networks%|+=10.0.0.2/25|-=10.0.0.2/25|+=2001:db8:8::2/64|-=2001:db8:8::2/64",
            "neutron:%|network_name=pub|network_name=neutron-pub|network_name=other|is_ext_gw=True",
        ],
    ),
    (
        NAT,
        &["fip", "central"],
        &[
            "%|type=snat|type=dnat_and_snat|logical_ip=10.0.0.0/24|external_ip=203.0.113.80",
            "%|external_mac|external_mac=fa:16:3e:00:00:08|logical_port=tenant|logical_port=vm",
            "neutron:fip_network_id%||=pub|=other",
        ],
    ),
    (
        BALANCER,
        &["lb"],
        &[
            "vips{%|203.0.113.80:80}|203.0.113.80:80}=x|203.0.113.80:80}=y|10.0.0.5}=|10.0.0.5}",
            "%|name=pf-floatingip-1|name=lb|external_ids{lr_ref}|external_ids{lr_ref}=r,r2",
            "neutron:additional_vip_port_ids%||=vm,tenant",
        ],
    ),
    ("HA_Chassis_Group", &["group"], &["ha_chassis%|+=@one|+=@two|-=@one"]),
    (
        "HA_Chassis",
        &["one", "two"],
        &["%|chassis_name=id-a|chassis_name=id-b|priority=1|priority=2"],
    ),
];

const ANNOTATIONS: &Vocabulary = &[
    (
        SWITCH,
        &["pub", "other"],
        &[
            "external_ids{neutron_bgpvpn:type}%||=l2|=l3|=l3|=",
            "external_ids{neutron_bgpvpn:vni}%||=7|=07|=8|=254",
            "external_ids{neutron_bgpvpn:rt}%||=[]|=['1:2']|=[\"1:2\"]|=junk",
        ],
    ),
    (PORT, &["near", "r"], &["dhcpv%|4_options|4_options=@d1|6_options=@d2|6_options=@d1"]),
    (
        "DHCP_Options",
        &["d1", "d2"],
        &[
            "%|cidr=203.0.113.0/24|cidr=2001:db8:1::/64|external_ids{port_id}=|external_ids{port_id}",
            "options{%|router}=203.0.113.1|router}=203.0.113.10|dns_server}={::1}|dhcpv6_stateless}=true",
        ],
    ),
];

fn busy_northbound() -> Node<Northbound> {
    let mut node = busy::<Northbound>();
    node.port("pub", "r", "type=router");
    node
}

#[test]
fn domains_depend_only_on_the_final_rows() {
    let start = || {
        let mut node = busy::<NorthboundEvpn>();
        node.method = Method::Dynamic;
        node.annotate("pub", "l3", "7");
        node.set(PORT, "near", "dhcpv4_options=@d1");
        node.set("DHCP_Options", "d1", "cidr=203.0.113.0/24; options{router}=203.0.113.1");
        node
    };
    check_random_histories(start, &[ANNOTATIONS, NORTHBOUND].concat());
}

#[test]
fn northbound_depends_only_on_the_final_rows() {
    check_random_histories(busy_northbound, NORTHBOUND);
}

#[test]
fn northbound_lets_no_tenant_capture_a_protected_address() {
    check_no_capture(busy_northbound);
}

#[test]
fn garbage_in_northbound_rows_affects_no_other_row() {
    check_garbage(
        busy_northbound,
        &[
            (SWITCH, "pub", "ports+=@x1"),
            (SWITCH, "private", "ports+=@x2; ports+=@x3"),
            (ROUTER, "r", "nat+=@x4; ports+=@x5; load_balancer+=@x6"),
            (PORT, "x1", "name=x1%; up=true; neutron:host_id=a; addresses+=%; neutron:cidrs=%"),
            (PORT, "x2", "name=x2%; up=true; options{requested-chassis}=%; addresses+=%"),
            (PORT, "x3", "name=x3; type=router; up=true; neutron:device_id=r; neutron:cidrs=%"),
            (PORT, "x3", "neutron:device_owner=network:router_interface"),
            (
                NAT,
                "x4",
                "type=dnat_and_snat; external_ip=%; external_mac=%; neutron:fip_network_id=%",
            ),
            (ROUTER_PORT, "x5", "name=%; mac=%; networks+=%; status{hosting-chassis}=id-a"),
            (ROUTER_PORT, "x5", "neutron:network_name=neutron-pub"),
            (BALANCER, "x6", "name=pf-floatingip-%; vips{%}=%; external_ids{lr_ref}=%"),
        ],
    );
}
