//! What the agent removes from a node, and what it leaves alone.

use anyhow::{Context, Result, ensure};
use lab::{Agent, Node, wait_until};

use crate::fixture::OnePort;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(leftovers_are_removed_and_foreign_objects_stay),
    once!(an_address_takes_its_programming_with_it),
];

/// `$T` is the bridge's table. Each is as near to an owned object as it can be.
pub const FOREIGN: &str = "
    ip address add 192.0.2.200/32 dev br-ex
    ip address add 192.0.2.201/29 dev bgp-nic
    ip link add mine type dummy
    ip address add 192.0.2.210/32 dev mine
    ip link add link br-ex name br-ex.300 type vlan id 300
    ip rule add priority 31000 to 192.0.2.220 lookup $T
    ip rule add priority 32000 from 192.0.2.221 to 192.0.2.222 lookup $T
    ip rule add priority 32000 to 192.0.2.223 lookup 251
    ip -6 rule add priority 32000 iif mine to 2001:db8:9::1 lookup $T
    ip route add 192.0.2.230 dev br-ex table $T protocol static
    ip route add 192.0.2.231 dev bgp-nic table 10 protocol static
    ip route add 192.0.2.232 dev br-ex table 251
    ip neighbour add 192.0.2.240 lladdr 02:00:00:00:99:01 dev br-ex nud permanent
    ip neighbour add proxy 2001:db8:9::2 dev br-ex
    ovs-ofctl add-flow br-ex cookie=1000,priority=900,ip,in_port=LOCAL,actions=NORMAL";

pub const LEFTOVERS: &str = "
    ip address add 203.0.113.99/32 dev bgp-nic
    ip address add 2001:db8:1::99/128 dev bgp-nic
    ip address add 169.254.7.7/32 dev br-ex
    ip link add link br-ex name br-ex.200 up type vlan id 200
    ip address add fd53:d91e:400:7f17::1:c8/128 dev br-ex.200
    ip rule add priority 32000 to 203.0.113.99 lookup $T
    ip rule add priority 32000 to 10.9.0.1/24 lookup $T
    ip -6 rule add priority 32000 to 2001:db8:1::99 lookup $T
    ip route add 203.0.113.99 dev br-ex table $T
    ip route add 10.9.0.0/24 via 203.0.113.99 dev br-ex table $T
    ip route add 2001:db8:1::99 dev br-ex table $T
    ip route add 10.9.0.0/24 dev bgp-nic table 10
    ip neighbour add 203.0.113.99 lladdr fa:16:3e:00:99:99 dev br-ex nud permanent
    ovs-ofctl add-flow br-ex cookie=999,priority=900,ip,in_port=77,actions=NORMAL
    ovs-ofctl add-flow br-ex cookie=999,priority=5,ipv6,actions=NORMAL";

pub fn plant(node: &Node, script: &str) -> Result<()> {
    let tables = node.read("/etc/iproute2/rt_tables")?;
    let table =
        tables.lines().find_map(|line| line.strip_suffix("br-ex")).context("br-ex has no table")?;
    node.sh(&format!("T={table}{script}"))?;
    Ok(())
}

fn leftovers_are_removed_and_foreign_objects_stay(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    node.agent.stop()?;
    plant(node, FOREIGN)?;
    let expected = node.state()?.without_guest_filter();
    plant(node, LEFTOVERS)?;
    let planted = node.state()?.without_guest_filter().changes_since(&expected);
    ensure!(
        planted.len() >= LEFTOVERS.trim().lines().count(),
        "the snapshot shows only {planted:#?}"
    );

    node.agent.start()?;
    wait_until(|| node.state()?.without_guest_filter().ensure_same_as(&expected))?;
    node.agent.pid()?;
    Ok(())
}

fn an_address_takes_its_programming_with_it(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(agent)?;
    let node = &one.lab.nodes[0];
    let before = node.state()?;
    for kind in ["address bgp-nic", "rule 32000", "route", "neighbour"] {
        let programmed = before.matching("203.0.113.10").iter().any(|line| line.starts_with(kind));
        ensure!(programmed, "no {kind} for the port in {:#?}", before.lines);
    }

    one.port.delete()?;
    wait_until(|| {
        let state = node.state()?;
        let left = [state.matching("203.0.113."), state.matching("2001:db8:1::")].concat();
        ensure!(left.is_empty(), "left behind: {left:#?}");
        Ok(())
    })
}
