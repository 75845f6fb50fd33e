//! What an OVSDB server sends.

use std::{
    io::{self, Write},
    net::Shutdown,
    os::unix::net::UnixListener,
    time::Duration,
};

use anyhow::{Result, ensure};
use ovsdb::{Endpoint, Monitor, Options, Replica, RowChange, Table, Uuid, apply_updates};
use planner::vswitch::{Vswitch, VswitchRows};
use sources::Northbound;

use crate::ensure_one_line;

/// The input is all that a server says on one connection, to a real monitor.
pub fn session(input: &[u8]) -> Result<bool> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("db.sock");
    let listener = UnixListener::bind(&path)?;
    let remotes = vec![Endpoint::Unix(path).into()];
    let timeout = Duration::from_secs(3600);
    let options = Options { remotes, tls: None, timeout, probe: Duration::ZERO };
    let monitor = Monitor::<Northbound>::spawn(options, |_| {})?;
    let (mut client, _) = listener.accept()?;
    // The client may hang up at any point, which fails these. It must hang up in the end.
    let _ = client.write_all(input);
    let _ = client.shutdown(Shutdown::Write);
    let _ = io::copy(&mut client, &mut io::sink());

    let status = loop {
        match monitor.status() {
            status if status.counters.failures > 0 => break status,
            _ => std::thread::yield_now(),
        }
    };
    ensure_one_line(&status.error.unwrap_or_default())?;
    let has_copy = monitor.lock().is_some();
    ensure!(has_copy == (status.counters.snapshots > 0), "a copy that is no whole snapshot");
    Ok(has_copy && status.counters.updates > 0)
}

/// Open vSwitch's rows, and how many changes they were given.
#[derive(Default)]
struct Counting(VswitchRows, usize);

impl Replica for Counting {
    const DATABASE: &'static str = VswitchRows::DATABASE;
    const TABLES: &'static [Table] = VswitchRows::TABLES;

    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        self.1 += 1;
        self.0.apply(table, row, change)
    }

    fn is_populated(&self) -> bool {
        self.0.is_populated()
    }
}

/// Each line is a transaction. It is applied whole or not at all.
pub fn diffs(input: &[u8]) -> Result<bool> {
    let mut rows = Counting::default();
    for transaction in input.split(|&byte| byte == b'\n') {
        let before = rows.1;
        if let Err(error) = apply_updates(&mut rows, transaction) {
            ensure!(rows.1 == before, "part of a refused transaction was applied");
            ensure_one_line(&error.to_string())?;
        }
    }
    let vswitch = Vswitch::new(&rows.0);
    vswitch.problems.iter().try_for_each(|problem| ensure_one_line(&problem.to_string()))?;
    Ok(!vswitch.mappings.is_empty())
}
