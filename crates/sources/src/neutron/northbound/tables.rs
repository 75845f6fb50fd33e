//! What is monitored. Only EVPN pays for the DHCPv4 options.

use ovsdb::Table;

use crate::neutron::rows::GlobalRow;

pub const UNDERLAY: &[Table] = &tables(false);
pub const EVPN: &[Table] = &tables(true);

const fn without_last<T>(count: usize, list: &[T]) -> &[T] {
    list.split_at(list.len() - count).0
}

/// What only EVPN needs comes last in each list.
const fn tables(evpn: bool) -> [Table; 11] {
    const SWITCH: &[&str] = &["name", "ports", "other_config", "external_ids"];
    const PORT: &[&str] = &[
        "name",
        "type",
        "addresses",
        "up",
        "tag",
        "tag_request",
        "parent_name",
        "ha_chassis_group",
        "options",
        "external_ids",
        "dhcpv6_options",
        "dhcpv4_options",
    ];
    const NAT: &[&str] = &[
        "type",
        "external_ip",
        "external_mac",
        "logical_ip",
        "logical_port",
        "gateway_port",
        "external_ids",
    ];
    const ROUTER_PORT: &[&str] = &[
        "name",
        "mac",
        "networks",
        "gateway_chassis",
        "ha_chassis_group",
        "status",
        "external_ids",
    ];
    const fn table(name: &'static str, columns: &'static [&'static str]) -> Table {
        Table { name, columns }
    }
    [
        GlobalRow::table("NB_Global"),
        table("Logical_Switch", SWITCH),
        table("Logical_Switch_Port", if evpn { PORT } else { without_last(1, PORT) }),
        table("Logical_Router", &["name", "enabled", "ports", "nat", "load_balancer", "options"]),
        table("Logical_Router_Port", ROUTER_PORT),
        table("NAT", NAT),
        table("Load_Balancer", &["name", "vips", "external_ids"]),
        table("HA_Chassis_Group", &["ha_chassis"]),
        table("HA_Chassis", &["chassis_name", "priority"]),
        table("Gateway_Chassis", &["chassis_name", "priority"]),
        table("DHCP_Options", &["cidr", "options", "external_ids"]),
    ]
}
