//! Which of the links that look like EVPN's are ours, and with them what is on them.

use model::{
    advertisement::Announcement,
    evpn::{Domain, Vni},
    net::{Family, LinkName},
    settings::Settings,
};

use crate::{
    naming::{ProviderVeth, VniLink},
    object::{Alias, Isolation, Key, Link, LinkKind, Object, Port, Route},
    observed::Observed,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvpnClaims {
    in_use: bool,
    /// Whether the Python agent may have made links here. It leaves no mark, so name and kind must
    /// do. Under any other method such links are the operator's own EVPN.
    adopts: bool,
    keeps_vrfs: bool,
}

impl EvpnClaims {
    pub fn new(settings: &Settings) -> Self {
        Self {
            in_use: settings.method.uses_evpn(),
            adopts: settings.method.routes_in_vrfs(),
            keeps_vrfs: !settings.evpn.delete_vrf_on_disconnect,
        }
    }

    /// Also sees the announcements that an earlier method has left.
    pub fn for_teardown(self) -> Self {
        Self { in_use: true, ..self }
    }

    /// It goes by names alone, since it is also asked about links that are yet to be made.
    pub fn announcement(self, object: &Object) -> Option<Announcement> {
        let (domain, prefix) = match object {
            _ if !self.in_use => return None,
            Object::Route(route) if route.link.is_some_and(ProviderVeth::is_inside) => {
                (Domain::Routed(Vni::new(route.table.0).ok()?), route.to)
            }
            Object::Address(address) if address.is_host() => {
                (Domain::Routed(VniLink::Loopback.vni_of(address.link)?), address.cidr)
            }
            Object::Neighbor(entry) => {
                (Domain::Bridged(VniLink::Bridge.vni_of(entry.link)?), entry.address.into())
            }
            _ => return None,
        };
        Some(Announcement { domain, prefix })
    }

    pub fn owns(self, object: &Object, observed: &Observed) -> bool {
        let on_our_link = || object.link().is_some_and(|link| self.has_link(link, observed));
        match object {
            Object::Link(link) => {
                let kept = self.keeps_vrfs && matches!(link.kind, LinkKind::Vrf { .. });
                // An internal link goes with its port.
                !kept && link.kind != LinkKind::Other && self.is_ours(link, observed)
            }
            Object::Port(port) => self.owns_port(port, observed),
            Object::Address(address) if ProviderVeth::is_inside(address.link) => {
                let link_local = matches!(address.cidr, ipnet::IpNet::V6(net) if net.addr().is_unicast_link_local());
                (address.is_host() || link_local) && on_our_link()
            }
            Object::Address(address) => {
                address.is_host()
                    && VniLink::Loopback.vni_of(address.link).is_some()
                    && on_our_link()
            }
            Object::Route(route) if route.is_last_resort() => {
                Vni::new(route.table.0).is_ok_and(|vni| self.has_vrf(vni, observed))
            }
            // The kernel's routes are observed only on our loopback links, where they swallow packets.
            Object::Route(route) => {
                matches!(route.protocol, Route::BOOT | Route::KERNEL) && on_our_link()
            }
            Object::Neighbor(_) | Object::FdbEntry(_) => on_our_link(),
            _ => false,
        }
    }

    pub fn is_concerned_with(self, object: &Object) -> bool {
        let name = match object {
            Object::Link(link) => Some(link.name),
            Object::Route(route) if route.is_last_resort() => return self.in_use,
            _ => object.link(),
        };
        let is_evpns = |name| {
            VniLink::parse(name).is_some()
                || ProviderVeth::is_inside(name)
                || ProviderVeth::is_outside(name)
        };
        self.in_use && name.is_some_and(|name| is_evpns(name) || name == LinkName::ALL)
    }

    pub fn is_expected_side_effect(self, object: &Object, observed: &Observed) -> bool {
        match object {
            Object::Route(route) => route.protocol == Route::KERNEL && self.owns(object, observed),
            // Open vSwitch makes and deletes it, some time after we have added or removed its port.
            Object::Link(link) if VniLink::Vlan.vni_of(link.name).is_some() => {
                let has_port = observed.at(Key::Port(link.name)).next().is_some();
                has_port != observed.link(link.name).is_some_and(|held| held.master.is_some())
            }
            _ => false,
        }
    }

    /// Another program's link with a name that this VNI needs.
    ///
    /// Once the VNI is ours, so is such a link if it has the right kind: a network manager has
    /// made it again, or we were killed before we had marked it.
    pub fn foreign_link(self, vni: Vni, observed: &Observed) -> Option<LinkName> {
        let roles = [VniLink::Vrf, VniLink::Bridge, VniLink::Vxlan];
        let rule = Isolation { link: VniLink::Vrf.name(vni), family: Family::V4 };
        let is_staked = || {
            roles.iter().any(|role| self.has_link(role.name(vni), observed))
                || observed.contains(&rule.into())
        };
        roles.into_iter().find_map(|role| {
            let link = observed.link(role.name(vni))?;
            let ours = self.is_ours(link, observed) || has_kind(link, role, vni) && is_staked();
            (!ours).then_some(link.name)
        })
    }

    pub fn has_vrf(self, vni: Vni, observed: &Observed) -> bool {
        self.has_link(VniLink::Vrf.name(vni), observed)
    }

    pub fn has_link(self, name: LinkName, observed: &Observed) -> bool {
        observed.link(name).is_some_and(|link| self.is_ours(link, observed))
    }

    fn is_ours(self, link: &Link, observed: &Observed) -> bool {
        let Some((role, vni)) = VniLink::parse(link.name) else {
            let paired = ProviderVeth::is_inside(link.name) || ProviderVeth::is_outside(link.name);
            return paired && matches!(link.kind, LinkKind::Veth { .. });
        };
        // These names are common, so they count only together with the VNI's VRF or VXLAN link.
        let is_vouched_for = || match role {
            VniLink::Bridge => {
                self.has_vrf(vni, observed) || self.has_link(VniLink::Vxlan.name(vni), observed)
            }
            VniLink::Loopback | VniLink::Vlan => {
                link.master == Some(VniLink::Vrf.name(vni)) && self.has_vrf(vni, observed)
            }
            _ => true,
        };
        link.alias == Alias::Ours || self.adopts && has_kind(link, role, vni) && is_vouched_for()
    }

    fn owns_port(self, port: &Port, observed: &Observed) -> bool {
        match VniLink::parse(port.name) {
            Some((VniLink::Vlan, _)) => port.internal && self.has_link(port.name, observed),
            Some((VniLink::VethOutside, _)) => self.adopts || self.has_link(port.name, observed),
            _ => ProviderVeth::is_outside(port.name),
        }
    }
}

fn has_kind(link: &Link, role: VniLink, vni: Vni) -> bool {
    match (role, link.kind) {
        (VniLink::Vrf, LinkKind::Vrf { table }) => table == vni.table(),
        (VniLink::Vxlan, LinkKind::Vxlan { id, .. }) => id == vni.get(),
        (VniLink::VethInside | VniLink::VethOutside, LinkKind::Veth { .. })
        | (VniLink::Bridge, LinkKind::Bridge)
        | (VniLink::Loopback, LinkKind::Dummy)
        | (VniLink::Vlan, LinkKind::Other) => true,
        _ => false,
    }
}
