//! Runs the health checks for requests and in the background, where they cause demotion and repairs.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use config::Config;
use model::{advertisement::Announcement, evpn::Domain, problem::Problem, settings::BgpSettings};

use super::process;
use crate::{
    daemon::{
        event_loop::Daemon, job_queue::JobQueue, reconciler::ReconcileScope,
        repair_schedule::RepairSchedule,
    },
    health::{
        HealthChecker,
        fault::{Fault, Severity},
        rib::{RibMonitor, RibView},
        view::NodeView,
    },
    lock,
};

const INTERVAL: Duration = Duration::from_secs(2);
/// The interval after a start, and while the speaker has not caught up.
const SHORT_INTERVAL: Duration = Duration::from_millis(400);
/// With the event loop's, less than Prometheus waits by default.
const SPEAKER_TIMEOUT: Duration = Duration::from_secs(4);
/// A new VNI, or the repair of missed routes, takes a few seconds on a busy node.
const SILENCE_LOG_DELAY: Duration = Duration::from_secs(5);
/// zebra's default netlink buffer takes this many routes at once.
const REPAIR_BATCH: usize = 500;
const REPAIR_BATCH_INTERVAL: Duration = Duration::from_millis(200);

pub struct HealthMonitor {
    checker: Mutex<HealthChecker>,
    /// Served by its own thread, so that a hung speaker delays only the speaker's checks.
    speaker: JobQueue<RibMonitor>,
    last_rib: Mutex<Option<RibView>>,
}

impl HealthMonitor {
    pub fn start(config: &Config, daemon: Arc<JobQueue<Daemon>>) -> io::Result<Arc<Self>> {
        let (speaker, requests) = JobQueue::new(|| ());
        process::spawn("speaker-client", move || {
            let mut monitor = RibMonitor::new(speaker::create_client());
            requests.iter().for_each(|request| request(&mut monitor));
        })?;
        let checker = Mutex::new(HealthChecker::new(super::host::ovs_run_directories(config))?);
        let monitor = Arc::new(Self { checker, speaker, last_rib: Mutex::default() });
        let mut worker = Worker {
            monitor: Arc::clone(&monitor),
            daemon,
            schedule: RepairSchedule::default(),
            is_delivering: None,
            had_missing: false,
            silent_since: None,
            logged_codes: BTreeSet::new(),
        };
        process::spawn("health", move || {
            loop {
                thread::sleep(worker.run_checks().unwrap_or(SHORT_INTERVAL));
            }
        })?;
        Ok(monitor)
    }

    pub fn query_speaker<R: Send + 'static>(
        &self,
        request: impl FnOnce(&mut RibMonitor) -> Result<R, Problem> + Send + 'static,
    ) -> Result<R, Problem> {
        let message = || format!("the BGP speaker gave no answer within {SPEAKER_TIMEOUT:?}");
        self.speaker
            .call(SPEAKER_TIMEOUT, request)
            .unwrap_or_else(|| Err(Problem::new("frr_rib_unreadable", message())))
    }

    /// See [`RibMonitor::read`].
    pub fn read_rib(
        &self,
        view: &Arc<NodeView>,
        withdrawn: Vec<Announcement>,
        may_lag: bool,
    ) -> Result<RibView, Problem> {
        let view = Arc::clone(view);
        let rib = self.query_speaker(move |monitor| monitor.read(&view, &withdrawn, may_lag));
        *lock(&self.last_rib) = rib.as_ref().ok().cloned();
        rib
    }

    /// Uses the last reading of the speaker's table, and so never waits for the speaker.
    pub fn list_faults(&self, view: &Arc<NodeView>, focus: &[Announcement]) -> Vec<Fault> {
        let rib = lock(&self.last_rib).clone();
        lock(&self.checker).check(view, rib.as_ref(), focus)
    }
}

