//! What the kernel must support.

use std::collections::BTreeSet;

use model::{net::Family, settings::Layout};
use planner::dry_run::DryRun;

use crate::commands::check::finding::{Finding, or_ok};

fn is_in_use(family: Family, dry_run: &DryRun) -> bool {
    dry_run.list_expected().any(|it| Family::of(it.prefix.addr()) == family)
}

pub fn check_support(dry_run: &DryRun) -> Vec<Finding> {
    let settings = &dry_run.planner.settings;
    let (method, routers) = (settings.method, settings.method.has_vrf_per_router());
    let classic = method.uses_underlay() && settings.bgp.layout == Layout::Classic;
    // Also those that only a network yet to come would need.
    let kinds = [
        ("vrf", "vrf", classic || method.uses_evpn()),
        ("dummy", "dummy", classic || routers),
        ("vlan", "8021q", method.uses_bridge_tables() || routers),
        ("bridge", "bridge", method.uses_evpn()),
        ("vxlan", "vxlan", method.uses_evpn()),
        ("veth", "veth", method.uses_evpn()),
    ];
    let needed_now: BTreeSet<_> =
        dry_run.observed.links().filter_map(|link| link.kind.name()).collect();
    let (mut findings, mut present) = (Vec::new(), Vec::new());
    for (kind, module, _) in kinds.into_iter().filter(|(.., needed)| *needed) {
        match dataplane::has_link_kind(kind) {
            Ok(true) => present.push(kind),
            Ok(false) => {
                let message = format!("it cannot make {kind} links");
                let remedy = format!("install the module {module}, and run `modprobe {module}`");
                let is_warning = !needed_now.contains(kind);
                findings.push(
                    Finding::fault("kernel", "kernel_module_missing", message, remedy)
                        .downgrade_to_warning_if(is_warning),
                );
            }
            Err(error) => {
                let message = format!("it does not say which links it can make: {error}");
                let finding = Finding::fault(
                    "kernel",
                    "kernel_probe_failed",
                    message,
                    "check again with CAP_NET_ADMIN",
                );
                findings.push(finding.downgrade_to_warning_if(true));
                break;
            }
        }
    }
    findings.extend(ipv6(dry_run));
    let links = if present.is_empty() { "none needed".to_owned() } else { present.join(", ") };
    or_ok(findings, "kernel", format!("kinds of link: {links}"))
}

/// New links take it from `default`, and the bridges have their own.
fn ipv6(dry_run: &DryRun) -> Option<Finding> {
    let bridges = dry_run.planner.vswitch().mappings.iter().map(|mapping| mapping.bridge.as_str());
    let routed = dry_run.planner.settings.method.uses_bridge_tables();
    let is_off =
        |link: &&str| match dataplane::read_sysctl(&format!("net/ipv6/conf/{link}/disable_ipv6")) {
            Some(disabled) => disabled != 0,
            None => *link == "default",
        };
    let link = ["default"].into_iter().chain(bridges.filter(|_| routed)).find(is_off)?;
    let message = format!("IPv6 is off in net/ipv6/conf/{link}");
    let remedy =
        format!("sysctl -w net/ipv6/conf/{link}/disable_ipv6=0, and boot without ipv6.disable");
    Some(
        Finding::fault("kernel", "ipv6_disabled", message, remedy)
            .downgrade_to_warning_if(!is_in_use(Family::V6, dry_run)),
    )
}
