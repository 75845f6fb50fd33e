//! Counts the packets that are lost in each phase of a move.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lab::{Host, Traffic, wait_until, wait_until_with_timeout};

/// Enough for each flow to be tried twice.
const WINDOW: usize = 2 * Traffic::FLOWS;

/// How long the flows of an agent that is only measured get to come through.
const GRACE: Duration = Duration::from_secs(20);

/// What becomes of flows that stay dead.
#[derive(Clone, Copy, PartialEq)]
pub enum RunMode {
    /// They fail the test.
    Assert,
    /// They are counted.
    Compare,
}

pub struct Meter {
    run_mode: RunMode,
    streams: Vec<(&'static str, Traffic)>,
}

/// For each stream, how many flows still lost their packets when a phase ended.
pub type DeadFlows = Vec<usize>;

impl Meter {
    /// Returns once every flow of every stream gets through.
    pub fn start(run_mode: RunMode, streams: &[(&'static str, &Host, &str)]) -> Result<Self> {
        let start = |&(name, from, to): &(_, &Host, &str)| Ok((name, Traffic::start(from, to)?));
        let mut meter =
            Self { run_mode, streams: streams.iter().map(start).collect::<Result<_>>()? };
        meter.wait_until_whole().context("before the move")?;
        if run_mode == RunMode::Compare {
            let works = |traffic: &Traffic| traffic.lost(last(WINDOW, traffic.settled())) < WINDOW;
            for (name, _) in meter.streams.extract_if(.., |(_, traffic)| !works(traffic)) {
                println!("{name} is not reached even before the move");
            }
        }
        let names: String = meter.streams.iter().map(|(name, ..)| format!("{name:>24}")).collect();
        println!("{:<34}{names}", "packets lost of those sent");
        Ok(meter)
    }

    /// A phase that lasts until every flow gets through again.
    pub fn recover(&self, phase: &str, step: impl FnOnce() -> Result<()>) -> Result<()> {
        self.measure(phase, || step().and_then(|()| self.wait_until_whole())).map(drop)
    }

    /// A phase that lasts for so many seconds' worth of packets, whatever becomes of them.
    pub fn hold(
        &self,
        phase: &str,
        seconds: usize,
        step: impl FnOnce() -> Result<()>,
    ) -> Result<DeadFlows> {
        self.measure(phase, || {
            step()?;
            // A second at a time, because one wait has only so much patience.
            (0..seconds).try_for_each(|_| self.let_pass(Traffic::RATE))
        })
    }

    fn measure(&self, phase: &str, run: impl FnOnce() -> Result<()>) -> Result<DeadFlows> {
        let from = self.sent();
        run().with_context(|| phase.to_owned())?;
        let until = self.sent();
        // The answers to the last round are read a round later.
        self.let_pass(Traffic::FLOWS)?;
        let (mut line, mut dead) = (format!("{phase:<34}"), DeadFlows::new());
        for (((_, traffic), from), until) in self.streams.iter().zip(from).zip(until) {
            let flows = traffic.lost(last(Traffic::FLOWS, until));
            let note = if flows > 0 { format!(", {flows} dead") } else { String::new() };
            line +=
                &format!("{:>24}", format!("{}/{}{note}", traffic.lost(from..until), until - from));
            dead.push(flows);
        }
        println!("{line}");
        Ok(dead)
    }

    fn sent(&self) -> Vec<usize> {
        self.streams.iter().map(|(_, traffic)| traffic.sent()).collect()
    }

    pub fn let_pass(&self, packets: usize) -> Result<()> {
        let from = self.sent();
        wait_until(|| {
            let passed = self.sent().iter().zip(&from).all(|(now, from)| now - from >= packets);
            ensure!(passed, "the traffic has stopped");
            Ok(())
        })
    }

    fn wait_until_whole(&self) -> Result<()> {
        self.let_pass(WINDOW + Traffic::FLOWS)?;
        let whole = || {
            for (name, traffic) in &self.streams {
                let lost = traffic.lost(last(WINDOW, traffic.settled()));
                ensure!(lost == 0, "{name}: {lost} of the last {WINDOW} packets were lost");
            }
            Ok(())
        };
        match self.run_mode {
            RunMode::Assert => wait_until(whole),
            // With no route to wait for, a slow agent may not even have begun.
            RunMode::Compare => {
                self.let_pass(5 * Traffic::RATE)?;
                wait_until_with_timeout(GRACE, whole).or(Ok(()))
            }
        }
    }
}

fn last(count: usize, end: usize) -> Range<usize> {
    end.saturating_sub(count)..end
}
