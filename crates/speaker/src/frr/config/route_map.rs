//! The route-maps that turn a route's metric into its precedence among the nodes.
//!
//! The origin is the one attribute that counts across both iBGP and eBGP and that no loop check or
//! usual filter acts on. Its three values are the three precedences.

use model::net::Asn;
use planner::{
    object::{Precedence, Route},
    routing::RoutingConfig,
};

use super::{
    ConfigError,
    running::{Context, after},
};
use crate::frr::config::differ::ConfigDiffer;

/// Enough that even the node's own leaf prefers a path through two more tiers.
const PREPENDS: usize = 5;
const PRECEDENCE_MAP: &str = "ovn-bgp-agent-precedence";
const CALL: &str = "call ovn-bgp-agent-precedence";
pub(super) const CLASSIC_MAP: &str = "ovn-bgp-agent-classic";
pub(super) const COMPACT_MAP: &str = "ovn-bgp-agent-compact";
pub(super) const EVPN_MAP: &str = "ovn-bgp-agent-evpn";

/// Returns the entry that matches the agent's routes.
pub(super) fn get_first_entry(name: &str) -> Context {
    Context::block(format!("route-map {name} permit 10"))
}

pub(super) fn add_classic_map(differ: &mut ConfigDiffer<'_>, vrf: &str) {
    add_first_entry(differ, CLASSIC_MAP, Some(format!("match source-vrf {vrf}")));
    set_entry(differ, CLASSIC_MAP, "permit 20", &["description routes that are not the agent's"]);
}

/// A route of others in the table has an ordinary metric, and so the normal precedence.
pub(super) fn add_compact_map(differ: &mut ConfigDiffer<'_>) {
    add_first_entry(differ, COMPACT_MAP, Some(format!("match metric {}", Route::MARKER_METRIC)));
    set_entry(differ, COMPACT_MAP, "deny 30", &["match origin egp"]);
    set_entry(differ, COMPACT_MAP, "permit 20", &[CALL, "on-match next"]);
    set_entry(differ, COMPACT_MAP, "permit 40", &["description new and demoted routes"]);
}

pub(super) fn add_evpn_map(differ: &mut ConfigDiffer<'_>) {
    add_first_entry(differ, EVPN_MAP, None);
}

fn add_first_entry(differ: &mut ConfigDiffer<'_>, name: &str, condition: Option<String>) {
    add_precedence_map(differ);
    let (running, script, entry) =
        (&differ.running.bgp, &mut differ.diff.script, get_first_entry(name));
    condition.iter().for_each(|it| script.set(running, &entry, it));
    // Release 0.1.0 sets the attributes in this entry, and demotes by changing them.
    if differ.routing.preference.is_some()
        || running.arguments(&entry, "set origin") != Some("incomplete")
    {
        script.set(running, &entry, CALL);
        for words in ["set origin", "set metric", "set local-preference", "set as-path prepend"] {
            running
                .arguments(&entry, words)
                .into_iter()
                .for_each(|_| script.push(&entry, format!("no {words}")));
        }
    }
}

/// FRR matches only a single metric, and not 0. So a subtraction, which stops at 0, and an addition
/// bring all but a takeover's to 1.
fn add_precedence_map(differ: &mut ConfigDiffer<'_>) {
    // The script already has it, for another layout or for EVPN.
    if std::mem::replace(&mut differ.has_precedence_map, true) {
        return;
    }
    let is_demoted = format!("match metric {}", Precedence::DEMOTED_METRIC);
    let subtract = format!("set metric -{}", Precedence::TAKEOVER_BASE_METRIC);
    set_entry(
        differ,
        PRECEDENCE_MAP,
        "permit 10",
        &[&is_demoted, "set origin incomplete", "set metric 65535", "set local-preference 0"],
    );
    let (running, entry) = (&differ.running.bgp, get_first_entry(PRECEDENCE_MAP));
    if may_prepend(differ) {
        let path = vec![differ.routing.bgp.asn.to_string(); PREPENDS].join(" ");
        differ.diff.script.set(running, &entry, &format!("set as-path prepend {path}"));
    } else if running.arguments(&entry, "set as-path prepend").is_some() {
        differ.diff.script.push(&entry, "no set as-path prepend");
    }
    set_entry(differ, PRECEDENCE_MAP, "permit 20", &[&subtract, "on-match next"]);
    set_entry(differ, PRECEDENCE_MAP, "permit 30", &["set metric +1", "on-match next"]);
    set_entry(
        differ,
        PRECEDENCE_MAP,
        "permit 40",
        &["match metric 1", "set origin egp", "set metric 0"],
    );
    set_entry(differ, PRECEDENCE_MAP, "permit 50", &["set origin igp"]);
}

fn set_entry(differ: &mut ConfigDiffer<'_>, name: &str, position: &str, lines: &[&str]) {
    let entry = Context::block(format!("route-map {name} {position}"));
    lines.iter().for_each(|line| differ.diff.script.set(&differ.running.bgp, &entry, line));
}

pub(super) fn remove_route_map(differ: &mut ConfigDiffer<'_>, name: &str) {
    if differ.running.bgp.has(&get_first_entry(name)) {
        differ.diff.script.remove_block(&Context::block(format!("route-map {name}")));
    }
}

/// Removes the precedence map once no other calls it.
pub(super) fn remove_unused_precedence_map(differ: &mut ConfigDiffer<'_>) {
    let RoutingConfig { underlay, evpn, .. } = differ.routing;
    let is_needed = underlay.is_some_and(|it| it.layouts.is_some())
        || evpn.as_ref().is_some_and(|it| !it.vrfs.is_empty());
    let has_map = |name| differ.running.bgp.has(&get_first_entry(name));
    if !is_needed && ![CLASSIC_MAP, COMPACT_MAP, EVPN_MAP].into_iter().any(has_map) {
        remove_route_map(differ, PRECEDENCE_MAP);
    }
}

/// Puts our route-map on a line, unless the operator has put one there.
pub(super) fn attach(
    differ: &mut ConfigDiffer<'_>,
    context: &Context,
    line: &str,
    ours: &'static str,
) {
    let running = &differ.running.bgp;
    let mut lines = running.lines(context).filter_map(|held| after(held, line));
    let held = lines.find_map(|rest| rest.split_once("route-map "));
    let Some((_, theirs)) = held else {
        return differ.diff.script.push(context, format!("{line} route-map {ours}"));
    };
    let calls_ours = running.blocks(&format!("route-map {theirs}")).any(|entry| {
        running.arguments(&Context::block(format!("route-map {theirs} {entry}")), "call")
            == Some(ours)
    });
    if theirs != ours && !calls_ours {
        differ.diff.errors.insert(ConfigError::ForeignRouteMap { theirs: theirs.to_owned(), ours });
    }
}

/// An iBGP peer drops a path with its own AS in it, and so may a filter on paths.
fn may_prepend(differ: &ConfigDiffer<'_>) -> bool {
    let running = &differ.running.bgp;
    let peers = running.lines(&differ.default).filter(|line| line.starts_with("neighbor "));
    let external = |remote: &str| {
        remote == "external" || remote.parse().is_ok_and(|asn: Asn| asn != differ.routing.bgp.asn)
    };
    let plain = |line: &str| match line.split_once(" remote-as ") {
        Some((_, remote)) => external(remote),
        None => !line.contains(" local-as "),
    };
    peers.into_iter().all(plain) && running.blocks("bgp as-path access-list").next().is_none()
}
