//! Readiness and watchdog notifications for systemd, and the reload on SIGHUP.

use std::{
    io,
    os::fd::AsFd,
    sync::Arc,
    time::{Duration, Instant},
};

use sd_notify::NotifyState;

use super::{
    job_queue::JobQueue,
    process,
    process::Watchdog,
    waker::{WakeEvent, Waker},
};
use crate::daemon::event_loop::Daemon;

/// `hangups` gets a post for each SIGHUP. Files are read here, so that a slow one holds up no reconcile.
pub fn start(
    args: config::Args,
    loaded: config::Loaded,
    hangups: Arc<Waker>,
    daemon: Arc<JobQueue<Daemon>>,
    watchdog: Watchdog,
) -> io::Result<()> {
    process::spawn("service", move || {
        let Err(error) = run(&args, loaded, &hangups, &daemon, &watchdog);
        process::fail(format_args!("cannot wait for SIGHUP: {error}"))
    })
}

fn run(
    args: &config::Args,
    mut last_loaded: config::Loaded,
    hangups: &Waker,
    daemon: &JobQueue<Daemon>,
    watchdog: &Watchdog,
) -> io::Result<!> {
    // Not only once OVN answers: an outage there must not make every node's start fail.
    notify(&[NotifyState::Ready]);
    let beat = sd_notify::watchdog_enabled().map(|limit| limit / 4);
    loop {
        if beat.is_some() && watchdog.get_stall_duration().is_none() {
            notify(&[NotifyState::Watchdog]);
        }
        ipc::wake::wait_for_readable([hangups.as_fd()], beat.unwrap_or(Duration::MAX))?;
        if hangups.take().has(WakeEvent::Job) {
            notify(&[NotifyState::Reloading, NotifyState::monotonic_usec_now()?]);
            let loaded = config::load(args, &config::Environment::current()).and_then(|loaded| {
                config::reload::check_successor(&last_loaded, &loaded)?;
                last_loaded = loaded.clone();
                Ok(loaded)
            });
            daemon.submit(|daemon| daemon.reload(loaded, Instant::now()));
            notify(&[NotifyState::Ready]);
        }
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify the service manager: {error}");
    }
}
