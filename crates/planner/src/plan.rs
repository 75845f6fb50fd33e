//! The desired state of one reconcile: the whole node, or only the addresses that changed.

use std::collections::BTreeSet;

use model::{advertisement::Announcement, exposure::Exposures};

use crate::{
    delta::Delta,
    desired::Desired,
    diff::{Diff, DiffOutcome, PruneScope},
    method::{PlanContext, add_guest_filter, build_desired_state},
    object::Change,
    observed::Observed,
    ownership::Ownership,
};

pub struct Plan {
    desired: Desired,
    extent: Extent,
}

enum Extent {
    /// The cloud is not known yet.
    Base,
    Whole,
    Withdrawal,
    /// Only what changed, which this was desired for before.
    Part(Desired),
}

impl Plan {
    pub fn whole(exposures: Option<&Exposures>, context: PlanContext<'_>) -> Self {
        let extent = exposures.map_or(Extent::Base, |_| Extent::Whole);
        let mut desired = build_desired_state(exposures, context);
        // The filter does not depend on single addresses, so a partial plan leaves it out.
        if let Some(exposures) = exposures.filter(|_| context.settings.method.is_in_datapath()) {
            add_guest_filter(&mut desired, exposures, context);
        }
        Self { desired, extent }
    }

    /// For a node on which nothing but the exposures has changed since the last plan.
    pub fn part(delta: &Delta, context: PlanContext<'_>) -> Self {
        let extent = Extent::Part(build_desired_state(Some(&delta.before), context));
        Self { desired: build_desired_state(Some(&delta.after), context), extent }
    }

    /// Takes away all that is ours.
    pub fn nothing() -> Self {
        Self { desired: Desired::default(), extent: Extent::Whole }
    }

    /// Takes away only the announcements.
    pub fn withdrawal() -> Self {
        Self { desired: Desired::default(), extent: Extent::Withdrawal }
    }

    /// Applies the plan to `observed` as if every change succeeded, and returns the changes.
    pub fn dry_run(
        &self,
        ownership: &Ownership,
        observed: &mut Observed,
    ) -> (Vec<Change>, DiffOutcome) {
        let (mut diff, mut changes) = (self.diff(ownership, observed), Vec::new());
        while let Some(batch) = diff.next_batch(observed) {
            batch.iter().for_each(|change| observed.record(change));
            changes.extend(batch);
        }
        (changes, diff.finish())
    }

    pub fn is_partial(&self) -> bool {
        matches!(self.extent, Extent::Part(_))
    }

    pub fn list_announcements(&self) -> BTreeSet<Announcement> {
        self.desired.list_advertisements().map(|(it, _)| it.announcement).collect()
    }

    pub fn desired(&self) -> &Desired {
        &self.desired
    }

    pub fn diff<'a>(&'a self, ownership: &'a Ownership, observed: &Observed) -> Diff<'a> {
        let prune_scope = match &self.extent {
            Extent::Base => PruneScope::Nowhere,
            Extent::Whole => PruneScope::Everywhere,
            Extent::Withdrawal => PruneScope::Announcements,
            Extent::Part(earlier) => PruneScope::After(earlier),
        };
        Diff::new(&self.desired, ownership, observed, prune_scope)
    }
}
