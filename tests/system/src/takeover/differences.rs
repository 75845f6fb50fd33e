//! Every way in which a [`Testbed`](super::site::Site) differs under the two agents.

use lab::Driver;

/// Objects that only one agent makes: `-` the Python agent, `+` ours.
pub struct Difference {
    /// The name of its row in `docs/guides/migration.md`.
    pub title: &'static str,
    drivers: &'static [Driver],
    pub lines: &'static [&'static str],
}

const NORTH: &[Driver] = &[Driver::Northbound];
const SOUTH: &[Driver] = &[Driver::Southbound];
const BOTH: &[Driver] = &[Driver::Northbound, Driver::Southbound];

/// The one difference that a takeover leaves as it is.
pub const HOST_BITS: &str = "Subnet rules";

const ALL: &[Difference] = &[
    Difference {
        title: "A route-map",
        drivers: &[Driver::Northbound, Driver::Southbound, Driver::StretchedL2],
        lines: &[
            "+ frr route-map ovn-bgp-agent-classic permit 10",
            "+ frr route-map ovn-bgp-agent-classic permit 10 > match source-vrf bgp-vrf",
            "+ frr route-map ovn-bgp-agent-classic permit 10 > call ovn-bgp-agent-precedence",
            "+ frr route-map ovn-bgp-agent-classic permit 20",
            "+ frr route-map ovn-bgp-agent-classic permit 20 > description routes that are not the agent's",
            "+ frr router bgp 64999 > address-family ipv4 unicast > import vrf route-map ovn-bgp-agent-classic",
            "+ frr router bgp 64999 > address-family ipv6 unicast > import vrf route-map ovn-bgp-agent-classic",
        ],
    },
    Difference {
        title: HOST_BITS,
        drivers: SOUTH,
        lines: &[
            "- rule 32000: from all to 10.0.0.1/24 lookup br-ex",
            "+ rule 32000: from all to 10.0.0.0/24 lookup br-ex",
        ],
    },
    Difference {
        title: "Marked proxy neighbours",
        drivers: BOTH,
        lines: &[
            "- neighbour 2001:db8:1:: dev br-ex proxy",
            "+ neighbour 2001:db8:1:: dev br-ex proxy proto 179",
        ],
    },
    Difference {
        title: "Marked proxy neighbours",
        drivers: NORTH,
        lines: &[
            "- neighbour 2001:db8:2:: dev br-ex.100 proxy",
            "+ neighbour 2001:db8:2:: dev br-ex.100 proxy proto 179",
        ],
    },
    Difference {
        title: "A proxy neighbour for IPv6 VMs",
        drivers: SOUTH,
        lines: &["+ neighbour 2001:db8:2:: dev br-ex.100 proxy proto 179"],
    },
    Difference {
        title: "Marked VLAN links",
        drivers: BOTH,
        lines: &["+ alias br-ex.100 ovn-bgp-agent"],
    },
    Difference {
        title: "Marked announcing links",
        drivers: &[Driver::Northbound, Driver::Southbound, Driver::StretchedL2],
        lines: &[
            "+ alias bgp-nic ovn-bgp-agent-underlay",
            "+ alias bgp-vrf ovn-bgp-agent-underlay",
        ],
    },
    Difference { title: "The guest filter", drivers: BOTH, lines: &["+ flow br-ex cookie=0x3e5"] },
    Difference {
        title: "Load balancers",
        drivers: BOTH,
        lines: &[
            "+ address bgp-nic inet 203.0.113.60/32",
            "+ route 203.0.113.60 dev br-ex table br-ex scope link",
            "+ rule 32000: from all to 203.0.113.60 lookup br-ex",
        ],
    },
    Difference {
        title: "Centralized floating IPs",
        drivers: NORTH,
        lines: &[
            "+ address bgp-nic inet 203.0.113.21/32",
            "+ neighbour 203.0.113.21 dev br-ex lladdr fa:16:3e:00:00:13 PERMANENT",
            "+ route 203.0.113.21 dev br-ex table br-ex scope link",
            "+ rule 32000: from all to 203.0.113.21 lookup br-ex",
        ],
    },
    Difference {
        title: "Tenant networks",
        drivers: NORTH,
        lines: &[
            "+ address bgp-nic inet 10.0.0.11/32",
            "+ address bgp-nic inet 10.0.0.12/32",
            "+ address bgp-nic inet6 fd00:1::11/128",
            "+ route 10.0.0.0/24 via 203.0.113.2 dev br-ex table br-ex",
            "+ route fd00:1::/64 via 2001:db8:1::2 dev br-ex table br-ex metric 1024 pref medium",
            "+ rule 32000: from all to 10.0.0.0/24 lookup br-ex",
            "+ rule 32000: from all to fd00:1::/64 lookup br-ex",
        ],
    },
];

pub fn of(driver: Driver) -> impl Iterator<Item = &'static Difference> {
    ALL.iter().filter(move |difference| difference.drivers.contains(&driver))
}

/// Whether this difference is still there after the manual's steps for a rollback.
pub fn outlasts_rollback(line: &str) -> bool {
    let kind = line[2..].split(' ').next();
    matches!(kind, Some("neighbour" | "alias")) || line.contains(" via ")
}
