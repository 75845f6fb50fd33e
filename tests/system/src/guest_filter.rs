//! Guests reach neither the node nor its control plane, and capture no address that it needs.

use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lab::cloud::Segment;
use lab::{Agent, Client, Host, Lab, LocalOvn, Node, in_parallel, wait_until};

use crate::evpn::far_end;
use crate::fixture::{OnePort, WEB, public_network};
use crate::harness::{Test, each_driver, once};

pub const TESTS: &[Test] = &[
    each_driver!(guests_in_the_underlay_reach_only_what_is_not_infrastructure).in_each_layout(),
    once!(guests_behind_the_local_ovn_do_not_reach_the_node),
    once!(guests_in_a_vrf_do_not_reach_their_router),
    once!(the_flows_read_back_unchanged_in_every_openflow_version),
    each_driver!(no_port_captures_a_peer_a_gateway_or_a_connected_subnet).in_each_layout(),
];

const TIMEOUT: Duration = Duration::from_millis(700);
const CLIENT: &str = "198.19.0.2";

/// A port to try from a guest.
enum Service {
    Tcp(SocketAddr),
    /// No reply may be able to return, so the datagram is looked for at the receiver.
    Udp(SocketAddr, UdpSocket),
}

impl Service {
    fn tcp(address: &str) -> Result<Self> {
        Ok(Self::Tcp(address.parse()?))
    }

    fn udp(host: &Host, address: &str) -> Result<Self> {
        let address: SocketAddr = address.parse()?;
        let receiver = host.enter(|| Ok(UdpSocket::bind(address)?))?;
        receiver.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self::Udp(address, receiver))
    }

    fn get_address(&self) -> SocketAddr {
        let (Self::Tcp(address) | Self::Udp(address, _)) = self;
        *address
    }

    fn probe(&self, guest: &Host) -> Result<()> {
        let result = guest.enter(|| match self {
            Self::Tcp(address) => Ok(TcpStream::connect_timeout(address, TIMEOUT).map(drop)?),
            Self::Udp(address, receiver) => {
                let sender =
                    UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
                let token = format!("{} {}", guest.name, sender.local_addr()?);
                // Longer than the MTU, so that it is fragmented.
                for length in [100, 3000] {
                    sender.send_to(format!("{token:length$}").as_bytes(), address)?;
                }
                let mut received = [0; 100];
                while !received.starts_with(token.as_bytes()) {
                    receiver.recv(&mut received)?;
                }
                Ok(())
            }
        });
        result.with_context(|| format!("{} does not reach {}", guest.name, self.get_address()))
    }
}

fn listen_on_ssh_port(host: &Host) -> Result<TcpListener> {
    host.enter(|| Ok(TcpListener::bind("[::]:22")?))
}

fn expect_open(guest: &Host, services: &[Service]) -> Result<()> {
    in_parallel(services, |service| wait_until(|| service.probe(guest))).map(drop)
}

fn ensure_closed(guest: &Host, services: &[Service]) -> Result<()> {
    let check = |service: &Service| {
        ensure!(service.probe(guest).is_err(), "{} reached {}", guest.name, service.get_address());
        Ok(())
    };
    in_parallel(services, check).map(drop)
}

/// Shows that every probe can succeed, and then that default options stop it.
fn check_filter(node: &Node, agent: &Agent, guests: &[&Host], services: &[Service]) -> Result<()> {
    node.reload_agent(&agent.set("guest_allowed_prefixes", "0.0.0.0/0, ::/0"))?;
    guests.iter().try_for_each(|guest| expect_open(guest, services))?;
    node.reload_agent(agent)?;
    wait_until(|| {
        let flows = node.sh("ovs-ofctl dump-flows br-ex table=200")?;
        ensure!(!flows.contains("priority=40"), "the exceptions are still in {flows}");
        Ok(())
    })?;
    node.sh("ovs-appctl revalidator/purge")?;
    guests.iter().try_for_each(|guest| ensure_closed(guest, services))
}

