//! Standalone database files, as in ovsdb(5). `ovsdb-client backup` writes the same format.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    marker::PhantomData,
    path::Path,
};

use openssl::sha::Sha1;
use serde::{Deserialize, de::MapAccess};

use crate::{
    Column, Error, Replica, RowChange, Table, Uuid,
    decode::{Columns, Nullable, Object, Rows, Tables, parse, parse_with},
    diff::toggle,
    schema::Schema,
};

const MAGIC: &[u8] = b"OVSDB JSON ";
/// As much of `OVSDB CLUSTER` as [`read`] returns.
const CLUSTER_MAGIC: &[u8] = b"OVSDB CLUST";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// A file's bytes. Of one that is no database, only enough for [`load`] to say so.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes == MAGIC {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The state after a file's last transaction.
pub fn load<R: Replica>(bytes: &[u8]) -> Result<R, Error> {
    Log::open(bytes)?.replay()
}

/// A file's transactions, to be applied in order to a replica that starts empty.
pub struct Log<'a, R> {
    schema: Schema,
    records: Vec<Record<'a>>,
    next: usize,
    /// The last record that gives whole values. Only up to it are old values needed.
    last_whole: usize,
    rows: HashMap<(&'static str, Uuid), Vec<Column<'a>>>,
    replica: PhantomData<fn(&mut R)>,
}

#[derive(Clone, Copy, Deserialize)]
struct Record<'a> {
    #[serde(skip)]
    json: &'a [u8],
    #[serde(default, rename = "_is_diff")]
    is_diff: bool,
}

impl<'a, R: Replica> Log<'a, R> {
    /// Checks that the file is whole and holds the replica's database.
    pub fn open(mut bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.starts_with(GZIP_MAGIC) {
            return Err(Error::Gzip);
        } else if bytes.starts_with(CLUSTER_MAGIC) {
            return Err(Error::Clustered);
        } else if !bytes.starts_with(MAGIC) {
            return Err(Error::NotStandalone);
        }
        let schema = Schema::parse(take_record(&mut bytes, 0)?).map_err(in_record(0))?;
        if schema.name != R::DATABASE {
            let (found, expected) = (schema.name, R::DATABASE);
            return Err(Error::WrongDatabase { found, expected });
        }
        let mut records = Vec::new();
        while !bytes.trim_ascii_start().is_empty() {
            let number = records.len() + 1;
            let json = take_record(&mut bytes, number)?;
            records.push(Record { json, ..parse(json).map_err(in_record(number))? });
        }
        let last_whole = records.iter().rposition(|record| !record.is_diff);
        Ok(Self {
            schema,
            records,
            next: 0,
            last_whole: last_whole.unwrap_or(0),
            rows: HashMap::new(),
            replica: PhantomData,
        })
    }

    /// Returns the tables and columns that `R` reads and the file's schema lacks.
    pub fn list_missing_columns(&self) -> Vec<(&'static str, &'static str)> {
        self.schema.missing(R::TABLES)
    }

    /// Applies every transaction to an empty replica.
    pub fn replay(mut self) -> Result<R, Error> {
        let mut replica = R::default();
        while self.step(&mut replica)?.is_some() {}
        Ok(replica)
    }

    /// Applies the next transaction, and returns whether it can matter to the replica's reader,
    /// or `None` at the end. After an error the replica may hold part of the transaction.
    pub fn step(&mut self, replica: &mut R) -> Result<Option<bool>, Error> {
        let Some(&Record { json, is_diff }) = self.records.get(self.next) else {
            return Ok(None);
        };
        self.next += 1;
        let number = self.next;
        let mut step = Step { log: self, replica, is_diff, matters: false };
        parse_with(json, Object(Tables(R::TABLES, &mut step))).map_err(in_record(number))?;
        Ok(Some(step.matters))
    }
}

/// Records are numbered as by `ovsdb-tool show-log`: the schema is record 0.
fn in_record(number: usize) -> impl Fn(Error) -> Error {
    move |cause| Error::Record { number, cause: Box::new(cause) }
}

fn take_record<'a>(bytes: &mut &'a [u8], number: usize) -> Result<&'a [u8], Error> {
    // Record 1 of a backup or a compacted file holds the whole database.
    let truncated = if number > 1 { Error::Truncated { number } } else { Error::TruncatedSnapshot };
    let malformed = |cause| in_record(number)(Error::malformed(cause));
    let Some((length, checksum, rest)) = split_header(bytes) else {
        let is_partial_header =
            !bytes.contains(&b'\n') && (bytes.starts_with(MAGIC) || MAGIC.starts_with(bytes));
        return Err(if is_partial_header { truncated } else { malformed("the header is damaged") });
    };
    let (json, rest) = rest.split_at_checked(length).ok_or(truncated)?;
    let mut sha1 = Sha1::new();
    sha1.update(json);
    let actual = sha1.finish().map(|byte| format!("{byte:02x}")).concat();
    if !actual.eq_ignore_ascii_case(checksum) {
        return Err(malformed("the checksum does not match"));
    }
    *bytes = rest;
    Ok(json)
}

fn split_header(bytes: &[u8]) -> Option<(usize, &str, &[u8])> {
    let bytes = bytes.strip_prefix(MAGIC)?;
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    let (length, checksum) = str::from_utf8(&bytes[..end]).ok()?.split_once(' ')?;
    Some((length.parse().ok()?, checksum, &bytes[end + 1..]))
}

struct Step<'s, 'a, R> {
    log: &'s mut Log<'a, R>,
    replica: &'s mut R,
    is_diff: bool,
    matters: bool,
}

impl<'a, R: Replica> Rows<'a> for Step<'_, 'a, R> {
    fn row<M: MapAccess<'a>>(
        &mut self,
        table: &'static Table,
        uuid: Uuid,
        map: &mut M,
    ) -> Result<(), M::Error> {
        let mut columns = Vec::new();
        let into = &mut columns;
        let row = map.next_value_seed(Nullable(Object(Columns { table, into })))?;
        let deleted = row.is_none();
        let (log, table) = (&mut *self.log, table.name);
        let keep_values = log.next <= log.last_whole;
        if deleted {
            if log.rows.remove(&(table, uuid)).is_some() {
                self.matters |= self.replica.apply(table, uuid, RowChange::Delete);
            }
        } else if let Some(stored) = log.rows.get_mut(&(table, uuid)) {
            if keep_values || !self.is_diff {
                columns.retain_mut(|column| {
                    let many = log.schema.holds_many(table, column.name);
                    store(stored, column, many, self.is_diff)
                });
            }
            if !columns.is_empty() {
                self.matters |= self.replica.apply(table, uuid, RowChange::Modify(&columns));
            }
        } else {
            self.matters |= self.replica.apply(table, uuid, RowChange::Insert(&columns));
            let stored = if keep_values { columns } else { Vec::new() };
            log.rows.insert((table, uuid), stored);
        }
        Ok(())
    }
}

/// Records a column's new value in `row`, leaves the difference in `column`, and returns whether
/// there is one.
fn store<'a>(
    row: &mut Vec<Column<'a>>,
    column: &mut Column<'a>,
    many: bool,
    is_diff: bool,
) -> bool {
    let Some(old) = row.iter_mut().find(|old| old.name == column.name) else {
        row.push(column.clone());
        return true;
    };
    if many && is_diff {
        old.value = toggle(&old.value, &column.value);
    } else if old.value == column.value {
        return false;
    } else if many {
        let difference = toggle(&old.value, &column.value);
        old.value = std::mem::replace(&mut column.value, difference);
    } else {
        old.value = column.value.clone();
    }
    true
}
