//! Which of the operator's outbound filters keep a prefix from a peer.

use std::collections::BTreeMap;

use ipnet::IpNet;
use model::{advertisement::Announcement, net::Family, problem::Problem};

use crate::{
    AddressFamily, ConfigProblem,
    frr::{
        config::{RunningConfig, outbound::parse_outbound_policy},
        peers::Neighbor,
    },
};

/// One peer that gets a prefix is enough, so a filter towards another peer is not blocking.
pub fn check_family(
    config: &RunningConfig,
    neighbors: &[Neighbor],
    family: AddressFamily,
    prefixes: &[IpNet],
) -> Vec<ConfigProblem> {
    // Most peers share their filters.
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for (peer, policies) in neighbors {
        policies
            .get(&family)
            .into_iter()
            .for_each(|it| groups.entry(it).or_default().push(&peer.name));
    }
    let (mut problems, mut is_sent) = (Vec::new(), vec![false; prefixes.len()]);
    if groups.is_empty() {
        let problem =
            Problem::new("family_not_activated", format!("no peer is activated for {family}"));
        problems.push(
            problem
                .with_remedy("add `neighbor PEER activate` under that address family in frr.conf"),
        );
    }
    for (outbound, peers) in groups {
        let peers = peers.join(", ");
        if outbound.lacks_policy {
            let message = format!("no {family} outbound policy for peer {peers} (RFC 8212)");
            let remedy = "give it an outbound route-map, or set `no bgp ebgp-requires-policy`";
            problems.push(Problem::new("no_outbound_policy", message).with_remedy(remedy));
            continue;
        }
        let (policy, mut denied) =
            (parse_outbound_policy(config, outbound), BTreeMap::<_, Vec<_>>::new());
        for (&prefix, is_sent) in prefixes.iter().zip(&mut is_sent) {
            // What a list matches in an EVPN route differs between FRR's releases.
            match policy.find_denying_filter(prefix).filter(|_| family != AddressFamily::Evpn) {
                Some(filter) => denied.entry(filter).or_default().push(prefix),
                None => *is_sent = true,
            }
        }
        for (filter, denied) in denied {
            let more = match denied.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            let message = format!("{filter} keeps {}{more} from {peers}", denied[0]);
            let remedy = "permit them there, with `le 32` or `le 128` for host routes, or list them in denied_prefixes";
            problems.push(Problem::new("prefix_filtered_outbound", message).with_remedy(remedy));
        }
    }
    let is_blocking = is_sent.contains(&false);
    problems.into_iter().map(|problem| ConfigProblem { problem, is_blocking }).collect()
}

/// Returns why the peer was not sent the selected route for `announcement`, as far as that is known.
pub fn explain_unsent(
    config: &RunningConfig,
    (peer, policies): &Neighbor,
    announcement: Announcement,
) -> String {
    let (family, prefix) = (AddressFamily::of(announcement), announcement.prefix);
    if !peer.is_established() {
        let error =
            peer.last_error.as_ref().map(|it| format!(" (last error: {it})")).unwrap_or_default();
        return format!("the session is {}{error}", peer.state);
    }
    let Some(outbound) = policies.get(&family) else {
        return format!("{family} is not activated for it");
    };
    let (policy, is_unicast) =
        (parse_outbound_policy(config, outbound), family != AddressFamily::Evpn);
    let find_limit = |name: &String| {
        let mut lines = config.list_instance_lines(Some(Family::of(prefix.addr())));
        lines.find_map(|line| {
            line.strip_prefix(&format!("neighbor {name} maximum-prefix-out "))?.parse::<u64>().ok()
        })
    };
    let limit = [&peer.name].into_iter().chain(&outbound.peer_group).find_map(find_limit);
    if outbound.is_refused_by_peer {
        format!("the peer has not negotiated {family}")
    } else if outbound.lacks_policy {
        "it has no outbound policy, and `bgp ebgp-requires-policy` is on".to_owned()
    } else if let Some(filter) = policy.find_denying_filter(prefix).filter(|_| is_unicast) {
        format!("{filter} denies it")
    } else if let Some(limit) =
        limit.filter(|it| is_unicast && peer.prefixes_sent.get(&family) >= Some(it))
    {
        format!("`maximum-prefix-out {limit}` is reached")
    } else if config.has_command("bgp suppress-fib-pending") {
        "`bgp suppress-fib-pending` waits for a FIB entry, which zebra does not install for it"
            .to_owned()
    } else {
        let filters = if is_unicast {
            Vec::from_iter(policy.find_conditional_filter().map(str::to_owned))
        } else {
            outbound.filters().collect()
        };
        match filters.join(" and ") {
            none if none.is_empty() => "bgpd has not sent it, and shows no cause".to_owned(),
            filters => {
                format!("bgpd has not sent it; {filters} applies, and cannot be evaluated here")
            }
        }
    }
}
