//! `exposing_method = ovn`, with a real second ovn-northd and ovn-controller on the node.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use lab::cloud::{Mode, Segment};
use lab::{Agent, Lab, LocalOvn, wait_until};
use serde_json::json;

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(packets_pass_outside_the_kernel_and_survive_a_cut_uplink),
    once!(packets_pass_on_the_userspace_datapath),
    once!(the_local_database_is_swept_and_repaired),
    once!(openstacks_database_is_never_written),
];

const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const FIP: &str = "203.0.113.20";
const INNER: [&str; 2] = ["10.0.0.11", "2001:db8:a::11"];
const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];

/// A provider VM, one on a VLAN, and a router with a floating IP and a tenant VM.
fn cloud_behind(
    agent: &Agent,
    datapath: &str,
    pool: Option<&str>,
) -> Result<(Lab, LocalOvn, impl Sized + use<>)> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    let local = LocalOvn::start(&lab.leaf, node, 1, datapath)?;
    let agent = local.configure(agent).set("expose_tenant_networks", "true");
    let with_pool =
        |pool| agent.set_in("local_ovn_cluster", "provider_networks_pool_prefixes", pool);
    node.start_agent(&pool.map_or(agent.clone(), with_pool))?;
    let public = public_network(&lab)?;
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let vlan = lab.cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 100)], &subnets)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24", "2001:db8:a::/64"])?;
    let gateway = lab.cloud.router("router", &[&private])?.gateway(&public, &GATEWAY, &[node])?;
    let guests = [
        public.vm("web", &WEB, node)?,
        vlan.vm("tagged", &TAGGED, node)?,
        private.vm("inner", &INNER, node)?,
        private.vm("floating", &["10.0.0.12"], node)?,
    ];
    gateway.floating_ip(FIP, &guests[3].port, Mode::Distributed)?;
    Ok((lab, local, guests))
}

fn everything() -> Vec<&'static str> {
    [&WEB[..], &GATEWAY, &TAGGED, &INNER, &[FIP]].concat()
}

/// One column of a whole table of the local database.
fn column(local: &LocalOvn, table: &str, column: &str) -> Result<Vec<String>> {
    let values = local.nb.select(
        table,
        &json!(["_uuid", "!=", ["uuid", "00000000-0000-0000-0000-000000000000"]]),
        column,
    )?;
    let mut values: Vec<_> =
        values.iter().map(|value| value.as_str().unwrap_or_default().to_owned()).collect();
    values.sort();
    Ok(values)
}

fn expect_column(local: &LocalOvn, table: &str, name: &str, expected: &[&str]) -> Result<()> {
    wait_until(|| {
        let held = column(local, table, name)?;
        ensure!(held == expected, "{table} has {name} {held:?}, not {expected:?}");
        Ok(())
    })
}

fn packets_pass_outside_the_kernel_and_survive_a_cut_uplink(agent: &Agent) -> Result<()> {
    let (lab, local, _guests) = cloud_behind(agent, "system", None)?;
    // The leaf does not speak BFD yet, which must not keep answers in.
    lab.client.expect_pings(&everything())?;
    let guests = [
        (WEB[0], "web"),
        (WEB[1], "web"),
        (TAGGED[0], "tagged"),
        (TAGGED[1], "tagged"),
        (INNER[0], "inner"),
        (FIP, "floating"),
    ];
    lab.client.expect_guests(&guests)?;
    let both = BTreeSet::from(["cmp1-1".to_owned(), "cmp1-2".to_owned()]);
    wait_until(|| {
        let routes = lab.leaf.routes()?;
        ensure!(routes.values().all(|links| *links == both), "the leaf has {routes:?}");
        Ok(())
    })?;
    let log = lab.nodes[0].agent.log()?;
    ensure!(!log.contains("WARNING"), "{log}");

    let _bfdd = local.watch_from(&lab.leaf)?;
    let sessions = |up: usize| {
        wait_until(|| {
            let found = local.nb.select("BFD", &json!(["status", "==", "up"]), "dst_ip")?;
            ensure!(found.len() == up, "the sessions that are up are {found:?}");
            Ok(())
        })
    };
    for link in ["cmp1-1", "cmp1-2"] {
        sessions(4)?;
        lab.leaf.ip(&format!("link set {link} down"))?;
        sessions(2)?;
        // Each exchange has new ports, so together they take every path that is still in use.
        wait_until(|| {
            let mut exchanges = (0..16).flat_map(|_| WEB);
            exchanges.try_for_each(|address| lab.client.udp(address, lab::ECHO_PORT).map(drop))
        })
        .with_context(|| format!("without {link}"))?;
        lab.leaf.ip(&format!("link set {link} up"))?;
    }
    Ok(())
}

