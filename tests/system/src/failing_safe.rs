//! What the agent does when a part of the node cannot be read, or is not as it assumes.

use anyhow::{Result, ensure};
use lab::cloud::Segment::Vlan;
use lab::{Agent, Lab, Process, Signal, wait_until};

use crate::evpn::far_end;
use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(nothing_changes_before_the_first_whole_dump),
    once!(an_unprivileged_holder_of_the_socket_name_stops_nothing),
    once!(a_reload_of_an_emptied_file_keeps_the_lists),
    once!(stale_routes_stay_demoted_until_they_are_withdrawn),
    once!(a_vnis_links_stay_until_zebra_has_released_them),
    once!(a_vni_in_an_operators_vrf_does_not_stop_route_repairs),
    once!(another_integration_bridge_suffixed_keys_and_a_relative_socket_work),
];

fn nothing_changes_before_the_first_whole_dump(agent: &Agent) -> Result<()> {
    const UNREADABLE: &str = "/etc/iproute2/rt_tables.d/broken.conf";
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    node.sh(&format!("mkdir -p {UNREADABLE}; ip route add 192.0.2.0/24 dev eth0 table 1"))?;
    let before = node.state()?;
    node.start_agent(agent)?;
    node.expect_status("/databases/1/snapshots", 1)?;
    wait_until(|| node.command(agent, &["status"])?.expect(3, &["not ready", UNREADABLE]))?;
    node.state()?.ensure_same_as(&before)?;

    node.sh(&format!("rmdir {UNREADABLE}"))?;
    one.expect_announced()?;
    let state = node.state()?;
    ensure!(
        state.matching("table 1 ") == before.matching("table 1 "),
        "{:#?}",
        state.matching("table")
    );

    // A table that was free at the last dump is not free for ever.
    node.ip("route add 192.0.2.0/24 dev eth0 table 3")?;
    node.sh(
        "ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings=physnet1:br-ex,p2:br-two \
        -- add-br br-two",
    )?;
    wait_until(|| node.sh("grep -x '4 br-two' /etc/iproute2/rt_tables"))?;
    node.sh("ip route show table 3 | grep 192.0.2.0/24").map(drop)
}

fn an_unprivileged_holder_of_the_socket_name_stops_nothing(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let command = "setpriv --reuid=nobody socat ABSTRACT-LISTEN:ovn-bgp-agent,fork /dev/null";
    let holder = Process::new(node, "holder", command.split(' '));
    holder.start()?;
    wait_until(|| node.sh("grep @ovn-bgp-agent /proc/net/unix"))?;
    node.start_agent(agent)?;
    one.expect_announced()?;
    node.agent.expect_logged("@ovn-bgp-agent")?;
    wait_until(|| node.command(agent, &["status"])?.expect(0, &["state ready"]))?;
    for is_held in [true, false] {
        node.command(agent, &[])?.expect(1, &["already running"])?;
        node.command(agent, &["cleanup", "--yes"])?.expect(1, &["stop it first"])?;
        if is_held {
            holder.kill()?;
        }
    }
    one.expect_agent_reacts()
}

fn a_reload_of_an_emptied_file_keeps_the_lists(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    node.start_agent(
        &agent.set("denied_prefixes", "2001:db8::/32").set("denied_networks", "public"),
    )?;
    wait_until(|| node.command(agent, &["status"])?.expect(3, &["\"public\" matches no network"]))?;
    node.reload_agent(&agent.with_file(String::new()))?;
    wait_until(|| {
        node.command(agent, &["status"])?.expect(3, &["now sets none", "denied_prefixes lists"])
    })?;
    one.lab.leaf.expect_routes(&[(node, &WEB[..1])])
}

fn stale_routes_stay_demoted_until_they_are_withdrawn(agent: &Agent) -> Result<()> {
    let agent = agent.set("demote_routes_after", "1").set_in(
        "ovn",
        "ovn_nb_connection",
        "tcp:198.19.240.1:6641",
    );
    let one = OnePort::announced_by(&agent)?;
    let (lab, node) = (&one.lab, &one.lab.nodes[0]);
    let expect_origin = |origin: &str| {
        wait_until(|| {
            let paths = lab.leaf.frr.show_bgp(&format!("ipv4 unicast {}/32", WEB[0]))?;
            ensure!(paths.contains(&format!("Origin {origin}")), "{paths}");
            Ok(())
        })
    };
    lab.central.nb.server.stop()?;
    expect_origin("incomplete")?;
    node.agent.stop()?;
    node.ovs.server.signal(Signal::SIGSTOP)?;
    lab.central.nb.server.start()?;
    node.agent.start()?;
    node.expect_status("/databases/1/snapshots", 1)?;
    node.expect_status("/demoted", true)?;
    expect_origin("incomplete")?;
    node.ovs.server.signal(Signal::SIGCONT)?;
    expect_origin("EGP")
}

