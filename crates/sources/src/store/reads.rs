//! The lookups made on a table, which decide whether a change affects the last result.

use std::{cell::Cell, collections::BTreeSet};

use super::{TrackedKeys, Tracking};

/// A row's index in its table. It is reused after the row is deleted.
pub type RowId = u32;

/// Which members of a list to read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    #[default]
    All,
    /// Those that changed between the last evaluation and this one.
    Touched,
}

/// The numbers of the last evaluations that read a row.
#[derive(Default)]
pub struct Marks {
    pub looked_up: Cell<u32>,
    pub as_member: Cell<u32>,
}

#[derive(Default)]
pub struct ReadSet {
    /// Counts the evaluations that began again.
    pub evaluation: u32,
    pub keys: TrackedKeys,
    pub names: TrackedKeys,
    /// The keys whose members were read.
    pub lists: TrackedKeys,
    /// Whether a lookup would now answer differently.
    outdated: bool,
    /// The members that have changed since the last evaluation.
    touched: BTreeSet<RowId>,
    /// The members that the current evaluation reads again.
    pub due: BTreeSet<RowId>,
}

impl ReadSet {
    pub fn track(&mut self, tracking: Tracking) {
        if let Tracking::Restart | Tracking::Continue = tracking {
            self.evaluation =
                self.evaluation.wrapping_add(u32::from(tracking == Tracking::Restart));
            (self.due, self.outdated) = (std::mem::take(&mut self.touched), false);
        }
        for tracked_keys in [&mut self.keys, &mut self.names, &mut self.lists] {
            tracked_keys.track(tracking);
        }
    }

    pub fn mark(&self, mark: &Cell<u32>) {
        if !self.keys.is_paused() {
            mark.set(self.evaluation);
        }
    }

    /// Records whether a change to `row` affects lookups or member lists. Returns whether it
    /// affects either.
    pub fn note(&mut self, row: RowId, to_lookups: bool, to_lists: bool) -> bool {
        self.outdated |= to_lookups;
        self.touched.extend(to_lists.then_some(row));
        to_lookups || to_lists
    }

    /// Returns `None` if anything but members has changed. It also does if nothing has, so that a
    /// periodic reconcile restarts and drops unused lookups.
    pub fn touched(&self) -> Option<&BTreeSet<RowId>> {
        Some(&self.touched).filter(|touched| !self.outdated && !touched.is_empty())
    }
}
