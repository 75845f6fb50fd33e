//! The examples of the pages on installing and on security, as they are written there.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use lab::cloud::Segment::Vlan;
use lab::manual::example;
use lab::{Agent, Frr, Host, Lab, Process, in_parallel, wait_until};

use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(a_node_set_up_by_the_manual_carries_packets_and_keeps_guests_from_the_infrastructure),
    once!(numbered_uplinks_carry_packets_together_and_alone),
    once!(unnumbered_uplinks_carry_packets_together_and_alone),
    once!(the_read_only_relay_serves_the_agent_and_refuses_writes),
];

const INSTALL: &str = include_str!("../../../docs/guides/install.md");
const SECURITY: &str = include_str!("../../../docs/guides/security.md");

/// An example, with the lab's addresses for the manual's.
fn adapted(page: &str, comment: &str) -> Result<String> {
    let addresses = [
        ("192.0.2.0/24", "198.19.240.0/20"),
        ("192.0.2.100", "198.19.240.1"),
        ("192.0.2.", "198.19.241."),
    ];
    let text = example(page, comment)?.to_owned();
    Ok(addresses.into_iter().fold(text, |text, (manual, lab)| text.replace(manual, lab)))
}

fn connect(guest: &Host, service: &str) -> Result<()> {
    guest.run(&["socat", "-u", "/dev/null", &format!("tcp:{service},connect-timeout=1")]).map(drop)
}

fn a_node_set_up_by_the_manual_carries_packets_and_keeps_guests_from_the_infrastructure(
    agent: &Agent,
) -> Result<()> {
    const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    node.ip("link add eth1 type dummy")?;
    node.sh("sysctl -w net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0")?;
    node.sh(example(INSTALL, "Put these")?)?;
    node.write(Frr::CONFIG, adapted(INSTALL, "/etc/frr/frr.conf")?)?;
    node.frr.restart()?;
    node.start_agent(&agent.with_file(adapted(INSTALL, "/etc/ovn-bgp-agent")?))?;

    let web = public_network(&lab)?.vm("web", &WEB, node)?;
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let vlan = lab.cloud.provider_network("vlan", &[Vlan("physnet1", 100)], &subnets)?;
    let tagged = vlan.vm("tagged", &TAGGED, node)?;
    node.agent.expect_logged(TAGGED[1])?;
    lab.client.expect_pings(&WEB)?;
    lab.leaf.expect_routes(&[(node, &WEB)])?;
    node.frr.vtysh(&format!(
        "configure\nip prefix-list cloud permit {} le 32\nipv6 prefix-list cloud permit {} le 128",
        subnets[0], subnets[1]
    ))?;
    lab.leaf.expect_routes(&[(node, &WEB), (node, &TAGGED)])?;

    let listen = |host: &Host| host.enter(|| Ok(TcpListener::bind("[::]:22")?));
    let _listeners = [listen(&lab.leaf)?, listen(&lab.client)?];
    let beyond = ["198.19.241.1:22", "[2001:db8:f:1::1]:22"];
    let outside = ["198.19.0.2:22", "[2001:db8:c::2]:22"];
    let from_each_guest = |services: &[&'static str]| -> Vec<(&Host, &str)> {
        services
            .iter()
            .flat_map(|&service| [(&web.guest, service), (&tagged.guest, service)])
            .collect()
    };
    let infrastructure = from_each_guest(&beyond);
    in_parallel(&infrastructure, |(guest, service)| wait_until(|| connect(guest, service)))?;

    node.write("/run/guests.nft", adapted(SECURITY, "/etc/nftables.d")?)?;
    node.sh("nft -f /run/guests.nft")?;
    // Neighbour discovery has to get through the rules, too.
    in_parallel([&web.guest, &tagged.guest, node], |host| host.sh("ip neighbour flush all"))?;
    in_parallel(from_each_guest(&outside), |(guest, service)| {
        wait_until(|| connect(guest, service))
    })?;
    lab.client.expect_pings(&[WEB, TAGGED].concat())?;
    in_parallel(&infrastructure, |(guest, service)| {
        ensure!(connect(guest, service).is_err(), "{} reached {service}", guest.name);
        Ok(())
    })?;
    Ok(())
}

fn numbered_uplinks_carry_packets_together_and_alone(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    lab.leaf.cable("second", node, "eth1")?;
    lab.leaf
        .ip("address add 198.19.241.5/30 dev second\naddress add 2001:db8:e::1/64 dev second")?;
    node.ip("link set eth1 up\naddress add 198.19.241.6/30 dev eth1\naddress add 2001:db8:e::2/64 dev eth1")?;
    node.sh(example(INSTALL, "Put these")?)?;
    let config = adapted(INSTALL, "/etc/frr/frr.conf for numbered")?;
    test_uplinks(&lab, agent, &config, ["cmp1", "second"])
}

