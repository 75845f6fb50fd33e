//! Compares what the chassis should announce with what the routers have.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use ipnet::IpNet;
use model::inventory::ChassisRecord;
use serde::Serialize;
use speaker::AddressFamily;

use crate::commands::{
    audit::{
        expected::{Expectation, ExpectedPrefix},
        routes::{BgpPath, RouteKey, RouteTable},
    },
    cloud::ANY_CHASSIS,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Kind {
    Missing,
    Duplicated,
    Misplaced,
    Stale,
    UnboundGateway,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Missing, Self::Duplicated, Self::Misplaced, Self::Stale, Self::UnboundGateway];
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Missing => "missing",
            Kind::Duplicated => "duplicated",
            Kind::Misplaced => "misplaced",
            Kind::Stale => "stale",
            Kind::UnboundGateway => "unbound_gateway",
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Discrepancy {
    pub kind: Kind,
    pub prefix: String,
    /// The chassis that should announce it.
    pub expected: Vec<String>,
    /// The chassis that do, or their next hops where no chassis is known to have those.
    pub found: Vec<String>,
    /// The row behind it.
    pub source: Option<String>,
}

/// Who originates a path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Announcer<'a> {
    Chassis(usize),
    /// With the index of the table, since a node has another next hop at each router.
    Unknown(usize, Option<&'a str>, String),
}

/// Finds the chassis behind a path, from evidence only.
pub struct ChassisIndex<'a> {
    by_address: HashMap<IpAddr, usize>,
    /// `None` for a short name that several chassis share.
    by_hostname: HashMap<&'a str, Option<usize>>,
}

impl<'a> ChassisIndex<'a> {
    pub fn new(chassis: &'a [ChassisRecord]) -> Self {
        let mut index = Self { by_address: HashMap::new(), by_hostname: HashMap::new() };
        for (at, record) in chassis.iter().enumerate() {
            index.by_address.extend(record.tunnel_addresses.iter().map(|it| (*it, at)));
            for name in BTreeSet::from([record.hostname.as_str(), get_short_name(&record.hostname)])
            {
                index.by_hostname.entry(name).and_modify(|it| *it = None).or_insert(Some(at));
            }
        }
        index
    }

    fn identify(&self, table_index: usize, path: &'a BgpPath) -> Announcer<'a> {
        let by_address = path.addresses.iter().find_map(|it| self.by_address.get(it).copied());
        let hostname = path.hostname.as_deref();
        let by_hostname = || {
            *hostname.and_then(|it| {
                self.by_hostname.get(it).or(self.by_hostname.get(get_short_name(it)))
            })?
        };
        if let Some(index) = by_address.or_else(by_hostname) {
            return Announcer::Chassis(index);
        }
        let name = match (path.is_direct, hostname, path.addresses.first()) {
            (true, Some(hostname), _) => hostname.to_owned(),
            (true, None, Some(address)) => address.to_string(),
            _ => format!("AS {}", path.origin_as.as_deref().unwrap_or("of the router")),
        };
        Announcer::Unknown(table_index, path.origin_as.as_deref(), name)
    }
}

fn get_short_name(hostname: &str) -> &str {
    hostname.split('.').next().unwrap_or(hostname)
}

#[derive(Default)]
pub struct Comparison {
    pub discrepancies: Vec<Discrepancy>,
    /// Prefixes that the routers have, from a next hop that is not known to be or not to be the chassis.
    pub unverified_count: usize,
    /// The expected families that no table covers.
    pub skipped_families: BTreeSet<AddressFamily>,
}

pub fn compare(
    expectation: &Expectation,
    tables: &[RouteTable],
    chassis: &[ChassisRecord],
) -> Comparison {
    let index = ChassisIndex::new(chassis);
    let mut found = BTreeMap::<RouteKey, BTreeSet<Announcer<'_>>>::new();
    for (table_index, table) in tables.iter().enumerate() {
        table.paths.iter().for_each(|(key, path)| {
            _ = found.entry(*key).or_default().insert(index.identify(table_index, path))
        });
    }
    let mut expected = BTreeMap::<RouteKey, Vec<&ExpectedPrefix>>::new();
    for entry in &expectation.prefixes {
        expected
            .entry((AddressFamily::of(entry.announcement), entry.announcement.prefix))
            .or_default()
            .push(entry);
    }
    let describe = |kind,
                    prefix: IpNet,
                    entries: &[&ExpectedPrefix],
                    announcers: Option<&BTreeSet<Announcer<'_>>>| Discrepancy {
        kind,
        prefix: prefix.to_string(),
        expected: entries.iter().map(|it| it.chassis.clone()).collect(),
        found: announcers
            .into_iter()
            .flatten()
            .map(|it| match it {
                Announcer::Chassis(index) => chassis[*index].hostname.clone(),
                Announcer::Unknown(.., name) => name.clone(),
            })
            .collect(),
        source: entries.first().and_then(|it| it.origin.source.clone()),
    };
    // Northbound rows name a gateway's chassis only by an id, which no path can contradict.
    let is_identifiable = |index: usize| {
        let record = &chassis[index];
        !record.tunnel_addresses.is_empty()
            || record.hostname != ANY_CHASSIS && record.hostname.parse::<ovsdb::Uuid>().is_err()
    };

