//! Every recorded step on every node, against what the cloud itself said.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use model::{
    explain::Subject,
    exposure::Exposures,
    net::VlanId,
    provider_vlans::{ProviderVlans, VlanRange},
    settings::{TenantAdvertisement, TenantExposure, TenantSettings},
};
use ovsdb::{Replica, RowChange, Table, Uuid};
use sources::{Driver, Northbound, Southbound, StretchedL2};

use crate::{
    explain::check_agrees,
    node::{all_tenants, settings},
    recordings::{self, Address, RECORDINGS, Step, Subnet},
};

/// Both hosts of each migrating port, by its addresses. Either may announce them.
#[derive(Default)]
struct Migrations(BTreeMap<IpAddr, Vec<String>>);

impl Replica for Migrations {
    const DATABASE: &'static str = "OVN_Northbound";
    const TABLES: &'static [Table] =
        &[Table { name: "Logical_Switch_Port", columns: &["options", "external_ids"] }];

    fn apply(&mut self, _: &'static str, _: Uuid, change: RowChange<'_>) -> bool {
        let RowChange::Insert(columns) = change else {
            panic!("a snapshot only inserts");
        };
        let keys: BTreeMap<_, _> = columns.iter().flat_map(|it| it.value.pairs()).collect();
        if let Some(hosts) = keys.get("requested-chassis").filter(|it| it.contains(',')) {
            for cidr in keys["neutron:cidrs"].split(' ') {
                let hosts = hosts.split(',').map(String::from).collect();
                self.0.insert(cidr.parse::<IpNet>().unwrap().addr(), hosts);
            }
        }
        true
    }

    fn is_populated(&self) -> bool {
        true
    }
}

fn on_live_nodes<D: Driver + ovsdb::Replica>(
    driver: &mut D,
    recording: &str,
    step: &Step,
    tenants: &TenantSettings,
) -> Vec<(String, Exposures)> {
    let mut settings = settings(tenants.clone());
    let vlans = step.addresses.iter().filter(|it| !it.self_service);
    let vlans =
        vlans.filter_map(|it| Some((it.physnet.as_deref()?, VlanId::new(it.vlan?.into())?)));
    settings.filter.provider_vlans = Some(ProviderVlans::Ranges(VlanRange::merge(vlans)));
    let mut all = Vec::new();
    for node in recordings::nodes(recording) {
        if !step.hosts_down.contains(&node.hostname) {
            let exposures = driver.expose(&node, &settings);
            let fault = exposures.skipped.iter().find(|it| it.reason.is_fault());
            assert_eq!(fault, None, "{} on {}", step.name, node.hostname);
            all.push((node.hostname, exposures));
        }
    }
    all
}

/// Returns how many addresses had to be placed.
fn check_provider_addresses<D: Driver + ovsdb::Replica>(recording: &str) -> usize {
    let mut placements = 0;
    for step in recordings::steps(recording) {
        let Migrations(migrations) = recordings::snapshot(recording, &step);
        let mut driver: D = recordings::snapshot(recording, &step);
        assert!(driver.is_populated());
        let mut announcers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (host, found) in on_live_nodes(&mut driver, recording, &step, &Default::default()) {
            assert!(found.subnets.is_empty() && found.hosts.is_empty());
            for direct in found.addresses {
                let provider = &found.providers[direct.provider.0 as usize];
                let vlan = provider.vlan.map(|vlan| vlan.get());
                let sort_key = (host.clone(), Some(provider.physnet.to_string()), vlan);
                announcers.entry(direct.address).or_default().push(sort_key);
            }
        }
        for entry in step.addresses.iter().filter(|it| it.physnet.is_some() && !it.self_service) {
            let Some(host) = &entry.host else { continue };
            let mut places = announcers.remove(&entry.address).unwrap_or_default();
            let either = migrations.get(&entry.address);
            places.retain(|(it, ..)| it == host || !either.is_some_and(|ends| ends.contains(it)));
            let expected = [(host.clone(), entry.physnet.clone(), entry.vlan)];
            assert_eq!(places, expected, "{} at {}", entry.address, step.name);
            placements += 1;
        }
        assert_eq!(announcers, BTreeMap::new(), "leaks at {}", step.name);
    }
    placements
}

/// The ways in which the drivers differ about tenant networks.
struct TenantRules {
    filters_snat: bool,
    hosts_beside_prefix: bool,
    unclaimed_virtual_ports: bool,
}

