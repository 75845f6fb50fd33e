//! The router's side towards the fabric. On each external bridge it has the kernel's MAC and address.

use std::net::IpAddr;

use ipnet::IpNet;
use model::{
    chassis::Mapping,
    net::{Family, LinkName, Mac},
};

use super::rows::{self, RouterPortSpec};
use crate::local_ovn::localnet_of;
use crate::{
    desired::{BlockReason, Desired, GroupId},
    method::PlanContext,
    object::{Endpoint, FdbEntry, Flow, Key, Object, RowKind},
};

struct Uplink {
    bridge: LinkName,
    /// The numbers of its NIC and of the router's patch port. `None` while the latter is missing.
    ports: Option<(u16, Endpoint)>,
    programmed: GroupId,
}

struct UplinkPeer {
    address: IpAddr,
    port: String,
    session: String,
    /// Whether its bridge has a NIC. If not, the fabric sends us nothing there either.
    connected: bool,
}

pub struct Uplinks<'a> {
    context: PlanContext<'a>,
    router: GroupId,
    /// Those with a NIC.
    uplinks: Vec<Uplink>,
    peers: Vec<UplinkPeer>,
}

impl<'a> Uplinks<'a> {
    pub fn add_objects(
        desired: &mut Desired,
        external: &[&Mapping],
        router: GroupId,
        context: PlanContext<'a>,
    ) -> Self {
        let (mut this, settings) = (
            Self { context, router, uplinks: Vec::new(), peers: Vec::new() },
            &context.settings.local_ovn,
        );
        if external.is_empty() {
            desired.blocked(BlockReason::NoExternalBridge(settings.chassis.as_str().into()));
        }
        for mapping in external {
            let mac = context.observed.link(mapping.bridge).and_then(|link| link.mac);
            match mac {
                Some(mac) => this.add(desired, mapping, mac),
                None => _ = desired.blocked(BlockReason::NoBridgeLink(mapping.bridge)),
            }
        }
        for stray in
            settings.peer_ips.iter().filter(|peer| this.peers.iter().all(|it| it.address != **peer))
        {
            desired.blocked(BlockReason::PeerOffLink(*stray));
        }
        this
    }

    fn add(&mut self, desired: &mut Desired, mapping: &Mapping, mac: Mac) {
        let (context, bridge, name) = (self.context, mapping.bridge, &mapping.physnet);
        let settings = &context.settings.local_ovn;
        let subnet_of = |peer: &IpAddr| {
            let own = context.observed.iter().filter_map(|object| match object {
                Object::Address(address) if address.link == bridge => Some(address.cidr),
                _ => None,
            });
            Some((*peer, own.filter(|cidr| cidr.contains(peer)).min()?))
        };
        let (peers, networks): (Vec<_>, Vec<_>) =
            settings.peer_ips.iter().filter_map(subnet_of).unzip();
        if peers.is_empty() {
            desired.blocked(BlockReason::NoPeerOn(bridge));
            return;
        }

        let router_port = RouterPortSpec {
            name,
            switch: name,
            physnet: name,
            vlan: None,
            mac,
            networks: &networks,
            proxied: &[],
        };
        let rows = desired.group(&[self.router]);
        router_port.rows(&settings.chassis).into_iter().for_each(|row| desired.add(rows, row));
        let nic = settings
            .external_nics
            .iter()
            .find_map(|nic| context.vswitch.ofport(bridge, nic.as_str()));
        for &address in &peers {
            let (row, session) = rows::session(&router_port.port(), address);
            let anywhere = Family::of(address).default_prefix();
            desired.add(rows, row);
            desired.add(rows, rows::route(anywhere, address, &router_port.port(), Some(&session)));
            self.peers.push(UplinkPeer {
                address,
                port: router_port.port(),
                session,
                connected: nic.is_some(),
            });
        }
        let Some(nic) = nic else {
            desired.blocked(BlockReason::NoExternalNic(bridge));
            return;
        };

        let (patch, waiting) = patched(desired, bridge, name, context);
        // The bridge would learn the shared MAC from the router's frames, and cut the kernel off.
        let pinned = desired.add_group_with(FdbEntry { link: bridge, mac }, &[]);
        let programmed = desired.group(&[rows, pinned, waiting]);
        let flows = patch.iter().flat_map(|patch| {
            peers.iter().flat_map(|peer| Flow::from_peer(bridge, nic, *peer, *patch))
        });
        flows.for_each(|flow| desired.add(programmed, flow));
        self.uplinks.push(Uplink {
            bridge,
            ports: patch.map(|ofport| (nic, Endpoint { ofport, mac })),
            programmed,
        });
    }

