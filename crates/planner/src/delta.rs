//! The few exposures in which two sets differ, so that one port costs one port's work.

use std::{collections::BTreeSet, net::IpAddr};

use model::{
    evpn::Domain,
    exposure::{Claim, Exposures, ProviderAddress, RoutedHost},
};

/// Two parts of the exposures. Whatever is in neither has not changed.
pub struct Delta {
    pub before: Exposures,
    pub after: Exposures,
}

type AddressKey = (Domain, IpAddr);

fn of_direct(direct: &ProviderAddress) -> AddressKey {
    (direct.domain, direct.address)
}

fn of_host(host: &RoutedHost) -> AddressKey {
    (host.domain, host.address)
}

impl Delta {
    /// `None` if more than single addresses changed, since what addresses share may then differ.
    pub fn between(before: &Exposures, after: &Exposures) -> Option<Self> {
        // No `..`, so that a new field cannot be left out of the comparison.
        let Exposures {
            addresses: direct,
            hosts,
            skipped: _,
            is_chassis_unknown: _,
            gateways: _,
            providers,
            unmanaged_localnets,
            unrouted_bridges,
            vnis,
            undecided_vlans,
            unmatched_entries,
            subnets,
            stretched,
        } = before;
        let comparable = *providers == after.providers
            && *unmanaged_localnets == after.unmanaged_localnets
            && *unrouted_bridges == after.unrouted_bridges
            && *vnis == after.vnis
            && *undecided_vlans == after.undecided_vlans
            && *unmatched_entries == after.unmatched_entries
            && *subnets == after.subnets
            && *stretched == after.stretched;
        if !comparable {
            return None;
        }
        let mut direct = changed(direct, &after.addresses, of_direct);
        let hosts = changed(hosts, &after.hosts, of_host);

        // A host is announced only over its subnet, and that only over its gateway. So the hosts
        // of a gateway that changed would have to be looked at too.
        if after.subnets.iter().any(|subnet| direct.contains(&(subnet.domain, subnet.next_hop))) {
            return None;
        }
        let mut bridged = BTreeSet::new();
        for one in
            [before, after].into_iter().flat_map(|all| pick(&all.addresses, &direct, of_direct))
        {
            if one.domain != after.providers[one.provider.0 as usize].domain {
                // A router with a VNI of its own: its links come and go with its gateway.
                return None;
            } else if let (Domain::Bridged(_), Some(mac)) = (one.domain, one.mac) {
                bridged.insert((one.domain, mac));
            }
        }
        if !bridged.is_empty() {
            // The addresses of one MAC share its forwarding entry.
            let shares = |it: &&ProviderAddress| {
                it.mac.is_some_and(|mac| bridged.contains(&(it.domain, mac)))
            };
            direct.extend(after.addresses.iter().filter(shares).map(of_direct));
        }

        let hosts = [before, after].map(|all| pick(&all.hosts, &hosts, of_host));
        let subnets = hosts.iter().flatten().map(|host| (host.domain, host.subnet)).collect();
        let subnets = pick(&after.subnets, &subnets, |subnet| (subnet.domain, subnet.prefix));
        direct.extend(subnets.iter().map(|subnet| (subnet.domain, subnet.next_hop)));

        let [hosts_before, hosts_after] = hosts;
        let part = |all: &Exposures, hosts| Exposures {
            providers: all.providers.clone(),
            unmanaged_localnets: all.unmanaged_localnets.clone(),
            unrouted_bridges: all.unrouted_bridges.clone(),
            addresses: pick(&all.addresses, &direct, of_direct),
            subnets: subnets.clone(),
            hosts,
            ..Exposures::default()
        };
        Some(Self { before: part(before, hosts_before), after: part(after, hosts_after) })
    }

    pub fn has_migration_target(&self) -> bool {
        let mut addresses = self.before.addresses.iter().chain(&self.after.addresses);
        addresses.any(|it| it.claim == Claim::MigrationTarget)
    }

    pub fn is_empty(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .all(|part| part.addresses.is_empty() && part.hosts.is_empty())
    }
}

/// Returns the keys at which two sorted lists differ.
fn changed<'a, T: PartialEq>(
    mut a: &'a [T],
    mut b: &'a [T],
    get_key: fn(&T) -> AddressKey,
) -> BTreeSet<AddressKey> {
    let mut changed = Vec::new();
    loop {
        let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        (a, b) = (&a[same..], &b[same..]);
        let Some(lowest) = a.first().into_iter().chain(b.first()).map(get_key).min() else {
            return changed.into_iter().collect();
        };
        changed.push(lowest);
        for list in [&mut a, &mut b] {
            if list.first().is_some_and(|first| get_key(first) == lowest) {
                *list = &list[1..];
            }
        }
    }
}

fn pick<T: Clone, K: Ord>(sorted: &[T], keys: &BTreeSet<K>, key: fn(&T) -> K) -> Vec<T> {
    let found = keys.iter().filter_map(|expected| sorted.binary_search_by_key(expected, key).ok());
    found.map(|at| sorted[at].clone()).collect()
}
