//! The transitive dependencies of an announcement.

use hashbrown::HashSet;
use model::advertisement::Announcement;

use crate::{
    apply_order::ApplyOrder,
    desired::{BlockReason, Desired},
    object::Object,
    ownership::Ownership,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency<'a> {
    Object(&'a Object),
    /// The plan could not even name the objects.
    Blocked(&'a BlockReason),
}

/// Returns them in apply order, or none if `announcement` is not desired.
pub fn list_dependencies<'a>(
    desired: &'a Desired,
    announcement: Announcement,
    ownership: &Ownership,
) -> Vec<Dependency<'a>> {
    let mut needed = vec![false; desired.groups.len()];
    for (advertisement, (_, group)) in desired.list_advertisements() {
        needed[group.index()] |= advertisement.announcement == announcement;
    }
    let mut chain = Vec::new();
    for (at, group) in desired.groups.iter().enumerate().rev() {
        if needed[at] {
            group.needs.iter().for_each(|need| needed[need.index()] = true);
            chain.extend(
                group.block_reason.as_deref().map(|it| (None, at, Dependency::Blocked(it))),
            );
        }
    }
    let mut seen = HashSet::new();
    for (object, group) in &desired.objects {
        if needed[group.index()] && seen.insert(object.key()) {
            chain.push((
                Some(ApplyOrder::of(object, ownership)),
                group.index(),
                Dependency::Object(object),
            ));
        }
    }
    chain.sort_by_key(|&(order, group, _)| (order, group));
    chain.dedup_by_key(|(.., need)| *need);
    chain.into_iter().map(|(.., need)| need).collect()
}
