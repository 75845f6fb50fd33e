//! Which tagged networks are providers.

use std::sync::Arc;

use model::{
    evpn::Domain,
    exposure::{Provider, Reason},
    net::VlanId,
    provider_vlans::VlanRange,
    settings::Settings,
};

use super::localnet::Localnet;
use crate::neutron::attachment::check_network;

#[derive(Clone, Copy, PartialEq)]
pub enum NetworkClass {
    Provider,
    /// Outside `provider_vlan_ranges`.
    Tenant(VlanId),
    /// The option is unset, and nothing shows that an administrator made the network.
    Undecided(VlanId),
}

/// `is_external` reads rows, and is called only if its result decides.
pub fn classify_network(
    localnet: &Localnet<'_>,
    vlan: Option<VlanId>,
    settings: &Settings,
    is_external: impl Fn(&Localnet<'_>) -> bool,
) -> NetworkClass {
    let Some(vlan) = vlan else { return NetworkClass::Provider };
    let (filter, method) = (&settings.filter, settings.method);
    if let Some(vlans) = &filter.provider_vlans {
        let is_listed = vlans.contains(localnet.physnet, vlan);
        return if is_listed { NetworkClass::Provider } else { NetworkClass::Tenant(vlan) };
    }
    // With a VRF per router only gateways are exposed, and those are on external networks.
    let is_provider = method.has_vrf_per_router()
        || !matches!(localnet.annotation.of_provider(method), Ok((Domain::Underlay, _)))
        || !filter.allowed_networks.is_empty()
            && check_network(filter, &localnet.list_names()).is_ok()
        || is_external(localnet);
    if is_provider { NetworkClass::Provider } else { NetworkClass::Undecided(vlan) }
}

/// Returns the start of a `provider_vlan_ranges` value that keeps `providers`, ending in a comma.
pub fn format_known_ranges<'a>(providers: impl Iterator<Item = &'a Provider>) -> Arc<str> {
    let ranges = VlanRange::merge(providers.filter_map(|it| Some((&*it.physnet, it.vlan?))));
    ranges.iter().map(|range| format!("{range},")).collect::<String>().into()
}

impl NetworkClass {
    /// Returns why a network of this class is not a provider.
    pub fn get_skip_reason(self, physnet: &str, known_ranges: &Arc<str>) -> Option<Reason> {
        match self {
            Self::Provider => None,
            Self::Tenant(vlan) => Some(Reason::TenantVlan { physnet: physnet.into(), vlan }),
            Self::Undecided(vlan) => Some(Reason::UndecidedVlan {
                physnet: physnet.into(),
                vlan,
                known_ranges: Arc::clone(known_ranges),
            }),
        }
    }
}
