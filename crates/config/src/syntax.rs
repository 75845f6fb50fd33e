//! oslo.config's file grammar: lines in, assignments out. It knows no option.

use std::path::Path;

use crate::problem::{Diagnostics, Location, Problem};

pub(crate) struct Assignment<'a> {
    pub section: &'a str,
    pub key: &'a str,
    pub line: usize,
    first: &'a str,
    /// The indented lines that follow, each with its number.
    pub continuations: Vec<(usize, &'a str)>,
}

impl Assignment<'_> {
    pub fn value(&self) -> String {
        let first = Some(self.first).filter(|first| !first.is_empty());
        let rest = self.continuations.iter().map(|&(_, text)| text);
        first.into_iter().chain(rest).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) fn parse<'a>(
    path: &Path,
    text: &'a str,
    diagnostics: &mut Diagnostics,
) -> Vec<Assignment<'a>> {
    let mut assignments: Vec<Assignment> = Vec::new();
    let mut section = None;
    let mut value_open = false;
    let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    for (line, raw) in (1..).zip(lines) {
        let mut refuse = |cause: &str| {
            diagnostics.error(Problem::new(&Location::Line(path.into(), line), cause));
        };
        // Joining files with `cat` leaves byte-order marks at the start of later lines too.
        let raw = raw.trim_start_matches('\u{feff}');
        let content = raw.trim();
        let comment = content.starts_with(['#', ';']);
        if raw.starts_with([' ', '\t']) && !content.is_empty() {
            match assignments.last_mut().filter(|_| value_open) {
                _ if comment => {}
                Some(open) => open.continuations.push((line, content)),
                None => refuse(
                    "an indented line continues a value, but none is open; remove the indentation",
                ),
            }
            continue;
        }
        value_open = false;
        if comment || content.is_empty() {
            continue;
        }
        if content.starts_with('[') {
            let name = section_name(content);
            if name.is_none() {
                refuse("a section header is a name in brackets, alone on its line");
            }
            // One broken header is one error, and not one more for each key below it.
            section = Some(name.unwrap_or_default());
            continue;
        }
        // Errors never quote the line: the file may be a neutron.conf with passwords in it.
        match (section, split(content)) {
            (_, None) => refuse("expected `key = value`, but the line has no '=' or ':'"),
            (_, Some(("", _))) => refuse("the key before '=' or ':' is missing"),
            (None, _) => refuse("this key is in no section; put [DEFAULT] above it"),
            (Some(section), Some((key, value))) => {
                let first = unquote(value);
                assignments.push(Assignment {
                    section,
                    key,
                    line,
                    first,
                    continuations: Vec::new(),
                });
                value_open = true;
            }
        }
    }
    assignments
}

pub(crate) fn section_name(line: &str) -> Option<&str> {
    line.strip_prefix('[')?.strip_suffix(']').filter(|name| !name.is_empty())
}

pub(crate) fn split(line: &str) -> Option<(&str, &str)> {
    line.split_once(['=', ':']).map(|(key, value)| (key.trim(), value.trim()))
}

fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

/// Whether the writer seems to have put a comment after a value, where the grammar has none.
pub(crate) fn has_trailing_comment(value: &str) -> bool {
    value.split([' ', '\t']).skip(1).any(|word| word.starts_with(['#', ';']))
}
