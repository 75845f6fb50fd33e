//! `/healthz`, `/readyz` and `/metrics`. One request for each connection.

use std::{
    io,
    io::{Read, Write},
    net::{SocketAddr, TcpListener},
    sync::Arc,
    thread,
    time::Duration,
};

use socket2::Socket;

use super::MAX_REQUEST_BYTES;
use crate::daemon::api::{metrics::get_metrics, readiness::check_readiness, server::Server};

const REBIND: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Response {
    status: &'static str,
    kind: &'static str,
    body: Arc<str>,
}

/// Waits until the address is free. The agent works without it.
pub fn bind(address: SocketAddr) -> TcpListener {
    let mut warned = false;
    loop {
        match TcpListener::bind(address) {
            Ok(listener) => {
                tracing::info!("serving health and metrics on {address}");
                return listener;
            }
            Err(error) if !std::mem::replace(&mut warned, true) => tracing::warn!(
                "no health or metrics until {address} can be listened on: {error}; see http_listen"
            ),
            Err(_) => {}
        }
        thread::sleep(REBIND);
    }
}

pub fn handle_request(server: &Server, mut connection: &Socket) -> io::Result<()> {
    let (mut received, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    let (response, with_body) = loop {
        match connection.read(&mut received[length..])? {
            0 => return Ok(()),
            more => length += more,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let refusal = match request.parse(&received[..length]) {
            Ok(httparse::Status::Complete(_)) => match (request.method, request.path) {
                (Some(method @ ("GET" | "HEAD")), Some(target)) => {
                    break (get(server, target), method == "GET");
                }
                _ => "501 Not Implemented",
            },
            Ok(httparse::Status::Partial) if length < MAX_REQUEST_BYTES => continue,
            Ok(_) => "431 Request Header Fields Too Large",
            Err(_) => "400 Bad Request",
        };
        break (Response::text(refusal, refusal), true);
    };
    let Response { status, kind, body } = response;
    let (length, body) = (body.len(), if with_body { &*body } else { "" });
    let head = format!("Content-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close");
    connection.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())
}

fn get(server: &Server, target: &str) -> Response {
    match target.split_once('?').map_or(target, |(path, _)| path) {
        "/healthz" => {
            let stalled = server.watchdog.get_stall_duration();
            Response::from_problems(
                stalled.iter().map(|it| format!("the loop has been stuck for {it:?}")).collect(),
            )
        }
        "/readyz" => Response::from_problems(check_readiness(server).map_or_else(
            |why| vec![why],
            |problems| problems.iter().map(ToString::to_string).collect(),
        )),
        "/metrics" => match get_metrics(server) {
            Ok(body) => Response { status: "200 OK", kind: PROMETHEUS, body },
            Err(why) => Response::from_problems(vec![why]),
        },
        _ => Response::text("404 Not Found", "there are /healthz, /readyz and /metrics"),
    }
}

impl Response {
    fn text(status: &'static str, text: &str) -> Self {
        Self { status, kind: TEXT, body: format!("{text}\n").into() }
    }

    fn from_problems(faults: Vec<String>) -> Self {
        if faults.is_empty() {
            return Self::text("200 OK", "ok");
        }
        let lines: Vec<_> = faults.iter().map(|fault| crate::text::printable(fault)).collect();
        Self::text("503 Service Unavailable", &lines.join("\n"))
    }
}
