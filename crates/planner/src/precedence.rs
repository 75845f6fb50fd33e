//! Which of several nodes that announce a prefix the fabric prefers.
//!
//! The precedence is the metric of the announcing route or address, which a static policy of the
//! speaker turns into path attributes. So it changes with a netlink message, and outlasts the agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use model::{
    advertisement::Announcement,
    exposure::{Claim, Exposures},
    name::Name,
    net::{Address, Family},
};

use crate::{
    diff::DiffOutcome,
    method::PlanContext,
    object::{Change, Object, Precedence, Route},
    routing::Preference,
};

/// What the precedences depend on, apart from the node's objects.
#[derive(Clone, Debug, Default)]
pub struct PrecedencePolicy {
    /// `None` until it is known after a start. The routes then keep their precedence.
    pub preference: Option<Preference>,
    /// The Unix time of the current reconcile, in seconds.
    pub now: u64,
    /// False during the first reconcile with OVN's rows, which cannot tell what has moved.
    has_history: bool,
    /// The exposures before the current reconcile.
    previous: Option<Arc<Exposures>>,
    /// What has arrived, and could not be announced yet.
    blocked_arrivals: BTreeSet<Announcement>,
    /// The local gateways that another chassis may have hosted, each with the time of its arrival.
    gateway_arrivals: BTreeMap<Name, u64>,
    /// The migration targets at the last rewrite.
    standbys: BTreeSet<Announcement>,
    /// The Unix time at which the oldest takeover ends.
    next_expiry: Option<u64>,
}

impl PrecedencePolicy {
    /// Call it with each new result of the driver.
    pub fn record_exposures(&mut self, before: Option<&Arc<Exposures>>, after: &Exposures) {
        (self.has_history, self.previous) = (before.is_some(), before.cloned());
        self.gateway_arrivals.retain(|name, _| after.gateways.get(name) == Some(&true));
        // A gateway that was waiting for its first chassis has no earlier route to outrank.
        for (name, _) in after.gateways.iter().filter(|(_, is_hosted)| **is_hosted) {
            if before.is_some_and(|it| !it.gateways.contains_key(name)) {
                self.gateway_arrivals.insert(name.clone(), self.now);
            }
        }
    }

    /// Call it at the end of each reconcile. `is_whole` says whether `outcome` covers the whole node.
    pub fn record_outcome(&mut self, outcome: &DiffOutcome, is_whole: bool) {
        let blocked =
            Vec::from_iter(outcome.blocked.keys().copied().filter(|it| self.has_arrived(*it)));
        self.blocked_arrivals.retain(|_| !is_whole);
        self.blocked_arrivals.extend(blocked);
        self.previous = None;
    }

    /// A prefix that is only repaired or unblocked has not arrived.
    fn has_arrived(&self, announcement: Announcement) -> bool {
        self.blocked_arrivals.contains(&announcement)
            || self.previous.as_ref().is_some_and(|it| it.find_source(announcement).is_none())
    }

