//! The recorded Northbound transactions, one at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;
use model::exposure::{Exposures, Source, SourceKind};
use ovsdb::{Replica, RowChange, Table, Uuid, file::Log};
use sources::{Driver, Northbound};

use crate::{
    node::{all_tenants, settings},
    recordings::{self, RECORDINGS},
};

/// The steps in which the rows themselves take prefixes from a node for a moment, and how many.
const DEMANDED: [(&str, &str, usize); 6] = [
    // A tenant's virtual port is down for some milliseconds as it changes hands.
    ("24-tenant-vip-moved", "gw1", 1),
    ("26-vips-moved-back", "gw1", 1),
    // After a migration the port has one host again, and only then is down for some milliseconds.
    // That is also how a guest that stops looks.
    ("40-migrate-provider-activated", "cmp2", 2),
    ("45-migrate-fip-activated", "gw1", 2),
    // The returning node claims a gateway that is not its own, and gives it back.
    ("51-gateway-back", "cmp2", 8),
    // For a second, neither gateway has a hosting chassis.
    ("53-gateway-rejoined", "cmp2", 31),
];

fn sources(exposures: &Exposures) -> BTreeMap<IpNet, Source> {
    let direct = exposures.addresses.iter().map(|it| (it.address.into(), &it.source));
    let hosts = exposures.hosts.iter().map(|it| (it.address.into(), &it.source));
    let subnets = exposures.subnets.iter().map(|it| (it.prefix, &it.source));
    direct.chain(hosts).chain(subnets).map(|(prefix, source)| (prefix, source.clone())).collect()
}

/// The rows' own word, read without the driver: each port's name, and whether it is `up` or else
/// on which chassis it is hosted.
#[derive(Default)]
struct RawRowState(HashMap<Uuid, (String, bool, Option<String>)>);

impl Replica for RawRowState {
    const DATABASE: &'static str = "OVN_Northbound";
    const TABLES: &'static [Table] = &[
        Table { name: "Logical_Switch_Port", columns: &["name", "up"] },
        Table { name: "Logical_Router_Port", columns: &["name", "status"] },
    ];

    fn apply(&mut self, _: &'static str, row: Uuid, change: RowChange<'_>) -> bool {
        let (RowChange::Insert(columns) | RowChange::Modify(columns)) = change else {
            return self.0.remove(&row).is_some();
        };
        let (name, up, host) = self.0.entry(row).or_default();
        for column in columns {
            let value = column.value.scalar();
            match column.name {
                "name" => *name = value.unwrap().as_str().unwrap().into(),
                "up" => *up = value.and_then(|it| it.as_boolean()) == Some(true),
                _ => {
                    for (_, listed) in column.value.pairs().filter(|it| it.0 == "hosting-chassis") {
                        *host = (host.as_deref() != Some(listed)).then(|| listed.into());
                    }
                }
            }
        }
        true
    }

    fn is_populated(&self) -> bool {
        true
    }
}

impl RawRowState {
    fn gateways_on(&self, chassis: &str) -> BTreeSet<String> {
        let hosted = self.0.values().filter(|(.., host)| host.as_deref() == Some(chassis));
        hosted.map(|(name, ..)| name.clone()).collect()
    }

    /// Whether the port of `source` is down, or it needs a gateway and one has left the node.
    fn demands_withdrawal(&self, source: &Source, gateway_left: bool) -> bool {
        let down = self.0.values().any(|(name, up, _)| *name == source.name.to_string() && !up);
        match source.kind {
            SourceKind::ProviderPort => down,
            SourceKind::TenantPort => down || gateway_left,
            SourceKind::DistributedFip => false,
            _ => gateway_left,
        }
    }
}

#[test]
fn what_stays_on_a_node_is_withdrawn_only_while_the_rows_demand_it() {
    let settings = settings(all_tenants());
    let mut gaps = BTreeSet::new();
    let (mut transactions, mut passes) = (0, 0);
    for recording in RECORDINGS {
        for node in recordings::nodes(recording) {
            let file = recordings::file(recording, "nb-history.db");
            let (mut log, mut same_log) = (Log::open(file).unwrap(), Log::open(file).unwrap());
            let mut raw_rows = RawRowState::default();
            let mut driver = Northbound::default();
            let mut current = driver.expose(&node, &settings);
            let mut records = 1;
            for step in recordings::steps(recording) {
                let mut snapshot: Northbound = recordings::snapshot(recording, &step);
                let end = snapshot.expose(&node, &settings);
                let (mut staying, at_end) = (sources(&current), sources(&end));
                staying.retain(|prefix, _| at_end.contains_key(prefix));
                let gateways = raw_rows.gateways_on(&node.id);
                let mut interrupted = BTreeSet::new();
                for _ in records..step.nb_history_records {
                    let matters = log.step(&mut driver).unwrap().unwrap();
                    let next = driver.expose(&node, &settings);
                    assert!(matters || next == current, "missed in {}", step.name);
                    current = next;
                    same_log.step(&mut raw_rows).unwrap().unwrap();
                    let gateway_left = !gateways.is_subset(&raw_rows.gateways_on(&node.id));
                    let now = sources(&current);
                    for (prefix, source) in staying.iter().filter(|it| !now.contains_key(it.0)) {
                        let demanded = raw_rows.demands_withdrawal(source, gateway_left);
                        assert!(demanded, "{prefix} of {source} in {}", step.name);
                        interrupted.insert(*prefix);
                    }
                    transactions += 1;
                    passes += usize::from(matters);
                }
                records = step.nb_history_records;
                assert_eq!(current, end, "{}", step.name);
                if !interrupted.is_empty() {
                    let host = node.hostname.replace(".example.org", "");
                    gaps.insert((step.name, host, interrupted.len()));
                }
            }
        }
    }
    assert!(passes * 2 < transactions, "{passes} of {transactions}");
    let demanded = DEMANDED.map(|(step, host, count)| (step.into(), host.into(), count));
    assert_eq!(gaps, demanded.into());
}
