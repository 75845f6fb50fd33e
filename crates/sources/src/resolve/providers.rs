//! Which networks leave this node, through which bridge, and into which domain.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use hashbrown::HashMap;
use model::{
    chassis::Chassis,
    evpn::{Domain, Vni, VrfBgpConfig},
    exposure::{Exposures, Provider, ProviderId, Reason, Skip, SourceKind, UndecidedVlan},
    name::Name,
    net::{LinkName, VlanId},
    settings::Settings,
};

use super::{
    localnet::Localnet,
    vlans::{NetworkClass, classify_network, format_known_ranges},
};
use crate::{
    neutron::{attachment::check_network, values::require_parsed},
    store::Key,
};

/// A mapped network that has a domain. The network lists may yet keep it from being a provider.
#[derive(Clone)]
pub struct MappedNetwork {
    pub network: Key,
    pub name: Arc<str>,
    pub domain: Domain,
}

/// The first network or gateway that uses a VNI, with its RD, RTs and AS.
pub struct VniOwner {
    pub name: Name,
    pub bgp_config: VrfBgpConfig,
}

#[derive(Default)]
pub struct Providers {
    pub list: Vec<Provider>,
    pub mapped_networks: Vec<MappedNetwork>,
    pub vnis: BTreeMap<Vni, (Domain, VniOwner)>,
    /// The switch or datapath of each in the list.
    networks: Vec<Key>,
    /// The link of each in the list.
    links: Vec<LinkName>,
    /// The networks that are in the list only for their retained addresses.
    undecided: HashMap<Key, Reason>,
    /// Every network that has a localnet port.
    by_network: HashMap<Key, Result<ProviderId, Reason>>,
}

impl Providers {
    pub fn new(
        mut localnets: Vec<Localnet<'_>>,
        is_external: impl Fn(&Localnet<'_>) -> bool,
        chassis: &Chassis,
        settings: &Settings,
        exposures: &mut Exposures,
    ) -> Self {
        let mut providers = Self::default();
        localnets.sort_unstable_by_key(|localnet| (localnet.name, localnet.row));
        let mut mapped = providers.one_per_network(&localnets, chassis, &mut exposures.skipped);

        mapped.sort_by(|(a, _), (b, _)| a.network_name.cmp(&b.network_name));
        let classify = |(localnet, provider): &(&Localnet<'_>, Provider)| {
            (localnet.network, classify_network(localnet, provider.vlan, settings, &is_external))
        };
        let classes: HashMap<Key, NetworkClass> = mapped.iter().map(classify).collect();
        let known = mapped.iter().filter(|(it, _)| classes[&it.network] == NetworkClass::Provider);
        let known_ranges = format_known_ranges(known.map(|(_, provider)| provider));
        mapped.retain_mut(|(localnet, provider)| {
            let in_underlay = || {
                matches!(
                    localnet.annotation.of_provider(settings.method),
                    Ok((Domain::Underlay, _))
                )
            };
            if settings.method.uses_underlay() && provider.vlan.is_none() && !in_underlay() {
                exposures.unrouted_bridges.insert(provider.bridge);
            }
            let class = classes[&localnet.network];
            let reason = class.get_skip_reason(localnet.physnet, &known_ranges);
            let mut result = providers.admit(localnet, reason, settings);
            if let (NetworkClass::Undecided(id), Err(reason @ Reason::UndecidedVlan { .. })) =
                (class, result.clone())
            {
                let bridge = provider.bridge;
                if chassis.retained.contains_key(&(bridge, id)) {
                    providers.undecided.insert(localnet.network, reason.clone());
                    result = Ok(Domain::Underlay);
                }
                exposures.undecided_vlans.push(UndecidedVlan { bridge, id, reason });
            }
            let result = result.map(|domain| provider.domain = domain).map_err(|reason| {
                exposures.unmanaged_localnets.insert(provider.localnet.clone());
                exposures.skipped.push(skip(localnet, reason.clone()));
                providers.by_network.insert(localnet.network, Err(reason));
            });
            result.is_ok()
        });

        exposures.undecided_vlans.sort_by_key(|vlan| (vlan.bridge, vlan.id));
        mapped.sort_unstable_by_key(|(localnet, _)| (localnet.name, localnet.row));
        for ((localnet, provider), id) in mapped.into_iter().zip(0..) {
            providers.links.push(provider.link());
            providers.list.push(provider);
            providers.networks.push(localnet.network);
            providers.by_network.insert(localnet.network, Ok(ProviderId(id)));
        }
        providers
    }

    /// Of a network's localnet ports that are mapped and well formed, the first wins.
    fn one_per_network<'l, 'a>(
        &mut self,
        localnets: &'l [Localnet<'a>],
        chassis: &Chassis,
        skipped: &mut Vec<Skip>,
    ) -> Vec<(&'l Localnet<'a>, Provider)> {
        let mut winners = HashMap::new();
        let mut mapped = Vec::new();
        for localnet in localnets {
            let reason = match (provider(localnet, chassis), winners.get(&localnet.network)) {
                (Ok(provider), None) => {
                    winners.insert(localnet.network, localnet.name);
                    mapped.push((localnet, provider));
                    continue;
                }
                (Ok(_), Some(&winner)) => Reason::OtherLocalnet { localnet: winner.clone() },
                (Err(reason), _) => reason,
            };
            // An unmapped network is only worth a word when something here is on it.
            if !matches!(reason, Reason::Unmapped { .. }) {
                skipped.push(skip(localnet, reason.clone()));
            }
            self.by_network.entry(localnet.network).or_insert(Err(reason));
        }
        mapped
    }

