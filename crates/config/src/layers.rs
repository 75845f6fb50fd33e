//! Picks, from all files, variables and flags, the text that counts for each option.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    args::Args,
    declaration::{Effect, Key},
    names::{self, Match},
    options,
    problem::{Diagnostics, Location, Problem},
    sources::{self, Environment},
    syntax::{self, Assignment},
};

#[derive(Clone)]
pub(crate) struct Text {
    pub text: String,
    pub origin: Location,
}

pub(crate) type Assigned = BTreeMap<Key, Text>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FileSummary {
    pub is_blank: bool,
    /// Of known options only.
    pub assignment_count: usize,
}

pub(crate) type FileSummaries = BTreeMap<PathBuf, FileSummary>;

/// Among files, the highest rank wins, and the later of two equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// First, so that a line that the Python agent ignored never displaces one that it obeyed.
    exact: bool,
    file: usize,
    current_name: bool,
}

pub(crate) fn merge(
    args: &Args,
    environment: &Environment,
    diagnostics: &mut Diagnostics,
) -> (Assigned, FileSummaries) {
    let (mut assigned, files) = from_files(args, environment, diagnostics);
    for option in options::ALL {
        let variable = option.variable();
        if let Some(text) = environment.variables.get(&variable).cloned() {
            assigned.insert(option.key(), Text { text, origin: Location::Variable(variable) });
        }
    }
    for (option, text) in &args.options {
        let origin = Location::Flag(option.flag_name());
        assigned.insert(option.key(), Text { text: text.clone(), origin });
    }
    (assigned, files)
}

fn from_files(
    args: &Args,
    environment: &Environment,
    diagnostics: &mut Diagnostics,
) -> (Assigned, FileSummaries) {
    let mut ranks = BTreeMap::new();
    let (mut assigned, mut files) = (Assigned::new(), FileSummaries::new());
    for (file, path) in sources::files(&args.sources, environment, diagnostics).iter().enumerate() {
        let content = sources::read(path).unwrap_or_else(|problem| {
            diagnostics.error(problem);
            String::new()
        });
        let is_blank = content.trim_start_matches('\u{feff}').trim().is_empty();
        let mut assignment_count = 0;
        for mut assignment in syntax::parse(path, &content, diagnostics) {
            refuse_swallowed_lines(path, &mut assignment, diagnostics);
            let origin = Location::Line(path.clone(), assignment.line);
            let found = names::find(assignment.section, assignment.key);
            if let Some(cause) =
                found.map_or_else(|| names::suggest_option(&assignment), describe_deprecation)
            {
                diagnostics.warn(Problem::new(&origin, cause));
            }
            let Some(Match { option, location, exact }) = found else {
                continue;
            };
            assignment_count += 1;
            let rank = Rank { exact, file, current_name: location == option.key() };
            if ranks.get(&option.key()).is_none_or(|&best| rank >= best) {
                ranks.insert(option.key(), rank);
                assigned.insert(option.key(), Text { text: assignment.value(), origin });
            }
        }
        files.insert(path.clone(), FileSummary { is_blank, assignment_count });
    }
    (assigned, files)
}

/// An indented key or header becomes part of the value above it, even one that nobody reads.
fn refuse_swallowed_lines(path: &Path, assignment: &mut Assignment, diagnostics: &mut Diagnostics) {
    let section = assignment.section;
    let above = assignment.line;
    assignment.continuations.retain(|&(line, text)| {
        let option = syntax::split(text).and_then(|(key, _)| names::find(section, key));
        let header = syntax::section_name(text).filter(|name| names::is_known_section(name));
        let Some(what) = option.map(|found| found.location.1).or(header.and(Some(text))) else {
            return true;
        };
        let cause = format!("{what} is indented, which makes it part of the value on line {above}; remove the indentation");
        diagnostics.error(Problem::new(&Location::Line(path.into(), line), cause));
        false
    });
}

fn describe_deprecation(found: Match) -> Option<String> {
    let (section, name) = found.location;
    let option = found.option;
    if option.effect != Effect::Read {
        None
    } else if found.location != option.key() {
        Some(format!(
            "[{section}] {name} is deprecated; write [{}] {}",
            option.section, option.name
        ))
    } else if !found.exact {
        Some(format!(
            "write this as [{section}] {name}: that spelling wins where both appear, and the Python agent reads no other"
        ))
    } else {
        None
    }
}
