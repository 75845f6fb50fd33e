use std::{
    cell::RefCell,
    hash::{BuildHasher, Hash, RandomState},
    num::NonZeroU64,
    sync::LazyLock,
};

use hashbrown::{DefaultHashBuilder, HashSet};
use ovsdb::Uuid;

/// A 64-bit fingerprint, which stands in for a value that is only ever compared.
///
/// It is SipHash with a random key, so tenants cannot prepare two texts with one fingerprint.
/// The order of keys therefore means nothing, and must never decide a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(NonZeroU64);

impl Key {
    pub fn of(value: impl Hash) -> Self {
        static SIPHASH: LazyLock<RandomState> = LazyLock::new(Default::default);
        Self::from_hash(SIPHASH.hash_one(value))
    }

    /// The prefix is not UTF-8, so that no text equals an index key such as `("localnets", ())`.
    pub fn text(text: &str) -> Self {
        Self::of((0xfe_u8, text))
    }

    /// A reference to a row. No tenant chooses a row's UUID, so a faster hash function suffices.
    pub fn row(uuid: Uuid) -> Self {
        static FOLDHASH: LazyLock<DefaultHashBuilder> = LazyLock::new(Default::default);
        Self::from_hash(FOLDHASH.hash_one(uuid))
    }

    fn from_hash(hash: u64) -> Self {
        Self(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }

    pub(super) fn bits(self) -> u64 {
        self.0.get()
    }

    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }
}

/// The operation on a table's read set.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracking {
    /// Clears it for a new evaluation.
    Restart,
    /// Extends it for an evaluation that builds on the last one.
    Continue,
    /// Stops recording lookups.
    Pause,
    Resume,
}

/// Tables that record which rows and keys an evaluation has read.
pub trait Tracked {
    fn track(&mut self, tracking: Tracking);

    /// Reads them, and changes nothing about which updates matter.
    fn read_untracked<T>(&mut self, read: impl FnOnce(&Self) -> T) -> T {
        self.track(Tracking::Pause);
        let found = read(self);
        self.track(Tracking::Resume);
        found
    }
}

/// The keys that were looked up, found or not.
#[derive(Default)]
pub struct TrackedKeys {
    keys: RefCell<HashSet<Key>>,
    paused: bool,
}

impl TrackedKeys {
    pub fn add(&self, key: Key) {
        if !self.paused {
            self.keys.borrow_mut().insert(key);
        }
    }

    pub fn contains(&self, key: Key) -> bool {
        self.keys.borrow().contains(&key)
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn track(&mut self, tracking: Tracking) {
        self.paused = tracking == Tracking::Pause;
        if tracking == Tracking::Restart {
            self.keys.get_mut().clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::name::Name;

    #[test]
    fn chosen_texts_get_distinct_keys() {
        // Runs of one byte, with one difference, cancel out in a multiply-and-fold hash.
        let texts = (0..=64).flat_map(|length| {
            (0..length).flat_map(move |index| {
                ["\0", "\u{7f}"].map(|fill| fill.repeat(index) + "a" + &fill.repeat(length - index))
            })
        });
        let texts = Vec::from_iter(texts);
        assert_eq!(
            HashSet::<Key>::from_iter(texts.iter().map(|it| Key::text(it))).len(),
            texts.len()
        );
    }

    #[test]
    fn a_text_cannot_equal_an_index_key() {
        assert_ne!(Key::text("localnets"), Key::of(("localnets", ())));
        assert_ne!(Key::text("\u{1}\0\0\0\0\0\0\0port"), Key::of(Name::from("port")));
    }
}
