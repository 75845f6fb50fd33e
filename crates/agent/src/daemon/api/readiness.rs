//! Whether the daemon is in step with OVN, has programmed the node, and has FRR configured.

use model::problem::Problem;
use planner::object::Object;

use crate::{
    daemon::{api::server::Server, event_loop::Daemon, reconciler::Reconciler},
    health::fault::Severity,
};

/// Empty when it is ready.
pub fn list_readiness_problems(daemon: &Daemon) -> Vec<Problem> {
    let Reconciler { host, last_status, speaker, .. } = &daemon.reconciler;
    let mut faults: Vec<_> = host.databases.list_outages().chain(host.list_read_errors()).collect();
    if host.planner.exposures.is_none() {
        faults.extend(
            host.list_config_errors().filter(|it| !faults.contains(it)).collect::<Vec<_>>(),
        );
        faults.push(Problem::new("not_synchronized", "not yet in step with OVN"));
    }
    faults.extend(last_status.last_error.clone());
    faults.extend(host.planner.exposures.iter().flat_map(|it| it.list_pending_decisions()));

    // A table works without its name, and a node may well have a read-only /etc.
    let failed = last_status.failures.iter().filter(|(it, _)| !matches!(it, Object::TableName(_)));
    faults.extend(Problem::summarize(failed.map(|(_, problem)| problem.clone())));
    let originated = last_status.blocked.iter().filter(|(_, block_reason)| !block_reason.is_wait());
    faults.extend(Problem::summarize(originated.map(|(prefix, reason)| Problem {
        remedy: reason.to_problem().remedy,
        ..Problem::new("prefix_held_back", format!("{prefix} is held back: {reason}"))
    })));

    let (is_current, speaker_status) = (speaker.is_current(), speaker.get_status());
    match speaker_status.problems {
        _ if speaker_status.configured && is_current => {}
        _ if speaker_status.configured => {
            faults.push(Problem::new("frr_update_pending", "FRR's configuration is being changed"))
        }
        none if none.is_empty() => {
            faults.push(Problem::new("frr_not_configured", "FRR has not been configured yet"))
        }
        problems => faults.extend(problems),
    }
    faults
}

/// Adds the health checks to [`list_readiness_problems`]. Empty when the node is ready.
pub fn check_readiness(server: &Server) -> Result<Vec<Problem>, String> {
    let (mut problems, view) = server
        .query_loop(|daemon| (list_readiness_problems(daemon), daemon.reconciler.get_view()))?;
    let faults = server.health.list_faults(&view, &[]).into_iter();
    problems.extend(faults.filter(|it| it.severity >= Severity::Unready).map(|it| it.problem));
    Ok(problems)
}