    /// Returns the time until [`Self::list_rewrites`] has a takeover to end.
    pub fn get_time_to_expiry(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.next_expiry?.saturating_sub(self.now).max(1)))
    }

    /// Gives each announcement that `batch` adds its precedence.
    pub fn apply_to_batch(
        &mut self,
        batch: &mut [Change],
        exposures: Option<&Exposures>,
        context: PlanContext<'_>,
    ) {
        for change in batch {
            if let Change::Add(object) = change
                && let Some(announcement) = context.ownership.announcement(object)
            {
                let claim = exposures.and_then(|it| it.find_claim(announcement));
                let arrival = match claim {
                    Some(Claim::Gateway(name)) => self.gateway_arrivals.get(name).copied(),
                    Some(Claim::Port) if self.has_arrived(announcement) => self.get_port_arrival(),
                    _ => None,
                };
                let proposed = arrival.map_or(Precedence::Normal, Precedence::new_takeover);
                *object =
                    set_precedence(object, self.select(announcement, claim, proposed, context));
            }
        }
    }

    /// Returns the changes that correct the precedence of the present announcements. None is
    /// withdrawn meanwhile.
    pub fn list_rewrites(
        &mut self,
        exposures: Option<&Exposures>,
        context: PlanContext<'_>,
    ) -> Vec<Change> {
        let PlanContext { ownership, observed, .. } = context;
        let standbys = std::mem::take(&mut self.standbys);
        let mut changes = Vec::new();
        self.next_expiry = None;
        for object in observed.iter() {
            if let Some(held) = object.get_precedence()
                && let Some(announcement) = ownership.announcement(object)
                && ownership.owns(object, observed)
            {
                let claim = exposures.and_then(|it| it.find_claim(announcement));
                let arrival = self.get_port_arrival().filter(|_| standbys.contains(&announcement));
                let proposed = arrival.map_or(held, Precedence::new_takeover);
                let selected = self.select(announcement, claim, proposed, context);
                if selected != held {
                    add_rewrite(&mut changes, object, selected, context);
                }
            }
        }
        changes
    }

    /// Without current rows, an address appears only because of a change on the node.
    fn get_port_arrival(&self) -> Option<u64> {
        (self.has_history && self.preference != Some(Preference::Stale)).then_some(self.now)
    }

    fn select(
        &mut self,
        announcement: Announcement,
        claim: Option<&Claim>,
        proposed: Precedence,
        context: PlanContext<'_>,
    ) -> Precedence {
        if claim == Some(&Claim::MigrationTarget) {
            self.standbys.insert(announcement);
            return Precedence::Demoted;
        }
        // With a VRF per router, rewriting an address makes the node swallow its packets for a moment.
        let duration = match context.settings.method.has_vrf_per_router() {
            true => 0,
            false => context.settings.takeover_duration.as_secs(),
        };
        let remaining = proposed.get_age(self.now).map(|age| duration.saturating_sub(age));
        match (self.preference, remaining) {
            (Some(Preference::Failing), _) => Precedence::Demoted,
            // Also without a database: the dead owner's route will never be demoted.
            (_, Some(seconds @ 1..)) => {
                let expiry = self.now + seconds;
                self.next_expiry = Some(self.next_expiry.map_or(expiry, |it| it.min(expiry)));
                proposed
            }
            (Some(Preference::Stale), _) => Precedence::Demoted,
            (None, None) => proposed,
            (None | Some(Preference::Normal), _) => Precedence::Normal,
        }
    }
}

fn set_precedence(object: &Object, precedence: Precedence) -> Object {
    match object {
        Object::Route(route) => {
            Route { metric: precedence.get_metric().unwrap_or(route.get_base_metric()), ..*route }
                .into()
        }
        Object::Address(address) => {
            Address { metric: precedence.get_metric().unwrap_or(0), ..*address }.into()
        }
        other => other.clone(),
    }
}

/// zebra ignores a new metric on an existing address, so an address is removed and added. Meanwhile
/// a copy on the VRF keeps it announced, and a placeholder keeps the kernel from flushing the IPv4
/// routes of a link that loses its last address.
fn add_rewrite(
    changes: &mut Vec<Change>,
    old: &Object,
    precedence: Precedence,
    context: PlanContext<'_>,
) {
    let (remove, add) = (Change::Remove(old.clone()), Change::Add(set_precedence(old, precedence)));
    let Object::Address(address) = *old else { return changes.extend([add, remove]) };
    let metric = precedence.get_metric().unwrap_or(Route::MARKER_METRIC);
    let vrf = context.observed.link(address.link).and_then(|it| it.master);
    let copy = vrf.map(|link| Address { link, metric, ..address });
    let placeholder = (Family::of(address.cidr.addr()) == Family::V4)
        .then(|| Address::new(address.link, Precedence::PLACEHOLDER_ADDRESS.into()));
    let temporary = || copy.into_iter().chain(placeholder).map(Object::from);
    changes.extend(
        temporary().map(Change::Add).chain([remove, add]).chain(temporary().map(Change::Remove)),
    );
}
