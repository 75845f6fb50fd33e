//! Input past the agent's limits. No real server sends it, so a scripted one does.

use std::{
    fs, io,
    io::{BufWriter, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lab::{Agent, wait_until, wait_until_with_timeout};
use serde_json::{Deserializer, Value, json};

use super::{NORTHBOUND, RouteChangeFixture, SCHEMA};

const SERVER: &str = "198.19.240.1";
const MEMORY_CAP: u64 = 384 << 20;
const ROW: &str = "00000000-0000-4000-8000-000000000001";

/// A result that starts like this, and goes on with the filler for as long as the client reads.
struct Flood {
    /// The request that gets it, by method.
    method: &'static str,
    start: String,
    filler: String,
    refusal: &'static str,
}

impl Flood {
    fn snapshot(tables: &str, filler: &str, refusal: &'static str) -> Self {
        let (start, filler) = (format!(r#"[false,"{ROW}",{{{tables}"#), filler.to_owned());
        Self { method: "monitor_cond_since", start, filler, refusal }
    }

    fn column(value: &str, filler: &str, refusal: &'static str) -> Self {
        let tables = format!(r#""Logical_Switch":{{"{ROW}":{{"initial":{{"name":{value}"#);
        Self::snapshot(&tables, filler, refusal)
    }

    /// Ends with an error when the client hangs up.
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let mut out = BufWriter::new(client);
        for request in Deserializer::from_reader(client).into_iter::<Value>() {
            let request = request?;
            write!(out, r#"{{"id":{},"error":null,"result":"#, request["id"])?;
            if request["method"] == self.method && request["params"][0] == NORTHBOUND {
                out.write_all(self.start.as_bytes())?;
                let chunk = self.filler.repeat((64 << 10) / self.filler.len());
                loop {
                    out.write_all(chunk.as_bytes())?;
                }
            }
            let database = json!({"initial": {"name": NORTHBOUND, "connected": true}});
            let result = match request["method"].as_str() {
                Some("monitor_cond_since") => json!([false, ROW, {"Database": {ROW: database}}]),
                Some("get_schema") => serde_json::from_slice(&fs::read(SCHEMA)?)?,
                _ => json!({}),
            };
            write!(out, "{result}}}")?;
            out.flush()?;
        }
        Ok(())
    }
}

pub fn oversized_messages_are_refused(fixture: &RouteChangeFixture) -> Result<()> {
    let schema = format!(r#"{{"name":"{}"}}}}"#, "x".repeat(4 << 20));
    let refusal = "the schema exceeds the limit of 4194304 bytes";
    let floods = [
        Flood::column("", "[", "nesting exceeds the limit of 32 levels"),
        Flood::column("\"", "x", "a message or row exceeds the limit of 134217728 bytes"),
        Flood::column(r#"["set",["#, "0,", "a message or row exceeds the limit of 5000000 values"),
        Flood { method: "get_schema", start: schema, filler: " ".into(), refusal },
    ];
    are_refused(fixture, floods)
}

/// The rows are of a table that is not kept, so this says nothing about the memory of rows that are.
pub fn an_endless_snapshot_is_refused(fixture: &RouteChangeFixture) -> Result<()> {
    let refusal = "the database exceeds the limit of 10000000 rows";
    are_refused(fixture, [Flood::snapshot(r#""ACL":{"#, &format!(r#""{ROW}":0,"#), refusal)])
}

fn are_refused(
    fixture: &RouteChangeFixture,
    floods: impl IntoIterator<Item = Flood>,
) -> Result<()> {
    let (node, before) = (fixture.node, fixture.node.state()?);
    // On a busy machine the floods last long enough for the routes to be demoted.
    node.agent.stop()?;
    fixture.set_checkpoint()?;
    node.start_agent(&fixture.agent.set("demote_routes_after", "999999"))?;
    fixture.node.expect_status("/knows_cloud", true)?;
    let pid = node.agent.pid()?;
    node.run(&["prlimit", &format!("--pid={pid}"), &format!("--data={MEMORY_CAP}")])?;
    for flood in floods {
        let listener = fixture.lab.leaf.enter(|| Ok(TcpListener::bind((SERVER, 0))?))?;
        let (remote, refusal) = (format!("tcp:{}", listener.local_addr()?), flood.refusal);
        let server = thread::spawn(move || flood.serve(&listener.accept()?.0));
        fixture.set_remotes(&remote)?;
        wait_until_with_timeout(Duration::from_secs(400), || {
            ensure!(server.is_finished(), "the agent goes on reading, though {refusal}");
            Ok(())
        })?;
        node.agent.pid().with_context(|| format!("instead of saying that {refusal}"))?;
        wait_until(|| {
            let errors = node.get_status()?["databases"][1]["errors"].to_string();
            ensure!(errors.contains(&format!("{remote}: {refusal}")), "{errors}");
            Ok(())
        })?;
    }
    node.state()?.without_guest_filter().ensure_same_as(&before.without_guest_filter())?;
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    fixture.set_remotes(&format!("tcp:{SERVER}:6641"))?;
    fixture.change()?;
    fixture.expect_current()
}

pub fn an_oversized_config_is_refused(fixture: &RouteChangeFixture) -> Result<()> {
    let (node, before) = (fixture.node, fixture.node.state()?);
    node.start_agent(&fixture.agent.set("address_scopes", &"x".repeat(1 << 20)))?;
    ensure!(!node.agent.wait()?.success(), "the agent ended as if all were well");
    ensure!(node.agent.expect_logged("1 MiB")?.contains(Agent::CONFIG), "the file is not named");
    node.state()?.ensure_same_as(&before)?;
    fixture.expect_current()
}
