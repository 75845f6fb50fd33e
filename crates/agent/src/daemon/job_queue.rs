//! A bounded queue of closures that run on the thread that owns a value.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

pub const QUEUE_CAPACITY: usize = 16;

pub type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

pub struct JobQueue<T> {
    jobs: SyncSender<Job<T>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl<T> JobQueue<T> {
    /// `wake_fd` is called after each job has been queued.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> (Self, Receiver<Job<T>>) {
        let (jobs, queue) = mpsc::sync_channel(QUEUE_CAPACITY);
        (Self { jobs, wake: Box::new(wake) }, queue)
    }

    /// Returns `None` if the thread is busy for longer than `timeout`. The job is then dropped.
    pub fn call<R: Send + 'static>(
        &self,
        timeout: Duration,
        request: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Option<R> {
        let (deadline, (sender, receiver)) = (Instant::now() + timeout, mpsc::sync_channel(1));
        let job = move |target: &mut T| {
            if Instant::now() < deadline {
                sender.send(request(target)).ok();
            }
        };
        self.jobs.try_send(Box::new(job)).ok()?;
        (self.wake)();
        receiver.recv_timeout(timeout).ok()
    }

    /// It is done however busy the thread is.
    pub fn submit(&self, job: impl FnOnce(&mut T) + Send + 'static) {
        self.jobs.send(Box::new(job)).ok();
        (self.wake)();
    }
}
