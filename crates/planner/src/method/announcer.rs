//! The objects that make FRR announce a prefix in the underlay, in either layout or in both.

use std::net::IpAddr;

use hashbrown::HashMap;
use ipnet::IpNet;
use model::{
    advertisement::Advertisement,
    evpn::Domain,
    exposure::{Exposures, ProviderAddress, RoutedSubnet},
    net::Address,
    settings::{BgpSettings, Layout},
};
use smallvec::SmallVec;

use super::PlanContext;
use crate::{
    desired::{BlockReason, Desired, GroupId},
    object::{Alias, Link, LinkKind, Object, Route},
};

pub struct Announcer {
    bgp: BgpSettings,
    /// What the announcements of each layout in use need.
    bases: SmallVec<(Layout, GroupId), 2>,
}

impl Announcer {
    pub fn new(desired: &mut Desired, context: PlanContext<'_>) -> Self {
        let (bgp, mut bases) = (context.ownership.get_bgp_settings(), SmallVec::new());
        if context.layouts.has(Layout::Compact) {
            let base = match context.ownership.is_announcement_table_taken() {
                true => {
                    desired.blocked(BlockReason::AnnouncementTableTaken(bgp.announcement_table))
                }
                false => desired.group(&[]),
            };
            bases.push((Layout::Compact, base));
        }
        if context.layouts.has(Layout::Classic) {
            // Outside its VRF, the link would have the node itself answer for a guest's address.
            let marked = |name, kind, master| Link {
                master,
                alias: Alias::Underlay,
                ..Link::new(name, kind)
            };
            let base = desired
                .add_group_with(marked(bgp.vrf, LinkKind::Vrf { table: bgp.vrf_table }, None), &[]);
            desired.add(base, marked(bgp.nic, LinkKind::Dummy, Some(bgp.vrf)));
            bases.push((Layout::Classic, base));
        }
        Self { bgp, bases }
    }

    fn host(&self, desired: &mut Desired, address: IpAddr, needs: &[GroupId]) -> GroupId {
        let cidr = address.into();
        self.announce(desired, cidr, Address::new(self.bgp.nic, cidr).into(), needs)
    }

    /// `needs` must include whatever announces `via`.
    pub fn prefix(
        &self,
        desired: &mut Desired,
        prefix: IpNet,
        via: Option<IpAddr>,
        needs: &[GroupId],
    ) -> GroupId {
        let route = Route::new(self.bgp.vrf_table, prefix, self.bgp.nic, via);
        self.announce(desired, prefix, route.into(), needs)
    }

    /// Announces all that is exposed in the underlay, each thing once it is programmed.
    ///
    /// `direct` returns what its routed subnets need of an address, and all that its announcement
    /// needs. `subnet` is given the former. Either may skip an exposure.
    pub fn expose(
        &self,
        desired: &mut Desired,
        exposures: &Exposures,
        direct: impl Fn(&mut Desired, &ProviderAddress) -> Option<(GroupId, GroupId)>,
        subnet: impl Fn(&mut Desired, &RoutedSubnet, GroupId) -> Option<GroupId>,
    ) {
        let announce = |exposure: &ProviderAddress| {
            let (programmed, open) = direct(desired, exposure)?;
            exposure
                .announced
                .then(|| (programmed, self.host(desired, exposure.address, &[programmed, open])))
        };
        let gateways: Vec<_> = exposures.addresses.iter().map(announce).collect();

        let mut subnets = HashMap::new();
        for exposure in &exposures.subnets {
            let Some((programmed, announced)) =
                exposures.find_gateway_index(exposure).and_then(|at| gateways[at])
            else {
                continue;
            };
            let Some(routed) = subnet(desired, exposure, programmed) else { continue };
            if exposure.announced {
                // The next hop is an address of the announcing link. IPv6 refuses a local gateway.
                let via = Some(exposure.next_hop).filter(IpAddr::is_ipv4);
                self.prefix(desired, exposure.prefix, via, &[routed, announced]);
            }
            subnets.insert((exposure.domain, exposure.prefix), [routed, announced]);
        }
        for host in &exposures.hosts {
            if let Some(needs) = subnets.get(&(host.domain, host.subnet)) {
                self.host(desired, host.address, needs);
            }
        }
    }

    /// Each layout has its own group, so that trouble with a new one withdraws nothing from the old.
    /// Returns the classic one if there are two, since only that has next hops.
    fn announce(
        &self,
        desired: &mut Desired,
        prefix: IpNet,
        classic: Object,
        needs: &[GroupId],
    ) -> GroupId {
        let groups = self.bases.iter().map(|&(layout, base)| {
            let object = match layout {
                Layout::Classic => classic.clone(),
                Layout::Compact => Route::marker(self.bgp.announcement_table, prefix).into(),
            };
            let group =
                desired.group(&needs.iter().copied().chain([base]).collect::<SmallVec<_, 4>>());
            desired.advertise(group, object, Advertisement::new(Domain::Underlay, prefix));
            group
        });
        groups.fold(None, |_, last| Some(last)).unwrap_or_else(|| desired.group(needs))
    }
}
