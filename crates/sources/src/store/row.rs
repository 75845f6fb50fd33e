//! The interface of a row type, and a row's slot in a table.

use std::ops::Deref;

use ipnet::IpNet;
use model::name::Name;
use ovsdb::{Column, Uuid};
use smallvec::SmallVec;

use super::{Interner, Key, reads::Marks};

/// The parsed columns of a row. The default is a row whose columns hold their defaults.
pub trait Row: Clone + Default + PartialEq {
    /// Applies one column's difference.
    fn update(&mut self, column: &Column<'_>, interner: &mut Interner);

    /// What [`Table::named`](super::Table::named) finds it by. Few rows may share one.
    fn name(&self) -> Option<&Name> {
        None
    }

    /// Adds the row's secondary index entries. `parent` is the row that lists it.
    fn add_index_entries(&self, _parent: Option<Key>, _filing: &mut IndexEntries) {}
}

#[derive(Default)]
pub struct IndexEntries {
    /// For [`Table::find`](super::Table::find).
    pub keys: SmallVec<Key, 4>,
    /// For [`Table::subnets`](super::Table::subnets).
    pub subnets: SmallVec<(Key, IpNet), 2>,
    /// For [`Table::references`](super::Table::mentions).
    pub references: SmallVec<(Key, Key), 2>,
}

/// A row, or a placeholder for one that a parent lists before its insertion or after its deletion.
pub(super) struct Slot<R> {
    pub uuid: Uuid,
    pub row: Option<R>,
    /// How many rows list it, and the XOR of their keys: with one parent, that parent's key.
    pub parent_count: u32,
    pub parent_bits: u64,
    pub marks: Marks,
}

impl<R: Row> Slot<R> {
    fn parent(&self) -> Option<Key> {
        Key::from_bits(self.parent_bits).filter(|_| self.parent_count == 1)
    }

    pub fn found(&self) -> Option<Found<'_, R>> {
        Some(Found { row: self.row.as_ref()?, slot: self })
    }

    pub fn name(&self) -> Option<&Name> {
        self.row.as_ref()?.name()
    }

    pub fn get_index_entries(&self) -> IndexEntries {
        let mut index_entries = IndexEntries::default();
        if let Some(row) = &self.row {
            row.add_index_entries(self.parent(), &mut index_entries);
        }
        index_entries
    }
}

/// A row that a lookup found.
pub struct Found<'a, R> {
    pub row: &'a R,
    slot: &'a Slot<R>,
}

impl<R> Clone for Found<'_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Found<'_, R> {}

impl<R> Deref for Found<'_, R> {
    type Target = R;

    fn deref(&self) -> &R {
        self.row
    }
}

impl<R: Row> Found<'_, R> {
    pub fn uuid(&self) -> Uuid {
        self.slot.uuid
    }

    pub fn key(&self) -> Key {
        Key::row(self.slot.uuid)
    }

    /// The row that lists it, if there is exactly one.
    pub fn parent(&self) -> Option<Key> {
        self.slot.parent()
    }
}
