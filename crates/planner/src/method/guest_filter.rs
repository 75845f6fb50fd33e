//! The flows that keep guests from the node and its control plane. They track no connection, and
//! a lookup costs the same at any number of addresses.
//!
//! ```text
//! table 0     from a guest's patch port: reg7 = its kind  --> table 200
//! table 200   by destination address:    reg6 = its roles --> table 201, or back to table 0
//! table 201   by protocol and port:      drop, or back to table 0
//! ```
//!
//! Other traffic meets only the address match, so the datapath's flows stay wide.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use model::{
    evpn::Domain,
    exposure::{Exposures, Provider},
    net::{Address, Family, LinkName},
};

use super::PlanContext;
use crate::{
    desired::Desired,
    naming,
    object::{Flow, format_address_match},
};

const ADDRESS_TABLE: u8 = Flow::TABLES[1];
const PORT_TABLE: u8 = Flow::TABLES[2];

/// Bits of `reg7`. The packet's destination is an address of the underlay, and not of a VNI.
const IN_UNDERLAY: u8 = 1;
/// The node is the network's only router, so that multicast and broadcast can only be for it.
const ROUTED: u8 = 2;

/// Bits of `reg6`, for the roles of the destination.
const NODE: u8 = 1;
const TUNNEL_ENDPOINT: u8 = 2;
const DATABASE_SERVER: u8 = 4;
const BGP_PEER: u8 = 8;

const ACCEPT: &str = "resubmit(,0)";
const DROP: &str = "drop";

const GENEVE_PORT: u16 = 6081;
const VXLAN_PORT: u16 = 4789;
const BGP_PORT: u16 = 179;
/// Single-hop, echo and multihop.
const BFD_PORTS: [u16; 3] = [3784, 3785, 4784];
/// Both of OVN's databases and their RAFT ports, since one server often has all four.
const OVN_DATABASE_PORTS: [u16; 4] = [6641, 6642, 6643, 6644];

const METADATA_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254));
const LINK_LOCAL_AND_HELPER_PREFIXES: [IpNet; 3] = [
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(169, 254, 0, 0)), 16),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0)), 10),
    naming::IPV6_HELPER_PREFIX,
];
/// The kernel delivers these to a UDP socket that is bound to the wildcard address.
const BROADCAST_AND_MULTICAST_PREFIXES: [IpNet; 4] = [
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 32),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::BROADCAST), 32),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(224, 0, 0, 0)), 4),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xff00, 0, 0, 0, 0, 0, 0, 0)), 8),
];

/// A flow without its bridge. The texts are spelled as `ovs-ofctl` prints them.
struct FlowSpec {
    table: u8,
    priority: u16,
    matching: String,
    actions: String,
}

/// No announcement depends on these flows, so a change of the filter withdraws nothing.
pub fn add_guest_filter(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let shared =
        Vec::from_iter(list_port_flows(context).into_iter().chain(list_address_flows(context)));
    let bridges =
        BTreeSet::from_iter(context.vswitch.mappings.iter().map(|mapping| mapping.bridge));
    for bridge in &bridges - &context.vswitch.list_unfilterable_bridges() {
        // The entry flows come last in the group. If a foreign flow blocks one of the tables' flows,
        // no packet is sent into a table that would drop it.
        let (group, entries) = (desired.group(&[]), list_entry_flows(bridge, exposures, context));
        for FlowSpec { table, priority, matching, actions } in shared.iter().chain(&entries) {
            desired.add(group, Flow::in_guest_filter(bridge, *table, *priority, matching, actions));
        }
        for provider in exposures.providers.iter().filter(|it| it.bridge == bridge) {
            super::neighbor_discovery::add_flows(desired, group, provider, ADDRESS_TABLE, context);
        }
    }
}

