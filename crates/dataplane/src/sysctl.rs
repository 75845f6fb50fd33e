//! The sysctls that netlink does not report.

use std::{fs, path::Path};

use model::net::{Family, LinkName};
use planner::{
    object::{Sysctl, SysctlKey},
    observed::Observed,
};

/// `path` is relative to `/proc/sys`.
pub fn read_sysctl(path: &str) -> Option<u32> {
    fs::read_to_string(Path::new("/proc/sys").join(path)).ok()?.trim().parse().ok()
}

/// Reads those of `bridges` and of the agent's links.
pub(crate) fn observe(observed: &mut Observed, bridges: &[LinkName]) {
    let links =
        observed.links().filter(|it| it.alias.get_text().is_some() || bridges.contains(&it.name));
    for link in Vec::from_iter(links.map(|it| it.name)) {
        let delays =
            Family::BOTH.map(|family| Sysctl { link, family, key: SysctlKey::NoProxyDelay });
        let missing =
            Vec::from_iter(delays.into_iter().filter(|it| !observed.satisfies(&(*it).into())));
        observed.extend(missing.into_iter().filter(|it| read_sysctl(&it.path()) == Some(0)));
        if read_sysctl(&format!("net/ipv6/conf/{link}/disable_ipv6")) != Some(0) {
            observed.links_without_ipv6.insert(link);
        }
    }
    if !Path::new("/proc/sys/net/ipv6").exists() {
        observed.links_without_ipv6.insert(LinkName::ALL);
    }
}
