//! The descriptors that records go to, and how each is written without blocking.

use std::{
    fmt,
    fs::{self, File},
    io::{self, ErrorKind},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{
            fs::{MetadataExt, OpenOptionsExt},
            net::UnixDatagram,
        },
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::OFlags,
    io::retry_on_intr,
};

/// `PIPE_BUF`: what a pipe that polls as writable takes without blocking.
const ATOMIC_WRITE: usize = 4096;

pub enum Outlet {
    Stdout,
    Stderr,
    File { path: PathBuf, open: Option<File> },
    Socket { path: PathBuf, open: Option<UnixDatagram> },
}

impl Outlet {
    /// Fails on a mistake in the path or its permissions, but not on a full disk.
    pub fn file(path: &Path) -> io::Result<Self> {
        let open = match append_to(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                None
            }
            opened => Some(opened?),
        };
        Ok(Self::File { path: path.into(), open })
    }

    pub fn socket(path: &Path) -> Self {
        Self::Socket { path: path.into(), open: None }
    }

    /// Writes as much as one call can, waiting for room until `timeout` is used up.
    pub fn write(&mut self, bytes: &[u8], timeout: &mut Duration) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(ATOMIC_WRITE)];
        match self {
            // These descriptors are shared with other processes, so they cannot be made non-blocking.
            Self::Stdout => write_when_ready(io::stdout().as_fd(), piece, timeout),
            Self::Stderr => write_when_ready(io::stderr().as_fd(), piece, timeout),
            Self::File { path, open } => {
                write_when_ready(follow_rotation(path, open)?.as_fd(), bytes, timeout)
            }
            Self::Socket { path, open } => {
                if let Some(socket) = open {
                    match write_when_ready(socket.as_fd(), bytes, timeout) {
                        // The daemon has restarted, and listens on a new socket.
                        Err(error) if error.kind() != ErrorKind::WouldBlock => *open = None,
                        sent => return sent,
                    }
                }
                write_when_ready(open.insert(connect(path)?).as_fd(), bytes, timeout)
            }
        }
    }
}

impl fmt::Display for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::Stderr => f.write_str("standard error"),
            Self::File { path, .. } | Self::Socket { path, .. } => path.display().fmt(f),
        }
    }
}

fn write_when_ready(fd: BorrowedFd<'_>, bytes: &[u8], timeout: &mut Duration) -> io::Result<usize> {
    let ready = |timeout: Timespec| {
        retry_on_intr(|| poll(&mut [PollFd::new(&fd, PollFlags::OUT)], Some(&timeout)))
            .map(|count| count > 0)
    };
    if !ready(Timespec::default())? {
        let start = Instant::now();
        let became_ready = ready(Timespec::try_from(*timeout).unwrap_or_default());
        *timeout = timeout.saturating_sub(start.elapsed());
        if !became_ready? {
            return Err(io::Error::new(ErrorKind::WouldBlock, "its reader does not keep up"));
        }
    }
    Ok(retry_on_intr(|| rustix::io::write(fd, bytes))?)
}

fn append_to(path: &Path) -> io::Result<File> {
    // The path may be a FIFO.
    File::options()
        .append(true)
        .create(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)
}

/// The file now at `path` or, while that cannot be opened, the one that was there before.
fn follow_rotation<'a>(path: &Path, open: &'a mut Option<File>) -> io::Result<&'a File> {
    let identity =
        |metadata: io::Result<fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
    let file = match open.take() {
        Some(file) if identity(file.metadata()) == identity(fs::metadata(path)) => file,
        Some(rotated) => append_to(path).unwrap_or(rotated),
        None => append_to(path)?,
    };
    Ok(open.insert(file))
}

fn connect(path: &Path) -> io::Result<UnixDatagram> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.connect(path)?;
    Ok(socket)
}
