//! What an agent has put on a node, found by comparing snapshots, so that faults know no layout.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use lab::{Node, NodeState};

/// A node's state, less what FRR learns, and the link-local addresses, which differ on a new link.
///
/// Rules get their family and a count, because two can read the same. They lose their protocol,
/// which has no effect.
pub fn snapshot(node: &Node) -> Result<NodeState> {
    let mut state = node.state()?;
    state.lines.retain(|line| {
        !line.starts_with("rule ")
            && !line.contains(" inet6 fe80:")
            && !line.contains(" proto bgp ")
            && !line.contains(" proto zebra")
    });
    for family in ["-4", "-6"] {
        for rule in node.run(&["ip", family, "rule"])?.lines() {
            let rule = rule.replacen(":\t", " ", 1).replace(" proto static", "");
            let mut line = format!("rule {family} {}", rule.trim_end());
            while !state.lines.insert(line.clone()) {
                line += " again";
            }
        }
    }
    Ok(state)
}

/// One object of the kernel, as a line of a snapshot shows it.
#[derive(Clone)]
pub struct Piece {
    pub kind: String,
    pub text: String,
}

impl Piece {
    fn parse(line: &str) -> Option<Self> {
        let (kind, text) = line.split_once(' ')?;
        let is_ours = match kind {
            "link" | "address" | "route" | "neighbour" => true,
            "rule" => !text.contains("l3mdev"),
            "sysctl" => text.contains("/proxy_"),
            _ => false,
        };
        is_ours.then(|| Self { kind: kind.to_owned(), text: text.replace(" linkdown", "") })
    }

    /// Of a link, its name; of an address, its link's.
    pub fn link(&self) -> &str {
        self.text.split([' ', '@', ':']).next().unwrap_or_default()
    }

    fn is_ipv6(&self) -> bool {
        ["-6 ", "ipv6/", "::", " pref "].iter().any(|sign| self.text.contains(sign))
    }

    /// All else serves to announce.
    pub fn leads_to_bridge(&self) -> bool {
        self.text.contains(NodeObjects::BRIDGE)
    }

    /// What it has in common with the objects that do the same job for other addresses.
    pub fn role(&self) -> String {
        let family = if self.is_ipv6() { "IPv6" } else { "IPv4" };
        match self.kind.as_str() {
            "link" => format!("the link {}", self.link()),
            _ if !self.leads_to_bridge() => format!("an {family} announcement"),
            "route" if self.text.starts_with("default") => format!("an {family} default route"),
            "neighbour" if self.text.contains(" proxy") => format!("an {family} proxy entry"),
            kind => format!("an {family} {kind}"),
        }
    }

    /// The command that does `verb` to it: `add`, `replace` or `delete`.
    pub fn command(&self, verb: &str) -> String {
        let (text, family) = (&self.text, if self.is_ipv6() { "-6" } else { "-4" });
        let words: Vec<&str> = text.split(' ').collect();
        match (self.kind.as_str(), words.as_slice()) {
            ("link", _) => format!("ip link {verb} {}", self.link()),
            ("address", [link, _, cidr, ..]) => format!("ip address {verb} {cidr} dev {link}"),
            ("rule", [_, rest @ ..]) => {
                format!("ip {family} rule {verb} priority {}", rest.join(" "))
            }
            ("neighbour", [address, _, link, "proxy", ..]) => {
                format!("ip neighbour {verb} proxy {address} dev {link}")
            }
            ("neighbour", [address, _, link, _, mac, ..]) => {
                format!("ip neighbour {verb} {address} dev {link} lladdr {mac}")
            }
            ("sysctl", _) => {
                let (on, path) = (u8::from(verb != "delete"), text.trim_end_matches(":1"));
                format!("echo {on} >/proc/sys/net/{path}")
            }
            (kind, _) => format!("ip {family} {kind} {verb} {text}"),
        }
    }

    pub fn with(&self, old: &str, new: &str) -> Self {
        Self { kind: self.kind.clone(), text: self.text.replace(old, new) }
    }
}

pub struct NodeObjects {
    /// The whole node.
    pub state: NodeState,
    /// An IPv4 and an IPv6 address that it announces.
    pub addresses: [String; 2],
    added: Vec<String>,
}

impl NodeObjects {
    pub const BRIDGE: &str = "br-ex";

    /// `bare` is a snapshot from before any agent ran.
    pub fn of(node: &Node, bare: &NodeState, addresses: [&str; 2]) -> Result<Self> {
        let state = snapshot(node)?;
        let added = state.lines.difference(&bare.lines).cloned().collect();
        Ok(Self { state, addresses: addresses.map(String::from), added })
    }

    /// The same, less some of the lines that are the agent's doing.
    pub fn without(&self, unwanted: fn(&str) -> bool) -> Self {
        let added = self.added.iter().filter(|line| !unwanted(line)).cloned().collect();
        Self { state: self.state.clone(), addresses: self.addresses.clone(), added }
    }

    /// The lines of a snapshot that are the agent's doing.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        self.added.iter()
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let pieces = self.added.iter().filter_map(|line| Piece::parse(line));
        // Open vSwitch's links differ only by their flags, or have come with a guest or a tunnel.
        let is_switchs = |link: &str| {
            link == Self::BRIDGE || link.starts_with("tap") || link.starts_with("genev")
        };
        pieces.filter(move |piece| piece.kind != "link" || !is_switchs(piece.link()))
    }

    pub fn one_per_role(&self) -> BTreeMap<String, Piece> {
        self.pieces().map(|piece| (piece.role(), piece)).collect()
    }

    pub fn with_role(&self, role: &str) -> Result<Piece> {
        self.one_per_role().remove(role).with_context(|| format!("the node lacks {role}"))
    }

    /// The lines that were added to FRR, each after the lines that enclose it.
    pub fn frr_lines(&self) -> impl Iterator<Item = Vec<&str>> {
        let lines = self.added.iter().filter_map(|line| line.strip_prefix("frr "));
        lines.map(|line| line.split(" > ").collect())
    }
}
