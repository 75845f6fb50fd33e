//! One reconcile, from the databases to the node, and what is said and kept of it.

use std::{
    cell::OnceCell,
    collections::BTreeSet,
    io,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use config::Config;
use dataplane::Failure;
use model::{
    exposure::{Exposures, Skip},
    net::LinkName,
    problem::Problem,
    settings::Layouts,
};
use planner::{Plan, delta::Delta, object::Object, repair::HeldMetrics};
use speaker::{BgpSpeaker, SpeakerConfig, SpeakerStatus};

use super::{
    host::{Host, Results},
    process::Watchdog,
    reconcile_status::ReconcileStatus,
    report,
    report::{ActiveConditions, ChangeLogger},
};
use crate::health::view::NodeView;

/// What a reconcile reads again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReconcileScope {
    /// Only the exposures.
    Incremental,
    /// Also the ownership and the chassis, from the cached kernel state.
    Full,
    /// Also the kernel.
    Resync,
}

pub struct Reconciler {
    pub host: Host,
    /// The proxy entries that the node held after the last reconcile.
    pub proxies: Vec<Object>,
    pub speaker: Box<dyn BgpSpeaker>,
    pub last_status: ReconcileStatus,
    /// Stale links that wait for FRR to release them.
    stale_links: BTreeSet<LinkName>,
    /// When the last connection to OVN's database began whose rows a reconcile has applied.
    applied_connection: Option<Instant>,
    view: OnceCell<Arc<NodeView>>,
    speaker_interval: Duration,
    watchdog: Watchdog,
    skips: ActiveConditions,
    undecided_networks: ActiveConditions,
    problems: ActiveConditions,
    waits: ActiveConditions,
}

