//! FRR restarts, starts late, is reloaded, hangs, or is not what the agent expects.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use lab::{Agent, Frr, Lab, Signal, wait_until};

use super::{RepairFixture, TAGGED, scenarios};
use crate::faults::{daemons, snapshot};
use crate::fixture::{WEB, public_network};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(restarts_are_noticed_at_once).in_each_layout(),
    once!(the_configuration_is_kept_and_checked).in_each_layout(),
    once!(routes_that_overtake_their_links_are_announced),
];

fn restarts_are_noticed_at_once(agent: &Agent) -> Result<()> {
    RepairFixture::new(agent)?.run_scenarios(scenarios![
        a_dead_frr_is_reported_and_the_programming_stays,
        frr_starts_after_the_agent_while_the_database_is_away,
        a_node_with_only_ipv6_or_evpn_peers_finds_its_router_id,
    ])
}

fn the_configuration_is_kept_and_checked(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    fixture.node().start_agent(&fixture.agent.set("frr_reconcile_interval", "1"))?;
    fixture.run_scenarios(scenarios![
        nothing_is_written_while_nothing_is_missing,
        what_a_reload_removes_comes_back,
        a_hung_vtysh_delays_no_address,
        another_as_is_named_as_the_cause,
    ])
}

/// zebra reads links and routes on two threads. Here the one for links has a backlog.
fn routes_that_overtake_their_links_are_announced(agent: &Agent) -> Result<()> {
    const SUBNETS: [&str; 2] = ["10.0.0.0/24", "2001:db8:a::/64"];
    const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
    let agent = agent
        .set("expose_tenant_networks", "true")
        .set("advertisement_method_tenant_networks", "subnet");
    let lab = Lab::light()?;
    let node = &lab.nodes[0];
    let private = lab.cloud.tenant_network("private", &SUBNETS)?;
    let public = public_network(&lab)?;
    lab.cloud.router("router", &[&private])?.gateway(&public, &GATEWAY, &[node])?;
    node.start_agent(&agent)?;
    for damage in ["link delete bgp-vrf", "link delete bgp-nic", "link set bgp-nic down"] {
        lab.leaf.expect_routes(&[(node, &SUBNETS), (node, &GATEWAY)])?;
        node.frr.zebra.signal(Signal::SIGSTOP)?;
        node.ip(&("link set lo alias noise\n".repeat(200) + damage))?;
        wait_until(|| node.sh(&format!("ip route show vrf bgp-vrf | grep {}", SUBNETS[0])))?;
        node.frr.zebra.signal(Signal::SIGCONT)?;
        // Until a later address is announced, the leaf may only have what is left from before.
        let port = public.port("web", &WEB)?;
        port.bind(node)?;
        lab.leaf
            .expect_routes(&[(node, &SUBNETS), (node, &GATEWAY), (node, &WEB)])
            .context(damage)?;
        port.delete()?;
    }
    Ok(())
}

/// A killed bgpd leaves its socket behind.
fn a_dead_frr_is_reported_and_the_programming_stays(fixture: &RepairFixture) -> Result<()> {
    let programmed = fixture.node_objects.pieces().filter(|piece| piece.kind == "rule").count();
    for restart in daemons::frr_restarts() {
        fixture.assert_repaired(&restart, || {
            fixture.node().expect_problem("frr_unreachable", "")?;
            fixture.lab.leaf.expect_routes(&[])?;
            let rules = fixture.node().sh("ip -4 rule; ip -6 rule")?;
            ensure!(rules.matches("br-ex").count() == programmed, "the rules are now:\n{rules}");
            Ok(())
        })?;
    }
    Ok(())
}

fn frr_starts_after_the_agent_while_the_database_is_away(fixture: &RepairFixture) -> Result<()> {
    let (node, database) = (fixture.node(), &fixture.lab.central.nb.server);
    database.stop()?;
    daemons::agent_killed().inject(node, || node.frr.bgpd.kill().map(drop))?;
    node.frr.bgpd.start()?;
    node.expect_problem("frr_no_instance", "64999")?;
    let config = node.frr.running_config()?;
    ensure!(!config.contains("router bgp"), "the agent did not wait:\n{config}");

    node.frr.start()?;
    let since = SystemTime::now();
    node.expect_status("/frr_configured", true)?;
    fixture.print_time("FRR starts after the agent, with the database away", since)?;
    fixture.expect_whole()?;
    database.start()?;
    fixture.expect_reaction(&[])
}

