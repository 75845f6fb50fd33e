//! While ovn-northd is down the two databases drift apart, and each driver follows its own.
//! While it runs, it passes on even the loss of a whole database.

use anyhow::{Result, ensure};
use lab::{Agent, Driver, Lab, wait_until};

use crate::fixture::public_network;
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] = &[
    each_driver!(each_driver_follows_its_own_database_and_catches_up).in_each_layout(),
    each_driver!(a_wipe_that_northd_passes_on_stops_ovn_itself_until_the_restore).thorough(),
];

const STEADY: &str = "203.0.113.10";
const STOPPED: &str = "203.0.113.11";
const DELETED: &str = "203.0.113.12";
const BOOTED: &str = "203.0.113.13";
const GATEWAY: &str = "203.0.113.2";

fn each_driver_follows_its_own_database_and_catches_up(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(&agent.set("reconcile_interval", "999999"))?;
    let public = public_network(&lab)?;
    lab.cloud.router("router", &[])?.gateway(&public, &[GATEWAY], &[cmp2, cmp1])?;
    public.vm("steady", &[STEADY], cmp1)?;
    let (stopped, deleted) =
        (public.vm("stopped", &[STOPPED], cmp1)?, public.vm("deleted", &[DELETED], cmp1)?);
    lab.leaf.expect_routes(&[(cmp1, &[STEADY, STOPPED, DELETED]), (cmp2, &[GATEWAY])])?;

    lab.central.northd.kill()?;
    public.vm("booted", &[BOOTED], cmp1)?;
    stopped.stop()?;
    // On its way out it gives up the gateway, and the other node takes that.
    cmp2.run(&["ovn-appctl", "-t", "ovn-controller", "exit"])?;
    cmp2.controller.wait()?;
    deleted.port.delete()?;
    match agent.driver {
        Driver::Northbound => {
            lab.leaf.expect_routes(&[(cmp1, &[STEADY, STOPPED]), (cmp2, &[GATEWAY])])?
        }
        _ => lab.leaf.expect_routes(&[(cmp1, &[STEADY, DELETED, GATEWAY])])?,
    }
    lab.client.expect_guests(&[(STEADY, "steady")])?;

    lab.central.northd.start()?;
    lab.leaf.expect_routes(&[(cmp1, &[STEADY, BOOTED, GATEWAY])])?;
    lab.client.expect_guests(&[(BOOTED, "booted")])?;
    lab.client.expect_pings(&[GATEWAY])
}

/// Holding the routes would gain nothing here, which is why the agent believes such a database.
fn a_wipe_that_northd_passes_on_stops_ovn_itself_until_the_restore(agent: &Agent) -> Result<()> {
    const SOCKET: &str = "unix:/run/ovn/ovnnb_db.sock";
    let lab = Lab::with_nodes(1)?;
    let (node, database) = (&lab.nodes[0], &lab.central.nb.server);
    lab.start_agents(&agent.set("reconcile_interval", "999999"))?;
    public_network(&lab)?.vm("steady", &[STEADY], node)?;
    lab.client.expect_guests(&[(STEADY, "steady")])?;
    lab.leaf.sh(&format!("ovsdb-client backup {SOCKET} OVN_Northbound > /tmp/backup.db"))?;

    node.agent.stop()?;
    database.stop()?;
    lab.leaf.sh("cd /run/ovn; rm ovnnb_db.db
        ovsdb-tool create ovnnb_db.db /usr/share/ovn/ovn-nb.ovsschema")?;
    database.start()?;
    wait_until(|| {
        ensure!(lab.client.ping(STEADY).is_err(), "the guest answers without its network");
        Ok(())
    })?;
    lab.leaf.expect_routes(&[(node, &[STEADY])])?;
    node.agent.start()?;
    lab.leaf.expect_routes(&[])?;

    lab.leaf.sh(&format!("ovsdb-client restore {SOCKET} OVN_Northbound < /tmp/backup.db"))?;
    lab.leaf.expect_routes(&[(node, &[STEADY])])?;
    lab.client.expect_guests(&[(STEADY, "steady")])
}