    /// Has every uplink hand traffic for `prefix` to the router.
    pub fn admit(&self, desired: &mut Desired, prefix: IpNet) -> GroupId {
        let group =
            desired.group(&self.uplinks.iter().map(|uplink| uplink.programmed).collect::<Vec<_>>());
        for Uplink { bridge, ports, .. } in &self.uplinks {
            let Some((nic, router)) = *ports else { continue };
            let own = self.context.ownership.own_addresses().iter().map(|own| own.cidr.addr());
            for own in own.filter(|own| prefix.contains(own)) {
                desired.add(group, Flow::spare(*bridge, nic, own));
            }
            desired.add(group, Flow::from_fabric(*bridge, nic, prefix, router));
        }
        group
    }

    /// Sends all that the router gets on `port` to the fabric, also what is for the pool: that is
    /// on another node, or OpenStack's OVN would have delivered it.
    pub fn send_out(&self, desired: &mut Desired, port: &str, family: Family) -> GroupId {
        let usable = |peer: &&UplinkPeer| peer.connected && Family::of(peer.address) == family;
        let peers: Vec<_> = self.peers.iter().filter(usable).collect();
        if peers.is_empty() {
            return desired.blocked(BlockReason::NoUplink(family));
        }
        let (addresses, sessions): (Vec<_>, Vec<_>) =
            peers.iter().map(|peer| (peer.address, peer.session.clone())).unzip();
        let matching = match family {
            Family::V4 if self.context.settings.local_ovn.peer_ips.iter().all(IpAddr::is_ipv4) => {
                format!("inport==\"{port}\"")
            }
            Family::V4 => format!("inport==\"{port}\" && ip4"),
            Family::V6 => format!("inport==\"{port}\" && ip6"),
        };
        let group = desired
            .add_group_with(rows::reroute(10, &matching, &addresses, &sessions), &[self.router]);
        let mut held =
            sessions.iter().flat_map(|name| self.context.observed.at(Key::Row(RowKind::Bfd, name)));
        if !held.any(|session| matches!(session, Object::Row(row) if row.has("status", "up"))) {
            // The peers may just not speak BFD, and trying them beats dropping everything. OVN
            // applies a policy only to a packet that has a route.
            desired.add(group, rows::reroute(9, &matching, &addresses, &[]));
            for half in family.default_prefix().subnets(1).into_iter().flatten() {
                desired.add(group, rows::route(half, peers[0].address, &peers[0].port, None));
            }
        }
        group
    }
}

/// The number of the patch port that the node's own ovn-controller makes for a switch, and a group
/// that waits for it. It also shows that ovn-northd and that controller have taken up our rows.
pub fn patched(
    desired: &mut Desired,
    bridge: LinkName,
    switch: &str,
    context: PlanContext<'_>,
) -> (Option<u16>, GroupId) {
    let (localnet, ofport) = (localnet_of(switch), context.find_local_patch_port(bridge, switch));
    match ofport {
        Some(_) => (ofport, desired.group(&[])),
        None => {
            (None, desired.blocked(BlockReason::NoPatchPort { bridge, localnet: localnet.into() }))
        }
    }
}
