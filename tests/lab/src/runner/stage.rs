//! The first process of the lab's namespaces, and the first process of its guest.
//! Both are the calling program itself, started again with a marker argument.

use std::env;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::reboot::{RebootMode, reboot};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::termios::{self, OutputFlags, SetArg};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, pivot_root};

use super::{Job, Runner, SHARED};

pub(super) const ISOLATED: &str = "--lab-stage-isolated";
const GUEST: &str = "--lab-stage-guest";

const INIT: &str = "/mnt/init";
const KERNEL: &str = "/mnt/linux";
const KERNEL_LOG: &str = "/mnt/kernel.log";
const JOB: &str = "/mnt/job.json";
const STATUS: &str = "/mnt/status";
const CONSOLE: &str = "/dev/tty0";
const LAB_FAILED: i32 = 125;

/// Returns at once unless this process was started as one of the lab's stages.
pub fn serve_stage() {
    let args: Vec<String> = env::args().skip(1).collect();
    let result = match args.as_slice() {
        [marker, order] if marker == ISOLATED => isolated(order),
        [marker, ..] if marker == GUEST => guest(),
        _ => return,
    };
    process::exit(result.unwrap_or_else(|error| {
        eprintln!("lab: {error:#}");
        LAB_FAILED
    }));
}

pub(crate) fn ensure_inside() -> Result<()> {
    ensure!(Path::new(JOB).exists(), "this runs only inside the lab: start it with cargo xtask");
    Ok(())
}

/// The job that this process belongs to, and whether it has a terminal.
pub(crate) fn job_here() -> Result<(Job, bool)> {
    Ok(serde_json::from_str(&fs::read_to_string(JOB)?)?)
}

fn isolated(order: &str) -> Result<i32> {
    ensure!(process::id() == 1, "this stage must be the first process of a namespace");
    let (runner, job): (Runner, Job) = serde_json::from_str(order)?;
    if let Some(limit) = job.limit {
        thread::spawn(move || {
            thread::sleep(limit);
            eprintln!("lab: stopped after {} s", limit.as_secs());
            process::exit(LAB_FAILED);
        });
    }
    enter_root(&runner, &job)?;
    match runner.guest_kernel {
        Some(_) => boot(&job),
        None => run(&job.command),
    }
}

/// The cached root stays read-only, so that any number of labs can share it.
fn enter_root(runner: &Runner, job: &Job) -> Result<()> {
    let inside = |path: &str| runner.root.join(path.trim_start_matches('/'));
    bind(&runner.root, &runner.root)?;
    let read_only = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    mount(None::<&str>, &runner.root, None::<&str>, read_only, None::<&str>)?;
    mount_fresh("tmpfs", inside("/mnt"))?;
    mount_fresh("proc", inside("/proc"))?;
    bind(Path::new("/dev"), &inside("/dev"))?;
    fs::copy("/proc/self/exe", inside(INIT))?;
    if let Some(kernel) = &runner.guest_kernel {
        bind(kernel, &inside(KERNEL))?;
    }
    fs::create_dir(inside(SHARED))?;
    for (path, name) in &job.shared {
        bind(path, &inside(SHARED).join(name))?;
    }
    // Not chroot: entering a host's mount namespace would escape from that.
    env::set_current_dir(&runner.root)?;
    pivot_root(".", ".").context("cannot change the root")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    env::set_current_dir("/")?;
    fs::write(JOB, serde_json::to_string(&(job, io::stdin().is_terminal()))?)?;
    mount_scratch()
}