/// Returns the flows for each patch port of `bridge` that leads to OpenStack's guests.
fn list_entry_flows(
    bridge: LinkName,
    exposures: &Exposures,
    context: PlanContext<'_>,
) -> Vec<FlowSpec> {
    let get_patch_port = |localnet: &str| context.vswitch.get_patch_port_name(localnet);
    let providers = exposures.providers.iter().filter(|provider| provider.bridge == bridge);
    let providers: BTreeMap<String, &Provider> =
        providers.map(|it| (get_patch_port(&it.localnet), it)).collect();
    let unmanaged: BTreeSet<String> =
        exposures.unmanaged_localnets.iter().map(|it| get_patch_port(it)).collect();
    let (method, mut flows) = (context.settings.method, Vec::new());
    for (name, ofport) in context.vswitch.ofports(bridge) {
        let (provider, is_unmanaged) = (providers.get(name), unmanaged.contains(name));
        if provider.is_none() && !is_unmanaged && !naming::is_neutron_patch_port(name) {
            continue;
        }
        let entry = |priority, conditions: &str, kind: u8| FlowSpec {
            table: 0,
            priority,
            matching: format!("reg7=0,in_port={ofport}{conditions}"),
            actions: format!("load:{kind:#x}->NXM_NX_REG7[],resubmit(,{ADDRESS_TABLE})"),
        };
        match provider.map(|it| it.domain) {
            Some(Domain::Routed(_)) => {
                for &router in provider.iter().flat_map(|it| &it.dhcp.routers) {
                    let conditions = format!("in_port={ofport},");
                    flows.push(classify_address(30, &conditions, IpAddr::V4(router).into(), NODE));
                }
                flows.push(entry(1100, "", ROUTED));
            }
            Some(Domain::Underlay) if method.routes_guests_in_underlay() => {
                flows.push(entry(1100, "", IN_UNDERLAY | ROUTED))
            }
            None if method.routes_every_network() && !is_unmanaged => {
                flows.push(entry(1100, "", IN_UNDERLAY | ROUTED))
            }
            // The network has its own address space, so only frames that the kernel accepts are
            // filtered. The priority is below that of the flows which divert frames into a VRF.
            domain => {
                let mac = context.observed.link(bridge).and_then(|link| link.mac);
                flows.extend(mac.map(|mac| entry(950, &format!(",dl_dst={mac}"), IN_UNDERLAY)));
                let has_vlan_link = domain == Some(Domain::Underlay);
                let tag = if has_vlan_link { "" } else { ",vlan_tci=0x0000/0x0fff" };
                let multicast = format!("{tag},dl_dst=01:00:00:00:00:00/01:00:00:00:00:00");
                flows.push(entry(950, &multicast, IN_UNDERLAY));
            }
        }
    }
    flows
}

fn list_address_flows(context: PlanContext<'_>) -> Vec<FlowSpec> {
    let (in_underlay, routed) =
        (format_bit_match(7, IN_UNDERLAY) + ",", format_bit_match(7, ROUTED) + ",");
    let flow = |priority, matching: &str, actions: &str| FlowSpec {
        table: ADDRESS_TABLE,
        priority,
        matching: matching.to_owned(),
        actions: actions.to_owned(),
    };
    let accept = |priority, prefix| flow(priority, &format_destination_match("", prefix), ACCEPT);
    // Open vSwitch does not parse past a second VLAN tag, and the kernel strips a tag of VLAN 0.
    let mut flows = vec![flow(50, "dl_type=0x8100", DROP), flow(50, "dl_type=0x88a8", DROP)];
    flows.extend(
        IpNet::aggregate(&context.settings.guest_allowed_prefixes)
            .into_iter()
            .map(|it| accept(40, it)),
    );
    for (prefix, roles) in list_underlay_roles(context) {
        // A server or a VIP may lie inside a prefix that is local as a whole.
        let priority = if roles & NODE == 0 { 30 } else { 35 };
        flows.push(classify_address(priority, &in_underlay, prefix, roles));
    }
    let endpoints = Vec::from_iter(context.vswitch.tunnel_ends.iter().copied().map(IpNet::from));
    flows.extend(
        IpNet::aggregate(&endpoints)
            .into_iter()
            .map(|it| classify_address(20, &in_underlay, it, TUNNEL_ENDPOINT)),
    );
    flows.push(accept(15, METADATA_ADDRESS.into()));
    flows.extend(LINK_LOCAL_AND_HELPER_PREFIXES.map(|it| classify_address(10, "", it, NODE)));
    flows
        .extend(BROADCAST_AND_MULTICAST_PREFIXES.map(|it| classify_address(10, &routed, it, NODE)));
    flows.push(flow(0, "", ACCEPT));
    flows
}

