//! A snapshot of a node, as the operator's own tools print it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use crate::Node;

/// Each kind of object, and a script that prints it without counters, lifetimes or link indexes.
const KINDS: [(&str, &str); 8] = [
    ("link", r"ip -o link | sed -E 's/^[0-9]+: //; s/ (mtu [0-9]+|qdisc [^ ]+)//g; s/ state .*//'"),
    ("alias", r"ip -o link | sed -nE 's/^[0-9]+: ([^:@]+).* alias /\1 /p'"),
    ("address", "ip -o address | cut -d' ' -f2- | sed 's/ scope.*//'"),
    ("rule", "ip -4 rule; ip -6 rule"),
    ("route", "ip -o route show table all | sed -E '/ proto kernel /d; s/ nhid [0-9]+//'"),
    ("neighbour", "ip neighbour show nud permanent; ip neighbour show proxy"),
    (
        "sysctl",
        "cd /proc/sys/net; grep -H 1 ipv4/conf/*/proxy_arp ipv6/conf/*/proxy_ndp ipv?/conf/*/forwarding || [ $? = 1 ]",
    ),
    ("table", "grep -v '^#' /etc/iproute2/rt_tables"),
];

/// One line per object, starting with its kind: `link`, `alias`, `address`, `rule`, `route`,
/// `neighbour`, `sysctl`, `table`, `flow` or `frr`. An FRR line carries those that enclose it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeState {
    pub lines: BTreeSet<String>,
}

impl NodeState {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        let mut lines = BTreeSet::new();
        let mut add = |kind: &str, text: &str| {
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
            lines.extend(text.lines().map(|line| format!("{kind} {}", words(line))));
        };
        for (kind, script) in KINDS {
            add(
                kind,
                &node.sh(script)?.lines().map(|it| remove_takeover(it) + "\n").collect::<String>(),
            );
        }
        for bridge in node.provider_bridges() {
            add(&format!("flow {bridge}"), &flows(node, bridge)?);
        }
        add("frr", &flatten(&node.frr.running_config()?));
        Ok(Self { lines })
    }

    /// The lines that contain `text`.
    pub fn matching(&self, text: &str) -> Vec<&str> {
        self.lines.iter().map(String::as_str).filter(|line| line.contains(text)).collect()
    }

    /// Leaves out the flows that follow the node's addresses and servers, foreign ones included.
    pub fn without_guest_filter(mut self) -> Self {
        self.lines.retain(|line| !line.contains(" cookie=0x3e5,"));
        self
    }

    /// What went (`-`) and what came (`+`) since `before`.
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let went = before.lines.difference(&self.lines).map(|line| format!("- {line}"));
        went.chain(self.lines.difference(&before.lines).map(|line| format!("+ {line}"))).collect()
    }

    pub fn ensure_same_as(&self, before: &Self) -> Result<()> {
        ensure!(self == before, "the node differs:\n{}", self.changes_since(before).join("\n"));
        Ok(())
    }
}

/// A takeover's metric is a time, so the line gets the metric that it has afterwards.
fn remove_takeover(line: &str) -> String {
    let metric = line.split(" metric ").nth(1).and_then(|it| it.split(' ').next()?.parse().ok());
    let Some(metric @ 8_000_001..=16_000_000_u32) = metric else { return line.to_owned() };
    let usual = match (line.contains("proto 179"), line.contains(" pref ")) {
        (true, _) => " metric 179",
        (false, true) => " metric 1024",
        (false, false) => "",
    };
    line.replace(&format!(" metric {metric}"), usual)
}

/// With ports by name. `--names` would not do: it cuts them short, and gives up on two that begin alike.
fn flows(node: &Node, bridge: &str) -> Result<String> {
    let listed = node.sh(&format!(
        "ovs-vsctl --bare --format=csv list-ifaces {bridge} -- --columns=ofport,name list Interface"
    ))?;
    let names: BTreeMap<_, _> = listed
        .lines()
        .filter_map(|line| line.split_once(','))
        .filter(|(_, name)| listed.lines().any(|member| member == *name))
        .collect();
    let named = |field: &str| {
        let term = field.trim_end_matches([',', ' ', '\n']);
        let number = term.split_once("in_port=").or(term.split_once("output:"))?.1;
        Some(field.replace(number, names.get(number)?))
    };
    let flows = node.run(&["ovs-ofctl", "--no-stats", "--no-names", "dump-flows", bridge])?;
    // The switch itself adds and expires the flows of this table.
    let flows: String =
        flows.split_inclusive('\n').filter(|line| !line.contains(" table=202,")).collect();
    let fields = flows.split_inclusive([',', ' ', '\n']);
    Ok(fields.map(|field| named(field).unwrap_or(field.into())).collect())
}

/// FRR nests by one space a level.
fn flatten(config: &str) -> String {
    let mut path = Vec::new();
    let mut flat = String::new();
    for line in config.lines() {
        let command = line.trim_start();
        if !(command.is_empty() || command.starts_with('!') || command.starts_with("exit")) {
            path.truncate(line.len() - command.len());
            path.push(command);
            flat += &(path.join(" > ") + "\n");
        }
    }
    flat
}
