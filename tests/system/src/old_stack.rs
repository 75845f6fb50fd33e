//! What holds only on an OVN that is too old for the Northbound driver, and on the FRR of its time.

use anyhow::Result;
use lab::{Agent, Driver, Lab, wait_until};

use crate::fixture::{WEB, public_network};
use crate::harness::{Test, with_drivers};

pub const TESTS: &[Test] = &[
    with_drivers!(&[Driver::Southbound], the_other_driver_says_what_it_lacks),
    with_drivers!(&[Driver::Southbound], frr_is_configured_although_vtysh_has_no_effect),
];

/// A `vtysh` of FRR 10 applies no line to these daemons, and reports no error.
fn frr_is_configured_although_vtysh_has_no_effect(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    node.sh("mkdir /run/bin; ln -s /bin/true /run/bin/vtysh")?;
    node.start_agent(&agent.under(&["sh", "-c", "PATH=/run/bin:$PATH exec $0 \"$@\""]))?;
    node.agent.expect_logged("in step with OVN")?;
    public_network(&lab)?.vm("web", &WEB, node)?;
    lab.client.expect_pings(&WEB)?;
    node.command(agent, &["explain", WEB[0]])?.expect(0, &["origin IGP"])?;
    node.reload_agent(&agent.set("prefer_new_routes_for", "1"))?;
    wait_until(|| node.command(agent, &["explain", WEB[1]])?.expect(0, &["origin EGP"])).map(drop)
}

fn the_other_driver_says_what_it_lacks(agent: &Agent) -> Result<()> {
    const GATEWAY: &str = "203.0.113.2";
    let lab = Lab::with_nodes(1)?;
    let (node, public) = (&lab.nodes[0], public_network(&lab)?);
    lab.cloud.router("router", &[])?.gateway(&public, &[GATEWAY], &[node])?;
    public.vm("web", &WEB, node)?;

    node.start_agent(&agent.driver(Driver::Northbound))?;
    node.expect_problem("schema_too_old", "Logical_Router_Port.status")?;
    lab.leaf.expect_routes(&[(node, &WEB)])?;
    lab.client.expect_guests(&WEB.map(|address| (address, "web")))?;

    node.start_agent(agent)?;
    lab.leaf.expect_routes(&[(node, &WEB), (node, &[GATEWAY])])?;
    lab.client.expect_pings(&[GATEWAY])
}
