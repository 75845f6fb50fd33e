//! The main loop. An event, be it a row, a netlink message or a timer, only decides when the next
//! reconcile runs and what its scope is.

use std::{
    fmt,
    hash::Hash,
    io,
    os::fd::AsFd,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use config::Config;
use dataplane::{Drift, FlowEvent};
use ipc::backoff::Backoff;
use model::problem::Problem;
use planner::routing::Preference;

use super::job_queue;
use crate::daemon::{
    host::Host,
    job_queue::Job,
    process::Watchdog,
    reconciler::{ReconcileScope, Reconciler},
    timing::{Deadline, FlapDamper},
    waker::{WakeEvent, Waker},
};

/// Somebody who changes one thing often changes several. One reconcile repairs them all.
const SETTLE_DELAY: Duration = Duration::from_millis(20);

/// The least time between two dumps of flows, each of which starts a process.
const FLOW_DUMP_GAP: Duration = Duration::from_millis(100);

const BRIDGE_RECONNECT_INTERVAL: Duration = Duration::from_millis(200);

const PROXY_CHECK_INTERVAL: Duration = Duration::from_millis(700);

/// A restart of Open vSwitch takes less than this, and should not change any route.
const OUTAGE_DEMOTION_DELAY: Duration = Duration::from_secs(3);

/// The result of the last health check.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Unknown,
    Working,
    Failing { demote_at: Instant },
}

pub struct Daemon {
    pub reconciler: Reconciler,
    pub config: Config,
    /// Why the last reload failed, if it did.
    pub reload_error: Option<Problem>,
    pub waker: Arc<Waker>,
    watchdog: Watchdog,
    /// The reconcile that is to run at once.
    scope: Option<ReconcileScope>,
    pub timers: Timers,
    delivery: Delivery,
    last_flow_dump: Option<Instant>,
    flap_damper: FlapDamper,
    backoff: Backoff,
}

#[derive(Default)]
pub struct Timers {
    periodic: Deadline,
    repair: Deadline,
    recheck: Deadline,
    retry: Deadline,
    flows: Deadline,
    bridges: Deadline,
    proxies: Deadline,
    preference: Deadline,
    takeover: Deadline,
}

impl Timers {
    pub fn next(&self) -> Option<Instant> {
        let all = [
            self.periodic,
            self.repair,
            self.recheck,
            self.retry,
            self.flows,
            self.bridges,
            self.proxies,
            self.preference,
            self.takeover,
        ];
        all.into_iter().filter_map(Deadline::time).min()
    }
}

impl Daemon {
    /// Runs the first reconcile.
    pub fn start(
        config: Config,
        reconciler: Reconciler,
        waker: Arc<Waker>,
        watchdog: Watchdog,
        now: Instant,
    ) -> Self {
        let mut timers = Timers::default();
        timers.periodic.schedule_at(now + config.reconcile_interval);
        timers.preference.schedule_at(now + config.demote_after);
        let mut daemon = Self {
            reconciler,
            config,
            reload_error: None,
            waker,
            watchdog,
            scope: Some(ReconcileScope::Resync),
            timers,
            delivery: Delivery::Unknown,
            last_flow_dump: None,
            flap_damper: FlapDamper::default(),
            backoff: Backoff::default(),
        };
        daemon.process_due_work(now);
        daemon
    }
    /// Blocks until an event or the next timer, schedules the resulting work, and returns the time.
    pub fn wait_for_events(&mut self) -> io::Result<Instant> {
        let (kernel, bridges) = self.reconciler.host.node.list_event_fds();
        let sources = [self.waker.as_fd(), kernel].into_iter().chain(bridges);
        let limit =
            self.timers.next().map_or(self.config.reconcile_interval, |due| due - Instant::now());
        self.watchdog.mark_idle();
        let ready = ipc::wake::wait_for_readable(sources, limit)?;
        self.watchdog.progress();
        let now = Instant::now();

        if ready[0] {
            self.process_events(now);
        }
        if ready[1] {
            self.read_drift(now)?;
        }
        if let Some(since) = self.reconciler.host.node.take_carrier_gap() {
            self.reconciler.host.databases.network_is_back(since);
        }
        if ready[2..].contains(&true) && self.reconciler.host.node.read_flow_events() {
            self.timers
                .flows
                .schedule_at(self.last_flow_dump.map_or(now, |last| last + FLOW_DUMP_GAP));
        }
        Ok(now)
    }

    pub fn read_drift(&mut self, now: Instant) -> io::Result<()> {
        let Host { node, planner, .. } = &mut self.reconciler.host;
        let drift = node.read_drift(&planner.ownership)?;
        self.record_drift(drift, now);
        Ok(())
    }

