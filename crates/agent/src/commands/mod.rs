//! The commands. Each prints one answer, as text or as JSON, and says by its exit code what it found.

mod audit;
mod check;
mod cleanup;
mod cloud;
mod drain;
mod explain;
pub mod output;
mod plan;
mod routing_config;
mod status;

use std::{io, process::ExitCode};

use self::output::Output;
use crate::{
    cli::{Cli, Command},
    control::NoDaemon,
    text::printable,
};

/// The help text lists these. The parser of the command line has 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// Something is not as it should be, or would change.
    ProblemsFound = 3,
    NoDaemon = 4,
}

impl Exit {
    pub fn success_if(fine: bool) -> Self {
        if fine { Self::Success } else { Self::ProblemsFound }
    }
}

pub fn run(command: &Command, cli: &Cli) -> ExitCode {
    let output = Output::new(cli.json);
    // Those that ask the daemon read no configuration, so they also work while its file is bad.
    let result = match command {
        Command::Status(args) => status::run(args, output),
        Command::Audit(args) => configure(cli).and_then(|it| audit::run(args, &it.config, output)),
        Command::Explain(args) if !args.backup.is_empty() => {
            configure(cli).and_then(|it| explain::run_offline(args, &it.config, output))
        }
        Command::Explain(args) => explain::run(args, output),
        Command::Plan(args) => configure(cli).and_then(|it| plan::run(args, &it, output)),
        Command::RoutingConfig => {
            configure(cli).and_then(|it| routing_config::run(&it.config, output))
        }
        Command::Drain(args) => drain::run_drain(args, output),
        Command::Undrain => drain::run_undrain(output),
        Command::Check => check::run(&cli.config, output),
        Command::Cleanup(args) => {
            configure(cli).and_then(|it| cleanup::run(args, &it.config, output))
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| report_error(&error)) as u8)
}

fn configure(cli: &Cli) -> anyhow::Result<config::Loaded> {
    Ok(config::load(&cli.config, &config::Environment::current())?)
}

fn report_error(error: &anyhow::Error) -> Exit {
    if !error.is::<output::ReaderGone>() {
        for line in format!("{error:#}").lines() {
            io::Write::write_all(&mut io::stderr(), format!("{}\n", printable(line)).as_bytes())
                .ok();
        }
    }
    if error.is::<NoDaemon>() { Exit::NoDaemon } else { Exit::Failure }
}
