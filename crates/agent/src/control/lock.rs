//! The lock that keeps other agents off this node, and the names of the control socket.
//!
//! All of it belongs to the network namespace, as the routes do. So it also holds between containers
//! that share no files, and it cannot outlive the process. Any user can bind an abstract name, so the
//! lock is a [`NamespaceLock`], and its id gives the socket a name that nobody can take beforehand.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use anyhow::{Context, bail};
use dataplane::NamespaceLock;
use socket2::{Domain, SockAddr, Socket, Type};

use super::{NAME, peer};

pub struct NodeLock {
    pub listeners: Vec<UnixListener>,
    _lock: NamespaceLock,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "another ovn-bgp-agent is already running on this node; `ss -xlp src '@ovn-bgp-agent*'` shows it"
)]
pub struct AlreadyRunning;

impl NodeLock {
    pub fn acquire() -> anyhow::Result<Self> {
        let bind = |name: &str| UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?);
        // Release 0.1.0 has only this name as its lock.
        let well_known = match bind(NAME) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => None,
            result => Some(result.context("cannot bind the control socket")?),
        };
        if well_known.is_none() && is_name_held_by_agent() {
            bail!(AlreadyRunning);
        }
        // The kernel assigns process ids and negative numbers as port ids, and none is in this range.
        let id = RandomState::new().hash_one(()) as u32 >> 2 | 1 << 30;
        let unique = bind(&format_socket_name(id)).context("cannot bind the control socket")?;
        let lock = NamespaceLock::try_acquire(id).context("cannot lock the node")?;
        let lock = lock.ok_or(AlreadyRunning)?;
        if well_known.is_none() {
            tracing::warn!(
                "a process that is not an agent holds the socket @{NAME}, and is ignored; `ss -xap src \
                 @{NAME}` shows it"
            );
        }
        Ok(Self { listeners: well_known.into_iter().chain([unique]).collect(), _lock: lock })
    }
}

/// Returns the name at which the lock's holder listens, or else the well-known one.
pub(super) fn find_socket_name() -> io::Result<String> {
    let id = NamespaceLock::list_holder_ids()?.first().copied();
    Ok(id.map_or_else(|| NAME.to_owned(), format_socket_name))
}

fn format_socket_name(id: u32) -> String {
    format!("{NAME}.{id}")
}

/// The connection is non-blocking, so that a holder with a full queue cannot delay the start.
fn is_name_held_by_agent() -> bool {
    let get_holder = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        socket.connect(&SockAddr::unix(format!("\0{NAME}"))?)?;
        peer(&socket)
    };
    get_holder().is_ok_and(|it| it.has_net_admin().unwrap_or_else(|| it.is_us_or_root()))
}
