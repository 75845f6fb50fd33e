//! The agent repairs damage when it happens. Its timers are off, so nothing else can explain a reconcile.

pub mod agent;
pub mod frr;
pub mod kernel;
pub mod redistribution;
pub mod vswitch;

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use lab::cloud::{Network, Port, Segment};
use lab::{Agent, Lab, Node, NodeState, Routes, wait_until};

use crate::faults::{Fault, NodeObjects, snapshot};
use crate::fixture::{WEB, public_network};

const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
const GATEWAY: &str = "203.0.113.2";
const PROBE: &str = "203.0.113.250";
const NEVER: &str = "999999";

type Scenario = (&'static str, fn(&RepairFixture) -> Result<()>);

macro_rules! scenarios {
    ($($scenario:ident),* $(,)?) => { &[$((stringify!($scenario), $scenario)),*] };
}
use scenarios;

/// A light lab whose node has a flat port, a port on a VLAN and a gateway, all announced.
struct RepairFixture {
    lab: Lab,
    agent: Agent,
    public: Network,
    vlan: Network,
    web: Port,
    node_objects: NodeObjects,
    routes: Routes,
}

impl RepairFixture {
    fn new(agent: &Agent) -> Result<Self> {
        Self::after(agent, |_| Ok(()))
    }

    /// `prepare` has the node before the agent does.
    fn after(agent: &Agent, prepare: fn(&Node) -> Result<()>) -> Result<Self> {
        let agent = agent.set("reconcile_interval", NEVER).set("frr_reconcile_interval", NEVER);
        let (lab, agent) = (Lab::light_for(&agent)?, agent.set("debug", "true"));
        let node = &lab.nodes[0];
        let public = public_network(&lab)?;
        let vlan = vlan_network(&lab, 100)?;
        let web = public.port("web", &WEB)?;
        web.bind(node)?;
        lab.cloud.router("router", &[])?.gateway(&public, &[GATEWAY], &[node])?;
        prepare(node)?;
        let bare = snapshot(node)?;
        node.start_agent(&agent)?;
        lab.leaf.expect_routes(&[(node, &WEB), (node, &TAGGED), (node, &[GATEWAY])])?;
        let (node_objects, routes) = (NodeObjects::of(node, &bare, WEB)?, lab.leaf.routes()?);
        Ok(Self { lab, agent, public, vlan, web, node_objects, routes })
    }

    fn node(&self) -> &Node {
        &self.lab.nodes[0]
    }

    /// Each scenario leaves the stage as it found it.
    fn run_scenarios(&self, scenarios: &[Scenario]) -> Result<()> {
        scenarios.iter().try_for_each(|(name, run_scenarios)| run_scenarios(self).context(*name))
    }

    /// Strikes with each fault, and checks that those which need not withdraw anything do not.
    fn assert_all_repaired(&self, faults: impl IntoIterator<Item = Fault>) -> Result<()> {
        let (loud, silent): (Vec<_>, Vec<_>) = faults.into_iter().partition(|it| it.withdraws);
        if !silent.is_empty() {
            let withdrawals = self.lab.leaf.record_withdrawals()?;
            for fault in &silent {
                self.assert_repaired(fault, || Ok(()))?;
                let seen = withdrawals.seen()?;
                ensure!(seen.is_empty(), "{}, and the leaf lost {seen:?}", fault.name);
            }
        }
        loud.iter().try_for_each(|fault| self.assert_repaired(fault, || Ok(())))
    }

    /// Checks that the agent reacts to the fault, and that all is then as before.
    fn assert_repaired(&self, fault: &Fault, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        let assert_repaired = || {
            let mark = self.log_mark()?;
            let since = fault.inject(self.node(), meanwhile)?;
            // Reading the log is cheap, and a snapshot would slow down what is being timed.
            self.expect_log(mark, &[""])?;
            self.expect_whole()?;
            self.print_time(&fault.name, since)
        };
        assert_repaired().with_context(|| fault.name.clone())
    }

    /// The agent logs each change after making it, so its last line ends the repair.
    fn print_time(&self, what: &str, since: SystemTime) -> Result<()> {
        const DAY: f64 = 86_400.0;
        let log = self.node().agent.log()?;
        let clock = log.lines().last().and_then(|line| line.split(' ').nth(1));
        let mut fields = clock.context("the log is empty")?.split(':').map(str::parse::<f64>);
        let ended = fields.try_fold(0.0, |sum, field| field.map(|it| sum * 60.0 + it))?;
        let took = ended - since.duration_since(UNIX_EPOCH)?.as_secs_f64() % DAY;
        println!("{:>6.0} ms  {what}", took.max(0.0) * 1000.0);
        Ok(())
    }

    fn expect_whole(&self) -> Result<()> {
        self.expect_routes(&[], &[])?;
        self.expect_state(&self.node_objects.state)
    }

    fn expect_state(&self, state: &NodeState) -> Result<()> {
        wait_until(|| snapshot(self.node())?.ensure_same_as(state))
    }

    /// Waits for the routes that the stage began with, but for these.
    fn expect_routes(&self, gained: &[&str], lost: &[&str]) -> Result<()> {
        let kept = self.routes.keys().map(String::as_str).filter(|it| !lost.contains(it));
        let kept: Vec<&str> = kept.collect();
        self.lab.leaf.expect_routes(&[(self.node(), &kept), (self.node(), gained)])
    }

    /// A port comes and goes, so the agent has surely seen all before it.
    fn expect_reaction(&self, lost: &[&str]) -> Result<()> {
        let port = self.public.port("probe", &[PROBE])?;
        port.bind(self.node())?;
        self.expect_routes(&[PROBE], lost)?;
        port.delete()?;
        self.expect_routes(&[], lost)
    }

    fn log_mark(&self) -> Result<usize> {
        Ok(self.node().agent.log()?.len())
    }

    fn logged(&self, mark: usize, parts: &[&str]) -> Result<Vec<String>> {
        let log = self.node().agent.log()?;
        let has_all = |line: &&str| parts.iter().all(|part| line.contains(part));
        Ok(log[mark..].lines().filter(has_all).map(String::from).collect())
    }

    /// Waits for a line with all these parts.
    fn expect_log(&self, mark: usize, parts: &[&str]) -> Result<()> {
        wait_until(|| {
            ensure!(!self.logged(mark, parts)?.is_empty(), "the agent has not logged {parts:?}");
            Ok(())
        })
    }
}

/// With a port on it that has the [`TAGGED`] addresses.
fn vlan_network(lab: &Lab, tag: u16) -> Result<Network> {
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let network =
        lab.cloud.provider_network("vlan", &[Segment::Vlan("physnet1", tag)], &subnets)?;
    network.port("tagged", &TAGGED)?.bind(&lab.nodes[0])?;
    Ok(network)
}

fn replaced(state: &NodeState, old: &str, new: &str) -> NodeState {
    let mut state = state.clone();
    state.lines = state.lines.iter().map(|line| line.replace(old, new)).collect();
    state
}
