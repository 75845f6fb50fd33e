//! Counts what two streams lose during an action.

use std::time::Duration;

use anyhow::{Result, ensure};
use lab::{Host, Traffic, wait_until_with_timeout};

use super::Loss;

/// A loss that begins later than this after the action is not counted.
const OBSERVED_PACKETS: usize = 2 * Traffic::FLOWS;
pub const TIMEOUT: Duration = Duration::from_secs(8);

pub struct Meter {
    from_fabric: Traffic,
    inside_ovn: Traffic,
}

impl Meter {
    /// Each argument is a sender and its destination.
    pub fn start(from_fabric: (&Host, &str), inside_ovn: (&Host, &str)) -> Result<Self> {
        Ok(Self {
            from_fabric: Traffic::start(from_fabric.0, from_fabric.1)?,
            inside_ovn: Traffic::start(inside_ovn.0, inside_ovn.1)?,
        })
    }

    /// Waits until every flow of both streams passes.
    pub fn expect_flowing(&self, timeout: Duration) -> Result<()> {
        let starts = self.list_streams().map(Traffic::sent);
        let mut streams = self.list_streams().into_iter().zip(starts);
        streams.try_for_each(|(it, start)| {
            wait_for_round(it, start + Traffic::FLOWS, timeout).map(drop)
        })
    }

    pub fn measure(&self, action: impl FnOnce() -> Result<()>) -> Result<Loss> {
        let starts = self.list_streams().map(Traffic::sent);
        action()?;
        let ends = self.list_streams().map(|it| it.sent() + OBSERVED_PACKETS);
        let [from_fabric, inside_ovn] = [0, 1].map(|index| {
            let stream = self.list_streams()[index];
            let end = wait_for_round(stream, ends[index], TIMEOUT).ok()?;
            Some(stream.lost(starts[index]..end) as f64 / Traffic::RATE as f64)
        });
        Ok(Loss { from_fabric, inside_ovn })
    }

    fn list_streams(&self) -> [&Traffic; 2] {
        [&self.from_fabric, &self.inside_ovn]
    }
}

/// Returns the end of a round without loss, which is not before the packet `earliest`.
fn wait_for_round(stream: &Traffic, earliest: usize, timeout: Duration) -> Result<usize> {
    wait_until_with_timeout(timeout, || {
        let end = stream.settled();
        ensure!(end >= earliest && stream.lost(end - Traffic::FLOWS..end) == 0, "flows are dead");
        Ok(end)
    })
}
