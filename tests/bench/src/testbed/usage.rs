//! What processes use, as `/proc` tells it.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lab::Process;
use nix::time::ClockId;
use nix::unistd::Pid;

pub struct Processes(Vec<Pid>);

impl Processes {
    pub fn only(process: &Process) -> Result<Self> {
        Ok(Self(vec![process.pid()?]))
    }

    /// A process and all that started on its host after it. The Python agent's helpers detach.
    pub fn since(first: &Process) -> Result<Self> {
        let (first, network) = (first.pid()?, |pid| fs::read_link(format!("/proc/{pid}/ns/net")));
        let host = network(first)?;
        let pids = fs::read_dir("/proc")?.flatten();
        let pids =
            pids.filter_map(|it| Some(Pid::from_raw(it.file_name().to_str()?.parse().ok()?)));
        Ok(Self(
            pids.filter(|&pid| pid >= first && network(pid).is_ok_and(|it| it == host)).collect(),
        ))
    }

    /// In seconds.
    pub fn cpu(&self) -> f64 {
        let clocks = self.0.iter().filter_map(|&pid| ClockId::pid_cpu_clock_id(pid).ok());
        clocks.filter_map(|clock| Some(Duration::from(clock.now().ok()?).as_secs_f64())).sum()
    }

    /// That of the programs which they have run to their end, in steps of 10 ms.
    pub fn children_cpu(&self) -> f64 {
        let ticks = |pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let times = stat.rsplit_once(") ")?.1.split(' ').skip(13).take(2);
            times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()
        };
        self.0.iter().filter_map(ticks).sum::<f64>() / 100.0
    }

    /// Waits until they use less than a twentieth of a core.
    pub fn settle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(200);
        let calm = (0..4500).any(|_| {
            let before = self.cpu();
            thread::sleep(WINDOW);
            self.cpu() - before < WINDOW.as_secs_f64() / 20.0
        });
        ensure!(calm, "the processes {:?} never come to rest", self.0);
        Ok(())
    }

    /// The sum in bytes of a size in their status, such as `VmRSS`.
    pub fn memory(&self, field: &str) -> f64 {
        let kib = self.0.iter().filter_map(|pid| status(Path::new(&format!("/proc/{pid}")), field));
        kib.sum::<f64>() * 1024.0
    }

    pub fn wake_ups(&self) -> f64 {
        let threads = self.0.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
        let threads = threads.flatten().flatten();
        threads.filter_map(|thread| status(&thread.path(), "voluntary_ctxt_switches")).sum()
    }
}

impl FromIterator<Pid> for Processes {
    fn from_iter<I: IntoIterator<Item = Pid>>(pids: I) -> Self {
        Self(pids.into_iter().collect())
    }
}

fn status(directory: &Path, field: &str) -> Option<f64> {
    let status = fs::read_to_string(directory.join("status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.split_whitespace().next()?.parse().ok()
}

/// How many processes and threads the lab has started.
pub fn started() -> Result<f64> {
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(load.split_whitespace().last().context("/proc/loadavg is empty")?.parse()?)
}
