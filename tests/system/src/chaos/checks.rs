//! What must hold at each quiet moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use lab::{Node, wait_until};

use super::method::Method;
use super::model::Entry;
use crate::faults::{NodeObjects, evpn, kernel::STALE, snapshot};

/// Each is as near to an object of the agent's as it can be.
const FOREIGN: &str = "
    ip link add mine up type dummy
    ip address add 192.0.2.210/32 dev mine
    ip -6 rule add priority 32000 to 2001:db8:9::1 lookup 251
    ip route add 192.0.2.232 dev mine table 251";

/// For the methods that give the bridge a table.
const FOREIGN_IN_TABLE: &str = "
    ip rule add priority 31000 to 192.0.2.220 lookup br-ex
    ip rule add priority 32000 from 192.0.2.221 to 192.0.2.222 lookup br-ex
    ip route add blackhole 192.0.2.230 table br-ex protocol static";
const FOREIGN_ON_BRIDGE_IN_TABLE: &str = "
    ip route replace 192.0.2.231 dev br-ex table br-ex protocol static";

/// Some faults take these away themselves.
const FOREIGN_ON_BRIDGE: &str = "
    ip address replace 192.0.2.200/32 dev br-ex
    ip neighbour replace 192.0.2.240 lladdr 02:00:00:00:99:01 dev br-ex nud permanent
    ip neighbour replace proxy 2001:db8:9::2 dev br-ex
    ovs-ofctl add-flow br-ex cookie=1000,priority=900,ip,nw_src=192.0.2.250,actions=NORMAL";

/// What the allocator may add while the cloud's size wanders within its limits.
const MEMORY_SLACK_KIB: u64 = 512;

/// What is known of one node over the whole run.
pub struct Watch {
    /// That of its anchors.
    pub node_objects: NodeObjects,
    /// Whether a fault has taken the foreign objects off the bridge since the last check.
    pub swept: bool,
    foreign: BTreeSet<String>,
    foreign_on_bridge: BTreeSet<String>,
    /// What plants those.
    script_for_bridge: String,
    /// Every address that has been announced anywhere.
    known: BTreeSet<String>,
    descriptors: usize,
    /// For each agent that has run, its anonymous memory in KiB at each check.
    memory: BTreeMap<i32, Vec<u64>>,
}

impl Watch {
    pub fn begin(node: &Node, node_objects: NodeObjects, method: Method) -> Result<Self> {
        let (mut script, mut script_for_bridge) =
            (FOREIGN.to_owned(), FOREIGN_ON_BRIDGE.to_owned());
        if matches!(method, Method::Underlay | Method::Dynamic) {
            script += FOREIGN_IN_TABLE;
            script_for_bridge += FOREIGN_ON_BRIDGE_IN_TABLE;
        }
        if method.is_evpn() {
            script += evpn::OPERATORS;
        }
        // The least of a few, because a child process that is running adds some.
        let counts: Result<Vec<_>> =
            (0..5).map(|_| snapshot(node).and(descriptors(node))).collect();
        Ok(Self {
            foreign: plant(node, &script)?,
            foreign_on_bridge: plant(node, &script_for_bridge)?,
            script_for_bridge,
            known: STALE.map(String::from).into(),
            descriptors: counts?.into_iter().min().unwrap_or_default(),
            memory: BTreeMap::new(),
            swept: false,
            node_objects,
        })
    }

    pub fn check(&mut self, node: &Node, truth: &[Entry]) -> Result<()> {
        self.known.extend(truth.iter().map(|entry| entry.address.clone()));
        let here = truth.iter().filter(|entry| entry.node.name == node.name);
        let here: BTreeSet<&str> = here.map(|entry| entry.address.as_str()).collect();
        let is_stray = |word: &str| self.known.contains(word) && !here.contains(word);
        let lines = wait_until(|| {
            let lines = snapshot(node)?.lines;
            let missing: Vec<_> =
                self.node_objects.lines().filter(|it| !lines.contains(*it)).collect();
            ensure!(missing.is_empty(), "not repaired: {missing:#?}");
            let left: Vec<_> =
                lines.iter().filter(|it| it.split([' ', '/']).any(is_stray)).collect();
            ensure!(left.is_empty(), "left behind: {left:#?}");
            Ok(lines)
        })?;
        let foreign =
            self.foreign.iter().chain(self.foreign_on_bridge.iter().filter(|_| !self.swept));
        let gone: Vec<_> = foreign.filter(|line| !lines.contains(*line)).collect();
        ensure!(gone.is_empty(), "foreign objects are gone: {gone:#?}");
        if std::mem::take(&mut self.swept) {
            node.sh(&self.script_for_bridge)?;
        }

        wait_until(|| {
            let (was, now) = (self.descriptors, descriptors(node)?);
            ensure!(now <= was, "the agent's descriptors have grown from {was} to {now}");
            Ok(())
        })?;
        self.memory.entry(node.agent.pid()?.as_raw()).or_default().push(memory_kib(node)?);
        Ok(())
    }

    /// Compares the two halves of each agent's life, and describes the longest.
    pub fn ensure_flat(&self) -> Result<String> {
        let peaks = |samples: &[u64]| {
            let (early, late) = samples.split_at(samples.len() / 2);
            early.iter().max().copied().zip(late.iter().max().copied())
        };
        for (early, late) in self.memory.values().filter_map(|samples| peaks(samples)) {
            ensure!(
                late <= early + MEMORY_SLACK_KIB,
                "memory has grown from {early} to {late} KiB"
            );
        }
        let longest = self.memory.values().max_by_key(|it| it.len()).context("no round was run")?;
        let (early, late) = peaks(longest).unwrap_or((longest[0], longest[0]));
        let (rounds, descriptors) = (longest.len(), self.descriptors);
        Ok(format!("{descriptors} descriptors; {early} KiB, then {late} KiB, over {rounds} rounds"))
    }
}

/// Returns the lines by which a snapshot shows the new objects.
fn plant(node: &Node, script: &str) -> Result<BTreeSet<String>> {
    let before = snapshot(node)?.lines;
    node.sh(script)?;
    let planted = &snapshot(node)?.lines - &before;
    ensure!(planted.len() >= script.trim().lines().count(), "the node shows only {planted:#?}");
    Ok(planted)
}

fn descriptors(node: &Node) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{}/fd", node.agent.pid()?))?.count())
}

fn memory_kib(node: &Node) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", node.agent.pid()?))?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line.context("the kernel does not tell RssAnon")?.trim_end_matches("kB").trim().parse()?)
}

/// The packets have just passed, so the health checks must agree. A floating IP whose guest the
/// model has stopped does not answer, and is the only problem that may remain.
pub fn expect_healthy(node: &Node) -> Result<()> {
    lab::wait_until(|| {
        let status = node.get_status()?;
        let mut problems = status["problem_details"].as_array().into_iter().flatten();
        let has_false_alarm = problems.any(|it| it["code"] != "floating_ip_port_down");
        ensure!(
            status["ready"] == true && status["demoted"] == false && !has_false_alarm,
            "packets pass, but: {}",
            status["problems"]
        );
        Ok(())
    })
}
