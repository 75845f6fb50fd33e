//! Row text through every driver. JSON would be broken by most mutations, so rows are written as:
//!
//! ```text
//! NAT 7                  row 7 of that table is inserted, or changed if it exists
//! -NAT 7                 it is deleted
//!  ports|#1|#2           a column: `#1` refers to row 1, and `%5`, `%true` are no strings
//!  options=|key|value    a map
//! ```
//!
//! An empty line ends a transaction, after which the driver is asked what it exposes.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::{Result, ensure};
use model::{
    chassis::{Chassis, Mapping, Protected},
    evpn::Domain,
    exposure::Exposures,
    method::Method,
    net::Address,
    settings::{Settings, TenantAdvertisement, TenantExposure, TenantSettings},
};
use ovsdb::{Atom, Column, Datum, RowChange, Table, Uuid};
use sources::{Driver, Northbound, NorthboundEvpn, Southbound, StretchedL2};

use crate::{ensure_one_line, text::default_settings};

/// The node's own addresses. One changed digit makes a row in `fuzz/seeds` try to capture them.
const OWN: [&str; 2] = ["10.0.2.2/24", "2001:db8:2::2/64"];
const PEERS: [&str; 3] = ["10.0.3.11", "203.0.113.1", "2001:db8:1::1"];

pub fn rows(input: &[u8]) -> Result<bool> {
    let text = String::from_utf8_lossy(input);
    let link = "eth0".parse()?;
    let chassis = Chassis {
        id: "id".into(),
        hostname: "cmp1".into(),
        mappings: vec![Mapping { index: 1, physnet: "physnet1".into(), bridge: "br-ex".parse()? }],
        protected: Protected {
            own: OWN
                .iter()
                .map(|cidr| Ok(Address::new(link, cidr.parse()?)))
                .collect::<Result<_>>()?,
            peers: PEERS.iter().map(|address| address.parse()).collect::<Result<_, _>>()?,
            ..Protected::default()
        },
        ..Chassis::default()
    };
    let tenants = TenantSettings {
        exposure: TenantExposure::All,
        advertisement: [TenantAdvertisement::Host, TenantAdvertisement::Subnet][input.len() % 2],
        require_snat_disabled: input.len() % 4 < 2,
        address_scopes: Vec::new(),
    };
    let settings = Settings { tenants, ..default_settings()? };
    let with = |method| Settings { method, ..settings.clone() };
    Ok(drive::<Northbound>(&text, &chassis, &with(Method::Underlay))?
        | drive::<NorthboundEvpn>(&text, &chassis, &with(Method::Dynamic))?
        | drive::<Southbound>(&text, &chassis, &with(Method::Underlay))?
        | drive::<Southbound>(&text, &chassis, &with(Method::RouterVrf))?
        | drive::<StretchedL2>(&text, &chassis, &with(Method::Stretched))?)
}

/// Returns whether a tenant subnet was ever exposed, which takes most kinds of row.
fn drive<D: Driver + ovsdb::Replica>(
    text: &str,
    chassis: &Chassis,
    settings: &Settings,
) -> Result<bool> {
    let (mut driver, mut existing) = (D::default(), BTreeSet::new());
    let (mut last, mut routed) = (driver.expose(chassis, settings), false);
    for transaction in text.split("\n\n") {
        let lines: Vec<_> = transaction.lines().collect();
        let rows = lines.chunk_by(|_, next| next.starts_with(' '));
        let mut matters = false;
        for row in rows {
            matters |= apply(&mut driver, &mut existing, row).unwrap_or(false);
        }
        let wary = protecting_one_of(&last, chassis, transaction.len());
        check(&driver.expose(&wary, settings), &wary.protected)?;
        let exposures = driver.expose(chassis, settings);
        ensure!(matters || exposures == last, "passed over: {last:#?} became {exposures:#?}");
        check(&exposures, &chassis.protected)?;
        routed |= !exposures.subnets.is_empty();
        last = exposures;
    }
    Ok(routed)
}

