//! `cargo xtask bench`: builds the benchmark and the agent for release, and runs the one on the other.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use lab::command::Run;

use crate::workspace::{self, AGENT};

#[derive(clap::Args)]
pub struct Args {
    /// Run only the scenarios whose name contains one of these
    filters: Vec<String>,
    /// Use small sizes, and leave docs/explanation/performance.md as it is
    #[arg(long)]
    quick: bool,
    /// Run one trial, given as a run prints it, and list its figures
    #[arg(long, value_name = "JSON", conflicts_with_all = ["filters", "quick"])]
    trial: Option<String>,
    /// Measure this binary instead of a fresh build, and leave the page as it is
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut bench = Command::new(workspace::build("bench", "release")?);
    bench.args(args.trial.iter().flat_map(|trial| ["--trial", trial]));
    bench.args(&args.filters).args(args.quick.then_some("--quick")).arg("--agent");
    match &args.agent {
        Some(agent) => bench.arg(agent.canonicalize()?),
        None => {
            bench.arg(workspace::build(AGENT, "release")?);
            bench.arg("--docs").arg(workspace::root().join("docs/explanation"))
        }
    };
    bench.run()
}

/// Checks with debug builds that the benchmark still works.
pub fn smoke() -> Result<()> {
    let mut bench = Command::new(workspace::build("bench", "dev")?);
    bench.args(["--smoke", "--agent"]).arg(workspace::build(AGENT, "dev")?);
    bench.arg("--docs").arg(workspace::root().join("docs/explanation")).run()
}
