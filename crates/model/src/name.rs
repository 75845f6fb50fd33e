//! The name of a database row.

use std::{cmp::Ordering, fmt, sync::Arc};

use ovsdb::Uuid;

/// A row's name, ordered as its text. Most are UUIDs, and those need no allocation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(NameRepr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum NameRepr {
    Uuid(Uuid),
    Text(Arc<str>),
}

impl Name {
    /// What follows `prefix`, which must be something that no UUID begins with.
    pub fn strip_prefix(&self, prefix: &str) -> Option<&str> {
        match &self.0 {
            NameRepr::Uuid(_) => None,
            NameRepr::Text(text) => text.strip_prefix(prefix),
        }
    }
}

impl Default for Name {
    fn default() -> Self {
        Self(NameRepr::Text(Arc::default()))
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        match text.parse() {
            Ok(uuid) if !text.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                Self(NameRepr::Uuid(uuid))
            }
            _ => Self(NameRepr::Text(text.into())),
        }
    }
}

impl From<Uuid> for Name {
    fn from(uuid: Uuid) -> Self {
        Self(NameRepr::Uuid(uuid))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (NameRepr::Uuid(a), NameRepr::Uuid(b)) => a.cmp(b),
            (NameRepr::Text(a), NameRepr::Text(b)) => a.cmp(b),
            _ => self.to_string().cmp(&other.to_string()),
        }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The text as it is. [`Source`] escapes it.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            NameRepr::Uuid(uuid) => fmt::Display::fmt(uuid, f),
            NameRepr::Text(text) => f.write_str(text),
        }
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}
