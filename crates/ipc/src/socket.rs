//! Connects to a local daemon.

use std::{io, os::unix::net::UnixStream, path::Path};

use socket2::{Domain, SockAddr, Socket, Type};

/// A non-blocking connection. A plain connect would wait for ever once a hung daemon's queue is full.
pub fn connect_nonblocking(path: &Path) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.connect(&SockAddr::unix(path)?).map_err(|error| {
        let remedy = match error.kind() {
            io::ErrorKind::PermissionDenied => "; add the agent's user to the socket's group",
            _ => "",
        };
        io::Error::new(error.kind(), format!("{}: {error}{remedy}", path.display()))
    })?;
    Ok(socket.into())
}