/// Mutations seldom hit a protected address exactly, so one that the rows hold becomes protected.
fn protecting_one_of(exposures: &Exposures, chassis: &Chassis, choice: usize) -> Chassis {
    let direct = exposures.addresses.iter().map(|it| it.address);
    let routed = exposures.subnets.iter().map(|it| it.interface);
    let stretched = exposures.stretched.iter().map(|it| it.prefix.addr());
    let addresses: Vec<_> = direct.chain(routed).chain(stretched).collect();
    let mut chassis = chassis.clone();
    chassis.protected.peers.extend(addresses.get(choice % addresses.len().max(1)));
    chassis
}

fn apply<D: Driver + ovsdb::Replica>(
    driver: &mut D,
    existing: &mut BTreeSet<(&'static str, u8)>,
    lines: &[&str],
) -> Option<bool> {
    let (head, columns) = lines.split_first()?;
    let (name, number) = head.trim_start_matches('-').split_once(' ')?;
    let (table, number) =
        (D::TABLES.iter().find(|table| table.name == name)?, number.parse().ok()?);
    let mut columns: Vec<_> = columns.iter().filter_map(|line| column(table, line)).collect();
    columns.sort_by_key(|column| column.name);
    columns.dedup_by_key(|column| column.name);
    let change = if head.starts_with('-') {
        existing.remove(&(table.name, number)).then_some(RowChange::Delete)?
    } else if existing.insert((table.name, number)) {
        RowChange::Insert(&columns)
    } else {
        RowChange::Modify(&columns)
    };
    Some(driver.apply(table.name, Uuid([number; 16]), change))
}

fn column<'a>(table: &Table, line: &'a str) -> Option<Column<'a>> {
    let mut fields = line.trim_start().split('|');
    let head = fields.next()?;
    let name = table.columns.iter().find(|&&name| name == head.trim_end_matches('='))?;
    let atoms: Vec<_> = fields.map(atom).collect();
    let value = match head.ends_with('=') {
        true => Datum::Map(
            atoms.as_chunks().0.iter().cloned().map(|[key, value]| (key, value)).collect(),
        ),
        false => Datum::Set(atoms),
    };
    Some(Column { name, value })
}

fn atom(text: &str) -> Atom<'_> {
    let typed = match text.split_at_checked(1) {
        Some(("#", number)) => number.parse().ok().map(|number| Atom::Uuid(Uuid([number; 16]))),
        Some(("%", word)) => {
            word.parse().map(Atom::Integer).or(word.parse().map(Atom::Boolean)).ok()
        }
        _ => None,
    };
    typed.unwrap_or(Atom::String(text.into()))
}

fn check(exposures: &Exposures, protected: &Protected) -> Result<()> {
    let direct = exposures.addresses.iter().map(|it| (it.domain, it.address.into(), &it.source));
    let hosts = exposures.hosts.iter().map(|it| (it.domain, it.address.into(), &it.source));
    let subnets = exposures.subnets.iter().map(|it| (it.domain, it.prefix, &it.source));
    let stretched = exposures.stretched.iter().map(|it| (Domain::Underlay, it.prefix, &it.source));
    let own = protected.own.iter().map(|own| own.cidr.addr());
    let vital: Vec<IpAddr> = own.chain(protected.peers.iter().copied()).collect();
    for (domain, prefix, source) in subnets.chain(stretched).chain(direct).chain(hosts) {
        // A VNI has an address space of its own.
        let captures = domain == Domain::Underlay && vital.iter().any(|it| prefix.contains(it));
        ensure!(!captures, "{source} captures {prefix}");
        let address = prefix.addr();
        let is_special =
            address.is_unspecified() || address.is_loopback() || address.is_multicast();
        ensure!(!is_special, "{source} exposes {prefix}");
        ensure_one_line(&source.to_string())?;
    }
    exposures.skipped.iter().try_for_each(|skip| ensure_one_line(&skip.to_string()))
}
