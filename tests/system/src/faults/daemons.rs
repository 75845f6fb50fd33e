//! What happens to Open vSwitch, FRR and the agent.

use anyhow::{Context, Result, ensure};
use lab::{Agent, Node, wait_until};

use super::{Fault, NodeObjects};

const BRIDGE: &str = NodeObjects::BRIDGE;
pub const OTHER_MAC: &str = "02:00:00:00:ee:ee";

pub fn vswitch_damage(node: &Node) -> Result<Vec<Fault>> {
    let (patch, start) = (patch_port(node)?, |node: &Node| node.vswitchd.start());
    let ofport = format!("$(ovs-vsctl get Interface {patch} ofport)");
    let exit = |node: &Node| {
        node.run(&["ovs-appctl", "exit", "--cleanup"])?;
        node.vswitchd.wait().map(drop)
    };
    Ok(vec![
        Fault::script(
            "our flows are deleted",
            format!("ovs-ofctl del-flows {BRIDGE} cookie=999/-1"),
        ),
        Fault::script(
            "our flows get other actions",
            format!("ovs-ofctl mod-flows {BRIDGE} cookie=999/-1,actions=drop"),
        ),
        // From 1 to 10, so that one number starts with the other.
        Fault::script(
            "the patch port is renumbered",
            format!("ovs-vsctl set Interface {patch} ofport_request=$(({ofport} + 9))"),
        ),
        Fault::outage("ovs-vswitchd is killed", |node| node.vswitchd.kill().map(drop), start)
            .sweeping(),
        Fault::outage("ovs-vswitchd makes its links anew", exit, start)
            .withdrawing(true)
            .sweeping(),
    ])
}

/// The first that was made, of those with flows if any has some.
pub fn patch_port(node: &Node) -> Result<String> {
    let query = "ovs-vsctl --bare --format=csv --columns=ofport,name find Interface type=patch";
    let ports = node.sh(query)?;
    let ports = ports.lines().filter_map(|line| line.split_once(','));
    let provider = ports.filter(|(_, name)| name.starts_with("patch-provnet-"));
    let flows = node.sh(&format!("ovs-ofctl --no-names dump-flows {BRIDGE}"))?;
    let lacks_flows = |ofport| !flows.contains(&format!("in_port={ofport} "));
    let first = provider.min_by_key(|&(ofport, _)| (lacks_flows(ofport), ofport));
    Ok(first.context("there is no patch port")?.1.to_owned())
}

pub fn vswitch_database_restart() -> Fault {
    Fault::outage(
        "Open vSwitch's database restarts",
        |node| node.ovs.server.kill().map(drop),
        |node| node.ovs.server.start(),
    )
}

pub fn bridge_mac(node: &Node) -> Result<String> {
    Ok(node.read(&format!("/sys/class/net/{BRIDGE}/address"))?.trim().to_owned())
}

/// The kernel drops a link's neighbours when its address changes.
pub fn other_mac(node: &Node) -> Result<Fault> {
    let set = |mac: &str| format!("ovs-vsctl set Bridge {BRIDGE} other_config:hwaddr={mac}");
    let fault = Fault::script("the bridge's MAC changes", set(OTHER_MAC));
    Ok(fault.undone_by(set(&bridge_mac(node)?)).sweeping())
}

pub fn other_mappings() -> Fault {
    let set = |physnet: &str| set_id("ovn-bridge-mappings", &format!("{physnet}:{BRIDGE}"));
    let fault = Fault::script("the mappings name another network", set("elsewhere"));
    fault.undone_by(set("physnet1")).withdrawing(true)
}

pub fn other_identity(key: &str, value: &str) -> Fault {
    let fault = Fault::script(format!("the chassis gets another {key}"), set_id(key, "stranger"));
    fault.undone_by(set_id(key, value)).withdrawing(true)
}

fn set_id(key: &str, value: &str) -> String {
    format!("ovs-vsctl --no-wait set Open_vSwitch . external_ids:{key}={value}")
}

pub fn frr_restarts() -> Vec<Fault> {
    let start = |node: &Node| node.frr.start();
    let faults = [
        Fault::outage("FRR restarts", |node| node.frr.stop(), start),
        Fault::outage("bgpd is killed", |node| node.frr.bgpd.kill().map(drop), start),
    ];
    faults.map(|fault| fault.withdrawing(true)).into()
}

/// A reload removes what frr.conf lacks, which is all of ours.
pub fn frr_reloads(node_objects: &NodeObjects) -> Vec<Fault> {
    let removal = |path: Vec<&str>| {
        let [instance, family, line] = path[..] else { return None };
        let script = format!("vtysh -c configure -c '{instance}' -c '{family}' -c 'no {line}'");
        let fault = Fault::script(format!("a reload removes `{line}` from {family}"), script);
        Some(fault.withdrawing(true))
    };
    node_objects.frr_lines().filter_map(removal).collect()
}

pub fn list_maintenance_events() -> Vec<Fault> {
    let run = |node: &Node, args: &[&str]| {
        wait_until(|| {
            let output = node.command(&Agent::ours(), args)?;
            ensure!([0, 3].contains(&output.code), "{output:?}");
            Ok(())
        })
    };
    vec![
        Fault::outage("FRR is reloaded", |node| node.frr.reload(), |_| Ok(())).withdrawing(true),
        Fault::outage("the node is frozen", Node::freeze, Node::thaw).withdrawing(true),
        Fault::outage(
            "the node is drained",
            move |node| run(node, &["drain", "--timeout", "0"]),
            move |node| run(node, &["undrain"]),
        ),
    ]
}

pub fn agent_killed() -> Fault {
    Fault::outage(
        "the agent is killed",
        |node| node.agent.kill().map(drop),
        |node| node.agent.start(),
    )
}
