//! Plain OVSDB connections that stay open, so that no set-up is timed.

use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lab::Host;
use serde::Deserialize;
use serde_json::{Deserializer, Value, json};

use crate::cloud::Schema;

pub struct Connection {
    stream: BufReader<TcpStream>,
    schema: Schema,
}

impl Connection {
    pub fn open(from: &Host, address: &str, schema: Schema) -> Result<Self> {
        let stream = from.enter(|| Ok(TcpStream::connect(address)?))?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), schema })
    }

    pub fn transact(&mut self, operations: impl IntoIterator<Item = Value>) -> Result<()> {
        let results = self.call("transact", operations)?;
        let mut results = results.as_array().into_iter().flatten();
        let failure = results.find(|result| result["error"].is_string() || result["count"] == 0);
        ensure!(failure.is_none(), "a transaction failed or found no row: {}", json!(failure));
        Ok(())
    }

    /// Tells when each change of a port's `up` column arrives.
    pub fn monitor_ports(mut self) -> Result<Receiver<Instant>> {
        let table = self.schema.rows().ports_table();
        let request = json!({table: {"columns": ["up"], "select": {"initial": false}}});
        self.call("monitor", [json!(null), request])?;
        let (sender, arrivals) = mpsc::channel();
        thread::spawn(
            move || {
                while self.receive().is_ok() && sender.send(Instant::now()).is_ok() {}
            },
        );
        Ok(arrivals)
    }

    fn call(&mut self, method: &str, params: impl IntoIterator<Item = Value>) -> Result<Value> {
        let params = Vec::from_iter([json!(self.schema.database())].into_iter().chain(params));
        self.send(&json!({"id": 0, "method": method, "params": params}))?;
        let mut reply = self.receive()?;
        ensure!(reply["error"].is_null(), "{method} was refused: {reply}");
        Ok(reply["result"].take())
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.stream.get_mut().write_all(message.to_string().as_bytes())?)
    }

    fn receive(&mut self) -> Result<Value> {
        loop {
            let message = Value::deserialize(&mut Deserializer::from_reader(&mut self.stream));
            let message = message.context("the database server is gone")?;
            if message["method"] != "echo" {
                return Ok(message);
            }
            self.send(&json!({"id": message["id"], "result": message["params"], "error": null}))?;
        }
    }
}
