//! What cannot work, although each value has the right type. A rule says nothing about a value
//! that has been refused already.

use std::net::IpAddr;

use model::settings::Layout;
use ovsdb::Remote;

use crate::{
    declaration::{Declaration, Effect},
    feature::{DriverKind, Feature, Method},
    options::{self, *},
    problem::{Diagnostics, Problem},
    values::Values,
};

pub(crate) fn check(values: &Values, diagnostics: &mut Diagnostics) {
    let mut refuse = |option: &Declaration, cause: String| {
        diagnostics.error(Problem::new(values.origin(option), cause));
    };
    check_features(values, &mut refuse);
    check_links(values, &mut refuse);
    check_layout(values, &mut refuse);
    check_tls(values, &mut refuse);
    if matches!(values.get(&BGP_ROUTER_ID), Ok(Some(id)) if id.is_unspecified()) {
        refuse(
            &BGP_ROUTER_ID.0,
            "bgp_router_id cannot be 0.0.0.0; leave it unset to use FRR's".into(),
        );
    }
    check_address_scopes(values, diagnostics);
    if let Some(warning) = without_effect(values) {
        diagnostics.warn(warning);
    }
}

/// OVN's rows name a scope only while a subnet is in it, so the rows cannot show a bad entry.
fn check_address_scopes(values: &Values, diagnostics: &mut Diagnostics) {
    for scope in values.get(&ADDRESS_SCOPES).into_iter().flatten() {
        if scope.0.parse::<ovsdb::Uuid>().is_err() {
            let cause = format!(
                "address_scopes entry {:?} is not a whole id, and matches no subnet; use the id that \
                 `openstack address scope list` shows",
                scope.0
            );
            diagnostics.warn(Problem::new(values.origin(&ADDRESS_SCOPES.0), cause));
        }
    }
}

fn check_features(values: &Values, refuse: &mut impl FnMut(&Declaration, String)) {
    let driver = values.get(&DRIVER).ok();
    let Ok(method) = values.get(&METHOD) else {
        return;
    };
    let feature = Feature::Method(method);
    match driver {
        // This driver has a method of its own and ignores the option.
        Some(DriverKind::Evpn) => return,
        Some(driver @ (DriverKind::Southbound | DriverKind::StretchedL2))
            if method != Method::Underlay =>
        {
            refuse(
                &METHOD.0,
                format!(
                    "{feature} does not work with driver = {driver}, which takes only underlay"
                ),
            );
            return;
        }
        _ => {}
    }
    let tunnels = matches!(method, Method::Vrf | Method::L2vni | Method::Dynamic);
    if tunnels && values.text(&EVPN_LOCAL_IP.0).is_none() {
        refuse(
            &METHOD.0,
            format!("{feature} needs evpn_local_ip, the address that VXLAN is sent from"),
        );
    }
    if method == Method::Ovn {
        check_local_ovn(values, refuse);
    }
}

fn check_local_ovn(values: &Values, refuse: &mut impl FnMut(&Declaration, String)) {
    let peers = values.get(&PEER_IPS);
    for (option, is_empty) in [
        (&EXTERNAL_NICS.0, values.get(&EXTERNAL_NICS).is_ok_and(|it| it.is_empty())),
        (&PEER_IPS.0, peers.as_ref().is_ok_and(Vec::is_empty)),
        (&PROVIDER_PREFIXES.0, values.get(&PROVIDER_PREFIXES).is_ok_and(|it| it.is_empty())),
    ] {
        if is_empty {
            refuse(&METHOD.0, format!("exposing_method = ovn needs {option}"));
        }
    }
    for peer in peers.into_iter().flatten() {
        if matches!(peer, IpAddr::V6(peer) if peer.is_unicast_link_local()) {
            refuse(&PEER_IPS.0, format!("OVN cannot reroute to the link-local address {peer}"));
        }
    }
    let openstacks = values.get(&NB_CONNECTION).ok().flatten().map_or_else(Vec::new, |it| it.0);
    let local = values.get(&CLUSTER_CONNECTION).map_or_else(|_| Vec::new(), |it| it.0);
    if let Some(shared) =
        local.iter().find(|it| openstacks.iter().any(|theirs| theirs.endpoint == it.endpoint))
    {
        let cause = format!(
            "{} names {shared}, which is OpenStack's database and is never written",
            CLUSTER_CONNECTION.0
        );
        refuse(&CLUSTER_CONNECTION.0, cause);
    }
}

