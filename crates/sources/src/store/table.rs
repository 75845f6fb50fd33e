use std::collections::BTreeSet;

use hashbrown::{HashMap, HashTable};
use ipnet::IpNet;
use model::name::Name;
use ovsdb::{Atom, Column, Datum, RowChange, Uuid, patch};

use super::{
    Extent, Found, Interner, Key, Row, RowId, Tracking,
    counted_index::CountedIndex,
    reads::{Marks, ReadSet},
    row::Slot,
};

/// The rows of one OVSDB table.
///
/// Every lookup is remembered until the next [`Tracking::Restart`], and a change
/// *matters* when one of those lookups would now answer differently. So no driver has a second
/// copy of its rules that says which updates to ignore. Before the first evaluation all changes matter.
pub struct Table<R> {
    slots: Vec<Slot<R>>,
    free: Vec<RowId>,
    by_uuid: HashTable<RowId>,
    by_name: HashTable<RowId>,
    /// By the keys that rows are indexed by, and by the keys of their parents.
    by_key: HashMap<Key, BTreeSet<RowId>>,
    subnets: CountedIndex<IpNet>,
    references: CountedIndex<Key>,
    interner: Interner,
    reads: ReadSet,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            by_uuid: HashTable::new(),
            by_name: HashTable::new(),
            by_key: HashMap::new(),
            subnets: CountedIndex::default(),
            references: CountedIndex::default(),
            interner: Interner::default(),
            reads: ReadSet::default(),
        }
    }
}

/// Lookups.
impl<R: Row> Table<R> {
    pub fn track(&mut self, tracking: Tracking) {
        self.reads.track(tracking);
        if tracking == Tracking::Continue {
            // The evaluation marks those again that are still members.
            self.reads.due.iter().for_each(|&id| self.slots[id as usize].marks.as_member.set(0));
        }
        self.subnets.tracked_keys.track(tracking);
        self.references.tracked_keys.track(tracking);
    }

    /// All rows. This is not remembered, so it is not for an evaluation.
    pub fn scan(&self) -> impl Iterator<Item = Found<'_, R>> {
        self.slots.iter().filter_map(Slot::found)
    }

    /// The row that `key` refers to.
    pub fn get(&self, key: Key) -> Option<Found<'_, R>> {
        let same = |&id: &RowId| Key::row(self.slots[id as usize].uuid) == key;
        let found = self.by_uuid.find(key.bits(), same);
        let found = found.and_then(|&id| self.read(id));
        if found.is_none() {
            self.reads.keys.add(key);
        }
        found
    }

    pub fn named<'a>(&'a self, name: &Name) -> impl Iterator<Item = Found<'a, R>> {
        let key = Key::of(name);
        self.reads.names.add(key);
        self.by_name
            .iter_hash(key.bits())
            .filter(move |&&id| self.slots[id as usize].name() == Some(name))
            .filter_map(|&id| self.read(id))
    }

    /// Returns the rows that are indexed by `key`, or listed by the row that it refers to.
    pub fn find(&self, key: Key) -> impl Iterator<Item = Found<'_, R>> {
        self.reads.keys.add(key);
        let ids = self.by_key.get(&key).into_iter().flatten();
        ids.filter_map(|&id| self.read(id))
    }

    /// Returns whether a row under `key` satisfies `predicate`. If one does, no new row matters.
    pub fn has_match(&self, key: Key, predicate: impl Fn(Found<'_, R>) -> bool) -> bool {
        let ids = self.by_key.get(&key).into_iter().flatten();
        let has_match = ids.filter_map(|&id| self.read(id)).any(predicate);
        if !has_match {
            self.reads.keys.add(key);
        }
        has_match
    }

    /// Like [`find`](Self::find), for a caller that caches per row: a change of one member does not
    /// invalidate the others.
    pub fn members(&self, key: Key, extent: Extent) -> impl Iterator<Item = (RowId, Found<'_, R>)> {
        self.reads.lists.add(key);
        let members = self.by_key.get(&key);
        let all = members.filter(|_| extent == Extent::All).into_iter().flatten();
        let some = members.filter(|_| extent == Extent::Touched).into_iter();
        all.chain(some.flat_map(|ids| ids.intersection(&self.reads.due))).filter_map(|&id| {
            let slot = &self.slots[id as usize];
            self.reads.mark(&slot.marks.as_member);
            Some((id, slot.found()?))
        })
    }

    /// The [members](Self::members) that have changed since the last evaluation, if nothing else has.
    pub fn touched(&self) -> Option<&BTreeSet<RowId>> {
        self.reads.touched()
    }

    /// The distinct subnets indexed by `key`, at a cost that does not grow with the rows.
    pub fn subnets(&self, key: Key) -> impl Iterator<Item = IpNet> {
        self.subnets.under(key)
    }

    /// Likewise, the distinct fingerprints.
    pub fn references(&self, key: Key) -> impl Iterator<Item = Key> {
        self.references.under(key)
    }

    fn read(&self, id: RowId) -> Option<Found<'_, R>> {
        let slot = &self.slots[id as usize];
        self.reads.mark(&slot.marks.looked_up);
        slot.found()
    }
}

