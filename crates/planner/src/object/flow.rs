//! OpenFlow flows, in the words of `ovs-ofctl`.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use model::net::{Family, LinkName, Mac, VlanId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub bridge: LinkName,
    pub table: u8,
    pub priority: u16,
    pub cookie: u64,
    /// Whether it has a timeout.
    pub expires: bool,
    /// Private, so that it is only ever our own text or Open vSwitch's.
    pub(super) matching: Box<str>,
    actions: Box<str>,
}

/// A MAC address behind a port of the bridge.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub ofport: u16,
    pub mac: Mac,
}

const DEFAULT_PRIORITY: u16 = 32768;

/// What `dump-flows` prints in front of a match that is no part of it.
const FLAGS: [&str; 5] =
    ["send_flow_rem", "check_overlap", "reset_counts", "no_packet_counts", "no_byte_counts"];

impl Flow {
    pub const COOKIE: u64 = 999;
    /// That of the Southbound EVPN driver.
    pub const VRF_COOKIE: u64 = 998;

    /// Distinct from [`Self::COOKIE`], under which the Python agent expects only its own flows.
    pub const FILTER_COOKIE: u64 = 997;
    /// Open vSwitch adds and expires the flows of this table itself, so they are not observed.
    pub const LEARNING_TABLE: u8 = 202;
    /// The tables that have flows of the agent's.
    pub const TABLES: [u8; 3] = [0, 200, 201];

    /// `matching` and `actions` must be made of typed values, and spelled as Open vSwitch prints them.
    pub(crate) fn in_guest_filter(
        bridge: LinkName,
        table: u8,
        priority: u16,
        matching: &str,
        actions: &str,
    ) -> Self {
        let (matching, actions) = (matching.to_owned(), actions.to_owned());
        Self { table, ..Self::new(bridge, Self::FILTER_COOKIE, priority, matching, actions) }
    }

    /// `matching` and `actions` must be spelled as Open vSwitch prints them.
    fn new(
        bridge: LinkName,
        cookie: u64,
        priority: u16,
        matching: String,
        actions: String,
    ) -> Self {
        let (matching, actions) = (matching.into(), actions.into());
        Self { bridge, table: 0, priority, cookie, expires: false, matching, actions }
    }

    /// Hands what OVN sends out of a patch port to the kernel, whichever router it was meant for.
    pub fn to_kernel(bridge: LinkName, family: Family, ofport: u16, mac: Mac) -> Self {
        let matching = format!("{},in_port={ofport}", protocol(family));
        Self::new(bridge, Self::COOKIE, 900, matching, format!("mod_dl_dst:{mac},NORMAL"))
    }

    /// Hands what one router sends from one tenant subnet to its VRF's link.
    pub fn to_vrf(
        bridge: LinkName,
        from: Endpoint,
        vlan: Option<VlanId>,
        subnet: IpNet,
        to: Endpoint,
    ) -> Self {
        let protocol = protocol(Family::of(subnet.addr()));
        let tagged = vlan.map(|id| format!("dl_vlan={id},")).unwrap_or_default();
        let (ofport, router, source) = (from.ofport, from.mac, format_address_match("src", subnet));
        let matching = format!("{protocol},in_port={ofport},{tagged}dl_src={router},{source}");
        let untag = if vlan.is_some() { "strip_vlan," } else { "" };
        let actions = format!("mod_dl_dst:{},{untag}output:{}", to.mac, to.ofport);
        Self::new(bridge, Self::VRF_COOKIE, 1000, matching, actions)
    }

    /// Hands what OpenStack's OVN sends out of a patch port to the node's own OVN router.
    pub fn to_local_router(bridge: LinkName, family: Family, ofport: u16, mac: Mac) -> Self {
        Self { priority: 1000, ..Self::to_kernel(bridge, family, ofport, mac) }
    }

    /// Hands that router what comes in from the fabric for `prefix`.
    pub fn from_fabric(bridge: LinkName, uplink: u16, prefix: IpNet, to: Endpoint) -> Self {
        let matching = format!(
            "{},in_port={uplink},{}",
            protocol(Family::of(prefix.addr())),
            format_address_match("dst", prefix)
        );
        Self::new(
            bridge,
            Self::COOKIE,
            1000,
            matching,
            format!("mod_dl_dst:{},output:{}", to.mac, to.ofport),
        )
    }

