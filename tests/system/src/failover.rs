//! The newest owner of an address outranks a dead one, and OVN's own failover is followed.

use anyhow::{Context, Result, ensure};
use lab::cloud::{Gateway, Mode};
use lab::manual::example;
use lab::{Agent, Driver, Frr, Lab, Node, Signal, wait_until};

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(a_crashed_gateway_is_outranked_while_its_session_lasts).in_each_layout(),
    once!(a_crashed_gateway_is_outranked_with_an_as_for_each_host),
    once!(a_crashed_gateway_is_outranked_on_ibgp).in_each_layout().thorough(),
    each_driver!(a_gateway_fails_over_without_northd_and_without_the_database),
    once!(a_takeover_outlasts_a_restart_and_ends_without_a_withdrawal).in_each_layout(),
    once!(a_migration_that_never_ends_attracts_nothing).in_each_layout(),
];

const OPERATING: &str = include_str!("../../../docs/guides/operating.md");
const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const ADDRESSES: [&str; 3] = [GATEWAY[0], GATEWAY[1], "203.0.113.21"];

/// The gateway prefers the first node, then the second. The third has a guest with a floating IP.
fn create_gateway(lab: &Lab) -> Result<Gateway> {
    lab.leaf.sh(example(OPERATING, "Detect a dead chassis")?)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
    let router = lab.cloud.router("router", &[&private])?;
    let gateway =
        router.gateway(&public_network(lab)?, &GATEWAY, &[&lab.nodes[0], &lab.nodes[1]])?;
    let vm = private.vm("vm", &["10.0.0.11"], &lab.nodes[2])?;
    gateway.floating_ip(ADDRESSES[2], &vm.port, Mode::Centralized)?;
    lab.expect_bfd_up()?;
    expect_gateway_on(lab, &lab.nodes[0])?;
    Ok(gateway)
}

fn expect_gateway_on(lab: &Lab, node: &Node) -> Result<()> {
    lab.leaf.expect_routes(&[(node, &ADDRESSES)])?;
    lab.client.expect_pings(&ADDRESSES)
}

/// The sessions' hold time is longer than any wait.
fn crash_and_recover(lab: &Lab) -> Result<()> {
    let (first, second) = (&lab.nodes[0], &lab.nodes[1]);
    first.crash()?;
    expect_gateway_on(lab, second).context("after the crash")?;
    let paths = lab.leaf.frr.show_bgp(&format!("ipv4 unicast {}/32", GATEWAY[0]))?;
    ensure!(paths.contains("(2 available"), "the dead node's route is gone: {paths}");
    first.recover()?;
    expect_gateway_on(lab, first).context("after the recovery")?;
    lab.expect_bfd_up()
}

/// The second time, the dead node's own takeover is still recent.
fn a_crashed_gateway_is_outranked_while_its_session_lasts(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(3)?;
    lab.start_agents(agent)?;
    create_gateway(&lab)?;
    lab.nodes[0]
        .command(agent, &["check"])?
        .expect(0, &["fails a gateway over after 300ms", "for 180s, by the hold time"])?;
    crash_and_recover(&lab)?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    crash_and_recover(&lab)
}

fn crash_with_as_numbers(agent: &Agent, numbers: [u32; 3], peer_type: &str) -> Result<()> {
    let lab = Lab::with_nodes(3)?;
    let leaf = lab
        .leaf
        .read(Frr::CONFIG)?
        .replace("remote-as external", &format!("remote-as {peer_type}"));
    lab.leaf.write(
        Frr::CONFIG,
        leaf.replace(" coalesce", " bgp bestpath as-path multipath-relax\n coalesce"),
    )?;
    lab.leaf.frr.restart()?;
    lab::in_parallel(lab.nodes.iter().zip(numbers), |(node, number)| {
        let config = node.read(Frr::CONFIG)?.replace("64999", &number.to_string());
        node.write(Frr::CONFIG, config.replace("external", peer_type))?;
        node.frr.restart()?;
        node.start_agent(&agent.set("bgp_AS", &number.to_string()))?;
        node.expect_session()
    })?;
    create_gateway(&lab)?;
    crash_and_recover(&lab)
}

fn a_crashed_gateway_is_outranked_with_an_as_for_each_host(agent: &Agent) -> Result<()> {
    crash_with_as_numbers(agent, [65101, 65102, 65103], "external")
}

fn a_crashed_gateway_is_outranked_on_ibgp(agent: &Agent) -> Result<()> {
    crash_with_as_numbers(agent, [64998; 3], "internal")
}

