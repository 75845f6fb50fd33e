//! One contender in one lab: what it is put through, and what is measured.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::cloud::Cloud;

/// A cold start is not awaited for longer.
pub const CUT_OFF: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub implementation: Implementation,
    pub kernel: Kernel,
    pub cloud: Cloud,
    /// They follow a cold start, which every trial has.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Implementation {
    Ours,
    Python,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    /// The machine's own, of which no module is asked. Ours runs in the compact layout.
    Host,
    /// One with every module, which is a guest if need be. Ours runs in the classic layout.
    Full,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Ours is stopped, cleans up and starts again, so many times.
    ColdStarts(usize),
    /// A port of each family comes up and goes down, so many times.
    Reactions(usize),
    /// So many updates about ports on other nodes.
    ForeignUpdates(usize),
    GatewayArrives,
    GatewayLeaves,
    /// The gateway arrives and leaves so many times. So do its objects, written by `ip -batch`.
    GatewayBesideFloor(usize),
    /// FRR and Open vSwitch stop following the kernel, and nothing reaches the peer any more.
    KernelAlone,
    /// The node's FRR restarts so many times.
    FrrRestarts(usize),
    /// The commands that need no daemon run so many times. It must be the last step.
    Commands(usize),
    /// Records the memory again.
    MeasureMemory,
    /// Nothing happens for so many seconds.
    Idle(u64),
    /// The agent's periodic comparison runs so many times.
    PeriodicPasses(u64),
    /// Packets are forwarded to the local ports, in rounds of so many.
    Packets(usize),
    /// The same, after a bare batch has added the classic layout's rules.
    PacketsWithRules(usize),
    /// Each [`Query`] is asked so many times.
    Queries(usize),
    /// Two more clients of the database take a snapshot, one after the other.
    Snapshot,
    /// So many more clients follow the lives of some ports.
    Followers(usize),
}

/// Where the clock stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    Kernel,
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Family {
    V4,
    V6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    Status,
    StatusAsJson,
    Explain,
    Health,
    Readiness,
    Metrics,
}

impl Query {
    pub const ALL: [Self; 6] = [
        Self::Status,
        Self::StatusAsJson,
        Self::Explain,
        Self::Health,
        Self::Readiness,
        Self::Metrics,
    ];

    pub fn title(self) -> &'static str {
        ["`status`", "`status --json`", "`explain`", "`/healthz`", "`/readyz`", "`/metrics`"]
            [self as usize]
    }
}

/// In seconds, bytes or plain numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Measure {
    ColdStart(Reach),
    /// In its place, the addresses that are still not announced at the [`CUT_OFF`].
    Unfinished,
    ColdStartCpu,
    ColdStartServerCpu,
    Memory,
    PeakMemory,
    Announce(Family, Reach),
    Withdraw(Family, Reach),
    /// From a plain monitor's hearing that a port is up, to the kernel's notification.
    AgentLatency,
    /// All that the agent spends on one port's coming up or going down.
    ReactionCpu,
    ForeignUpdateCpu,
    Arrival(Reach),
    Departure(Reach),
    FloorArrival(Reach),
    /// From FRR's having read the operator's file, to its having the agent's lines.
    Reconfigured,
    /// On a converged node.
    EmptyPlan,
    /// On a bare one.
    FullPlan,
    OfflinePlan,
    /// Of a backup.
    Audit,
    BackupBytes,
    Check,
    Cleanup,
    /// Per second.
    IdleCpu,
    /// Per second.
    IdleWakeUps,
    /// Per second. Threads count too.
    IdleProcesses,
    PeriodicCpu,
    PeriodicProcesses,
    /// To ten of the addresses.
    Packet,
    /// To all of them in turn.
    ScatteredPacket,
    PacketWithRules,
    Query(Query),
    SnapshotBytes,
    SnapshotServerCpu,
    /// For a further client, with no transaction in between.
    SameSnapshotServerCpu,
    /// Per client and transaction.
    UpdateBytes,
    /// Per client and transaction.
    UpdateServerCpu,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Samples(Vec<(Measure, f64)>);

impl Samples {
    pub fn add(&mut self, measure: Measure, value: f64) {
        self.0.push((measure, value));
    }

    pub fn forget(&mut self, measure: Measure) {
        self.0.retain(|(other, _)| *other != measure);
    }

    pub fn medians(self) -> Figures {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (measure, value) in self.0 {
            lists.entry(measure).or_default().push(value);
        }
        let median = |(measure, mut values): (Measure, Vec<f64>)| {
            values.sort_by(f64::total_cmp);
            (measure, values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
        };
        Figures(lists.into_iter().map(median).collect())
    }
}

/// The median of each measure of a trial.
pub struct Figures(pub BTreeMap<Measure, f64>);

impl Figures {
    pub fn get(&self, measure: Measure) -> Option<f64> {
        self.0.get(&measure).copied()
    }

    pub fn of(&self, measure: Measure) -> Result<f64> {
        self.get(measure).with_context(|| format!("{measure:?} was not measured"))
    }
}
