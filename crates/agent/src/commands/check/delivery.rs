//! The daemon's health checks, run once on the node as it is.

use std::{collections::BTreeSet, io, sync::Arc};

use config::Config;
use model::advertisement::Announcement;
use planner::dry_run::DryRun;
use speaker::SpeakerClient;

use crate::{
    commands::check::finding::Finding,
    daemon::host::{Host, ovs_run_directories},
    health::{HealthChecker, check_floating_ips, fault::Fault, rib::RibMonitor, view::NodeView},
};

/// Each subject, with what holds if it has no fault.
const SUBJECTS: [(&str, &str); 5] = [
    ("switch", "no flow or MTU is known to drop a guest's packets"),
    ("forwarding", "on wherever this exposing_method needs it"),
    ("rp_filter", "it drops nothing on any uplink"),
    ("routing", "no route lookup for a programmed prefix fails"),
    ("announcements", "each prefix in the speaker's table was sent to a peer"),
];

pub fn examine(
    config: &Config,
    host: &Host,
    dry_run: &DryRun,
    mut client: Box<dyn SpeakerClient>,
) -> io::Result<Vec<Finding>> {
    let (programmed, mut pending): (Vec<Announcement>, Vec<_>) =
        dry_run.list_expected().copied().partition(|it| dry_run.before.contains(it));
    pending.sort_unstable();
    let view = Arc::new(NodeView::new(
        &host.planner,
        host.node.observed(),
        BTreeSet::from_iter(programmed).into_iter().collect(),
        &pending,
    ));
    let is_configured = client
        .plan_config(&host.planner.build_routing_config(None))
        .is_ok_and(|it| it.lines.is_empty());
    let rib = RibMonitor::new(client).read(&view, &[], false).ok();
    let mut faults =
        HealthChecker::new(ovs_run_directories(config))?.check(&view, rib.as_ref(), &[]);
    faults.extend(check_floating_ips(&view, &host.list_floating_ips()));
    // The peers have their own findings. A starting agent adds the speaker's lines, and withdraws what is stale.
    let is_outdated = |it: &Fault| {
        !is_configured || it.problem.code == "prefix_lingering" && dry_run.before != dry_run.after
    };
    faults
        .retain(|it| it.subject != "peers" && !(it.subject == "announcements" && is_outdated(it)));
    let passed =
        SUBJECTS.into_iter().filter(|(subject, _)| faults.iter().all(|it| it.subject != *subject));
    let passed = Vec::from_iter(passed.map(|(subject, message)| Finding::ok(subject, message)));
    Ok(passed.into_iter().chain(faults.into_iter().map(Finding::from_fault)).collect())
}
