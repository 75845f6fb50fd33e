//! The `ovn` method: a router in an OVN of the node's own stands between the provider bridges and
//! the uplinks, so that no packet passes through the kernel's routing.

mod rows;
mod uplinks;

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use model::{
    chassis::Mapping,
    exposure::{Exposures, Provider, ProviderAddress},
    net::{Family, LinkName, Mac, VlanId},
};

use self::uplinks::patched;
use self::{rows::RouterPortSpec, uplinks::Uplinks};
use super::{Announcer, PlanContext};
use crate::local_ovn::append_vlan;
use crate::{
    desired::{BlockReason, Desired, GroupId},
    local_ovn::LocalOvn,
    naming,
    object::Flow,
};

/// The router's MAC towards guests, the same on every node.
const ROUTER_MAC: Mac = Mac([0x40, 0x44, 0, 0, 0, 6]);

/// The router's port on one VLAN of one provider bridge.
#[derive(Clone)]
struct ProviderIngress {
    port: String,
    /// Whether it has the pool as its subnets. Any other needs a route for each address.
    is_main: bool,
    /// For each family, what an announcement needs.
    open: [GroupId; 2],
}

struct Router<'a> {
    context: PlanContext<'a>,
    exposures: &'a Exposures,
    exists: GroupId,
    internal: Vec<&'a Mapping>,
    uplinks: Uplinks<'a>,
}

pub fn add_objects(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let announcer = Announcer::new(desired, context);
    let writable = match context.observed.local_ovn() {
        LocalOvn::OpenStack => desired.blocked(BlockReason::LocalOvnIsOpenStack),
        LocalOvn::Current | LocalOvn::Unknown => desired.group(&[]),
    };
    let exists = desired.add_group_with(rows::router(), &[writable]);
    let (internal, external) = context.vswitch.local_mappings(context.settings);
    let uplinks = Uplinks::add_objects(desired, &external, exists, context);
    let router = Router { context, exposures, exists, internal, uplinks };

    // The main router port always exists, so that a node's first guest does not wait for it.
    for mapping in &context.vswitch.mappings {
        match router.internal.iter().position(|local| local.bridge == mapping.bridge) {
            Some(0) => _ = router.ingress(desired, 0, None),
            Some(_) => {}
            None => _ = desired.blocked(router.unmapped(mapping.bridge)),
        }
    }
    let enter = |provider: &Provider| provider.in_use.then(|| router.enter(desired, provider));
    let ingresses: Vec<_> = exposures.providers.iter().map(enter).collect();
    let pool = &context.settings.local_ovn.provider_prefixes;
    let pool: Vec<_> =
        pool.iter().map(|prefix| (*prefix, router.uplinks.admit(desired, *prefix))).collect();
    let admitted = |prefix: IpNet| {
        pool.iter().find(|(pool, _)| pool.contains(&prefix)).map(|(_, group)| *group)
    };

    let direct =
        |desired: &mut Desired,
         &ProviderAddress { address, provider, mac, .. }: &ProviderAddress| {
            let ingress = ingresses[provider.0 as usize].as_ref()?;
            let Some(admitted) = admitted(address.into()) else {
                let refused = desired.blocked(BlockReason::OutsidePool);
                return Some((refused, refused));
            };
            let programmed = desired.group(&[exists]);
            // Without a MAC, the router asks who has the address.
            mac.into_iter().for_each(|mac| {
                desired.add(programmed, rows::binding(&ingress.port, address, mac))
            });
            if !ingress.is_main {
                desired.add(programmed, rows::route(address.into(), address, &ingress.port, None));
            }
            Some((
                programmed,
                desired.group(&[admitted, ingress.open[Family::of(address) as usize]]),
            ))
        };
    announcer.expose(desired, exposures, direct, |desired, subnet, gateway| {
        let ProviderIngress { port, .. } = ingresses[subnet.provider.0 as usize].as_ref()?;
        let routed = desired
            .add_group_with(rows::route(subnet.prefix, subnet.next_hop, port, None), &[gateway]);
        let admitted =
            admitted(subnet.prefix).unwrap_or_else(|| router.uplinks.admit(desired, subnet.prefix));
        Some(desired.group(&[routed, admitted]))
    });
}

