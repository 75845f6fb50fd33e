//! Finds what zebra or bgpd keeps or misses on the way from the kernel to the default instance.

use std::{collections::BTreeSet, io};

use ipnet::IpNet;
use model::{
    advertisement::Announcement,
    net::Family,
    settings::{BgpSettings, Layout},
};
use planner::{naming::VniLink, repair::HeldMetrics};

use super::client::{configurator::run_script, table, zebra};
use crate::frr::{client::bgpd::Bgpd, config::Script};

/// Returns the prefixes of the default instance that can only come from the agent's VRF or table.
pub fn list_agent_prefixes(
    bgpd: &mut Bgpd,
    bgp: &BgpSettings,
    candidates: &[IpNet],
) -> io::Result<BTreeSet<IpNet>> {
    if bgp.layout == Layout::Classic {
        return Ok(table::list_unicast_prefixes(bgpd, Some(bgp.vrf))?
            .into_iter()
            .map(|(prefix, _)| prefix)
            .collect());
    }
    let (config, mut prefixes) = (
        bgpd.call(|vty| vty.running_config())?,
        zebra::list_marker_prefixes(bgp.announcement_table)?,
    );
    let own_line = format!("redistribute table-direct {} ", bgp.announcement_table);
    let has_other_source = |prefix: &IpNet| {
        config.list_instance_lines(Some(Family::of(prefix.addr()))).any(|line| {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["network" | "aggregate-address", listed, ..] => listed.parse() == Ok(*prefix),
                ["redistribute" | "import", ..] => !line.starts_with(&own_line),
                _ => false,
            }
        })
    };
    prefixes.extend(candidates.iter().filter(|it| !has_other_source(it)));
    Ok(prefixes)
}

pub fn read_metrics(bgp: &BgpSettings, announcements: &[Announcement]) -> HeldMetrics {
    let mut held = HeldMetrics::from_iter(announcements.iter().map(|it| (*it, BTreeSet::new())));
    for domain in BTreeSet::from_iter(announcements.iter().map(|it| it.domain)) {
        let scope = match (domain.vni(), bgp.layout) {
            (Some(vni), _) => format!("vrf {}", VniLink::Vrf.name(vni)),
            (None, Layout::Classic) => format!("vrf {}", bgp.vrf),
            (None, Layout::Compact) => format!("table {}", bgp.announcement_table),
        };
        for (prefix, metric) in zebra::list_metrics(&scope).unwrap_or_default() {
            held.entry(Announcement { domain, prefix }).and_modify(|it| _ = it.insert(metric));
        }
    }
    held
}

/// An `import vrf` that bgpd loads before the VRF exists creates an instance that it never binds to
/// the VRF. That instance has no routes, so nothing is lost by recreating it.
pub fn repair_import(bgpd: &mut Bgpd, bgp: &BgpSettings) -> io::Result<()> {
    const UNBOUND_VRF_ID: i64 = -1;
    let instances: serde_json::Value = bgpd.show_json("vrfs")?;
    if instances["vrfs"][bgp.vrf.as_str()]["vrfId"] != UNBOUND_VRF_ID {
        return Ok(());
    }
    tracing::info!("recreating the BGP instance of {}, which bgpd has not bound to it", bgp.vrf);
    let config = bgpd.call(|vty| vty.running_config())?;
    let scripts = Script::recreate_instance(&config, bgp.vrf);
    scripts.iter().flatten().try_for_each(|script| run_script(&config, script))
}