struct Worker {
    monitor: Arc<HealthMonitor>,
    daemon: Arc<JobQueue<Daemon>>,
    schedule: RepairSchedule,
    is_delivering: Option<bool>,
    had_missing: bool,
    /// Since when no peer has any prefix.
    silent_since: Option<Instant>,
    logged_codes: BTreeSet<&'static str>,
}

impl Worker {
    /// Returns the time until the next call, or `None` if the node is not known yet.
    fn run_checks(&mut self) -> Option<Duration> {
        let (view, is_configured) = self.daemon.call(INTERVAL, |daemon| {
            let reconciler = &daemon.reconciler;
            reconciler.host.planner.exposures.as_ref()?;
            Some((
                reconciler.get_view(),
                reconciler.speaker.get_status().is_underlay_configured
                    && reconciler.speaker.is_current(),
            ))
        })??;
        let rib = self.monitor.read_rib(&view, Vec::new(), true).ok();
        let mut faults = self.monitor.list_faults(&view, &[]);
        let is_delivering = faults.iter().all(|it| it.severity != Severity::Outage);
        if self.is_delivering.replace(is_delivering) != Some(is_delivering) {
            self.daemon.submit(move |daemon| daemon.set_delivery(is_delivering, Instant::now()));
        }
        // The speaker's table lags behind each change, and FRR logs its sessions itself.
        let is_silent = faults
            .iter()
            .any(|it| it.subject == "announcements" && it.severity >= Severity::Unready);
        self.silent_since = is_silent.then(|| self.silent_since.unwrap_or_else(Instant::now));
        faults.retain(|it| match it.subject {
            "announcements" => {
                self.silent_since.is_some_and(|since| since.elapsed() > SILENCE_LOG_DELAY)
            }
            "peers" => false,
            _ => it.severity >= Severity::Failing,
        });
        let earlier = std::mem::replace(
            &mut self.logged_codes,
            faults.iter().map(|it| it.problem.code).collect(),
        );
        faults
            .iter()
            .filter(|it| !earlier.contains(it.problem.code))
            .for_each(|it| tracing::warn!("{}", it.problem));

        // A reload of the speaker in another container shows only in this.
        let has_missing = rib.as_ref().is_some_and(|it| !it.missing.is_empty());
        if !std::mem::replace(&mut self.had_missing, has_missing) && has_missing {
            self.daemon.submit(|daemon| daemon.reconciler.speaker.request_check());
        }
        let wrong =
            rib.iter().filter(|_| is_configured).flat_map(|it| it.missing.iter().chain(&*it.stale));
        // In a bridged VNI, another node rightly takes over a MAC address that has moved.
        let due = self.schedule.update(
            wrong.copied().filter(|it| !matches!(it.domain, Domain::Bridged(_))),
            Instant::now(),
        );
        if !due.is_empty() {
            self.repair_routes(&due, view.settings.bgp);
        }
        Some(if rib.is_some_and(|it| !it.is_converged()) { SHORT_INTERVAL } else { INTERVAL })
    }

    fn repair_routes(&self, announcements: &[Announcement], bgp: BgpSettings) {
        tracing::info!(
            "rewriting {} routes that the BGP speaker has missed or kept, such as {}",
            announcements.len(),
            announcements[0]
        );
        if announcements[0].domain == Domain::Underlay
            && let Err(problem) =
                self.monitor.query_speaker(move |it| it.client.repair_redistribution(&bgp))
        {
            tracing::warn!("{problem}");
        }
        let all = announcements.to_vec();
        let mut metrics = self
            .monitor
            .query_speaker(move |it| Ok(it.client.read_metrics(&bgp, &all)))
            .unwrap_or_default();
        for batch in announcements.chunks(REPAIR_BATCH) {
            let batch =
                batch.iter().map(|it| (*it, metrics.remove(it).unwrap_or_default())).collect();
            self.daemon.submit(move |daemon| daemon.reconciler.repair_routes(&batch));
            thread::sleep(REPAIR_BATCH_INTERVAL);
        }
        self.daemon.submit(|daemon| daemon.request_reconcile(ReconcileScope::Resync));
    }
}
