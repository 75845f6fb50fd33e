//! Addresses move between nodes while traffic flows to them.
//!
//! The last stream of each test stays inside OVN, so what it loses is OVN's own loss. The Python
//! agent is only measured: nothing is asked of its routes.

mod meter;

use anyhow::{Result, ensure};
use lab::cloud::{Gateway, Migration, Mode, Network, Vm};
use lab::{Agent, Driver, Lab, Node, Traffic, in_parallel, wait_until};

use self::meter::{DeadFlows, Meter, RunMode};
use crate::fixture::{WEB, public_network};
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] = &[
    each_driver!(a_live_migration_keeps_every_flow).in_each_layout(),
    each_driver!(an_aborted_migration_and_a_long_copy_keep_every_flow).in_each_layout().thorough(),
    each_driver!(an_evacuated_host_comes_back_and_lets_go).in_each_layout().thorough(),
    each_driver!(a_vip_fails_over_and_a_gateway_is_drained).in_each_layout().thorough(),
];

const GATEWAY: &str = "203.0.113.2";
const FIP: &str = "203.0.113.20";
const FIXED: &str = "10.0.0.11";

/// Things move from the first node to the second. The third has the gateway and a guest that sends.
struct MigrationFixture {
    lab: Lab,
    public: Network,
    private: Network,
    gateway: Gateway,
    peer: Vm,
    run_mode: RunMode,
}

impl MigrationFixture {
    fn new(agent: &Agent) -> Result<Self> {
        let lab = Lab::with_nodes(3)?;
        lab.leaf.spread_flows()?;
        let public = public_network(&lab)?;
        let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
        let router = lab.cloud.router("router", &[&private])?;
        let gateway = router.gateway(&public, &[GATEWAY], &[&lab.nodes[2]])?;
        let peer = private.vm("peer", &["10.0.0.3"], &lab.nodes[2])?;
        lab.start_agents(&agent.set("reconcile_interval", "999999"))?;
        lab.leaf.expect_routes(&[(&lab.nodes[2], &[GATEWAY])])?;
        let run_mode = if agent.is_python() { RunMode::Compare } else { RunMode::Assert };
        Ok(Self { lab, public, private, gateway, peer, run_mode })
    }

    fn expect_routes(&self, routes: &[(&Node, &[&str])]) -> Result<()> {
        match self.run_mode {
            RunMode::Assert => self.lab.leaf.expect_routes(routes),
            RunMode::Compare => Ok(()),
        }
    }

    /// A guest on the provider network and one with a floating IP, with traffic to both.
    fn start_migrating_vms(&self) -> Result<([Migration; 2], Meter)> {
        let (Lab { nodes, client, .. }, peer) = (&self.lab, &self.peer.guest);
        let (web, app) =
            (self.public.vm("web", &WEB, &nodes[0])?, self.private.vm("app", &[FIXED], &nodes[0])?);
        self.gateway.floating_ip(FIP, &app.port, Mode::Distributed)?;
        for (vm, address) in [(&web, WEB[0]), (&web, WEB[1]), (&app, FIXED)] {
            Traffic::reflect(&vm.guest, address)?;
        }
        let migrations = [web.migratable_to(&nodes[1])?, app.migratable_to(&nodes[1])?];
        self.expect_migrants_on(&nodes[0])?;
        let meter = Meter::start(
            self.run_mode,
            &[
                ("provider IPv4", client, WEB[0]),
                ("provider IPv6", client, WEB[1]),
                ("floating IP", client, FIP),
                ("inside OVN", peer, FIXED),
            ],
        )?;
        Ok((migrations, meter))
    }

    fn expect_migrants_on(&self, node: &Node) -> Result<()> {
        let gateway = &self.lab.nodes[2];
        self.expect_routes(&[(node, &WEB), (node, &[FIP]), (gateway, &[GATEWAY])])
    }

