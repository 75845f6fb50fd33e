//! JSON to borrowed rows, with no tree in between.

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use crate::{Atom, Column, Datum, Error, Table, Uuid};

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Error> {
    parse_with(json, PhantomData)
}

pub(crate) fn parse_with<'a, S: DeserializeSeed<'a>>(
    json: &'a [u8],
    seed: S,
) -> Result<S::Value, Error> {
    // Checking the encoding once is faster than letting the parser check each string.
    let json = str::from_utf8(json).map_err(Error::malformed)?;
    let mut parser = serde_json::Deserializer::from_str(json);
    let value = seed.deserialize(&mut parser).map_err(Error::malformed)?;
    parser.end().map_err(Error::malformed)?;
    Ok(value)
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Takes the members of a JSON object one by one.
pub(crate) trait Members<'a> {
    /// Must take exactly one value from `map`.
    fn member<M: MapAccess<'a>>(&mut self, name: &str, map: &mut M) -> Result<(), M::Error>;
}

/// Feeds an object to its [`Members`], and hands them back.
pub(crate) struct Object<T>(pub T);

impl<'a, T: Members<'a>> DeserializeSeed<'a> for Object<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<T, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'a, T: Members<'a>> Visitor<'a> for Object<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<T, M::Error> {
        while let Some(Text(name)) = map.next_key()? {
            self.0.member(&name, &mut map)?;
        }
        Ok(self.0)
    }
}

/// Appends the columns of a row that `table` asks for.
pub(crate) struct Columns<'s, 'a> {
    pub table: &'static Table,
    pub into: &'s mut Vec<Column<'a>>,
}

impl<'a> Members<'a> for Columns<'_, 'a> {
    fn member<M: MapAccess<'a>>(&mut self, name: &str, map: &mut M) -> Result<(), M::Error> {
        let Some(name) = self.table.columns.iter().find(|&&known| known == name) else {
            return skip(map);
        };
        let value = map.next_value()?;
        self.into.push(Column { name, value });
        Ok(())
    }
}

/// A row of a file, which is `null` when it was deleted.
pub(crate) struct Nullable<S>(pub S);

impl<'a, S: DeserializeSeed<'a>> DeserializeSeed<'a> for Nullable<S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_option(self)
    }
}

impl<'a, S: DeserializeSeed<'a>> Visitor<'a> for Nullable<S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row or null")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(json).map(Some)
    }
}

/// Takes the rows of an object of tables, each an object of rows by UUID.
pub(crate) trait Rows<'a> {
    /// Must take exactly one value from `map`.
    fn row<M: MapAccess<'a>>(
        &mut self,
        table: &'static Table,
        uuid: Uuid,
        map: &mut M,
    ) -> Result<(), M::Error>;
}

/// Feeds the rows of the given tables to [`Rows`], and skips every other member.
pub(crate) struct Tables<'s, T>(pub &'static [Table], pub &'s mut T);

impl<'a, T: Rows<'a>> Members<'a> for Tables<'_, T> {
    fn member<M: MapAccess<'a>>(&mut self, name: &str, map: &mut M) -> Result<(), M::Error> {
        match self.0.iter().find(|table| table.name == name) {
            Some(table) => map.next_value_seed(Object(RowsOf(table, self.1))).map(drop),
            None => skip(map),
        }
    }
}

struct RowsOf<'s, T>(&'static Table, &'s mut T);

impl<'a, T: Rows<'a>> Members<'a> for RowsOf<'_, T> {
    fn member<M: MapAccess<'a>>(&mut self, name: &str, map: &mut M) -> Result<(), M::Error> {
        let uuid = name.parse().map_err(de::Error::custom)?;
        self.1.row(self.0, uuid, map)
    }
}

pub(crate) fn skip<'a, M: MapAccess<'a>>(map: &mut M) -> Result<(), M::Error> {
    map.next_value::<IgnoredAny>().map(drop)
}

pub(crate) fn required<T, E: de::Error>(element: Option<T>) -> Result<T, E> {
    element.ok_or_else(|| E::custom("an array is too short"))
}

impl<'a> Deserialize<'a> for Uuid {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        let Text(text) = Text::deserialize(json)?;
        text.parse().map_err(de::Error::custom)
    }
}

impl<'a> Deserialize<'a> for Datum<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(DatumVisitor)
    }
}

impl<'a> Deserialize<'a> for Atom<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        match Datum::deserialize(json)? {
            Datum::Atom(atom) => Ok(atom),
            _ => Err(de::Error::custom("a set or a map inside another")),
        }
    }
}

struct DatumVisitor;

impl<'a> Visitor<'a> for DatumVisitor {
    type Value = Datum<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an atom, a set or a map")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Datum<'a>, E> {
        Ok(Datum::Atom(Atom::Boolean(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Datum<'a>, E> {
        Ok(Datum::Atom(Atom::Integer(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Datum<'a>, E> {
        let atom = i64::try_from(number).map_or(Atom::Real(number as f64), Atom::Integer);
        Ok(Datum::Atom(atom))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Datum<'a>, E> {
        Ok(Datum::Atom(Atom::Real(number)))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Datum<'a>, E> {
        Ok(Datum::Atom(Atom::String(Cow::Borrowed(text))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Datum<'a>, E> {
        Ok(Datum::Atom(Atom::String(Cow::Owned(text.to_owned()))))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut array: S) -> Result<Datum<'a>, S::Error> {
        let Text(tag) = required(array.next_element()?)?;
        match &*tag {
            "uuid" => Ok(Datum::Atom(Atom::Uuid(required(array.next_element()?)?))),
            "set" => required(array.next_element()?).map(Datum::Set),
            "map" => required(array.next_element()?).map(Datum::Map),
            _ => Err(de::Error::unknown_variant(&tag, &["uuid", "set", "map"])),
        }
    }
}
