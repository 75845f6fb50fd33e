//! The compact layout, and the change from one layout to the other on a live node.

use anyhow::{Result, ensure};
use lab::cloud::Mode;
use lab::{Agent, Lab, Layout, Node, NodeState, wait_until};

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(a_live_node_changes_layout_both_ways_without_a_withdrawal),
    once!(foreign_routes_in_the_announcement_table_are_never_announced),
];

/// Waits until no line of the node's state has any of these words.
fn state_without(node: &Node, traces: &[&str]) -> Result<NodeState> {
    wait_until(|| {
        let state = node.state()?;
        let left: Vec<_> = traces.iter().flat_map(|trace| state.matching(trace)).collect();
        ensure!(left.is_empty(), "the old layout left {left:#?}");
        Ok(state)
    })
}

fn a_live_node_changes_layout_both_ways_without_a_withdrawal(agent: &Agent) -> Result<()> {
    const OTHERS: [&str; 5] =
        ["203.0.113.2", "2001:db8:1::2", "203.0.113.20", "10.0.0.0/24", "2001:db8:a::/64"];
    let agent = agent
        .set("expose_tenant_networks", "true")
        .set("advertisement_method_tenant_networks", "subnet");
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    lab.start_agents(&agent.layout(Layout::Classic))?;
    let public = public_network(&lab)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24", "2001:db8:a::/64"])?;
    let gateway =
        lab.cloud.router("router", &[&private])?.gateway(&public, &OTHERS[..2], &[node])?;
    let inner = private.vm("inner", &["10.0.0.11", "2001:db8:a::11"], node)?;
    gateway.floating_ip(OTHERS[2], &inner.port, Mode::Centralized)?;
    public.vm("web", &WEB, node)?;
    let expect_service = || {
        lab.client.expect_guests(&[
            (WEB[0], "web"),
            (WEB[1], "web"),
            (OTHERS[2], "inner"),
            ("2001:db8:a::11", "inner"),
        ])
    };
    expect_service()?;
    let (routes, classic) = (lab.leaf.routes()?, node.state()?);
    ensure!(
        OTHERS.iter().all(|prefix| routes.contains_key(*prefix)),
        "the leaf has only {routes:?}"
    );
    let withdrawals = lab.leaf.record_withdrawals()?;

    lab.start_agents(&agent.layout(Layout::Compact))?;
    let compact = state_without(node, &["bgp-nic", "bgp-vrf", "-classic", "all to "])?;
    ensure!(
        compact.matching("suppress_prefixlength 0").len() == 1,
        "{:#?}",
        compact.matching("rule")
    );
    expect_service()?;
    ensure!(lab.leaf.routes()? == routes, "the leaf now has {:?}", lab.leaf.routes()?);

    lab.start_agents(&agent.layout(Layout::Classic))?;
    let back = state_without(node, &["4179", "-compact", "suppress_prefixlength"])?;
    // A new link has a new MAC, and zebra numbers its next hops again.
    let mut changes = back.changes_since(&classic);
    changes
        .retain(|line| ![" link bgp-", "fe80::", "proto bgp"].iter().any(|it| line.contains(it)));
    ensure!(changes.is_empty(), "{changes:#?}");
    expect_service()?;
    let withdrawn = withdrawals.seen()?;
    ensure!(withdrawn.is_empty() && lab.leaf.routes()? == routes, "withdrawn: {withdrawn:?}");
    Ok(())
}

fn foreign_routes_in_the_announcement_table_are_never_announced(agent: &Agent) -> Result<()> {
    const FOREIGN: &str = "blackhole 192.0.2.0/24 table 4179";
    let one = OnePort::announced_by(&agent.layout(Layout::Classic))?;
    let node = &one.lab.nodes[0];

    // A table that another program had first is refused, and the node goes on as it was.
    node.ip(&format!("route add {FOREIGN}"))?;
    one.lab.start_agents(&agent.layout(Layout::Compact))?;
    one.expect_agent_reacts()?;
    node.expect_problem("announcement_table_taken", "4179")?;
    ensure!(node.state()?.matching("table 4179").len() == 1, "the table is in use");

    node.ip(&format!("route delete {FOREIGN}"))?;
    state_without(node, &["bgp-nic", "bgp-vrf"])?;
    node.ip(&format!("route add {FOREIGN}"))?;
    one.expect_agent_reacts()?;
    ensure!(node.state()?.matching(FOREIGN).len() == 1, "the foreign route is gone");

    node.frr.restart()?;
    one.expect_agent_reacts()
}
