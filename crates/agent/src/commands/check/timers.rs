//! The timers that decide how long a failure loses packets.

use std::time::Duration;

use planner::dry_run::DryRun;
use speaker::Peer;

use crate::commands::check::finding::Finding;

const MAX_TUNNEL_DETECTION_TIME: Duration = Duration::from_secs(1);
/// The hold time of `frr defaults datacenter`.
const MAX_PEER_DETECTION_TIME: Duration = Duration::from_secs(9);

pub fn examine(dry_run: &DryRun, peers: &[Peer]) -> Vec<Finding> {
    let judge = |code, is_slow, message: String, remedy: &str| match is_slow {
        true => Finding::fault("timers", code, message, remedy).downgrade_to_warning_if(true),
        false => Finding::ok("timers", message),
    };
    let tunnels = dry_run.planner.vswitch().bfd_detection_time.map(|time| {
        let message = format!("BFD between chassis fails a gateway over after {time:?}");
        let remedy = "set Neutron's [ovn] ha_failover_strategy, or run `ovn-nbctl set NB_Global . options:bfd-min-rx=100`";
        judge("slow_tunnel_bfd", time > MAX_TUNNEL_DETECTION_TIME, message, remedy)
    });
    let check_peer = |peer: &Peer| {
        let (time, timer) = match peer.bfd_detection_time {
            Some(time) => (time, "BFD"),
            None => (peer.hold_time?, "the hold time"),
        };
        let message = format!(
            "{} keeps the routes of a dead node or link for {time:?}, by {timer}",
            peer.name
        );
        let is_slow =
            time > MAX_PEER_DETECTION_TIME.min(dry_run.planner.settings.takeover_duration);
        let remedy = "set `neighbor ... timers 3 9` or `neighbor ... bfd`, and keep prefer_new_routes_for above that";
        Some(judge("slow_peer_timers", is_slow || time.is_zero(), message, remedy))
    };
    tunnels
        .into_iter()
        .chain(peers.iter().filter(|it| it.is_established()).filter_map(check_peer))
        .collect()
}