    /// Shows that no node that announces the provider guest is spared its share of the flows.
    fn expect_flows_on_every_path(&self, meter: &Meter) -> Result<()> {
        let paths = self.lab.leaf.routes()?.remove(WEB[0]).unwrap_or_default();
        let nodes = self.lab.nodes.iter().filter(|node| paths.contains(&node.name));
        let entered = || -> Result<Vec<usize>> {
            let counter = "/sys/class/net/br-ex/statistics/tx_packets";
            nodes.clone().map(|node| Ok(node.read(counter)?.trim().parse()?)).collect()
        };
        let before = entered()?;
        meter.let_pass(2 * Traffic::FLOWS)?;
        let shares: Vec<_> = entered()?.iter().zip(before).map(|(now, was)| now - was).collect();
        println!("  meanwhile {paths:?} announce it, and take in {shares:?} packets");
        ensure!(
            shares.iter().all(|&share| share >= Traffic::FLOWS / 2),
            "the leaf does not spread"
        );
        Ok(())
    }

    /// Returns the flows that were dead at the end of the copy.
    fn migrate(&self, both: &[Migration], meter: &Meter, copy: usize) -> Result<DeadFlows> {
        let copying = format!("memory is copied for {copy} s");
        let dead = meter.hold(&copying, copy, each(both, Migration::begin))?;
        self.expect_flows_on_every_path(meter)?;
        meter.hold("guest moved, 2 s until Nova says so", 2, each(both, Migration::resume))?;
        meter.recover("binding activated", || {
            each(both, Migration::activate)()?;
            self.expect_migrants_on(&self.lab.nodes[1])
        })?;
        meter.recover("source cleaned up", each(both, Migration::clean_up_source))?;
        self.expect_migrants_on(&self.lab.nodes[1])?;
        Ok(dead)
    }
}

fn each(all: &[Migration], step: fn(&Migration) -> Result<()>) -> impl FnOnce() -> Result<()> {
    move || in_parallel(all, step).map(drop)
}

/// Checked last, so that a failing run still prints all its figures.
fn ensure_none_dead(dead: &DeadFlows) -> Result<()> {
    ensure!(dead.iter().all(|&flows| flows == 0), "flows lost while memory was copied: {dead:?}");
    Ok(())
}

fn a_live_migration_keeps_every_flow(agent: &Agent) -> Result<()> {
    let fixture = MigrationFixture::new(agent)?;
    let (both, meter) = fixture.start_migrating_vms()?;
    let (source, destination) = (&fixture.lab.nodes[0].agent, &fixture.lab.nodes[1].agent);
    let before = source.log()?.len();
    let dead = fixture.migrate(&both, &meter, 3)?;
    // Only this database tells where the guest runs, and tells a rebound port from a stopped one.
    if agent.driver == Driver::Southbound && fixture.run_mode == RunMode::Assert {
        let (left, arrived) = (source.log()?.split_off(before), destination.log()?);
        let left_once = left.contains("has migrated to") && !left.contains("] announced");
        ensure!(left_once && !arrived.contains("its port is down"), "{left}\n{arrived}");
    }
    ensure_none_dead(&dead)
}

/// The copy outlasts the neighbour caches, so every address has to be resolved again during it.
fn an_aborted_migration_and_a_long_copy_keep_every_flow(agent: &Agent) -> Result<()> {
    let fixture = MigrationFixture::new(agent)?;
    let (both, meter) = fixture.start_migrating_vms()?;
    let dead = meter.hold("memory is copied for 3 s", 3, each(&both, Migration::begin))?;
    meter.recover("migration aborted", || {
        each(&both, Migration::abort)()?;
        fixture.expect_migrants_on(&fixture.lab.nodes[0])
    })?;
    ensure_none_dead(&[dead, fixture.migrate(&both, &meter, 60)?].concat())
}

