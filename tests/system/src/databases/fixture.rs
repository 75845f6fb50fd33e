//! Changes the cloud step by step, and checks that the leaf sees those changes and no others.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lab::{
    Agent, Lab, Node, Server, Withdrawals, cloud::Network, wait_until, wait_until_with_timeout,
};
use serde_json::{Value, json};

use crate::fixture::{OnePort, WEB};

const STEPS: usize = 20;
/// Longer than it takes to find that a connection is silent, or a relay stranded.
const SLOWEST_DETECTION: Duration = Duration::from_secs(120);

pub struct RouteChangeFixture<'a> {
    pub lab: &'a Lab,
    pub node: &'a Node,
    pub public: &'a Network,
    pub agent: Agent,
    /// What the leaf must have besides the port of the present step.
    pub expected: RefCell<Vec<&'static str>>,
    withdrawals: Withdrawals<'a>,
    /// By name, because a restore changes their UUIDs.
    ports: Vec<String>,
    step: Cell<usize>,
    log_from: Cell<usize>,
    /// The agent's process id and its connection's status at the last checkpoint.
    checkpoint: RefCell<Option<(i32, Value)>>,
}

fn address(step: usize) -> String {
    format!("203.0.113.{}", 100 + step)
}

impl<'a> RouteChangeFixture<'a> {
    /// Starts the agent, and returns once it has announced everything.
    pub fn new(testbed: &'a OnePort, agent: &Agent) -> Result<Self> {
        let (lab, node) = (&testbed.lab, &*testbed.lab.nodes[0]);
        let port = |step| {
            let port = testbed.public.port("step", &[&address(step)])?;
            port.bind(node)?;
            port.row.set(json!({"up": step == 0}))?;
            Ok(port.id)
        };
        let fixture = Self {
            lab,
            node,
            public: &testbed.public,
            agent: agent.set("reconcile_interval", "999999").set("debug", "true"),
            expected: RefCell::new(WEB.to_vec()),
            ports: (0..STEPS).map(port).collect::<Result<_>>()?,
            withdrawals: lab.leaf.record_withdrawals()?,
            step: Cell::new(0),
            log_from: Cell::new(0),
            checkpoint: RefCell::default(),
        };
        node.start_agent(&fixture.agent)?;
        fixture.expect_current()?;
        Ok(fixture)
    }

    /// Deletes the port of this step and brings up the next, in one transaction.
    pub fn change(&self) -> Result<()> {
        let (nb, step) = (&self.lab.central.nb, self.step.get());
        let next = self.ports.get(step + 1).context("out of steps")?;
        // It can be repeated, since a cluster that is electing may lose it.
        wait_until(|| {
            let named = json!(["name", "==", self.ports[step]]);
            let old = nb.select("Logical_Switch_Port", &named, "_uuid")?;
            let (unlink, up) = (json!([["ports", "delete", ["set", old]]]), json!({"up": true}));
            nb.transact([
                json!({"op": "mutate", "table": "Logical_Switch", "where": [], "mutations": unlink}),
                json!({"op": "update", "table": "Logical_Switch_Port", "where": [["name", "==", next]], "row": up}),
            ])
        })?;
        self.step.set(step + 1);
        Ok(())
    }

    /// Waits for the last change, and checks that only deleted ports were ever withdrawn.
    pub fn expect_current(&self) -> Result<()> {
        self.expect_step(self.step.get())
    }

    /// The same, for an agent that must not have seen the last change.
    pub fn expect_behind(&self) -> Result<()> {
        self.expect_step(self.step.get() - 1)
    }

    fn expect_step(&self, step: usize) -> Result<()> {
        let (node, expected) = (self.node, self.expected.borrow());
        self.lab.leaf.expect_routes(&[(node, &expected), (node, &[&address(step)])])?;
        let (seen, deleted) = (self.withdrawals.seen()?, (0..step).map(address));
        let deleted: BTreeSet<_> = deleted.collect();
        ensure!(seen == deleted, "withdrawn: {seen:?}, but deleted: {deleted:?}");
        Ok(())
    }