fn packets_pass_on_the_userspace_datapath(agent: &Agent) -> Result<()> {
    // This pool also covers the uplinks, whose BGP must stay with the kernel.
    let pool = Some("192.0.0.0/4,2001:db8::/32");
    let (lab, _local, _guests) =
        cloud_behind(&agent.set("kernel_layout", "compact"), "netdev", pool)?;
    lab.client.expect_pings(&everything())?;
    let datapaths = lab.nodes[0].run(&["ovs-appctl", "dpctl/dump-dps"])?;
    ensure!(datapaths.trim() == "netdev@ovs-netdev", "{datapaths}");
    Ok(())
}

fn the_local_database_is_swept_and_repaired(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    let local = LocalOvn::start(&lab.leaf, node, 1, "system")?;
    node.sh("ovn-nbctl ls-add theirs -- lr-add their-router -- lrp-add their-router their-port 02:00:00:00:00:09 192.0.2.1/24 \
             -- lr-route-add their-router 0.0.0.0/0 192.0.2.2 \
             -- lr-add bgp-router -- lr-route-add bgp-router 192.0.2.0/24 198.19.241.5 \
             -- create Static_MAC_Binding logical_port=bgp-router-openstack ip=203.0.113.99 mac='\"02:00:00:00:00:01\"' \
             -- create Static_MAC_Binding logical_port=their-port ip=192.0.2.2 mac='\"02:00:00:00:00:02\"'
             ovs-ofctl add-flow br-up1 cookie=999,priority=1000,ip,nw_dst=192.0.2.0/24,actions=drop")?;
    node.start_agent(&local.configure(agent).set("reconcile_interval", "999999"))?;
    let public = public_network(&lab)?;
    let (_web, other) =
        (public.vm("web", &WEB, node)?, public.vm("other", &["203.0.113.11"], node)?);
    lab.client.expect_pings(&[WEB[0], WEB[1], "203.0.113.11"])?;
    other.stop()?;
    let bindings = |expected: &[&str]| expect_column(&local, "Static_MAC_Binding", "ip", expected);
    bindings(&["192.0.2.2", WEB[1], WEB[0]])?;
    expect_column(&local, "Logical_Switch", "name", &["local", "theirs", "up1", "up2"])?;
    let hops = column(&local, "Logical_Router_Static_Route", "nexthop")?;
    let prefixes = column(&local, "Logical_Router_Static_Route", "ip_prefix")?;
    ensure!(
        hops.contains(&"192.0.2.2".into()) && !prefixes.contains(&"192.0.2.0/24".into()),
        "{prefixes:?} via {hops:?}"
    );
    ensure!(
        !node.sh("ovs-ofctl dump-flows br-up1")?.contains("192.0.2.0/24"),
        "a stale flow is left"
    );

    let withdrawals = lab.leaf.record_withdrawals()?;
    node.sh("ovn-nbctl static-mac-binding-del bgp-router-openstack 203.0.113.10 \
             -- set Logical_Router_Port bgp-router-openstack mac='\"02:00:00:00:00:03\"'")?;
    bindings(&["192.0.2.2", WEB[1], WEB[0]])?;
    local.nb.server.restart()?;
    public.vm("late", &["203.0.113.12"], node)?;
    lab.client.expect_pings(&[WEB[0], WEB[1], "203.0.113.12"])?;
    ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);

    local.nb.server.stop()?;
    local.nb.wipe()?;
    local.nb.server.start()?;
    bindings(&[WEB[1], WEB[0], "203.0.113.12"])?;
    lab.client.expect_pings(&WEB)?;

    node.vswitchd.restart()?;
    wait_until(|| {
        ensure!(
            node.run(&["ovs-appctl", "fdb/show", "br-up1"])?.contains("static"),
            "no static entry"
        );
        Ok(())
    })?;
    lab.client.expect_pings(&WEB)
}

fn openstacks_database_is_never_written(agent: &Agent) -> Result<()> {
    let OnePort { lab, .. } = OnePort::new()?;
    let node = &lab.nodes[0];
    // The agent learns OpenStack's address from Open vSwitch, so its config cannot give this away.
    let options = [
        ("ovn_nb_connection", "tcp:198.19.240.1:6641"),
        ("external_nics", "eth1"),
        ("peer_ips", "192.0.2.1"),
    ];
    let agent = options.iter().fold(agent.set("exposing_method", "ovn"), |it, (key, value)| {
        it.set_in("local_ovn_cluster", key, value)
    });
    node.start_agent(&agent)?;
    node.expect_problem("local_ovn_is_openstack", "")?;
    node.expect_problem("no_local_mapping", "br-ex")?;
    let routers =
        lab.central.nb.select("Logical_Router", &json!(["name", "==", "bgp-router"]), "name")?;
    ensure!(
        routers.is_empty() && lab.leaf.routes()?.is_empty(),
        "it was written, or its port announced"
    );
    Ok(())
}
