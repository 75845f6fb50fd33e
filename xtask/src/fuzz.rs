//! `cargo xtask fuzz`: libFuzzer on each target in `tests/fuzz`, with stable Rust.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lab::command::Run;
use lab::runner::install_packages;

use crate::workspace::{self, BUILD_PACKAGES, cargo};

/// The coverage counters that libFuzzer steers by. Overflow checks stay on, as in any debug build.
const RUSTFLAGS: &str = "-Copt-level=1 -Cdebug-assertions -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=3 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub struct Args {
    /// How long each target runs
    #[arg(default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Run only this target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let (seeds, work) =
        (workspace::root().join("tests/fuzz/seeds"), workspace::root().join("target/fuzz"));
    let directories = fs::read_dir(&seeds)?.flatten();
    let mut targets: Vec<_> =
        directories.filter_map(|it| it.file_name().into_string().ok()).collect();
    targets.sort();
    if let Some(only) = &args.target {
        ensure!(targets.contains(only), "there is no target {only}, only {}", targets.join(", "));
        targets = vec![only.clone()];
    }

    install_packages(&[BUILD_PACKAGES.as_slice(), &["g++"]].concat())?;
    // Naming the platform keeps the flags away from build scripts, which have no libFuzzer.
    let version = cargo("--version --verbose").read()?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    let host = host.context("cargo does not name this platform")?;
    cargo("build --package fuzz --features libfuzzer-sys --locked")
        .args(["--target", host, "--target-dir"])
        .arg(&work)
        .env("RUSTFLAGS", RUSTFLAGS)
        .run()?;

    let mut failed = Vec::new();
    for target in targets {
        eprintln!("== {target}");
        let corpus = work.join("corpus").join(&target);
        fs::create_dir_all(&corpus)?;
        let status = Command::new(work.join(host).join("debug/fuzz"))
            .env("FUZZ_TARGET", &target)
            .arg(format!("-max_total_time={}", args.seconds))
            .arg(format!("-artifact_prefix={}-", work.join(&target).display()))
            .args(["-max_len=8192", "-timeout=20", "-verbosity=0", "-print_final_stats=1"])
            .args([corpus, seeds.join(&target)])
            .status()?;
        if !status.success() {
            failed.push(target);
        }
    }
    ensure!(failed.is_empty(), "failed: {}; the inputs are in target/fuzz", failed.join(", "));
    Ok(())
}
