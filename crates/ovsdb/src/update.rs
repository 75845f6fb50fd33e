//! The `table-updates2` notation, in which a server sends snapshots and changes.

use std::ops::Range;

use serde::de::{self, MapAccess};

use crate::{
    Column, Error, Replica, RowChange, Table, Uuid,
    decode::{Columns, Members, Object, Rows, Tables, parse_with, skip},
};

/// Applies one `table-updates2` object, or nothing if any of it does not parse. Returns whether
/// any change can matter to the replica's reader.
pub fn apply_updates<R: Replica>(replica: &mut R, json: &[u8]) -> Result<bool, Error> {
    Ok(Transaction::parse(R::TABLES, json)?.apply(replica))
}

/// A replica, and how many rows it was given.
pub(crate) struct Counted<R> {
    pub replica: R,
    pub rows: u64,
}

pub(crate) fn check_rows<R: Replica>(rows: u64) -> Result<u64, Error> {
    Error::check("the database", rows, R::MAX_ROWS, "rows").map(|()| rows)
}

/// Applies one row of a snapshot.
pub(crate) fn apply_initial(
    replica: &mut impl Replica,
    table: &'static Table,
    uuid: Uuid,
    json: &[u8],
) -> Result<(), Error> {
    let mut columns = Vec::with_capacity(table.columns.len());
    match parse_with(json, RowUpdate::seed(table, &mut columns))?.kind {
        Some(Kind::Insert) => replica.apply(table.name, uuid, RowChange::Insert(&columns)),
        _ => return Err(Error::malformed("a row of a snapshot is not initial")),
    };
    Ok(())
}

/// Changes that parsed, and so can be applied without failing halfway.
#[derive(Default)]
pub(crate) struct Transaction<'a> {
    rows: Vec<(&'static str, Uuid, Kind, Range<usize>)>,
    columns: Vec<Column<'a>>,
}

impl<'a> Transaction<'a> {
    pub fn parse(tables: &'static [Table], json: &'a [u8]) -> Result<Self, Error> {
        let mut transaction = Self::default();
        parse_with(json, Object(Tables(tables, &mut transaction)))?;
        Ok(transaction)
    }

    /// How many rows a replica of `rows` would have afterwards, if it may have that many.
    pub fn rows_after<R: Replica>(&self, rows: u64) -> Result<u64, Error> {
        let growth = self.rows.iter().map(|(_, _, kind, _)| match kind {
            Kind::Insert => 1,
            Kind::Modify => 0,
            Kind::Delete => -1,
        });
        check_rows::<R>(rows.saturating_add_signed(growth.sum()))
    }

    pub fn apply(&self, replica: &mut impl Replica) -> bool {
        let mut matters = false;
        for (table, uuid, kind, columns) in &self.rows {
            matters |= replica.apply(table, *uuid, kind.of(&self.columns[columns.clone()]));
        }
        matters
    }
}

impl<'a> Rows<'a> for Transaction<'a> {
    fn row<M: MapAccess<'a>>(
        &mut self,
        table: &'static Table,
        uuid: Uuid,
        map: &mut M,
    ) -> Result<(), M::Error> {
        let start = self.columns.len();
        let update = map.next_value_seed(RowUpdate::seed(table, &mut self.columns))?;
        let kind = update.kind.ok_or_else(|| de::Error::custom(ONE_KIND))?;
        let columns = start..self.columns.len();
        self.rows.push((table.name, uuid, kind, columns));
        Ok(())
    }
}

const ONE_KIND: &str = "a row needs exactly one of initial, insert, modify and delete";

#[derive(Clone, Copy)]
enum Kind {
    Insert,
    Modify,
    Delete,
}

impl Kind {
    fn of<'a>(self, columns: &'a [Column<'a>]) -> RowChange<'a> {
        match self {
            Self::Insert => RowChange::Insert(columns),
            Self::Modify => RowChange::Modify(columns),
            Self::Delete => RowChange::Delete,
        }
    }
}

struct RowUpdate<'s, 'a> {
    table: &'static Table,
    into: &'s mut Vec<Column<'a>>,
    kind: Option<Kind>,
}

impl<'s, 'a> RowUpdate<'s, 'a> {
    fn seed(table: &'static Table, into: &'s mut Vec<Column<'a>>) -> Object<Self> {
        let kind = None;
        Object(Self { table, into, kind })
    }
}

impl<'a> Members<'a> for RowUpdate<'_, 'a> {
    fn member<M: MapAccess<'a>>(&mut self, name: &str, map: &mut M) -> Result<(), M::Error> {
        self.kind = Some(match (name, self.kind) {
            ("initial" | "insert", None) => Kind::Insert,
            ("modify", None) => Kind::Modify,
            ("delete", None) => Kind::Delete,
            _ => return Err(de::Error::custom(ONE_KIND)),
        });
        if matches!(self.kind, Some(Kind::Delete)) {
            return skip(map);
        }
        let (table, into) = (self.table, &mut *self.into);
        map.next_value_seed(Object(Columns { table, into })).map(drop)
    }
}
