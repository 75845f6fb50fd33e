use hashbrown::HashMap;

use super::{Key, TrackedKeys};

/// A reference-counted multimap: the distinct values under each key, whatever the number of rows.
pub struct CountedIndex<T> {
    /// Each value with its reference count.
    counts: HashMap<Key, Vec<(T, u32)>>,
    pub tracked_keys: TrackedKeys,
}

impl<T> Default for CountedIndex<T> {
    fn default() -> Self {
        Self { counts: HashMap::new(), tracked_keys: TrackedKeys::default() }
    }
}

impl<T: Copy + PartialEq> CountedIndex<T> {
    pub fn under(&self, key: Key) -> impl Iterator<Item = T> {
        self.tracked_keys.add(key);
        self.counts.get(&key).into_iter().flatten().map(|&(value, _)| value)
    }

    /// Replaces the `old` entries of one row with `new`. Returns whether a tracked key gained or
    /// lost a value.
    pub fn replace(&mut self, old: &[(Key, T)], new: &[(Key, T)]) -> bool {
        if old == new {
            return false;
        }
        let mut matters = false;
        // Counting up first keeps a value that stays from passing through zero.
        for (values, step) in [(new, 1), (old, -1)] {
            for &(key, value) in values {
                matters |= self.count(key, value, step) && self.tracked_keys.contains(key);
            }
        }
        matters
    }

    /// Returns whether the value came or went.
    fn count(&mut self, key: Key, value: T, step: i32) -> bool {
        let counts = self.counts.entry(key).or_default();
        let Some(at) = counts.iter().position(|&(known, _)| known == value) else {
            counts.push((value, 1));
            return true;
        };
        counts[at].1 = counts[at].1.saturating_add_signed(step);
        if counts[at].1 > 0 {
            return false;
        }
        counts.swap_remove(at);
        if counts.is_empty() {
            self.counts.remove(&key);
        }
        true
    }
}
