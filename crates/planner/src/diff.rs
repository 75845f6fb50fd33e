//! The diff: which changes take a node from observed to desired, and in which order.
//!
//! A reconcile hands out one batch at a time and then looks at what the node holds, so it needs no
//! report of errors. What did not appear blocks whatever depends on it, and nothing else.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hashbrown::HashSet;
use model::{
    advertisement::Announcement,
    net::{Family, LinkName},
};

use crate::{
    apply_order::ApplyOrder,
    desired::{BlockReason, Desired, GroupId},
    local_ovn::LocalOvn,
    naming::ProviderVeth,
    object::{Change, Isolation, Key, LinkKind, Neighbor, Object, Proxy, Route, Rule, Sysctl},
    observed::Observed,
    ownership::Ownership,
};

#[derive(Clone, Copy, Debug)]
enum DiffStep {
    /// Withdraws what is no longer desired.
    Withdraw,
    /// Removes the announcing links of earlier options, before their successors take their table.
    RemoveStaleLinks,
    Add(ApplyOrder),
    /// Withdraws what is desired but turned out not to be programmed.
    WithdrawBlocked,
    RemoveStale,
}

/// The scope in which a reconcile removes stale objects.
#[derive(Clone, Copy)]
pub(crate) enum PruneScope<'a> {
    /// Nothing is removed, because OVN's database is unknown.
    Nowhere,
    /// Only where the objects of an earlier plan were.
    After(&'a Desired),
    /// Only among the announcements.
    Announcements,
    Everywhere,
}

/// What a reconcile could not do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiffOutcome {
    pub block_reasons: BTreeSet<Arc<BlockReason>>,
    /// The desired announcements that are not there.
    pub blocked: BTreeMap<Announcement, Arc<BlockReason>>,
}

type DesiredObject<'a> = (&'a Object, GroupId);

pub struct Diff<'a> {
    desired: &'a Desired,
    ownership: &'a Ownership,
    prune_scope: PruneScope<'a>,
    /// Whether a link has changed. The kernel then does more than it was asked, and is read again.
    relinked: bool,
    /// In reverse.
    steps: Vec<DiffStep>,
    objects_by_order: BTreeMap<ApplyOrder, Vec<DesiredObject<'a>>>,
    stale_objects: Vec<Object>,
    /// What the last batch should have added.
    awaited: Vec<DesiredObject<'a>>,
    /// For each group, what keeps it from being programmed.
    block_reasons: Vec<Option<Arc<BlockReason>>>,
    outcome: DiffOutcome,
}

impl<'a> Diff<'a> {
    pub(crate) fn new(
        desired: &'a Desired,
        ownership: &'a Ownership,
        observed: &Observed,
        prune_scope: PruneScope<'a>,
    ) -> Self {
        let mut objects_by_order = BTreeMap::<_, Vec<_>>::new();
        for (object, group) in &desired.objects {
            objects_by_order
                .entry(ApplyOrder::of(object, ownership))
                .or_default()
                .push((object, *group));
        }
        // Each bridge's flows are one transaction, and one process.
        objects_by_order.entry(ApplyOrder::Flow).and_modify(|flows| {
            flows.sort_by_key(|(object, _)| match object {
                Object::Flow(flow) => Some(flow.bridge),
                _ => None,
            })
        });
        let (announcing, programming): (Vec<_>, _) =
            objects_by_order.keys().partition(|order| order.announces());
        let mut steps = vec![DiffStep::Withdraw];
        steps.extend(
            matches!(prune_scope, PruneScope::Everywhere).then_some(DiffStep::RemoveStaleLinks),
        );
        steps.extend(programming.into_iter().copied().map(DiffStep::Add));
        steps.push(DiffStep::WithdrawBlocked);
        steps.extend(announcing.into_iter().copied().map(DiffStep::Add));
        steps.push(DiffStep::RemoveStale);
        steps.reverse();

        let block_reasons: Vec<_> =
            desired.groups.iter().map(|group| group.block_reason.clone()).collect();
        let outcome = DiffOutcome {
            block_reasons: block_reasons.iter().flatten().cloned().collect(),
            ..DiffOutcome::default()
        };
        let mut diff = Self {
            desired,
            ownership,
            prune_scope,
            relinked: false,
            steps,
            objects_by_order,
            stale_objects: find_stale_objects(desired, ownership, observed, prune_scope),
            awaited: Vec::new(),
            block_reasons,
            outcome,
        };
        diff.propagate_block_reasons();
        diff
    }

