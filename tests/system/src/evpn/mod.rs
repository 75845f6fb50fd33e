//! The EVPN methods, with a real router at the far end of their tunnels.

pub mod bridged;
pub mod dynamic;
pub mod repair;
pub mod routed;
pub mod routers;
pub mod takeover;

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::{Result, ensure};
use lab::cloud::{Network, Segment, Vm};
use lab::{Agent, Client, Frr, Lab, Node, Vtep, in_parallel, wait_until};

const PUBLIC: [&str; 2] = ["203.0.113.0/24", "2001:db8:1::/64"];
const OTHER: [&str; 2] = ["198.51.100.0/24", "2001:db8:2::/64"];
const PRIVATE: [&str; 2] = ["10.0.0.0/24", "fd00:1::/64"];
const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
const TENANT: [&str; 2] = ["10.0.0.11", "fd00:1::11"];
/// The node's own addresses as the router of those networks, in IPv4.
const PUBLIC_ROUTER: &str = "203.0.113.1";
const OTHER_ROUTER: &str = "198.51.100.1";
const NEVER: &str = "999999";

/// The example in the manual that starts with this comment.
fn example(comment: &str) -> Result<&'static str> {
    lab::manual::example(include_str!("../../../../docs/guides/evpn.md"), comment)
}

/// Gives the nodes the manual's configuration, and their tunnels a far end.
pub fn far_end(lab: &Lab) -> Result<Vtep> {
    for node in &lab.nodes {
        let lines = example("frr.conf")?.replace(&lab.nodes[0].peer, &node.peer);
        node.write(Frr::CONFIG, node.read(Frr::CONFIG)? + "exit\nexit\n" + &lines)?;
        node.frr.start()?;
    }
    Vtep::join(lab)
}

struct Testbed {
    lab: Lab,
    vtep: Vtep,
}

impl Testbed {
    fn new(nodes: usize) -> Result<Self> {
        let lab = Lab::with_nodes(nodes)?;
        Ok(Self { vtep: far_end(&lab)?, lab })
    }

    fn node(&self) -> &Node {
        &self.lab.nodes[0]
    }

    /// Starts the agents with their timers off, and waits for their first reconcile.
    fn start(&self, agent: &Agent) -> Result<()> {
        self.start_as_given(
            &agent.set("reconcile_interval", NEVER).set("frr_reconcile_interval", NEVER),
        )
    }

    fn start_as_given(&self, agent: &Agent) -> Result<()> {
        for node in &self.lab.nodes {
            let log = Log::from_now(node);
            node.start_agent(&agent.set("evpn_local_ip", &node.address).set("debug", "true"))?;
            log.expect(&["in step with OVN"])?;
        }
        Ok(())
    }

    fn provider(&self, name: &str, vlan: Option<u16>, subnets: [&str; 2]) -> Result<Network> {
        let segment = vlan.map_or(Segment::Flat("physnet1"), |tag| Segment::Vlan("physnet1", tag));
        self.lab.cloud.provider_network(name, &[segment], &subnets)
    }

    /// A provider network with DHCP, of type `l2` or `l3`.
    fn annotated(
        &self,
        name: &str,
        vlan: Option<u16>,
        subnets: [&str; 2],
        (layer, vni): (&str, u32),
    ) -> Result<Network> {
        let network = self.provider(name, vlan, subnets)?.with_dhcp()?;
        network.row.annotate(&[("type", layer), ("vni", &vni.to_string())])?;
        Ok(network)
    }

    fn ensure_no_warning(&self) -> Result<()> {
        for node in &self.lab.nodes {
            for warning in ["WARNING", "ERROR", "repaired"] {
                Log { node, from: 0 }.ensure_none(&[warning])?;
            }
        }
        Ok(())
    }

    /// An agent that starts on a finished node, and checks it every second, has nothing to say.
    /// At this level it logs every write.
    fn ensure_idle(&self, agent: &Agent) -> Result<()> {
        let (node, log) = (self.node(), Log::from_now(self.node()));
        node.frr.vtysh("configure\nlog commands")?;
        self.start_as_given(
            &agent.set("reconcile_interval", "1").set("frr_reconcile_interval", "1"),
        )?;
        let (idle, from) = (Log::from_now(node), node.frr.bgpd.log()?.len());
        wait_until(|| {
            let checks = node.frr.bgpd.log()?[from..].matches("show running-config").count();
            ensure!(checks >= 4, "FRR was checked only {checks} times");
            Ok(())
        })?;
        idle.ensure_none(&[""])?;
        for write in ["] add ", "] update ", "] remove ", "configured FRR"] {
            log.ensure_none(&[write])?;
        }
        node.frr.vtysh("configure\nno log commands")?;
        self.start(agent)
    }

