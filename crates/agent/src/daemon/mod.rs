//! Starts the daemon's threads, and runs its event loop.

mod api;
mod databases;
mod event_loop;
#[cfg(test)]
mod fakes;
mod health_monitor;
pub mod host;
mod job_queue;
mod process;
mod reconcile_status;
mod reconciler;
mod repair_schedule;
mod report;
mod resolver;
mod service;
#[cfg(test)]
mod tests;
mod timing;
mod waker;

use std::{sync::Arc, time::Instant};

use anyhow::Context;

pub use self::{
    databases::{Backup, fetch_backup, fetch_snapshot, read_backup},
    process::{check_privileges, fail, find_missing_privilege},
};
use self::{
    host::Host,
    job_queue::JobQueue,
    process::Watchdog,
    reconciler::Reconciler,
    waker::{WakeEvent, Waker},
};
use crate::{
    control::lock::NodeLock,
    daemon::{event_loop::Daemon, health_monitor::HealthMonitor},
};

/// `args` are those from which `loaded` was read, and is read again on SIGHUP.
pub fn run(loaded: config::Loaded, args: config::Args) -> anyhow::Result<!> {
    let config = loaded.config.clone();
    let hangups = process::handle_signals().context("cannot handle signals")?;
    check_privileges()?;
    let mut node_lock = NodeLock::acquire()?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("ovn-bgp-agent {version} starts with driver {}", config.driver);

    let watchdog = Watchdog::start()?;
    let waker = Arc::new(Waker::new()?);
    let host = Host::open(&config, &waker)?;
    let speaker_waker = Arc::clone(&waker);
    let speaker = speaker::start(move || speaker_waker.post(WakeEvent::Speaker), fail)?;
    let job_waker = Arc::clone(&waker);
    let (job_queue, jobs) = JobQueue::new(move || job_waker.post(WakeEvent::Job));
    let job_queue = Arc::new(job_queue);
    let listeners = std::mem::take(&mut node_lock.listeners);
    let health = HealthMonitor::start(&config, Arc::clone(&job_queue))?;
    api::start(listeners, config.http_listen, Arc::clone(&job_queue), health, watchdog.clone())?;
    service::start(args, loaded, hangups, job_queue, watchdog.clone())?;

    let reconciler = Reconciler::new(&config, host, speaker, watchdog.clone());
    let mut daemon = Daemon::start(config, reconciler, waker, watchdog, Instant::now());
    loop {
        let now = daemon.wait_for_events()?;
        daemon.process_due_work(now);
        daemon.run_jobs(&jobs);
    }
}
