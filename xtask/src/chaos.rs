//! `cargo xtask chaos`: cloud changes and faults at random, for as long as asked.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use lab::runner::Job;

use crate::system::TESTS;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// Repeat the steps of an earlier run [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// How long to start new rounds for
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// The agents' driver
    #[arg(long, default_value = "northbound", value_parser = ["northbound", "southbound", "evpn"])]
    driver: String,
    /// The agents' exposing_method
    #[arg(long, default_value = "underlay", value_parser = ["underlay", "ovn", "vrf", "l2vni", "dynamic"])]
    method: String,
    /// The agents' kernel_layout
    #[arg(long, default_value = "classic", value_parser = ["classic", "compact"])]
    layout: String,
}

pub fn run(Args { seed, minutes, driver, method, layout }: &Args) -> Result<()> {
    let seed = seed.unwrap_or(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
    println!(
        "cargo xtask chaos --seed {seed} --minutes {minutes} --driver {driver} --method {method} --layout {layout}"
    );
    let job = Job::new([
        TESTS,
        "--chaos",
        &seed.to_string(),
        &minutes.to_string(),
        driver,
        method,
        layout,
    ]);
    workspace::run_with_agent(job.share(workspace::build(TESTS, "dev")?, TESTS), false)
}