/// Without the database the live nodes demote their routes, which must not let the dead one win.
fn a_gateway_fails_over_without_northd_and_without_the_database(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(3)?;
    lab.start_agents(&agent.set("demote_routes_after", "1"))?;
    create_gateway(&lab)?;
    lab.central.northd.kill()?;
    crash_and_recover(&lab).context("without ovn-northd")?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    lab.central.nb.server.kill()?;
    // ovn-controller fails over while the server hangs, but not once the connection has closed.
    lab.central.sb.server.signal(Signal::SIGSTOP)?;
    if agent.driver == Driver::Northbound {
        lab.nodes[1].expect_status("/demoted", true)?;
    }
    lab.nodes[0].crash()?;
    expect_gateway_on(&lab, &lab.nodes[1]).context("without the databases")
}

fn a_takeover_outlasts_a_restart_and_ends_without_a_withdrawal(agent: &Agent) -> Result<()> {
    const NEW: [&str; 2] = ["203.0.113.11", "2001:db8:1::11"];
    let one = OnePort::announced_by(agent)?;
    let (leaf, node) = (&one.lab.leaf, &one.lab.nodes[0]);
    let expect_origin = |addresses: [&str; 2], expected: &str| {
        let read = |(family, address)| {
            let paths = leaf.frr.show_bgp(&format!("{family} unicast {address}"))?;
            let line = paths.lines().find(|it| it.contains(&format!("Origin {expected}")));
            line.and_then(|it| Some(it.split_once(", valid")?.0.to_owned()))
                .with_context(|| format!("not {expected}: {paths}"))
        };
        wait_until(|| {
            ["ipv4", "ipv6"].into_iter().zip(addresses).map(read).collect::<Result<Vec<_>>>()
        })
    };
    one.public.port("new", &NEW)?.bind(node)?;
    let (attributes, withdrawals) = (expect_origin(NEW, "IGP")?, leaf.record_withdrawals()?);
    expect_origin(WEB, "EGP")?;
    let (state, config) = (node.state()?, node.frr.running_config()?);
    node.start_agent(agent)?;
    wait_until(|| node.command(agent, &["status"])?.expect(0, &["state ready"]))?;
    node.state()?.ensure_same_as(&state)?;
    let restarted = expect_origin(NEW, "IGP")?;
    ensure!(restarted == attributes, "{attributes:?} have become {restarted:?}");

    // With this timer, FRR never applies an edited route-map to the routes that it has.
    node.frr.vtysh("configure\nbgp route-map delay-timer 0")?;
    node.reload_agent(&agent.set("prefer_new_routes_for", "4").set("demote_routes_after", "1"))?;
    expect_origin(NEW, "EGP")?;
    one.lab.central.nb.server.stop()?;
    expect_origin(NEW, "incomplete")?;
    one.lab.central.nb.server.start()?;
    expect_origin(NEW, "EGP")?;
    ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);
    ensure!(
        node.frr.running_config()?.replace("timer 0", "timer 1") == config,
        "FRR's configuration was edited"
    );
    ensure!(
        node.get_counter("external_changes")? == 0,
        "the agent takes its own changes for damage"
    );
    Ok(())
}

fn a_migration_that_never_ends_attracts_nothing(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (source, destination) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let vm = public_network(&lab)?.vm("web", &WEB, source)?;
    lab.client.expect_pings(&WEB)?;
    let both = format!("{},{}", source.hostname, destination.hostname);
    vm.port
        .row
        .set_keys("options", &[("requested-chassis", &both), ("activation-strategy", "rarp")])?;
    wait_until(|| {
        destination.command(agent, &["explain", WEB[0]])?.expect(3, &["its port is down"])
    })?;
    lab.leaf.expect_routes(&[(source, &WEB)])?;

    let migration = vm.migratable_to(destination)?;
    migration.begin()?;
    wait_until(|| {
        destination.command(agent, &["explain", WEB[0]])?.expect(0, &["origin incomplete"])
    })?;
    lab.leaf.expect_routes(&[(source, &WEB)])?;
    lab.client.expect_pings(&WEB)?;
    migration.resume()?;
    migration.clean_up_source()?;
    lab.leaf.expect_routes(&[(destination, &WEB)])?;
    lab.client.expect_pings(&WEB)?;
    destination.sh("ovs-vsctl del-port $(ovs-vsctl list-ports br-int | grep ^tap)")?;
    lab.leaf.expect_routes(&[])
}