fn get_unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Reconciler {
    pub fn new(
        config: &Config,
        host: Host,
        speaker: Box<dyn BgpSpeaker>,
        watchdog: Watchdog,
    ) -> Self {
        Self {
            host,
            proxies: Vec::new(),
            speaker,
            last_status: ReconcileStatus::default(),
            stale_links: BTreeSet::new(),
            applied_connection: None,
            view: OnceCell::new(),
            speaker_interval: config.frr_reconcile_interval,
            watchdog,
            skips: ActiveConditions::default(),
            undecided_networks: ActiveConditions::default(),
            problems: ActiveConditions::default(),
            waits: ActiveConditions::default(),
        }
    }

    /// It takes effect with the next full reconcile.
    pub fn reconfigure(&mut self, config: &Config) {
        self.host.planner.settings = config.settings.clone();
        self.speaker_interval = config.frr_reconcile_interval;
    }

    /// All that has been warned of and still holds.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().chain(self.skips.iter())
    }

    /// Returns since when the node has not been known to follow OVN's rows, or `None` while it does.
    /// A connection alone is not enough: the stale routes must have been withdrawn first.
    pub fn get_stale_time(&self) -> Option<Instant> {
        let status = self.host.databases.get_cloud_status();
        let is_applied = status.remote.is_some() && self.applied_connection == Some(status.since);
        (!is_applied).then_some(status.since)
    }

    /// Records what FRR now holds, and returns whether that calls for a reconcile.
    pub fn process_speaker_status(&mut self) -> bool {
        if !self.host.node.is_observed() {
            return false;
        }
        let speaker_status = self.speaker.get_status();
        let planner = &mut self.host.planner;
        let has_new_addresses = planner.control_plane.bgp != speaker_status.bgp_addresses;
        planner.control_plane.bgp.clone_from(&speaker_status.bgp_addresses);
        let SpeakerStatus { is_underlay_configured, handed_over, .. } = speaker_status;
        let (migration, new) = (&mut planner.layout_migration, planner.settings.bgp.layout);
        let before = migration.layouts();
        let has_advanced =
            migration.advance(&planner.ownership, is_underlay_configured, handed_over);
        match (before, migration.layouts()) {
            (Layouts::One(old), Layouts::Both) if old != new => {
                tracing::info!("changing the kernel layout from {old} to {new}")
            }
            (Layouts::Both, Layouts::One(_)) => tracing::info!(
                "the speaker has every prefix from the {new} layout, so the old one is removed"
            ),
            _ => {}
        }
        has_advanced || has_new_addresses || !self.stale_links.is_disjoint(&speaker_status.unused)
    }

    /// Makes the kernel notify the speaker again of `announcements`. A resync must follow, which makes
    /// up for a failure and for the routes that go with a link's last address.
    pub fn repair_routes(&mut self, announcements: &HeldMetrics) {
        let Host { planner, node, .. } = &mut self.host;
        let changes = planner::repair::list_repair_changes(
            announcements,
            planner.get_context(node.observed()),
        );
        self.last_status.totals.counters.rewritten_routes += announcements.len() as u64;
        if let Err(error) = node.apply_changes(&changes, &mut Vec::new()) {
            tracing::warn!("cannot rewrite routes: {error}");
        }
    }

    /// Returns the input of the health checks, which is copied at most once for each reconcile.
    pub fn get_view(&self) -> Arc<NodeView> {
        let Host { planner, node, .. } = &self.host;
        Arc::clone(self.view.get_or_init(|| {
            Arc::new(NodeView::new(
                planner,
                node.observed(),
                planner.advertisements.keys().copied().collect(),
                &[],
            ))
        }))
    }

    /// Applies the node's preference and ends the takeovers that are over. Returns false if a change
    /// failed, and then a resync must follow.
    pub fn update_precedences(&mut self) -> bool {
        self.host.precedence.now = get_unix_time();
        let result = self.host.rewrite_precedences(|| self.watchdog.progress());
        self.update_speaker_config();
        match &result {
            Ok(failures) => {
                report::log_warnings(self.problems.extend(failures.iter().map(Failure::to_problem)))
            }
            Err(error) => tracing::warn!("cannot change the precedence of routes: {error}"),
        }
        result.is_ok_and(|it| it.is_empty())
    }

    fn update_speaker_config(&self) {
        let Host { planner, node, .. } = &self.host;
        if !node.is_observed() {
            return;
        }
        self.speaker.set_config(SpeakerConfig {
            routing: planner.build_routing_config(self.host.precedence.preference),
            awaits_handover: planner.exposures.is_some()
                && planner.layout_migration.layouts() == Layouts::Both,
            interval: self.speaker_interval,
        });
    }

    /// Returns false if a change failed or is blocked. Then, and after an error, a resync must follow.
    pub fn reconcile(&mut self, scope: ReconcileScope, repairing: bool) -> io::Result<bool> {
        let scope = if self.host.node.is_observed() { scope } else { ReconcileScope::Resync };
        self.view.take();
        let connection = self.host.databases.get_cloud_status();
        self.last_status.totals.reconciles[scope as usize] += 1;
        let updated = self.host.databases.take_update_time();
        if scope == ReconcileScope::Resync {
            self.host.node.observe()?;
        }
        if scope >= ReconcileScope::Full {
            self.host.update_ownership();
            // Nothing tells us when somebody starts to use a table that was free at the last dump.
            let Host { planner, node, .. } = &mut self.host;
            if scope != ReconcileScope::Resync
                && planner.ownership.has_new_bridge_table(node.observed())
            {
                node.observe()?;
                self.host.update_ownership();
            }
            self.process_speaker_status();
            self.host.identify_chassis();
        }
        let before = self.host.planner.exposures.clone();
        let current = self.host.expose();
        let applied_connection = current.as_ref().and(connection.remote).map(|_| connection.since);
        let applied_connection = applied_connection.or(self.applied_connection);
        let after = current.or_else(|| before.clone());
        let both =
            before.as_ref().zip(after.as_ref()).filter(|_| scope == ReconcileScope::Incremental);
        let delta = both.and_then(|(before, after)| Delta::between(before, after));
        // Nothing tells us when somebody starts to use the table that a new VNI needs.
        let is_new = |vni| before.as_ref().is_none_or(|before| !before.vnis.contains_key(vni));
        if scope != ReconcileScope::Resync
            && after.iter().flat_map(|after| after.vnis.keys()).any(is_new)
        {
            self.host.node.observe()?;
        }
        self.host.planner.exposures = after.clone();
        self.host.precedence.now = get_unix_time();
        after.iter().for_each(|it| self.host.precedence.record_exposures(before.as_ref(), it));
        self.report_skips(before.as_deref());

        let results = match &delta {
            Some(delta) if delta.is_empty() => {
                self.host.precedence.record_outcome(&Default::default(), false);
                self.applied_connection = applied_connection;
                return Ok(true);
            }
            Some(delta) => {
                let plan =
                    Plan::part(delta, self.host.planner.get_context(self.host.node.observed()));
                self.apply_plan(&plan)?
            }
            None => self.reconcile_whole_node()?,
        };
        self.host.precedence.record_outcome(&results.outcome, delta.is_none());
        self.applied_connection = applied_connection;
        if let Some(updated) = updated.filter(|_| !results.applied.is_empty()) {
            self.last_status.totals.reactions.observe(updated.elapsed().as_secs_f64());
        }
        self.update_speaker_config();
        let no_exposures = Exposures::default();
        let change_logger = ChangeLogger {
            applied: &results.applied,
            before: before.as_deref().unwrap_or(&no_exposures),
            after: after.as_deref().unwrap_or(&no_exposures),
            outcome: &results.outcome,
            ownership: &self.host.planner.ownership,
        };
        if repairing && before == after && !results.applied.is_empty() {
            self.last_status.totals.counters.repairs += 1;
            change_logger.log_repairs();
        }
        change_logger.log();
        if let (None, Some(chassis), Some(_)) = (before, &self.host.planner.chassis, after) {
            tracing::info!(
                "in step with OVN as chassis {:?} on host {:?}",
                chassis.id,
                chassis.hostname
            );
        }
        let done = self.report_problems(&results, delta.is_none());
        self.last_status.record_results(results, delta.is_none(), &self.host.planner.ownership);
        let is_rewrite_due = delta.is_none_or(|it| it.has_migration_target());
        Ok(done & (!is_rewrite_due || self.update_precedences()))
    }

    fn apply_plan(&mut self, plan: &Plan) -> io::Result<Results> {
        let results = self.host.apply_plan(plan, || self.watchdog.progress())?;
        let Host { planner, node, .. } = &mut self.host;
        self.speaker.update_advertisements(planner.record_result(
            plan,
            &results.applied,
            node.observed(),
        ));
        Ok(results)
    }

    fn reconcile_whole_node(&mut self) -> io::Result<Results> {
        let host = &mut self.host;
        let plan = host.planner.plan(host.node.observed(), Some(&self.speaker.get_status().unused));
        self.stale_links = host.planner.ownership.used_by_speaker.clone();
        for object in plan.desired().objects() {
            if let Object::Link(link) = object {
                self.stale_links.remove(&link.name);
            }
        }
        let results = self.apply_plan(&plan)?;
        self.host.follow_bridges();
        let observed = self.host.node.observed().iter();
        let proxies =
            observed.filter(|object| matches!(object, Object::Proxy(entry) if entry.marked));
        self.proxies = proxies.cloned().collect();
        Ok(results)
    }

    fn report_skips(&mut self, before: Option<&Exposures>) {
        let Some(exposures @ Exposures { skipped, .. }) = self.host.planner.exposures.as_deref()
        else {
            return;
        };
        if before.is_none_or(|before| before.skipped != *skipped) {
            let faults = skipped.iter().filter(|skip| skip.reason.is_fault());
            report::log_warnings(self.skips.replace(faults.map(Skip::to_problem)));
            let undecided = exposures.list_undecided_networks().map(Skip::to_problem);
            report::log_warnings(self.undecided_networks.replace(undecided));
        }
    }

    /// Returns whether nothing is left that only trying again can cure.
    fn report_problems(&mut self, results: &Results, is_full: bool) -> bool {
        let block_reasons = results.outcome.block_reasons.iter();
        let waits = block_reasons.clone().filter(|it| it.is_wait()).map(|it| it.to_problem());
        let persistent = block_reasons
            .filter(|block_reason| !block_reason.is_wait() && !block_reason.is_state_unknown());
        // The failure says more than the block reason that it left.
        let unexplained =
            persistent.clone().filter(|it| !it.is_failure() || results.failures.is_empty());
        let faults = results
            .failures
            .iter()
            .map(Failure::to_problem)
            .chain(unexplained.map(|it| it.to_problem()));

        let (problems, waits) = if is_full {
            (
                self.problems.replace(faults.chain(self.host.list_config_errors())),
                self.waits.replace(waits),
            )
        } else {
            (self.problems.extend(faults), self.waits.extend(waits))
        };
        report::log_warnings(problems);
        waits.iter().for_each(|wait| tracing::info!("waiting: {wait}"));
        results.failures.is_empty() && persistent.count() == 0
    }
}