    /// A VNI is routed, for any number of networks, or else bridges exactly one.
    /// `vlan_reason` is set if the network's VLAN is not a provider's.
    fn admit(
        &mut self,
        localnet: &Localnet<'_>,
        vlan_reason: Option<Reason>,
        settings: &Settings,
    ) -> Result<Domain, Reason> {
        let (network, name) = (localnet.network, &localnet.network_name);
        let placement = localnet.annotation.of_provider(settings.method);
        if let Ok((domain, _)) = placement
            && vlan_reason.is_none()
        {
            self.mapped_networks.push(MappedNetwork { network, name: name.clone(), domain });
        }
        // With a VRF per router, nothing on a provider network is announced.
        if !settings.method.has_vrf_per_router() {
            check_network(&settings.filter, &localnet.list_names())?;
        }
        vlan_reason.map_or(Ok(()), Err)?;
        let (domain, bgp_config) = placement?;
        let Some(vni) = domain.vni() else {
            return Ok(domain);
        };
        match self.vnis.get(&vni) {
            None => {
                self.vnis.insert(vni, (domain, VniOwner { name: Name::from(&**name), bgp_config }));
            }
            Some((Domain::Routed(_), _)) if domain == Domain::Routed(vni) => {}
            Some((_, owner)) => return Err(Reason::VniTaken { vni, owner: owner.name.clone() }),
        }
        Ok(domain)
    }

    pub fn of(&self, network: Key) -> Result<ProviderId, Reason> {
        let known = self.by_network.get(&network).cloned();
        known.unwrap_or(Err(Reason::NotOnProvider))
    }

    pub fn network(&self, provider: ProviderId) -> Key {
        self.networks[provider.0 as usize]
    }

    pub fn get_link(&self, provider: ProviderId) -> LinkName {
        self.links[provider.0 as usize]
    }

    pub fn is_undecided(&self, provider: ProviderId) -> bool {
        self.undecided.contains_key(&self.network(provider))
    }

    /// Fails if `provider` is undecided, and `address` is not one that `chassis` retains on it.
    pub fn check_retained(
        &self,
        provider: ProviderId,
        address: IpAddr,
        chassis: &Chassis,
    ) -> Result<(), Reason> {
        let Some(reason) = self.undecided.get(&self.network(provider)) else { return Ok(()) };
        let Provider { bridge, vlan, .. } = self.list[provider.0 as usize];
        let retained = vlan.and_then(|id| chassis.retained.get(&(bridge, id)));
        retained.is_some_and(|it| it.contains(&address)).then_some(()).ok_or_else(|| reason.clone())
    }

    pub fn domain(&self, provider: ProviderId) -> Domain {
        self.list[provider.0 as usize].domain
    }

    pub fn ids(&self) -> impl Iterator<Item = ProviderId> + use<> {
        (0..self.list.len() as u32).map(ProviderId)
    }
}

fn skip(localnet: &Localnet<'_>, reason: Reason) -> Skip {
    Skip { source: SourceKind::Localnet.named(localnet.name), prefix: None, reason }
}

fn provider(localnet: &Localnet<'_>, chassis: &Chassis) -> Result<Provider, Reason> {
    let mapping = chassis.mappings.iter().find(|mapping| mapping.physnet == localnet.physnet);
    let mapping = mapping.ok_or_else(|| Reason::Unmapped { physnet: localnet.physnet.into() })?;
    let vlan = localnet.tag.map(|tag| require_parsed(VlanId::new(tag), "network's VLAN tag"));
    Ok(Provider {
        network: localnet.network_name.clone(),
        localnet: localnet.name.to_string().into(),
        localnet_row: localnet.row,
        physnet: localnet.physnet.into(),
        bridge: mapping.bridge,
        vlan: vlan.transpose()?,
        domain: Domain::Underlay,
        dhcp: Default::default(),
        attributes: localnet.attributes.clone(),
        in_use: false,
        proxied: BTreeSet::new(),
        subnets: BTreeSet::new(),
    })
}
