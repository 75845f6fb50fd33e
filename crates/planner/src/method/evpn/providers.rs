//! The `vrf` and `l2vni` methods: a veth pair joins each provider network in use to its VNI.

use std::{collections::BTreeMap, net::IpAddr};

use hashbrown::HashMap;
use ipnet::IpNet;
use model::{
    advertisement::Advertisement,
    evpn::{Domain, Vni},
    exposure::{Exposures, Provider, ProviderAddress},
    net::{Address, Family, LinkName, VlanId},
};

use super::tunnels::{Tunnel, Tunnels, isolate, veth};
use crate::{
    desired::{BlockReason, Desired, GroupId},
    method::{PlanContext, bridges::proxy_routers, list_provider_veths},
    naming,
    naming::{ProviderVeth, VniLink},
    object::{FdbEntry, Flow, Link, LinkKind, Neighbor, Port, Route, Sysctl, SysctlKey},
};

/// Where a provider's addresses are reached.
#[derive(Clone, Copy)]
struct ProviderIngress {
    vni: Vni,
    link: LinkName,
    /// For each family, what an announcement needs.
    open: [GroupId; 2],
}

impl ProviderIngress {
    /// Adds the route in the VRF's table, which both carries packets and is announced.
    fn add_route(
        &self,
        desired: &mut Desired,
        to: IpNet,
        via: Option<IpAddr>,
        needs: GroupId,
    ) -> GroupId {
        let (group, route) =
            (desired.group(&[needs]), Route::new(self.vni.table(), to, self.link, via));
        desired.advertise(group, route, Advertisement::new(Domain::Routed(self.vni), to));
        group
    }
}

pub fn add_objects(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let (mut tunnels, mut names) = (Tunnels::new(context, exposures), BTreeMap::new());
    for family in Family::BOTH {
        isolate(desired, &Vec::from_iter(exposures.unrouted_bridges.iter().copied()), family);
    }
    let enter = |(provider, pair): (&Provider, Option<ProviderVeth>)| {
        let (vni, pair) = provider.domain.vni().zip(pair)?;
        let (name, second) = (pair.inside, provider.network.clone());
        let tunnel = match names.insert(name, second.clone()) {
            Some(first) => Err(BlockReason::SharedVethName { name, first, second }.into()),
            None => tunnels.of(desired, provider.domain, vni),
        };
        let open = match (tunnel, provider.domain) {
            (Ok(tunnel), Domain::Routed(_)) => route_into(desired, tunnel, provider, pair, context),
            (Ok(tunnel), _) => bridge_into(desired, tunnel, provider, pair, context),
            (Err(block_reason), _) => [desired.blocked(block_reason); 2],
        };
        Some(ProviderIngress { vni, link: pair.inside, open })
    };
    let ingresses: Vec<_> = exposures
        .providers
        .iter()
        .zip(list_provider_veths(context, &exposures.providers))
        .map(enter)
        .collect();

    let announce = |direct: &ProviderAddress| {
        let ingress = ingresses[direct.provider.0 as usize]?;
        Some((ingress, announce(desired, direct, ingress)))
    };
    let direct: Vec<_> = exposures.addresses.iter().map(announce).collect();

    let mut gateways = HashMap::new();
    for subnet in &exposures.subnets {
        if let Some((ingress, gateway)) =
            exposures.find_gateway_index(subnet).and_then(|at| direct[at])
        {
            let to = if subnet.announced { subnet.prefix } else { subnet.interface.into() };
            ingress.add_route(desired, to, Some(subnet.next_hop), gateway);
            gateways.insert((subnet.domain, subnet.prefix), (ingress, subnet.next_hop, gateway));
        }
    }
    for host in &exposures.hosts {
        if let Some(&(ingress, via, gateway)) = gateways.get(&(host.domain, host.subnet)) {
            ingress.add_route(desired, host.address.into(), Some(via), gateway);
        }
    }
}

