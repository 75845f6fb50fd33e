//! One connection, from the first request to its failure.

use std::{
    net::SocketAddr,
    sync::{Arc, MutexGuard},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Error, Event, Options, Remote, Replica, Status, Uuid, apply_updates,
    decode::parse,
    failure::Failure,
    link::{self, Link},
    member::{Databases, Progress},
    message::{Message, Method, Params, Reply},
    schema::Schema,
    shared::{Shared, lock},
    stream::{Span, Stream},
    update::{Counted, Transaction},
};

const RESTORE_GRACE: Duration = Duration::from_secs(30);

/// What outlives a connection.
pub(crate) struct Client<R> {
    pub shared: Arc<Shared<R>>,
    pub notify: Box<dyn Fn(Event) + Send>,
    /// The last transaction in the replica. Zero asks for a snapshot.
    pub transaction: Uuid,
    /// How many rows the replica has.
    rows: u64,
    options: Options,
    progress: Progress,
}

impl<R: Replica> Client<R> {
    pub fn new(
        shared: Arc<Shared<R>>,
        options: Options,
        notify: Box<dyn Fn(Event) + Send>,
    ) -> Self {
        Self {
            shared,
            notify,
            transaction: Uuid::default(),
            rows: 0,
            progress: Progress::new(options.timeout.min(RESTORE_GRACE)),
            options,
        }
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.shared.status)
    }

    /// Follows one server for as long as it is fit. An empty database is followed too, but not
    /// for ever if there are other servers to try.
    pub fn follow(
        &mut self,
        remote: &Remote,
        addresses: &[SocketAddr],
        has_others: bool,
    ) -> Result<!, Failure> {
        let Options { timeout, probe, .. } = self.options;
        let tls = link::tls_for(remote, self.options.tls.as_ref())?;
        let idle_timeout = (!probe.is_zero()).then(|| probe.saturating_mul(2));
        // A frozen server still accepts connections, and must not hold us for the long timeout.
        let greeting_timeout = idle_timeout.map_or(timeout, |idle| idle.min(timeout));

        let socket = link::dial(remote, addresses, timeout)?;
        self.shared.control.watch_socket(&socket)?;
        let link = Link::new(socket, remote, tls, probe, greeting_timeout)?;
        self.status().counters.connections += 1;
        let mut session = Session {
            client: self,
            remote,
            stream: Stream::new(link),
            requests: 0,
            databases: Databases::default(),
            missing: Vec::new(),
            phase: Phase::Starting,
        };
        let schema = session.start_handshake(greeting_timeout)?;
        session.synchronize(&schema, timeout)?;
        session.stream.source.set_timeout(idle_timeout)?;
        let synchronized = Instant::now();
        loop {
            if session.receive::<R>()?.is_some() {
                return Err(Error::malformed("a reply to no request").into());
            }
            *lock(&session.client.shared.last_message_time) = Instant::now();
            let is_empty = matches!(session.phase, Phase::Unpopulated(_));
            if is_empty && has_others && synchronized.elapsed() >= timeout {
                return Err(Failure::Unpopulated);
            }
        }
    }
}

struct Session<'c, R> {
    client: &'c mut Client<R>,
    remote: &'c Remote,
    stream: Stream<Link>,
    requests: u64,
    databases: Databases,
    missing: Vec<(&'static str, &'static str)>,
    phase: Phase<R>,
}

enum Phase<R> {
    Starting,
    /// Updates go to this copy, which readers do not see until it is populated.
    Unpopulated(Counted<R>),
    Current,
}

/// The ids of our two monitors.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum MonitoredCopy {
    Server,
    Data,
}

