//! Whether the speaker would accept the agent's configuration, and send its prefixes.

use model::{advertisement::Announcement, problem::Problem};
use planner::dry_run::DryRun;
use speaker::{ConfigProblem, SpeakerClient};

use crate::commands::check::finding::{Finding, or_ok};

pub fn examine(client: &mut dyn SpeakerClient, dry_run: &DryRun) -> Vec<Finding> {
    let mut examine = || {
        let plan = client.plan_config(&dry_run.build_routing_config())?;
        if let Some(problem) = plan.missing_instance {
            return Err(problem);
        }
        let instance = format!("it runs `router bgp {}`", dry_run.planner.settings.bgp.asn);
        let mut findings = convert_problems(plan.problems, "frr", &instance);
        findings.extend(client.check_startup_file(&dry_run.build_routing_config()).map(|result| {
            match result {
                Ok(()) => Finding::ok("frr.conf", "it has the agent's lines"),
                Err(problem) => Finding::from_problem("frr.conf", problem, DEFAULT_REMEDY)
                    .downgrade_to_warning_if(true),
            }
        }));
        findings.extend(check_peers(client, &Vec::from_iter(dry_run.list_expected().copied()))?);
        Ok(findings)
    };
    examine().unwrap_or_else(|problem| vec![Finding::from_problem("frr", problem, DEFAULT_REMEDY)])
}

const DEFAULT_REMEDY: &str = "correct the BGP speaker's configuration";

fn convert_problems(
    problems: Vec<ConfigProblem>,
    subject: &'static str,
    if_empty: &str,
) -> Vec<Finding> {
    let convert = |it: ConfigProblem| {
        Finding::from_problem(subject, it.problem, DEFAULT_REMEDY)
            .downgrade_to_warning_if(!it.is_blocking)
    };
    or_ok(problems.into_iter().map(convert).collect(), subject, if_empty)
}

pub fn check_peers(
    client: &mut dyn SpeakerClient,
    announcements: &[Announcement],
) -> Result<Vec<Finding>, Problem> {
    let peers = client.list_peers()?;
    let faults = crate::health::rib::check_peers(&peers).into_iter().map(Finding::from_fault);
    let mut findings =
        or_ok(faults.collect(), "peers", format!("all established: {}", peers.len()));
    if peers.is_empty() {
        return Ok(findings);
    }
    let if_empty = match announcements {
        [] => "there is no local prefix to test them with yet",
        _ => "no outbound filter denies a local prefix",
    };
    findings.extend(convert_problems(
        client.check_outbound_policy(announcements)?,
        "filters",
        if_empty,
    ));
    Ok(findings)
}