impl TenantRules {
    fn admits(&self, subnet: &Subnet, tenants: &TenantSettings) -> bool {
        let in_scope = |scope| tenants.address_scopes.contains(scope);
        // Neutron applies SNAT to IPv4 only, and the recordings have one global prefix.
        let behind_snat = subnet.enable_snat == Some(true) && subnet.prefix().addr().is_ipv4();
        let global = subnet.prefix().to_string().starts_with("2a00:");
        (global || tenants.exposure == TenantExposure::All)
            && (tenants.address_scopes.is_empty() || subnet.address_scope.iter().any(in_scope))
            && !(behind_snat && tenants.require_snat_disabled && self.filters_snat)
    }

    fn is_host(&self, entry: &Address) -> bool {
        entry.host.is_some()
            || (entry.kind == "lb_vip" && !entry.members.is_empty())
            || (entry.kind == "vip" && self.unclaimed_virtual_ports)
    }
}

fn tenant_variants(step: &Step) -> [TenantSettings; 5] {
    let variant = |edit: &dyn Fn(&mut TenantSettings)| {
        let mut tenants = TenantSettings { exposure: TenantExposure::All, ..Default::default() };
        edit(&mut tenants);
        tenants
    };
    let scopes = step.address_scopes.values().cloned();
    let scopes: Vec<_> = scopes.chain(["another".into()]).collect();
    [
        variant(&|_| ()),
        variant(&|it| it.advertisement = TenantAdvertisement::Subnet),
        variant(&|it| it.require_snat_disabled = true),
        variant(&|it| it.address_scopes = scopes.clone()),
        variant(&|it| it.exposure = TenantExposure::GlobalIpv6),
    ]
}

fn check_tenant_networks<D: Driver + ovsdb::Replica>(rules: TenantRules) {
    let mut seen = [0; 5];
    for recording in RECORDINGS {
        for step in recordings::steps(recording) {
            let mut driver: D = recordings::snapshot(recording, &step);
            let without = on_live_nodes(&mut driver, recording, &step, &Default::default());
            for (tenants, seen) in tenant_variants(&step).iter().zip(&mut seen) {
                let with = on_live_nodes(&mut driver, recording, &step, tenants);
                for ((host, found), (_, without)) in with.iter().zip(&without) {
                    assert_eq!(found.addresses, without.addresses);
                    check_node(&rules, &step, tenants, host, found);
                    *seen += found.subnets.len();
                }
            }
        }
    }
    assert!(seen.iter().all(|&subnets| subnets > 20), "{seen:?}");
}

