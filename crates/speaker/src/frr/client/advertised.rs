//! What bgpd has sent to its peers.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use ipnet::IpNet;
use model::{advertisement::Announcement, evpn::Domain};

use super::{table, table::PathStatus};
use crate::{
    AddressFamily, Peer, Rib, RouteState,
    frr::client::{bgpd::Bgpd, vty::CommandError},
};

pub fn read_rib(bgpd: &mut Bgpd, domains: &[Domain]) -> io::Result<Rib> {
    let mut by_family = BTreeMap::<_, Vec<_>>::new();
    for &domain in domains {
        for (prefix, status) in table::list_originated_prefixes(bgpd, domain)? {
            let announcement = Announcement { domain, prefix };
            by_family
                .entry(AddressFamily::of(announcement))
                .or_default()
                .push((announcement, status));
        }
    }
    let peers =
        Vec::from_iter(super::peers::list_neighbors(bgpd)?.into_iter().map(|(peer, _)| peer));
    let mut routes = Vec::new();
    for (family, originated) in by_family {
        let mut sent = BTreeSet::new();
        // One recipient is enough, and most peers get the same routes.
        for peer in peers
            .iter()
            .filter(|it| it.is_established() && it.prefixes_sent.get(&family) > Some(&0))
        {
            sent.extend(list_advertised_prefixes(bgpd, peer, family)?);
            if originated.iter().all(|route| get_state(route, &sent) != RouteState::NotSent) {
                break;
            }
        }
        routes.extend(originated.iter().map(|route| (route.0, get_state(route, &sent))));
    }
    Ok(Rib { peers, routes: routes.into_iter().collect() })
}

fn get_state(
    (announcement, status): &(Announcement, PathStatus),
    sent: &BTreeSet<IpNet>,
) -> RouteState {
    match status {
        PathStatus::Outranked => RouteState::NotSent,
        _ if sent.contains(&announcement.prefix) => RouteState::Sent,
        PathStatus::Suppressed => {
            let mut supernets =
                std::iter::successors(announcement.prefix.supernet(), IpNet::supernet);
            supernets
                .find(|it| it.prefix_len() > 0 && sent.contains(it))
                .map_or(RouteState::NotSent, RouteState::Aggregated)
        }
        PathStatus::Best => RouteState::NotSent,
    }
}

fn list_advertised_prefixes(
    bgpd: &mut Bgpd,
    peer: &Peer,
    family: AddressFamily,
) -> io::Result<Vec<IpNet>> {
    let table = if family == AddressFamily::Evpn {
        "l2vpn evpn".to_owned()
    } else {
        format!("{family} unicast")
    };
    match bgpd.show(&format!("{table} neighbors {} advertised-routes", peer.name)) {
        // The peer was removed since it was listed.
        Err(error) if CommandError::from_io_error(&error).is_some() => Ok(Vec::new()),
        text => Ok(text?
            .lines()
            .filter_map(|line| line.split_whitespace().take(2).find_map(parse_route_key))
            .collect()),
    }
}

/// Parses a prefix, or the IP prefix in the key of an EVPN type 2 or type 5 route, as FRR prints them.
pub fn parse_route_key(word: &str) -> Option<IpNet> {
    let Some((_, key)) = word.split_once('[') else {
        return word.trim_start_matches(['*', '>', '=', 'i', 's']).parse().ok();
    };
    let fields = Vec::from_iter(key.trim_end_matches(']').split("]:["));
    match fields[..] {
        ["5", _, length, address] | ["2", _, _, _, length, address] => {
            IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn route_keys_parse_to_their_ip_prefix() {
        for (word, expected) in [
            ("203.0.113.10/32", Some("203.0.113.10/32")),
            ("*>i2001:db8::/64", Some("2001:db8::/64")),
            ("[5]:[0]:[128]:[2001:db8::1]", Some("2001:db8::1/128")),
            ("*>i[2]:[0]:[48]:[fa:16:3e:00:00:01]:[32]:[192.0.2.1]", Some("192.0.2.1/32")),
            ("[2]:[0]:[48]:[fa:16:3e:00:00:01]", None),
            ("[3]:[0]:[32]:[192.0.2.1]", None),
            ("0.0.0.0", None),
        ] {
            assert_eq!(
                super::parse_route_key(word).map(|it| it.to_string()).as_deref(),
                expected,
                "{word}"
            );
        }
    }
}
