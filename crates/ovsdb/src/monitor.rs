//! The handle to a replica that a thread keeps current.

use std::{
    io,
    sync::{Arc, MutexGuard},
    thread,
    time::Instant,
};

use crate::{Event, Options, Status};
use crate::{
    Remote, Replica, reconnect,
    session::Client,
    shared::{Shared, lock},
};

/// Keeps a replica current until it is dropped.
pub struct Monitor<R> {
    shared: Arc<Shared<R>>,
}

impl<R: Replica> Monitor<R> {
    pub fn spawn(options: Options, notify: impl Fn(Event) + Send + 'static) -> io::Result<Self> {
        if options.timeout.is_zero() {
            let cause = "the OVSDB timeout must not be zero";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let shared = Arc::new(Shared::new(options.remotes.clone()));
        let client = Client::new(Arc::clone(&shared), options, Box::new(notify));
        thread::Builder::new()
            .name(R::DATABASE.to_owned())
            .spawn(move || reconnect::run(client))?;
        Ok(Self { shared })
    }

    /// `None` until the first complete, populated snapshot; kept while disconnected. Updates wait
    /// while the guard is held.
    pub fn lock(&self) -> MutexGuard<'_, Option<R>> {
        lock(&self.shared.replica)
    }

    pub fn status(&self) -> Status {
        lock(&self.shared.status).clone()
    }

    /// Reconnects if the list differs from the present one. The replica is kept.
    pub fn set_remotes(&self, remotes: Vec<Remote>) {
        self.shared.control.set_remotes(remotes);
    }

    /// Says that the network may have been cut from `since` until now.
    ///
    /// The server's TCP waits as long again before it repeats what was lost in the gap, so a
    /// connection that has been silent throughout is replaced. A pause between attempts ends.
    pub fn network_is_back(&self, since: Instant) {
        match self.status().remote {
            None => self.shared.control.reset_backoff(),
            Some(remote) if remote.unix_path().is_some() => {}
            Some(_) if *lock(&self.shared.last_message_time) > since => {}
            Some(_) => self.shared.control.reconnect(),
        }
    }
}

impl<R> Drop for Monitor<R> {
    /// Does not wait for the thread, which may be in a name lookup that cannot be interrupted.
    fn drop(&mut self) {
        self.shared.control.stop();
    }
}
