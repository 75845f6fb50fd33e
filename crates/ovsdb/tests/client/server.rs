//! A server on a unix socket that says only what a test tells it to.

use std::{
    io::Write,
    os::unix::net::{UnixListener, UnixStream},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use ovsdb::{Endpoint, Event, Monitor, Options, Remote};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::replica::{TestReplica, boxes, schema, uuid};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn wait_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "waited in vain");
        thread::sleep(Duration::from_millis(2));
    }
}

pub struct Server {
    pub remote: Remote,
    listener: UnixListener,
    _directory: TempDir,
}

impl Server {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("db.sock");
        let listener = UnixListener::bind(&path).unwrap();
        listener.set_nonblocking(true).unwrap();
        let remote = Endpoint::Unix(path).into();
        Self { remote, listener, _directory: directory }
    }

    pub fn try_accept(&self) -> Option<Peer> {
        let (socket, _) = self.listener.accept().ok()?;
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Some(Peer { socket, id: Value::Null })
    }

    pub fn accept(&self) -> Peer {
        wait_until(|| self.try_accept())
    }

    /// The next connection, and the transaction from which it asks to monitor.
    pub fn accept_with_handshake(&self) -> (Peer, Value) {
        let mut peer = self.accept();
        peer.introduce(json!({}));
        let since = peer.give_schema(schema())[3].take();
        (peer, since)
    }
}

pub struct Peer {
    pub socket: UnixStream,
    /// Of the last request.
    pub id: Value,
}

impl Peer {
    pub fn read(&mut self) -> Option<Value> {
        let message = Value::deserialize(&mut serde_json::Deserializer::from_reader(&self.socket));
        let timed_out = Some(std::io::ErrorKind::WouldBlock);
        message.inspect_err(|error| assert_ne!(error.io_error_kind(), timed_out)).ok()
    }

    pub fn wait_for_close(&mut self) {
        while self.read().is_some() {}
    }

    /// A client that refuses a message may hang up in the middle of it.
    pub fn send(&mut self, text: impl ToString) {
        let _ = self.socket.write_all(text.to_string().as_bytes());
    }

    pub fn expect(&mut self, method: &str) -> Value {
        let mut request = self.read().unwrap();
        while request["method"] == "echo" && method != "echo" {
            request = self.read().unwrap();
        }
        assert_eq!(request["method"], method);
        self.id = request["id"].take();
        request["params"].take()
    }

    pub fn reply(&mut self, result: Value) {
        self.send(json!({"id": self.id, "result": result, "error": null}));
    }

    /// Describes the database in `_Server`: connected, unless `row` says otherwise.
    pub fn introduce(&mut self, row: Value) {
        self.expect("set_db_change_aware");
        self.reply(json!({}));
        assert_eq!(self.expect("monitor_cond_since")[0], "_Server");
        let mut initial = json!({"name": "Shelf", "connected": true});
        for (column, value) in row.as_object().unwrap() {
            initial[column] = value.clone();
        }
        self.reply(json!([false, uuid(0), {"Database": {uuid(1): {"initial": initial}}}]));
    }

    /// Returns the params of the monitor request that follows.
    pub fn give_schema(&mut self, schema: Value) -> Value {
        self.expect("get_schema");
        self.reply(schema);
        self.expect("monitor_cond_since")
    }

    pub fn snapshot(&mut self, transaction: u8, names: &str) {
        self.reply(json!([false, uuid(transaction), boxes(names)]));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"id": null, "method": method, "params": params}));
    }

    pub fn update(&mut self, transaction: u8, changes: Value) {
        self.notify("update3", json!(["data", uuid(transaction), changes]));
    }

    pub fn update_member(&mut self, row: Value) {
        let changes = json!({"Database": {uuid(1): {"modify": row}}});
        self.notify("update3", json!(["server", uuid(0), changes]));
    }

    /// Returns once the client has acted on everything sent before.
    pub fn echo(&mut self) {
        self.send(json!({"id": "e", "method": "echo", "params": [1, "]"]}));
        assert_eq!(self.read(), Some(json!({"id": "e", "result": [1, "]"], "error": null})));
    }
}

pub struct Client {
    pub monitor: Monitor<TestReplica>,
    pub events: Receiver<Event>,
}

impl Client {
    pub fn new(server: &Server) -> Self {
        Self::with(server, |_| {})
    }

    pub fn with(server: &Server, adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options {
            remotes: vec![server.remote.clone()],
            tls: None,
            timeout: 4 * TIMEOUT,
            probe: Duration::ZERO,
        };
        adjust(&mut options);
        let (sender, events) = mpsc::channel();
        let monitor = Monitor::spawn(options, move |event| {
            let _ = sender.send(event);
        });
        Self { monitor: monitor.unwrap(), events }
    }

    #[track_caller]
    pub fn expect(&self, event: Event, names: &str) {
        assert_eq!(self.events.recv_timeout(TIMEOUT), Ok(event));
        assert_eq!(self.names(), names);
    }

    pub fn names(&self) -> String {
        self.monitor.lock().as_ref().unwrap().names().concat()
    }

    pub fn expect_error(&self, part: &str) {
        wait_until(|| self.monitor.status().error.filter(|error| error.contains(part)));
    }
}

/// A client that holds box `a`, as of transaction 1.
pub fn connected() -> (Server, Client, Peer) {
    let server = Server::new();
    let client = Client::new(&server);
    let (mut peer, since) = server.accept_with_handshake();
    assert_eq!(since, uuid(0));
    assert!(client.monitor.lock().is_none());
    peer.snapshot(1, "a");
    client.expect(Event::Snapshot, "a");
    (server, client, peer)
}
