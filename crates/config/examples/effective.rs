//! Prints the configuration that the agent would run with, given the same flags.

use std::{env, process::ExitCode};

use config::{Args, Environment};

fn main() -> ExitCode {
    let args = Args::parse_from(env::args_os().skip(1)).unwrap_or_else(|error| error.exit());
    let environment = Environment { program: "ovn-bgp-agent".into(), ..Environment::current() };
    match config::load(&args, &environment) {
        Ok(loaded) => {
            for warning in loaded.warnings {
                eprintln!("warning: {warning}");
            }
            println!("{:#?}", loaded.config);
            ExitCode::SUCCESS
        }
        Err(errors) => {
            eprintln!("{errors}");
            ExitCode::FAILURE
        }
    }
}
