//! Many guests come and go at once, while the periodic pass runs as often as it can.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use lab::cloud::{Mode, Segment};
use lab::{Agent, Lab, in_parallel, wait_until};
use serde_json::json;

use crate::fixture::public_network;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(a_burst_converges_with_nothing_swept_and_the_log_stays_short)];

const GATEWAY: &str = "203.0.113.2";
const NETWORKS: u16 = 10;

fn a_burst_converges_with_nothing_swept_and_the_log_stays_short(agent: &Agent) -> Result<()> {
    let lab = Lab::light()?;
    let node = &*lab.nodes[0];
    node.start_agent(&agent.set("reconcile_interval", "1").set("frr_reconcile_interval", "1"))?;
    let router = lab.cloud.router("router", &[])?;
    let gateway = router.gateway(&public_network(&lab)?, &[GATEWAY], &[node])?;
    lab.leaf.expect_routes(&[(node, &[GATEWAY])])?;
    let withdrawals = lab.leaf.record_withdrawals()?;

    // Each network is new, and has two guests, of which one has a floating IP.
    let booted = in_parallel(1..=NETWORKS, |tag| {
        let (segment, subnet) = (Segment::Vlan("physnet1", tag), format!("10.0.{tag}.0/24"));
        let network = lab.cloud.provider_network("vlan", &[segment], &[&subnet])?;
        let addresses = [
            format!("10.0.{tag}.10"),
            format!("10.0.{tag}.11"),
            format!("203.0.113.{}", 100 + tag),
        ];
        let ports = [network.port("a", &[&addresses[0]])?, network.port("b", &[&addresses[1]])?];
        gateway.floating_ip(&addresses[2], &ports[1], Mode::Distributed)?;
        ports.iter().try_for_each(|port| port.bind(node))?;
        Ok((addresses, ports))
    })?;
    let addresses: Vec<&str> = booted.iter().flat_map(|(it, _)| it).map(String::as_str).collect();
    lab.leaf.expect_routes(&[(node, &[GATEWAY]), (node, &addresses)])?;

    // Once this is logged, the burst has been too.
    let (port, address) = (&booted[0].1[0], addresses[0]);
    port.row.set(json!({"up": false}))?;
    let cause = format!("provider port {}", port.id);
    node.agent.expect_logged(&format!("withdrew {address}/32: {cause}: its port is down"))?;
    lab.leaf.expect_routes(&[(node, &[GATEWAY]), (node, &addresses[1..])])?;
    port.row.set(json!({"up": true}))?;
    lab.leaf.expect_routes(&[(node, &[GATEWAY]), (node, &addresses)])?;
    let before = wait_until(|| {
        let log = node.agent.log()?;
        let line = format!("announced {address}/32: {cause}\n");
        ensure!(log.ends_with(&line), "the log does not end with {line:?}");
        Ok(log)
    })?;
    // Only time shows that the periodic passes neither sweep nor speak.
    thread::sleep(Duration::from_millis(2500));
    let said = node.agent.log()?.split_off(before.len());
    ensure!(said.is_empty(), "an idle agent said:\n{said}");
    let seen = withdrawals.seen()?;
    ensure!(seen.iter().eq([address]), "the leaf saw these withdrawn: {seen:?}");

    let stop =
        json!({"op": "update", "table": "Logical_Switch_Port", "where": [], "row": {"up": false}});
    lab.central.nb.transact([stop])?;
    lab.leaf.expect_routes(&[(node, &[GATEWAY])])?;
    node.agent
        .expect_logged("withdrew 30 prefixes (provider port: 20, distributed floating IP: 10)")?;
    let said = node.agent.log()?.split_off(before.len());
    ensure!(said.lines().count() == 1, "one transaction was logged as:\n{said}");
    Ok(())
}