    let mut comparison = Comparison::default();
    for (&key @ (family, prefix), entries) in &expected {
        if !tables.iter().any(|it| it.families.is_empty() || it.families.contains(&family)) {
            comparison.skipped_families.insert(family);
            continue;
        }
        let is_expected = |it: &Announcer<'_>| {
            entries.iter().any(|entry| *it == Announcer::Chassis(entry.chassis_index))
        };
        let Some(announcers) = found.get(&key) else {
            let mut aggregates = list_supernets(prefix).filter_map(|it| found.get(&(family, it)));
            if !aggregates.any(|it| it.iter().any(is_expected)) {
                comparison.discrepancies.push(describe(Kind::Missing, prefix, entries, None));
            }
            continue;
        };
        let known_count =
            announcers.iter().filter(|it| matches!(it, Announcer::Chassis(_))).count();
        let count_unknown = |table| {
            announcers
                .iter()
                .filter(|it| matches!(it, Announcer::Unknown(index, ..) if *index == table))
                .count()
        };
        let least_count = (0..tables.len()).map(count_unknown).fold(known_count, usize::max);
        let is_placed = announcers.iter().any(is_expected);
        if least_count > entries.len() && entries[0].chassis != ANY_CHASSIS {
            comparison.discrepancies.push(describe(
                Kind::Duplicated,
                prefix,
                entries,
                Some(announcers),
            ));
        } else if !is_placed
            && known_count > 0
            && entries.iter().all(|it| is_identifiable(it.chassis_index))
        {
            comparison.discrepancies.push(describe(
                Kind::Misplaced,
                prefix,
                entries,
                Some(announcers),
            ));
        } else if !is_placed {
            comparison.unverified_count += 1;
        }
    }
    for (key @ &(_, prefix), announcers) in
        found.iter().filter(|(key, _)| !expected.contains_key(key))
    {
        let is_host_route =
            prefix == prefix.addr().into() && !index.by_address.contains_key(&prefix.addr());
        // A type 2 route also stands for what a bridge has learned, and a VRF announces its gateways.
        if is_host_route
            && key.0 != AddressFamily::Evpn
            && list_supernets(prefix).any(|it| expectation.ranges.contains(&it))
        {
            comparison.discrepancies.push(describe(Kind::Stale, prefix, &[], Some(announcers)));
        }
    }
    comparison
}

fn list_supernets(prefix: IpNet) -> impl Iterator<Item = IpNet> {
    std::iter::successors(prefix.supernet(), IpNet::supernet).filter(|it| it.prefix_len() > 0)
}
