//! Logs each announcement and withdrawal with its reason, and each problem once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use model::{
    advertisement::Announcement,
    exposure::{Exposures, Reason, Source},
    problem::Problem,
};
use planner::{diff::DiffOutcome, object::Change, ownership::Ownership};

use tracing::{Level, debug, info, warn};

/// More lines of one kind than this in one reconcile are summarised. `debug` still shows them all.
const MAX_LINES_PER_KIND: usize = 25;

/// Conditions that are logged when they begin, and not again while they last.
#[derive(Default)]
pub struct ActiveConditions(BTreeSet<Problem>);

impl ActiveConditions {
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    /// Takes all the conditions that now hold, and returns the new ones.
    pub fn replace(&mut self, now: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
        let before = std::mem::replace(&mut self.0, now.into_iter().collect());
        for ended in before.difference(&self.0) {
            debug!("no longer: {ended}");
        }
        self.0.difference(&before).cloned().collect()
    }

    /// Takes some of the conditions that now hold, and returns the new ones.
    pub fn extend(&mut self, now: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
        now.into_iter().filter(|problem| self.0.insert(problem.clone())).collect()
    }
}

pub fn log_warnings(problems: Vec<Problem>) {
    let (shown, rest) = problems.split_at(problems.len().min(MAX_LINES_PER_KIND));
    shown.iter().for_each(|problem| warn!("{problem}"));
    rest.iter().for_each(|problem| debug!("{problem}"));
    if !rest.is_empty() {
        warn!("and {} more problems, which `debug = true` shows", rest.len());
    }
}

/// A reconcile that has been made.
pub struct ChangeLogger<'a> {
    pub applied: &'a [Change],
    pub before: &'a Exposures,
    pub after: &'a Exposures,
    pub outcome: &'a DiffOutcome,
    pub ownership: &'a Ownership,
}

impl ChangeLogger<'_> {
    pub fn log(&self) {
        let (mut announced, mut withdrawn) = (Vec::new(), Vec::new());
        for change in self.applied {
            debug!("{change}");
            let list =
                if matches!(change, Change::Remove(_)) { &mut withdrawn } else { &mut announced };
            list.extend(self.ownership.announcement(change.object()));
        }
        // What is still exposed and programmed has only changed its form.
        withdrawn.retain(|it| {
            self.after.find_source(*it).is_none() || self.outcome.blocked.contains_key(it)
        });
        let reasons: HashMap<&Source, &Reason> = match withdrawn.is_empty() {
            true => HashMap::new(),
            false => self.after.skipped.iter().map(|skip| (&skip.source, &skip.reason)).collect(),
        };
        log_each("withdrew", &withdrawn, self.before, |prefix, source| {
            match (self.outcome.blocked.get(&prefix), source.map(|it| (it, reasons.get(it)))) {
                (Some(block_reason), _) => {
                    format!("it cannot be programmed: {}", block_reason.to_problem())
                }
                (None, Some((source, Some(reason)))) => format!("{source}: {reason}"),
                (None, Some((source, None))) => format!("{source} no longer has it, or is no longer bound to this chassis"),
                (None, None) => "no OVN port, NAT entry or load balancer with this prefix is bound to this chassis".to_owned(),
            }
        });
        log_each("announced", &announced, self.after, |_, source| {
            source.map_or_else(|| "a router's own address or subnet".to_owned(), Source::to_string)
        });
    }

    pub fn log_repairs(&self) {
        if let [first, rest @ ..] = self.applied {
            let more =
                if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
            warn!("repaired an external change: {first}{more}");
        }
    }
}

fn log_each(
    verb: &str,
    prefixes: &[Announcement],
    exposures: &Exposures,
    why: impl Fn(Announcement, Option<&Source>) -> String,
) {
    let line = |prefix: &Announcement| {
        format!("{verb} {prefix}: {}", why(*prefix, exposures.find_source(*prefix)))
    };
    if prefixes.len() <= MAX_LINES_PER_KIND {
        return prefixes.iter().for_each(|prefix| info!("{}", line(prefix)));
    }
    let mut kinds = BTreeMap::<_, usize>::new();
    for prefix in prefixes {
        *kinds.entry(exposures.find_source(*prefix).map(|source| source.kind)).or_default() += 1;
    }
    let counts = kinds.iter().map(|(kind, count)| match kind {
        Some(kind) => format!("{kind}: {count}"),
        None => format!("other: {count}"),
    });
    info!("{verb} {} prefixes ({})", prefixes.len(), counts.collect::<Vec<_>>().join(", "));
    if tracing::enabled!(Level::DEBUG) {
        prefixes.iter().for_each(|prefix| debug!("{}", line(prefix)));
    }
}
