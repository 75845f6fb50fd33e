//! Makes the node answer neighbour solicitations for a whole IPv6 subnet, as proxy ARP does in IPv4.
//!
//! No row has a subnet's gateway address, and the kernel proxies only single addresses. So a flow
//! changes a solicitation's target to the one address that is proxied, and learns a short-lived flow
//! that restores the target in the advertisement. This goes on while the agent is stopped.
//!
//! A proxy's advertisement lacks the override flag, so that of the address's real owner wins.

use std::net::Ipv6Addr;

use ipnet::Ipv6Net;
use model::{evpn::Domain, exposure::Provider};

use crate::{
    desired::{Desired, GroupId},
    method::PlanContext,
    object::Flow,
};

/// In front of the guest filter's address flows, which accept ICMP anyway.
const SOLICITATION_PRIORITY: u16 = 45;
/// Below the guest filter's entry flows.
const ADVERTISEMENT_PRIORITY: u16 = 940;
const LEARNED_FLOW_SECONDS: u8 = 2;
const MAX_LEARNED_FLOWS: u16 = 4096;
const LINK_LOCAL_PREFIX: Ipv6Net =
    Ipv6Net::new_assert(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0), 64);
const METADATA_ADDRESS: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe);

/// `address_table` is the guest filter's, which each packet of a guest passes once.
pub fn add_flows(
    desired: &mut Desired,
    group: GroupId,
    provider: &Provider,
    address_table: u8,
    context: PlanContext<'_>,
) {
    let (bridge, learning_table) = (provider.bridge, Flow::LEARNING_TABLE);
    let ofport =
        context.vswitch.ofport(bridge, &context.vswitch.get_patch_port_name(&provider.localnet));
    let is_routed = !matches!(provider.domain, Domain::Bridged(_))
        && !context.settings.method.has_vrf_per_router();
    let (Some(ofport), Some(first), true) = (ofport, provider.proxied.first(), is_routed) else {
        return;
    };
    let mut add = |table, priority, matching: &str, actions: &str| {
        desired.add(group, Flow::in_guest_filter(bridge, table, priority, matching, actions))
    };

    let proxied = first.network();
    let solicited_node =
        Ipv6Addr::from_bits(0xff02 << 112 | 0x1_ff00_0000 | proxied.to_bits() & 0xff_ffff);
    let rewrite = format!(
        "learn(table={learning_table},hard_timeout={LEARNED_FLOW_SECONDS},limit={MAX_LEARNED_FLOWS},eth_type=0x86dd,nw_proto=58,icmpv6_type=136,icmpv6_code=0,\
         NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],NXM_NX_IPV6_DST[]=NXM_NX_IPV6_SRC[],load:NXM_NX_ND_TARGET[]->NXM_NX_ND_TARGET[]),\
         set_field:{proxied}->nd_target,set_field:{solicited_node}->ipv6_dst,resubmit(,0)"
    );
    let solicitation = |target: &dyn std::fmt::Display| {
        format!("icmp6,in_port={ofport},icmp_type=135,icmp_code=0,nd_target={target}")
    };
    // A guest that has migrated still uses the link-local address of its earlier node.
    let has_link_local_router = context.sends_router_advertisements(provider);
    for subnet in provider.proxied.iter().chain(has_link_local_router.then_some(&LINK_LOCAL_PREFIX))
    {
        add(address_table, SOLICITATION_PRIORITY, &solicitation(subnet), &rewrite);
    }
    // An answer to duplicate address detection would take the guest's address away.
    for exception in
        [format!("icmp6,in_port={ofport},ipv6_src=::"), solicitation(&METADATA_ADDRESS)]
    {
        add(address_table, SOLICITATION_PRIORITY + 1, &exception, "resubmit(,0)");
    }
    let advertisement = format!("icmp6,reg7=0,icmp_type=136,icmp_code=0,nd_target={proxied}");
    add(0, ADVERTISEMENT_PRIORITY, &advertisement, &format!("resubmit(,{learning_table}),NORMAL"));
}
