//! An eventfd, and a poll with a timeout.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

/// Readable from [`Self::signal`] until [`Self::clear`].
pub struct EventFd(OwnedFd);

impl EventFd {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn signal(&self) {
        // This fails only if the counter is full, and then it is readable anyway.
        rustix::io::write(&self.0, &1u64.to_ne_bytes()).ok();
    }

    pub fn clear(&self) {
        rustix::io::read(&self.0, &mut [0; 8]).ok();
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until one of `sources` is readable or `timeout` expires, and returns which are readable.
pub fn wait_for_readable<'a>(
    sources: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Duration,
) -> io::Result<Vec<bool>> {
    let watch = |source| PollFd::from_borrowed_fd(source, PollFlags::IN);
    let mut sources: Vec<_> = sources.into_iter().map(watch).collect();
    match poll(&mut sources, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(sources.iter().map(|source| !source.revents().is_empty()).collect())
}
