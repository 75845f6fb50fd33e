use std::process::ExitCode;

use clap::Parser;
use ovn_bgp_agent::{cli::Cli, commands, daemon, logging};

fn main() -> ExitCode {
    let cli = Cli::parse();
    if let Some(command) = &cli.command {
        return commands::run(command, &cli);
    }
    let loaded = match configure(&cli) {
        Ok(loaded) => loaded,
        Err(error) => {
            eprintln!("{error:#}");
            return ExitCode::FAILURE;
        }
    };
    let Err(error) = daemon::run(loaded, cli.config);
    daemon::fail(format_args!("{error:#}"))
}

fn configure(cli: &Cli) -> anyhow::Result<config::Loaded> {
    let loaded = config::load(&cli.config, &config::Environment::current())?;
    logging::init(&loaded.config.logging)?;
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    Ok(loaded)
}
