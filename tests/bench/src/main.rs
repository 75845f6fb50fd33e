//! `cargo xtask bench`: the agent beside the Python agent and a bare batch.
//!
//! A [scenario](scenarios) runs [trials](trial), each in a lab of its own on a generated
//! [cloud](cloud), and makes of their figures one section of `docs/explanation/performance.md`.

mod chart;
mod cloud;
mod launch;
mod loss;
mod report;
mod scenarios;
mod testbed;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use self::launch::Bench;
use self::report::{Section, Unit};
use self::scenarios::SCENARIOS;

const PAGE: &str = "performance.md";

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Run only the scenarios whose name contains one of these
    filters: Vec<String>,
    /// Use small sizes, and leave the page as it is
    #[arg(long)]
    quick: bool,
    /// Only check, at tiny sizes, that the benchmark works
    #[arg(long)]
    smoke: bool,
    /// Run one trial, given as a run prints it, and list its figures
    #[arg(long)]
    trial: Option<String>,
    /// The binary to measure
    #[arg(long, required_unless_present_any = ["inside", "inside_loss"])]
    agent: Option<PathBuf>,
    /// The directory of the page to update
    #[arg(long)]
    docs: Option<PathBuf>,
    /// Set when this program has started itself inside the lab
    #[arg(long, hide = true)]
    inside: Option<String>,
    #[arg(long, hide = true)]
    inside_loss: Option<String>,
}

fn main() -> Result<()> {
    lab::runner::serve_stage();
    let args = Args::parse();
    if let Some(trial) = &args.inside {
        let samples = testbed::run(serde_json::from_str(trial)?)
            .inspect_err(|_| print!("{}", lab::log_tails().unwrap_or_default()))?;
        println!("{}", serde_json::to_string(&samples)?);
        return Ok(());
    }
    if let Some(trial) = &args.inside_loss {
        println!("{}", serde_json::to_string(&loss::run(serde_json::from_str(trial)?)?)?);
        return Ok(());
    }

    let names = SCENARIOS.map(|(name, _)| name);
    for filter in &args.filters {
        let known = names.iter().any(|name| name.contains(filter));
        ensure!(known, "no scenario matches {filter:?}; there are: {}", names.join(", "));
    }
    let chosen =
        |name: &str| args.filters.is_empty() || args.filters.iter().any(|it| name.contains(it));
    let bench = Bench::new(args.agent.clone().context("no agent is named")?, args.quick)?;
    if let Some(trial) = &args.trial {
        if let Ok(trial) = serde_json::from_str(trial) {
            bench.prepare_loss_trial(trial)?()?.iter().for_each(|it| println!("{it:?}"));
            return Ok(());
        }
        for (measure, value) in bench.run_trial(&serde_json::from_str(trial)?)?.0 {
            println!("{:<28} {}", format!("{measure:?}"), Unit::of(measure).show(value));
        }
        return Ok(());
    }
    if args.smoke {
        return smoke(&bench, args.docs.as_deref().context("no page is named")?);
    }
    let (mut missed, mut failed) = (0, Vec::new());
    for (name, scenario) in SCENARIOS.into_iter().filter(|(name, _)| chosen(name)) {
        println!("== {name}");
        let mut section = Section::default();
        let machine = machine()?;
        if let Err(error) = scenario(&bench, &mut section) {
            eprintln!("error: {error:#}");
            failed.push(name);
            continue;
        }
        let text = format!("{}\n<sub>{machine}</sub>\n", section.markdown());
        println!("{text}");
        missed += section.missed;
        if let Some(docs) = args.docs.as_deref().filter(|_| !args.quick) {
            publish(docs, name, &text, &section)?;
        }
    }
    println!("targets missed: {missed}");
    ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(", "));
    Ok(())
}

/// Publishes to a copy of the page, under the marks of each scenario.
fn smoke(bench: &Bench, docs: &Path) -> Result<()> {
    let (mut section, copy) = (Section::default(), tempfile::tempdir()?);
    scenarios::smoke::every_step(bench, &mut section)?;
    fs::copy(docs.join(PAGE), copy.path().join(PAGE))?;
    let text = section.markdown();
    SCENARIOS.iter().try_for_each(|(name, _)| publish(copy.path(), name, &text, &section))
}

fn publish(docs: &Path, scenario: &str, text: &str, section: &Section) -> Result<()> {
    fs::create_dir_all(docs.join("charts"))?;
    section.charts.iter().try_for_each(|chart| chart.draw(docs))?;
    section.bar_charts.iter().try_for_each(|chart| chart.draw(docs))?;
    let page = docs.join(PAGE);
    Ok(fs::write(&page, report::splice(&fs::read_to_string(&page)?, scenario, text)?)?)
}

/// The hardware, and how busy it is.
fn machine() -> Result<String> {
    let (cpus, load) = (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/loadavg")?);
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{} cores of {}; Linux {}; load average {} at the start.",
        thread::available_parallelism()?,
        model.map_or("an unnamed processor", |(_, model)| model),
        release.split(['-', '\n']).next().unwrap_or_default(),
        load.split(' ').next().unwrap_or_default(),
    ))
}