fn guests_in_the_underlay_reach_only_what_is_not_infrastructure(agent: &Agent) -> Result<()> {
    const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
    let lab = Lab::with_nodes(2)?;
    let (node, other) = (&lab.nodes[0], &lab.nodes[1]);
    node.ip("address add 192.0.2.53/32 dev lo\naddress add 2001:db8:53::53/128 dev lo")?;
    node.start_agent(agent)?;
    let web = public_network(&lab)?.vm("web", &WEB, node)?;
    let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
    let vlan = lab.cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 100)], &subnets)?;
    let tagged = vlan.vm("tagged", &TAGGED, node)?;
    lab.client.expect_pings(&[WEB, TAGGED].concat())?;

    let _listeners =
        in_parallel([&**node, &lab.leaf, &lab.client] as [&Host; 3], listen_on_ssh_port)?;
    let infrastructure = [
        Service::tcp("198.19.241.2:22")?,
        Service::tcp("[2001:db8:f:1::2]:22")?,
        Service::tcp("169.254.1.1:22")?,
        Service::tcp("[fd53:d91e:400:7f17::1:1]:22")?,
        Service::udp(node, "198.19.241.2:161")?,
        Service::udp(node, "[2001:db8:f:1::2]:161")?,
        Service::udp(node, "192.0.2.53:4789")?,
        Service::tcp("198.19.240.1:6641")?,
        Service::tcp("198.19.240.1:6642")?,
        Service::udp(other, "198.19.242.2:4789")?,
        Service::tcp("198.19.241.1:179")?,
        Service::udp(&lab.leaf, "198.19.241.1:3784")?,
    ];
    let guests = [&web.guest, &tagged.guest];
    check_filter(node, agent, &guests, &infrastructure)?;

    let public = [
        Service::tcp(&format!("{CLIENT}:22"))?,
        Service::udp(&lab.client, &format!("{CLIENT}:4789"))?,
        Service::tcp("198.19.240.1:22")?,
        Service::tcp("192.0.2.53:22")?,
        Service::udp(node, "[2001:db8:53::53]:53")?,
    ];
    // ARP and neighbour discovery have to pass too.
    in_parallel([&web.guest, &tagged.guest, node], |host| host.sh("ip neighbour flush all"))?;
    for guest in guests {
        expect_open(guest, &public)?;
        Client::from(guest.clone()).expect_pings(&["198.19.241.2", "2001:db8:f:1::2"])?;
    }
    let from_node = Client::from(Host::clone(node));
    in_parallel([WEB, TAGGED].concat(), |it| wait_until(|| from_node.tcp(it, lab::ECHO_PORT)))?;

    let state = node.state()?;
    node.sh("ovs-ofctl del-flows br-ex cookie=997/-1")?;
    wait_until(|| node.state()?.ensure_same_as(&state))?;
    node.agent.stop()?;
    ensure_closed(&web.guest, &infrastructure)
}

fn guests_behind_the_local_ovn_do_not_reach_the_node(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    let local = LocalOvn::start(&lab.leaf, node, 1, "system")?;
    let agent = local.configure(agent);
    node.start_agent(&agent)?;
    let web = public_network(&lab)?.vm("web", &WEB, node)?;
    lab.client.expect_pings(&WEB)?;
    let infrastructure =
        [Service::udp(node, "198.19.241.2:161")?, Service::tcp("198.19.240.1:6641")?];
    check_filter(node, &agent, &[&web.guest], &infrastructure)?;
    let _listener = listen_on_ssh_port(&lab.client)?;
    expect_open(&web.guest, &[Service::tcp(&format!("{CLIENT}:22"))?])
}

fn guests_in_a_vrf_do_not_reach_their_router(agent: &Agent) -> Result<()> {
    const ROUTER: &str = "203.0.113.1";
    let lab = Lab::with_nodes(1)?;
    let (node, _vtep) = (&lab.nodes[0], far_end(&lab)?);
    let agent = agent.set("exposing_method", "vrf").set("evpn_local_ip", &node.address);
    node.start_agent(&agent)?;
    let public = public_network(&lab)?.with_dhcp()?;
    public.row.annotate(&[("type", "l3"), ("vni", "100")])?;
    let web = public.vm("web", &WEB, node)?;
    // Services that are not bound to a VRF then answer in every one.
    node.sh("sysctl -w net.ipv4.tcp_l3mdev_accept=1")?;
    let _listener = listen_on_ssh_port(node)?;
    let guest = Client::from(web.guest.clone());
    guest.expect_pings(&[ROUTER])?;
    check_filter(node, &agent, &[&web.guest], &[Service::tcp(&format!("{ROUTER}:22"))?])?;
    guest.expect_pings(&[ROUTER])
}

