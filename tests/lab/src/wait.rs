//! Waiting for a condition, and doing several things at once.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

const LONGEST_PAUSE: Duration = Duration::from_millis(300);

/// Far more than anything takes, so that a busy machine fails no test.
static TIMEOUT_SECONDS: AtomicU64 = AtomicU64::new(45);

pub(crate) fn get_default_timeout() -> Duration {
    Duration::from_secs(TIMEOUT_SECONDS.load(Ordering::Relaxed))
}

/// Makes every later wait last at least this long.
pub fn raise_default_timeout(seconds: u64) {
    TIMEOUT_SECONDS.fetch_max(seconds, Ordering::Relaxed);
}

/// Repeats `check` until it succeeds. If it never does, the error is its last one.
pub fn wait_until<T>(check: impl FnMut() -> Result<T>) -> Result<T> {
    wait_until_with_timeout(get_default_timeout(), check)
}

/// [`wait_until`], with a limit of one's own.
pub fn wait_until_with_timeout<T>(
    limit: Duration,
    mut check: impl FnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match check() {
            Err(error) if start.elapsed() > limit => {
                return Err(error.context(format!("gave up after {limit:?}")));
            }
            // Backing off keeps short waits exact, and long ones from starving what they await.
            Err(_) => {
                thread::sleep(Duration::from_millis(30) + (start.elapsed() / 10).min(LONGEST_PAUSE))
            }
            done => return done,
        }
    }
}

/// Does `work` on all the items at once, and returns the results in order.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(join).collect()
    })
}

pub(crate) fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
