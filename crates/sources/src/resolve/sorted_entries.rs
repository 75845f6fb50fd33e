//! A long sorted list, of which an evaluation replaces a few entries.

use std::cmp::Ordering;

use crate::store::RowId;

/// The row or step that added an entry. The entry is stale when that changes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CacheOwner {
    /// Each evaluation finds it again.
    #[default]
    Evaluation,
    /// Valid until the cache is invalidated.
    FloatingIps,
    /// Valid while the cached subnets are.
    Subnets,
    LocalPort(RowId),
    TenantPort(RowId),
}

/// With more new entries than this, one sort is faster than inserting each.
const FEW: usize = 8;

pub struct SortedEntries<T> {
    entries: Vec<(T, CacheOwner)>,
    /// The length of the sorted prefix of `entries`.
    sorted: usize,
}

impl<T> Default for SortedEntries<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), sorted: 0 }
    }
}

impl<T> SortedEntries<T> {
    pub fn push(&mut self, entry: T, cache_owner: CacheOwner) {
        self.entries.push((entry, cache_owner));
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.entries.iter().map(|(entry, _)| entry)
    }

    pub fn cache_owners(&self) -> impl Iterator<Item = CacheOwner> {
        self.entries.iter().map(|(_, cache_owner)| *cache_owner)
    }

    pub fn retain(&mut self, is_valid: impl Fn(CacheOwner) -> bool) {
        let unsorted = &self.entries[self.sorted..];
        let unsorted = unsorted.iter().filter(|(_, cache_owner)| is_valid(*cache_owner)).count();
        self.entries.retain(|(_, cache_owner)| is_valid(*cache_owner));
        self.sorted = self.entries.len() - unsorted;
    }

    /// A stable sort. `order` must be the same each time.
    pub fn sort_by(&mut self, order: impl Fn(&T, &T) -> Ordering) {
        let entries = &mut self.entries;
        if entries.len() - self.sorted > FEW {
            entries.sort_by(|(a, _), (b, _)| order(a, b));
        } else {
            for new in self.sorted..entries.len() {
                let precedes = |(old, _): &(T, _)| order(old, &entries[new].0).is_le();
                let sort_key = entries[..new].partition_point(precedes);
                entries[sort_key..=new].rotate_right(1);
            }
        }
        self.sorted = entries.len();
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn it_sorts_like_a_plain_list(
            rounds in vec((vec((0..20u8, 0..5u32), 0..2 * FEW), 0..5u32, any::<bool>()), 0..12),
        ) {
            let (mut kept, mut plain) = (SortedEntries::default(), Vec::new());
            for (new, stale, sorts) in rounds {
                for entry @ (_, row) in new {
                    kept.push(entry, CacheOwner::LocalPort(row));
                    plain.push(entry);
                }
                kept.retain(|cache_owner| cache_owner != CacheOwner::LocalPort(stale));
                plain.retain(|(_, row)| *row != stale);
                if sorts {
                    kept.sort_by(|a, b| a.0.cmp(&b.0));
                    plain.sort_by_key(|entry| entry.0);
                }
                prop_assert_eq!(&Vec::from_iter(kept.iter().copied()), &plain);
            }
        }
    }
}