    /// The next changes, to be made in order and recorded in `observed` before the next call.
    pub fn next_batch(&mut self, observed: &Observed) -> Option<Vec<Change>> {
        loop {
            self.check_awaited(observed);
            let changes = match self.steps.pop()? {
                DiffStep::Withdraw => self.remove_stale_objects(observed, ApplyOrder::announces),
                DiffStep::RemoveStaleLinks => {
                    let links =
                        self.ownership.list_stale_links().filter_map(|it| observed.link(it));
                    links.map(|link| Change::Remove((*link).into())).collect()
                }
                DiffStep::Add(ApplyOrder::Row) => {
                    let stale =
                        self.remove_stale_objects(observed, |order| order == ApplyOrder::Row);
                    [stale, self.add(ApplyOrder::Row, observed)].concat()
                }
                DiffStep::Add(order) => self.add(order, observed),
                DiffStep::WithdrawBlocked => self.withdraw_blocked(observed),
                DiffStep::RemoveStale => {
                    if self.relinked {
                        self.stale_objects = find_stale_objects(
                            self.desired,
                            self.ownership,
                            observed,
                            self.prune_scope,
                        );
                    }
                    self.remove_stale_objects(observed, |_| true)
                }
            };
            self.relinked |= changes.iter().any(|it| matches!(it.object(), Object::Link(_)));
            if !changes.is_empty() {
                return Some(changes);
            }
        }
    }

    pub fn finish(mut self) -> DiffOutcome {
        // A node without IPv6 is in order until it has an IPv6 address to announce.
        let DiffOutcome { block_reasons, blocked } = &mut self.outcome;
        block_reasons.retain(|it| {
            !matches!(**it, BlockReason::Ipv6Disabled(_)) || blocked.values().any(|used| used == it)
        });
        self.outcome
    }

    fn add(&mut self, order: ApplyOrder, observed: &Observed) -> Vec<Change> {
        let (mut changes, mut planned) = (Vec::new(), HashSet::new());
        for (object, group) in self.objects_by_order.remove(&order).unwrap_or_default() {
            let block_reason = self.block_reasons[group.index()].clone();
            if observed.satisfies(object) {
                continue;
            } else if let Some(block_reason) = block_reason {
                self.block_announcement(object, block_reason);
            } else if let Err(block_reason) =
                self.plan_object_changes(object, observed, &mut planned, &mut changes)
            {
                self.block((object, group), *block_reason);
            } else {
                self.awaited.push((object, group));
            }
        }
        self.propagate_block_reasons();
        changes
    }

