//! The operator's lists of what may be announced.

use ipnet::IpNet;

use crate::{name::Name, net::overlap, provider_vlans::ProviderVlans};

/// An empty allow list allows everything, and a denial wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub allowed_prefixes: Vec<IpNet>,
    pub denied_prefixes: Vec<IpNet>,
    /// Neutron's network ids.
    pub allowed_networks: Vec<String>,
    pub denied_networks: Vec<String>,
    /// `None` if `provider_vlan_ranges` is unset.
    pub provider_vlans: Option<ProviderVlans>,
}

impl Filter {
    /// A subnet is judged whole, because its route draws the traffic for all of it.
    pub fn check_prefix(&self, prefix: IpNet) -> Result<(), FilterDenial> {
        let overlaps = |entry: &&IpNet| overlap(**entry, prefix);
        if let Some(&entry) = self.denied_prefixes.iter().find(overlaps) {
            return Err(FilterDenial::DeniedPrefix { entry });
        }
        let allowed = &self.allowed_prefixes;
        if allowed.is_empty() || allowed.iter().any(|entry| entry.contains(&prefix)) {
            return Ok(());
        }
        Err(FilterDenial::NoAllowedPrefix)
    }

    /// For the network whose ids `has_id` accepts. A routed segment has its own and its network's.
    pub fn check_network(&self, has_id: impl Fn(&str) -> bool) -> Result<(), FilterDenial> {
        if let Some(entry) = self.denied_networks.iter().find(|id| has_id(id)) {
            return Err(FilterDenial::DeniedNetwork { entry: entry.as_str().into() });
        }
        let allowed = &self.allowed_networks;
        if allowed.is_empty() || allowed.iter().any(|id| has_id(id)) {
            return Ok(());
        }
        Err(FilterDenial::NoAllowedNetwork)
    }
}

/// Which option, and which of its entries, holds something back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum FilterDenial {
    #[error("denied_prefixes lists {entry}")]
    DeniedPrefix { entry: IpNet },
    #[error("no entry of allowed_prefixes contains it")]
    NoAllowedPrefix,
    #[error("denied_networks lists its network, {entry:?}")]
    DeniedNetwork { entry: Name },
    #[error("allowed_networks does not list its network")]
    NoAllowedNetwork,
}

/// An entry of a network list that matches no network, and so has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnmatchedEntry {
    pub option: &'static str,
    pub entry: String,
}