/// The host was only cut off, which is the harder case: it comes back still announcing.
fn an_evacuated_host_comes_back_and_lets_go(agent: &Agent) -> Result<()> {
    let fixture = MigrationFixture::new(agent)?;
    let (both, meter) = fixture.start_migrating_vms()?;
    let (leaf, failed) = (&fixture.lab.leaf, &fixture.lab.nodes[0]);
    meter.hold("host cut off for 10 s", 10, || leaf.unplug(failed))?;
    meter.recover("guests evacuated", each(&both, Migration::evacuate))?;
    meter.recover("host comes back", || {
        leaf.plug(failed)?;
        failed.expect_session()?;
        wait_until(|| {
            let routes = failed.run(&["ip", "route", "show", "table", "all"])?;
            ensure!(!routes.contains(WEB[0]) && !routes.contains(FIP), "it still has:\n{routes}");
            Ok(())
        })
    })?;
    fixture.expect_migrants_on(&fixture.lab.nodes[1])
}

fn a_vip_fails_over_and_a_gateway_is_drained(agent: &Agent) -> Result<()> {
    let fixture = MigrationFixture::new(agent)?;
    a_drained_gateway_takes_its_floating_ip_along(&fixture)?;
    a_vip_and_its_floating_ip_follow_the_new_holder(&fixture)
}

fn a_drained_gateway_takes_its_floating_ip_along(fixture: &MigrationFixture) -> Result<()> {
    let Lab { nodes, client, .. } = &fixture.lab;
    let app = fixture.private.vm("app", &[FIXED], &nodes[0])?;
    Traffic::reflect(&app.guest, FIXED)?;
    let fip = fixture.gateway.floating_ip(FIP, &app.port, Mode::Centralized)?;
    fixture.gateway.enable_snat()?;
    fixture.gateway.schedule(&[&nodes[2], &nodes[1]])?;
    let meter = Meter::start(
        fixture.run_mode,
        &[("floating IP", client, FIP), ("inside OVN", &fixture.peer.guest, FIP)],
    )?;
    for (to, from) in [(&nodes[1], &nodes[2]), (&nodes[2], &nodes[1])] {
        meter.recover(&format!("gateway moves to {}", to.name), || {
            fixture.gateway.schedule(&[to, from])?;
            fixture.expect_routes(&[(to, &[GATEWAY, FIP])])
        })?;
    }
    fip.delete()
}

fn a_vip_and_its_floating_ip_follow_the_new_holder(fixture: &MigrationFixture) -> Result<()> {
    const VIPS: [&str; 2] = ["203.0.113.50", "10.0.0.50"];
    const VIP_FIP: &str = "203.0.113.22";
    const PARENTS: [[&str; 2]; 2] = [["203.0.113.31", "203.0.113.32"], ["10.0.0.31", "10.0.0.32"]];
    let Lab { nodes, client, .. } = &fixture.lab;
    let mut pairs = Vec::new();
    for ((network, vip), parents) in
        [&fixture.public, &fixture.private].iter().zip(VIPS).zip(PARENTS)
    {
        let boot = |at: usize| network.vm(parents[at], &[parents[at]], &nodes[at]);
        let (old, new) = (boot(0)?, boot(1)?);
        let port = network.virtual_port(vip, &[&old, &new])?;
        Traffic::reflect(&old.guest, vip)?;
        Traffic::reflect(&new.guest, vip)?;
        old.claim(&port)?;
        pairs.push((vip, port, old, new));
    }
    fixture.gateway.floating_ip(VIP_FIP, &pairs[1].1, Mode::Distributed)?;
    let meter = Meter::start(
        fixture.run_mode,
        &[
            ("provider VIP", client, VIPS[0]),
            ("floating IP of a VIP", client, VIP_FIP),
            ("inside OVN", &fixture.peer.guest, VIPS[1]),
        ],
    )?;
    meter.recover("VIPs fail over", || {
        in_parallel(&pairs, |(vip, port, old, new)| {
            old.guest.ip(&format!("address delete {vip}/32 dev eth0"))?;
            new.claim(port)
        })?;
        fixture.expect_routes(&[
            (&nodes[0], &[PARENTS[0][0]]),
            (&nodes[1], &[PARENTS[0][1], VIPS[0], VIP_FIP]),
            (&nodes[2], &[GATEWAY]),
        ])
    })
}