/// Changes. Each returns whether it matters.
impl<R: Row> Table<R> {
    pub fn apply(&mut self, uuid: Uuid, change: RowChange<'_>) -> bool {
        let id = self.slot_of(uuid);
        let old = &self.slots[id as usize].row;
        let start = match change {
            RowChange::Insert(columns) => Some((R::default(), columns)),
            RowChange::Modify(columns) => Some((old.clone().unwrap_or_default(), columns)),
            RowChange::Delete => None,
        };
        let new = start.map(|(mut row, columns)| {
            for column in columns {
                row.update(column, &mut self.interner);
            }
            row
        });
        let matters = new != *old && self.edit(id, |slot| slot.row = new);
        self.free_if_unused(id);
        matters
    }

    /// Applies a change of the row `parent`, whose `column` lists rows of this table.
    pub fn apply_list(&mut self, parent: Uuid, column: &str, change: RowChange<'_>) -> bool {
        let parent = Key::row(parent);
        let mut matters = false;
        for id in self.unlisted_by(change, parent) {
            matters |= self.toggle_parent(id, parent);
        }
        for uuid in patch::listed(change, column).filter_map(Atom::as_uuid) {
            let id = self.slot_of(uuid);
            matters |= self.toggle_parent(id, parent);
        }
        matters
    }

    /// Like [`apply_list`](Self::apply_list), where each member of the set is a row in itself.
    pub fn apply_members(
        &mut self,
        parent: Uuid,
        column: &'static str,
        change: RowChange<'_>,
    ) -> bool {
        let parent = Key::row(parent);
        let mut matters = false;
        for id in self.unlisted_by(change, parent) {
            matters |= self.apply(self.slots[id as usize].uuid, RowChange::Delete);
            matters |= self.toggle_parent(id, parent);
        }
        for text in patch::listed(change, column).filter_map(Atom::as_str) {
            let bits = u128::from(parent.bits()) << 64 | u128::from(Key::text(text).bits());
            let uuid = Uuid(bits.to_be_bytes());
            let row = [Column { name: column, value: Datum::Atom(Atom::String(text.into())) }];
            let change = if self.has(uuid) { RowChange::Delete } else { RowChange::Insert(&row) };
            matters |= self.apply(uuid, change);
            let id = self.slot_of(uuid);
            matters |= self.toggle_parent(id, parent);
        }
        matters
    }

    /// Unlike a lookup, this is not remembered.
    pub fn has(&self, uuid: Uuid) -> bool {
        self.id_of(uuid).is_some()
    }

    /// The rows that a parent stops listing because it is deleted or replaced.
    fn unlisted_by(&self, change: RowChange<'_>, parent: Key) -> BTreeSet<RowId> {
        let ids = self.by_key.get(&parent).filter(|_| !matches!(change, RowChange::Modify(_)));
        ids.cloned().unwrap_or_default()
    }