impl Router<'_> {
    fn unmapped(&self, bridge: LinkName) -> BlockReason {
        BlockReason::NoLocalMapping {
            chassis: self.context.settings.local_ovn.chassis.as_str().into(),
            bridge,
        }
    }

    /// Programs a provider that is in use.
    fn enter(&self, desired: &mut Desired, provider: &Provider) -> ProviderIngress {
        let Some(at) = self.internal.iter().position(|local| local.bridge == provider.bridge)
        else {
            let refused = desired.blocked(self.unmapped(provider.bridge));
            return ProviderIngress { port: String::new(), is_main: true, open: [refused; 2] };
        };
        let ingress = self.ingress(desired, at, provider.vlan);
        let open = Family::BOTH.map(|family| {
            let way_out = self.context.with_patch_port(desired, provider, |desired, ofport| {
                desired.add_group_with(
                    Flow::to_local_router(provider.bridge, family, ofport, ROUTER_MAC),
                    &[],
                )
            });
            desired.group(&[way_out, ingress.open[family as usize]])
        });
        ProviderIngress { open, ..ingress }
    }

    /// `at` is the position of its mapping among the internal ones.
    fn ingress(&self, desired: &mut Desired, at: usize, vlan: Option<VlanId>) -> ProviderIngress {
        let (mapping, settings) = (self.internal[at], &self.context.settings.local_ovn);
        // OVN finds a peer's port by its subnet, and would take this one if the pool had the peer.
        let has_peer = |pool: &IpNet| settings.peer_ips.iter().any(|peer| pool.contains(peer));
        let is_main = at == 0 && vlan.is_none() && !settings.provider_prefixes.iter().any(has_peer);
        let tagged = |name: &str| append_vlan(name, vlan);
        let name = tagged(&if at == 0 { "openstack".to_owned() } else { format!("openstack{at}") });
        let switch = tagged(&mapping.physnet);
        let helpers =
            Family::BOTH.map(|family| naming::helper_address(family, mapping.index, vlan).into());

        // In IPv6 only guests' routers: answering for the pool would fail their duplicate detection.
        let here = |it: &&Provider| it.bridge == mapping.bridge && it.vlan == vlan;
        let routers = self.exposures.providers.iter().filter(here).flat_map(|it| &it.proxied);
        let routers: BTreeSet<IpNet> =
            routers.map(|subnet| IpAddr::V6(subnet.network()).into()).collect();
        let pool = settings.provider_prefixes.iter().copied().filter(|it| it.addr().is_ipv4());
        let proxied: Vec<_> = pool.chain(routers).collect();

        let networks = if is_main { &settings.provider_prefixes[..] } else { &helpers };
        let router_port = RouterPortSpec {
            name: &name,
            switch: &switch,
            physnet: &mapping.physnet,
            vlan,
            mac: ROUTER_MAC,
            networks,
            proxied: &proxied,
        };
        let rows = desired.group(&[self.exists]);
        router_port.rows(&settings.chassis).into_iter().for_each(|row| desired.add(rows, row));
        let (_, patch) = patched(desired, mapping.bridge, &switch, self.context);
        let open = Family::BOTH.map(|family| {
            // A family that the pool lacks has no address to announce, and needs no peer.
            let in_pool =
                settings.provider_prefixes.iter().any(|it| Family::of(it.addr()) == family);
            let way_out = if in_pool {
                self.uplinks.send_out(desired, &router_port.port(), family)
            } else {
                rows
            };
            desired.group(&[rows, patch, way_out])
        });
        ProviderIngress { port: router_port.port(), is_main, open }
    }
}
