//! `audit`: whether the fabric has what the whole cloud needs.

mod compare;
mod expected;
mod routes;

use std::collections::BTreeSet;

use anyhow::ensure;
use config::Config;
use ipnet::IpNet;
use model::inventory::ChassisRecord;
use serde::Serialize;

use self::compare::{Comparison, Discrepancy, Kind};
use crate::{
    cli,
    commands::{
        Exit,
        audit::expected::ExpectedPrefix,
        cloud::Cloud,
        output::{BAD, Cell, Output, Page},
    },
    control::responses::PrefixOrigin,
};

/// `--json` prints it as it is, so a field is a promise.
#[derive(Serialize)]
struct Report {
    prefixes: Vec<ExpectedPrefix>,
    findings: Vec<Discrepancy>,
    unverified: usize,
    skipped: BTreeSet<String>,
    notes: Vec<String>,
}

pub fn run(args: &cli::Audit, config: &Config, output: Output) -> anyhow::Result<Exit> {
    ensure!(!(args.prometheus && output.json), "--prometheus and --json exclude each other");
    let tables =
        args.routes.iter().map(|it| routes::read_table(it)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut cloud = Cloud::load(&args.backup, config)?;
    if let Some(problem) = &cloud.rows.schema_error {
        anyhow::bail!("{problem}");
    }
    let mut notes = Vec::new();
    for (name, address) in &args.next_hop {
        let index = cloud.chassis.iter().position(|it| [&it.id, &it.hostname].contains(&name));
        // The Northbound database does not name an empty node.
        let index = index.unwrap_or_else(|| {
            notes.push(format!("no row names the chassis {name:?} of --next-hop"));
            cloud.chassis.push(ChassisRecord {
                id: name.clone(),
                hostname: name.clone(),
                ..Default::default()
            });
            cloud.chassis.len() - 1
        });
        cloud.chassis[index].tunnel_addresses.push(*address);
    }
    let expectation = expected::compute_expectation(&mut cloud, config);
    let comparison = if tables.is_empty() {
        Comparison::default()
    } else {
        compare::compare(&expectation, &tables, &cloud.chassis)
    };
    let mut findings = comparison.discrepancies;
    findings.extend(cloud.inventory.unbound_gateways.iter().flat_map(|(name, cidrs)| {
        cidrs.iter().map(move |cidr| Discrepancy {
            kind: Kind::UnboundGateway,
            prefix: IpNet::from(cidr.addr()).to_string(),
            expected: Vec::new(),
            found: Vec::new(),
            source: Some(name.to_string()),
        })
    }));
    findings.sort();
    notes.extend(
        comparison
            .skipped_families
            .iter()
            .map(|it| format!("no file has {it} routes, so those prefixes were not compared")),
    );
    notes.extend((comparison.unverified_count > 0).then(|| {
        format!("{} prefixes are present, but their next hops are not known to be a chassis's; see --next-hop", comparison.unverified_count)
    }));
    let report = Report {
        prefixes: expectation.prefixes,
        findings,
        unverified: comparison.unverified_count,
        skipped: expectation.skipped,
        notes,
    };
    match args.prometheus {
        true => super::output::emit(format_metrics(&report, !tables.is_empty()).as_bytes())?,
        false => output.show(&report, |page| write_report(page, &report, tables.is_empty()))?,
    }
    Ok(Exit::success_if(report.findings.is_empty()))
}

fn write_report(page: &mut Page, report: &Report, lists_prefixes: bool) {
    if lists_prefixes && !report.prefixes.is_empty() {
        page.headings(PrefixOrigin::HEADINGS.into_iter().chain(["CHASSIS"]));
        report
            .prefixes
            .iter()
            .for_each(|it| page.row(it.origin.cells().into_iter().chain([it.chassis.clone()])));
    }
    page.list("SKIPPED", &report.skipped);
    page.list("NOTES", &report.notes);
    if !report.findings.is_empty() {
        page.headings(["FINDING", "PREFIX", "EXPECTED ON", "FOUND ON", "SOURCE"]);
    }
    let join = |names: &[String]| {
        Cell::from(if names.is_empty() { "-".to_owned() } else { names.join(", ") })
    };
    for Discrepancy { kind, prefix, expected, found, source } in &report.findings {
        page.row([
            Cell::new(BAD, <&str>::from(*kind)),
            prefix.into(),
            join(expected),
            join(found),
            join(source.as_slice()),
        ]);
    }
    page.gap();
    page.line(format!(
        "Prefixes: {} expected. Findings: {}.",
        report.prefixes.len(),
        report.findings.len()
    ));
}

/// Leaves out the kinds that were not looked for, so that they do not read as zero.
fn format_metrics(report: &Report, has_routes: bool) -> String {
    let mut text = String::new();
    let mut add_gauge = |name: &str, help: &str, samples: Vec<(String, usize)>| {
        text += &format!(
            "# HELP ovn_bgp_agent_audit_{name} {help}\n# TYPE ovn_bgp_agent_audit_{name} gauge\n"
        );
        text.extend(
            samples
                .iter()
                .map(|(labels, value)| format!("ovn_bgp_agent_audit_{name}{labels} {value}\n")),
        );
    };
    let count = |kind: Kind| {
        (
            format!("{{kind=\"{}\"}}", <&str>::from(kind)),
            report.findings.iter().filter(|it| it.kind == kind).count(),
        )
    };
    let kinds = Kind::ALL.into_iter().filter(|it| has_routes || *it == Kind::UnboundGateway);
    add_gauge(
        "findings",
        "Prefixes that the fabric does not have as it should",
        kinds.map(count).collect(),
    );
    add_gauge(
        "expected_prefixes",
        "Prefixes that the chassis should announce",
        vec![(String::new(), report.prefixes.len())],
    );
    add_gauge(
        "unverified_prefixes",
        "Prefixes whose next hop is not known to be a chassis's",
        vec![(String::new(), report.unverified)],
    );
    text
}
