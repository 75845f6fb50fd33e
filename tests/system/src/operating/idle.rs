//! Being ready to answer costs nothing.

use std::fs;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use lab::{Agent, Process};

use super::Operator;
use crate::fixture::OnePort;

/// Longer than `frr_reconcile_interval`.
const QUIET: Duration = Duration::from_secs(20);

pub fn nothing_serves_or_is_started_while_nobody_asks(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let operator = Operator { node: &one.lab.nodes[0], agent };
    operator.expect(&["status"], 0, &[])?;
    operator.expect_metrics(&["ready 1"])?;
    let pid = operator.node.agent.pid()?;
    let wakeups = || {
        let mut lines = Vec::new();
        for task in fs::read_dir(format!("/proc/{pid}/task"))? {
            let status = fs::read_to_string(task?.path().join("status")).unwrap_or_default();
            let name = status.lines().next().and_then(|it| it.split('\t').nth(1));
            if name.is_some_and(|it| ["http", "control", "service"].contains(&it)) {
                lines.extend(status.lines().filter(|it| it.starts_with("vol")).map(String::from));
            }
        }
        anyhow::Ok(lines)
    };
    let command = format!("strace -f --trace=process --attach={pid}");
    let trace = Process::new(operator.node, "strace", command.split(' '));
    trace.start()?;
    trace.expect_logged("attached")?;
    // Attaching wakes each thread once.
    thread::sleep(QUIET / 10);
    let before = wakeups()?;
    thread::sleep(QUIET);
    ensure!(before.len() == 4 && wakeups()? == before, "a serving thread woke: {before:?}");
    ensure!(!trace.log()?.contains('('), "the idle agent did this:\n{}", trace.log()?);
    Ok(())
}
