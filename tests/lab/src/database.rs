//! An ovsdb-server, and just enough JSON-RPC to write to it without starting a process.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Deserializer, Value, json};

use crate::runner::Stack;
use crate::wait::get_default_timeout;
use crate::{Host, Process};

pub struct Database {
    pub server: Process,
    host: Host,
    name: &'static str,
    socket: String,
    file: String,
    schema: String,
}

impl Database {
    /// Serves a new, empty database on `<stem>.sock`, and on a `ptcp:` remote if there is one.
    pub(crate) fn start(
        host: &Host,
        name: &'static str,
        schema: &str,
        stem: &str,
        listener: Option<String>,
    ) -> Result<Self> {
        let (file, socket, config) =
            (format!("{stem}.db"), format!("{stem}.sock"), format!("{stem}.json"));
        host.enter(|| {
            Ok(["/run/ovn", "/run/openvswitch"].into_iter().try_for_each(fs::create_dir_all)?)
        })?;
        host.run(&["ovsdb-tool", "create", &file, schema])?;
        let mut remotes = json!({ format!("punix:{socket}"): {} });
        if let Some(listener) = &listener {
            // Deployments raise it too: a busy client misses the default 5 s.
            remotes[listener] = json!({"inactivity-probe": 180_000});
        }
        host.write(&config, json!({"databases": {&file: {}}, "remotes": remotes}).to_string())?;
        let serving = match Stack::here() {
            Stack::Current => format!("--config-file={config}"),
            Stack::Old => {
                let listener = listener.map(|remote| format!(" --remote={remote}"));
                format!("{file} --remote=punix:{socket}{}", listener.unwrap_or_default())
            }
        };
        let command = format!("ovsdb-server {serving} --unixctl={stem}.ctl");
        let server = Process::new(host, name, command.split(' ')).ready_at(&socket);
        server.start()?;
        Ok(Self { server, host: host.clone(), name, socket, file, schema: schema.to_owned() })
    }

    /// Replaces its file with an empty one, for a server that is not running.
    pub fn wipe(&self) -> Result<()> {
        self.host.run(&["rm", &self.file])?;
        self.host.run(&["ovsdb-tool", "create", &self.file, &self.schema]).map(drop)
    }

    /// Restarts the server with these records, in the format of ovsdb(5), added to its file.
    pub fn append(&self, records: &str) -> Result<()> {
        self.server.stop()?;
        let file = Path::new(&self.socket).with_extension("db");
        self.host.enter(|| {
            Ok(io::copy(&mut File::open(records)?, &mut File::options().append(true).open(file)?)?)
        })?;
        self.server.start()
    }

    /// Commits RFC 7047 operations as one transaction, and returns their results.
    pub fn transact(&self, operations: impl IntoIterator<Item = Value>) -> Result<Vec<Value>> {
        let params: Vec<Value> = [json!(self.name)].into_iter().chain(operations).collect();
        let request = json!({"id": 0, "method": "transact", "params": params}).to_string();
        let mut stream = self.host.enter(|| Ok(UnixStream::connect(&self.socket)?))?;
        stream.set_read_timeout(Some(get_default_timeout()))?;
        stream.write_all(request.as_bytes())?;
        let mut replies = Deserializer::from_reader(BufReader::new(stream)).into_iter::<Value>();
        let reply = replies.next().context("the server closed the connection")??;
        let results = reply["result"].as_array().with_context(|| format!("refused: {reply}"))?;
        let failure = results.iter().find(|result| result.get("error").is_some());
        ensure!(failure.is_none(), "{} refused {request}: {}", self.name, json!(failure));
        Ok(results.clone())
    }

    /// One column of the rows that meet a condition, such as `["name", "==", "a"]`.
    pub fn select(&self, table: &str, condition: &Value, column: &str) -> Result<Vec<Value>> {
        let select =
            json!({"op": "select", "table": table, "where": [condition], "columns": [column]});
        let results = self.transact([select])?;
        let rows = results.iter().filter_map(|result| result["rows"].as_array()).flatten();
        Ok(rows.map(|row| row[column].clone()).collect())
    }

    /// The same, for a row that must exist.
    pub fn get(&self, table: &str, condition: Value, column: &str) -> Result<Value> {
        let value = self.select(table, &condition, column)?.pop();
        value.with_context(|| format!("no {table} row with {condition}"))
    }
}

/// Pairs in OVSDB's notation for a map.
pub fn ovsdb_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    json!(["map", pairs.into_iter().collect::<Vec<_>>()])
}
