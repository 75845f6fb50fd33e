//! `cargo xtask system`: each system test in a lab of its own, several at a time.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::command::Run;
use lab::runner::{FIRST_RELEASE, Job, Runner, Stack, build_first_release, promtool};
use lab::{Layout, in_parallel};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::workspace::{self, AGENT};

pub const TESTS: &str = "system-tests";
const LIMIT: Duration = Duration::from_secs(600);

#[derive(clap::Args, Default)]
pub struct Args {
    /// Run only the tests whose name contains one of these
    filters: Vec<String>,
    /// Match the filters against whole names
    #[arg(long)]
    exact: bool,
    /// Leave out the tests whose name contains this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// List the selected tests, and run none
    #[arg(long)]
    list: bool,
    /// Run the slow tests too, and each test with every driver and layout; a filter implies this
    #[arg(long, visible_alias = "include-ignored")]
    thorough: bool,
    /// Run only the tests in this layout: classic or compact
    #[arg(long, conflicts_with_all = ["python", "old_stack"])]
    layout: Option<Layout>,
    /// Test this binary instead of a fresh debug build
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
    /// Test the Python agent instead; it fails some
    #[arg(long, conflicts_with = "agent")]
    python: bool,
    /// Run the Southbound drivers' packet tests on Debian 12's OVN, Open vSwitch and FRR
    #[arg(long, conflicts_with = "python")]
    old_stack: bool,
    /// Show what passing tests print, too
    #[arg(long, visible_aliases = ["no-capture", "nocapture"])]
    show_output: bool,
    /// How many labs run at once [default: 2]
    #[arg(long, short, visible_alias = "test-threads")]
    jobs: Option<NonZeroUsize>,
}

impl Args {
    /// One packet test of this binary, with each driver.
    pub fn packets_through(agent: PathBuf) -> Self {
        Self { filters: vec!["vms_answer_on_flat".into()], agent: Some(agent), ..Self::default() }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let stack = if args.old_stack { Stack::Old } else { Stack::Current };
    let runner = Runner::new()?.with_stack(stack)?;
    let agent = args.agent.clone().map_or_else(|| workspace::build(AGENT, "dev"), Ok)?;
    let tests = workspace::build(TESTS, "dev")?;
    let promtool = promtool()?;
    let list = match stack {
        Stack::Old => "--list-old",
        Stack::Current if args.thorough || !args.filters.is_empty() => "--list-all",
        Stack::Current => "--list",
    };
    let layout = args.layout.or(args.python.then_some(Layout::Classic));
    let listed = Command::new(&tests).arg(list).args(layout.map(Layout::name)).read()?;
    let chosen = |name: &&str| {
        let matches =
            |filter: &String| if args.exact { name == filter } else { name.contains(filter) };
        (args.filters.is_empty() || args.filters.iter().any(matches))
            && !args.skip.iter().any(matches)
    };
    let names: Vec<&str> = listed.lines().filter(chosen).collect();
    ensure!(!names.is_empty(), "no test matches; there are:\n{listed}");
    if args.list {
        names.iter().for_each(|name| println!("{name}: test"));
        return Ok(());
    }
    let is_upgrade = |name: &&str| name.starts_with("upgrade::from_release");
    let first_release =
        names.iter().any(is_upgrade).then(|| build_first_release(&workspace::root()));
    let first_release = first_release.transpose()?;
    println!("running {} system tests on {}", names.len(), runner.kernel());

    cpu_of_ended_children()?;
    let next = AtomicUsize::new(0);
    let failures = in_parallel(0..args.jobs.map_or(2, NonZeroUsize::get), |_| {
        let mut failures = Vec::new();
        while let Some(&name) = names.get(next.fetch_add(1, Ordering::Relaxed)) {
            let job = Job::new([TESTS, name].into_iter().chain(args.python.then_some("--python")))
                .share(&tests, TESTS)
                .share(&agent, AGENT)
                .share(&promtool, "promtool")
                .share(workspace::root(), "project")
                .limit(LIMIT);
            let job = first_release.iter().fold(job, |job, path| job.share(path, FIRST_RELEASE));
            if !passes(name, runner.command(&job)?, args.show_output)? {
                failures.push(name);
            }
        }
        Ok(failures)
    })?
    .concat();
    failures.iter().for_each(|name| println!("failed: {name}"));
    println!("{} passed, {} failed", names.len() - failures.len(), failures.len());
    if !failures.is_empty() {
        std::process::exit(1);
    }
    Ok(())
}

fn passes(name: &str, mut test: Command, show_output: bool) -> Result<bool> {
    let start = Instant::now();
    let output = test.output()?;
    let passed = output.status.success();
    let said =
        if passed && !show_output { Vec::new() } else { [output.stdout, output.stderr].concat() };
    let (result, seconds) = (if passed { "ok" } else { "FAILED" }, start.elapsed().as_secs_f32());
    let (cpu, said) = (cpu_of_ended_children()?, String::from_utf8_lossy(&said));
    print!("test {name} ... {result} ({seconds:.1} s, {cpu:.1} s of CPU)\n{said}");
    Ok(passed)
}

/// The seconds used by the children that have ended since the last call.
fn cpu_of_ended_children() -> Result<f32> {
    static COUNTED: AtomicI64 = AtomicI64::new(0);
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let total = (usage.user_time() + usage.system_time()).num_milliseconds();
    Ok((total - COUNTED.swap(total, Ordering::Relaxed)) as f32 / 1000.0)
}
