//! What happens to the links of a VNI, and the operator's own EVPN beside them.

use anyhow::Result;
use lab::Node;

use super::Fault;

/// Links that are named nearly or exactly as ours would be.
pub const OPERATORS: &str = "
    ip link add vrf-77 up type vrf table 7700
    ip link add br-77 up master vrf-77 type bridge
    ip link add vxlan-77 up master br-77 type vxlan id 7700 local 198.19.241.2 dstport 4789 nolearning
    ip link add br-78 up type bridge
    ip link add vrf-blue up type vrf table 79
    ip link add lo-79 up master vrf-blue type dummy
    ip address add 192.0.2.79/32 dev lo-79
    ip route add 192.0.2.77 dev br-77 table 7700
    ip rule add priority 2000 iif vrf-77 unreachable";

/// Whether a line of a snapshot names a VRF other than the underlay's, or one of its links.
pub fn is_in_a_vni(line: &str) -> bool {
    line.replace("bgp-vrf", "").contains("vrf") || line.contains("br-1")
}

/// `verbs` are `delete`, or what `ip link set` takes.
pub fn link_faults(links: &[&str], verbs: &[&str]) -> Vec<Fault> {
    let fault = |link: &str, verb: &str| {
        let command = match verb {
            "delete" => format!("ip link delete {link}"),
            _ => format!("ip link set {link} {verb}"),
        };
        // A gateway may just have left the node, and its VNI with it.
        Fault::script(&command, format!("{command} || ! ip link show {link}")).withdrawing(true)
    };
    links.iter().flat_map(|link| verbs.iter().map(|verb| fault(link, verb))).collect()
}

/// For each link that the node has for EVPN at this moment.
pub fn damage(node: &Node) -> Result<Vec<Fault>> {
    let state = node.state()?;
    let ours = state
        .lines
        .iter()
        .filter_map(|line| line.strip_prefix("alias ")?.strip_suffix(" ovn-bgp-agent"));
    // Open vSwitch makes its internal links and has the outer ends for ports, so those are spared.
    let (spared, plain): (Vec<_>, Vec<_>) = ours
        .filter(|link| !link.contains('.'))
        .partition(|link| link.contains("ovs") || link.starts_with("vlan-"));
    let mut faults = link_faults(&plain, &["delete", "down", "nomaster"]);
    faults.extend(link_faults(&spared, &["down"]));
    let removal = |port| {
        Fault::script(
            format!("the port {port} is deleted"),
            format!("ovs-vsctl --if-exists del-port {port}"),
        )
    };
    faults.extend(spared.iter().map(removal));
    Ok(faults)
}
