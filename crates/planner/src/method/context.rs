//! What a method reads, besides the exposures.

use std::net::IpAddr;

use model::{
    control_plane::ControlPlane,
    evpn::Domain,
    exposure::Provider,
    net::{DEFAULT_MTU, LinkName, VlanId},
    settings::{Layouts, Settings},
};

use crate::{
    desired::{BlockReason, Desired, GroupId},
    local_ovn::{append_vlan, localnet_of},
    naming::{ProviderVeth, VniLink},
    object::{Object, Port},
    observed::Observed,
    ownership::Ownership,
    vswitch::Vswitch,
};

#[derive(Clone, Copy)]
pub struct PlanContext<'a> {
    pub settings: &'a Settings,
    pub layouts: Layouts,
    pub vswitch: &'a Vswitch,
    pub ownership: &'a Ownership,
    pub observed: &'a Observed,
    pub control_plane: &'a ControlPlane,
}

impl PlanContext<'_> {
    /// Programs what needs the number of a provider's patch port, which exists only while it is in use.
    pub(super) fn with_patch_port(
        &self,
        desired: &mut Desired,
        provider: &Provider,
        add_objects: impl FnOnce(&mut Desired, u16) -> GroupId,
    ) -> GroupId {
        let Provider { bridge, localnet, .. } = provider;
        match self.vswitch.ofport(*bridge, &self.vswitch.get_patch_port_name(localnet)) {
            Some(ofport) => add_objects(desired, ofport),
            None => desired
                .blocked(BlockReason::NoPatchPort { bridge: *bridge, localnet: localnet.clone() }),
        }
    }

    /// Returns the MTU for the links that carry `provider` in a VNI: the network's, or else its bridge's.
    pub(super) fn get_mtu(&self, provider: &Provider) -> Option<u32> {
        let mtu = provider.attributes.mtu.or_else(|| self.observed.link(provider.bridge)?.mtu);
        mtu.map(|mtu| mtu.max(DEFAULT_MTU))
    }

    /// Returns whether the node advertises itself as a router on the underlay's link of `provider`.
    /// A bridge with a physical port leads to a segment that has routers of its own.
    pub(crate) fn sends_router_advertisements(&self, provider: &Provider) -> bool {
        let is_physical = |port: &Port| {
            let is_veth = ProviderVeth::is_outside(port.name)
                || VniLink::VethOutside.vni_of(port.name).is_some();
            !port.internal && !is_veth && !port.name.as_str().starts_with("patch-")
        };
        provider.domain == Domain::Underlay
            && !provider.dhcp.ra_prefixes.is_empty()
            && self
                .vswitch
                .bridges
                .get(&provider.bridge)
                .is_some_and(|it| !it.ports.iter().any(is_physical))
    }

    /// `evpn_local_ip`, or else the lowest IPv4 address of `evpn_nic` or host address of `lo`.
    pub fn tunnel_source(&self) -> Option<IpAddr> {
        let settings = &self.settings.evpn;
        let candidates = self.observed.iter().filter_map(|object| {
            let Object::Address(address) = object else { return None };
            let chosen = match settings.nic {
                Some(nic) => address.link == nic,
                None => address.link.as_str() == "lo" && address.is_host(),
            };
            Some(address.cidr.addr()).filter(|it| chosen && it.is_ipv4() && !it.is_loopback())
        });
        settings.local_ip.or_else(|| candidates.min())
    }

    pub(super) fn find_local_patch_port(&self, bridge: LinkName, switch: &str) -> Option<u16> {
        let prefix = format!("patch-{}-to-", localnet_of(switch));
        let mut ports = self.vswitch.ofports(bridge);
        ports.find(|(name, _)| name.starts_with(&prefix)).map(|(_, ofport)| ofport)
    }

    /// Returns whether the node's own router is attached to VLAN `id` of `bridge`.
    pub(crate) fn has_local_router_port(&self, bridge: LinkName, id: VlanId) -> bool {
        let (internal, _) = self.vswitch.local_mappings(self.settings);
        let mut switches = internal.into_iter().map(|it| append_vlan(&it.physnet, Some(id)));
        switches.any(|switch| self.find_local_patch_port(bridge, &switch).is_some())
    }
}
