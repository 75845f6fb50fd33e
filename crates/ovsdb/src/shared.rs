//! What a monitor's handle and its thread share.

use std::{
    net::Shutdown,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use socket2::Socket;

use crate::{
    Counters, Remote, Status,
    failure::{Failure, Interruption},
};

pub(crate) struct Shared<R> {
    pub replica: Mutex<Option<R>>,
    pub status: Mutex<Status>,
    /// The last message that left the replica current.
    pub last_message_time: Mutex<Instant>,
    pub control: Control,
}

impl<R> Shared<R> {
    pub fn new(remotes: Vec<Remote>) -> Self {
        let status = Status {
            remote: None,
            since: Instant::now(),
            error: None,
            errors: Default::default(),
            addresses: Vec::new(),
            missing: Vec::new(),
            counters: Counters::default(),
        };
        let control = Control::default();
        control.set_remotes(remotes);
        let last_message_time = Mutex::new(status.since);
        Self { replica: Mutex::new(None), status: Mutex::new(status), last_message_time, control }
    }
}

/// A reader that panics leaves the data as it was, so poison says nothing here.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets the handle interrupt the thread, whether it sleeps or reads.
#[derive(Default)]
pub(crate) struct Control {
    commands: Mutex<Commands>,
    wake: Condvar,
}

#[derive(Default)]
struct Commands {
    remotes: Vec<Remote>,
    stopped: bool,
    /// Why the thread is to start over, if anything happened since it last took the remotes.
    interruption: Option<Interruption>,
    /// Whether the next backoff delay is skipped.
    is_backoff_reset: bool,
    socket: Option<Socket>,
}

impl Control {
    pub fn set_remotes(&self, remotes: Vec<Remote>) {
        let mut commands = lock(&self.commands);
        if commands.remotes != remotes {
            commands.remotes = remotes;
            self.interrupt(&mut commands, Interruption::NewRemotes);
        }
    }

    pub fn reconnect(&self) {
        self.interrupt(&mut lock(&self.commands), Interruption::NetworkIsBack);
    }

    /// Unlike an interruption, this lets a snapshot that is on its way arrive.
    pub fn reset_backoff(&self) {
        lock(&self.commands).is_backoff_reset = true;
        self.wake.notify_one();
    }

    pub fn stop(&self) {
        let mut commands = lock(&self.commands);
        commands.stopped = true;
        self.interrupt(&mut commands, Interruption::Stopped);
    }

    fn interrupt(&self, commands: &mut Commands, cause: Interruption) {
        commands.interruption = Some(cause);
        if let Some(socket) = commands.socket.take() {
            // This fails only if the connection has ended already.
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.wake.notify_one();
    }

    /// The remotes to try, or `None` once stopped.
    pub fn take_remotes(&self) -> Option<Vec<Remote>> {
        let mut commands = lock(&self.commands);
        commands.interruption = None;
        (!commands.stopped).then(|| commands.remotes.clone())
    }

    pub fn interruption(&self) -> Option<Interruption> {
        lock(&self.commands).interruption
    }

    /// Has an interruption shut `socket` down, until `forget_socket`.
    pub fn watch_socket(&self, socket: &Socket) -> Result<(), Failure> {
        let mut commands = lock(&self.commands);
        if let Some(cause) = commands.interruption {
            return Err(cause.into());
        }
        commands.socket = Some(socket.try_clone()?);
        Ok(())
    }

    pub fn forget_socket(&self) {
        lock(&self.commands).socket = None;
    }

    /// Returns whether the backoff was reset.
    pub fn sleep(&self, pause: Duration) -> bool {
        let undisturbed =
            |commands: &mut Commands| commands.interruption.is_none() && !commands.is_backoff_reset;
        let woken = self.wake.wait_timeout_while(lock(&self.commands), pause, undisturbed);
        std::mem::take(&mut woken.unwrap_or_else(PoisonError::into_inner).0.is_backoff_reset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hurrying_ends_one_pause() {
        let control = Control::default();
        control.reset_backoff();
        assert!(control.sleep(Duration::MAX));
        assert!(!control.sleep(Duration::ZERO));
    }
}
