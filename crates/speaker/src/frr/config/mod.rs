//! Computes the commands that take FRR's running configuration to a [`RoutingConfig`].

mod differ;
mod error;
mod evpn;
pub mod outbound;
mod route_map;
mod router_advertisements;
mod running;
mod script;
pub mod startup;
mod underlay;

use planner::routing::RoutingConfig;

pub use self::{
    differ::{ConfigDiff, FrrState},
    error::ConfigError,
    running::RunningConfig,
    script::Script,
};
use crate::frr::config::differ::ConfigDiffer;

/// The longest sequence of scripts that FRR must be given one by one has four.
pub const MAX_STEPS: usize = 8;

/// Returns the next step. It never creates the default instance, which would get the wrong
/// defaults, and with the wrong AS would keep the operator's instance from loading.
pub fn compute_diff(routing: &RoutingConfig, running: &FrrState) -> ConfigDiff {
    let mut differ = ConfigDiffer::new(routing, running);
    if let Some(evpn) = routing.evpn.as_ref().filter(|evpn| !evpn.released.is_empty()) {
        evpn.released.iter().for_each(|vni| _ = evpn::release_vni(&mut differ, *vni));
    } else if differ.has_instance() {
        // One rejected removal can void a whole script, so removals never share one with additions.
        for step in [underlay::remove_renamed_vrf, add_config, remove_stale_config] {
            if differ.diff.script.is_empty() {
                step(&mut differ);
            }
        }
    }
    differ.diff
}

/// Returns all remaining steps in one script, which is for display only.
pub fn compute_full_diff(routing: &RoutingConfig, running: &FrrState) -> ConfigDiff {
    let mut first = ConfigDiffer::new(routing, running);
    if !first.has_instance() {
        return first.diff;
    }
    underlay::remove_renamed_vrf(&mut first);
    add_config(&mut first);
    let (mut diff, mut rest) = (first.diff, running.clone());
    diff.script.remove_from(&mut rest.bgp);
    for _ in 0..MAX_STEPS {
        let mut differ = ConfigDiffer::new(routing, &rest);
        remove_stale_config(&mut differ);
        let removals = differ.diff.script;
        if removals.is_empty() {
            break;
        }
        for config in [&mut rest.bgp, &mut rest.zebra] {
            removals.remove_from(config);
        }
        diff.script.append(removals);
    }
    diff
}

fn add_config(differ: &mut ConfigDiffer<'_>) {
    differ.routing.underlay.iter().for_each(|it| underlay::add_underlay(differ, it));
    differ.routing.evpn.iter().for_each(|it| evpn::add_evpn(differ, it));
    differ
        .routing
        .ra_prefixes
        .iter()
        .for_each(|it| router_advertisements::add_underlay(differ, it));
}

fn remove_stale_config(differ: &mut ConfigDiffer<'_>) {
    differ.routing.underlay.iter().for_each(|it| underlay::remove_stale_layouts(differ, it));
    differ.routing.evpn.iter().for_each(|it| evpn::remove_stale_evpn(differ, it));
    differ
        .routing
        .ra_prefixes
        .iter()
        .for_each(|it| router_advertisements::remove_stale_underlay(differ, it));
    route_map::remove_unused_precedence_map(differ);
}
