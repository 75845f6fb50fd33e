//! OVSDB's difference of two sets or maps.

use std::cmp::Ordering;

use crate::{Atom, Datum};

/// Drops what both hold, and lets `second` win where a key has two values. This both finds the
/// difference between an old and a new value, and applies a difference to an old value.
pub(crate) fn toggle<'a>(first: &Datum<'a>, second: &Datum<'a>) -> Datum<'a> {
    match (first, second) {
        (Datum::Map(first), Datum::Map(second)) => Datum::Map(merge(first, second, |pair| &pair.0)),
        (Datum::Map(_), _) | (_, Datum::Map(_)) => second.clone(),
        _ => Datum::Set(merge(first.atoms(), second.atoms(), |atom| atom)),
    }
}

fn merge<'a, T: Clone + PartialEq>(first: &[T], second: &[T], key: fn(&T) -> &Atom<'a>) -> Vec<T> {
    let mut both: Vec<&T> = first.iter().chain(second).collect();
    both.sort_by(|a, b| order(key(a), key(b)));
    both.chunk_by(|a, b| key(a) == key(b))
        .filter_map(|same_key| match same_key {
            [old, new] if old == new => None,
            _ => same_key.last().copied().cloned(),
        })
        .collect()
}

fn order(a: &Atom<'_>, b: &Atom<'_>) -> Ordering {
    fn rank<'s>(atom: &'s Atom<'s>) -> impl Ord {
        let real = match atom {
            Atom::Real(number) => Some(number.to_bits()),
            _ => None,
        };
        let (integer, boolean) = (atom.as_integer(), atom.as_boolean());
        (atom.as_uuid(), atom.as_str(), integer, boolean, real)
    }
    rank(a).cmp(&rank(b))
}
