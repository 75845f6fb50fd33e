//! The exposing methods. Other code tests their properties, and names a method only to select it.

/// How traffic gets from the fabric into OVN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Underlay,
    /// Provider networks that are annotated `l3`, in a VRF for each VNI.
    Vrf,
    /// A VXLAN bridge for each that is annotated `l2`.
    L2vni,
    /// Whichever of those three a provider's annotation says.
    Dynamic,
    /// Through an OVN router on the node.
    Ovn,
    /// That of the stretched-L2 driver.
    Stretched,
    /// That of the Southbound EVPN driver: annotated routers, in a VRF for each VNI.
    RouterVrf,
}

impl Method {
    pub fn uses_underlay(self) -> bool {
        self.routes_guests_in_underlay() || !self.is_in_datapath()
    }

    /// Returns whether guests' packets pass through the node because of the agent.
    pub fn is_in_datapath(self) -> bool {
        self != Self::Stretched
    }

    pub fn routes_guests_in_underlay(self) -> bool {
        self.uses_bridge_tables() || self.uses_local_ovn()
    }

    /// Returns whether it steers packets through a routing table for each bridge.
    pub fn uses_bridge_tables(self) -> bool {
        matches!(self, Self::Underlay | Self::Dynamic)
    }

    /// Returns whether the kernel routes every provider network in the underlay, annotated or not.
    pub fn routes_every_network(self) -> bool {
        self.uses_bridge_tables() && !self.uses_evpn()
    }

    pub fn uses_local_ovn(self) -> bool {
        self == Self::Ovn
    }

    pub fn serves_l3_networks(self) -> bool {
        matches!(self, Self::Vrf | Self::Dynamic)
    }

    pub fn serves_l2_networks(self) -> bool {
        matches!(self, Self::L2vni | Self::Dynamic)
    }

    /// Returns whether a router's annotation selects the VNI, and not a provider network's.
    pub fn has_vrf_per_router(self) -> bool {
        self == Self::RouterVrf
    }

    pub fn routes_in_vrfs(self) -> bool {
        self.serves_l3_networks() || self.has_vrf_per_router()
    }

    pub fn uses_evpn(self) -> bool {
        self.routes_in_vrfs() || self.serves_l2_networks()
    }
}