impl<R: Replica> Session<'_, R> {
    /// Checks that the server is fit, and returns its schema.
    fn start_handshake(&mut self, timeout: Duration) -> Result<Schema, Failure> {
        // This comes first, so that no conversion can slip in after the schema was read.
        self.call::<R>("set_db_change_aware", json!([true]), timeout)?;
        let table = Databases::TABLES[0];
        let requests = json!({ table.name: [{ "columns": table.columns }] });
        let params = json!([Databases::DATABASE, "server", requests, Uuid::default().to_string()]);
        let Reply::Snapshot(_, databases) = self.call("monitor_cond_since", params, timeout)?
        else {
            return Err(Error::malformed("expected a snapshot of _Server").into());
        };
        self.databases = databases.replica;
        self.client.progress.check(&self.databases, R::DATABASE, self.remote)?;
        match self.call::<R>("get_schema", json!([R::DATABASE]), timeout)? {
            Reply::Other(schema) => Ok(Schema::parse(self.stream.bytes(&schema)?)?),
            _ => Err(Error::malformed("expected a schema").into()),
        }
    }

    fn synchronize(&mut self, schema: &Schema, timeout: Duration) -> Result<(), Failure> {
        self.missing = schema.missing(R::TABLES);
        // Changes alone would not fill a column that the last server lacked.
        let same_columns = self.missing == self.client.status().missing;
        let since =
            Some(self.client.transaction).filter(|&id| same_columns && id != Uuid::default());
        let id = since.unwrap_or_default().to_string();
        let params = json!([R::DATABASE, "data", schema.requests(R::TABLES), id]);
        match self.call::<R>("monitor_cond_since", params, timeout)? {
            Reply::Snapshot(transaction, copy) if copy.replica.is_populated() => {
                self.publish(transaction, copy);
            }
            Reply::Snapshot(_, copy) => {
                self.phase = Phase::Unpopulated(copy);
                let error = format!("{}: {}", self.remote, Failure::Unpopulated);
                tracing::warn!("{}: {error}", R::DATABASE);
                self.client.status().record_error(Failure::Unpopulated.into(), error);
            }
            Reply::Changes(transaction, changes) if since.is_some() => {
                let matters = self.commit(transaction, &changes)?;
                self.client.status().counters.resumes += 1;
                self.become_current(Event::Resumed, "resumed");
                if matters {
                    (self.client.notify)(Event::Changed);
                }
            }
            _ => return Err(Error::malformed("expected a snapshot").into()),
        }
        Ok(())
    }

    fn call<T: Replica>(
        &mut self,
        method: &'static str,
        params: Value,
        timeout: Duration,
    ) -> Result<Reply<T>, Failure> {
        self.requests += 1;
        let request = json!({ "id": self.requests, "method": method, "params": params });
        self.stream.source.set_timeout(Some(timeout))?;
        self.stream.source.send(request.to_string().as_bytes())?;
        let sent = Instant::now();
        // A server that keeps talking without ever answering is bounded too.
        while sent.elapsed() < timeout {
            let Some(reply) = self.receive()? else {
                continue;
            };
            return match (reply.error, reply.result) {
                (Some(error), _) => Err(Failure::Refused { method, error }),
                (None, Some(result)) if parse(&reply.id) == Ok(self.requests) => Ok(result),
                _ => Err(Error::malformed(format!("a stray reply to {method}")).into()),
            };
        }
        Err(Failure::NoReply { method, timeout })
    }

    /// Reads one message and acts on it. Only a reply to a call is handed back.
    fn receive<T: Replica>(&mut self) -> Result<Option<Message<T>>, Failure> {
        let start = self.stream.position();
        let message = Message::read(&mut self.stream)?;
        self.client.status().counters.bytes += self.stream.position() - start;
        match (message.method, &message.params) {
            (None, _) => return Ok((message.id != link::PROBE_ID).then_some(message)),
            (Some(Method::Echo), Some(params)) => message.answer_echo(params, &mut self.stream)?,
            (Some(Method::Update3), Some(params)) => self.update(params)?,
            (Some(Method::MonitorCanceled), _) => return Err(Failure::Canceled),
            (Some(Method::Other), _) => {}
            (Some(_), None) => return Err(Error::malformed("a request without params").into()),
        }
        Ok(None)
    }

    fn update(&mut self, params: &Params) -> Result<(), Failure> {
        let [Some(monitored), Some(transaction), Some(changes)] = &params.leading else {
            return Err(Error::malformed("an update needs three params").into());
        };
        if let MonitoredCopy::Server = parse(self.stream.bytes(monitored)?)? {
            apply_updates(&mut self.databases, self.stream.bytes(changes)?)?;
            return self.client.progress.check(&self.databases, R::DATABASE, self.remote);
        }
        let transaction = parse(self.stream.bytes(transaction)?)?;
        self.client.status().counters.updates += 1;
        match std::mem::replace(&mut self.phase, Phase::Current) {
            Phase::Starting => return Err(Error::malformed("an update before the snapshot").into()),
            Phase::Unpopulated(mut copy) => {
                let changes = Transaction::parse(R::TABLES, self.stream.bytes(changes)?)?;
                copy.rows = changes.rows_after::<R>(copy.rows)?;
                changes.apply(&mut copy.replica);
                if copy.replica.is_populated() {
                    self.publish(transaction, copy);
                } else {
                    self.phase = Phase::Unpopulated(copy);
                }
            }
            Phase::Current => {
                if self.commit(transaction, changes)? {
                    (self.client.notify)(Event::Changed);
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, transaction: Uuid, changes: &Span) -> Result<bool, Error> {
        let changes = Transaction::parse(R::TABLES, self.stream.bytes(changes)?)?;
        self.client.rows = changes.rows_after::<R>(self.client.rows)?;
        self.client.transaction = transaction;
        let mut replica = lock(&self.client.shared.replica);
        Ok(replica.as_mut().is_some_and(|replica| changes.apply(replica)))
    }

    fn publish(&mut self, transaction: Uuid, copy: Counted<R>) {
        let old = lock(&self.client.shared.replica).replace(copy.replica);
        self.client.rows = copy.rows;
        self.client.transaction = transaction;
        {
            let mut status = self.client.status();
            status.missing.clone_from(&self.missing);
            status.counters.snapshots += 1;
        }
        self.become_current(Event::Snapshot, "loaded a snapshot");
        // Freeing a large replica takes a while, and no reader should wait for that.
        drop(old);
    }

    fn become_current(&mut self, event: Event, how: &str) {
        self.phase = Phase::Current;
        let now = Instant::now();
        *lock(&self.client.shared.last_message_time) = now;
        {
            let mut status = self.client.status();
            status.remote = Some(self.remote.clone());
            status.since = now;
            status.error = None;
        }
        tracing::info!("{}: connected to {} and {how}", R::DATABASE, self.remote);
        (self.client.notify)(event);
    }
}
