//! `plan` on a live node.

use anyhow::{Result, ensure};
use lab::{Agent, Driver, Lab, wait_until};

use super::{ensure_prefixes, fields, plan_and_start, prefixes};
use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, each_driver, once, with_drivers};
use crate::takeover::testbed::Testbed;

pub const TESTS: &[Test] = &[
    each_driver!(the_daemon_does_what_was_planned),
    once!(what_stands_in_the_way_is_named).thorough(),
    with_drivers!(&[Driver::Southbound], beside_the_python_agent_it_previews_the_takeover)
        .thorough(),
];

fn the_daemon_does_what_was_planned(agent: &Agent) -> Result<()> {
    const LATE: &str = "203.0.113.11";
    let OnePort { lab, public, port } = OnePort::in_lab(Lab::light_for(agent)?)?;
    let node = &lab.nodes[0];
    let first = plan_and_start(node, agent)?;
    ensure_prefixes(&first["announce"], &WEB)?;
    lab.leaf.expect_routes(&[(node, &WEB)])?;

    // The file and the live database lead to the same prefixes.
    let database = if agent.driver == Driver::Northbound { "nb" } else { "sb" };
    lab.leaf
        .sh(&format!("ovsdb-client backup unix:/run/ovn/ovn{database}_db.sock > /tmp/backup"))?;
    let nobody = agent.under(&["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
    let names = ["--chassis", &node.chassis, "--hostname", &node.hostname];
    let offline = [&["plan", "--json", "--backup", "/tmp/backup"][..], &names].concat();
    let offline = lab.client.command(&nobody, &offline)?.expect(3, &[])?.json()?;
    ensure!(offline["announce"] == first["announce"], "{offline:#}");

    // The cloud moves on while no agent runs, and the layout changes too.
    node.agent.stop()?;
    port.delete()?;
    public.port("late", &[LATE])?.bind(node)?;
    let compact = agent.set("kernel_layout", "compact");
    let summary =
        "Prefixes: 2 to withdraw, 1 to announce, 0 unchanged. WITHDRAW CAUSE 203.0.113.10/32";
    wait_until(|| node.command(&compact, &["plan"])?.expect(3, &[summary]))?;
    let second = plan_and_start(node, &compact)?;
    ensure_prefixes(&second["withdraw"], &WEB)?;
    ensure_prefixes(&second["announce"], &[LATE])?;
    lab.leaf.expect_routes(&[(node, &[LATE])])
}

fn what_stands_in_the_way_is_named(agent: &Agent) -> Result<()> {
    let OnePort { lab, .. } = OnePort::announced_by(agent)?;
    let node = &lab.nodes[0];
    let plan =
        |agent: &Agent, code, texts: &[&str]| node.command(agent, &["plan"])?.expect(code, texts);
    let denying = agent.set("denied_prefixes", "203.0.113.0/24");
    plan(&denying, 3, &["1 to withdraw, 0 to announce, 1 unchanged", "denied_prefixes"])?;
    node.agent.stop()?;

    // The kernel still has it all, and the fabric nothing.
    node.frr.restart()?;
    node.expect_session()?;
    let after_restart = plan(agent, 3, &["0 to withdraw, 2 to announce", "import vrf bgp-vrf"])?;
    ensure!(!after_restart.stdout.contains("NODE"), "{after_restart:?}");
    node.frr.vtysh(
        "configure\nrouter bgp 64999\naddress-family ipv4\nneighbor 198.19.241.1 route-map nothing out",
    )?;
    plan(agent, 3, &["route-map nothing keeps 203.0.113.10/32 from 198.19.241.1"])?;
    plan(&agent.set("bgp_AS", "65001"), 3, &["bgp_AS is 65001, but FRR runs"])?;

    node.ip("route replace 203.0.113.10 dev lo table br-ex protocol static")?;
    plan(agent, 3, &["HELD BACK CAUSE 203.0.113.10/32 route 203.0.113.10/32 dev lo"])?;
    node.frr.stop()?;
    plan(agent, 3, &["1 to withdraw", "FRR cannot be reached"])?;
    node.vswitchd.stop()?;
    plan(agent, 3, &["the flows of br-ex cannot be read"])?;

    // One member of a cluster is enough, whichever is tried first.
    let members = "tcp:198.19.240.1:1,tcp:198.19.240.1:2,tcp:198.19.240.1:6641";
    for _ in 0..4 {
        plan(&agent.set_in("ovn", "ovn_nb_connection", members), 3, &["1 to withdraw"])?;
    }
    lab.central.nb.server.stop()?;
    plan(agent, 1, &["there is no plan", "northbound", "Connection refused"])?;
    Ok(())
}

fn beside_the_python_agent_it_previews_the_takeover(agent: &Agent) -> Result<()> {
    let (testbed, agent) = (Testbed::new()?, agent.set("expose_tenant_networks", "true"));
    let (leaf, node) = (&testbed.lab.leaf, testbed.node());
    testbed.run_python(agent.driver)?;
    node.agent.start()?;
    let (state, routes) = (node.state()?, leaf.routes()?);
    let withdrawals = leaf.record_withdrawals()?;
    let pings = testbed.lab.client.keep_pinging(&Testbed::announced_by_both(agent.driver))?;

    let pid = format!("it runs as process {}", node.agent.pid()?);
    node.command(&agent, &["check"])?.expect(3, &[&pid, "stop and disable it"])?;
    node.command(&agent, &["cleanup", "--yes"])?.expect(1, &["the Python agent runs"])?;
    // The same process serves no other node.
    let elsewhere = testbed.lab.client.command(&agent, &["check"])?;
    elsewhere.expect(3, &["ok python agent"])?;
    let preview = node.command(&agent, &["plan", "--json"])?.expect(3, &[])?.json()?;
    node.state()?.ensure_same_as(&state)?;
    ensure_prefixes(&preview["withdraw"], &[])?;
    ensure!(fields(&preview["announce"], "kind").eq(["load balancer"]), "{preview:#}");
    ensure!(preview["unchanged"] == routes.len(), "{preview:#}");

    node.agent.stop()?;
    ensure!(
        plan_and_start(node, &agent)? == preview,
        "the plan changed with the Python agent's end"
    );
    testbed.expect_all_announced()?;
    let new = leaf.routes()?.into_keys().filter(|prefix| !routes.contains_key(prefix));
    ensure!(new.eq(prefixes(&preview["announce"])), "the leaf has {:?}", leaf.routes()?);
    ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);
    pings.ensure_none_lost()
}