    pub fn reload(&mut self, loaded: Result<config::Loaded, config::Errors>, now: Instant) {
        self.reload_error = loaded.as_ref().err().map(|errors| {
            let problems = Vec::from_iter(errors.0.iter().map(ToString::to_string)).join("; ");
            let message = format!("the reload failed, and the old configuration stays: {problems}");
            Problem::new("reload_failed", message)
        });
        self.reload_error.iter().for_each(|error| tracing::error!("{error}"));
        let Ok(loaded) = loaded else { return };
        loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        for options in config::reload::apply_reloadable_options(&mut self.config, &loaded.config) {
            tracing::warn!("a change of {options} takes a restart");
        }
        crate::logging::set_debug(self.config.logging.debug);
        self.reconciler.reconfigure(&self.config);
        self.timers.periodic.schedule_at(now + self.config.reconcile_interval);
        self.timers.preference.schedule_at(now);
        self.request_reconcile(ReconcileScope::Full);
        tracing::info!("reloaded the configuration");
    }

    pub fn process_events(&mut self, now: Instant) {
        let events = self.waker.take();
        if events.has(WakeEvent::OvnRows) {
            self.request_reconcile(ReconcileScope::Incremental);
        }
        let vswitch_changed = events.has(WakeEvent::Vswitch)
            && (self.reconciler.host.read_vswitch()
                | self.reconciler.host.node.observe_local_ovn());
        let Host { databases, planner, .. } = &self.reconciler.host;
        if events.has(WakeEvent::Vswitch)
            && planner.chassis.as_ref().is_some_and(|it| databases.has_migration_changed(it))
        {
            self.request_reconcile(ReconcileScope::Incremental);
        }
        let speaker_changed =
            events.has(WakeEvent::Speaker) && self.reconciler.process_speaker_status();
        if vswitch_changed
            || speaker_changed
            || events.has(WakeEvent::OvnConnection)
            || events.has(WakeEvent::Resolver)
        {
            self.request_reconcile(ReconcileScope::Full);
        }
        if events.has(WakeEvent::OvnConnection) {
            self.timers.preference.schedule_at(now);
        }
    }

    /// Runs at most one queue's worth, so that requests cannot starve events.
    pub fn run_jobs(&mut self, jobs: &Receiver<Job<Self>>) {
        for job in jobs.try_iter().take(job_queue::QUEUE_CAPACITY) {
            job(self);
            if self.scope.is_some() {
                self.process_due_work(Instant::now());
            }
        }
    }

    pub fn request_reconcile(&mut self, scope: ReconcileScope) {
        self.scope = self.scope.max(Some(scope));
    }

    fn record_drift(&mut self, drift: Vec<Drift>, now: Instant) {
        let mut report = true;
        for drift in drift {
            match drift {
                Drift::Of(object) => {
                    report &= !self.record_external_change(object.key(), &object, now, report)
                }
                Drift::SideEffect => self.timers.recheck.schedule_at(now + SETTLE_DELAY),
                Drift::Unknown => self.timers.repair.schedule_at(now + SETTLE_DELAY),
            }
        }
    }

    /// Schedules a repair. Returns true when `key` first exceeds the flap threshold.
    fn record_external_change(
        &mut self,
        key: impl Hash,
        description: &dyn fmt::Display,
        now: Instant,
        report: bool,
    ) -> bool {
        tracing::debug!("external change to {description}");
        let result = self.flap_damper.record_change(key, now, SETTLE_DELAY);
        self.timers.repair.schedule_at(result.repair_at);
        let counters = &mut self.reconciler.last_status.totals.counters;
        counters.external_changes += 1;
        counters.flaps += u64::from(result.threshold_reached);
        if result.threshold_reached && report {
            tracing::warn!(
                "something keeps changing {description}, so we back off and repair it more slowly; is \
                 another network manager, or the Python agent, running?"
            );
        }
        result.threshold_reached
    }

    /// Handles each timer that has expired at `now`, and the requested reconcile.
    pub fn process_due_work(&mut self, now: Instant) {
        if self.timers.periodic.take(now) {
            self.timers.periodic.schedule_at(now + self.config.reconcile_interval);
            self.reconciler.host.node.invalidate_flows();
            self.timers.flows.schedule_at(now);
            self.timers.repair.schedule_at(now);
        }
        if self.timers.bridges.take(now) {
            self.reconciler.host.node.reconnect_bridges();
        }
        if self.timers.flows.take(now) {
            self.dump_flows(now);
        }
        if self.timers.proxies.take(now) {
            let drift = self.reconciler.host.node.list_lost_proxies(&self.reconciler.proxies);
            self.record_drift(drift.unwrap_or_else(|_| vec![Drift::Unknown]), now);
        }
        let repairing = self.timers.repair.take(now);
        // What an event asks for goes first, or its changes would be reported as a repair.
        if repairing {
            self.run_requested_reconcile(false, now);
        }
        if repairing | self.timers.recheck.take(now) | self.timers.retry.take(now) {
            self.flap_damper.remove_expired(now);
            self.request_reconcile(ReconcileScope::Resync);
        }
        self.run_requested_reconcile(repairing, now);
        // After the reconcile, so that what has moved away is withdrawn before the rest is promoted.
        if self.timers.preference.take(now) {
            self.update_preference(now);
        }
        if self.timers.takeover.take(now) {
            self.update_precedences(now);
        }

        if !self.reconciler.host.node.are_bridges_connected() {
            self.timers.bridges.schedule_at(now + BRIDGE_RECONNECT_INTERVAL);
        }
        if !self.reconciler.proxies.is_empty() {
            self.timers.proxies.schedule_at(now + PROXY_CHECK_INTERVAL);
        }
    }

