//! `plan`: what an agent that started now would change. It only reads.

mod offline;
pub mod report;

use std::collections::BTreeSet;

use anyhow::bail;
use config::{Config, Loaded};
use model::{advertisement::Announcement, problem::Problem};
use planner::dry_run::DryRun;
use speaker::SpeakerClient;

use self::report::Report;
use super::{Exit, check, output::Output};
use crate::{cli, daemon::host::Host};

pub fn run(args: &cli::Plan, loaded: &Loaded, output: Output) -> anyhow::Result<Exit> {
    let Loaded { config, warnings, .. } = loaded;
    let mut report = match args.backup.as_deref().zip(args.chassis.as_deref()) {
        Some((backup, chassis)) => offline::report(backup, chassis, args, config)?,
        None => live_report(config)?,
    };
    report.problems.extend(warnings.iter().map(|it| Problem::new("config_warning", it)));
    output.show(&report, |page| report.write(page))?;
    Ok(Exit::success_if(report.is_converged()))
}

fn live_report(config: &Config) -> anyhow::Result<Report> {
    let host = Host::load_snapshot(config, config.ovsdb_timeout)?;
    if host.planner.exposures.is_none() {
        let causes: Vec<_> = host
            .list_config_errors()
            .chain(host.databases.list_outages())
            .map(|it| it.to_string())
            .collect();
        bail!("there is no plan without both databases:\n{}", causes.join("\n"));
    }
    let mut client = speaker::create_client();
    let dry_run = host.dry_run(&mut *client);
    let mut report = build_report(&dry_run, &mut *client).unwrap_or_else(|problem| {
        let mut report = Report::new(&dry_run, &dry_run.before);
        report.problems.push(problem);
        report
    });
    for problem in host.list_config_errors() {
        if !report.problems.contains(&problem) {
            report.problems.push(problem);
        }
    }
    if dry_run.has_placeholders {
        let note =
            "ports and links that do not exist yet have placeholders for their numbers and MACs";
        report.notes.push(note.to_owned());
    }
    Ok(report)
}

fn build_report(dry_run: &DryRun, client: &mut dyn SpeakerClient) -> Result<Report, Problem> {
    let plan = client.plan_config(&dry_run.build_routing_config())?;
    // While FRR lacks some of our lines, an object on the node may have reached nobody.
    let before = match plan.lines.is_empty() {
        true => dry_run.before.clone(),
        false => filter_originated(&dry_run.before, client)?,
    };
    let mut report = Report::new(dry_run, &before);
    report.add_speaker_plan(plan);
    let new: Vec<_> = dry_run.after.difference(&before).copied().collect();
    if !new.is_empty() {
        let findings = check::bgp::check_peers(client, &new)?;
        report.problems.extend(findings.iter().filter_map(check::finding::Finding::to_problem));
    }
    Ok(report)
}

/// Those of the announcements that the speaker originates.
pub fn filter_originated(
    announcements: &BTreeSet<Announcement>,
    client: &mut dyn SpeakerClient,
) -> Result<BTreeSet<Announcement>, Problem> {
    let mut held = BTreeSet::new();
    for domain in announcements.iter().map(|it| it.domain).collect::<BTreeSet<_>>() {
        let own = client
            .list_originated_prefixes(domain)?
            .into_iter()
            .map(|it| Announcement::new(domain, it));
        held.extend(own.filter(|it| announcements.contains(it)));
    }
    Ok(held)
}