/// The lab's own link is left for management, so the manual's uplinks get other names.
fn unnumbered_uplinks_carry_packets_together_and_alone(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (leaf, node) = (&lab.leaf, &lab.nodes[0]);
    let rename = |text: &str| text.replace("eth0", "up1").replace("eth1", "up2");
    for link in ["up1", "up2"] {
        leaf.cable(link, node, link)?;
        node.ip(&format!("link set {link} up"))?;
        leaf.frr.vtysh(&format!(
            "configure\nrouter bgp 64998\nneighbor {link} interface peer-group nodes"
        ))?;
    }
    node.ip("route add 198.19.240.1 via 198.19.241.1")?;
    let sysctls = rename(example(INSTALL, "Put these")?);
    node.sh(&sysctls)?;
    let numbered =
        " neighbor 198.19.241.1 peer-group fabric\n neighbor 198.19.241.5 peer-group fabric\n";
    let config = rename(
        &adapted(INSTALL, "/etc/frr/frr.conf")?.replace(numbered, example(INSTALL, "Unnumbered")?),
    );
    test_uplinks(&lab, agent, &config, ["up1", "up2"])?;

    // The request arrives on one uplink, and the reply leaves by the other.
    leaf.ip("address add fe80::1/64 dev up1 nodad")?;
    node.ip("route add 0.0.0.0/0 metric 1 via inet6 fe80::1 dev up1")?;
    leaf.frr.vtysh("configure\nroute-map nothing deny 10\nrouter bgp 64998\naddress-family ipv4 unicast\nneighbor up1 route-map nothing in")?;
    wait_until(|| {
        ensure!(leaf.routes()?[WEB[0]].iter().eq(["up2"]), "the leaf still uses up1");
        lab.client.ping(WEB[0])
    })?;
    node.command(agent, &["status"])?.expect(0, &[])?;
    node.sh("sysctl -w net.ipv4.conf.all.rp_filter=2")?;
    ensure!(lab.client.ping(WEB[0]).is_err(), "loose rp_filter does not act as strict");
    node.expect_problem("rp_filter_strict", "acts as strict, on up2")?;
    node.sh(&sysctls)?;
    lab.client.expect_pings(&WEB)
}

/// `links` are the leaf's ends of the uplinks.
fn test_uplinks(lab: &Lab, agent: &Agent, config: &str, links: [&str; 2]) -> Result<()> {
    let (leaf, node) = (&lab.leaf, &lab.nodes[0]);
    leaf.frr.vtysh(
        "configure\nrouter bgp 64998\naddress-family ipv4 unicast\nneighbor nodes default-originate
        address-family ipv6 unicast\nneighbor nodes default-originate",
    )?;
    node.sh("ip address add 198.19.241.200/32 dev lo; ip route delete default; ip -6 route delete default")?;
    node.write(Frr::CONFIG, config)?;
    node.frr.restart()?;
    node.start_agent(agent)?;
    public_network(lab)?.vm("web", &WEB, node)?;
    let expect_paths = |expected: &[&str]| {
        wait_until(|| {
            let routes = leaf.routes()?;
            let has_paths =
                |address: &&str| routes.get(*address).is_some_and(|it| it.iter().eq(expected));
            ensure!(
                WEB.iter().chain(&["198.19.241.200"]).all(has_paths),
                "not via {expected:?}: {routes:?}"
            );
            Ok(())
        })?;
        lab.client.expect_pings(&WEB)?;
        node.expect_status("/ready", true)
    };
    expect_paths(&links)?;
    wait_until(|| node.command(agent, &["status"])?.expect(0, &[]))?;
    node.command(agent, &["check"])?.expect(0, &[])?;
    for (cut, other) in [(links[0], links[1]), (links[1], links[0])] {
        leaf.sh(&format!(
            "sysctl -w net.ipv6.conf.{cut}.keep_addr_on_down=1; ip link set {cut} down"
        ))?;
        expect_paths(&[other])?;
        node.expect_problem("bgp_peer_down", "")?;
        leaf.ip(&format!("link set {cut} up"))?;
        expect_paths(&links)?;
    }
    Ok(())
}

fn the_read_only_relay_serves_the_agent_and_refuses_writes(agent: &Agent) -> Result<()> {
    const RELAY: &str = "tcp:198.19.240.1:16641";
    let one = OnePort::new()?;
    let script = adapted(SECURITY, "On a controller")?;
    let relay = Process::new(&one.lab.leaf, "relay", ["sh", "-ec", &script]);
    relay.start()?;
    one.lab.start_agents(&agent.set_in("ovn", "ovn_nb_connection", RELAY))?;
    one.expect_announced()?;
    one.expect_agent_reacts()?;
    one.lab.nodes[0].agent.expect_logged(RELAY)?;

    let nbctl = format!("ovn-nbctl --no-leader-only --db={RELAY}");
    let answer = one.lab.nodes[0].sh(&format!("! {nbctl} ls-add intruder 2>&1"))?;
    ensure!(answer.contains("read only"), "refused for another reason: {answer}");
    Ok(())
}