    fn run_requested_reconcile(&mut self, repairing: bool, now: Instant) {
        let Some(scope) = self.scope.take() else { return };
        let was_stale = self.reconciler.get_stale_time().is_some();
        self.reconcile(scope, repairing, now);
        self.schedule_takeover_expiry(now);
        if was_stale && self.reconciler.get_stale_time().is_none() {
            self.timers.preference.schedule_at(now);
        }
    }

    /// Records whether the node can deliver what it announces.
    pub fn set_delivery(&mut self, is_working: bool, now: Instant) {
        self.delivery = match self.delivery {
            _ if is_working => Delivery::Working,
            Delivery::Unknown => Delivery::Failing { demote_at: now },
            Delivery::Working => Delivery::Failing {
                demote_at: now + self.config.demote_after.min(OUTAGE_DEMOTION_DELAY),
            },
            failing => failing,
        };
        self.timers.preference.schedule_at(now);
    }

    fn update_preference(&mut self, now: Instant) {
        let stale_at =
            self.reconciler.get_stale_time().map(|since| since + self.config.demote_after);
        let failing_at = match self.delivery {
            Delivery::Failing { demote_at } => Some(demote_at),
            _ => None,
        };
        let later = [stale_at, failing_at].into_iter().flatten().filter(|it| *it > now).min();
        later.iter().for_each(|it| self.timers.preference.schedule_at(*it));
        let is_due = |time: Option<Instant>| time.is_some_and(|it| it <= now);
        let (preference, cause) = if is_due(failing_at) {
            (Preference::Failing, Some("it cannot deliver packets"))
        } else if is_due(stale_at) {
            (Preference::Stale, Some("it has no current OVN database"))
        } else if later.is_some() || self.delivery == Delivery::Unknown {
            // A restart must not promote the routes before the first health check.
            return;
        } else {
            (Preference::Normal, None)
        };
        match (self.reconciler.host.precedence.preference.replace(preference), cause) {
            (before, _) if before == Some(preference) => return,
            (Some(_), None) => tracing::info!("this node's routes are no longer demoted"),
            (_, Some(cause)) => tracing::warn!(
                "this node's routes stay, and they are demoted below any other node's, because {cause}"
            ),
            (None, None) => {}
        }
        self.update_precedences(now);
    }

    fn update_precedences(&mut self, now: Instant) {
        if !self.reconciler.update_precedences() {
            self.timers.retry.schedule_at(now + self.backoff.next_delay());
        }
        self.schedule_takeover_expiry(now);
    }

    fn schedule_takeover_expiry(&mut self, now: Instant) {
        if let Some(delay) = self.reconciler.host.precedence.get_time_to_expiry() {
            self.timers.takeover.schedule_at(now + delay);
        }
    }

    fn dump_flows(&mut self, now: Instant) {
        self.last_flow_dump = Some(now);
        for (bridge, events) in self.reconciler.host.node.refresh_flows() {
            match events {
                FlowEvent::Altered => {
                    _ = self.record_external_change(
                        bridge,
                        &format_args!("the flows of {bridge}"),
                        now,
                        true,
                    )
                }
                FlowEvent::KnownOrLost => self.request_reconcile(ReconcileScope::Full),
            }
        }
    }

    fn reconcile(&mut self, scope: ReconcileScope, repairing: bool, now: Instant) {
        let start = Instant::now();
        match self.reconciler.reconcile(scope, repairing) {
            Ok(true) if scope == ReconcileScope::Incremental => {}
            Ok(true) => {
                (self.backoff, self.timers.retry) = (Backoff::default(), Deadline::default())
            }
            unfinished => {
                if let Err(error) = unfinished {
                    tracing::warn!("a reconcile failed and will be retried: {error}");
                    self.reconciler.last_status.last_error = Some(Problem::new(
                        "reconcile_failed",
                        format!("the last reconcile failed: {error}"),
                    ));
                }
                if self.timers.retry.time().is_none() {
                    self.timers
                        .retry
                        .schedule_at(now + start.elapsed() + self.backoff.next_delay());
                }
            }
        }
    }
}