    fn plan_object_changes(
        &self,
        desired: &'a Object,
        observed: &Observed,
        planned: &mut HashSet<Key<'a>>,
        changes: &mut Vec<Change>,
    ) -> Result<(), Box<BlockReason>> {
        if let Some(unknown_state) = find_unknown_state(desired, observed) {
            return Err(unknown_state.into());
        }
        if let Some(link) = find_link_without_ipv6(desired, observed) {
            return Err(BlockReason::Ipv6Disabled(link).into());
        }
        // zebra exits when two VRFs have the same table.
        if let Object::Link(vrf) = desired
            && matches!(vrf.kind, LinkKind::Vrf { .. })
            && let Some(&other) =
                observed.links().find(|it| it.kind == vrf.kind && it.name != vrf.name)
        {
            return Err(
                BlockReason::Foreign { desired: desired.clone(), foreign: other.into() }.into()
            );
        }
        let holders: Vec<_> = observed.at(desired.key()).collect();
        let in_place = |held: &Object| match (held, desired) {
            (Object::Link(held), Object::Link(desired)) => held.fits(desired),
            (Object::Row(held), Object::Row(desired)) => held.parent == desired.parent,
            (Object::Address(_) | Object::Port(_), _) => false,
            _ => true,
        };
        // A link that fits is adopted. So are the entries for an address that is exposed here.
        let adoptable = |held: &Object| match held {
            Object::Link(_) => in_place(held),
            _ => matches!(held, Object::Neighbor(_) | Object::Proxy(_)),
        };
        let may_remove = !matches!(self.prune_scope, PruneScope::Nowhere);
        let ours = |held: &Object| may_remove && self.ownership.owns(held, observed);
        if let Some(&foreign) = holders.iter().find(|held| !adoptable(held) && !ours(held)) {
            let (desired, foreign) = (desired.clone(), foreign.clone());
            return Err(BlockReason::Foreign { desired, foreign }.into());
        }
        match holders[..] {
            _ if !planned.insert(desired.key()) => {}
            [held] if in_place(held) => changes.push(Change::Update(desired.clone())),
            _ => {
                changes.extend(holders.into_iter().cloned().map(Change::Remove));
                changes.push(Change::Add(desired.clone()));
            }
        }
        Ok(())
    }

    fn check_awaited(&mut self, observed: &Observed) {
        for (object, group) in std::mem::take(&mut self.awaited) {
            if !observed.satisfies(object) {
                let failed = || BlockReason::Failed(object.clone());
                self.block(
                    (object, group),
                    find_unknown_state(object, observed).unwrap_or_else(failed),
                );
            }
        }
        self.propagate_block_reasons();
    }

    fn block(&mut self, (object, group): DesiredObject<'_>, block_reason: BlockReason) {
        let block_reason = Arc::new(block_reason);
        self.outcome.block_reasons.insert(block_reason.clone());
        self.block_announcement(object, block_reason.clone());
        merge_block_reason(&mut self.block_reasons[group.index()], block_reason);
    }

    fn block_announcement(&mut self, object: &Object, block_reason: Arc<BlockReason>) {
        if let Some(announcement) = self.ownership.announcement(object) {
            self.outcome.blocked.insert(announcement, block_reason);
        }
    }

    fn propagate_block_reasons(&mut self) {
        if self.outcome.block_reasons.is_empty() {
            return;
        }
        for (at, group) in self.desired.groups.iter().enumerate() {
            for needed in &group.needs {
                if let Some(block_reason) = self.block_reasons[needed.index()].clone() {
                    merge_block_reason(&mut self.block_reasons[at], block_reason);
                }
            }
        }
    }

    fn withdraw_blocked(&self, observed: &Observed) -> Vec<Change> {
        // Only announcements are left in the layers by now.
        let unprogrammed = self.objects_by_order.values().rev().flatten().filter(|(_, group)| {
            self.block_reasons[group.index()]
                .as_ref()
                .is_some_and(|block_reason| !block_reason.is_state_unknown())
        });
        let mut seen = HashSet::new();
        let keys = unprogrammed.map(|(object, _)| object.key()).filter(|key| seen.insert(*key));
        let owned = keys
            .flat_map(|key| observed.at(key))
            .filter(|held| self.ownership.owns(held, observed));
        owned.cloned().map(Change::Remove).collect()
    }

    fn remove_stale_objects(
        &mut self,
        observed: &Observed,
        due: impl Fn(ApplyOrder) -> bool,
    ) -> Vec<Change> {
        let ownership = self.ownership;
        let due =
            self.stale_objects.extract_if(.., |object| due(ApplyOrder::of(object, ownership)));
        due.filter(|object| observed.contains(object)).map(Change::Remove).collect()
    }
}

