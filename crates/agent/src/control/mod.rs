//! The socket between the daemon and its commands: one line of JSON asks, and one document answers.
//!
//! It is an abstract socket, so it needs no writable directory.
//! Such a socket has no permissions, so each end checks who the other is.

pub mod lock;
pub mod responses;

use std::{
    fs,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    time::Duration,
};

use anyhow::{Context, ensure};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::{process::geteuid, thread::CapabilitySet};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use socket2::{Domain, SockAddr, Socket, Type};

pub const NAME: &str = "ovn-bgp-agent";
pub const MAX_REQUEST_BYTES: usize = 8 << 10;
/// Longer than the daemon waits for its loop and for FRR together.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    #[serde(rename = "status")]
    Status,
    #[serde(rename = "explain")]
    Explain(String),
    #[serde(rename = "set_drained")]
    SetDrained(bool),
}

#[derive(Debug, thiserror::Error)]
#[error("no ovn-bgp-agent is running in this network namespace")]
pub struct NoDaemon;

/// The daemon is there, and may well answer the next time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Busy(String);

/// Whether the daemon may answer the process at the other end.
pub fn is_authorized(connection: impl AsFd) -> bool {
    peer(connection).is_ok_and(|peer| peer.is_us_or_root())
}

pub fn send_request<T: DeserializeOwned>(request: &Request) -> anyhow::Result<T> {
    let line = format!("{}\n", serde_json::to_string(request)?);
    ensure!(
        line.len() <= MAX_REQUEST_BYTES,
        "the question is longer than {MAX_REQUEST_BYTES} bytes"
    );
    let mut daemon = match connect() {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Err(NoDaemon)?,
        result => result.context("cannot reach the daemon")?,
    };
    let peer = peer(&daemon)?;
    let uid = peer.uid;
    ensure!(
        geteuid().is_root() || uid == geteuid().as_raw(),
        "the daemon answers only root and its own user, who has uid {uid}"
    );
    ensure!(
        peer.is_us_or_root() || peer.has_net_admin() == Some(true),
        "the socket @{NAME} is held by uid {uid}, and that process is not seen to have \
         CAP_NET_ADMIN, as the daemon must; if it is the daemon, ask from inside its container"
    );
    let mut reply = Vec::new();
    let exchange = daemon.write_all(line.as_bytes()).and_then(|()| daemon.read_to_end(&mut reply));
    exchange.context("the daemon did not answer")?;
    let response: Result<T, String> = serde_json::from_slice(&reply)
        .context("cannot understand the daemon; has it been restarted since the last upgrade?")?;
    Ok(response.map_err(Busy)?)
}

/// The timeout comes first, since it also limits the wait for a place in a hung daemon's queue.
fn connect() -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.connect(&SockAddr::unix(format!("\0{}", lock::find_socket_name()?))?)?;
    Ok(socket.into())
}

struct Peer {
    uid: u32,
    /// Zero if it is outside our process namespace.
    pid: i32,
}

fn peer(connection: impl AsFd) -> io::Result<Peer> {
    let credentials = getsockopt(&connection, PeerCredentials)?;
    Ok(Peer { uid: credentials.uid(), pid: credentials.pid() })
}

impl Peer {
    fn is_us_or_root(&self) -> bool {
        self.uid == 0 || self.uid == geteuid().as_raw()
    }

    /// Returns `None` if the process is not visible. Anybody has every capability in a user namespace
    /// of their own, so that must be ours.
    fn has_net_admin(&self) -> Option<bool> {
        let read_uid_map =
            |process: &str| fs::read_to_string(format!("/proc/{process}/uid_map")).ok();
        let pid = rustix::process::Pid::from_raw(self.pid)?;
        let capabilities = rustix::thread::capabilities(Some(pid)).ok()?;
        Some(
            capabilities.effective.contains(CapabilitySet::NET_ADMIN)
                && read_uid_map(&self.pid.to_string())? == read_uid_map("self")?,
        )
    }
}
