//! The agent's default options.

use model::{
    method::Method,
    net::TableId,
    settings::{BgpSettings, EvpnSettings, Layout, Settings},
};

pub fn defaults() -> Settings {
    Settings {
        method: Method::Underlay,
        tenants: Default::default(),
        filter: Default::default(),
        guest_allowed_prefixes: Vec::new(),
        return_path_addresses: Vec::new(),
        takeover_duration: std::time::Duration::from_secs(300),
        bgp: BgpSettings {
            asn: "64999".parse().unwrap(),
            router_id: None,
            nic: "bgp-nic".parse().unwrap(),
            vrf: "bgp-vrf".parse().unwrap(),
            vrf_table: TableId(10),
            layout: Layout::Classic,
            announcement_table: TableId(4179),
        },
        evpn: EvpnSettings { udp_port: 4789, delete_vrf_on_disconnect: true, ..Default::default() },
        local_ovn: Default::default(),
    }
}
