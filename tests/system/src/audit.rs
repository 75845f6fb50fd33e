//! `audit` against the live database and the leaf's own table, with each kind of fault planted.

use anyhow::{Context, Result, ensure};
use lab::{Agent, Lab, wait_until};
use serde_json::{Value, json};

use crate::fixture::{WEB, public_network};
use crate::harness::{Test, each_driver};

pub const TESTS: &[Test] = &[each_driver!(each_planted_fault_is_found_in_json_and_mrt)];

const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const ROUTES: &str = "/run/routes";

/// The kind, the prefix, and the nodes that announce it.
type Finding<'a> = (&'a str, &'a str, &'a [&'a str]);

fn each_planted_fault_is_found_in_json_and_mrt(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2, public) = (&lab.nodes[0], &lab.nodes[1], public_network(&lab)?);
    lab.start_agents(agent)?;
    public.vm("web", &WEB, cmp1)?;
    lab.cloud.router("router", &[])?.gateway(&public, &GATEWAY, &[cmp2])?;
    lab.leaf.expect_routes(&[(cmp1, &WEB), (cmp2, &GATEWAY)])?;
    expect_findings(&lab, agent, &[])?;

    let configure = |node: &lab::Node, lines: &str| {
        node.frr.vtysh(&format!("configure\nrouter bgp 64999\nno bgp network import-check\naddress-family ipv4 unicast\n{lines}"))
    };
    configure(cmp2, "network 203.0.113.10/32\nnetwork 203.0.113.99/32")?;
    expect_findings(
        &lab,
        agent,
        &[
            ("duplicated", "203.0.113.10/32", &["cmp1", "cmp2"]),
            ("stale", "203.0.113.99/32", &["cmp2"]),
        ],
    )?;
    configure(cmp2, "no network 203.0.113.99/32")?;
    cmp1.frr.bgpd.stop()?;
    expect_findings(
        &lab,
        agent,
        &[("missing", "2001:db8:1::10/128", &[]), ("misplaced", "203.0.113.10/32", &["cmp2"])],
    )?;
    let metrics =
        ["findings{kind=\"missing\"} 1", "findings{kind=\"stale\"} 0", "expected_prefixes 4"];
    cmp1.command(agent, &["audit", "--routes", ROUTES, "--prometheus"])?.expect(3, &metrics)?;

    configure(cmp2, "no network 203.0.113.10/32")?;
    cmp1.frr.start()?;
    cmp2.controller.stop()?;
    cmp2.sh(&format!(
        "ovn-sbctl --db=tcp:198.19.240.1:6642 --if-exists chassis-del {}",
        cmp2.chassis
    ))?;
    expect_findings(
        &lab,
        agent,
        &[
            ("unbound_gateway", "2001:db8:1::2/128", &[]),
            ("unbound_gateway", "203.0.113.2/32", &[]),
        ],
    )
}

/// Audits from the first node, with the leaf's table in each format.
fn expect_findings(lab: &Lab, agent: &Agent, expected: &[Finding<'_>]) -> Result<()> {
    let (leaf, node) = (&lab.leaf, &lab.nodes[0]);
    let mut args = ["audit", "--json", "--routes", ROUTES].map(String::from).to_vec();
    for node in &lab.nodes {
        args.push(format!("--next-hop={}={}", node.hostname, node.address));
    }
    let args = Vec::from_iter(args.iter().map(String::as_str));
    let expected =
        Value::from_iter(expected.iter().map(|(kind, prefix, found)| json!([kind, prefix, found])));
    let audit = |table: Vec<u8>| {
        node.write(ROUTES, table)?;
        let report = node
            .command(agent, &args)?
            .expect(if expected == json!([]) { 0 } else { 3 }, &[])?
            .json()?;
        let findings = report["findings"].as_array().context("no findings")?.iter().map(|it| {
            let found = it["found"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|name| name.as_str()?.split('.').next());
            let mut found = Vec::from_iter(found);
            found.sort_unstable();
            json!([it["kind"], it["prefix"], found])
        });
        ensure!(Value::from_iter(findings) == expected, "expected {expected}: {report:#}");
        Ok(())
    };
    wait_until(|| {
        leaf.frr
            .vtysh("configure\nno dump bgp routes-mrt\ndump bgp routes-mrt /run/frr/table.mrt")?;
        audit(leaf.enter(|| Ok(std::fs::read("/run/frr/table.mrt")?))?)
    })
    .context("with MRT")?;
    wait_until(|| audit(leaf.frr.vtysh("show bgp all json")?.into_bytes())).context("with JSON")
}
