//! The process as a whole: who may run, and how it ends. However it ends, the node stays programmed.

use std::{
    fmt, io,
    process::exit,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use model::problem::Problem;
use rustix::thread::CapabilitySet;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::waker::{WakeEvent, Waker};

const TICK: Duration = Duration::from_secs(5);
/// Longer than any one step of a reconcile may take, since those all have timeouts or are bounded.
const STUCK_AFTER_TICKS: u32 = 12;

pub fn fail(why: fmt::Arguments<'_>) -> ! {
    tracing::error!("{why}");
    exit(1)
}

pub fn find_missing_privilege() -> Option<Problem> {
    let capabilities = rustix::thread::capabilities(None);
    let is_held = capabilities.is_ok_and(|it| it.effective.contains(CapabilitySet::NET_ADMIN));
    let remedy = "grant it (in a systemd unit: AmbientCapabilities=CAP_NET_ADMIN) or run as root";
    let message =
        "the capability CAP_NET_ADMIN is missing, and routes cannot be changed without it";
    (!is_held).then(|| Problem::new("missing_capability", message).with_remedy(remedy))
}

pub fn check_privileges() -> anyhow::Result<()> {
    find_missing_privilege().map_or(Ok(()), |problem| Err(anyhow::Error::msg(problem)))
}

/// Ends the process on SIGTERM and SIGINT, and when any thread panics. The result gets a post
/// for each SIGHUP.
pub fn handle_signals() -> io::Result<Arc<Waker>> {
    std::panic::set_hook(Box::new(|panic| fail(format_args!("internal error: {panic}"))));
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let hangups = Arc::new(Waker::new()?);
    let posted = Arc::clone(&hangups);
    spawn("signals", move || {
        for signal in signals.forever() {
            if signal == SIGHUP {
                posted.post(WakeEvent::Job);
            } else {
                tracing::info!("stopping; the node stays programmed and announced");
                exit(0);
            }
        }
    })?;
    Ok(hangups)
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}

/// Ends the process if the loop stops making progress, so that its supervisor starts another.
#[derive(Clone, Default)]
pub struct Watchdog {
    /// Zero while the loop waits, and otherwise one more than the ticks since its last progress.
    /// Ticks, not time: a process that was suspended is not stuck.
    busy: Arc<AtomicU32>,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let watchdog = Self { busy: Arc::new(AtomicU32::new(1)) };
        let busy = Arc::clone(&watchdog.busy);
        spawn("watchdog", move || {
            loop {
                thread::sleep(TICK);
                let tick = |ticks| (ticks > 0).then_some(ticks + 1);
                let ticks = busy.try_update(Ordering::Relaxed, Ordering::Relaxed, tick);
                if ticks.is_ok_and(|ticks| ticks >= STUCK_AFTER_TICKS) {
                    fail(format_args!(
                        "the loop has been stuck for {:?}",
                        TICK * STUCK_AFTER_TICKS
                    ));
                }
            }
        })?;
        Ok(watchdog)
    }

    /// For how long the loop has made no progress, once that is cause for concern.
    pub fn get_stall_duration(&self) -> Option<Duration> {
        let ticks = self.busy.load(Ordering::Relaxed).saturating_sub(1);
        (ticks >= STUCK_AFTER_TICKS / 2).then(|| TICK * ticks)
    }

    pub fn progress(&self) {
        self.busy.store(1, Ordering::Relaxed);
    }

    pub fn mark_idle(&self) {
        self.busy.store(0, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;

    /// Runs itself again, as the process that is to end.
    #[test]
    fn a_thread_that_dies_ends_the_process() {
        const INNER: &str = "DIE_IN_A_THREAD";
        const SURVIVED: i32 = 7;
        if env::var_os(INNER).is_some() {
            handle_signals().unwrap();
            thread::spawn(|| panic!("a task dies")).join().unwrap_err();
            exit(SURVIVED);
        }
        let mut again = Command::new(env::current_exe().unwrap());
        let ended = again.arg("a_thread_that_dies_ends_the_process").env(INNER, "").output();
        assert_eq!(ended.unwrap().status.code(), Some(1));
    }
}
