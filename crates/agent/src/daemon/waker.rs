//! How other threads wake the loop.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::atomic::{AtomicU8, Ordering},
};

use ipc::wake::EventFd;

#[derive(Clone, Copy, Debug)]
pub enum WakeEvent {
    /// Rows of OVN's database changed.
    OvnRows,
    /// The connection to it changed, and perhaps every row.
    OvnConnection,
    Vswitch,
    /// The BGP speaker's status changed.
    Speaker,
    /// The addresses of a database server's DNS name changed.
    Resolver,
    /// Another thread has left something to do.
    Job,
}

/// Flags rather than a queue: however many updates arrive during a reconcile, they cause one more.
pub struct Waker {
    pending: AtomicU8,
    event_fd: EventFd,
}

#[derive(Clone, Copy)]
pub struct EventSet(u8);

impl EventSet {
    pub fn has(self, event: WakeEvent) -> bool {
        self.0 & 1 << event as u8 != 0
    }
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        let event_fd = EventFd::new()?;
        Ok(Self { pending: AtomicU8::new(0), event_fd })
    }

    pub fn post(&self, event: WakeEvent) {
        if self.pending.fetch_or(1 << event as u8, Ordering::AcqRel) == 0 {
            self.event_fd.signal();
        }
    }

    pub fn take(&self) -> EventSet {
        // Cleared first, so that an event posted in between signals it again or is taken now.
        self.event_fd.clear();
        EventSet(self.pending.swap(0, Ordering::AcqRel))
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event_fd.as_fd()
    }
}
