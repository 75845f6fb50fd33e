//! `cargo xtask shell`: the lab's tools and kernel, with no fabric brought up.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};
use lab::runner::Job;

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// What to run instead of a shell; the checkout is /mnt/shared/project
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let interactive = args.command.is_empty();
    ensure!(
        !interactive || stdin().is_terminal(),
        "a shell needs a terminal; name a command instead"
    );
    let job = if interactive { Job::new(["bash"]) } else { Job::new(&args.command) };
    workspace::run_with_agent(job.share(workspace::root(), "project"), interactive)
}