/// A flow that `ovs-ofctl` printed in another spelling would be replaced in every reconcile.
fn the_flows_read_back_unchanged_in_every_openflow_version(agent: &Agent) -> Result<()> {
    let agent = agent.set("guest_allowed_prefixes", "192.0.2.0/24, 192.0.3.1/32, 2001:db8:9::/48");
    let one = OnePort::announced_by(&agent)?;
    let node = &one.lab.nodes[0];
    one.lab.cloud.provider_network(
        "tenant",
        &[Segment::Vlan("physnet1", 300)],
        &["10.0.0.0/24"],
    )?;
    let agent = agent.set("provider_vlan_ranges", "none");
    node.reload_agent(&agent)?;
    for version in [10, 12, 13, 14, 15] {
        let protocol = format!("OpenFlow{version}");
        node.sh(&format!(
            "ovs-vsctl set Bridge br-ex protocols={protocol}
            ovs-ofctl -O {protocol} del-flows br-ex cookie=997/-1"
        ))?;
        wait_until(|| node.command(&agent, &["plan"])?.expect(0, &["Nothing to change"]))
            .context(protocol.clone())?;
        let flows = node.sh(&format!("ovs-ofctl -O {protocol} dump-flows br-ex cookie=997/-1"))?;
        ensure!(flows.contains("priority=950") && flows.contains("priority=1100"), "{flows}");
    }
    node.sh("ovs-vsctl set Bridge br-ex protocols=OpenFlow11")?;
    wait_until(|| {
        let flows = node.sh("ovs-ofctl -O OpenFlow11 --no-stats dump-flows br-ex cookie=997/-1")?;
        ensure!(flows.trim().is_empty(), "the filter stays: {}", node.get_status()?["problems"]);
        Ok(())
    })?;
    wait_until(|| node.command(&agent, &["status"])?.expect(3, &["state ready", "OpenFlow 1.1"]))?;
    one.expect_agent_reacts()
}

fn no_port_captures_a_peer_a_gateway_or_a_connected_subnet(agent: &Agent) -> Result<()> {
    const PEER: &str = "203.0.113.70";
    const GATEWAY: &str = "203.0.113.71";
    const NEIGHBOUR: &str = "203.0.113.130";
    let agent = agent.set("frr_reconcile_interval", "1");
    let one = OnePort::in_lab(Lab::light_for(&agent)?)?;
    let (leaf, node) = (&one.lab.leaf, &one.lab.nodes[0]);
    one.public.port("hostile", &[PEER, GATEWAY, NEIGHBOUR])?.bind(node)?;
    node.start_agent(&agent)?;
    leaf.expect_routes(&[(node, &WEB), (node, &[PEER, GATEWAY, NEIGHBOUR])])?;

    let multipath =
        format!("192.0.2.0/24 nexthop via {} nexthop via {GATEWAY} dev eth0 onlink", node.peer);
    node.ip(&format!("route add {multipath}"))?;
    leaf.expect_routes(&[(node, &WEB), (node, &[PEER, NEIGHBOUR])])?;
    node.ip("address add 203.0.113.129/30 dev eth0")?;
    node.frr.vtysh(&format!("configure\nrouter bgp 64999\nneighbor {PEER} remote-as external"))?;
    one.expect_announced()?;

    // After a restart they are not captured for a moment either.
    let withdrawals = leaf.record_withdrawals()?;
    node.agent.restart()?;
    one.expect_agent_reacts()?;
    let (seen, log) = (withdrawals.seen()?, node.agent.log()?);
    ensure!(seen.iter().eq([OnePort::PROBE]), "withdrawn: {seen:?}");
    ensure!(log.matches(&format!("announced {PEER}")).count() == 1, "the peer was captured again");

    node.ip(&format!("route delete {multipath}"))?;
    leaf.expect_routes(&[(node, &WEB), (node, &[GATEWAY])])
}
