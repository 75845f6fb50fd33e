use std::{borrow::Borrow, hash::Hash, ops::Deref, sync::Arc};

use hashbrown::HashSet;

use super::Key;

/// A value that many rows repeat, behind a pointer of one word.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shared<T>(Arc<T>);

/// Text, such as a host name.
pub type Symbol = Shared<Box<str>>;

/// Fingerprints that many rows repeat together.
pub type KeySet = [Option<Key>; 6];

impl<T: Target> Deref for Shared<T> {
    type Target = T::Borrowed;

    fn deref(&self) -> &T::Borrowed {
        (*self.0).borrow()
    }
}

/// What a shared value is read and looked up as.
pub trait Target: Borrow<Self::Borrowed> + Eq + Hash {
    type Borrowed: ?Sized + Eq + Hash;
}

impl Target for Box<str> {
    type Borrowed = str;
}

impl Target for KeySet {
    type Borrowed = Self;
}

impl Borrow<str> for Symbol {
    fn borrow(&self) -> &str {
        self
    }
}

impl Borrow<KeySet> for Shared<KeySet> {
    fn borrow(&self) -> &KeySet {
        self
    }
}

#[derive(Default)]
pub struct Interner {
    texts: HashSet<Symbol>,
    key_sets: HashSet<Shared<KeySet>>,
}

impl Interner {
    pub fn intern(&mut self, text: &str) -> Symbol {
        self.texts.get(text).cloned().unwrap_or_else(|| add(&mut self.texts, text.into()))
    }

    pub fn intern_keys(&mut self, keys: KeySet) -> Shared<KeySet> {
        self.key_sets.get(&keys).cloned().unwrap_or_else(|| add(&mut self.key_sets, keys))
    }
}

fn add<T: Clone + Eq + Hash>(pool: &mut HashSet<Shared<T>>, value: T) -> Shared<T> {
    // Unused values go whenever the set is full. The room left pays for the next sweep.
    if pool.len() == pool.capacity() {
        pool.retain(|shared| Arc::strong_count(&shared.0) > 1);
        pool.reserve(pool.len());
    }
    let shared = Shared(Arc::new(value));
    pool.insert(shared.clone());
    shared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_shared_while_in_use_and_dropped_afterwards() {
        let mut interner = Interner::default();
        let kept = interner.intern("kept");
        for host in 0..10_000 {
            interner.intern(&format!("host{host}"));
        }
        assert!(interner.texts.capacity() < 32);
        assert!(Arc::ptr_eq(&kept.0, &interner.intern("kept").0));
    }
}
