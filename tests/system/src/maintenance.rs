//! A reload or a restart of FRR, and draining a node.

use anyhow::{Result, ensure};
use lab::cloud::Mode;
use lab::manual::example;
use lab::{Agent, Frr, Lab, Layout, wait_until};

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    once!(a_reload_is_repaired_at_once_and_harmless_with_the_printed_lines).in_each_layout(),
    once!(bgpd_restarts_gracefully_with_the_printed_lines).in_each_layout(),
    each_driver!(a_drained_node_serves_until_it_is_empty),
];

const INSTALL: &str = include_str!("../../../docs/guides/install.md");

fn a_reload_is_repaired_at_once_and_harmless_with_the_printed_lines(agent: &Agent) -> Result<()> {
    let agent = &agent.set("frr_reconcile_interval", "86400");
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    node.command(agent, &["check"])?.expect(0, &["warning frr.conf", "routing-config"])?;
    node.expect_repair_after(|| node.frr.reload())?;
    one.expect_announced()?;

    let lines = node.add_routing_config(agent)?;
    node.command(agent, &["check"])?.expect(0, &["ok frr.conf"])?;
    let (withdrawals, repair_count) =
        (one.lab.leaf.record_withdrawals()?, node.get_counter("repairs")?);
    node.frr.reload()?;
    one.expect_agent_reacts()?;
    let withdrawn = withdrawals.seen()?;
    ensure!(WEB.iter().all(|it| !withdrawn.contains(*it)), "withdrawn: {withdrawn:?}");
    ensure!(node.get_counter("repairs")? == repair_count, "the reload has removed a line");
    if agent.layout == Layout::Classic {
        let documented =
            example(INSTALL, "/etc/frr/frr.conf")?.replace("192.0.2.200", &node.address);
        ensure!(documented.ends_with(&lines), "the manual's file does not end with:\n{lines}");
    }
    Ok(())
}

fn bgpd_restarts_gracefully_with_the_printed_lines(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    node.add_routing_config(agent)?;
    node.write(Frr::CONFIG, node.read(Frr::CONFIG)? + example(INSTALL, "Graceful restart")?)?;
    node.frr.restart()?;
    one.expect_announced()?;
    let withdrawals = one.lab.leaf.record_withdrawals()?;
    node.frr.bgpd.kill()?;
    node.frr.start()?;
    node.expect_session()?;
    one.expect_agent_reacts()?;
    let withdrawn = withdrawals.seen()?;
    ensure!(WEB.iter().all(|it| !withdrawn.contains(*it)), "withdrawn: {withdrawn:?}");
    Ok(())
}

fn a_drained_node_serves_until_it_is_empty(agent: &Agent) -> Result<()> {
    const OPTIONS: &str = "availability-zones=a,enable-chassis-as-gw,other";
    const ADDRESSES: [&str; 2] = ["203.0.113.2", "203.0.113.21"];
    let lab = Lab::with_nodes(2)?;
    let (node, other) = (&lab.nodes[0], &lab.nodes[1]);
    node.sh(&format!("ovs-vsctl set Open_vSwitch . external_ids:ovn-cms-options='\"{OPTIONS}\"'"))?;
    let ids = node.sh("ovs-vsctl get Open_vSwitch . external_ids:ovn-cms-options")?;
    lab.start_agents(agent)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
    let gateway = lab.cloud.router("router", &[&private])?.gateway(
        &public_network(&lab)?,
        &ADDRESSES[..1],
        &[node],
    )?;
    let vm = private.vm("vm", &["10.0.0.11"], node)?;
    gateway.floating_ip(ADDRESSES[1], &vm.port, Mode::Centralized)?;
    lab.client.expect_pings(&ADDRESSES)?;

    let drain = || node.command(agent, &["drain", "--timeout", "1"]);
    drain()?.expect(3, &["drained yes", ADDRESSES[0], "LOCAL PORTS", &vm.port.id])?;
    // This row is what Neutron watches.
    wait_until(|| {
        let options = lab
            .leaf
            .sh(&format!("ovn-sbctl get Chassis {} other_config:ovn-cms-options", node.chassis))?;
        ensure!(options.trim() == "\"availability-zones=a,other\"", "{options}");
        Ok(())
    })?;
    node.start_agent(agent)?;
    node.expect_status("/drained", true)?;
    lab.client.expect_pings(&ADDRESSES)?;

    gateway.schedule(&[other])?;
    lab.leaf.expect_routes(&[(other, &ADDRESSES)])?;
    drain()?.expect(3, &["No prefixes", &vm.port.id])?;
    node.command(agent, &["status", "--wait-empty", "--timeout", "1"])?
        .expect(3, &[&vm.port.id])?;
    vm.stop()?;
    node.command(agent, &["drain", "--timeout", "30"])?.expect(0, &[])?;

    node.command(agent, &["undrain"])?.expect(0, &[])?;
    node.expect_status("/drained", false)?;
    let restored = node.sh("ovs-vsctl get Open_vSwitch . external_ids:ovn-cms-options")?;
    ensure!(restored == ids, "{restored} is not {ids}");
    Ok(())
}
