//! How long a restarted FRR is without the agent's lines.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Testbed;
use crate::trial::Measure;

impl Testbed {
    pub(super) fn restart_frr(&mut self) -> Result<()> {
        let node = self.node();
        let mark = node.agent.log()?.len();
        node.frr.restart()?;
        let start = Instant::now();
        lab::wait_until(|| {
            let done = node.agent.log()?[mark..].contains("FRR has our configuration again");
            ensure!(done, "FRR has not been configured");
            Ok(())
        })?;
        self.samples.add(Measure::Reconfigured, start.elapsed().as_secs_f64());
        self.settle()
    }
}
