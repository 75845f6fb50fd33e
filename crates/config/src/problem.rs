//! Errors and warnings, each tied to the place that caused it.

use std::{error::Error, fmt, path::PathBuf};

/// Of errors, and of warnings. A file that is no config at all has one on every line.
const MAX_REPORTED: usize = 50;

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Default,
    /// A file or directory as a whole.
    Path(PathBuf),
    Line(PathBuf, usize),
    Variable(String),
    Flag(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("built-in default"),
            Self::Path(path) => write!(f, "{}", path.display()),
            Self::Line(path, line) => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => write!(f, "environment variable {name}"),
            Self::Flag(name) => write!(f, "flag --{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub origin: Location,
    pub cause: String,
}

impl Problem {
    pub(crate) fn new(origin: &Location, cause: impl Into<String>) -> Self {
        Self { origin: origin.clone(), cause: cause.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // File names and values must not reach a terminal as escape sequences or extra lines.
        format!("{}: {}", self.origin, self.cause).chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }
        })
    }
}

/// Every reason why the configuration was refused. Displays one per line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Errors(pub Vec<Problem>);

impl From<Problem> for Errors {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Error for Errors {}

#[derive(Default)]
pub(crate) struct Diagnostics {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Diagnostics {
    pub fn error(&mut self, problem: Problem) {
        record(&mut self.errors, problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        record(&mut self.warnings, problem);
    }

    /// The warnings, if there is no error.
    pub fn finish(mut self) -> Result<Vec<Problem>, Errors> {
        for problems in [&mut self.errors, &mut self.warnings] {
            let listed = problems.len().min(MAX_REPORTED);
            problems[..listed].sort_by(|a, b| a.origin.cmp(&b.origin));
        }
        if self.errors.is_empty() { Ok(self.warnings) } else { Err(Errors(self.errors)) }
    }
}

fn record(problems: &mut Vec<Problem>, mut problem: Problem) {
    if problems.len() == MAX_REPORTED {
        problem.cause = format!("more follow; only the first {MAX_REPORTED} are listed");
    }
    if problems.len() <= MAX_REPORTED && !problems.contains(&problem) {
        problems.push(problem);
    }
}

/// Somebody's text, quoted and cut to a length that suits a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