fn check_node(
    rules: &TenantRules,
    step: &Step,
    tenants: &TenantSettings,
    host: &String,
    found: &Exposures,
) {
    let by_prefix = tenants.advertisement == TenantAdvertisement::Subnet;
    let (mut subnets, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    for subnet in &step.router_subnets {
        if !subnet.gateway_hosts.contains(host) || !rules.admits(subnet, tenants) {
            continue;
        }
        let prefix = subnet.prefix();
        let Some(gateway) = step.gateway_of(subnet) else {
            continue;
        };
        subnets.insert((prefix, gateway.address, by_prefix));
        let members = step.addresses.iter().filter(|entry| {
            entry.network == subnet.network
                && prefix.contains(&entry.address)
                && rules.is_host(entry)
        });
        if !by_prefix || rules.hosts_beside_prefix {
            hosts.extend(members.map(|entry| (entry.address, prefix)));
        }
    }
    let context = format!("{} on {host} with {tenants:?}", step.name);
    let routed = found.subnets.iter().map(|it| (it.prefix, it.next_hop, it.announced));
    assert_eq!(Vec::from_iter(routed), Vec::from_iter(subnets), "{context}");
    let routed = found.hosts.iter().map(|it| (it.address, it.subnet));
    assert_eq!(Vec::from_iter(routed), Vec::from_iter(hosts), "{context}");
}

#[test]
fn northbound_places_every_provider_address_and_leaks_none() {
    assert_eq!(RECORDINGS.map(check_provider_addresses::<Northbound>), [1156, 99]);
}

#[test]
fn northbound_exposes_the_tenant_networks_that_each_filter_admits() {
    check_tenant_networks::<Northbound>(TenantRules {
        filters_snat: true,
        hosts_beside_prefix: false,
        unclaimed_virtual_ports: false,
    });
}

#[test]
fn southbound_places_every_provider_address_and_leaks_none() {
    assert_eq!(RECORDINGS.map(check_provider_addresses::<Southbound>), [1156, 99]);
}

#[test]
fn southbound_exposes_the_tenant_networks_that_each_filter_admits() {
    check_tenant_networks::<Southbound>(TenantRules {
        filters_snat: false,
        hosts_beside_prefix: true,
        unclaimed_virtual_ports: true,
    });
}

#[test]
fn older_releases_and_every_kind_of_vlan_are_placed_without_a_leak() {
    assert_eq!(["legacy", "vlan-kinds"].map(check_provider_addresses::<Northbound>), [314, 43]);
    // The Northbound schema of OVN 23.03 does not show where a gateway is.
    let stories = ["legacy", "vlan-kinds", "legacy-2023.1"];
    assert_eq!(stories.map(check_provider_addresses::<Southbound>), [314, 43, 314]);
}

/// Returns the names of the VLAN networks that have an exposed address in the story's last step.
fn check_default_options<D: Driver + ovsdb::Replica>(recording: &str) -> BTreeSet<String> {
    let mut networks = BTreeSet::new();
    for step in recordings::steps(recording) {
        let mut driver: D = recordings::snapshot(recording, &step);
        let mut exposed = BTreeSet::new();
        for node in recordings::nodes(recording) {
            let found = driver.expose(&node, &crate::settings::defaults());
            exposed.extend(found.addresses.iter().map(|it| it.address));
        }
        networks.clear();
        for entry in &step.addresses {
            let is_exposed = exposed.remove(&entry.address);
            let context = format!("{} at {recording}/{}", entry.address, step.name);
            match (&entry.physnet, entry.vlan) {
                (Some(_), None) => assert!(is_exposed || entry.host.is_none(), "{context}"),
                (Some(_), _) if !entry.self_service => {
                    networks.extend(is_exposed.then(|| entry.network.clone()));
                }
                _ => assert!(!is_exposed, "{context}"),
            }
        }
        assert_eq!(exposed, BTreeSet::new());
    }
    networks
}

#[test]
fn default_options_expose_flat_and_external_networks_and_no_other_vlan() {
    let external = BTreeSet::from(["vlan-ext".to_owned()]);
    for recording in ["legacy", "vlan-kinds"] {
        assert_eq!(check_default_options::<Northbound>(recording), external);
        assert_eq!(check_default_options::<Southbound>(recording), external);
    }
    assert_eq!(check_default_options::<Southbound>("legacy-2023.1"), external);
}

#[test]
fn stretched_l2_gives_every_node_each_subnet_that_has_a_gateway() {
    let mut seen = 0;
    for recording in RECORDINGS {
        for step in recordings::steps(recording) {
            let route = |it: &Subnet| Some((it.prefix(), step.gateway_of(it)?.address));
            let expected = BTreeSet::from_iter(step.router_subnets.iter().filter_map(route));
            let mut driver: StretchedL2 = recordings::snapshot(recording, &step);
            for (host, found) in on_live_nodes(&mut driver, recording, &step, &Default::default()) {
                let routes = found.stretched.iter().map(|it| (it.prefix, it.gateway.addr()));
                assert_eq!(BTreeSet::from_iter(routes), expected, "{} on {host}", step.name);
                seen += expected.len();
            }
        }
    }
    assert!(seen > 500, "{seen}");
}

/// Every address that has a host is explained on every node, and as it is exposed there.
fn check_explanations<D: Driver + ovsdb::Replica>() {
    let settings = settings(all_tenants());
    for recording in RECORDINGS {
        for step in recordings::steps(recording).iter().step_by(3) {
            let mut driver: D = recordings::snapshot(recording, step);
            for node in recordings::nodes(recording) {
                let found = driver.expose(&node, &settings);
                for entry in &step.addresses {
                    let subject = Subject::Address(entry.address);
                    let findings = driver.explain(&subject, &node, &settings);
                    check_agrees(entry.address, &findings, &found);
                    let known = entry.host.is_none() || !findings.is_empty();
                    assert!(known, "{} at {}", entry.address, step.name);
                }
            }
        }
    }
}

#[test]
fn both_drivers_explain_every_recorded_address() {
    check_explanations::<Northbound>();
    check_explanations::<Southbound>();
}
