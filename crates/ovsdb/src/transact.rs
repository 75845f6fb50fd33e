//! One write, on a connection of its own.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    Error, Remote, TlsFiles,
    decode::parse,
    error::excerpt,
    failure::Failure,
    link::{self, Link},
    member::check_cluster_id,
    message::{Message, Method, Reply},
    stream::Stream,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactError {
    /// The server answered, and committed nothing. Other operations may succeed.
    #[error("{0}")]
    Rejected(String),
    /// No server answered. An immediate retry would fail, or wait for the timeout again.
    #[error("{0}")]
    Unreachable(String),
}

/// Commits RFC 7047 operations as one transaction, and returns their results.
///
/// The remotes are tried once each, in order, for one that takes writes: in a cluster, the leader.
/// Each has `timeout` for every answer. The transaction is sent at most once, so if the connection
/// fails after that, it may or may not have been committed.
pub fn transact(
    remotes: &[Remote],
    tls: Option<&TlsFiles>,
    database: &str,
    operations: Vec<Value>,
    timeout: Duration,
) -> Result<Vec<Value>, TransactError> {
    if remotes.is_empty() || timeout.is_zero() {
        let cause = format!("writing to {database} needs a remote, and a timeout above zero");
        return Err(TransactError::Unreachable(cause));
    }
    let mut refusals = Vec::new();
    for remote in remotes {
        match Writer::connect(remote, tls, database, timeout) {
            Ok(mut writer) => {
                let describe = |cause: String| format!("{database} at {remote}: {cause}");
                let results = writer
                    .transact(database, &operations)
                    .map_err(|failure| TransactError::Unreachable(describe(failure.to_string())))?;
                return checked(&operations, results)
                    .map_err(|cause| TransactError::Rejected(describe(cause)));
            }
            Err(failure) => refusals.push(format!("{remote}: {failure}")),
        }
    }
    Err(TransactError::Unreachable(format!("cannot write to {database}: {}", refusals.join("; "))))
}

struct Writer {
    stream: Stream<Link>,
    timeout: Duration,
}

impl Writer {
    fn connect(
        remote: &Remote,
        tls: Option<&TlsFiles>,
        database: &str,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let tls = link::tls_for(remote, tls)?;
        let addresses = remote.resolve_addresses().map_err(Failure::Resolve)?;
        let socket = link::dial(remote, &addresses, timeout)?;
        let stream = Stream::new(Link::new(socket, remote, tls, Duration::ZERO, timeout)?);
        let mut writer = Self { stream, timeout };
        let select = json!({
            "op": "select",
            "table": "Database",
            "where": [["name", "==", database]],
            "columns": ["model", "connected", "leader", "cid"],
        });
        let results = writer.transact("_Server", &[select])?;
        let row = results.first().and_then(|result| result["rows"].get(0));
        let row = row.ok_or_else(|| Failure::NoDatabase(database.to_owned()))?;
        check_cluster_id(remote, row["cid"][1].as_str().and_then(|id| id.parse().ok()))?;
        match (row["model"].as_str(), row["connected"] == true) {
            (Some("relay"), false) => Err(Failure::NoUpstream),
            (Some("clustered"), false) => Err(Failure::OutOfCluster),
            (Some("clustered"), true) if row["leader"] != true => Err(Failure::NotLeader),
            _ => Ok(writer),
        }
    }

    fn transact(&mut self, database: &str, operations: &[Value]) -> Result<Vec<Value>, Failure> {
        let (method, timeout, name) = ("transact", self.timeout, json!(database));
        let params: Vec<_> = [&name].into_iter().chain(operations).collect();
        let request = json!({ "id": 0, "method": method, "params": params });
        self.stream.source.send(request.to_string().as_bytes())?;
        let sent = Instant::now();
        while sent.elapsed() < timeout {
            let message: Message<!> =
                Message::read_with(&mut self.stream, |stream| Ok(Reply::Other(stream.value()?)))?;
            match (message.method, &message.params) {
                (Some(Method::Echo), Some(params)) => {
                    message.answer_echo(params, &mut self.stream)?;
                }
                (Some(_), _) => {}
                (None, _) => {
                    return match (message.error, message.result) {
                        (Some(error), _) => Err(Failure::Refused { method, error }),
                        (_, Some(Reply::Other(span))) => Ok(parse(self.stream.bytes(&span)?)?),
                        _ => Err(Error::malformed("a reply without a result").into()),
                    };
                }
            }
        }
        Err(Failure::NoReply { method, timeout })
    }
}

/// An error past the last operation is one of the commit, such as a violated index.
fn checked(operations: &[Value], results: Vec<Value>) -> Result<Vec<Value>, String> {
    let Some(at) = results.iter().position(|result| !result["error"].is_null()) else {
        if results.len() != operations.len() {
            return Err(format!("{} results for {} operations", results.len(), operations.len()));
        }
        return Ok(results);
    };
    let words = |value: &Value, keys: [&str; 2], separator| {
        excerpt(
            &keys.iter().filter_map(|&key| value[key].as_str()).collect::<Vec<_>>().join(separator),
        )
    };
    let what = match operations.get(at) {
        Some(operation) => {
            format!("operation {} ({})", at + 1, words(operation, ["op", "table"], " "))
        }
        None => "the commit".to_owned(),
    };
    Err(format!("{what} failed: {}", words(&results[at], ["error", "details"], ": ")))
}