/// Returns the roles of the node's addresses, the OVSDB servers and the BGP peers.
fn list_underlay_roles(context: PlanContext<'_>) -> BTreeMap<IpNet, u8> {
    let control_plane = context.control_plane;
    let servers = control_plane.database_addresses.iter().map(|&it| (it, DATABASE_SERVER));
    let peers = control_plane.list_bgp_peers().map(|it| (it, BGP_PEER));
    let mut roles = BTreeMap::<IpNet, u8>::new();
    for (address, role) in servers.chain(peers).filter(|(address, _)| !address.is_loopback()) {
        let is_endpoint = context.vswitch.tunnel_ends.contains(&address);
        *roles.entry(address.into()).or_default() |=
            if is_endpoint { role | TUNNEL_ENDPOINT } else { role };
    }
    let vxlan_source =
        context.settings.method.uses_evpn().then(|| context.tunnel_source()).flatten();
    for own in context.ownership.own_addresses().iter().filter(|own| !own.cidr.addr().is_loopback())
    {
        let address = own.cidr.addr();
        // Until the BGP speaker has answered, any host address may be the source of its sessions.
        let is_service_vip = own.is_host()
            && control_plane.bgp.as_ref().is_some_and(|bgp| !bgp.local.contains(&address))
            && !context.vswitch.encap_addresses.contains(&address)
            && vxlan_source != Some(address);
        if is_service_vip {
            // The kernel's tunnel sockets listen on every address.
            *roles.entry(address.into()).or_default() |= TUNNEL_ENDPOINT;
        } else {
            roles.extend(list_local_prefixes(own).map(|prefix| (prefix, NODE)));
        }
    }
    roles
}

/// Returns the destinations that the kernel delivers locally because of `own`.
fn list_local_prefixes(own: &Address) -> impl Iterator<Item = IpNet> {
    let has_host_bits = own.cidr.max_prefix_len() - own.cidr.prefix_len() > 1;
    let implied = match own.cidr {
        IpNet::V4(_) if own.link.as_str() == "lo" => Some(own.cidr.trunc()),
        IpNet::V4(_) => has_host_bits.then(|| own.cidr.broadcast().into()),
        // The subnet-router anycast address.
        IpNet::V6(_) => has_host_bits.then(|| own.cidr.network().into()),
    };
    implied.into_iter().chain([own.cidr.addr().into()])
}

fn list_port_flows(context: PlanContext<'_>) -> Vec<FlowSpec> {
    let tunnel_ports = BTreeSet::from([GENEVE_PORT, VXLAN_PORT, context.settings.evpn.udp_port]);
    let database_ports = &context.control_plane.database_ports | &OVN_DATABASE_PORTS.into();
    let mut flows = Vec::new();
    let mut add = |priority, matching: String, actions: &str| {
        flows.push(FlowSpec { table: PORT_TABLE, priority, matching, actions: actions.to_owned() });
    };
    let node = format_bit_match(6, NODE);
    for (suffix, dhcp_port) in [("", 67), ("6", 547)] {
        for (role, protocol, ports) in [
            (TUNNEL_ENDPOINT, "udp", &tunnel_ports),
            (DATABASE_SERVER, "tcp", &database_ports),
            (BGP_PEER, "tcp", &[BGP_PORT].into()),
            (BGP_PEER, "udp", &BFD_PORTS.into()),
        ] {
            let prefix = format!("{protocol}{suffix},{}", format_bit_match(6, role));
            ports
                .iter()
                .filter(|port| **port != 0)
                .for_each(|port| add(30, format!("{prefix},tp_dst={port}"), DROP));
            // Open vSwitch reads port 0 in every fragment.
            add(30, format!("{prefix},nw_frag=first"), DROP);
        }
        add(20, format!("icmp{suffix},{node}"), ACCEPT);
        add(20, format!("udp{suffix},{node},tp_dst={dhcp_port}"), ACCEPT);
        // Only a segment without ACK and RST opens a connection.
        add(20, format!("tcp{suffix},{node},tcp_flags=+ack"), ACCEPT);
        add(20, format!("tcp{suffix},{node},tcp_flags=+rst"), ACCEPT);
    }
    // These name no upper-layer protocol, and are harmless without their first fragment.
    add(20, format!("ipv6,{node},nw_frag=later"), ACCEPT);
    add(10, node, DROP);
    add(0, String::new(), ACCEPT);
    flows
}

/// `conditions` is empty or ends in a comma.
fn classify_address(priority: u16, conditions: &str, prefix: IpNet, roles: u8) -> FlowSpec {
    FlowSpec {
        table: ADDRESS_TABLE,
        priority,
        matching: format_destination_match(conditions, prefix),
        actions: format!("load:{roles:#x}->NXM_NX_REG6[],resubmit(,{PORT_TABLE})"),
    }
}

fn format_destination_match(conditions: &str, prefix: IpNet) -> String {
    let protocol = if Family::of(prefix.addr()) == Family::V4 { "ip" } else { "ipv6" };
    match prefix.prefix_len() {
        0 => format!("{protocol},{conditions}").trim_end_matches(',').to_owned(),
        _ => format!("{protocol},{conditions}{}", format_address_match("dst", prefix)),
    }
}

fn format_bit_match(register: u8, bit: u8) -> String {
    format!("reg{register}={bit:#x}/{bit:#x}")
}
