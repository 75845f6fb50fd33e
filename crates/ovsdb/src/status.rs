//! What a monitor is given, and what it reports.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use crate::{Remote, TlsFiles};

#[derive(Clone, Debug)]
pub struct Options {
    /// Servers of the same database. With none, the monitor waits for `set_remotes`.
    pub remotes: Vec<Remote>,
    pub tls: Option<TlsFiles>,
    /// How long a server may take to start sending a snapshot, or pause within one.
    pub timeout: Duration,
    /// A server that is silent for this long is probed, and after as long again it is left. Zero
    /// turns probes off.
    pub probe: Duration,
}

/// Sent from the monitor's thread, after the fact and with no lock held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The replica was replaced, and is current.
    Snapshot,
    /// A transaction was applied, and the replica said that it can matter.
    Changed,
    /// The replica is no longer current.
    Disconnected,
    /// The replica is current again. `Changed` follows if what it missed can matter.
    Resumed,
}

#[derive(Clone, Debug)]
pub struct Status {
    /// The server that keeps the replica current, if any does.
    pub remote: Option<Remote>,
    /// With a `remote`, when that took over. Without, when the replica was last known to be
    /// current: the last message of a fit server, or else the monitor's start.
    pub since: Instant,
    /// The last failure, while the replica is not current. It names the remote.
    pub error: Option<String>,
    /// By code, how often each kind of failure has occurred, and its last message.
    pub errors: BTreeMap<&'static str, (u64, String)>,
    /// The addresses of all remotes, as last resolved.
    pub addresses: Vec<IpAddr>,
    /// The tables and columns that the replica asks for and its server's schema lacks.
    pub missing: Vec<(&'static str, &'static str)>,
    pub counters: Counters,
}

impl Status {
    pub(crate) fn record_error(&mut self, code: &'static str, message: String) {
        let (count, last_message) = self.errors.entry(code).or_default();
        (*count, *last_message, self.error) = (*count + 1, message.clone(), Some(message));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Connections made, whether or not the server proved fit.
    pub connections: u64,
    /// Connections that could not be made, or were lost or left.
    pub failures: u64,
    pub snapshots: u64,
    pub resumes: u64,
    /// Transactions received.
    pub updates: u64,
    /// Bytes of JSON received in whole messages.
    pub bytes: u64,
}
