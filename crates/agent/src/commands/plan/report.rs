//! What `plan` and `cleanup` print. `--json` prints it as it is, so a field is a promise.

use std::collections::{BTreeSet, HashMap};

use model::{advertisement::Announcement, problem::Problem};
use planner::{dry_run::DryRun, object::Change};
use serde::{Serialize, Serializer, ser::SerializeMap};
use speaker::ConfigPlan;

use crate::{
    commands::output::{BAD, BOLD, Cell, DOUBTFUL, GOOD, Page},
    control::responses::{PrefixOrigin, ProblemDetail},
};

#[derive(Default, Serialize)]
pub struct Report {
    pub withdraw: Vec<UnannouncedPrefix>,
    pub announce: Vec<PrefixOrigin>,
    /// How many prefixes are announced now and stay so.
    pub unchanged: usize,
    #[serde(rename = "held_back")]
    pub blocked: Vec<UnannouncedPrefix>,
    /// In the order in which they are made.
    pub changes: Vec<Step>,
    /// As they are given to vtysh.
    pub frr: Vec<String>,
    /// What is skipped by design. What is skipped for a fault is among the problems.
    pub skipped: Vec<String>,
    #[serde(flatten, serialize_with = "serialize_problems")]
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
}

fn serialize_problems<S: Serializer>(
    problems: &[Problem],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(Some(2))?;
    fields.serialize_entry("problems", &Vec::from_iter(problems.iter().map(Problem::to_string)))?;
    fields.serialize_entry(
        "problem_details",
        &Vec::from_iter(problems.iter().map(ProblemDetail::from)),
    )?;
    fields.end()
}

/// A prefix that the fabric would not have.
#[derive(Serialize)]
pub struct UnannouncedPrefix {
    #[serde(flatten)]
    pub origin: PrefixOrigin,
    pub cause: Option<String>,
}

#[derive(Serialize)]
pub struct Step {
    action: &'static str,
    object: String,
}

impl From<&Change> for Step {
    fn from(change: &Change) -> Self {
        let action = match change {
            Change::Add(_) => "add",
            Change::Update(_) => "correct",
            Change::Remove(_) => "remove",
        };
        Self { action, object: change.object().to_string() }
    }
}

impl Report {
    /// `before` is what the fabric has of ours now.
    pub fn new(dry_run: &DryRun, before: &BTreeSet<Announcement>) -> Self {
        let DryRun { planner, changes, outcome, after, .. } = dry_run;
        let exposures = planner.exposures.as_deref();
        let skips = exposures.into_iter().flat_map(|it| &it.skipped);
        let reasons: HashMap<_, _> =
            skips.clone().filter_map(|skip| Some((skip.prefix?, skip))).collect();
        let absence = |announcement: &Announcement| {
            let cause = match (outcome.blocked.get(announcement), reasons.get(&announcement.prefix))
            {
                (Some(block_reason), _) => block_reason.to_problem().to_string(),
                (None, Some(skip)) => format!("{}: {}", skip.source, skip.reason),
                (None, None) => "no OVN port, NAT entry or load balancer with this prefix is bound to this chassis".to_owned(),
            };
            UnannouncedPrefix {
                origin: PrefixOrigin::new(*announcement, exposures),
                cause: Some(cause),
            }
        };
        let (faults, skipped): (Vec<_>, Vec<_>) = skips.partition(|skip| skip.reason.is_fault());
        let block_reasons =
            outcome.block_reasons.iter().filter(|block_reason| !block_reason.is_wait());
        let problems = block_reasons.map(|it| it.to_problem());
        let blocked = outcome.blocked.keys().filter(|it| !before.contains(it));
        Self {
            withdraw: before.difference(after).map(absence).collect(),
            announce: after
                .difference(before)
                .map(|it| PrefixOrigin::new(*it, exposures))
                .collect(),
            unchanged: before.intersection(after).count(),
            blocked: blocked.map(absence).collect(),
            changes: changes.iter().map(Step::from).collect(),
            skipped: skipped.iter().map(ToString::to_string).collect(),
            problems: problems.chain(faults.iter().map(|it| it.to_problem())).collect(),
            ..Self::default()
        }
    }

    pub fn add_speaker_plan(&mut self, plan: ConfigPlan) {
        self.frr = plan.lines;
        self.problems.extend(
            plan.missing_instance.into_iter().chain(plan.problems.into_iter().map(|it| it.problem)),
        );
    }

    pub fn changes_nothing(&self) -> bool {
        self.changes.is_empty() && self.frr.is_empty()
    }

    pub fn is_converged(&self) -> bool {
        self.changes_nothing() && self.blocked.is_empty() && self.problems.is_empty()
    }

    pub fn write(&self, page: &mut Page) {
        let (lost, new, kept) = (self.withdraw.len(), self.announce.len(), self.unchanged);
        let summary = format!("Prefixes: {lost} to withdraw, {new} to announce, {kept} unchanged.");
        page.line(Cell::new(BOLD, summary));
        write_absences(page, "WITHDRAW", &self.withdraw);
        if !self.announce.is_empty() {
            page.headings(
                ["ANNOUNCE"].into_iter().chain(PrefixOrigin::HEADINGS.into_iter().skip(1)),
            );
        }
        for origin in &self.announce {
            let [prefix, rest @ ..] = origin.cells();
            page.row([Cell::new(GOOD, prefix)].into_iter().chain(rest.map(Cell::from)));
        }
        write_absences(page, "HELD BACK", &self.blocked);
        if !self.changes.is_empty() {
            page.headings(["NODE"]);
        }
        for Step { action, object } in &self.changes {
            let style = if *action == "add" { GOOD } else { DOUBTFUL };
            page.row([Cell::new(style, *action), object.into()]);
        }
        page.list("FRR", &self.frr);
        page.list("SKIPPED", &self.skipped);
        page.list("NOTES", &self.notes);
        write_problems(page, &self.problems);
        if self.changes_nothing() {
            page.gap();
            page.line("Nothing to change.");
        }
    }
}

pub fn write_problems(page: &mut Page, problems: &[Problem]) {
    page.list("PROBLEMS", problems.iter().map(|problem| Cell::new(BAD, problem.to_string())));
}

fn write_absences(page: &mut Page, heading: &str, absences: &[UnannouncedPrefix]) {
    let Some(first) = absences.first() else { return };
    page.headings([heading].into_iter().chain(first.cause.as_ref().map(|_| "CAUSE")));
    for UnannouncedPrefix { origin, cause } in absences {
        let [prefix, ..] = origin.cells();
        page.row([Cell::new(BAD, prefix)].into_iter().chain(cause.as_ref().map(Cell::from)));
    }
}
