//! `cleanup` in the underlay.

use anyhow::{Result, ensure};
use lab::{Agent, Driver, Process, Signal, wait_until};

use super::{clean_up, ensure_prefixes, expect_bare};
use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, once, with_drivers};
use crate::ownership::{FOREIGN, LEFTOVERS, plant};
use crate::takeover::testbed::Testbed;

pub const TESTS: &[Test] = &[
    once!(it_asks_and_withdraws_before_it_removes_objects),
    once!(foreign_objects_stay_with_the_links_that_they_need).thorough(),
    once!(what_cannot_be_reached_is_named_and_a_second_run_finishes).thorough(),
    with_drivers!(&[Driver::Southbound], the_python_agents_objects_go_too).thorough(),
];

fn it_asks_and_withdraws_before_it_removes_objects(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let (node, bare) = (&one.lab.nodes[0], one.lab.nodes[0].state()?);
    node.start_agent(agent)?;
    one.expect_announced()?;
    node.command(agent, &["cleanup", "--yes"])?.expect(1, &["is running on this node; stop it"])?;
    node.agent.stop()?;

    let programmed = node.state()?;
    let listed = ["2 to withdraw", "remove link bgp-vrf", "no import vrf bgp-vrf", "[y/N]"];
    node.command(agent, &["cleanup"])?.expect(3, &listed)?.expect(3, &["Nothing was removed."])?;
    let replying = |reply| agent.under(&["sh", "-c", &format!("echo {reply} | \"$0\" \"$@\"")]);
    node.command(&replying("no"), &["cleanup"])?.expect(3, &["Nothing was removed."])?;
    let list = node.command(&replying("y"), &["cleanup", "--json"])?.expect(3, &[])?.json()?;
    ensure_prefixes(&list["withdraw"], &WEB)?;
    node.state()?.ensure_same_as(&programmed)?;

    // While zebra is stopped, bgpd cannot hear of the withdrawal.
    node.frr.zebra.signal(Signal::SIGSTOP)?;
    let cleanup = Process::new(node, "cleanup", node.command_line(&replying("y"), &["cleanup"])?);
    cleanup.start()?;
    wait_until(|| node.sh("! ip address show bgp-nic | grep -e /32 -e /128"))?;
    node.start_agent(agent)?;
    ensure!(node.agent.wait()?.code() == Some(1), "a daemon started during the cleanup");
    one.expect_announced()?;
    node.sh("ip rule | grep 203.0.113.10; ovs-ofctl dump-flows br-ex | grep cookie=0x3e7")?;
    node.frr.zebra.signal(Signal::SIGCONT)?;
    ensure!(cleanup.wait()?.success(), "{}", cleanup.log()?);
    one.lab.leaf.expect_routes(&[])?;
    expect_bare(node, &bare)
}

fn foreign_objects_stay_with_the_links_that_they_need(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    node.agent.stop()?;
    plant(node, LEFTOVERS)?;
    let ours = node.state()?;
    plant(node, FOREIGN)?;
    node.frr.vtysh("configure\nroute-map mine permit 5\nexit\nrouter bgp 64999\nno bgp network import-check\nnetwork 192.0.2.0/24")?;
    let foreign = node.state()?.changes_since(&ours);

    // With this option the daemon would take the foreign route out of the VRF.
    let agent = agent.set("clear_vrf_routes_on_startup", "true");
    node.command(&agent, &["cleanup", "--yes"])?
        .expect(0, &["link bgp-nic stays", "link bgp-vrf stays"])?;
    one.lab.leaf.expect_routes(&[(node, &["192.0.2.0/24"])])?;
    let state = node.state()?;
    let planted = foreign.iter().filter_map(|line| line.strip_prefix("+ "));
    // FRR's copies of the VRF's routes go with our import.
    let lost: Vec<_> =
        planted.filter(|it| !state.lines.contains(*it) && !it.contains("proto bgp")).collect();
    ensure!(lost.is_empty(), "foreign objects are gone: {lost:#?}");
    let traces = [
        "203.0.113.",
        "2001:db8:1:",
        "10.9.0.",
        "169.254.",
        "0x3e7",
        "br-ex.200",
        "ovn-bgp-agent",
        "import",
    ];
    let mut left: Vec<_> = traces.iter().flat_map(|trace| state.matching(trace)).collect();
    left.retain(|line| !line.contains("import-check") && !line.starts_with("alias bgp-"));
    ensure!(left.is_empty(), "ours are left: {left:#?}");
    Ok(())
}

fn what_cannot_be_reached_is_named_and_a_second_run_finishes(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let (node, bare) = (&one.lab.nodes[0], one.lab.nodes[0].state()?);
    node.start_agent(&agent.set("kernel_layout", "compact"))?;
    one.expect_announced()?;
    node.agent.stop()?;
    let cleanup =
        |agent: &Agent, code, text| node.command(agent, &["cleanup", "-y"])?.expect(code, &[text]);

    let programmed = node.state()?;
    cleanup(
        &agent.under(&["setpriv", "--bounding-set=-net_admin"]),
        1,
        "CAP_NET_ADMIN is missing",
    )?;
    cleanup(&agent.set("ovsdb_connection", "unix:/run/none"), 1, "only Open vSwitch can tell")?;
    node.state()?.ensure_same_as(&programmed)?;

    one.lab.central.nb.server.stop()?;
    node.sh("mv /run/openvswitch/br-ex.mgmt /run/frr/bgpd.vty /run")?;
    cleanup(agent, 3, "the flows of br-ex cannot be read")?
        .expect(3, &["FRR cannot be reached"])?;
    one.lab.leaf.expect_routes(&[])?;
    node.sh("mv /run/br-ex.mgmt /run/openvswitch; mv /run/bgpd.vty /run/frr")?;
    cleanup(agent, 0, "no redistribute table-direct 4179")?;
    expect_bare(node, &bare)
}

fn the_python_agents_objects_go_too(agent: &Agent) -> Result<()> {
    let testbed = Testbed::new()?;
    let bare = testbed.node().state()?;
    testbed.run_python(agent.driver)?;
    testbed.node().agent.start()?;
    clean_up(testbed.node(), agent, &bare)?;
    testbed.lab.leaf.expect_routes(&[])
}
