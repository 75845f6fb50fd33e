//! The project's own commands. This crate must build on a machine that has only Rust.

mod bench;
mod chaos;
mod demo;
mod fuzz;
mod package;
mod shell;
mod system;
mod test;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's own commands")]
enum Task {
    /// Show the agent at work in a small cloud (needs root)
    Demo(demo::Args),
    /// Check format and lints, and run every test (needs root)
    Test,
    /// Run only the system tests (needs root)
    System(system::Args),
    /// Mix cloud changes and faults at random, and check the result (needs root)
    Chaos(chaos::Args),
    /// Build a .deb and an .rpm
    Package(package::Args),
    /// Time the agent beside the Python agent, and update docs/explanation/performance.md (needs root)
    Bench(bench::Args),
    /// Fuzz the parsers
    Fuzz(fuzz::Args),
    /// Run a command, or a shell, in the lab's root and kernel (needs root)
    Shell(shell::Args),
}

fn main() -> ExitCode {
    lab::runner::serve_stage();
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Test => test::run(),
        Task::System(args) => system::run(&args),
        Task::Chaos(args) => chaos::run(&args),
        Task::Package(args) => package::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Shell(args) => shell::run(&args),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
