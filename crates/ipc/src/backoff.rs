//! Exponential backoff.

use std::time::Duration;

pub const FIRST_DELAY: Duration = Duration::from_millis(250);
pub const MAX_DELAY: Duration = Duration::from_secs(30);

/// Delays that double.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_DELAY, MAX_DELAY);
        self.0
    }
}
