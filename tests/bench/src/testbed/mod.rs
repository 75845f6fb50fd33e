//! A trial, inside the lab: one node, its BGP peer and the database.
//!
//! Rows are written straight into the database, with no ovn-northd or ovn-controller, so that only
//! the agent is timed.

mod clients;
mod commands;
mod gateway;
mod packets;
mod questions;
mod rest;
mod restart;
mod rpc;
mod start;
mod usage;
mod watch;

use std::net::IpAddr;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lab::runner::SHARED;
use lab::{Agent, Database, Driver, Lab, Layout, LocalOvn, Node, ovsdb_map};
use serde_json::{Value, json};

use self::rpc::Connection;
use self::usage::Processes;
use self::watch::{Sign, Watch};
use crate::cloud::{Chassis, Network, PUBLIC_V4, PUBLIC_V6, Port, Providers, Schema};
use crate::trial::{Family, Implementation, Kernel, Measure, Reach, Samples, Step, Trial};

/// The name under which a job shares its cloud's records.
pub const RECORDS: &str = "records";

/// Links that any kernel has, under the names of the Python agent's VRF and dummy link.
pub const STAND_INS: &str = "link add bgp-vrf up type bridge
    link add bgp-nic up master bgp-vrf type veth peer name bgp-nic-peer
    link set bgp-nic-peer up";
/// With no VRF to import from, FRR announces the link's addresses directly.
pub const STAND_IN_ROUTING: &str = "configure
    route-map stand-in permit 10
    match interface bgp-nic
    router bgp 64999
    address-family ipv4 unicast
    redistribute connected route-map stand-in
    address-family ipv6 unicast
    redistribute connected route-map stand-in";

pub fn run(trial: Trial) -> Result<Samples> {
    let steps = trial.steps.clone();
    let mut testbed = Testbed::new(trial)?;
    testbed.cold_start()?;
    for step in steps {
        testbed.take(step).with_context(|| format!("in the step {step:?}"))?;
    }
    Ok(testbed.samples)
}

struct Testbed {
    trial: Trial,
    lab: Lab,
    agent: Agent,
    /// The database's address and port.
    server: String,
    /// Opened on demand, since the server would drop it during a long cold start.
    writer: Option<Connection>,
    /// When a plain monitor heard of each change to a port. It connects before the agent, so the
    /// server tells it first.
    heard: Option<Receiver<Instant>>,
    local_ovn: Option<LocalOvn>,
    kernel: Watch,
    /// `None` without FRR, or under EVPN, whose routes stay out of the peer's kernel.
    peer: Option<Watch>,
    samples: Samples,
}

