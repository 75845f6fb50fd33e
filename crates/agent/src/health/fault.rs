//! The result of a failed health check.

use model::{advertisement::Announcement, problem::Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Only `check` shows it, as a warning.
    Advice,
    /// A problem in `status`, and a warning in `check`.
    Degraded,
    /// A problem in `status`, and a fault in `check`.
    Failing,
    /// The node is also not ready.
    Unready,
    /// The node attracts packets that it cannot deliver, so it also demotes its routes.
    Outage,
}

#[derive(Clone, Debug)]
pub struct Fault {
    /// The subject under which `check` lists it.
    pub subject: &'static str,
    pub problem: Problem,
    pub severity: Severity,
    /// The sorted prefixes whose packets are lost on the node because of it.
    pub undeliverable: Vec<Announcement>,
}

impl Fault {
    pub fn new(subject: &'static str, severity: Severity, problem: Problem) -> Self {
        Self { subject, problem, severity, undeliverable: Vec::new() }
    }

    pub fn affecting(self, undeliverable: impl IntoIterator<Item = Announcement>) -> Self {
        Self { undeliverable: undeliverable.into_iter().collect(), ..self }
    }

    pub fn affects(&self, announcement: Announcement) -> bool {
        self.undeliverable.binary_search(&announcement).is_ok()
    }
}
