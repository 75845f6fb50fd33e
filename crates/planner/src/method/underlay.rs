//! The `underlay` method: rules steer each exposure into its bridge's table, and from there to OVN.

use std::net::IpAddr;

use ipnet::IpNet;
use model::{
    evpn::Domain,
    exposure::{Exposures, Provider, ProviderAddress, ProviderId},
    net::Family,
    settings::Layout,
};

use super::{
    Announcer, PlanContext,
    bridges::{Bridges, ProviderIngress},
};
use crate::{
    desired::{Desired, GroupId},
    object::{Neighbor, Route, Rule},
};

pub fn add_objects(desired: &mut Desired, exposures: &Exposures, context: PlanContext<'_>) {
    let announcer = Announcer::new(desired, context);
    let mut bridges = Bridges::add_objects(desired, exposures, context);
    let enter = |provider: &Provider| {
        (provider.domain == Domain::Underlay).then(|| bridges.enter(desired, provider))
    };
    let ingresses: Vec<_> = exposures.providers.iter().map(enter).collect();
    let ingress = |provider: ProviderId, address: IpAddr| {
        Some(ingresses[provider.0 as usize]?[Family::of(address) as usize])
    };
    // Adds the route, and in the classic layout the rule, that send `to` into `ingress`.
    let steer =
        |desired: &mut Desired, ingress: ProviderIngress, to: IpNet, via, needs: GroupId| {
            let group = desired.group(&[needs]);
            if let Some(table) = ingress.table {
                desired.add(group, Route::new(table, to, ingress.link, via));
                if context.layouts.has(Layout::Classic) {
                    desired.add(group, Rule::new(table, to));
                }
            }
            group
        };

    let direct =
        |desired: &mut Desired,
         &ProviderAddress { address, provider, mac, .. }: &ProviderAddress| {
            let ingress = ingress(provider, address)?;
            let programmed = steer(desired, ingress, address.into(), None, ingress.programmed);
            if let Some(mac) = mac {
                desired.add(programmed, Neighbor { link: ingress.link, address, mac });
            }
            Some((programmed, ingress.open))
        };
    announcer.expose(desired, exposures, direct, |desired, subnet, gateway| {
        let ingress = ingress(subnet.provider, subnet.next_hop)?;
        Some(steer(desired, ingress, subnet.prefix, Some(subnet.next_hop), gateway))
    });
}
