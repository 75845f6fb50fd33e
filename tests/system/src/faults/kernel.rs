//! What administrators and other network managers do to the kernel.

use super::{Fault, NodeObjects, Piece};

const BRIDGE: &str = NodeObjects::BRIDGE;

/// Addresses that no test gives to a port.
pub const STALE: [&str; 2] = ["203.0.113.254", "2001:db8:1::fffe"];

pub fn faults(node_objects: &NodeObjects) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (role, piece) in node_objects.one_per_role() {
        let mut damage = vec![Fault::script(format!("{role} is deleted"), piece.command("delete"))];
        damage.extend(alterations(&role, &piece));
        faults.extend(damage.into_iter().map(|fault| fault.withdrawing(!piece.leads_to_bridge())));
    }
    let flap = format!("ip link set {BRIDGE} down; ip link set {BRIDGE} up");
    let rules = node_objects.pieces().filter(|piece| piece.kind == "rule");
    faults.extend([
        Fault::script("the bridge is set down", format!("ip link set {BRIDGE} down")).sweeping(),
        Fault::script("the bridge flaps", flap).sweeping(),
        Fault::script("all rules are deleted", script(rules, "delete")),
        stale_announcement(node_objects),
    ]);
    faults
}

fn alterations(role: &str, piece: &Piece) -> Vec<Fault> {
    let fault = |what: &str, script: String| Fault::script(format!("{role} {what}"), script);
    match piece.kind.as_str() {
        "link" => {
            let link = piece.link();
            let mut faults = vec![fault("is set down", format!("ip link set {link} down"))];
            if piece.text.contains(" master ") {
                faults.push(fault("leaves its master", format!("ip link set {link} nomaster")));
            }
            if let Some((parent, tag)) = link.split_once('.') {
                // On a busy machine the agent may make its own first.
                let swap = format!(
                    "printf '%s\\n' 'link delete {link}' 'link add {link} link {parent} type vlan id {tag}' \
                     | ip -force -batch - || ip link show {link}"
                );
                faults.push(fault("is made anew by somebody else", swap));
            }
            faults
        }
        _ if role == "an IPv4 route" => {
            let elsewhere = piece.with(&format!("dev {}", device(piece)), "dev eth0");
            vec![fault("points elsewhere", elsewhere.command("replace"))]
        }
        _ if role == "an IPv4 rule" => {
            vec![fault("is doubled", format!("{} protocol static", piece.command("add")))]
        }
        _ if role == "an IPv4 neighbour" => vec![
            fault("gets another MAC", piece.with("fa:16", "02:16").command("replace")),
            fault("stops being permanent", format!("{} nud stale", piece.command("replace"))),
        ],
        _ => Vec::new(),
    }
}

fn device(route: &Piece) -> &str {
    route.text.split(' ').skip_while(|word| *word != "dev").nth(1).unwrap_or_default()
}

/// All that an announced address has, copied for one that no port has. Not its neighbour: once the
/// agent has removed the route, nothing would show whose that is.
pub fn stale_announcement(node_objects: &NodeObjects) -> Fault {
    let mut copies = Vec::new();
    for (address, stale) in node_objects.addresses.iter().zip(STALE) {
        let is_its = |piece: &Piece| piece.text.split([' ', '/']).any(|word| word == address);
        let pieces = node_objects.pieces().filter(is_its).filter(|piece| piece.kind != "neighbour");
        copies.extend(pieces.map(|piece| piece.with(address, stale)));
    }
    Fault::script("a stale announcement is planted", script(copies, "add")).withdrawing(true)
}

fn script(pieces: impl IntoIterator<Item = Piece>, verb: &str) -> String {
    pieces.into_iter().map(|piece| piece.command(verb) + "\n").collect()
}
