//! A long-running program on a host, which a test can stop, kill and start again.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::{Host, wait_until};

const LOGS: &str = "/tmp/logs";

/// Dropping it kills the program.
pub struct Process {
    host: Host,
    name: String,
    ready_socket: Option<String>,
    state: Mutex<State>,
}

struct State {
    command: Vec<String>,
    child: Option<Child>,
}

impl Process {
    /// A program that is not started yet. It must stay in the foreground.
    pub fn new(
        host: &Host,
        name: &str,
        command: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        let state = Mutex::new(State { command, child: None });
        Self { host: host.clone(), name: name.to_owned(), ready_socket: None, state }
    }

    /// Makes [`start`](Self::start) wait until the program listens on this unix socket.
    pub fn ready_at(mut self, socket: &str) -> Self {
        self.ready_socket = Some(socket.to_owned());
        self
    }

    /// Changes what the next start runs.
    pub fn set_command(&self, command: Vec<String>) {
        self.state().command = command;
    }

    pub fn start(&self) -> Result<()> {
        ensure!(!self.is_running(), "{} is already running on {}", self.name, self.host.name);
        let command = self.state().command.clone();
        let (program, args) = command.split_first().context("empty command")?;
        fs::create_dir_all(LOGS)?;
        let log = File::options().create(true).append(true).open(self.log_path())?;
        self.state().child = Some(self.host.enter(|| {
            let mut command = Command::new(program);
            command.args(args).process_group(0).stdin(Stdio::null());
            let child = command.stdout(log.try_clone()?).stderr(log).spawn();
            child.with_context(|| format!("cannot start {program}"))
        })?);
        if let Some(socket) = &self.ready_socket {
            let listening = self.host.enter(|| wait_until(|| Ok(UnixStream::connect(socket)?)));
            listening.with_context(|| format!("{} did not open {socket}", self.name))?;
        }
        Ok(())
    }

    /// Sends SIGTERM and waits.
    pub fn stop(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        self.wait()
    }

    /// Sends SIGKILL, to its children too, and waits.
    pub fn kill(&self) -> Result<ExitStatus> {
        killpg(self.pid()?, Signal::SIGKILL)?;
        self.wait()
    }

    pub fn restart(&self) -> Result<()> {
        self.stop()?;
        self.start()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid()?, signal)?)
    }

    /// Waits for the program to end by itself.
    pub fn wait(&self) -> Result<ExitStatus> {
        wait_until(|| {
            let status = self.state().child.as_mut().context("never started")?.try_wait()?;
            status.with_context(|| format!("{} still runs on {}", self.name, self.host.name))
        })
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_ok()
    }

    /// Fails unless the program is running.
    pub fn pid(&self) -> Result<Pid> {
        let mut state = self.state();
        let child = state.child.as_mut().context("never started")?;
        let ended = child.try_wait()?;
        ensure!(ended.is_none(), "{} on {} has ended: {ended:?}", self.name, self.host.name);
        Ok(Pid::from_raw(child.id().try_into()?))
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> Result<String> {
        read_log(&self.log_path())
    }

    /// Waits until it has printed this text, and returns the line.
    pub fn expect_logged(&self, text: &str) -> Result<String> {
        wait_until(|| {
            let line = self.log()?.lines().find(|line| line.contains(text)).map(String::from);
            line.with_context(|| format!("{} has not logged {text:?}", self.name))
        })
    }

    fn log_path(&self) -> PathBuf {
        Path::new(LOGS).join(format!("{}.{}", self.host.name, self.name))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails only if the program is not running.
        let _ = self.kill();
    }
}

/// The end of every log, for a failure report. The agents' come last and are longer.
pub fn log_tails() -> Result<String> {
    let is_agent = |path: &Path| path.extension().is_some_and(|name| name == "agent");
    let mut paths: Vec<PathBuf> = fs::read_dir(LOGS)?.flatten().map(|file| file.path()).collect();
    paths.sort_by_key(|path| (is_agent(path), path.clone()));
    let mut report = String::new();
    for path in paths {
        let log = read_log(&path)?;
        let lines: Vec<&str> = log.lines().filter(|line| !is_routine(line)).collect();
        let usual = lines.len().saturating_sub(if is_agent(&path) { 30 } else { 4 });
        // FRR follows this line with a backtrace.
        let crash = lines.iter().rposition(|line| line.contains("Received signal"));
        let tail = &lines[crash.map_or(usual, |crash| crash.saturating_sub(4))..];
        if !tail.is_empty() {
            report += &format!("--- {}\n{}\n", path.display(), tail.join("\n"));
        }
    }
    Ok(report)
}

/// Open vSwitch and OVN report their own statistics, which would crowd out the rest.
fn is_routine(line: &str) -> bool {
    line.is_empty()
        || ["|memory", "|coverage|", "|connmgr|INFO"].iter().any(|topic| line.contains(topic))
}

fn read_log(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}
