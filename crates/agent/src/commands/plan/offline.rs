//! The plan for an empty node, from a file. Nothing of this machine is looked at.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use anyhow::bail;
use config::Config;
use model::exposure::{Exposures, Reason};
use planner::{Planner, dry_run::DryRun, observed::Observed, simulation};

use super::report::Report;
use crate::{
    cli,
    commands::cloud::{load_backup, simulate_node},
};

pub fn report(
    path: &Path,
    chassis: &str,
    args: &cli::Plan,
    config: &Config,
) -> anyhow::Result<Report> {
    let mut backup = load_backup(path, config)?;
    let hostname = args.hostname.as_deref().unwrap_or(chassis);
    let mut simulate = |mappings: &str| {
        let (planner, observed) = simulate_node(config, chassis, hostname, mappings);
        let exposures =
            planner.chassis.as_ref().map(|it| backup.driver.expose(it, &planner.settings));
        (planner, observed, exposures.unwrap_or_default())
    };
    let mappings = args.bridge_mappings.clone().unwrap_or_else(|| bridges_for(&simulate("").2));
    let (planner, observed, exposures) = simulate(&mappings);
    if let Some(problem) = planner.vswitch().problems.first() {
        bail!("--bridge-mappings cannot be {mappings:?}: {problem}");
    }

    let dry_run = dry_run(planner, observed, exposures);
    let mut report = Report::new(&dry_run, &BTreeSet::new());
    report.add_speaker_plan(speaker::plan_initial_config(
        &dry_run.build_routing_config(),
        &config.settings,
    ));
    report.problems.extend(dry_run.planner.list_config_errors());
    report.problems.extend(backup.schema_error);
    report.notes = vec![
        format!("for chassis {chassis:?} on host {hostname:?}, with bridge mappings {mappings:?}"),
        "the node's port numbers, its own addresses and MACs, and FRR's router id are placeholders"
            .into(),
    ];
    if dry_run.list_expected().next().is_none() {
        let hint = "nothing in the file is announced from this node; if something should be, check \
                    --chassis, and --hostname, by which Northbound rows place guests";
        report.notes.push(hint.into());
    }
    Ok(report)
}

/// Maps the physical networks for which the driver, given no mapping, misses one.
fn bridges_for(unmapped: &Exposures) -> String {
    let physnets = unmapped.skipped.iter().filter_map(|skip| match &skip.reason {
        Reason::Unmapped { physnet } => Some(physnet),
        _ => None,
    });
    let mapping = |(physnet, number)| match number {
        1 => format!("{physnet}:br-ex"),
        _ => format!("{physnet}:br-ex{number}"),
    };
    let physnets: BTreeSet<_> = physnets.collect();
    physnets.into_iter().zip(1..).map(mapping).collect::<Vec<_>>().join(",")
}

fn dry_run(mut planner: Planner, observed: Observed, exposures: Exposures) -> DryRun {
    if let Some(vswitch) = &mut planner.vswitch {
        for provider in exposures.providers.iter().filter(|provider| provider.in_use) {
            simulation::patch(vswitch, provider.bridge, &provider.localnet);
        }
    }
    planner.exposures = Some(Arc::new(exposures));
    DryRun::new(planner, observed, true)
}