/// The last scenario: FRR has other peers afterwards.
fn a_node_with_only_ipv6_or_evpn_peers_finds_its_router_id(fixture: &RepairFixture) -> Result<()> {
    let (node, leaf) = (fixture.node(), &fixture.lab.leaf);
    leaf.frr
        .vtysh("configure\nrouter bgp 64998\nbgp listen range 2001:db8:f::/48 peer-group nodes")?;
    for (family, routes) in [("l2vpn evpn", &[][..]), ("ipv6 unicast", &[WEB[1], TAGGED[1]])] {
        let config = format!(
            "frr defaults datacenter
router bgp 64999
 no bgp default ipv4-unicast
 neighbor 2001:db8:f:1::1 remote-as external
 neighbor 2001:db8:f:1::1 timers connect 1
 address-family {family}
  neighbor 2001:db8:f:1::1 activate
"
        );
        node.write(Frr::CONFIG, config)?;
        node.frr.bgpd.kill()?;
        node.frr.start()?;
        leaf.expect_routes(&[(node, routes)])?;
        wait_until(|| {
            let state = snapshot(node)?;
            let mut ours =
                fixture.node_objects.frr_lines().map(|path| format!("frr {}", path.join(" > ")));
            let missing = ours.find(|line| !state.lines.contains(line));
            ensure!(missing.is_none(), "with only {family} peers, FRR lacks {missing:?}");
            Ok(())
        })?;
    }
    Ok(())
}

fn nothing_is_written_while_nothing_is_missing(fixture: &RepairFixture) -> Result<()> {
    let frr = &fixture.node().frr;
    frr.vtysh("configure\nlog commands")?;
    let from = frr.bgpd.log()?.len();
    let commands = wait_until(|| {
        let log = frr.bgpd.log()?.split_off(from);
        ensure!(log.matches("show running-config").count() >= 3, "no three checks in:\n{log}");
        Ok(log)
    })?;
    ensure!(!commands.contains("(config"), "the agent sent:\n{commands}");
    frr.vtysh("configure\nno log commands")?;
    Ok(())
}

fn what_a_reload_removes_comes_back(fixture: &RepairFixture) -> Result<()> {
    let reloads = daemons::frr_reloads(&fixture.node_objects);
    ensure!(!reloads.is_empty(), "the agent has added nothing to FRR");
    fixture.assert_all_repaired(reloads)?;
    // Some ways of loading a file have crashed it.
    fixture.node().frr.mgmtd.pid().map(drop)
}

/// vtysh gives bgpd its lines and then waits for mgmtd, which announcing does not need.
fn a_hung_vtysh_delays_no_address(fixture: &RepairFixture) -> Result<()> {
    let node = fixture.node();
    let reloads = daemons::frr_reloads(&fixture.node_objects);
    let reload = reloads.iter().find(|it| it.name.contains("ipv6")).context("no IPv6 line")?;
    node.agent.signal(Signal::SIGSTOP)?;
    reload.inject(node, || Ok(()))?;
    node.frr.mgmtd.signal(Signal::SIGSTOP)?;
    node.agent.signal(Signal::SIGCONT)?;
    let vtysh = || node.run(&["pgrep", "--parent", &node.agent.pid()?.to_string(), "vtysh"]);
    // The agent kills a hung vtysh in the end, so a slow machine may need another try.
    wait_until(|| {
        let hung = vtysh()?;
        fixture.expect_reaction(&[])?;
        ensure!(vtysh()? == hung, "the address had to wait for vtysh");
        Ok(())
    })?;
    node.frr.mgmtd.signal(Signal::SIGCONT)?;
    fixture.expect_whole()
}

fn another_as_is_named_as_the_cause(fixture: &RepairFixture) -> Result<()> {
    fixture.node().start_agent(&fixture.agent.set("bgp_AS", "65001"))?;
    fixture.node().expect_problem("frr_as_mismatch", "65001")?;
    fixture.expect_whole()
}
