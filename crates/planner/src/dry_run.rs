//! The daemon's reconciles, run on a copy of the node until they converge.

use std::collections::BTreeSet;

use model::advertisement::Announcement;

use crate::{
    Planner,
    diff::DiffOutcome,
    object::Change,
    observed::Observed,
    routing::{Preference, RoutingConfig},
    simulation,
};

/// A change of layout takes three, and each may have to wait for a port.
const MAX_RECONCILES: usize = 8;

pub struct DryRun {
    /// As it would be afterwards.
    pub planner: Planner,
    pub observed: Observed,
    pub changes: Vec<Change>,
    /// That of the last reconcile.
    pub outcome: DiffOutcome,
    pub before: BTreeSet<Announcement>,
    pub after: BTreeSet<Announcement>,
    /// Whether some of the changes name a port that has no number yet.
    pub has_placeholders: bool,
}

impl DryRun {
    /// A change of layout is only completed if FRR would take our lines.
    pub fn new(mut planner: Planner, mut observed: Observed, is_config_accepted: bool) -> Self {
        let past = planner.ownership.for_teardown(&observed);
        let mut before = past.announced(&observed);
        let (mut changes, mut outcome, mut has_placeholders) =
            (Vec::new(), DiffOutcome::default(), false);
        planner.layout_migration.advance(&planner.ownership, false, false);
        for _ in 0..MAX_RECONCILES {
            let plan = planner.plan(&observed, None);
            let applied;
            (applied, outcome) = plan.dry_run(&planner.ownership, &mut observed);
            let plugged = planner.vswitch.as_mut().is_some_and(|vswitch| {
                simulation::apply_side_effects(&applied, &outcome, vswitch, &mut observed)
            });
            planner.record_result(&plan, &applied, &observed);
            changes.extend(applied);
            has_placeholders |= plugged;

            if !plugged
                && !planner.layout_migration.advance(
                    &planner.ownership,
                    is_config_accepted,
                    is_config_accepted,
                )
            {
                break;
            }
        }
        // `clear_vrf_routes_on_startup` also withdraws what is not ours.
        let removed = changes.iter().filter(|change| matches!(change, Change::Remove(_)));
        before.extend(removed.filter_map(|change| past.announcement(change.object())));
        let after = planner.ownership.announced(&observed);
        Self { planner, observed, changes, outcome, before, after, has_placeholders }
    }

    pub fn build_routing_config(&self) -> RoutingConfig {
        self.planner.build_routing_config(Some(Preference::Normal))
    }

    /// What is announced afterwards, or would be but for a block reason.
    pub fn list_expected(&self) -> impl Iterator<Item = &Announcement> {
        self.after.iter().chain(self.outcome.blocked.keys())
    }
}
