//! The lines that take the underlay's announcements from the kernel into the operator's instance.

use model::{
    net::{Family, LinkName},
    settings::Layout,
};
use planner::routing::UnderlayRouting;

use super::{
    ConfigError,
    running::{Context, after},
};
use crate::frr::config::{
    differ::ConfigDiffer,
    route_map::{
        CLASSIC_MAP, COMPACT_MAP, add_classic_map, add_compact_map, attach, get_first_entry,
        remove_route_map,
    },
};

pub(super) fn add_underlay(differ: &mut ConfigDiffer<'_>, underlay: &UnderlayRouting) {
    if underlay.has(Layout::Classic) {
        add_classic(differ, underlay);
    }
    if underlay.has(Layout::Compact) {
        add_compact(differ);
    }
}

/// Returns the VRF that our route-map matches, if that is not `bgp_vrf`.
fn find_renamed_vrf(differ: &ConfigDiffer<'_>) -> Option<LinkName> {
    let name = differ.running.bgp.arguments(&get_first_entry(CLASSIC_MAP), "match source-vrf");
    name?.parse().ok().filter(|name| *name != differ.routing.bgp.vrf)
}

/// This precedes all additions, because those overwrite the only record of the old name.
pub(super) fn remove_renamed_vrf(differ: &mut ConfigDiffer<'_>) {
    let is_due = differ.routing.underlay.is_some_and(|underlay| !underlay.has_stale_links);
    if let Some(vrf) = find_renamed_vrf(differ).filter(|_| is_due) {
        remove_vrf(differ, vrf);
    }
}

fn add_classic(differ: &mut ConfigDiffer<'_>, underlay: &UnderlayRouting) {
    let (running, bgp) = (&differ.running.bgp, &differ.routing.bgp);
    let vrf = find_renamed_vrf(differ).filter(|_| underlay.has_stale_links).unwrap_or(bgp.vrf);
    let inside = Context::instance(bgp.asn, Some(vrf.as_str()));
    if !differ.has_our_as(Some(vrf.as_str())) || !differ.set_router_id(&inside) {
        return;
    }
    for family in Family::BOTH {
        let sources = [
            (underlay.connected, "redistribute connected"),
            (underlay.kernel, "redistribute kernel"),
        ];
        for (_, line) in sources.into_iter().filter(|(expected, _)| *expected) {
            differ.diff.script.ensure(running, &inside.unicast(family), line);
        }
    }
    // On the import and not on `redistribute`, where adding it would flap the Python agent's routes.
    add_classic_map(differ, vrf.as_str());
    for family in Family::BOTH {
        let outside = differ.default.unicast(family);
        differ.diff.script.ensure(running, &outside, &format!("import vrf {vrf}"));
        attach(differ, &outside, "import vrf", CLASSIC_MAP);
    }
}

fn add_compact(differ: &mut ConfigDiffer<'_>) {
    let version = differ.running.bgp.version().filter(|version| *version < (10, 1));
    differ
        .diff
        .errors
        .extend(version.map(|(major, minor)| ConfigError::NoTableDirect(major, minor)));
    let families = match version {
        None => &Family::BOTH[..],
        Some((10, 0)) => &[Family::V4],
        Some(_) => return,
    };
    add_compact_map(differ);
    for &family in families {
        attach(differ, &differ.default.unicast(family), &table_direct(differ), COMPACT_MAP);
    }
}

fn table_direct(differ: &ConfigDiffer<'_>) -> String {
    format!("redistribute table-direct {}", differ.routing.bgp.announcement_table)
}

pub(super) fn remove_stale_layouts(differ: &mut ConfigDiffer<'_>, underlay: &UnderlayRouting) {
    if !underlay.has_stale_markers {
        remove_earlier_tables(differ);
    }
    if !underlay.has(Layout::Compact) {
        remove_compact(differ);
    }
    if !underlay.has(Layout::Classic) {
        remove_classic(differ);
    }
}

/// Our route-map marks the lines of an earlier `announcement_table_id`.
fn remove_earlier_tables(differ: &mut ConfigDiffer<'_>) {
    let (current, mark) = (table_direct(differ), format!(" route-map {COMPACT_MAP}"));
    for outside in Family::BOTH.map(|family| differ.default.unicast(family)) {
        let lines = differ.running.bgp.lines(&outside).filter_map(|line| line.strip_suffix(&mark));
        for line in lines.filter(|it| {
            after(it, "redistribute table-direct").is_some() && after(it, &current).is_none()
        }) {
            differ.diff.script.push(&outside, format!("no {line}"));
        }
    }
}

fn remove_compact(differ: &mut ConfigDiffer<'_>) {
    remove_from_both_families(differ, &table_direct(differ));
    remove_route_map(differ, COMPACT_MAP);
}

fn remove_classic(differ: &mut ConfigDiffer<'_>) {
    remove_from_both_families(differ, &format!("import vrf route-map {CLASSIC_MAP}"));
    remove_vrf(differ, differ.routing.bgp.vrf);
    remove_route_map(differ, CLASSIC_MAP);
}

fn remove_vrf(differ: &mut ConfigDiffer<'_>, vrf: LinkName) {
    remove_from_both_families(differ, &format!("import vrf {vrf}"));
    if let Some(asn) = differ.running.bgp.asn(Some(vrf.as_str())) {
        differ.diff.script.remove_block(&Context::instance(asn, Some(vrf.as_str())));
    }
}

fn remove_from_both_families(differ: &mut ConfigDiffer<'_>, line: &str) {
    for outside in Family::BOTH.map(|family| differ.default.unicast(family)) {
        if differ.running.bgp.arguments(&outside, line).is_some() {
            differ.diff.script.push(&outside, format!("no {line}"));
        }
    }
}
