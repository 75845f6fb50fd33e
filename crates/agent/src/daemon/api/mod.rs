//! Answers the commands, the probes and Prometheus. Each answer is worked out when it is asked for:
//! the loop gives what only it knows, between two reconciles, and the rest happens on other threads.

mod connections;
mod explanation;
mod http;
mod metrics;
pub mod readiness;
mod server;
mod snapshot;
mod status;

use std::{
    io,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    net::SocketAddr,
    os::unix::net::UnixListener,
    sync::Arc,
    time::SystemTime,
};

use socket2::Socket;

use super::{host, job_queue::JobQueue, process, process::Watchdog};
use crate::{
    Mutex, control,
    control::{MAX_REQUEST_BYTES, Request},
    daemon::{api::server::Server, event_loop::Daemon, health_monitor::HealthMonitor},
};

pub fn start(
    listeners: Vec<UnixListener>,
    http: Option<SocketAddr>,
    daemon: Arc<JobQueue<Daemon>>,
    health: Arc<HealthMonitor>,
    watchdog: Watchdog,
) -> io::Result<()> {
    let (start_time, metrics_cache) = (SystemTime::now(), Mutex::default());
    let server = Arc::new(Server { daemon, health, watchdog, start_time, metrics_cache });
    if let Some(address) = http {
        let server = Arc::clone(&server);
        process::spawn("http", move || {
            connections::serve(
                &http::bind(address).into(),
                |_| true,
                &server,
                http::handle_request,
            );
        })?;
    }
    listeners.into_iter().try_for_each(|listener| {
        let server = Arc::clone(&server);
        process::spawn("control", move || {
            connections::serve(
                &listener.into(),
                |it| control::is_authorized(it),
                &server,
                handle_request,
            );
        })
    })
}

fn set_drained(server: &Server, is_drained: bool) -> Result<(), String> {
    let database = server.query_loop(|daemon| {
        host::get_local_database(&daemon.config, &daemon.config.ovsdb_connection)
    })?;
    dataplane::set_drained(&database, is_drained)
        .map_err(|error| format!("cannot change Open vSwitch's external_ids: {error}"))?;
    tracing::info!("the node is {}", if is_drained { "drained" } else { "no longer drained" });
    Ok(())
}

fn handle_request(server: &Server, connection: &Socket) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(connection.take(MAX_REQUEST_BYTES as u64)).read_line(&mut line)?;
    let mut reply = BufWriter::with_capacity(64 << 10, connection);
    match serde_json::from_str(&line) {
        Ok(Request::Status) => serde_json::to_writer(&mut reply, &status::get_status(server)),
        Ok(Request::Explain(subject)) => {
            serde_json::to_writer(&mut reply, &explanation::explain(server, subject))
        }
        Ok(Request::SetDrained(is_drained)) => {
            serde_json::to_writer(&mut reply, &set_drained(server, is_drained))
        }
        Err(error) => {
            let refusal = format!("the daemon cannot read the question: {error}");
            serde_json::to_writer(&mut reply, &Err::<(), _>(refusal))
        }
    }?;
    reply.flush()
}
