//! Expands `$name`, `${name}` and `${section.name}` to other options' values.

use std::collections::BTreeMap;

use crate::{
    declaration::{DEFAULT, Declaration, Key},
    layers::Assigned,
    names,
    problem::quoted,
};

const MAX_VALUE_BYTES: usize = 64 << 10;

pub(crate) struct Expander<'a> {
    assigned: &'a Assigned,
    /// Each option is expanded once, or nested references would take exponential time.
    done: BTreeMap<Key, Result<String, String>>,
    in_progress: Vec<&'static Declaration>,
}

impl<'a> Expander<'a> {
    pub fn new(assigned: &'a Assigned) -> Self {
        Self { assigned, done: BTreeMap::new(), in_progress: Vec::new() }
    }

    /// The option's effective text, which is empty if it is unset.
    pub fn value(&mut self, option: &'static Declaration) -> Result<String, String> {
        if let Some(result) = self.done.get(&option.key()) {
            return result.clone();
        }
        if let Some(start) = self.in_progress.iter().position(|&open| open == option) {
            let names: Vec<_> = self.in_progress[start..].iter().map(|open| open.name).collect();
            return Err(format!(
                "substitution goes in a circle: {} -> {}",
                names.join(" -> "),
                option.name
            ));
        }
        let Some(assigned) = self.assigned.get(&option.key()) else {
            return Ok(option.default.unwrap_or_default().into());
        };
        self.in_progress.push(option);
        let result = self.expand(option.section, &assigned.text);
        self.in_progress.pop();
        self.done.insert(option.key(), result.clone());
        result
    }

    fn expand(&mut self, section: &str, text: &str) -> Result<String, String> {
        let text = text.replace(r"\$", "$$");
        let mut rest = text.as_str();
        let mut expanded = String::new();
        while !rest.is_empty() {
            if let Some((name, after)) = reference(rest) {
                expanded += &self.value(resolve(section, name)?)?;
                rest = after;
            } else if let Some(after) = rest.strip_prefix("$$").or(rest.strip_prefix('$')) {
                expanded.push('$');
                rest = after;
            } else {
                let (plain, after) = rest.split_at(rest.find('$').unwrap_or(rest.len()));
                expanded += plain;
                rest = after;
            }
            if expanded.len() > MAX_VALUE_BYTES {
                return Err(format!(
                    "a value may hold at most {} KiB after substitution",
                    MAX_VALUE_BYTES >> 10
                ));
            }
        }
        Ok(expanded)
    }
}

/// Splits `$name` or `${name}` off the front, giving the name and what follows.
fn reference(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('$')?;
    match text.strip_prefix('{') {
        Some(braced) => {
            let (name, rest) = split_name(braced)?;
            Some((name, rest.strip_prefix('}')?))
        }
        None => split_name(text),
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        .then(|| text.split_at(end.unwrap_or(text.len())))
}

fn resolve(section: &str, name: &str) -> Result<&'static Declaration, String> {
    let option = match name.split_once('.') {
        Some((section, name)) => names::current(section, name),
        None => names::current(section, name).or_else(|| names::current(DEFAULT, name)),
    };
    option.ok_or_else(|| {
        format!(
            "{} after '$' names no option; shell variables are not read, ${{name}} ends a name, and $$ is a dollar sign",
            quoted(name)
        )
    })
}
