//! The checks of ovs-vswitchd, ovn-controller and the provider bridges.

use std::{fs::File, io::ErrorKind};

use dataplane::FlowCounter;
use model::{evpn::Domain, problem::Problem};
use rustix::process::{FlockType, fcntl_getlk};

use crate::health::{
    fault::{Fault, Severity},
    view::{NodeView, Target},
};

const CONTROLLER_PID_FILE: &str = "/run/ovn/ovn-controller.pid";

pub fn check_switch(view: &NodeView, flow_counter: &mut FlowCounter) -> Vec<Fault> {
    if view.targets.is_empty() {
        return Vec::new();
    }
    let mut faults = Vec::from_iter(check_integration_bridge(view, flow_counter));
    faults.extend(is_controller_dead().then(|| {
        let problem = Problem::new(
            "ovn_controller_down",
            "ovn-controller is not running, so no new or moved port gets flows",
        );
        Fault::new("switch", Severity::Failing, problem.with_remedy("start it"))
    }));
    // Without a flow that names an address, all targets on a link and of a family fare alike.
    if view.samples.iter().any(|&index| check_flows(view, &view.targets[index]).is_some())
        || has_conditional_drop(view)
    {
        let failures = Vec::from_iter(
            view.targets
                .iter()
                .filter_map(|it| Some((it.announcement, ("switch", check_flows(view, it)?)))),
        );
        faults.extend(view.group_failures(
            failures.iter().map(|(announcement, problem)| (*announcement, problem)),
        ));
    }
    faults.extend(check_mtus(view).map(|it| Fault::new("switch", Severity::Failing, it)));
    faults
}

fn check_integration_bridge(view: &NodeView, flow_counter: &mut FlowCounter) -> Option<Fault> {
    let name = view.vswitch.get_integration_bridge();
    let bridge = name.parse().ok().and_then(|it| Some((it, view.vswitch.protocols(it)?)));
    let count = bridge
        .map_or(Ok(Some(0)), |(bridge, protocols)| flow_counter.count_flows(bridge, protocols));
    let problem = match count {
        Ok(Some(0)) => {
            Problem::new("ovn_flows_missing", format!("{name} has no flows from ovn-controller"))
                .with_remedy(
                    "start ovn-controller, and see that it reaches the Southbound database",
                )
        }
        Ok(_) => return None,
        // This says nothing about the packets.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let problem = Problem::new(
                "ovn_flows_unknown",
                format!("the flows of {name} cannot be counted: {error}"),
            );
            return Some(Fault::new("switch", Severity::Failing, problem));
        }
        Err(error) => Problem::new(
            "vswitch_unreachable",
            format!("ovs-vswitchd does not answer for {name}: {error}"),
        )
        .with_remedy("start or restart it"),
    };
    let announcements = view.targets.iter().map(|it| it.announcement);
    Some(Fault::new("switch", Severity::Outage, problem).affecting(announcements))
}

/// Open vSwitch's daemons lock their pid files, which also shows from another process namespace.
/// Without the file, nothing is known.
fn is_controller_dead() -> bool {
    File::open(CONTROLLER_PID_FILE)
        .is_ok_and(|file| matches!(fcntl_getlk(&file, &FlockType::WriteLock.into()), Ok(None)))
}

fn has_conditional_drop(view: &NodeView) -> bool {
    view.bridges
        .values()
        .flat_map(|it| it.flows.iter().flatten())
        .any(|it| it.is_drop() && it.priority > 0)
}

/// Follows a packet for `target` through the operator's flows, and its reply.
fn check_flows(view: &NodeView, target: &Target) -> Option<Problem> {
    // The priority of the agent's flows for replies.
    const REPLY_PRIORITY: u16 = 900;
    let (bridge, guest) = (target.bridge, target.announcement.prefix.addr());
    let (flows, client) = (
        view.bridges.get(&bridge)?.flows.as_ref()?,
        view.list_client_addresses(target.get_family())[0],
    );
    let in_port = if target.announcement.domain == Domain::Underlay
        && view.settings.method.uses_bridge_tables()
    {
        "LOCAL"
    } else {
        ""
    };
    // A flow that cannot be evaluated may forward the packet.
    let find_flow = |in_port: &str, source, destination| {
        flows.iter().find(|flow| {
            flow.matches_packet(in_port, source, destination).unwrap_or_else(|| !flow.is_drop())
        })
    };
    let Some(inbound) = find_flow(in_port, client, guest) else {
        let problem = Problem::new("bridge_not_forwarding", format!("{bridge} has no NORMAL flow"));
        return Some(
            problem.with_remedy(format!(
                "run `ovs-ofctl add-flow {bridge} priority=0,actions=NORMAL`"
            )),
        );
    };
    let reply = target
        .patch_ofport
        .and_then(|it| find_flow(&it.to_string(), guest, client))
        .filter(|it| it.priority > REPLY_PRIORITY);
    let drop = [inbound].into_iter().chain(reply).find(|flow| flow.is_drop())?;
    Some(
        Problem::new("bridge_drops_packets", format!("the {drop} drops its packets"))
            .with_remedy("remove that flow"),
    )
}

/// Open vSwitch drops a frame that exceeds the MTU of the bridge's own link, and sends no ICMP.
fn check_mtus(view: &NodeView) -> impl Iterator<Item = Problem> {
    let providers = view
        .exposures
        .iter()
        .flat_map(|it| &it.providers)
        .filter(|_| view.settings.method.uses_bridge_tables());
    providers.filter(|it| it.in_use && it.domain == Domain::Underlay).filter_map(|provider| {
        let (bridge, mtu, network) = (provider.bridge, provider.attributes.mtu?, provider.attributes.name.as_ref().unwrap_or(&provider.network));
        let bridge_mtu = view.bridges.get(&bridge)?.mtu.filter(|it| *it < mtu)?;
        let message = format!("network {network:?} has MTU {mtu} and {bridge} has {bridge_mtu}, so large packets are dropped");
        Some(Problem::new("mtu_too_small", message).with_remedy(format!("run `ovs-vsctl set Interface {bridge} mtu_request={mtu}`")))
    })
}
