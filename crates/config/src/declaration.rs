//! What can be said about an option, and the macro that lists them.

use std::{fmt, marker::PhantomData};

use crate::{feature::Feature, types::Value};

pub(crate) const DEFAULT: &str = "DEFAULT";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Declaration {
    pub section: &'static str,
    pub name: &'static str,
    pub default: Option<&'static str>,
    /// Deprecated places, as section and name.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Also read from `[DEFAULT]`, where it used to be.
    pub moved: bool,
    pub flag: Option<Flag>,
    pub effect: Effect,
    /// The features that read it. Empty means all of them.
    pub read_by: &'static [Feature],
    /// A bad value gives a warning and the default, unless a feature in `read_by` is in use.
    pub tolerant: bool,
    help: &'static str,
    pub expected: fn() -> String,
    pub check: fn(&str) -> Result<(), String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Flag {
    /// `--name` and `--noname`, and perhaps a short form.
    Switch(Option<char>),
    /// `--name PLACEHOLDER`.
    Value(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    Ignored,
    /// Ignored, which would surprise whoever set it to something other than its default.
    IgnoredWithWarning,
}

/// Starts a declaration. `options!` adds the type and the help text.
pub(crate) const fn option(section: &'static str, name: &'static str) -> Declaration {
    Declaration {
        section,
        name,
        default: None,
        aliases: &[],
        moved: false,
        flag: None,
        effect: Effect::Read,
        read_by: &[],
        tolerant: false,
        help: "",
        expected: String::new,
        check: |_| Ok(()),
    }
}

impl Declaration {
    pub const fn default(self, text: &'static str) -> Self {
        Self { default: Some(text), ..self }
    }

    pub const fn aliases(self, aliases: &'static [(&'static str, &'static str)]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn moved(self) -> Self {
        Self { moved: true, ..self }
    }

    pub const fn flag(self, flag: Flag) -> Self {
        Self { flag: Some(flag), ..self }
    }

    pub const fn read_by(self, read_by: &'static [Feature]) -> Self {
        Self { read_by, ..self }
    }

    pub const fn tolerant(self) -> Self {
        Self { tolerant: true, ..self }
    }

    pub const fn ignored(self) -> Self {
        Self { effect: Effect::Ignored, ..self }
    }

    pub const fn ignored_with_warning(self) -> Self {
        Self { effect: Effect::IgnoredWithWarning, ..self }
    }

    pub fn key(&self) -> Key {
        (self.section, self.name)
    }

    pub fn list_deprecated_keys(&self) -> impl Iterator<Item = Key> {
        self.aliases.iter().copied().chain(self.moved.then_some((DEFAULT, self.name)))
    }

    pub fn variable(&self) -> String {
        format!("OS_{}__{}", self.section, self.name).to_uppercase()
    }

    pub fn flag_name(&self) -> String {
        self.name.replace('_', "-")
    }

    pub fn help(&self) -> &'static str {
        self.help.trim()
    }

    /// The first sentence of the help, as plain text.
    pub fn summary(&self) -> String {
        let sentence = self.help().split(". ").next().unwrap_or_default();
        sentence.trim_end_matches('.').replace('`', "")
    }
}

/// A section and a name.
pub(crate) type Key = (&'static str, &'static str);

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Declaration {}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.section {
            DEFAULT => f.write_str(self.name),
            section => write!(f, "[{section}] {}", self.name),
        }
    }
}

/// A declaration that remembers the type of its value.
pub(crate) struct Typed<T>(pub Declaration, PhantomData<T>);

impl<T: Value> Typed<T> {
    pub const fn new(declaration: Declaration, help: &'static str) -> Self {
        let check = |text: &str| T::parse(text).map(drop);
        Self(Declaration { help, expected: T::expected, check, ..declaration }, PhantomData)
    }
}

/// Makes a constant of each entry, with its doc comment as the help text, and lists them in `ALL`.
macro_rules! options {
    ($($(#[doc = $help:literal])+ $constant:ident: $type:ty = $declaration:expr;)+) => {
        $(pub(crate) const $constant: Typed<$type> = Typed::new($declaration, concat!($($help),+));)+
        pub(crate) static ALL: &[Declaration] = &[$($constant.0),+];
    };
}
pub(crate) use options;