fn check_links(values: &Values, refuse: &mut impl FnMut(&Declaration, String)) {
    for option in [BGP_NIC, BGP_VRF] {
        // The kernel keeps `all` and `default` for sysctl directories.
        if let Ok(name) = values.get(&option)
            && matches!(name.as_str(), "lo" | "all" | "default")
        {
            refuse(&option.0, format!("{} = {name}: the kernel reserves this name", option.0));
        }
    }
    if let (Ok(nic), Ok(vrf)) = (values.get(&BGP_NIC), values.get(&BGP_VRF))
        && nic == vrf
    {
        let blamed = if values.text(&BGP_VRF.0).is_some() { BGP_VRF } else { BGP_NIC };
        refuse(
            &blamed.0,
            format!("bgp_nic and bgp_vrf are two links, and cannot both be named {nic}"),
        );
    }
}

fn check_layout(values: &Values, refuse: &mut impl FnMut(&Declaration, String)) {
    if values.get(&LAYOUT).ok() != Some(Layout::Compact) {
        return;
    }
    if values.get(&DRIVER).ok() == Some(DriverKind::StretchedL2) {
        let cause =
            "kernel_layout = compact cannot give the stretched-L2 driver's routes a next hop";
        refuse(&LAYOUT.0, cause.into());
    }
    let Ok(table) = values.get(&ANNOUNCEMENT_TABLE) else { return };
    if u16::try_from(table.0).is_err() {
        refuse(&ANNOUNCEMENT_TABLE.0, format!("FRR cannot read table {table}: it stops at 65535"));
    } else if values.get(&BGP_VRF_TABLE).ok() == Some(table) {
        refuse(&ANNOUNCEMENT_TABLE.0, format!("table {table} is bgp_vrf_table_id too"));
    }
}

/// Templates leave the paths empty when TLS is off, and then that does no harm.
fn check_tls(values: &Values, refuse: &mut impl FnMut(&Declaration, String)) {
    for (connection, files) in [
        (NB_CONNECTION, [NB_PRIVATE_KEY, NB_CERTIFICATE, NB_CA_CERT]),
        (SB_CONNECTION, [SB_PRIVATE_KEY, SB_CERTIFICATE, SB_CA_CERT]),
    ] {
        let ssl = matches!(values.get(&connection), Ok(Some(remotes)) if remotes.0.iter().any(Remote::is_ssl));
        for file in files.iter().filter(|file| ssl && values.text(&file.0) == Some("")) {
            refuse(
                &file.0,
                format!("{} is empty, but {} has an ssl: remote", file.0, connection.0.name),
            );
        }
    }
}

/// One warning for all the options from which an operator would expect something.
fn without_effect(values: &Values) -> Option<Problem> {
    let changed = |option: &&Declaration| {
        let default = option.default.unwrap_or_default();
        values
            .text(option)
            .is_some_and(|text| !text.is_empty() && !text.eq_ignore_ascii_case(default))
    };
    let aloud = options::ALL.iter().filter(|option| option.effect == Effect::IgnoredWithWarning);
    let set: Vec<_> = aloud.filter(changed).collect();
    let names: Vec<_> = set.iter().map(|option| option.name).collect();
    let cause = format!("accepted, but without effect in this agent: {}", names.join(", "));
    Some(Problem::new(values.origin(set.first()?), cause))
}