    /// Keeps one of the node's own addresses out of [`Self::from_fabric`].
    pub fn spare(bridge: LinkName, uplink: u16, own: IpAddr) -> Self {
        let matching = format!(
            "{},in_port={uplink},{}",
            protocol(Family::of(own)),
            format_address_match("dst", own.into())
        );
        Self::new(bridge, Self::COOKIE, 1001, matching, "NORMAL".to_owned())
    }

    /// The router shares its MAC and address with the kernel, which would get all that is sent to
    /// those. So these give it a peer's BFD, and a copy of the answers about neighbours.
    pub fn from_peer(bridge: LinkName, uplink: u16, peer: IpAddr, router: u16) -> [Self; 2] {
        const BFD_PORT: u16 = 3784;
        let (udp, replies) = match peer {
            IpAddr::V4(_) => ("udp", format!("arp,in_port={uplink},arp_op=2")),
            IpAddr::V6(_) => ("udp6", format!("icmp6,in_port={uplink},icmp_type=136")),
        };
        let bfd = format!(
            "{udp},in_port={uplink},{},tp_dst={BFD_PORT}",
            format_address_match("src", peer.into())
        );
        [(bfd, format!("output:{router}")), (replies, format!("LOCAL,output:{router}"))]
            .map(|(matching, actions)| Self::new(bridge, Self::COOKIE, 1002, matching, actions))
    }

    /// Reads a line of `ovs-ofctl --no-stats --no-names dump-flows`.
    pub fn parse(bridge: LinkName, line: &str) -> Option<Self> {
        let (head, actions) = line.split_once("actions=").filter(|_| !line.contains('\n'))?;
        let (mut table, mut priority, mut cookie, mut expires) = (0, DEFAULT_PRIORITY, 0, false);
        let mut matching = Vec::new();
        for field in head.split([' ', ',']).filter(|field| !field.is_empty()) {
            match field.split_once('=') {
                Some(("cookie", hex)) => {
                    cookie = u64::from_str_radix(hex.strip_prefix("0x")?, 16).ok()?;
                }
                Some(("table", number)) => table = number.parse().ok()?,
                Some(("priority", number)) => priority = number.parse().ok()?,
                Some(("idle_timeout" | "hard_timeout", _)) => expires = true,
                Some(("importance", _)) => {}
                None if FLAGS.contains(&field) => {}
                _ => matching.push(field),
            }
        }
        let actions: Vec<_> = actions.trim_end().split(',').map(normalize_action).collect();
        let (matching, actions) = (matching.join(",").into(), join_address_loads(actions).into());
        Some(Self { bridge, table, priority, cookie, expires, matching, actions })
    }

    /// The line for `ovs-ofctl add-flows` that adds this flow, or replaces its actions.
    pub fn add_command(&self) -> String {
        format!("add cookie={},{} actions={}", self.cookie, self.match_key(), self.actions)
    }

    /// The line for `ovs-ofctl add-flows` that deletes this flow and no other.
    pub fn delete_command(&self) -> String {
        format!("delete_strict cookie={}/-1,{}", self.cookie, self.match_key())
    }

    /// What tells this flow from the others on its bridge.
    pub fn match_key(&self) -> String {
        format!("table={},priority={},{}", self.table, self.priority, self.matching)
    }

    pub fn is_drop(&self) -> bool {
        &*self.actions == "drop"
    }

    /// Returns whether it matches every IP packet from `source` to `destination` that enters by the
    /// port `in_port`, or `None` if that depends on another field.
    pub fn matches_packet(
        &self,
        in_port: &str,
        source: IpAddr,
        destination: IpAddr,
    ) -> Option<bool> {
        let contains = |text: &str, address: IpAddr| {
            Some(
                text.parse::<IpNet>()
                    .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
                    .ok()?
                    .contains(&address),
            )
        };
        let terms = self.matching.split(',').filter(|it| !it.is_empty()).map(|term| {
            match term.split_once('=').unwrap_or((term, "")) {
                (name @ ("ip" | "ipv6" | "arp"), _) => Some(name == protocol(Family::of(source))),
                ("in_port", port) => Some(port == in_port),
                ("nw_src" | "ipv6_src", prefix) => contains(prefix, source),
                ("nw_dst" | "ipv6_dst", prefix) => contains(prefix, destination),
                _ => None,
            }
        });
        // One term that fails decides, whatever the unknown terms mean.
        let terms: Vec<Option<bool>> = terms.collect();
        if terms.contains(&Some(false)) {
            Some(false)
        } else {
            (!terms.contains(&None)).then_some(true)
        }
    }

