//! A condition that needs an operator, in the one form that the log and every command show.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub message: String,
    pub remedy: Option<String>,
    /// Stable between releases, unlike the texts.
    pub code: &'static str,
}

impl Problem {
    pub fn new(code: &'static str, message: impl ToString) -> Self {
        Self { message: message.to_string(), remedy: None, code }
    }

    pub fn with_remedy(self, remedy: impl ToString) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    /// Returns the first of `problems`, with the number of the others in its message.
    pub fn summarize(problems: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut problems = problems.into_iter();
        let first = problems.next()?;
        Some(match problems.count() {
            0 => first,
            count => Self { message: format!("{} (and {count} more)", first.message), ..first },
        })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}

/// Returns the first five of `all`, and the number of the others.
pub fn summarize_names(all: std::collections::BTreeSet<&str>) -> String {
    let shown: Vec<_> = all.iter().copied().take(5).collect();
    match all.len() - shown.len() {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}
