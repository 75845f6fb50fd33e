//! What the agent costs while the cloud stands still.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::{Testbed, usage};
use crate::trial::Measure;

impl Testbed {
    pub(super) fn idle(&mut self, seconds: u64) -> Result<()> {
        let measures = [Measure::IdleCpu, Measure::IdleProcesses, Measure::IdleWakeUps];
        for (measure, rate) in measures.into_iter().zip(self.usage_per_second(seconds)?) {
            self.samples.add(measure, rate);
        }
        Ok(())
    }

    pub(super) fn periodic_passes(&mut self, count: u64) -> Result<()> {
        const READY: &str = "in step with OVN";
        let node = self.node();
        let starts = node.agent.log()?.matches(READY).count();
        node.start_agent(&self.agent.set("reconcile_interval", "1"))?;
        lab::wait_until(|| {
            anyhow::ensure!(node.agent.log()?.matches(READY).count() > starts, "it is not ready");
            Ok(())
        })?;
        let [cpu, processes, _] = self.usage_per_second(count)?;
        self.samples.add(Measure::PeriodicCpu, cpu);
        self.samples.add(Measure::PeriodicProcesses, processes);
        Ok(())
    }

    /// CPU time, processes started and wake-ups.
    fn usage_per_second(&self, seconds: u64) -> Result<[f64; 3]> {
        self.settle()?;
        let agent = self.agent_processes()?;
        let read = || -> Result<_> {
            Ok([agent.cpu() + agent.children_cpu(), usage::started()?, agent.wake_ups()])
        };
        let before = read()?;
        thread::sleep(Duration::from_secs(seconds));
        let after = read()?;
        Ok(std::array::from_fn(|at| (after[at] - before[at]) / seconds as f64))
    }
}