    /// Runs `fault`, which makes a change too, and prints how long that took to reach the leaf.
    pub fn recovers(&self, from: &str, fault: impl FnOnce() -> Result<()>) -> Result<()> {
        self.set_checkpoint()?;
        let start = Instant::now();
        fault()?;
        self.expect_current()?;
        println!("{:5.1} s after {from}", start.elapsed().as_secs_f32());
        Ok(())
    }

    /// Names the servers in Open vSwitch, from where a running agent takes them.
    pub fn set_remotes(&self, remotes: &str) -> Result<()> {
        let key = format!("external_ids:ovn-nb-remote={remotes:?}");
        self.node.run(&["ovs-vsctl", "--no-wait", "set", "Open_vSwitch", ".", &key]).map(drop)
    }

    /// Keeps the node from opening connections to these servers while `work` runs.
    pub fn without(&self, servers: &[&Server], work: impl FnOnce() -> Result<()>) -> Result<()> {
        let routes = |verb| {
            let route = |server: &&Server| format!("route {verb} unreachable {}\n", server.address);
            self.node.ip(&servers.iter().map(route).collect::<String>())
        };
        routes("add")?;
        work()?;
        routes("delete").map(drop)
    }

    /// Restarts the agent, so that it has no backoff left and follows none of these servers.
    pub fn restart_avoiding(&self, servers: &[&Server]) -> Result<()> {
        self.node.agent.stop()?;
        self.set_checkpoint()?;
        self.without(servers, || {
            self.node.agent.start()?;
            self.node.expect_status("/knows_cloud", true)
        })
    }

    pub fn set_checkpoint(&self) -> Result<()> {
        self.log_from.set(self.node.agent.log()?.len());
        let pid = self.node.agent.pid().ok();
        self.checkpoint.replace(
            pid.map(|pid| anyhow::Ok((pid.as_raw(), self.get_connection()?))).transpose()?,
        );
        Ok(())
    }

    fn get_connection(&self) -> Result<Value> {
        wait_until(|| Ok(self.node.get_status()?["databases"][1].take()))
    }

    /// Returns by how much the connection's counter at the JSON pointer `path` has grown since the checkpoint.
    pub fn count_new(&self, path: &str) -> Result<u64> {
        let read =
            |connection: &Value| connection.pointer(path).and_then(Value::as_u64).unwrap_or(0);
        let (pid, checkpoint) = (self.node.agent.pid()?.as_raw(), self.checkpoint.borrow());
        let before = checkpoint
            .as_ref()
            .filter(|(earlier, _)| *earlier == pid)
            .map_or(0, |(_, it)| read(it));
        Ok(read(&self.get_connection()?) - before)
    }

    /// Waits for a new connection error with this `code` that names `subject`.
    pub fn expect_error(&self, code: &str, subject: &str) -> Result<()> {
        wait_until_with_timeout(SLOWEST_DETECTION, || {
            let is_new = self.count_new(&format!("/errors/{code}/count"))? > 0;
            let errors = self.get_connection()?["errors"].take();
            ensure!(
                is_new
                    && errors[code]["last_message"].as_str().is_some_and(|it| it.contains(subject)),
                "no new {code} for {subject:?}: {errors:#}"
            );
            Ok(())
        })
    }

    /// Returns how many connections since the checkpoint loaded a snapshot, and how many resumed.
    pub fn count_connections(&self) -> Result<(u64, u64)> {
        Ok((self.count_new("/snapshots")?, self.count_new("/resumes")?))
    }

    pub fn ensure_resumed(&self) -> Result<()> {
        let counts = self.count_connections()?;
        ensure!(matches!(counts, (0, 1..)), "snapshots and resumes: {counts:?}");
        Ok(())
    }

    /// What the agent has said since [`Self::set_checkpoint`].
    pub fn log(&self) -> Result<String> {
        Ok(self.node.agent.log()?.split_off(self.log_from.get()))
    }
}