    pub(super) fn satisfies(&self, desired: &Self) -> bool {
        self.actions == desired.actions && !self.expires
    }
}

fn protocol(family: Family) -> &'static str {
    match family {
        Family::V4 => "ip",
        Family::V6 => "ipv6",
    }
}

/// A match on the `src` or `dst` address. Open vSwitch prints one address without its length.
pub(crate) fn format_address_match(end: &str, prefix: IpNet) -> String {
    let header = if prefix.addr().is_ipv4() { "nw" } else { "ipv6" };
    match prefix.prefix_len() == prefix.max_prefix_len() {
        true => format!("{header}_{end}={}", prefix.addr()),
        false => format!("{header}_{end}={}", prefix.trunc()),
    }
}

/// Later versions of OpenFlow print `mod_dl_dst` and `load` as `set_field`, and `strip_vlan` as
/// `pop_vlan`.
fn normalize_action(action: &str) -> String {
    match action.strip_prefix("set_field:").and_then(|rest| rest.split_once("->")) {
        Some((mac, "eth_dst")) => format!("mod_dl_dst:{mac}"),
        Some((value, "reg6")) => format!("load:{value}->NXM_NX_REG6[]"),
        Some((value, "reg7")) => format!("load:{value}->NXM_NX_REG7[]"),
        _ if action == "pop_vlan" => "strip_vlan".to_owned(),
        _ => action.to_owned(),
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "flow {} actions={} on {}", self.match_key(), self.actions, self.bridge)
    }
}

/// OpenFlow 1.0 prints the `set_field` of an IPv6 address as two 64-bit loads.
fn join_address_loads(actions: Vec<String>) -> String {
    let parse_half = |action: &str, field: &str, bits: &str| {
        let value = action.strip_prefix("load:")?.strip_suffix(&format!("->{field}[{bits}]"))?;
        u128::from_str_radix(value.trim_start_matches("0x"), 16).ok()
    };
    let mut joined: Vec<String> = Vec::new();
    for action in actions {
        let fields = [("NXM_NX_ND_TARGET", "nd_target"), ("NXM_NX_IPV6_DST", "ipv6_dst")];
        let set_field =
            fields.iter().filter(|_| action.ends_with("[64..127]")).find_map(|(field, name)| {
                let bits = parse_half(&action, field, "64..127")? << 64
                    | parse_half(joined.last()?, field, "0..63")?;
                Some(format!("set_field:{}->{name}", std::net::Ipv6Addr::from_bits(bits)))
            });
        joined.truncate(joined.len() - usize::from(set_field.is_some()));
        joined.push(set_field.unwrap_or(action));
    }
    joined.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Flow {
        Flow::parse("br-ex".parse().unwrap(), line).unwrap()
    }

    #[test]
    fn both_spellings_of_a_dumped_flow_equal_the_desired_one() {
        let mac = "aa:00:00:00:00:01".parse().unwrap();
        let desired = Flow::to_kernel("br-ex".parse().unwrap(), Family::V4, 10, mac);
        for action in ["mod_dl_dst:aa:00:00:00:00:01", "set_field:aa:00:00:00:00:01->eth_dst"] {
            for flags in ["", "reset_counts "] {
                let head = format!(" cookie=0x3e7, {flags}priority=900,ip,in_port=10");
                assert_eq!(parse(&format!("{head} actions={action},NORMAL")), desired);
            }
        }
    }

    #[test]
    fn a_flow_is_deleted_by_its_table_priority_match_and_cookie() {
        let flow = parse(" cookie=0x3e7, table=3, idle_timeout=9, priority=5,ipv6 actions=drop");
        assert!(flow.expires);
        assert_eq!(flow.delete_command(), "delete_strict cookie=999/-1,table=3,priority=5,ipv6");
        let bare = parse(" cookie=0x3e7, actions=drop");
        assert_eq!(bare.delete_command(), "delete_strict cookie=999/-1,table=0,priority=32768,");
    }
}
