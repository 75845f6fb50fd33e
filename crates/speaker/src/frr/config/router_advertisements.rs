//! zebra's router advertisements towards guests.

use std::collections::BTreeSet;

use model::{evpn::RaPrefix, net::LinkName};
use planner::routing::RaPrefixes;

use crate::frr::config::{RunningConfig, differ::ConfigDiffer, running::Context};

/// On the underlay's links, which may have the operator's lines too, this value marks the agent's.
const MARK: &str = "ipv6 nd ra-lifetime 1790";

/// Leaves alone a link on which the operator has configured neighbour discovery.
pub(super) fn add_underlay(differ: &mut ConfigDiffer<'_>, ra_prefixes: &RaPrefixes) {
    for (&link, prefixes) in ra_prefixes.iter().filter(|(_, it)| !it.is_empty()) {
        let (running, interface) = (&differ.running.zebra, Context::interface(link));
        if is_marked(running, link)
            || !running.lines(&interface).any(|line| line.contains("ipv6 nd "))
        {
            differ.diff.script.set(running, &interface, MARK);
            set_ra_prefixes(differ, link, prefixes, prefixes.iter().any(|it| !it.stateless));
        }
    }
}

pub(super) fn remove_stale_underlay(differ: &mut ConfigDiffer<'_>, ra_prefixes: &RaPrefixes) {
    let running = &differ.running.zebra;
    for link in running.blocks("interface").filter_map(|name| name.parse().ok()) {
        if is_marked(running, link) && ra_prefixes.get(&link).is_none_or(Vec::is_empty) {
            set_ra_prefixes(differ, link, &[], false);
            differ.diff.script.push(&Context::interface(link), format!("no {MARK}"));
        }
    }
}

fn is_marked(running: &RunningConfig, link: LinkName) -> bool {
    running.lines(&Context::interface(link)).any(|line| line == MARK)
}

pub(super) fn set_ra_prefixes(
    differ: &mut ConfigDiffer<'_>,
    link: LinkName,
    ra_prefixes: &[RaPrefix],
    is_managed: bool,
) {
    let (running, script) = (&differ.running.zebra, &mut differ.diff.script);
    let interface = Context::interface(link);
    let prefix = |it: &RaPrefix| {
        format!("{}{}", it.prefix, if it.stateless { "" } else { " no-autoconfig" })
    };
    let servers: BTreeSet<_> = ra_prefixes.iter().flat_map(|advert| &advert.name_servers).collect();
    script.set_all(
        running,
        &interface,
        "ipv6 nd prefix",
        &ra_prefixes.iter().map(prefix).collect::<Vec<_>>(),
    );
    script.set_all(
        running,
        &interface,
        "ipv6 nd rdnss",
        &servers.iter().map(ToString::to_string).collect::<Vec<_>>(),
    );
    for (on, off, is_on) in [
        ("ipv6 nd managed-config-flag", "no ipv6 nd managed-config-flag", is_managed),
        ("no ipv6 nd suppress-ra", "ipv6 nd suppress-ra", true),
    ] {
        match (ra_prefixes.is_empty() || !is_on, running.arguments(&interface, on)) {
            (false, None) => script.push(&interface, on),
            (true, Some(_)) => script.push(&interface, off),
            _ => {}
        }
    }
}
