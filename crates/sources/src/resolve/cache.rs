//! The cached results of the last evaluation, so that a change of one port reads only that port.
//! Candidates, hosts, subnets and skips are cached; conflicts are resolved again each time. A
//! change of any other row than a [member](crate::store::Table::members) invalidates the cache.

use std::{collections::BTreeSet, sync::Arc};

use hashbrown::HashMap;
use ipnet::IpNet;
use model::{
    chassis::Chassis,
    evpn::Domain,
    exposure::{ProviderAddress, RoutedHost, RoutedSubnet, Skip},
    settings::Settings,
};

use super::sorted_entries::CacheOwner;
use super::sorted_entries::SortedEntries;
use crate::store::Key;
use crate::store::{Extent, RowId, Tracking};

/// The exposed prefixes of each tenant network.
pub type TenantNetworks = HashMap<Key, Vec<(Domain, IpNet)>>;

/// A candidate address, and the length of its subnet.
pub type CandidateEntry = (ProviderAddress, u8);

#[derive(Default)]
pub struct ExposureCache {
    /// The inputs of the cached results. `None` after an invalidation.
    owner: Option<(Chassis, Settings)>,
    /// Which ports the current evaluation reads.
    pub extent: Extent,
    pub candidates: SortedEntries<CandidateEntry>,
    pub hosts: SortedEntries<RoutedHost>,
    pub skips: SortedEntries<Skip>,
    /// Cached tenant subnets. Provider addresses win conflicts, so any change to `candidates`
    /// invalidates this.
    pub subnets: Option<(Vec<RoutedSubnet>, Arc<TenantNetworks>)>,
    /// The networks for which `hosts` was computed.
    networks: Arc<TenantNetworks>,
}

impl ExposureCache {
    /// Invalidates the whole cache if `matters` is true, and returns it. Call it for every table
    /// except the port table.
    pub fn invalidate_if(&mut self, matters: bool) -> bool {
        self.owner.take_if(|_| matters);
        matters
    }

    /// Starts an evaluation, and returns how the read sets continue. `touched` are the changed
    /// ports, or `None` if another row has changed.
    pub fn begin(
        &mut self,
        chassis: &Chassis,
        settings: &Settings,
        touched: Option<&BTreeSet<RowId>>,
    ) -> Tracking {
        let same = self.owner.as_ref().is_some_and(|it| (&it.0, &it.1) == (chassis, settings));
        let Some(touched) = touched.filter(|_| same) else {
            *self = Self { owner: Some((chassis.clone(), settings.clone())), ..Self::default() };
            return Tracking::Restart;
        };
        self.extent = Extent::Touched;
        let is_stale = |cache_owner| matches!(cache_owner, CacheOwner::LocalPort(row) if touched.contains(&row));
        if self.subnets.is_some() && self.candidates.cache_owners().any(is_stale) {
            self.invalidate_subnets();
        }
        self.retain(|cache_owner| match cache_owner {
            CacheOwner::Evaluation => false,
            CacheOwner::FloatingIps | CacheOwner::Subnets => true,
            CacheOwner::LocalPort(row) | CacheOwner::TenantPort(row) => !touched.contains(&row),
        });
        Tracking::Continue
    }

    pub fn add_candidate(&mut self, candidate: CandidateEntry, cache_owner: CacheOwner) {
        // What each evaluation finds again is the same each time.
        if cache_owner != CacheOwner::Evaluation {
            self.invalidate_subnets();
        }
        self.candidates.push(candidate, cache_owner);
    }

    fn invalidate_subnets(&mut self) {
        if self.subnets.take().is_some() {
            self.skips.retain(|cache_owner| cache_owner != CacheOwner::Subnets);
        }
    }

    /// Returns which ports of these networks have to be read.
    pub fn begin_tenants(&mut self, networks: &Arc<TenantNetworks>) -> Extent {
        if self.networks == *networks {
            return self.extent;
        }
        self.networks.clone_from(networks);
        self.retain(|cache_owner| !matches!(cache_owner, CacheOwner::TenantPort(_)));
        Extent::All
    }

    fn retain(&mut self, is_valid: impl Fn(CacheOwner) -> bool) {
        self.candidates.retain(&is_valid);
        self.hosts.retain(&is_valid);
        self.skips.retain(&is_valid);
    }
}
