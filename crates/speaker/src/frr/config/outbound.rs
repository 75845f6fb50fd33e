//! Whether the operator's filters would keep a prefix from a peer, before FRR has the prefix.

use std::{collections::BTreeMap, ops::RangeInclusive};

use ipnet::IpNet;
use model::net::Family;

use super::{
    RunningConfig,
    running::{Context, after},
};

/// What stands between one family's table and one peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outbound {
    pub prefix_list: Option<String>,
    pub route_map: Option<String>,
    /// Whether FRR insists on a policy for this peer, and has none.
    pub lacks_policy: bool,
    /// Whether the session's OPEN from the peer lacks the family.
    pub is_refused_by_peer: bool,
    pub peer_group: Option<String>,
}

impl Outbound {
    pub fn filters(&self) -> impl Iterator<Item = String> + use<> {
        let list = self.prefix_list.as_ref().map(|name| format!("prefix-list {name}"));
        list.into_iter().chain(self.route_map.as_ref().map(|name| format!("route-map {name}")))
    }
}

/// An [`Outbound`]'s filters, read once to judge many prefixes.
pub struct OutboundPolicy {
    list: Option<(String, PrefixList)>,
    map: Option<(String, Vec<MapEntry>)>,
}

/// The entries of one or both families, in order.
struct PrefixList(Vec<ListEntry>);

struct ListEntry {
    permits: bool,
    prefix: IpNet,
    lengths: RangeInclusive<u8>,
}

struct MapEntry {
    denies: bool,
    lists: Vec<PrefixList>,
    /// Whether it also looks at more than the prefix.
    has_other_conditions: bool,
}

const KEYWORDS: [(&str, Family); 2] = [("ip", Family::V4), ("ipv6", Family::V6)];

impl OutboundPolicy {
    /// Returns the route-map if it also matches on more than the prefix, and so cannot be evaluated.
    pub fn find_conditional_filter(&self) -> Option<&str> {
        self.map
            .as_ref()
            .filter(|(_, entries)| entries.iter().any(|it| it.has_other_conditions))
            .map(|(name, _)| name.as_str())
    }

    /// The filter that surely stops `prefix`.
    pub fn find_denying_filter(&self, prefix: IpNet) -> Option<&str> {
        let list = self.list.as_ref().filter(|(_, list)| !list.permits(prefix));
        let map = || self.map.as_ref().filter(|(_, entries)| denies(entries, prefix));
        list.map(|(name, _)| name).or_else(|| map().map(|(name, _)| name)).map(String::as_str)
    }
}

fn denies(entries: &[MapEntry], prefix: IpNet) -> bool {
    let decides = |entry: &&MapEntry| {
        !(entry.denies && entry.has_other_conditions)
            && entry.lists.iter().all(|list| list.permits(prefix))
    };
    entries.iter().find(decides).is_none_or(|entry| entry.denies)
}

impl PrefixList {
    fn permits(&self, prefix: IpNet) -> bool {
        let covers = |entry: &&ListEntry| {
            entry.prefix.contains(&prefix) && entry.lengths.contains(&prefix.prefix_len())
        };
        self.0.iter().find(covers).is_some_and(|entry| entry.permits)
    }
}

impl ListEntry {
    /// `range` is `any`, or a prefix that `ge` and `le` may follow.
    fn parse(action: &str, range: &[&str], family: Family) -> Option<Self> {
        let permits = action == "permit";
        if range == ["any"] {
            return Some(Self { permits, prefix: family.default_prefix(), lengths: 0..=u8::MAX });
        }
        let prefix: IpNet = range.first()?.parse().ok()?;
        let bound = |word| range.windows(2).find(|pair| pair[0] == word)?[1].parse::<u8>().ok();
        let longest = bound("le").or(bound("ge").map(|_| u8::MAX)).unwrap_or(prefix.prefix_len());
        Some(Self { permits, prefix, lengths: bound("ge").unwrap_or(0)..=longest })
    }
}

