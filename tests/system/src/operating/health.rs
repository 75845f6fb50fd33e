//! Faults that cut off a guest. The packets, `status`, `explain`, `/readyz` and the metrics must agree.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lab::cloud::{Mode, Vm};
use lab::{Agent, Driver, Lab, Node, Signal, in_parallel, wait_until, wait_until_with_timeout};

use self::Action::{Call, Frr, Reload, Shell};
use self::Impact::{Outage, Partial, Unready};
use super::Operator;
use crate::fixture::{WEB, public_network};

const INSTALL: &str = include_str!("../../../../docs/guides/install.md");
/// How long health may lag behind the packets.
const MAX_LAG: Duration = Duration::from_secs(5);
const GATEWAY: &str = "203.0.113.2";
const FLOATING_IP: &str = "203.0.113.21";
const ALL: [&str; 4] = [WEB[0], WEB[1], GATEWAY, FLOATING_IP];
const V4: &[&str] = &[WEB[0]];
const V6: &[&str] = &[WEB[1]];

enum Action {
    Shell(&'static str),
    /// Lines for FRR's configuration mode.
    Frr(&'static str),
    /// Reloads the agent with these options added.
    Reload(&'static [(&'static str, &'static str)]),
    Call(fn(&Site<'_>) -> Result<()>),
}

#[derive(Clone, Copy, PartialEq)]
enum Impact {
    /// The node is unready and demotes its routes, but withdraws none.
    Outage,
    Unready,
    /// Readiness is not checked.
    Partial,
}

struct Case {
    name: &'static str,
    inject: Action,
    repair: Action,
    /// At least one of these stops answering.
    addresses: &'static [&'static str],
    /// The problem's code in `status` and the metrics.
    code: &'static str,
    /// What both `status` and `explain` say.
    cause: &'static str,
    impact: Impact,
}

const NODE_CASES: &[Case] = &[
    Case {
        name: "ovn-controller is dead and br-int is empty",
        inject: Call(|site| {
            site.node.controller.kill()?;
            site.node.sh("ovs-ofctl -O OpenFlow15 del-flows br-int").map(drop)
        }),
        repair: Call(|site| site.node.controller.start()),
        addresses: V4,
        code: "ovn_flows_missing",
        cause: "br-int has no flows",
        impact: Outage,
    },
    Case {
        name: "ovs-vswitchd is dead",
        inject: Call(|site| {
            site.node.vswitchd.kill()?;
            site.node.sh("ovs-dpctl del-flows").map(drop)
        }),
        repair: Call(|site| site.node.vswitchd.start()),
        addresses: V4,
        code: "vswitch_unreachable",
        cause: "ovs-vswitchd",
        impact: Outage,
    },
    Case {
        name: "ovs-vswitchd hangs",
        inject: Call(|site| {
            site.node.vswitchd.signal(Signal::SIGSTOP)?;
            site.node.sh("ovs-dpctl del-flows").map(drop)
        }),
        repair: Call(|site| site.node.vswitchd.signal(Signal::SIGCONT)),
        addresses: V4,
        code: "vswitch_unreachable",
        cause: "ovs-vswitchd",
        impact: Outage,
    },
    Case {
        name: "IPv4 forwarding is off",
        inject: Shell("sysctl -w net.ipv4.ip_forward=0"),
        repair: Shell("sysctl -w net.ipv4.ip_forward=1"),
        addresses: V4,
        code: "forwarding_disabled",
        cause: "net/ipv4/conf/all/forwarding is off",
        impact: Outage,
    },
    Case {
        name: "forwarding is off on the uplink",
        inject: Shell("sysctl -w net.ipv4.conf.eth0.forwarding=0"),
        repair: Shell("sysctl -w net.ipv4.conf.eth0.forwarding=1"),
        addresses: V4,
        code: "forwarding_disabled",
        cause: "net/ipv4/conf/eth0/forwarding is off",
        impact: Outage,
    },
    Case {
        name: "forwarding is off on the bridge",
        inject: Shell("sysctl -w net.ipv4.conf.br-ex.forwarding=0"),
        repair: Shell("sysctl -w net.ipv4.conf.br-ex.forwarding=1"),
        addresses: V4,
        code: "forwarding_disabled",
        cause: "net/ipv4/conf/br-ex/forwarding is off",
        impact: Outage,
    },
    Case {
        name: "IPv6 forwarding is off",
        inject: Shell("sysctl -w net.ipv6.conf.all.forwarding=0"),
        repair: Shell("sysctl -w net.ipv6.conf.all.forwarding=1"),
        addresses: V6,
        code: "forwarding_disabled",
        cause: "net/ipv6/conf/all/forwarding is off",
        impact: Outage,
    },
    Case {
        name: "no IPv4 return route",
        inject: Shell("ip route add 198.19.240.0/20 via 198.19.241.1; ip route delete default"),
        repair: Shell("ip route add default via 198.19.241.1; ip route delete 198.19.240.0/20"),
        addresses: V4,
        code: "no_return_route",
        cause: "no ipv4 default route",
        impact: Outage,
    },
    Case {
        name: "a blackhole is the best IPv6 default route",
        inject: Shell("ip -6 route add blackhole default metric 1"),
        repair: Shell("ip -6 route delete blackhole default metric 1"),
        addresses: V6,
        code: "no_return_route",
        cause: "no ipv6 default route",
        impact: Outage,
    },
    Case {
        name: "an earlier rule takes one address",
        inject: Shell("ip rule add priority 100 to 203.0.113.10 lookup main"),
        repair: Shell("ip rule delete priority 100"),
        addresses: V4,
        code: "route_diverted",
        cause: "priority 100",
        impact: Partial,
    },
    Case {
        name: "an earlier rule drops the replies",
        inject: Shell("ip -6 rule add priority 200 iif br-ex from 2001:db8:1::/64 prohibit"),
        repair: Shell("ip -6 rule delete priority 200"),
        addresses: V6,
        code: "route_diverted",
        cause: "the kernel drops its replies",
        impact: Outage,
    },
    Case {
        name: "an earlier rule drops what the uplink receives",
        inject: Shell("ip rule add priority 300 iif eth0 to 203.0.113.0/24 blackhole"),
        repair: Shell("ip rule delete priority 300"),
        addresses: V4,
        code: "route_diverted",
        cause: "the kernel drops packets for it",
        impact: Outage,
    },
    Case {
        name: "strict rp_filter, and the default route on another link",
        inject: Shell(
            "ip route add 198.19.240.0/20 via 198.19.241.1; ip route replace default via 198.19.239.1
            sysctl -w net.ipv4.conf.eth0.rp_filter=1",
        ),
        repair: Shell("sysctl -w net.ipv4.conf.eth0.rp_filter=0"),
        addresses: V4,
        code: "rp_filter_strict",
        cause: "rp_filter is strict on eth0",
        impact: Outage,
    },
    Case {
        name: "no NORMAL flow",
        inject: Shell("ovs-ofctl --strict del-flows br-ex priority=0"),
        repair: Shell("ovs-ofctl add-flow br-ex priority=0,actions=NORMAL"),
        addresses: V4,
        code: "bridge_not_forwarding",
        cause: "br-ex has no NORMAL flow",
        impact: Outage,
    },
    Case {
        name: "a flow drops one address",
        inject: Shell("ovs-ofctl add-flow br-ex cookie=7,priority=5,ip,nw_dst=203.0.113.10,actions=drop"),
        repair: Shell("ovs-ofctl del-flows br-ex cookie=7/-1"),
        addresses: V4,
        code: "bridge_drops_packets",
        cause: "nw_dst=203.0.113.10",
        impact: Partial,
    },
    Case {
        name: "a flow drops the replies",
        inject: Shell("ovs-ofctl add-flow br-ex cookie=7,priority=2000,ipv6,ipv6_src=2001:db8:1::/64,actions=drop"),
        repair: Shell("ovs-ofctl del-flows br-ex cookie=7/-1"),
        addresses: V6,
        code: "bridge_drops_packets",
        cause: "ipv6_src=2001:db8:1::/64",
        impact: Outage,
    },
];

const SPEAKER_CASES: &[Case] = &[
    Case {
        name: "an outbound prefix-list",
        inject: Frr("ip prefix-list some deny 203.0.113.10/32\nip prefix-list some permit any
            router bgp 64999\naddress-family ipv4 unicast\nneighbor 198.19.241.1 prefix-list some out"),
        repair: Frr("router bgp 64999\naddress-family ipv4 unicast\nno neighbor 198.19.241.1 prefix-list some out"),
        addresses: V4,
        code: "prefix_not_sent",
        cause: "prefix-list some",
        impact: Partial,
    },
    Case {
        name: "an outbound route-map",
        inject: Frr("router bgp 64999\naddress-family ipv4 unicast\nneighbor 198.19.241.1 route-map nothing out
            address-family ipv6 unicast\nneighbor 198.19.241.1 route-map nothing out"),
        repair: Frr("router bgp 64999\naddress-family ipv4 unicast\nno neighbor 198.19.241.1 route-map nothing out
            address-family ipv6 unicast\nno neighbor 198.19.241.1 route-map nothing out"),
        addresses: V6,
        code: "prefix_not_sent",
        cause: "route-map nothing",
        impact: Unready,
    },
    Case {
        name: "maximum-prefix-out",
        inject: Frr("router bgp 64999\naddress-family ipv4 unicast\nneighbor 198.19.241.1 maximum-prefix-out 1
            do clear bgp *"),
        repair: Frr("router bgp 64999\naddress-family ipv4 unicast\nno neighbor 198.19.241.1 maximum-prefix-out"),
        addresses: &[WEB[0], GATEWAY, FLOATING_IP],
        code: "prefix_not_sent",
        cause: "maximum-prefix-out",
        impact: Partial,
    },
    Case {
        name: "a family is not activated",
        inject: Frr("router bgp 64999\naddress-family ipv6 unicast\nno neighbor 198.19.241.1 activate"),
        repair: Frr("router bgp 64999\naddress-family ipv6 unicast\nneighbor 198.19.241.1 activate"),
        addresses: V6,
        code: "prefix_not_sent",
        cause: "activate",
        impact: Partial,
    },
    Case {
        name: "the session is shut down",
        inject: Frr("router bgp 64999\nneighbor 198.19.241.1 shutdown"),
        repair: Frr("router bgp 64999\nno neighbor 198.19.241.1 shutdown"),
        addresses: V4,
        code: "bgp_peer_down",
        cause: "Idle",
        impact: Unready,
    },
    Case {
        name: "bgpd is dead",
        inject: Call(|site| site.node.frr.bgpd.kill().map(drop)),
        repair: Call(|site| site.node.frr.start()),
        addresses: V4,
        code: "frr_rib_unreadable",
        cause: "bgpd",
        impact: Unready,
    },
];

const CLOUD_CASES: &[Case] = &[
    Case {
        name: "the port of a centralized floating IP is down",
        inject: Call(|site| site.private_vm.stop()),
        repair: Call(|site| site.private_vm.start()),
        addresses: &[FLOATING_IP],
        code: "floating_ip_port_down",
        cause: "(fixed IP 10.0.0.11) is down",
        impact: Partial,
    },
    Case {
        name: "a typo in allowed_prefixes",
        inject: Reload(&[("allowed_prefixes", "203.0.114.0/24")]),
        repair: Reload(&[]),
        addresses: V4,
        code: "nothing_announced",
        cause: "allowed_prefixes",
        impact: Partial,
    },
    Case {
        name: "no bridge mapping",
        inject: Shell("ovs-vsctl remove Open_vSwitch . external_ids ovn-bridge-mappings"),
        repair: Shell(
            "ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings=physnet1:br-ex",
        ),
        addresses: V4,
        code: "nothing_announced",
        cause: "physnet1",
        impact: Partial,
    },
];

struct Site<'a> {
    lab: &'a Lab,
    node: &'a Node,
    agent: &'a Agent,
    private_vm: Vm,
}

pub fn health_follows_the_switch_and_the_kernel(agent: &Agent) -> Result<()> {
    run_cases(agent, NODE_CASES)
}

pub fn health_follows_the_speaker_and_the_cloud(agent: &Agent) -> Result<()> {
    run_cases(agent, SPEAKER_CASES.iter().chain(CLOUD_CASES))
}

fn run_cases<'a>(agent: &Agent, cases: impl IntoIterator<Item = &'a Case>) -> Result<()> {
    let (lab, agent) = (&Lab::with_nodes(1)?, &agent.set("frr_reconcile_interval", "1"));
    let (node, public) = (&lab.nodes[0], public_network(lab)?);
    // A second link to the leaf, without a BGP session.
    lab.leaf.cable("spare", node, "eth1")?;
    lab.leaf.ip("address add 198.19.239.1/30 dev spare")?;
    node.ip("link set eth1 up\naddress add 198.19.239.2/30 dev eth1")?;
    node.start_agent(agent)?;
    public.vm("web", &WEB, node)?;
    let private = lab.cloud.tenant_network("private", &["10.0.0.0/24"])?;
    let gateway = lab.cloud.router("router", &[&private])?.gateway(&public, &[GATEWAY], &[node])?;
    let private_vm = private.vm("private", &["10.0.0.11"], node)?;
    gateway.floating_ip(FLOATING_IP, &private_vm.port, Mode::Centralized)?;
    let site = Site { lab, node, agent, private_vm };
    site.expect_healthy(WEB[0])?;
    cases.into_iter().try_for_each(|case| site.run_case(case).context(case.name))
}

impl Site<'_> {
    fn run_case(&self, case: &Case) -> Result<()> {
        let withdrawals = self.lab.leaf.record_withdrawals()?;
        self.run_action(&case.inject)?;
        let address = wait_until(|| self.find_lost_address(case.addresses))?;
        wait_until_with_timeout(MAX_LAG, || self.check_diagnosis(case, address))?;
        if case.impact != Partial {
            self.get_operator().expect_page("/readyz", 503, &[])?;
        }
        if case.impact == Outage {
            self.node.expect_status("/demoted", true)?;
            ensure!(withdrawals.seen()?.is_empty(), "withdrawn: {:?}", withdrawals.seen()?);
        }
        self.run_action(&case.repair)?;
        self.expect_healthy(address).context("after the repair")
    }

    fn run_action(&self, action: &Action) -> Result<()> {
        match action {
            Shell(script) => self.node.sh(script).map(drop),
            Frr(lines) => self.node.frr.vtysh(&format!("configure\n{lines}")).map(drop),
            Reload(options) => self.node.reload_agent(
                &options
                    .iter()
                    .fold(self.agent.clone(), |agent, (key, value)| agent.set(key, value)),
            ),
            Call(function) => function(self),
        }
    }

    fn find_lost_address(&self, addresses: &[&'static str]) -> Result<&'static str> {
        let replies = in_parallel(addresses, |it| Ok((*it, self.lab.client.ping(it).is_ok())))?;
        match replies.into_iter().find(|(_, has_replied)| !has_replied) {
            Some((address, _)) => Ok(address),
            None => bail!("all of {addresses:?} still answer"),
        }
    }

    fn check_diagnosis(&self, case: &Case, address: &str) -> Result<()> {
        let run = |args: &[&str]| self.node.command(self.agent, args);
        let code = format!("\"{}\"", case.code);
        run(&["status", "--json"])?.expect(3, &[&code, case.cause])?;
        run(&["explain", address])?.expect(3, &[case.cause])?;
        let (_, metrics) = self.get_operator().get("/metrics")?;
        let sample = format!("\novn_bgp_agent_problems{{code={code}}} ");
        ensure!(metrics.contains(&sample), "no {sample:?} in:\n{metrics}");
        Ok(())
    }

    fn expect_healthy(&self, address: &str) -> Result<()> {
        self.lab.client.expect_pings(&ALL)?;
        wait_until_with_timeout(MAX_LAG, || {
            self.node.command(self.agent, &["status"])?.expect(0, &["state ready"])?;
            self.node.command(self.agent, &["explain", address])?.expect(0, &[])?;
            let (_, metrics) = self.get_operator().get("/metrics")?;
            ensure!(!metrics.contains("\novn_bgp_agent_problems{"), "{metrics}");
            Ok(())
        })?;
        self.node.expect_status("/demoted", false)
    }

    fn get_operator(&self) -> Operator<'_> {
        Operator { node: self.node, agent: self.agent }
    }
}

/// With the controller stopped, the rows stay as they are while the node's identity changes.
pub fn check_fails_on_a_node_that_does_not_find_its_rows(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    public_network(&lab)?.vm("web", &WEB, node)?.port.expect_up()?;
    let operator = Operator { node, agent };
    operator.expect(&["check"], 0, &[])?;
    node.command(&agent.set("allowed_prefixes", "203.0.114.0/24"), &["check"])?
        .expect(3, &["announces nothing", "allowed_prefixes"])?;
    node.controller.kill()?;
    let (key, wrong, right, cause) = match agent.driver {
        Driver::Northbound => ("hostname", "cmp1", &node.hostname, "cmp1.example.org"),
        _ => ("system-id", "unknown", &node.chassis, "has no chassis \"unknown\""),
    };
    node.sh(&format!("ovs-vsctl set Open_vSwitch . external_ids:{key}={wrong}"))?;
    operator.expect(&["check"], 3, &[cause])?;
    node.start_agent(agent)?;
    operator.expect(&["status"], 3, &[cause])?;
    node.sh(&format!(
        "ovs-vsctl set Open_vSwitch . external_ids:{key}={right} \
         -- remove Open_vSwitch . external_ids ovn-bridge-mappings"
    ))?;
    operator.expect(&["check"], 3, &["announces nothing", "physnet1"]).map(drop)
}

pub fn an_aggregate_and_a_filter_for_one_peer_are_no_problem(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let node = &lab.nodes[0];
    node.start_agent(agent)?;
    public_network(&lab)?.vm("web", &WEB, node)?;
    lab.leaf.cable("spare", node, "eth1")?;
    lab.leaf.ip("address add 198.19.250.1/30 dev spare")?;
    node.ip("link set eth1 up\naddress add 198.19.250.2/30 dev eth1")?;
    node.frr.vtysh(
        "configure\nrouter bgp 64999\nneighbor 198.19.250.1 remote-as external
        address-family ipv4 unicast\nneighbor 198.19.250.1 route-map nothing in
        neighbor 198.19.250.1 route-map nothing out",
    )?;
    let operator = Operator { node, agent };
    node.expect_status("/peers/1/state", "Established")?;
    lab.client.expect_pings(&WEB)?;
    operator.expect(&["status"], 0, &["state ready"])?;

    node.frr.vtysh("configure\nrouter bgp 64999\naddress-family ipv4 unicast\naggregate-address 203.0.113.0/24 summary-only")?;
    lab.leaf.expect_routes(&[(node, &["203.0.113.0/24", WEB[1]])])?;
    lab.client.expect_pings(&WEB)?;
    operator.expect(&["status"], 0, &["state ready"])?;
    operator.expect(&["explain", WEB[0]], 0, &["203.0.113.0/24"])?;
    operator.expect(&["check"], 0, &["the blackhole route of the aggregate 203.0.113.0/24"])?;
    operator.expect_metrics(&["prefixes{state=\"announced\"} 2"])?;

    node.frr
        .vtysh(&format!("configure\n{}", lab::manual::example(INSTALL, "Keep the aggregate")?))?;
    wait_until(|| {
        let findings = node.command(agent, &["check"])?.expect(0, &[])?.stdout;
        ensure!(!findings.contains("blackhole"), "{findings}");
        Ok(())
    })?;
    lab.leaf.expect_routes(&[(node, &["203.0.113.0/24", WEB[1]])])?;
    lab.client.expect_pings(&WEB)
}

pub fn a_node_without_ipv6_is_ready(agent: &Agent) -> Result<()> {
    let lab = Lab::with_nodes(1)?;
    let (node, public) = (&lab.nodes[0], public_network(&lab)?);
    node.sh("sysctl -w net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1")?;
    node.start_agent(agent)?;
    public.vm("web", V4, node)?;
    lab.client.expect_pings(V4)?;
    let operator = Operator { node, agent };
    operator.expect(&["status"], 0, &["state ready"])?;
    operator.expect(&["check"], 0, &[])?;

    public.vm("other", V6, node)?;
    node.expect_problem("ipv6_disabled", "")?;
    lab.leaf.expect_routes(&[(node, V4)])
}
