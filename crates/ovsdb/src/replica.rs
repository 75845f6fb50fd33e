//! What the client asks of the type that holds a database's rows.

use crate::{Datum, Uuid};

/// A table to monitor. Tables and columns that the server's schema lacks are left out.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [&'static str],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column<'a> {
    pub name: &'static str,
    pub value: Datum<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum RowChange<'a> {
    /// A new row. Columns that hold their default may be left out.
    Insert(&'a [Column<'a>]),
    /// The difference to the row's last value. A column of at most one value is replaced. In a
    /// larger set each listed member is toggled. In a map an entry equal to the present one is
    /// removed, and any other is set. An insert is this same difference, applied to an empty row.
    Modify(&'a [Column<'a>]),
    Delete,
}

/// A typed copy of some of a database's columns.
///
/// A snapshot is applied to a fresh `default()`, which then replaces the old copy in one step.
/// Readers never see part of a transaction. Inside one, rows come in no particular order.
pub trait Replica: Default + Send + 'static {
    const DATABASE: &'static str;
    const TABLES: &'static [Table];
    /// A database with more rows in those tables is refused, so that memory stays bounded.
    const MAX_ROWS: u64 = 10_000_000;

    /// Applies one row's change, and returns whether it can matter to the replica's reader.
    fn apply(&mut self, table: &'static str, row: Uuid, change: RowChange<'_>) -> bool;

    /// Whether a snapshot is of a database in use. One that was just created empty is not, and
    /// must not replace the last good copy.
    fn is_populated(&self) -> bool;
}
