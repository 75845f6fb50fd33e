//! The method of the Southbound EVPN driver: each annotated router's tenants are in a VRF.

use std::{collections::BTreeMap, sync::Arc};

use hashbrown::HashMap;
use model::{
    advertisement::Advertisement,
    evpn::Vni,
    exposure::{Exposures, Provider, ProviderId},
    net::{Address, Family, LinkName},
};

use super::tunnels::{Tunnel, Tunnels, veth};
use crate::{
    desired::{BlockReason, Desired, GroupId},
    method::{
        PlanContext,
        bridges::{Bridges, proxy_routers},
    },
    naming::VniLink,
    object::{Endpoint, Flow, Link, LinkKind, Neighbor, Port, Route, Sysctl, SysctlKey},
};

/// A VRF's way to its routers.
#[derive(Clone, Copy)]
struct ProviderIngress {
    provider: ProviderId,
    /// In the VRF.
    link: LinkName,
    /// On the provider's bridge.
    port: LinkName,
    programmed: [GroupId; 2],
}

pub fn add_objects(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let mut bridges = Bridges::add_objects(desired, exposures, context);
    let (mut tunnels, mut ingresses) = (Tunnels::new(context, exposures), BTreeMap::new());
    let provider = |id: ProviderId| &exposures.providers[id.0 as usize];

    let mut gateways = Vec::new();
    for gateway in &exposures.addresses {
        let (address, id) = (gateway.address, gateway.provider);
        gateways.push(gateway.domain.vni().zip(gateway.mac).map(|(vni, mac)| {
            let ingress = *ingresses.entry(vni).or_insert_with(|| {
                let tunnel = tunnels.of(desired, gateway.domain, vni);
                enter(desired, &mut bridges, tunnel, vni, (id, provider(id)), context)
            });
            if ingress.provider != id {
                return (vni, ingress, mac, desired.blocked(BlockReason::VniOnTwoProviders(vni)));
            }
            let programmed = desired.group(&[ingress.programmed[Family::of(address) as usize]]);
            desired.add(programmed, Route::new(vni.table(), address.into(), ingress.link, None));
            desired.add(programmed, Neighbor { link: ingress.link, address, mac });
            (vni, ingress, mac, programmed)
        }));
    }

    let mut subnets = HashMap::new();
    for subnet in &exposures.subnets {
        let gateway = exposures.find_gateway_index(subnet).and_then(|at| gateways[at]);
        let Some((vni, ingress, mac, gateway_programmed)) = gateway else { continue };
        let route = Route::new(vni.table(), subnet.prefix, ingress.link, Some(subnet.next_hop));
        let routed = desired.add_group_with(route, &[gateway_programmed]);
        let provider @ &Provider { bridge, vlan, .. } = provider(subnet.provider);
        let way_out = context.with_patch_port(desired, provider, |desired, ofport| {
            let out = context.vswitch.ofport(bridge, ingress.port.as_str());
            match out.zip(context.observed.link(ingress.link).and_then(|link| link.mac)) {
                Some((out, vrf_mac)) => {
                    let (from, to) =
                        (Endpoint { ofport, mac }, Endpoint { ofport: out, mac: vrf_mac });
                    desired.add_group_with(
                        Flow::to_vrf(bridge, from, vlan, subnet.prefix, to),
                        &[gateway_programmed],
                    )
                }
                None => desired.blocked(BlockReason::NoPort { bridge, port: ingress.port }),
            }
        });
        subnets.insert((subnet.domain, subnet.prefix), (vni, [routed, way_out]));
    }
    for host in &exposures.hosts {
        if let Some((vni, needs)) = subnets.get(&(host.domain, host.subnet)) {
            let link = VniLink::Loopback.name(*vni);
            let group = desired.group(needs);
            desired.advertise(
                group,
                Address::new(link, host.address.into()),
                Advertisement::new(host.domain, host.address),
            );
        }
    }
}

fn enter(
    desired: &mut Desired,
    bridges: &mut Bridges<'_>,
    tunnel: Result<Tunnel, Arc<BlockReason>>,
    vni: Vni,
    (id, provider): (ProviderId, &Provider),
    context: PlanContext<'_>,
) -> ProviderIngress {
    let (inside, outside) = match provider.vlan {
        Some(_) => (VniLink::Vlan, VniLink::Vlan),
        None => (VniLink::VethInside, VniLink::VethOutside),
    };
    let (link, port, bridge) = (inside.name(vni), outside.name(vni), provider.bridge);
    let named =
        |tunnel| inside.fits(vni).then_some(tunnel).ok_or(BlockReason::VniTooLong(vni).into());
    let tunnel = match tunnel.and_then(named) {
        Ok(tunnel) => tunnel,
        Err(block_reason) => {
            return ProviderIngress {
                provider: id,
                link,
                port,
                programmed: [desired.blocked(block_reason); 2],
            };
        }
    };

    let member = |name, kind| Link::ours(name, kind, Some(tunnel.master));
    let loopback = desired
        .add_group_with(member(VniLink::Loopback.name(vni), LinkKind::Dummy), &[tunnel.master_up]);
    let tag = provider.vlan.map(|id| id.get());
    let joining = Port { bridge, name: port, tag, internal: tag.is_some(), row: None };
    let joined = if joining.internal {
        let added = desired.add_group_with(joining, &[tunnel.master_up]);
        match context.observed.link(link) {
            Some(_) => desired.add_group_with(member(link, LinkKind::Other), &[added]),
            None => desired.blocked(BlockReason::NoPort { bridge, port }),
        }
    } else {
        let (_, paired) = veth(
            desired,
            Link { mtu: context.get_mtu(provider), ..member(link, LinkKind::Veth { peer: port }) },
            tunnel.master_up,
        );
        desired.add_group_with(joining, &[paired])
    };

    // A router sends nothing until somebody answers for its next hop, and inside the VRF there may
    // be no route to that. So the provider's own link answers, and the flows redirect what follows.
    let [answering_v4, answering_v6] = bridges.add_proxy_objects(desired, provider);
    let proxied = match joining.internal {
        true => {
            let proxying = desired.add_group_with(
                Sysctl { link, family: Family::V6, key: SysctlKey::Proxy },
                &[joined],
            );
            proxy_routers(desired, provider, link, proxying)
        }
        false => proxy_routers(desired, provider, bridge, answering_v6),
    };
    let programmed =
        [(Family::V4, answering_v4), (Family::V6, proxied)].map(|(family, answering)| {
            desired.group(&[joined, loopback, answering, tunnel.open[family as usize]])
        });
    ProviderIngress { provider: id, link, port, programmed }
}