    /// Waits until nothing on the node mentions a VNI or a provider's pair of links.
    fn expect_nothing_of(&self, node: &Node, names: &[&str]) -> Result<()> {
        wait_until(|| {
            let (state, ports) = (node.state()?, node.sh("ovs-vsctl list-ports br-ex")?);
            let lines = state.lines.iter().map(String::as_str).chain(ports.lines());
            let left: Vec<_> =
                lines.filter(|it| names.iter().any(|name| it.contains(name))).collect();
            ensure!(left.is_empty(), "{} still has {left:#?}", node.name);
            Ok(())
        })
    }

    /// Whether a datagram from a guest gets to a host in the underlay, or to the node itself. No
    /// answer could come back, so it is looked for there.
    fn leaks_from(&self, vm: &Vm) -> Result<Vec<&'static str>> {
        let (client, node) = (&*self.lab.client, &**self.node());
        let places = [
            (client, "198.19.0.2"),
            (client, "2001:db8:c::2"),
            (node, "198.19.241.2"),
            (node, "2001:db8:f:1::2"),
        ];
        let arrived = in_parallel(places, |(host, address)| {
            let receiver = host.enter(|| Ok(UdpSocket::bind((address, 0))?))?;
            receiver.set_read_timeout(Some(Duration::from_millis(300)))?;
            let to = receiver.local_addr()?;
            let any = if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
            let sender = vm.guest.enter(|| Ok(UdpSocket::bind(any)?))?;
            let arrives =
                |_| sender.send_to(b"out", to).is_ok() && receiver.recv(&mut [0; 8]).is_ok();
            Ok((0..5).any(arrives).then_some(address))
        })?;
        Ok(arrived.into_iter().flatten().collect())
    }

    fn ensure_isolated(&self, vm: &Vm) -> Result<()> {
        let leaks = self.leaks_from(vm)?;
        ensure!(leaks.is_empty(), "{} reaches {leaks:?}", vm.guest.name);
        Ok(())
    }

    /// Adds to a failure what the logs do not show.
    fn explaining(&self, test: impl FnOnce() -> Result<()>) -> Result<()> {
        test().inspect_err(|_| {
            let state = self.node().state().map(|state| Vec::from_iter(state.lines).join("\n"));
            let routes = self.vtep.frr.show_bgp("l2vpn evpn");
            println!("{}\n{}", state.unwrap_or_default(), routes.unwrap_or_default());
        })
    }
}

/// Each side starts exchanges with the other, in both families, and is answered by the right host.
fn expect_exchange(
    far: &Client,
    far_addresses: &[&str],
    vm: &Vm,
    addresses: &[&str],
) -> Result<()> {
    let near = Client::from(vm.guest.clone());
    for (asking, asked, addresses) in [(far, &near, addresses), (&near, far, far_addresses)] {
        asking.expect_guests(&Vec::from_iter(
            addresses.iter().map(|it| (*it, asked.name.as_str())),
        ))?;
    }
    Ok(())
}

/// What a node's agent has logged since some moment.
struct Log<'a> {
    node: &'a Node,
    from: usize,
}

impl<'a> Log<'a> {
    fn from_now(node: &'a Node) -> Self {
        Self { node, from: node.agent.log().unwrap_or_default().len() }
    }

    fn lines_with(&self, parts: &[&str]) -> Result<Vec<String>> {
        let log = self.node.agent.log()?;
        let has_all = |line: &&str| parts.iter().all(|part| line.contains(part));
        Ok(log[self.from..].lines().filter(has_all).map(String::from).collect())
    }

    fn expect(&self, parts: &[&str]) -> Result<()> {
        wait_until(|| {
            ensure!(!self.lines_with(parts)?.is_empty(), "the agent has not logged {parts:?}");
            Ok(())
        })
    }

    fn ensure_none(&self, parts: &[&str]) -> Result<()> {
        let mut lines = self.lines_with(parts)?;
        // On a busy machine a tool may be too slow, and is run again.
        lines.retain(|line| !line.contains("no answer within"));
        ensure!(lines.is_empty(), "{} logged {lines:#?}", self.node.name);
        Ok(())
    }
}