fn announce(desired: &mut Desired, direct: &ProviderAddress, ingress: ProviderIngress) -> GroupId {
    let (address, link) = (direct.address, ingress.link);
    let open = ingress.open[Family::of(address) as usize];
    if let Domain::Routed(_) = direct.domain {
        let group = ingress.add_route(desired, address.into(), None, open);
        direct.mac.into_iter().for_each(|mac| desired.add(group, Neighbor { link, address, mac }));
        return group;
    }
    let group = desired.group(&[open]);
    if let Some(mac) = direct.mac {
        // With these entries, the speaker announces a guest that has sent no frame yet.
        desired.add(group, FdbEntry { link, mac });
        let mut advertisement = Advertisement::new(direct.domain, address);
        advertisement.attributes.mac = Some(mac);
        let link = VniLink::Bridge.name(ingress.vni);
        desired.advertise(group, Neighbor { link, address, mac }, advertisement);
    }
    group
}

fn port(provider: &Provider, name: LinkName) -> Port {
    Port {
        bridge: provider.bridge,
        name,
        tag: super::pairs::get_port_tag(provider),
        internal: false,
        row: None,
    }
}

/// Makes the node the provider's router.
fn route_into(
    desired: &mut Desired,
    tunnel: Tunnel,
    provider: &Provider,
    pair: ProviderVeth,
    context: PlanContext<'_>,
) -> [GroupId; 2] {
    let (link, mac) = (pair.inside, naming::anycast_mac(tunnel.vni, provider.vlan));
    let inside = Link::ours(link, LinkKind::Veth { peer: pair.outside }, Some(tunnel.master));
    let (up, paired) = veth(
        desired,
        Link { mac: Some(mac), mtu: context.get_mtu(provider), ..inside },
        tunnel.master_up,
    );
    let joined = desired.add_group_with(port(provider, pair.outside), &[paired]);

    Family::BOTH.map(|family| {
        desired.add_group_with(Sysctl { link, family, key: SysctlKey::NoProxyDelay }, &[up]);
        let answering = desired.group(&[up]);
        for key in [SysctlKey::Proxy, SysctlKey::Forwarding] {
            desired.add(answering, Sysctl { link, family, key });
        }
        // The kernel sends ARP requests from a link's first address, which guests must know.
        let mut cidrs: Vec<IpNet> = match family {
            Family::V4 => provider.dhcp.routers.iter().map(|it| IpAddr::V4(*it).into()).collect(),
            Family::V6 => vec![IpNet::new_assert(naming::anycast_link_local(mac), 64)],
        };
        let tag = provider.vlan.map_or(0, VlanId::get);
        cidrs.push(naming::helper_address(family, tag, provider.vlan).into());
        cidrs.into_iter().for_each(|cidr| desired.add(answering, Address::new(link, cidr)));

        // A guest can learn its router from advertisements, but OVN's routers ask for this one.
        let answering = match family {
            Family::V4 => answering,
            Family::V6 => proxy_routers(desired, provider, link, answering),
        };

        let isolated = isolate(desired, &[link], family);
        let way_out = context.with_patch_port(desired, provider, |desired, ofport| {
            desired.add_group_with(
                Flow::to_kernel(provider.bridge, family, ofport, mac),
                &[joined, isolated],
            )
        });
        desired.group(&[answering, way_out, tunnel.open[family as usize]])
    })
}

/// Stretches the provider's broadcast domain over the tunnel.
fn bridge_into(
    desired: &mut Desired,
    tunnel: Tunnel,
    provider: &Provider,
    pair: ProviderVeth,
    context: PlanContext<'_>,
) -> [GroupId; 2] {
    let inside =
        Link::ours(pair.inside, LinkKind::Veth { peer: pair.outside }, Some(tunnel.master));
    let (_, paired) =
        veth(desired, Link { mtu: context.get_mtu(provider), ..inside }, tunnel.master_up);
    let joined = desired.add_group_with(port(provider, pair.outside), &[paired]);
    let patched = context.with_patch_port(desired, provider, |desired, _| desired.group(&[]));

    Family::BOTH.map(|family| {
        // A flat network also reaches its bridge's own link, which would route it in the underlay.
        let flat = provider.vlan.is_none().then_some(provider.bridge);
        let isolated = isolate(desired, flat.as_slice(), family);
        desired.group(&[joined, patched, isolated, tunnel.open[family as usize]])
    })
}
