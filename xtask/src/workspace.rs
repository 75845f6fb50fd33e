//! Building the workspace, and handing the result to the lab.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use lab::runner::{Job, Runner, install_packages};
use serde_json::Value;

pub const AGENT: &str = "ovn-bgp-agent";

/// What compiling the agent needs besides Rust.
pub const BUILD_PACKAGES: [&str; 2] = ["libssl-dev", "pkg-config"];

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn cargo(args: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).args(args.split_whitespace());
    cargo
}

/// Builds a binary and returns its path.
pub fn build(binary: &str, profile: &str) -> Result<PathBuf> {
    install_packages(&BUILD_PACKAGES)?;
    // The whole workspace's features, so that what `cargo test` compiled is used again.
    let messages = cargo("build --workspace --message-format=json-render-diagnostics")
        .args(["--bin", binary, "--profile", profile])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(messages.status.success(), "cannot build {binary}");
    serde_json::Deserializer::from_slice(&messages.stdout)
        .into_iter::<Value>()
        .find_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .with_context(|| format!("cargo built no {binary}"))
}

/// Runs a job on the terminal, with the agent on its `PATH`.
pub fn run_with_agent(job: Job, interactive: bool) -> Result<()> {
    run_with_agent_on(&Runner::new()?, job, interactive)
}

pub fn run_with_agent_on(runner: &Runner, job: Job, interactive: bool) -> Result<()> {
    let mut command = runner.command(&job.share(build(AGENT, "dev")?, AGENT))?;
    if interactive {
        command.stdin(Stdio::inherit());
    }
    let status = command.status()?;
    ensure!(status.success(), "the job in the lab ended with {status}");
    Ok(())
}
