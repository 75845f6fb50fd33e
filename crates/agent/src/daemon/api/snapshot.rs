//! The state of everything at one moment, from which both `status` and the metrics are made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use config::Config;
use model::{
    advertisement::Announcement, exposure::Exposures, inventory::FloatingIp, problem::Problem,
};
use planner::routing::Preference;
use speaker::{Peer, RouteState};

use crate::{
    control::responses::State,
    daemon::{
        api::{readiness::list_readiness_problems, server::Server},
        event_loop::Daemon,
        reconcile_status::Totals,
        reconciler::Reconciler,
    },
    health::{
        check_floating_ips,
        fault::{Fault, Severity},
        view::NodeView,
    },
};

pub struct StatusSnapshot {
    pub config: Config,
    /// Its id and its host name.
    pub chassis: Option<(String, String)>,
    pub ready: bool,
    pub demoted: bool,
    pub drained: bool,
    pub local_ports: Vec<String>,
    pub reloaded: bool,
    pub databases: [(&'static str, ovsdb::Status); 2],
    pub frr_configured: bool,
    pub peers: Option<Vec<Peer>>,
    pub exposures: Option<Arc<Exposures>>,
    /// In order. The cause is that of what is not made.
    pub prefixes: Vec<(Announcement, State, Option<Arc<str>>)>,
    pub view: Arc<NodeView>,
    /// By address.
    pub floating_ips: Vec<FloatingIp>,
    pub faults: Vec<Fault>,
    pub failing_objects: usize,
    pub problems: Vec<Problem>,
    pub totals: Totals,
}

/// Until FRR has been asked, all that is programmed is unverified, and all that was withdrawn lingers.
fn take_snapshot(daemon: &Daemon) -> StatusSnapshot {
    let reconciler @ Reconciler { host, last_status, .. } = &daemon.reconciler;
    let (planner, view) = (&host.planner, reconciler.get_view());
    let is_absent = |it: &Announcement| !planner.advertisements.contains_key(it);
    let has_blocked = last_status.blocked.keys().any(is_absent) || last_status.last_error.is_some();
    let expected = if has_blocked {
        planner.build_plan(host.node.observed()).list_announcements()
    } else {
        BTreeSet::new()
    };
    let gone = last_status.withdrawn().filter(|it| is_absent(it) && !expected.contains(it));

    let mut causes = BTreeMap::<_, Arc<str>>::new();
    let absent = expected.iter().filter(|it| is_absent(it)).map(|&prefix| {
        let block_reason = last_status.blocked.get(&prefix);
        let cause = block_reason.map(|it| {
            Arc::clone(causes.entry(it).or_insert_with(|| last_status.describe(it).into()))
        });
        let waits = block_reason.is_some_and(|it| it.is_wait());
        (prefix, if waits { State::Waiting } else { State::HeldBack }, cause)
    });
    let mut prefixes: Vec<_> =
        view.announcements.iter().map(|&it| (it, State::Unverified, None)).collect();
    prefixes.extend(absent.chain(gone.map(|it| (it, State::StaleInRib, None))));
    prefixes.sort();
    prefixes.dedup();

    let (mut problems, speaker_status) =
        (list_readiness_problems(daemon), reconciler.speaker.get_status());
    let ready = problems.is_empty();
    let others = reconciler.problems().chain(&speaker_status.problems).chain(&daemon.reload_error);
    problems.extend(others.cloned());
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    let mut totals = last_status.totals.clone();
    totals.counters.repairs += speaker_status.repair_count;
    StatusSnapshot {
        config: daemon.config.clone(),
        chassis: planner.chassis.as_ref().map(|it| (it.id.clone(), it.hostname.clone())),
        ready,
        demoted: host.precedence.preference.is_some_and(|it| it != Preference::Normal),
        drained: planner.vswitch().is_drained,
        local_ports: host.databases.list_guest_ports(),
        reloaded: daemon.reload_error.is_none(),
        databases: host.databases.statuses(),
        frr_configured: speaker_status.configured,
        peers: None,
        exposures: planner.exposures.clone(),
        prefixes,
        view,
        floating_ips: host.list_floating_ips(),
        faults: Vec::new(),
        failing_objects: last_status.failures.len(),
        problems,
        totals,
    }
}

pub fn collect_snapshot(server: &Server) -> Result<StatusSnapshot, String> {
    let mut snapshot = server.query_loop(take_snapshot)?;
    let withdrawn = snapshot
        .prefixes
        .extract_if(.., |(_, state, _)| *state == State::StaleInRib)
        .map(|(it, ..)| it)
        .collect();
    match server.health.read_rib(&snapshot.view, withdrawn, false) {
        Ok(rib) => {
            for (announcement, state, _) in
                snapshot.prefixes.iter_mut().filter(|it| it.1 == State::Unverified)
            {
                *state = match rib.rib.routes.get(announcement) {
                    Some(RouteState::Sent | RouteState::Aggregated(_)) => State::Announced,
                    Some(RouteState::NotSent) => State::NotSent,
                    None => State::MissingFromFrr,
                };
            }
            snapshot.prefixes.extend(rib.stale.iter().map(|it| (*it, State::StaleInRib, None)));
            snapshot.prefixes.sort();
            snapshot.peers = Some(rib.rib.peers.clone());
            if !rib.stale.is_empty() {
                server.daemon.submit(move |daemon| {
                    daemon.reconciler.last_status.record_withdrawals(rib.stale.iter().copied())
                });
            }
        }
        Err(problem) => snapshot.problems.push(problem),
    }
    snapshot.faults = server.health.list_faults(&snapshot.view, &[]);
    snapshot.faults.extend(check_floating_ips(&snapshot.view, &snapshot.floating_ips));
    snapshot.faults.retain(|it| it.severity > Severity::Advice);
    snapshot.ready &= snapshot.faults.iter().all(|it| it.severity < Severity::Unready);
    snapshot.problems.extend(snapshot.faults.iter().map(|it| it.problem.clone()));
    Ok(snapshot)
}

impl StatusSnapshot {
    /// Returns the first fault for each prefix whose packets are lost on the node.
    pub fn list_undeliverable(&self) -> BTreeMap<Announcement, &Problem> {
        self.faults
            .iter()
            .rev()
            .flat_map(|fault| fault.undeliverable.iter().map(|it| (*it, &fault.problem)))
            .collect()
    }
}
