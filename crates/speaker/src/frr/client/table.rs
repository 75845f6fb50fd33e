//! What bgpd's own table holds. A line in its configuration is no proof of that.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    net::IpAddr,
};

use ipnet::IpNet;
use model::{
    advertisement::{Advertisement, Announcement},
    evpn::{Domain, Vni},
    net::{Family, LinkName, Mac},
    problem::Problem,
    settings::Layout,
};
use planner::naming::VniLink;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::vty::CommandError;
use crate::frr::client::bgpd::Bgpd;

/// A prefix that the default instance originates, and the layout that gave it.
pub type Originated = (IpNet, Layout);

#[derive(Deserialize)]
struct Table {
    #[serde(default)]
    routes: HashMap<String, Vec<Path>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Path {
    #[serde(default)]
    valid: bool,
    #[serde(default)]
    suppressed: bool,
    bestpath: Option<IgnoredAny>,
    /// Set on a path that is imported.
    nh_vrf_name: Option<String>,
    peer_id: Option<String>,
    /// In an EVPN route.
    ip: Option<IpAddr>,
    mac: Option<String>,
}

impl Path {
    fn is_own(&self) -> bool {
        self.valid && self.peer_id.as_deref() == Some("(unspec)")
    }
}

/// A VNI's table has its routes and its totals side by side.
#[derive(Deserialize)]
#[serde(untagged)]
enum VniEntry {
    Route { paths: Vec<Vec<Path>> },
    Total(IgnoredAny),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathStatus {
    Best,
    Outranked,
    /// By an aggregate.
    Suppressed,
}

impl PathStatus {
    fn new(is_suppressed: bool, is_best: bool) -> Self {
        match (is_suppressed, is_best) {
            (true, _) => Self::Suppressed,
            (false, true) => Self::Best,
            (false, false) => Self::Outranked,
        }
    }
}

/// How far one announcement has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathState {
    Absent,
    /// Its VRF's table has it, and the EVPN table does not.
    NotExported,
    /// A path from a peer is the best one, and bgpd sends only that.
    Outranked,
    Selected {
        attributes: String,
        is_suppressed: bool,
        recipients: BTreeSet<String>,
    },
}

/// `vrf` is that of the classic layout.
pub fn list_prefixes_by_layout(bgpd: &mut Bgpd, vrf: LinkName) -> io::Result<Vec<Originated>> {
    let mut originated = Vec::new();
    for family in Family::BOTH {
        let command = format!("{family} unicast self-originate json");
        let table: Table = serde_json::from_str(&bgpd.show(&command)?)?;
        for (prefix, paths) in table.routes {
            let prefix: IpNet = prefix.parse().map_err(io::Error::other)?;
            let layouts =
                paths.iter().filter(|path| path.valid).filter_map(|path| match &path.nh_vrf_name {
                    Some(name) => (name == vrf.as_str()).then_some(Layout::Classic),
                    None => Some(Layout::Compact),
                });
            originated.extend(layouts.map(|layout| (prefix, layout)));
        }
    }
    Ok(originated)
}

/// The prefixes that this node originates in a domain, whether or not because of us.
pub fn list_originated_prefixes(
    bgpd: &mut Bgpd,
    domain: Domain,
) -> io::Result<Vec<(IpNet, PathStatus)>> {
    if let Domain::Bridged(vni) = domain {
        let table: HashMap<String, VniEntry> =
            bgpd.show_json(&format!("l2vpn evpn route vni {vni}"))?;
        let paths = table.into_values().flat_map(|entry| match entry {
            VniEntry::Route { paths } => paths,
            VniEntry::Total(_) => Vec::new(),
        });
        let hosts = paths.flatten().filter(|path| path.is_own() && path.mac.is_some());
        return Ok(hosts.filter_map(|path| Some((path.ip?.into(), PathStatus::Best))).collect());
    }
    list_unicast_prefixes(bgpd, domain.vni().map(|vni| VniLink::Vrf.name(vni)))
}

pub fn list_unicast_prefixes(
    bgpd: &mut Bgpd,
    vrf: Option<LinkName>,
) -> io::Result<Vec<(IpNet, PathStatus)>> {
    let mut prefixes = Vec::new();
    for table in Family::BOTH.map(|family| unicast(vrf, family)) {
        // As text, bgpd prints a large table several times faster.
        match bgpd.show(&format!("{table} self-originate")) {
            Ok(text) => prefixes.extend(valid_prefixes(&text)),
            // FRR 8.4 lacks that filter, and only JSON is kind about a missing instance.
            Err(error) if CommandError::from_io_error(&error).is_some() => {
                let Table { routes } = bgpd.show_json(&table)?;
                let find_own = |(prefix, paths): (&String, &Vec<Path>)| {
                    let own = paths.iter().find(|it| it.is_own())?;
                    Some((
                        prefix.parse::<IpNet>().ok()?,
                        PathStatus::new(own.suppressed, own.bestpath.is_some()),
                    ))
                };
                prefixes.extend(routes.iter().filter_map(find_own));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(prefixes)
}

/// In a bridged domain, a route is found by its `mac`.
pub fn read_path_state(
    bgpd: &mut Bgpd,
    Advertisement { announcement, attributes }: Advertisement,
) -> io::Result<PathState> {
    let Announcement { domain, prefix } = announcement;
    let in_unicast = format!(
        "{} {prefix}",
        unicast(domain.vni().map(|vni| VniLink::Vrf.name(vni)), Family::of(prefix.addr()))
    );
    let (query, if_absent) = match (domain, attributes.mac) {
        (Domain::Underlay, _) => (in_unicast, PathState::Absent),
        (Domain::Routed(_), _) => match find_path_state(&bgpd.show_json(&in_unicast)?, None) {
            None => return Ok(PathState::Absent),
            Some(_) => (format!("l2vpn evpn {prefix}"), PathState::NotExported),
        },
        (Domain::Bridged(vni), Some(mac)) => {
            return read_mac_path_state(bgpd, vni, mac, prefix.addr());
        }
        (Domain::Bridged(_), None) => return Ok(PathState::Absent),
    };
    Ok(find_path_state(&bgpd.show_json(&query)?, domain.vni()).unwrap_or(if_absent))
}

fn read_mac_path_state(
    bgpd: &mut Bgpd,
    vni: Vni,
    mac: Mac,
    address: IpAddr,
) -> io::Result<PathState> {
    let query = format!("l2vpn evpn route rd all mac {mac} ip {address}");
    Ok(match find_path_state(&bgpd.show_json(&query)?, Some(vni)) {
        // Only the text of this query says who was sent the route.
        Some(PathState::Selected { attributes, is_suppressed, .. }) => {
            let text = bgpd.show(&query)?;
            PathState::Selected { attributes, is_suppressed, recipients: recipients(&text, vni) }
        }
        other => other.unwrap_or(PathState::Absent),
    })
}

fn unicast(vrf: Option<LinkName>, family: Family) -> String {
    match vrf {
        Some(vrf) => format!("vrf {vrf} {family} unicast"),
        None => format!("{family} unicast"),
    }
}

/// A path's line starts with its status codes. Only a prefix's first path names the prefix.
fn valid_prefixes(table: &str) -> impl Iterator<Item = (IpNet, PathStatus)> {
    let mut current = None;
    table.lines().filter_map(move |line| {
        let mut words = line.split_whitespace().take(2);
        current = words.clone().find_map(|word| word.parse().ok()).or(current);
        let codes = words.next().filter(|it| it.len() <= 4 && it.contains(['*', 's']))?;
        Some((current.take()?, PathStatus::new(codes.contains('s'), codes.contains('>'))))
    })
}

/// The peers on the line below "Advertised to" in our own entry, each perhaps as `hostname(peer)`.
fn recipients(details: &str, vni: Vni) -> BTreeSet<String> {
    let ours =
        |entry: &&str| entry.contains(", sourced") && entry.contains(&format!(" VNI {vni}\n"));
    let entry = details.split("BGP routing table entry").find(ours).unwrap_or_default();
    let line = entry.lines().skip_while(|line| !line.contains("Advertised to")).nth(1);
    let peers = line.unwrap_or_default().split_whitespace();
    peers.filter_map(|it| Some(it.rsplit('(').next()?.trim_end_matches(')').to_owned())).collect()
}

/// Finds our path in the details of a prefix, which the EVPN tables nest under distinguishers.
fn find_path_state(details: &Value, vni: Option<Vni>) -> Option<PathState> {
    let Some(paths) = details["paths"].as_array() else {
        return details.as_object()?.values().find_map(|inner| find_path_state(inner, vni));
    };
    let mut paths =
        paths.iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
    let in_vni = |path: &Value| {
        let bgp_config = path["vni"].as_str().unwrap_or_default();
        vni.is_none_or(|vni| bgp_config.split('/').any(|label| label.parse() == Ok(vni)))
    };
    let ours = paths.find(|path| {
        path["valid"] == true
            && (path["sourced"] == true || path["aggregated"] == true)
            && in_vni(path)
    })?;
    if ours["bestpath"]["overall"] != true {
        return Some(PathState::Outranked);
    }
    let peers = [details, ours].into_iter().filter_map(|it| it["advertisedTo"].as_object());
    let recipients = peers.flat_map(|peers| peers.keys().cloned()).collect();
    Some(PathState::Selected {
        attributes: format_attributes(ours),
        is_suppressed: ours["suppressed"] == true,
        recipients,
    })
}

pub fn describe_error(error: io::Error) -> Problem {
    Problem::new("frr_rib_unreadable", format!("FRR's table cannot be read: {error}"))
}

fn format_attributes(path: &Value) -> String {
    let fields = [
        ("origin", &path["origin"]),
        ("MED", &path["metric"]),
        ("local preference", &path["locPrf"]),
        ("AS path", &path["aspath"]["string"]),
        ("communities", &path["community"]["string"]),
        ("extended communities", &path["extendedCommunity"]["string"]),
    ];
    let present = fields.into_iter().filter(|(_, value)| !value.is_null() && **value != "Local");
    Vec::from_iter(
        present.map(|(name, value)| format!("{name} {}", value.to_string().trim_matches('"'))),
    )
    .join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_prefixes_with_a_valid_path_count() {
        let table = "Status codes:  s suppressed, * valid, > best
     Network          Next Hop            Metric LocPrf Weight Path
 *>  203.0.113.10/32  0.0.0.0(cmp1)@6<
                                             0         32768 i
 *                    0.0.0.0(cmp1)          0         32768 i
     192.0.2.0/24     0.0.0.0                0         32768 i
     198.51.100.0/24  0.0.0.0                0         32768 i
N*>                   0.0.0.0                0         32768 ?
*> 2001:db8:1::10/128
                    ::                       0         32768 i";
        let found: Vec<_> = valid_prefixes(table).map(|(prefix, _)| prefix.to_string()).collect();
        assert_eq!(found, ["203.0.113.10/32", "198.51.100.0/24", "2001:db8:1::10/128"]);
    }

    #[test]
    fn a_peers_path_or_another_vnis_is_not_ours() {
        let route = |path| json!({"advertisedTo": {"leaf": {}}, "paths": [[path]]});
        let best = json!({"overall": true});
        let table = json!({
            "a": route(json!({"vni": "7", "valid": true, "bestpath": best})),
            "b": route(json!({"vni": "8/9", "valid": true, "sourced": true, "bestpath": best})),
            "c": route(json!({"vni": "10", "valid": true, "sourced": true})),
        });
        let progress = |vni| find_path_state(&table, Vni::new(vni).ok());
        assert_eq!(progress(7), None);
        std::assert_matches!(progress(8), Some(PathState::Selected { recipients, .. }) if recipients == ["leaf".to_owned()].into());
        assert_eq!(progress(10), Some(PathState::Outranked));
    }
}