fn boot(job: &Job) -> Result<i32> {
    let interactive = io::stdin().is_terminal();
    // A session of its own, because the guest signals its whole process group when it halts.
    let mut linux = Command::new("setsid");
    linux
        .args([KERNEL, "seccomp=on", "quiet", "loglevel=1", "con=null"])
        .arg(if interactive { "con0=fd:0,fd:1" } else { "con0=null,fd:1" })
        .arg(format!("mem={}G", job.guest_memory_gib))
        .args(["root=/dev/root", "rootfstype=hostfs", "rootflags=/", "rw"])
        .args([&format!("init={INIT}"), "--", GUEST])
        .env_clear()
        .envs([("HOME", "/tmp"), ("TMPDIR", "/tmp")])
        .stderr(File::create(KERNEL_LOG)?);
    // The guest makes its output non-blocking, which must not reach a pipe that others share.
    let mut linux = if interactive { &mut linux } else { linux.stdout(Stdio::piped()) }.spawn()?;
    if let Some(mut console) = linux.stdout.take() {
        io::copy(&mut console, &mut io::stdout())?;
    }
    let ended = linux.wait()?;
    let status = fs::read_to_string(STATUS).with_context(|| {
        format!(
            "the guest kernel ended early ({ended}). User-Mode Linux needs seccomp filters and \
             executable shared memory, which some sandboxes forbid. It said:\n{}",
            fs::read_to_string(KERNEL_LOG).unwrap_or_default()
        )
    })?;
    Ok(status.parse()?)
}

fn guest() -> Result<i32> {
    ensure!(process::id() == 1, "this stage must be the first process of a guest");
    ensure_inside()?;
    mount_fresh("proc", "/proc")?;
    fs::create_dir("/dev/shm")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    mount_scratch()?;
    let (job, interactive) = job_here()?;
    let mut command = job.command;
    if interactive {
        // The guest's /dev/console cannot be a controlling terminal, which a shell needs.
        let on_console = format!("exec setsid --ctty \"$@\" <>{CONSOLE} >&0 2>&0");
        command.splice(..0, ["sh", "-c", &on_console, "sh"].map(String::from));
    } else {
        let mut settings = termios::tcgetattr(io::stdout())?;
        settings.output_flags.remove(OutputFlags::OPOST);
        termios::tcsetattr(io::stdout(), SetArg::TCSANOW, &settings)?;
    }
    fs::write(STATUS, run(&command)?.to_string())?;
    termios::tcdrain(io::stdout())?;
    // Silences the kernel's farewell.
    fs::write("/proc/sys/kernel/printk", "0")?;
    match reboot(RebootMode::RB_POWER_OFF)? {}
}

/// Runs the job, and meanwhile reaps orphans, as a first process must.
fn run(command: &[String]) -> Result<i32> {
    // FRR and Python close every possible descriptor before exec, which is slow in a guest.
    setrlimit(Resource::RLIMIT_NOFILE, 4096, 4096)?;
    let (program, args) = command.split_first().context("the job has no command")?;
    let child = Command::new(program)
        .args(args)
        .env_clear()
        .env("PATH", format!("{SHARED}:/usr/sbin:/usr/bin"))
        .envs([("HOME", "/tmp"), ("TERM", "xterm")])
        .spawn();
    let child = child.with_context(|| format!("cannot run {program}"))?;
    let job = Pid::from_raw(child.id().try_into()?);
    loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == job => return Ok(code),
            WaitStatus::Signaled(pid, signal, _) if pid == job => return Ok(128 + signal as i32),
            _ => {}
        }
    }
}

fn mount_scratch() -> Result<()> {
    for directory in ["/run", "/tmp", "/var/tmp", "/var/log", "/dev/shm"] {
        mount_fresh("tmpfs", directory)?;
    }
    mount_fresh("sysfs", "/sys")
}

pub(crate) fn mount_fresh(kind: &str, at: impl AsRef<Path>) -> Result<()> {
    mount(Some(kind), at.as_ref(), Some(kind), MsFlags::empty(), None::<&str>)
        .with_context(|| format!("cannot mount {kind} on {}", at.as_ref().display()))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else {
        File::create(target)?;
    }
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)
        .with_context(|| format!("cannot share {}", source.display()))
}
