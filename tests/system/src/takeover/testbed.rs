//! One node with one of everything, on which the agents take turns.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use lab::cloud::{Mode, Segment};
use lab::{Agent, Driver, Lab, Node, NodeState, wait_until};

use crate::fixture::{WEB, public_network};

const TAGGED: [&str; 2] = ["198.51.100.10", "2001:db8:2::10"];
pub const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];
const TENANT: [&str; 2] = ["10.0.0.11", "fd00:1::11"];
const DISTRIBUTED: &str = "203.0.113.20";
const CENTRALIZED: &str = "203.0.113.21";
const BALANCER: &str = "203.0.113.60";
const GUEST_FILTER: &str = "flow br-ex cookie=0x3e5";
const OTHER_TENANT: &str = "10.0.0.12";

pub struct Testbed {
    pub lab: Lab,
    bare: NodeState,
}

impl Testbed {
    /// An address for each way in that both agents provide with this driver.
    pub fn announced_by_both(driver: Driver) -> Vec<&'static str> {
        let mut addresses = vec![WEB[0], TAGGED[0], GATEWAY[1], DISTRIBUTED];
        if driver == Driver::Southbound {
            addresses.extend(TENANT);
        }
        addresses
    }

    pub fn new() -> Result<Self> {
        let lab = Lab::with_nodes(1)?;
        let (cloud, node, public) = (&lab.cloud, &lab.nodes[0], public_network(&lab)?);
        let subnets = ["198.51.100.0/24", "2001:db8:2::/64"];
        let vlan = cloud.provider_network("vlan", &[Segment::Vlan("physnet1", 100)], &subnets)?;
        let private = cloud.tenant_network("private", &["10.0.0.0/24", "fd00:1::/64"])?;
        let router = cloud.router("router", &[&private])?;
        let gateway = router.gateway(&public, &GATEWAY, &[node])?;
        let vms = [
            private.vm("a", &TENANT, node)?,
            private.vm("b", &[OTHER_TENANT], node)?,
            public.vm("web", &WEB, node)?,
            vlan.vm("tagged", &TAGGED, node)?,
        ];
        let floating = [(DISTRIBUTED, Mode::Distributed), (CENTRALIZED, Mode::Centralized)];
        for (vm, (address, mode)) in vms.iter().zip(floating) {
            gateway.floating_ip(address, &vm.port, mode)?;
        }
        router.load_balancer(&public, BALANCER, 80, &vms[0].port)?;
        vms.iter().try_for_each(|vm| vm.port.expect_up())?;
        gateway.expect_on(node)?;
        lab.leaf.sh("ovn-nbctl --wait=hv sync")?;
        Ok(Self { bare: node.state()?, lab })
    }

    pub fn node(&self) -> &Node {
        &self.lab.nodes[0]
    }

    /// Puts our agent in charge, and waits for its first reconcile.
    pub fn start_ours(&self, agent: &Agent) -> Result<()> {
        self.run(&agent.set("reconcile_interval", "999999"), "in step with OVN", 1)
    }

    pub fn expect_all_announced(&self) -> Result<()> {
        let rest = [OTHER_TENANT, DISTRIBUTED, CENTRALIZED, BALANCER];
        let all = [&WEB[..], &TAGGED, &GATEWAY, &TENANT, &rest].concat();
        self.lab.leaf.expect_routes(&[(self.node(), &all)])
    }

    /// Puts the Python agent in charge for two whole syncs, stops it, and returns what is made.
    pub fn run_python(&self, driver: Driver) -> Result<NodeState> {
        let agent = Agent::python().driver(driver).set("reconcile_interval", "1");
        self.run(&agent, "Running reconciliation loop to ensure routes", 3)?;
        self.node().agent.stop()?;
        // With that driver every sync ends in an exception, once its routes are made.
        let failed = self.node().agent.log()?.contains("Unexpected exception");
        ensure!(!failed || driver == Driver::StretchedL2, "a sync of the Python agent failed");
        self.made()
    }

    /// Waits until what is made differs from `before` by exactly these lines.
    pub fn expect_changes(
        &self,
        before: &NodeState,
        lines: impl IntoIterator<Item = impl ToString>,
    ) -> Result<()> {
        let expected: BTreeSet<_> = lines.into_iter().map(|line| line.to_string()).collect();
        wait_until(|| {
            let found = BTreeSet::from_iter(self.made()?.changes_since(before));
            let unexpected = Vec::from_iter(found.difference(&expected));
            let missing = Vec::from_iter(expected.difference(&found));
            ensure!(found == expected, "unexpected: {unexpected:#?}\nmissing: {missing:#?}");
            Ok(())
        })
    }

    /// Starts the agent, and waits until it has logged the text so many times.
    fn run(&self, agent: &Agent, text: &str, times: usize) -> Result<()> {
        let process = &self.node().agent;
        let before = process.log().unwrap_or_default().matches(text).count();
        self.node().start_agent(&agent.set("expose_tenant_networks", "true"))?;
        wait_until(|| {
            ensure!(
                process.log()?.matches(text).count() >= before + times,
                "no {text:?} in the log"
            );
            Ok(())
        })
    }

    /// What the agents have done to the node.
    pub fn made(&self) -> Result<NodeState> {
        let changes = self.node().state()?.changes_since(&self.bare);
        // Link-local addresses are the kernel's, and FRR copies each announcement to a route.
        // Router advertisements depend on what a driver can see, and have their own test, as
        // does the precedence map.
        let ignored = [
            " inet6 fe80:",
            " proto bgp ",
            " frr interface br-ex",
            " frr route-map ovn-bgp-agent-precedence ",
        ];
        let agents = |line: &&String| !ignored.iter().any(|it| line.contains(it));
        let plain = |line: &String| match line.strip_prefix("+ ") {
            // The Python agent picks a table's number at random.
            Some(added) if added.starts_with("table ") => added.replace(char::is_numeric, ""),
            // One line stands for all flows of the guest filter.
            Some(added) if added.starts_with(GUEST_FILTER) => GUEST_FILTER.to_owned(),
            Some(added) => added.to_owned(),
            None => line.clone(),
        };
        Ok(NodeState { lines: changes.iter().filter(agents).map(plain).collect() })
    }
}
