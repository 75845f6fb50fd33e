//! The checks that read only OVN's rows.

use model::{
    advertisement::Announcement,
    evpn::Domain,
    exposure::{Reason, Skip, SourceKind},
    filter::FilterDenial,
    inventory::FloatingIp,
    problem::Problem,
};

use crate::health::{
    fault::{Fault, Severity},
    view::NodeView,
};

pub fn check_exposures(view: &NodeView) -> Vec<Fault> {
    let Some(exposures) = &view.exposures else { return Vec::new() };
    let mut problems = Vec::new();
    if exposures.is_chassis_unknown {
        let message = format!(
            "the Southbound database has no chassis {:?}",
            view.vswitch.system_id.as_deref().unwrap_or_default()
        );
        problems.push(
            Problem::new("chassis_unknown", message).with_remedy(
                "start ovn-controller, and see that it uses this external_ids:system-id",
            ),
        );
    }
    // A denial, a stopped guest and a tenant's network are skipped on purpose.
    let is_suspect = |skip: &&Skip| {
        let is_unlisted = |denial: &FilterDenial| {
            matches!(denial, FilterDenial::NoAllowedPrefix | FilterDenial::NoAllowedNetwork)
        };
        skip.source.kind != SourceKind::Localnet
            && match &skip.reason {
                Reason::Filtered(denial) => is_unlisted(denial),
                reason => {
                    matches!(reason, Reason::HostnameMismatch { .. } | Reason::Unmapped { .. })
                }
            }
    };
    if exposures.addresses.is_empty() && exposures.stretched.is_empty() {
        let suspects = exposures.skipped.iter().filter(is_suspect);
        problems.extend(Problem::summarize(suspects.map(|skip| {
            Problem::new("nothing_announced", format!("this node announces nothing: {skip}"))
                .with_remedy("correct the host name, the bridge mappings or the allow list")
        })));
    }
    problems.into_iter().map(|it| Fault::new("cloud", Severity::Failing, it)).collect()
}

/// OVN serves a centralized floating IP while its guest is stopped. That is a tenant's choice, so
/// it never affects readiness.
pub fn check_floating_ips(view: &NodeView, floating_ips: &[FloatingIp]) -> Vec<Fault> {
    let check = |fip: &FloatingIp| {
        let find = |domain: &Domain| {
            view.targets
                .binary_search_by_key(&Announcement::new(*domain, fip.address), |it| {
                    it.announcement
                })
                .ok()
        };
        let target = view.targets[view.domains.iter().find_map(find)?];
        let fixed_ip = fip.fixed_ip.map(|it| format!(" (fixed IP {it})")).unwrap_or_default();
        let message = format!(
            "{} cannot be reached: port {}{fixed_ip} is down",
            target.announcement, fip.port
        );
        Some(
            Fault::new("cloud", Severity::Degraded, Problem::new("floating_ip_port_down", message))
                .affecting([target.announcement]),
        )
    };
    floating_ips.iter().filter(|it| it.is_port_down).filter_map(check).collect()
}
