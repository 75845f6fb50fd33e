//! Cloud changes and faults, mixed at random on nodes with real OVN.
//!
//! A seed fixes what is done, but not how it interleaves with the daemons' own work.

mod checks;
mod method;
mod model;
mod outside;
mod tenant;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use lab::{Agent, Driver, Lab, in_parallel, log_tails, wait_until};

use self::checks::Watch;
use self::method::Method;
use self::model::Model;
use self::outside::Outside;
use crate::faults::{Fault, NodeObjects, daemons, evpn, kernel, local_ovn, snapshot};
use crate::harness::{DRIVERS, Test, each_driver, once, with_drivers};

pub const TESTS: &[Test] = &[
    each_driver!(a_short_run_ends_each_round_with_the_truth).thorough(),
    once!(a_short_run_with_the_underlay_and_both_kinds_of_vni),
    once!(a_short_run_with_the_nodes_own_ovn),
    once!(a_short_run_with_routed_vnis).thorough(),
    once!(a_short_run_with_bridged_vnis).thorough(),
    with_drivers!(&[Driver::Evpn], a_short_run_with_a_vni_for_each_router).thorough(),
];

/// A run is given the round's number and the time since the first, and goes on while this holds.
type Length<'a> = &'a dyn Fn(u32, Duration) -> bool;

fn a_short_run_ends_each_round_with_the_truth(agent: &Agent) -> Result<()> {
    run(agent, "underlay", 3, 1, &|round, _| round <= 6)
}

fn a_short_run_with_the_underlay_and_both_kinds_of_vni(agent: &Agent) -> Result<()> {
    run(agent, "dynamic", 2, 1, &|round, _| round <= 4)
}

fn a_short_run_with_the_nodes_own_ovn(agent: &Agent) -> Result<()> {
    run(agent, "ovn", 2, 1, &|round, _| round <= 3)
}

fn a_short_run_with_routed_vnis(agent: &Agent) -> Result<()> {
    run(agent, "vrf", 3, 1, &|round, _| round <= 6)
}

fn a_short_run_with_bridged_vnis(agent: &Agent) -> Result<()> {
    run(agent, "l2vni", 3, 1, &|round, _| round <= 6)
}

fn a_short_run_with_a_vni_for_each_router(agent: &Agent) -> Result<()> {
    a_short_run_ends_each_round_with_the_truth(agent)
}

/// What `cargo xtask chaos` starts in the lab.
pub fn main(args: &[String]) -> Result<()> {
    let [seed, minutes, driver, method, layout] = args else {
        bail!("run this with: cargo xtask chaos")
    };
    let mut drivers = DRIVERS.iter().chain([&Driver::Evpn]);
    let chosen = drivers.find(|it| format!("{it:?}").eq_ignore_ascii_case(driver));
    let driver = *chosen.with_context(|| format!("there is no driver {driver}"))?;
    let agent = Agent::ours().driver(driver).set("kernel_layout", layout);
    let length = Duration::from_secs(minutes.parse::<u64>()? * 60);
    run(&agent, method, 3, seed.parse()?, &|_, elapsed| elapsed < length)
        .inspect_err(|_| print!("{}", log_tails().unwrap_or_default()))
}

fn run(agent: &Agent, method: &str, nodes: usize, seed: u64, goes_on: Length) -> Result<()> {
    let (agent, method) = (agent.set("exposing_method", method), Method::of(agent, method)?);
    let agent = agent.set("reconcile_interval", "999999").set("frr_reconcile_interval", "2");
    let (lab, rng) = (Lab::with_nodes(nodes)?, Rng::with_seed(seed));
    let (outside, model) = (Outside::new(&lab, method)?, Model::new(&lab, method)?);
    let bare = in_parallel(&lab.nodes, |node| snapshot(node))?;
    for (at, node) in lab.nodes.iter().enumerate() {
        node.start_agent(&outside.configure(&agent, at))?;
        wait_until(|| {
            ensure!(node.agent.log()?.contains("in step with OVN"), "{} is not ready", node.name);
            Ok(())
        })?;
    }
    outside.expect(&model.truth())?;
    let watches = in_parallel(lab.nodes.iter().enumerate(), |(at, node)| {
        Watch::begin(node, NodeObjects::of(node, &bare[at], model.anchor(at))?, method)
    })?;
    let mut chaos = Chaos { lab: &lab, method, outside, model, watches, rng };
    chaos.model.add_tenants(&mut chaos.rng)?;

    let start = Instant::now();
    for round in (1..).take_while(|&round| goes_on(round, start.elapsed())) {
        println!("round {round}, at {} s", start.elapsed().as_secs());
        chaos.round().with_context(|| format!("in round {round} of seed {seed}"))?;
    }
    for (node, watch) in lab.nodes.iter().zip(&chaos.watches) {
        println!("{}: {}", node.name, watch.ensure_flat().with_context(|| node.name.clone())?);
    }
    Ok(())
}

