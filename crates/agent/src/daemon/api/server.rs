//! What the threads that answer requests share.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use crate::daemon::{
    event_loop::Daemon, health_monitor::HealthMonitor, job_queue::JobQueue, process::Watchdog,
};

const LOOP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Server {
    pub daemon: Arc<JobQueue<Daemon>>,
    pub health: Arc<HealthMonitor>,
    pub watchdog: Watchdog,
    pub start_time: SystemTime,
    /// The last metrics page, and when it was rendered.
    pub metrics_cache: Mutex<Option<(Instant, MetricsPage)>>,
}

pub type MetricsPage = Result<Arc<str>, String>;

impl Server {
    pub fn query_loop<R: Send + 'static>(
        &self,
        request: impl FnOnce(&Daemon) -> R + Send + 'static,
    ) -> Result<R, String> {
        let response = self.daemon.call(LOOP_TIMEOUT, |daemon| request(daemon));
        response.ok_or_else(|| "the daemon is busy with a long reconcile; try again".to_owned())
    }
}
