//! One thread for each connection, with limits on their number and duration.

use std::{
    io,
    net::Shutdown,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use socket2::Socket;

use crate::daemon::process;

/// Beyond this many the oldest is cut off, so that idle connections cannot lock out a probe.
const OPEN: usize = 16;
/// One that was cut off may still be waiting for the loop.
const THREADS: usize = 48;
const IO_TIMEOUT: Duration = Duration::from_secs(5);
/// `accept` fails when memory or descriptors run out, so it is retried after this delay.
const AFTER_FAILURE: Duration = Duration::from_millis(100);

pub fn serve<S: Send + Sync + 'static>(
    listener: &Socket,
    is_authorized: fn(&Socket) -> bool,
    server: &Arc<S>,
    handle_request: fn(&S, &Socket) -> io::Result<()>,
) -> ! {
    let mut originated: Vec<Weak<Socket>> = Vec::new();
    loop {
        let Ok((connection, _)) = listener.accept() else {
            thread::sleep(AFTER_FAILURE);
            continue;
        };
        if !is_authorized(&connection) {
            continue;
        }
        originated.retain(|it| it.strong_count() > 0);
        for old in originated.iter().rev().skip(OPEN - 1).filter_map(Weak::upgrade) {
            old.shutdown(Shutdown::Both).ok();
        }
        if originated.len() >= THREADS {
            continue;
        }
        let (connection, server) = (Arc::new(connection), Arc::clone(server));
        originated.push(Arc::downgrade(&connection));
        let serve_connection = move || {
            connection.set_read_timeout(Some(IO_TIMEOUT))?;
            connection.set_write_timeout(Some(IO_TIMEOUT))?;
            handle_request(&server, &connection)
        };
        // What goes wrong with one client is that client's to report.
        process::spawn("client", move || drop(serve_connection())).ok();
    }
}
