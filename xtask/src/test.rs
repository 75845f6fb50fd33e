//! `cargo xtask test`: everything that CI checks, the quickest first.

use std::process::Command;

use anyhow::Result;
use lab::command::Run;
use lab::runner::install_packages;

use crate::workspace::{self, BUILD_PACKAGES, cargo};
use crate::{bench, system};

pub fn run() -> Result<()> {
    install_packages(&[BUILD_PACKAGES.as_slice(), &["shellcheck"]].concat())?;
    eprintln!("== format");
    cargo("fmt --all --check").run()?;
    eprintln!("== lints");
    let scripts = [".ci/run", "deploy/debian/postinst", "deploy/debian/prerm"];
    Command::new("shellcheck").current_dir(workspace::root()).args(scripts).run()?;
    cargo("clippy --workspace --all-targets --locked -- -D warnings").run()?;
    eprintln!("== unit and property tests");
    cargo("test --workspace --locked").run()?;
    eprintln!("== the benchmark, at tiny sizes");
    bench::smoke()?;
    eprintln!("== system tests");
    system::run(&system::Args::default())
}