impl Testbed {
    fn new(trial: Trial) -> Result<Self> {
        lab::raise_default_timeout(600);
        let (lab, cloud) = (Lab::light()?, trial.cloud);
        let node = &lab.nodes[0];
        // Without it the Python agent takes floating IPs for distributed.
        let flag = json!({"external_ids": ovsdb_map([("neutron:fip-distributed", "False")])});
        lab.central
            .nb
            .transact([json!({"op": "update", "table": "NB_Global", "where": [], "row": flag})])?;
        database(&lab, cloud.schema).append(&format!("{SHARED}/{RECORDS}"))?;

        let remote = match cloud.schema {
            Schema::Northbound => "ovn-nb-remote",
            Schema::Southbound => "ovn-remote",
        };
        let server = node.sh(&format!(
            "ovs-vsctl set Open_vSwitch . external_ids:system-id={} external_ids:hostname={} \
             -- get Open_vSwitch . external_ids:{remote}",
            Chassis::HERE.id(),
            Chassis::HERE.hostname()
        ))?;
        let server = server.trim().trim_matches('"').trim_start_matches("tcp:").to_owned();
        let localnets: Vec<_> = cloud.local_networks().iter().map(Network::localnet).collect();
        node.patch_localnets(&localnets, Network::PHYSNET)?;
        if (trial.implementation, trial.kernel) == (Implementation::Python, Kernel::Host) {
            node.ip(STAND_INS)?;
            node.frr.vtysh(STAND_IN_ROUTING)?;
        }

        let local_ovn = (cloud.providers == Providers::BehindLocalOvn)
            .then(|| LocalOvn::start(&lab.leaf, node, 1, "netdev"))
            .transpose()?;
        let reacts = trial.steps.iter().any(|step| matches!(step, Step::Reactions(_)));
        let monitor = || Connection::open(node, &server, cloud.schema)?.monitor_ports();

        let underlay = !cloud.is_evpn();
        let compact = (trial.implementation, trial.kernel) == (Implementation::Ours, Kernel::Host);
        let sign = if underlay && !compact { Sign::Address } else { Sign::Route };
        Ok(Self {
            agent: configure(&trial, node, local_ovn.as_ref()),
            heard: reacts.then(monitor).transpose()?,
            local_ovn,
            writer: None,
            kernel: Watch::start(node, sign)?,
            peer: underlay.then(|| Watch::start(&lab.leaf, Sign::LearnedRoute)).transpose()?,
            samples: Samples::default(),
            server,
            trial,
            lab,
        })
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::ColdStarts(rounds) => (0..rounds).try_for_each(|_| self.start_afresh()),
            Step::Reactions(rounds) => self.reactions(rounds),
            Step::ForeignUpdates(count) => self.foreign_updates(count),
            Step::GatewayArrives => self.move_gateway(true),
            Step::GatewayLeaves => self.move_gateway(false),
            Step::GatewayBesideFloor(rounds) => self.gateway_beside_floor(rounds),
            Step::KernelAlone => self.leave_kernel_alone(),
            Step::FrrRestarts(rounds) => (0..rounds).try_for_each(|_| self.restart_frr()),
            Step::Commands(rounds) => self.commands(rounds),
            Step::MeasureMemory => self.settle().and_then(|()| self.note_memory()),
            Step::Idle(seconds) => self.idle(seconds),
            Step::PeriodicPasses(count) => self.periodic_passes(count),
            Step::Packets(count) => self.packets(count),
            Step::PacketsWithRules(count) => self.packets_with_rules(count),
            Step::Queries(rounds) => self.questions(rounds),
            Step::Snapshot => self.snapshot(),
            Step::Followers(count) => self.followers(count),
        }
    }

    fn node(&self) -> &Node {
        &self.lab.nodes[0]
    }

    fn agent_processes(&self) -> Result<Processes> {
        Processes::since(&self.node().agent)
    }

    fn server_process(&self) -> Result<Processes> {
        Processes::only(&database(&self.lab, self.trial.cloud.schema).server)
    }

    /// Waits until nothing is left of one measurement that could slow down the next.
    fn settle(&self) -> Result<()> {
        let routers = [&self.node().frr, &self.lab.leaf.frr];
        let daemons = routers.into_iter().flat_map(|frr| [&frr.zebra, &frr.bgpd]);
        let others = [&self.node().agent, &database(&self.lab, self.trial.cloud.schema).server];
        let local = self.local_ovn.iter().flat_map(|it| it.daemons.iter().chain([&it.nb.server]));
        let all = daemons.chain(others).chain(local).chain([&self.node().vswitchd]);
        all.filter_map(|it| it.pid().ok()).collect::<Processes>().settle()
    }

    fn local_addresses(&self) -> Vec<IpAddr> {
        self.trial.cloud.local_vms().map(|port| port.address()).collect()
    }

    /// Waits for the addresses to come or go, notes how long after `start` they did, and returns
    /// when the node's kernel had it so.
    fn time(
        &mut self,
        start: Instant,
        addresses: &[IpAddr],
        present: bool,
        measure: impl Fn(Reach) -> Measure,
    ) -> Result<Instant> {
        let mut note = |reach, watch: &mut Watch| {
            let end = watch.until(addresses, present)?;
            ensure!(end > start, "{:?} was over before it began", measure(reach));
            self.samples.add(measure(reach), (end - start).as_secs_f64());
            Ok(end)
        };
        let end = note(Reach::Kernel, &mut self.kernel)?;
        self.peer.as_mut().map(|peer| note(Reach::Peer, peer)).transpose()?;
        Ok(end)
    }

    fn await_withdrawal(&mut self, addresses: &[IpAddr]) -> Result<()> {
        let mut watches = self.peer.iter_mut().chain([&mut self.kernel]);
        watches.try_for_each(|watch| watch.until(addresses, false).map(drop))
    }

    /// Returns when it was sent.
    fn commit(&mut self, operation: Value) -> Result<Instant> {
        let (writer, start) = (self.writer()?, Instant::now());
        writer.transact([operation])?;
        Ok(start)
    }

    fn writer(&mut self) -> Result<&mut Connection> {
        let open = || Connection::open(&self.lab.leaf, &self.server, self.trial.cloud.schema);
        let writer = self.writer.take().map_or_else(open, Ok)?;
        Ok(self.writer.insert(writer))
    }

    /// The server keeps a snapshot for the next client, until a row changes.
    fn outdate_snapshot(&mut self) -> Result<()> {
        let cloud = self.trial.cloud;
        for running in [false, true] {
            self.commit(cloud.schema.rows().set_running(&cloud.tenant(0).vms[0], running))?;
        }
        self.server_process()?.settle()
    }

    fn note_memory(&mut self) -> Result<()> {
        let agent = self.agent_processes()?;
        for (measure, field) in [(Measure::Memory, "VmRSS"), (Measure::PeakMemory, "VmHWM")] {
            self.samples.forget(measure);
            self.samples.add(measure, agent.memory(field));
        }
        Ok(())
    }

    fn reactions(&mut self, rounds: usize) -> Result<()> {
        let (ports, agent) = (self.trial.cloud.spare_vms(), self.agent_processes()?);
        let heard = self.heard.take().context("a trial has only one such step")?;
        self.settle()?;
        heard.try_iter().for_each(drop);
        let before = agent.cpu();
        for port in ports.iter().flat_map(|port| [port].repeat(rounds)) {
            let announced = self.toggle(port, true)?;
            // On a busy machine the plain monitor may wake up late.
            let share = announced.saturating_duration_since(heard.recv()?);
            self.samples.add(Measure::AgentLatency, share.as_secs_f64());
            self.toggle(port, false)?;
            heard.recv()?;
        }
        let changes = 2 * rounds * ports.len();
        self.samples.add(Measure::ReactionCpu, (agent.cpu() - before) / changes as f64);
        Ok(())
    }

    fn toggle(&mut self, port: &Port, running: bool) -> Result<Instant> {
        thread::sleep(Duration::from_millis(30));
        if self.trial.implementation == Implementation::Python {
            // It goes on working long after the kernel has the change.
            self.agent_processes()?.settle()?;
        }
        let family = if port.address().is_ipv4() { Family::V4 } else { Family::V6 };
        let measure = if running { Measure::Announce } else { Measure::Withdraw };
        let start = self.commit(self.trial.cloud.schema.rows().set_running(port, running))?;
        self.time(start, &[port.address()], running, |reach| measure(family, reach))
    }

    fn foreign_updates(&mut self, count: usize) -> Result<()> {
        let (cloud, agent) = (self.trial.cloud, self.agent_processes()?);
        let vms: Vec<_> =
            (0..).flat_map(|number| cloud.tenant(number).vms).take(count / 2).collect();
        agent.settle()?;
        let before = agent.cpu();
        for (port, running) in vms.iter().flat_map(|port| [(port, false), (port, true)]) {
            self.commit(cloud.schema.rows().set_running(port, running))?;
            // Updates that arrive together share the cost of waking up.
            thread::sleep(Duration::from_millis(2));
        }
        agent.settle()?;
        self.samples.add(Measure::ForeignUpdateCpu, (agent.cpu() - before) / count as f64);
        Ok(())
    }
}

