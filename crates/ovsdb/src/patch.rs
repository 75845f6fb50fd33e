//! How OVSDB's differences apply to sets and maps. An insert is a difference to an empty row.

use std::collections::BTreeMap;

use crate::{Atom, RowChange};

/// The members that a change lists for the set `column`.
pub fn listed<'a>(change: RowChange<'a>, column: &str) -> impl Iterator<Item = &'a Atom<'a>> {
    let columns = match change {
        RowChange::Insert(columns) | RowChange::Modify(columns) => columns,
        RowChange::Delete => &[],
    };
    let requested = columns.iter().find(|listed| listed.name == column);
    requested.into_iter().flat_map(|listed| listed.value.atoms())
}

/// Applies a listed map entry: one equal to the present entry removes it, any other replaces it.
///
/// `listed` is `None` for a value that means the same as no entry. Whether such a value was set or
/// removed, nothing is left, so it need not be remembered. All other values must compare equal
/// only when their text does.
pub fn entry<T: PartialEq>(present: &mut Option<T>, listed: Option<T>) {
    *present = listed.filter(|listed| present.as_ref() != Some(listed));
}

/// [`entry`], for a key whose empty value means the same as no entry.
pub fn text<T: PartialEq>(present: &mut Option<T>, listed: &str, parse: impl FnOnce(&str) -> T) {
    entry(present, (!listed.is_empty()).then(|| parse(listed)));
}

/// [`entry`], for a map that is kept whole.
pub fn map<K: Ord, V: PartialEq>(map: &mut BTreeMap<K, V>, key: K, listed: V) {
    let mut present = map.remove(&key);
    entry(&mut present, Some(listed));
    map.extend(present.map(|value| (key, value)));
}

/// Applies a listed member of a set that may hold several, and returns whether it is now in it.
pub fn toggle<T>(set: &mut impl Set<T>, member: T) -> bool {
    let added = !set.remove_member(&member);
    if added {
        set.extend([member]);
    }
    added
}

pub trait Set<T>: Extend<T> {
    /// Returns whether it was there.
    fn remove_member(&mut self, member: &T) -> bool;
}

impl<T: Ord> Set<T> for std::collections::BTreeSet<T> {
    fn remove_member(&mut self, member: &T) -> bool {
        self.remove(member)
    }
}

impl<T: PartialEq, const INLINE: usize> Set<T> for smallvec::SmallVec<T, INLINE> {
    fn remove_member(&mut self, member: &T) -> bool {
        let at = self.iter().position(|present| present == member);
        at.map(|at| self.remove(at)).is_some()
    }
}
