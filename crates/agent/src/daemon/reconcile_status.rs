//! The results of the last reconciles, for `status` and the metrics.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use model::{advertisement::Announcement, problem::Problem};
use planner::{
    desired::BlockReason,
    object::{Change, Object},
    ownership::Ownership,
};
use prometheus_client::metrics::histogram::Histogram;

use super::host::Results;
use crate::control::responses::Counters;

/// How long we go on looking whether FRR has followed a withdrawal, since it was last seen not to.
const WITHDRAWAL_RETENTION: Duration = Duration::from_secs(600);
const REACTION_SECONDS: [f64; 11] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

#[derive(Default)]
pub struct ReconcileStatus {
    /// It may also list what has since been made, or is no longer desired.
    pub blocked: BTreeMap<Announcement, Arc<BlockReason>>,
    /// The objects that could not be changed, each with its error.
    pub failures: BTreeMap<Object, Problem>,
    /// Why the last reconcile did not end, if it did not.
    pub last_error: Option<Problem>,
    /// FRR's table does not show which of a node's prefixes are ours, so we recall those that were.
    withdrawn: BTreeMap<Announcement, Instant>,
    pub totals: Totals,
}

#[derive(Clone)]
pub struct Totals {
    /// By [scope](super::reconciler::ReconcileScope).
    pub reconciles: [u64; 3],
    pub counters: Counters,
    pub reactions: Histogram,
}

impl Default for Totals {
    fn default() -> Self {
        let reactions = Histogram::new(REACTION_SECONDS);
        Self { reconciles: [0; 3], counters: Counters::default(), reactions }
    }
}

impl ReconcileStatus {
    pub fn record_results(&mut self, results: Results, whole: bool, ownership: &Ownership) {
        let Results { applied, failures, outcome } = results;
        self.totals.counters.changes += applied.len() as u64;
        self.totals.counters.change_failures += failures.len() as u64;
        if whole {
            (self.blocked, self.failures, self.last_error) = Default::default();
            self.withdrawn.retain(|_, seen| seen.elapsed() < WITHDRAWAL_RETENTION);
        }
        self.blocked.extend(outcome.blocked);
        self.failures
            .extend(failures.iter().map(|it| (it.change.object().clone(), it.to_problem())));
        let removed = applied.iter().filter(|change| matches!(change, Change::Remove(_)));
        self.record_withdrawals(
            removed.filter_map(|change| ownership.announcement(change.object())),
        );
    }

    pub fn record_withdrawals(&mut self, withdrawn: impl IntoIterator<Item = Announcement>) {
        let now = Instant::now();
        self.withdrawn.extend(withdrawn.into_iter().map(|announcement| (announcement, now)));
    }

    pub fn withdrawn(&self) -> impl Iterator<Item = Announcement> {
        self.withdrawn.keys().copied()
    }

    /// A failure says more than the block reason that it left.
    pub fn describe(&self, block_reason: &BlockReason) -> String {
        let failure = match block_reason {
            BlockReason::Failed(object) => self.failures.get(object).cloned(),
            _ => None,
        };
        failure.unwrap_or_else(|| block_reason.to_problem()).to_string()
    }
}