fn database(lab: &Lab, schema: Schema) -> &Database {
    match schema {
        Schema::Northbound => &lab.central.nb,
        Schema::Southbound => &lab.central.sb,
    }
}

fn configure(
    Trial { implementation, kernel, cloud, .. }: &Trial,
    node: &Node,
    local_ovn: Option<&LocalOvn>,
) -> Agent {
    let agent = match (implementation, kernel) {
        (Implementation::Python, _) => Agent::python(),
        (Implementation::Ours, Kernel::Host) => Agent::ours().layout(Layout::Compact),
        (Implementation::Ours, Kernel::Full) => Agent::ours(),
    };
    let driver = match cloud.schema {
        Schema::Northbound => Driver::Northbound,
        Schema::Southbound => Driver::Southbound,
    };
    let agent = agent
        .driver(driver)
        .set("reconcile_interval", "999999")
        .set("expose_tenant_networks", &cloud.tenants.to_string());
    match local_ovn {
        Some(local_ovn) => local_ovn.configure(&agent).set_in(
            "local_ovn_cluster",
            "provider_networks_pool_prefixes",
            &format!("{PUBLIC_V4},{PUBLIC_V6}"),
        ),
        // The Python agent's look at FRR takes longer than its interval, so it would never rest.
        None if cloud.is_evpn() => agent
            .set("exposing_method", "vrf")
            .set("evpn_local_ip", &node.address)
            .set("frr_reconcile_interval", "999999"),
        None => agent,
    }
}
