//! Notices each run of `vtysh`, since FRR reports no change of its configuration. A reload and an
//! operator both use that program.

use std::{
    env, io,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use ipc::wake::wait_for_readable;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// A reload starts one `vtysh` after another, with shorter gaps than this.
const GAP: Duration = Duration::from_millis(40);
const MAX_WAIT: Duration = Duration::from_secs(2);

pub struct VtyshWatch(OwnedFd);

impl VtyshWatch {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Returns what becomes readable when `vtysh` starts or ends. An upgrade replaces the file, so
    /// each call watches it again.
    pub fn arm(&self) -> BorrowedFd<'_> {
        let directories = env::var_os("PATH").unwrap_or_default();
        let flags = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        env::split_paths(&directories)
            .find(|it| inotify::add_watch(&self.0, it.join("vtysh"), flags).is_ok());
        self.0.as_fd()
    }

    /// Waits for the end of a series of runs, because lines that are added during a reload make it fail.
    pub fn wait_until_idle(&self, interrupt: BorrowedFd<'_>) -> io::Result<()> {
        let deadline = Instant::now() + MAX_WAIT;
        while let Some(is_running) = self.read_events() {
            let remaining = deadline - Instant::now();
            let timeout = if is_running { remaining } else { GAP.min(remaining) };
            if remaining.is_zero() || wait_for_readable([self.0.as_fd(), interrupt], timeout)?[1] {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the last pending event is a start, or `None` if there is no event.
    fn read_events(&self) -> Option<bool> {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let (mut reader, mut is_running) = (inotify::Reader::new(&self.0, &mut buffer), None);
        while let Ok(event) = reader.next() {
            is_running = Some(event.events().contains(ReadFlags::OPEN));
        }
        is_running
    }
}