/// A filter that is not defined stops everything, as it does in FRR.
pub fn parse_outbound_policy(config: &RunningConfig, outbound: &Outbound) -> OutboundPolicy {
    let mut names = outbound.filters();
    let both =
        |name| KEYWORDS.into_iter().flat_map(move |kind| parse_prefix_list(config, kind, name).0);
    let list = outbound.prefix_list.as_deref().map(|name| PrefixList(both(name).collect()));
    let map = outbound.route_map.as_deref().map(|name| parse_route_map(config, name));
    OutboundPolicy {
        list: list.and_then(|list| Some((names.next()?, list))),
        map: map.and_then(|map| Some((names.next()?, map))),
    }
}

fn parse_prefix_list(
    config: &RunningConfig,
    (keyword, family): (&str, Family),
    name: &str,
) -> PrefixList {
    let words = format!("{keyword} prefix-list {name} seq");
    let entries = config.blocks(&words).filter_map(|entry| {
        let words: Vec<_> = entry.split(' ').collect();
        let [number, action, range @ ..] = &words[..] else { return None };
        Some((number.parse().ok()?, ListEntry::parse(action, range, family)?))
    });
    PrefixList(entries.collect::<BTreeMap<u32, _>>().into_values().collect())
}

fn parse_route_map(config: &RunningConfig, name: &str) -> Vec<MapEntry> {
    let opening = format!("route-map {name}");
    let list = |condition: &str| {
        KEYWORDS.into_iter().find_map(|kind| {
            let name = after(after(condition, kind.0)?, "address prefix-list")?;
            Some(parse_prefix_list(config, kind, name))
        })
    };
    let entries = config.blocks(&opening).filter_map(|entry| {
        let (action, number) = entry.split_once(' ')?;
        let context = Context::block(format!("{opening} {entry}"));
        let conditions = config.lines(&context).filter_map(|line| after(line, "match"));
        let lists: Vec<_> = conditions.map(list).collect();
        let entry = MapEntry {
            denies: action == "deny",
            has_other_conditions: lists.iter().any(Option::is_none),
            lists: lists.into_iter().flatten().collect(),
        };
        Some((number.parse().ok()?, entry))
    });
    entries.collect::<BTreeMap<u32, _>>().into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "\
ip prefix-list hosts seq 10 permit 203.0.113.0/24 ge 32
ip prefix-list hosts seq 5 deny 203.0.113.9/32
ip prefix-list nets seq 5 permit 203.0.113.0/24
ipv6 prefix-list hosts seq 5 permit 2001:db8::/32 le 64
route-map listed permit 10
 match ip address prefix-list hosts
route-map listed permit 20
 match ipv6 address prefix-list hosts
route-map tagged permit 10
 match community ours
route-map most deny 9
 match ip address prefix-list nets
route-map most deny 20
 match community theirs
route-map most permit 100
";

    #[test]
    fn only_what_a_filter_surely_stops_is_blocked() {
        let config = RunningConfig::parse(CONFIG);
        let list = |name: &str| Outbound { prefix_list: Some(name.into()), ..Outbound::default() };
        let map = |name: &str| Outbound { route_map: Some(name.into()), ..Outbound::default() };
        for (outbound, prefix, blocked) in [
            (list("hosts"), "203.0.113.10/32", false),
            (list("hosts"), "203.0.113.9/32", true),
            (list("hosts"), "203.0.113.0/24", true),
            (list("nets"), "203.0.113.10/32", true),
            (list("undefined"), "203.0.113.10/32", true),
            (map("listed"), "203.0.113.10/32", false),
            (map("listed"), "2001:db8::/64", false),
            (map("listed"), "2001:db8::1/128", true),
            (map("tagged"), "203.0.113.10/32", false),
            (map("most"), "203.0.113.0/24", true),
            (map("most"), "203.0.113.10/32", false),
            (map("undefined"), "203.0.113.10/32", true),
            (Outbound::default(), "203.0.113.10/32", false),
        ] {
            let policy = parse_outbound_policy(&config, &outbound);
            let blocker = policy.find_denying_filter(prefix.parse().unwrap());
            assert_eq!(blocker.is_some(), blocked, "{prefix} through {outbound:?}");
        }
    }
}
