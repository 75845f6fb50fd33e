//! Floating IPs of guests.

use anyhow::Result;
use lab::cloud::Mode;
use lab::{Agent, Lab};

use crate::fixture::public_network;
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] =
    &[each_driver!(distributed_follows_its_port_and_centralized_stays_at_the_gateway)
        .in_each_layout()];

fn distributed_follows_its_port_and_centralized_stays_at_the_gateway(agent: &Agent) -> Result<()> {
    const GATEWAY: &str = "203.0.113.2";
    const DISTRIBUTED: &str = "203.0.113.20";
    const CENTRALIZED: &str = "203.0.113.21";
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    lab.start_agents(agent)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
    let gateway = lab.cloud.router("router", &[&private])?.gateway(
        &public_network(&lab)?,
        &[GATEWAY],
        &[cmp2],
    )?;
    gateway.enable_snat()?;
    let a = private.vm("a", &["10.0.0.11"], cmp1)?;
    let b = private.vm("b", &["10.0.0.12"], cmp1)?;
    let c = private.vm("c", &["10.0.0.13"], cmp2)?;
    let distributed = gateway.floating_ip(DISTRIBUTED, &a.port, Mode::Distributed)?;
    let centralized = gateway.floating_ip(CENTRALIZED, &b.port, Mode::Centralized)?;
    lab.leaf.expect_routes(&[(cmp1, &[DISTRIBUTED]), (cmp2, &[GATEWAY, CENTRALIZED])])?;
    lab.client.expect_guests(&[(DISTRIBUTED, "a"), (CENTRALIZED, "b")])?;

    distributed.move_to(&c.port)?;
    lab.leaf.expect_routes(&[(cmp2, &[GATEWAY, CENTRALIZED, DISTRIBUTED])])?;
    lab.client.expect_guests(&[(DISTRIBUTED, "c")])?;

    c.stop()?;
    lab.leaf.expect_routes(&[(cmp2, &[GATEWAY, CENTRALIZED])])?;
    distributed.move_to(&a.port)?;
    centralized.delete()?;
    lab.leaf.expect_routes(&[(cmp1, &[DISTRIBUTED]), (cmp2, &[GATEWAY])])?;
    distributed.delete()?;
    lab.leaf.expect_routes(&[(cmp2, &[GATEWAY])])
}
