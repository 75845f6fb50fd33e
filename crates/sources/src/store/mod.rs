//! Compact, indexed row storage with read tracking.

mod counted_index;
mod key;
mod reads;
mod row;
mod symbol;
mod table;

pub(super) use key::{Key, Tracked, TrackedKeys, Tracking};
pub(super) use reads::{Extent, RowId};
pub(super) use row::{Found, IndexEntries, Row};
pub(super) use symbol::{Interner, KeySet, Shared, Symbol};
pub(super) use table::Table;
