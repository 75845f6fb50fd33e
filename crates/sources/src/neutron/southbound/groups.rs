//! `Logical_DP_Group`. A group can hold every datapath, so its changes are applied in place.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use ovsdb::{Atom, RowChange, Uuid, patch};
use smallvec::SmallVec;

use crate::store::{Key, TrackedKeys, Tracking};

#[derive(Default)]
pub struct DatapathGroups {
    /// Of the groups that are not empty.
    members: HashMap<Key, BTreeSet<Key>>,
    by_datapath: HashMap<Key, SmallVec<Key, 2>>,
    /// The datapaths whose groups were looked up, and the groups that were asked if they are empty.
    tracked_keys: TrackedKeys,
}

impl DatapathGroups {
    pub fn track(&mut self, tracking: Tracking) {
        self.tracked_keys.track(tracking);
    }

    /// This is not remembered, so it is not for an evaluation.
    pub fn members(&self, group: Key) -> impl Iterator<Item = Key> {
        self.members.get(&group).into_iter().flatten().copied()
    }

    pub fn of(&self, datapath: Key) -> &[Key] {
        self.tracked_keys.add(datapath);
        self.by_datapath.get(&datapath).map_or(&[], |groups| groups)
    }

    pub fn is_empty(&self, group: Key) -> bool {
        self.tracked_keys.add(group);
        !self.members.contains_key(&group)
    }

    /// Returns whether a lookup of this reconcile would now answer differently.
    pub fn apply(&mut self, row: Uuid, change: RowChange<'_>) -> bool {
        let group = Key::row(row);
        let mut members = self.members.remove(&group).unwrap_or_default();
        let was_empty = members.is_empty();
        let dropped = match change {
            RowChange::Modify(_) => BTreeSet::new(),
            RowChange::Insert(_) | RowChange::Delete => members.clone(),
        };
        let listed = patch::listed(change, "datapaths").filter_map(Atom::as_uuid);
        let mut matters = false;
        for datapath in dropped.into_iter().chain(listed.map(Key::row)) {
            patch::toggle(&mut members, datapath);
            let groups = self.by_datapath.entry(datapath).or_default();
            patch::toggle(groups, group);
            if groups.is_empty() {
                self.by_datapath.remove(&datapath);
            }
            matters |= self.tracked_keys.contains(datapath);
        }
        matters |= was_empty != members.is_empty() && self.tracked_keys.contains(group);
        if !members.is_empty() {
            self.members.insert(group, members);
        }
        matters
    }
}
