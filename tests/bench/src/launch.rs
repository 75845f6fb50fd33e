//! Gives each trial a lab of its own.

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lab::command::Run;
use lab::runner::{Job, Runner};
use tempfile::NamedTempFile;

use crate::cloud::Cloud;
use crate::loss::{Loss, LossTrial};
use crate::testbed::RECORDS;
use crate::trial::{CUT_OFF, Figures, Implementation, Kernel, Samples, Step, Trial};

const LIMIT: Duration = CUT_OFF.saturating_mul(2);

pub struct Bench {
    agent: PathBuf,
    quick: bool,
    host: Runner,
    /// Made on demand, since it may have to build a kernel.
    full: OnceCell<Runner>,
}

impl Bench {
    pub fn new(agent: PathBuf, quick: bool) -> Result<Self> {
        Ok(Self { agent, quick, host: Runner::on_host_kernel()?, full: OnceCell::new() })
    }

    /// The first in a quick run, and otherwise the second.
    pub fn size<T>(&self, quick: T, full: T) -> T {
        if self.quick { quick } else { full }
    }

    fn runner(&self, kernel: Kernel) -> Result<&Runner> {
        match (kernel, self.full.get()) {
            (Kernel::Host, _) => Ok(&self.host),
            (Kernel::Full, Some(runner)) => Ok(runner),
            (Kernel::Full, None) => Runner::new().map(|runner| self.full.get_or_init(|| runner)),
        }
    }

    /// In words.
    pub fn kernel(&self, kernel: Kernel) -> Result<&'static str> {
        Ok(self.runner(kernel)?.kernel())
    }

    pub fn run(
        &self,
        implementation: Implementation,
        kernel: Kernel,
        cloud: Cloud,
        steps: &[Step],
    ) -> Result<Figures> {
        self.run_trial(&Trial { implementation, kernel, cloud, steps: steps.to_vec() })
    }

    /// Returns what runs the trial, which any thread may call.
    pub fn prepare_loss_trial(
        &self,
        trial: LossTrial,
    ) -> Result<impl FnOnce() -> Result<Vec<Loss>> + Send + use<>> {
        let order = serde_json::to_string(&trial)?;
        let job = Job::new(["bench", "--inside-loss", &order])
            .share(env::current_exe()?, "bench")
            .share(&self.agent, "ovn-bgp-agent")
            .userspace_datapath(true)
            .limit(LIMIT);
        let mut command = self.host.command(&job)?;
        Ok(move || {
            let output = command.read().with_context(|| format!("in the trial {order}"))?;
            Ok(serde_json::from_str(output.lines().last().unwrap_or_default())?)
        })
    }

    pub fn run_trial(&self, trial: &Trial) -> Result<Figures> {
        let (start, order, kernel) = (Instant::now(), serde_json::to_string(trial)?, trial.kernel);
        let records = NamedTempFile::new()?;
        trial.cloud.write(records.as_file())?;
        let job = Job::new(["bench", "--inside", &order])
            .share(env::current_exe()?, "bench")
            .share(&self.agent, "ovn-bgp-agent")
            .share(records.path(), RECORDS)
            .userspace_datapath(kernel == Kernel::Host)
            .guest_memory_gib(6)
            .limit(LIMIT);
        let output = self.runner(kernel)?.command(&job)?.read();
        let output = output.with_context(|| format!("in the trial {order}"))?;
        let samples: Samples = serde_json::from_str(output.lines().last().unwrap_or_default())
            .with_context(|| format!("the trial ended with no figures:\n{output}"))?;
        eprintln!("bench: {:>4} s  {order}", start.elapsed().as_secs());
        Ok(samples.medians())
    }
}