struct Chaos<'a> {
    lab: &'a Lab,
    method: Method,
    outside: Outside<'a>,
    model: Model,
    watches: Vec<Watch>,
    rng: Rng,
}

impl Chaos<'_> {
    fn round(&mut self) -> Result<()> {
        self.inject_from(0)?;
        self.restart_a_database()?;
        self.change_cloud()?;

        let truth = self.model.truth();
        self.outside.expect(&truth)?;
        in_parallel(self.lab.nodes.iter().zip(&mut self.watches), |(node, watch)| {
            watch
                .check(node, &truth)
                .and_then(|()| checks::expect_healthy(node))
                .with_context(|| node.name.clone())
        })?;
        Ok(())
    }

    /// Gives the nodes from this one on a fault each, and changes the cloud while they all last.
    fn inject_from(&mut self, at: usize) -> Result<()> {
        let Some(node) = self.lab.nodes.get(at) else { return self.change_cloud() };
        let mut kinds = self.faults(at)?;
        let mut kind = kinds.swap_remove(self.rng.usize(..kinds.len()));
        let fault = kind.swap_remove(self.rng.usize(..kind.len()));
        println!("  {}: {}", node.name, fault.name);
        self.watches[at].swept |= fault.sweeps_bridge;
        fault.inject(node, || self.inject_from(at + 1)).map(drop)
    }

    fn change_cloud(&mut self) -> Result<()> {
        for _ in 0..self.rng.u8(1..=3) {
            println!("  {}", self.model.change(&mut self.rng)?);
        }
        Ok(())
    }

    fn restart_a_database(&mut self) -> Result<()> {
        let Lab { central, nodes, .. } = self.lab;
        let node = &nodes[self.rng.usize(..nodes.len())];
        let (name, server) = match self.rng.u8(..8) {
            0 => ("the Northbound", &central.nb.server),
            1 => ("the Southbound", &central.sb.server),
            2 => (&*format!("{}'s Open vSwitch", node.name), &node.ovs.server),
            _ => return Ok(()),
        };
        println!("  {name} database restarts");
        server.kill()?;
        server.start()
    }

    /// By kind, so that the kernel's many faults do not crowd out the rest.
    fn faults(&self, at: usize) -> Result<Vec<Vec<Fault>>> {
        let (node, node_objects) = (&self.lab.nodes[at], &self.watches[at].node_objects);
        let hostname = daemons::other_identity("hostname", &node.hostname);
        let mut kinds = vec![
            daemons::vswitch_damage(node)?,
            vec![daemons::other_mac(node)?, daemons::other_mappings(), hostname],
            daemons::frr_restarts().into_iter().chain(daemons::frr_reloads(node_objects)).collect(),
            daemons::list_maintenance_events(),
        ];
        let in_underlay = || kernel::faults(&node_objects.without(evpn::is_in_a_vni));
        match self.outside.local.get(at) {
            Some(local) => {
                // With its links go the addresses on the uplinks, which are the operator's.
                kinds[0].pop();
                let outages = vec![
                    local_ovn::database_restart(local),
                    local_ovn::database_wipe(local),
                    local_ovn::router_deletion(local),
                ];
                kinds.extend([in_underlay(), local_ovn::damage(), outages]);
            }
            None if self.method == Method::Underlay => kinds.extend([in_underlay(), in_underlay()]),
            None => kinds.extend([evpn::damage(node)?, evpn::damage(node)?]),
        }
        kinds.extend((self.method == Method::Dynamic).then(in_underlay));
        // One agent lives through the whole run, so that a leak would show.
        kinds.extend((at > 0).then(|| vec![daemons::agent_killed()]));
        kinds.retain(|kind| !kind.is_empty());
        Ok(kinds)
    }
}
