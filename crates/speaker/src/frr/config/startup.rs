//! The agent's lines in `frr.conf`, with which a reload or a restart of FRR withdraws nothing.

use std::{fs, net::Ipv4Addr};

use planner::routing::RoutingConfig;

use super::{ConfigDiff, FrrState, RunningConfig, compute_full_diff, running::Context};

pub const PATH: &str = "/etc/frr/frr.conf";

pub fn read_file() -> Option<RunningConfig> {
    Some(RunningConfig::parse(&fs::read_to_string(PATH).ok()?))
}

/// Returns all the lines that `routing` needs beside the operator's `config`, whether or not it has them.
pub fn list_lines(
    routing: &RoutingConfig,
    config: &RunningConfig,
    router_id: Option<Ipv4Addr>,
) -> ConfigDiff {
    // The peers and the path filters decide whether a demoted route is prepended.
    let instance = Context::instance(routing.bgp.asn, None);
    let peers: String = config.list_instance_lines(None).map(|line| format!(" {line}\n")).collect();
    let filters: String = config
        .blocks("bgp as-path access-list")
        .map(|it| format!("bgp as-path access-list {it}\n"))
        .collect();
    let bgp = RunningConfig::parse(&format!("{filters}{}\n{peers}", instance.block));
    list_missing_lines(routing, bgp, router_id)
}

pub fn list_missing_lines(
    routing: &RoutingConfig,
    bgp: RunningConfig,
    router_id: Option<Ipv4Addr>,
) -> ConfigDiff {
    let configured = bgp
        .list_instance_lines(None)
        .find_map(|it| it.strip_prefix("bgp router-id ")?.parse().ok());
    // The lines of VNIs and router advertisements follow the cloud, and do not belong in a file.
    let routing = RoutingConfig { evpn: None, ra_prefixes: None, ..routing.clone() };
    compute_full_diff(
        &routing,
        &FrrState { router_id: configured.or(router_id), bgp, ..FrrState::default() },
    )
}