fn a_vnis_links_stay_until_zebra_has_released_them(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (node, _vtep) = (&lab.nodes[0], far_end(&lab)?);
    let agent = agent.set("exposing_method", "vrf").set("evpn_local_ip", &node.address);
    node.start_agent(&agent)?;
    let public = public_network(&lab)?.with_dhcp()?;
    public.row.annotate(&[("type", "l3"), ("vni", "100")])?;
    let web = public.vm("web", &WEB, node)?;
    node.agent.expect_logged(&format!("announced {}", WEB[0]))?;
    wait_until(|| node.command(&agent, &["status"])?.expect(0, &["state ready"]))?;

    node.frr.bgpd.stop()?;
    web.delete()?;
    node.agent.expect_logged(&format!("withdrew {}", WEB[0]))?;
    node.agent.restart()?;
    wait_until(|| {
        ensure!(node.agent.log()?.matches("in step with OVN").count() == 2, "no pass yet");
        node.command(&agent, &["status"])?.expect(3, &["FRR cannot be reached"])
    })?;
    node.sh("ip link show vxlan-100")?;
    node.agent.stop()?;
    node.command(&agent, &["cleanup", "--yes"])?.expect(3, &["vxlan-100 stays"])?;
    node.sh("ip link show vxlan-100")?;

    node.agent.start()?;
    node.frr.start()?;
    wait_until(|| node.sh("! ip link show vxlan-100"))?;
    node.frr.zebra.pid().map(drop)
}

fn a_vni_in_an_operators_vrf_does_not_stop_route_repairs(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (node, _vtep) = (&lab.nodes[0], far_end(&lab)?);
    node.frr.vtysh("configure\nlog commands\nvrf theirs\nvni 100")?;
    let agent = agent.set("exposing_method", "vrf").set("evpn_local_ip", &node.address);
    let mut guests = Vec::new();
    for (vni, subnet) in [(100, "192.0.2"), (200, "198.51.100")] {
        let (name, cidr) = (format!("net{vni}"), format!("{subnet}.0/24"));
        let network =
            lab.cloud.provider_network(&name, &[Vlan("physnet1", vni)], &[&cidr])?.with_dhcp()?;
        network.row.annotate(&[("type", "l3"), ("vni", &vni.to_string())])?;
        guests.push(network.vm(&name, &[&format!("{subnet}.10")], node)?);
    }
    guests.iter().try_for_each(|guest| guest.port.expect_up())?;
    node.start_agent(&agent)?;
    node.expect_problem("frr_vni_in_other_vrf", "theirs")?;
    // A route that bgpd lacks is still rewritten.
    wait_until(|| {
        ensure!(node.get_counter("rewritten_routes")? > 0, "nothing was rewritten");
        Ok(())
    })?;
    let answer = node.command(&agent, &["check"])?.expect(3, &["remove `vni 100`"])?;
    ensure!(!answer.stdout.contains("upgrade FRR"), "{}", answer.stdout);
    Ok(())
}

fn another_integration_bridge_suffixed_keys_and_a_relative_socket_work(
    agent: &Agent,
) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    node.controller.stop()?;
    node.sh(&format!(
        "ovs-vsctl del-br br-int -- set Open_vSwitch . external_ids:ovn-bridge-{id}=br-own \
         external_ids:ovn-bridge-mappings=physnet1:br-none external_ids:ovn-bridge-mappings-{id}=physnet1:br-ex",
        id = node.chassis
    ))?;
    node.controller.start()?;
    node.start_agent(&agent.set("ovsdb_connection", "unix:db.sock"))?;
    let port = public_network(&lab)?.port("web", &WEB)?;
    port.bind(node)?;
    wait_until(|| node.sh("ovs-vsctl br-exists br-own"))?;
    node.sh(&format!(
        "ovs-vsctl add-port br-own web -- set Interface web type=internal external_ids:iface-id={}",
        port.id
    ))?;
    lab.leaf.expect_routes(&[(node, &WEB)])?;
    node.sh("ovs-vsctl list-ports br-ex | grep -- -to-br-own").map(drop)
}
