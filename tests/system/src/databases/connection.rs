//! One connection to a standalone server: what it carries, and how it is replaced.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use lab::{ovsdb_map, wait_until};
use serde_json::json;

use super::{NORTHBOUND, RouteChangeFixture};

/// Neutron writes to the global row every few seconds, for as long as it lives.
pub fn a_heartbeat_is_not_even_received(fixture: &RouteChangeFixture) -> Result<()> {
    const BEATS: u64 = 50;
    let before = wakeups(fixture)?;
    for beat in 1..=BEATS {
        let ids = ovsdb_map([("neutron:liveness_check_at", beat.to_string().as_str())]);
        let row = json!({"nb_cfg": beat, "external_ids": ids});
        let update = json!({"op": "update", "table": "NB_Global", "where": [], "row": row});
        fixture.lab.central.nb.transact([update])?;
    }
    fixture.change()?;
    fixture.expect_current()?;
    // The change wakes it, and so may a probe or a lock.
    let woken = wakeups(fixture)? - before;
    ensure!((1..BEATS / 5).contains(&woken), "{BEATS} beats and a change woke it {woken} times");
    Ok(())
}

/// How often the thread that reads the database has gone to sleep.
fn wakeups(fixture: &RouteChangeFixture) -> Result<u64> {
    for task in fs::read_dir(format!("/proc/{}/task", fixture.node.agent.pid()?))? {
        let status = fs::read_to_string(task?.path().join("status")).unwrap_or_default();
        if let Some((_, rest)) = status.split_once("\nvoluntary_ctxt_switches:")
            && status.contains(NORTHBOUND)
        {
            return Ok(rest.split_whitespace().next().unwrap_or_default().parse()?);
        }
    }
    anyhow::bail!("the agent has no thread {NORTHBOUND}")
}

/// Two starts of the agent stand for two nodes that lose their server at the same moment.
pub fn retries_slow_down_and_are_spread(fixture: &RouteChangeFixture) -> Result<()> {
    const CEILINGS_MS: [u32; 3] = [500, 1000, 2000];
    let server = &fixture.lab.central.nb.server;
    server.stop()?;
    let pauses_of_a_new_agent = || {
        fixture.node.agent.stop()?;
        fixture.set_checkpoint()?;
        fixture.node.agent.start()?;
        wait_until(|| {
            let pause = |line: &str| {
                line.split_once("trying again in ")?.1.strip_suffix(" ms")?.parse().ok()
            };
            let pauses: Vec<u32> = fixture.log()?.lines().filter_map(pause).collect();
            pauses.first_chunk::<3>().copied().context("too few retries")
        })
    };
    let nodes = [pauses_of_a_new_agent()?, pauses_of_a_new_agent()?];
    for (pause, ceiling) in nodes.as_flattened().iter().zip(CEILINGS_MS.iter().cycle()) {
        ensure!((ceiling / 4..=*ceiling).contains(pause), "pauses out of range: {nodes:?}");
    }
    ensure!(nodes[0] != nodes[1], "both retry in step: {nodes:?}");
    server.start()?;
    fixture.change()?;
    fixture.expect_current()
}

/// As when a firewall forgets the connection: its packets vanish, and a new one works.
pub fn a_silent_connection_is_replaced(fixture: &RouteChangeFixture) -> Result<()> {
    let rule = silencing_rule(fixture)?;
    fixture.recovers("a silent connection", || {
        fixture.lab.leaf.ip(&rule)?;
        fixture.change()?;
        fixture.expect_error("io_error", "40s")
    })
}

/// The link is a spare one, so that the BGP session stays and shows any withdrawal.
pub fn a_connection_is_replaced_only_if_it_was_silent_while_a_link_was_down(
    fixture: &RouteChangeFixture,
) -> Result<()> {
    /// The agent ignores a shorter outage, and the kernel may report one a second late.
    const OUTAGE: Duration = Duration::from_millis(2500);
    let node = fixture.node;
    node.ip("link add spare up type dummy")?;
    let outage = |meanwhile: &dyn Fn() -> Result<()>| {
        node.ip("link set spare down")?;
        thread::sleep(OUTAGE);
        meanwhile()?;
        node.ip("link set spare up").map(drop)
    };
    fixture.restart_avoiding(&[])?;
    fixture.set_checkpoint()?;
    outage(&|| fixture.change().and_then(|()| fixture.expect_current()))?;
    fixture.change()?;
    fixture.expect_current()?;
    ensure!(fixture.count_connections()? == (0, 0), "a connection that worked was replaced");

    let rule = silencing_rule(fixture)?;
    outage(&|| fixture.lab.leaf.ip(&rule).and_then(|_| fixture.change()))?;
    fixture.expect_current()?;
    fixture.expect_error("interrupted", "carrier")
}

/// Has the leaf drop what the server sends on the present connection.
fn silencing_rule(fixture: &RouteChangeFixture) -> Result<String> {
    let sockets = fixture.node.sh("ss -Htn state established dport = :6641")?;
    let local = sockets.split_whitespace().nth(2).and_then(|local| local.rsplit_once(':'));
    let (_, port) = local.with_context(|| format!("no connection in {sockets:?}"))?;
    Ok(format!("rule add ipproto tcp dport {port} blackhole"))
}