/// Why it is unknown whether the node holds `object`, if it is.
pub fn find_unknown_state(object: &Object, observed: &Observed) -> Option<BlockReason> {
    match object {
        Object::Flow(flow) if !observed.has_flow_dump(flow.bridge) => {
            Some(BlockReason::FlowsUnknown(flow.bridge))
        }
        Object::FdbEntry(entry)
            if !ProviderVeth::is_inside(entry.link) && !observed.has_flow_dump(entry.link) =>
        {
            Some(BlockReason::FlowsUnknown(entry.link))
        }
        Object::Row(_) if observed.local_ovn() == LocalOvn::Unknown => {
            Some(BlockReason::LocalOvnUnknown)
        }
        _ => None,
    }
}

/// A definite block reason replaces one that only says that the state is unknown.
fn merge_block_reason(known: &mut Option<Arc<BlockReason>>, block_reason: Arc<BlockReason>) {
    if known.as_ref().is_none_or(|known| known.is_state_unknown()) {
        *known = Some(block_reason);
    }
}

/// The owned objects that have to go, in the order of their removal.
fn find_stale_objects(
    desired: &Desired,
    ownership: &Ownership,
    observed: &Observed,
    prune_scope: PruneScope<'_>,
) -> Vec<Object> {
    let candidates: Vec<&Object> = match prune_scope {
        PruneScope::Nowhere => return Vec::new(),
        PruneScope::After(earlier) => {
            let keys: HashSet<_> = earlier.objects().map(Object::key).collect();
            keys.into_iter().flat_map(|key| observed.at(key)).collect()
        }
        PruneScope::Announcements => {
            observed.iter().filter(|it| ownership.announcement(it).is_some()).collect()
        }
        PruneScope::Everywhere => observed.iter().collect(),
    };
    let expected: hashbrown::HashMap<_, _> = desired.objects().map(|it| (it.key(), it)).collect();
    let is_stale = |object: &Object| {
        let Some(expected) = expected.get(&object.key()) else {
            return true;
        };
        match observed.at(object.key()).filter(|held| held.satisfies(expected)).min() {
            Some(keeper) => !std::ptr::eq(keeper, object),
            // Wrong programming is corrected where it stands, but a wrong announcement goes first.
            None => ownership.announcement(object).is_some(),
        }
    };
    let mut stale_objects: Vec<_> = candidates
        .into_iter()
        .filter(|object| is_stale(object) && ownership.owns(object, observed))
        .filter(|object| !ownership.is_used_by_speaker(object))
        .map(|object| (ApplyOrder::of(object, ownership), object))
        .collect();
    // An address may be all that marks its link as ours, so the two go in one step.
    let doomed_links: HashSet<_> = stale_objects.iter().map(|(_, object)| object.key()).collect();
    stale_objects.retain(|(order, object)| {
        let goes_with_link = object.link().is_some_and(|it| doomed_links.contains(&Key::Link(it)));
        !(*order == ApplyOrder::LinkSetting && goes_with_link)
    });
    stale_objects.sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.cmp(b.1)));
    stale_objects.into_iter().map(|(_, object)| object.clone()).collect()
}

/// Returns the link whose lack of IPv6 would make the kernel reject `object`.
fn find_link_without_ipv6(object: &Object, observed: &Observed) -> Option<LinkName> {
    let link = object
        .link()
        .into_iter()
        .chain([LinkName::ALL])
        .find(|it| observed.links_without_ipv6.contains(it))?;
    let family = match object {
        Object::Sysctl(Sysctl { family, .. }) | Object::Isolation(Isolation { family, .. }) => {
            *family
        }
        Object::Address(model::net::Address { cidr: to, .. })
        | Object::Route(Route { to, .. })
        | Object::Rule(Rule { to, .. }) => Family::of(to.addr()),
        Object::Neighbor(Neighbor { address, .. }) | Object::Proxy(Proxy { address, .. }) => {
            Family::of(*address)
        }
        _ => return None,
    };
    (family == Family::V6).then_some(link)
}
