//! Placeholders for what a dry run cannot observe: a whole node, or what others do after our changes.
//!
//! Ports get the next free number, and MACs and addresses are all zeros.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use model::{
    net::{Address, LinkName, Mac},
    settings::Settings,
};

use crate::{
    desired::BlockReason,
    diff::DiffOutcome,
    local_ovn::LocalOvn,
    object::{Change, Key, Link, LinkKind, Object, RowKind},
    observed::Observed,
    vswitch::Vswitch,
};

const MAC: Option<Mac> = Some(Mac([0; 6]));

/// A node with these `ovn-bridge-mappings`, on which an operator has set up all that `settings`
/// need and no agent has run.
pub fn node(settings: &Settings, mappings: &str) -> (Vswitch, Observed) {
    let (mut vswitch, mut observed) = (Vswitch::default(), Observed::default());
    vswitch.mappings = vswitch.simulate_mappings(mappings);
    if settings.method.uses_local_ovn() {
        add_local_ovn(settings, &mut vswitch, &mut observed);
    }
    for &name in vswitch.bridges.keys() {
        observed.insert(Link { mac: MAC, ..Link::new(name, LinkKind::Other) }.into());
    }
    observed.set_flows(vswitch.bridges.keys().map(|name| (*name, Vec::new())).collect());
    let tunnel_source = IpAddr::from(Ipv4Addr::UNSPECIFIED).into();
    let link = settings.evpn.nic.or("lo".parse().ok());
    observed.extend(link.map(|link| Address::new(link, tunnel_source)));
    (vswitch, observed)
}

/// Each NIC gets a bridge, and the peers of each family are dealt out to those in turn.
fn add_local_ovn(settings: &Settings, vswitch: &mut Vswitch, observed: &mut Observed) {
    let local = &settings.local_ovn;
    let internal = vswitch.mappings.iter().map(|it| format!("local{}:{}", it.index, it.bridge));
    let external =
        (1..=local.external_nics.len()).map(|number| format!("up{number}:br-up{number}"));
    let text = internal.chain(external).collect::<Vec<_>>().join(",");
    let mappings = vswitch.simulate_mappings(&text);
    let uplinks: Vec<_> =
        mappings.iter().skip(vswitch.mappings.len()).map(|it| it.bridge).collect();
    for (&bridge, nic) in uplinks.iter().zip(&local.external_nics) {
        plug(vswitch, bridge, nic.to_string());
    }
    for ipv4 in [true, false] {
        let peers = local.peer_ips.iter().filter(|peer| peer.is_ipv4() == ipv4);
        for (&peer, &link) in peers.zip(uplinks.iter().cycle()) {
            let cidr = match peer {
                IpAddr::V4(peer) => IpNet::new_assert(IpAddr::V4((peer.to_bits() ^ 1).into()), 31),
                IpAddr::V6(peer) => IpNet::new_assert(IpAddr::V6((peer.to_bits() ^ 1).into()), 127),
            };
            observed.insert(Address::new(link, cidr).into());
        }
    }
    vswitch.other_mappings.insert(local.chassis.clone(), mappings);
    observed.set_rows(LocalOvn::Current, Vec::new());
}

/// Does what the kernel, Open vSwitch and the node's own OVN do after `changes`. Returns whether
/// that gives the next reconcile a port that this one waited for.
pub fn apply_side_effects(
    changes: &[Change],
    outcome: &DiffOutcome,
    vswitch: &mut Vswitch,
    observed: &mut Observed,
) -> bool {
    let added = changes.iter().filter(|it| matches!(it, Change::Add(_))).map(Change::object);
    let mut awaited = false;
    for block_reason in &outcome.block_reasons {
        let (bridge, cause, name) = match &**block_reason {
            BlockReason::NoPort { bridge, port } => (bridge, Key::Port(*port), port.to_string()),
            BlockReason::NoPatchPort { bridge, localnet } => (
                bridge,
                Key::Row(RowKind::SwitchPort, localnet),
                vswitch.get_patch_port_name(localnet),
            ),
            _ => continue,
        };
        if added.clone().any(|object| object.key() == cause) {
            plug(vswitch, *bridge, name);
            awaited = true;
        }
    }
    for object in added {
        let link = match object {
            Object::Port(port) if port.internal => Link::new(port.name, LinkKind::Other),
            Object::Link(link) => *link,
            _ => continue,
        };
        let made = match observed.take(Key::Link(link.name), |_| true) {
            Some(Object::Link(held)) => held,
            _ => link,
        };
        observed.insert(Link { mac: made.mac.or(MAC), ..made }.into());
    }
    awaited
}

/// Does what OpenStack's ovn-controller does for a provider network that is in use.
pub fn patch(vswitch: &mut Vswitch, bridge: LinkName, localnet: &str) {
    plug(vswitch, bridge, vswitch.get_patch_port_name(localnet));
}

fn plug(vswitch: &mut Vswitch, bridge: LinkName, interface: String) {
    let ofports = &mut vswitch.bridges.entry(bridge).or_default().ofports;
    let next = ofports.values().max().map_or(1, |last| last.saturating_add(1));
    ofports.entry(interface).or_insert(next);
}
