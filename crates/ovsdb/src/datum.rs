//! Column values, borrowed from the message that carried them.

use std::borrow::Cow;

use crate::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub enum Atom<'a> {
    String(Cow<'a, str>),
    Integer(i64),
    Real(f64),
    Boolean(bool),
    Uuid(Uuid),
}

impl Atom<'_> {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_boolean(&self) -> Option<bool> {
        match self {
            Self::Boolean(flag) => Some(*flag),
            _ => None,
        }
    }

    pub fn as_uuid(&self) -> Option<Uuid> {
        match self {
            Self::Uuid(uuid) => Some(*uuid),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Datum<'a> {
    /// A scalar, or a set of one: the wire format does not tell them apart.
    Atom(Atom<'a>),
    Set(Vec<Atom<'a>>),
    Map(Vec<(Atom<'a>, Atom<'a>)>),
}

impl<'a> Datum<'a> {
    /// The members of a set; a scalar is a set of one.
    pub fn atoms(&self) -> &[Atom<'a>] {
        match self {
            Self::Atom(atom) => std::slice::from_ref(atom),
            Self::Set(atoms) => atoms,
            Self::Map(_) => &[],
        }
    }

    /// The value of a column that holds at most one.
    pub fn scalar(&self) -> Option<&Atom<'a>> {
        self.atoms().first()
    }

    /// The entries of a map from strings to strings.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = match self {
            Self::Map(pairs) => pairs.as_slice(),
            _ => &[],
        };
        pairs.iter().filter_map(|(key, value)| Some((key.as_str()?, value.as_str()?)))
    }
}