    fn toggle_parent(&mut self, id: RowId, parent: Key) -> bool {
        let added = patch::toggle(self.by_key.entry(parent).or_default(), id);
        if !added {
            self.remove_index_entries(parent, id);
        }
        let matters = self.edit(id, |slot| {
            slot.parent_bits ^= parent.bits();
            slot.parent_count = slot.parent_count + u32::from(added) - u32::from(!added);
        });
        self.free_if_unused(id);
        let ReadSet { keys, lists, .. } = &self.reads;
        matters | self.reads.note(id, keys.contains(parent), lists.contains(parent))
    }

    /// Changes a slot, and keeps the indexes in step.
    fn edit(&mut self, id: RowId, change: impl FnOnce(&mut Slot<R>)) -> bool {
        let slot = &mut self.slots[id as usize];
        let (old_name, old) = (slot.name().map(Key::of), slot.get_index_entries());
        change(slot);
        let (new_name, new) = (slot.name().map(Key::of), slot.get_index_entries());
        let reads = &self.reads;
        let mut to_lookups = slot.marks.looked_up.get() == reads.evaluation
            || reads.keys.contains(Key::row(slot.uuid))
            || new_name.is_some_and(|name| reads.names.contains(name))
            || new.keys.iter().any(|&key| reads.keys.contains(key));
        let to_lists = !to_lookups
            && (slot.marks.as_member.get() == reads.evaluation
                || new.keys.iter().any(|&key| reads.lists.contains(key)));

        if old_name != new_name {
            if let Some(name) = old_name {
                remove_id(&mut self.by_name, name, id);
            }
            if let Some(name) = new_name {
                let slots = &self.slots;
                let hash = |&id: &RowId| slots[id as usize].name().map_or(0, |n| Key::of(n).bits());
                self.by_name.insert_unique(name.bits(), id, hash);
            }
        }
        if old.keys != new.keys {
            for key in old.keys {
                self.remove_index_entries(key, id);
            }
            for key in new.keys {
                self.by_key.entry(key).or_default().insert(id);
            }
        }
        to_lookups |= self.subnets.replace(&old.subnets, &new.subnets);
        to_lookups |= self.references.replace(&old.references, &new.references);
        self.reads.note(id, to_lookups, to_lists)
    }

    fn remove_index_entries(&mut self, key: Key, id: RowId) {
        if let Some(ids) = self.by_key.get_mut(&key) {
            ids.remove(&id);
            if ids.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    fn id_of(&self, uuid: Uuid) -> Option<RowId> {
        let same = |&id: &RowId| self.slots[id as usize].uuid == uuid;
        self.by_uuid.find(Key::row(uuid).bits(), same).copied()
    }

    fn slot_of(&mut self, uuid: Uuid) -> RowId {
        if let Some(id) = self.id_of(uuid) {
            return id;
        }
        let slot =
            Slot { uuid, row: None, parent_count: 0, parent_bits: 0, marks: Marks::default() };
        let id = if let Some(id) = self.free.pop() {
            self.slots[id as usize] = slot;
            id
        } else {
            self.slots.push(slot);
            (self.slots.len() - 1) as RowId
        };
        let slots = &self.slots;
        let hash = |&id: &RowId| Key::row(slots[id as usize].uuid).bits();
        self.by_uuid.insert_unique(Key::row(uuid).bits(), id, hash);
        id
    }

    fn free_if_unused(&mut self, id: RowId) {
        let slot = &self.slots[id as usize];
        if slot.row.is_none() && slot.parent_count == 0 {
            remove_id(&mut self.by_uuid, Key::row(slot.uuid), id);
            self.free.push(id);
        }
    }
}

fn remove_id(index: &mut HashTable<RowId>, key: Key, id: RowId) {
    if let Ok(entry) = index.find_entry(key.bits(), |&other| other == id) {
        entry.remove();
    }
}
