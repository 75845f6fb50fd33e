//! `check`: whether the agent can do its work here, and what to do where it cannot.

mod access;
pub mod bgp;
mod delivery;
pub mod finding;
mod kernel;
pub mod python;
mod timers;

use std::collections::BTreeSet;

use config::{Config, Environment, Loaded};
use model::settings::{Settings, TenantExposure};
use planner::{desired::BlockReason, dry_run::DryRun};
use serde::Serialize;

use super::{
    Exit,
    output::{BAD, Cell, DOUBTFUL, GOOD, Output, Page},
};
use crate::{
    commands::check::finding::{Finding, Level, or_ok},
    daemon::host::Host,
};

/// `--json` prints these as they are, so a field is a promise.
#[derive(Serialize)]
struct Response {
    findings: Vec<Finding>,
}

pub fn run(sources: &config::Args, output: Output) -> anyhow::Result<Exit> {
    let findings = match config::load(sources, &Environment::current()) {
        Ok(Loaded { config, warnings, .. }) => {
            let warn =
                |it| Finding::fault("config", "config_warning", it, "remove or correct that line");
            let warnings = warnings.iter().map(|it| warn(it).downgrade_to_warning_if(true));
            let warnings = warnings.chain(check_tenant_limits(&config)).collect();
            let valid = format!("valid, with driver {}", config.driver);
            or_ok(warnings, "config", valid).into_iter().chain(examine(&config)?).collect()
        }
        Err(errors) => {
            let remedy = "correct it; the agent does not start, and nothing else was checked";
            Vec::from_iter(
                errors
                    .0
                    .iter()
                    .map(|error| Finding::fault("config", "config_error", error, remedy)),
            )
        }
    };
    let response = Response { findings };
    output.show(&response, |page| write(page, &response.findings))?;
    Ok(Exit::success_if(response.findings.iter().all(|finding| finding.level != Level::Fault)))
}

/// An address scope does not limit the prefixes: any project can add a subnet pool to a shared one.
fn check_tenant_limits(config: &Config) -> Option<Finding> {
    let Settings { method, tenants, filter, .. } = &config.settings;
    let exposes_tenants = !method.is_in_datapath()
        || method.uses_underlay() && tenants.exposure != TenantExposure::Off;
    (exposes_tenants && filter.allowed_prefixes.is_empty()).then(|| {
        let message =
            "tenant networks are exposed, so a tenant can have a prefix of its choice announced";
        let remedy = "set allowed_prefixes, which address_scopes does not replace";
        Finding::fault("config", "tenant_prefixes_unlimited", message, remedy)
            .downgrade_to_warning_if(true)
    })
}

fn examine(config: &Config) -> anyhow::Result<Vec<Finding>> {
    let (host, mut client) =
        (Host::load_snapshot(config, config.ovsdb_timeout)?, speaker::create_client());
    let dry_run = host.dry_run(&mut *client);
    let parts = [
        access::check_rights(config, &dry_run),
        access::check_programs(config),
        access::check_sockets(&host),
        access::check_certificates(config, &host),
        kernel::check_support(&dry_run),
        bgp::examine(&mut *client, &dry_run),
        timers::examine(&dry_run, &client.list_peers().unwrap_or_default()),
        delivery::examine(config, &host, &dry_run, client)?,
        vec![python::examine()],
        check_node(&host, &dry_run),
    ];
    Ok(parts.into_iter().flatten().collect())
}

/// What the daemon would log about this node and its exposures.
fn check_node(host: &Host, dry_run: &DryRun) -> Vec<Finding> {
    let DryRun { planner, outcome, after, .. } = dry_run;
    let block_reasons =
        outcome.block_reasons.iter().filter(|block_reason| !block_reason.is_state_unknown());
    let (waits, block_reasons): (Vec<_>, Vec<_>) =
        block_reasons.partition(|block_reason| block_reason.is_wait());
    let mut faults: BTreeSet<_> = host.list_config_errors().collect();
    host.list_read_errors().for_each(|among_the_sockets| _ = faults.remove(&among_the_sockets));
    // The subject `kernel` has disabled IPv6, with its sysctl.
    let block_reasons =
        block_reasons.into_iter().filter(|it| !matches!(***it, BlockReason::Ipv6Disabled(_)));
    faults.extend(block_reasons.map(|it| it.to_problem()));

    let on_node = "correct that on the node; `plan` lists what it holds back";
    let faults = faults.into_iter().map(|fault| Finding::from_problem("node", fault, on_node));
    let stuck = "if this lasts, see whether ovn-controller and ovs-vswitchd are running";
    let waits = waits.iter().map(|wait| {
        Finding::from_problem("node", wait.to_problem(), stuck).downgrade_to_warning_if(true)
    });
    let skips = planner.exposures.iter().flat_map(|exposures| &exposures.skipped);
    let skips = skips.filter(|skip| skip.reason.is_fault()).map(|skip| {
        let remedy =
            "correct that in Neutron or in Open vSwitch's external_ids; `explain` says more";
        Finding::from_problem("cloud", skip.to_problem(), remedy).downgrade_to_warning_if(true)
    });
    let undecided = planner.exposures.iter().flat_map(|it| it.list_undecided_networks());
    let remedy = "set provider_vlan_ranges, with this VLAN or without it, and reload";
    let undecided = undecided.map(|it| {
        Finding::from_problem("cloud", it.to_problem(), remedy).downgrade_to_warning_if(true)
    });
    let findings = faults.chain(waits).chain(skips).chain(undecided).collect();
    match &planner.chassis {
        Some(chassis) if planner.exposures.is_some() && outcome.blocked.is_empty() => {
            let (id, host, count) = (&chassis.id, &chassis.hostname, after.len());
            or_ok(
                findings,
                "node",
                format!("chassis {id} on {host}; prefixes to announce: {count}"),
            )
        }
        _ => findings,
    }
}

fn write(page: &mut Page, findings: &[Finding]) {
    for Finding { subject, level, message, remedy, .. } in findings {
        let level = match level {
            Level::Ok => Cell::new(GOOD, "ok"),
            Level::Warning => Cell::new(DOUBTFUL, "warning"),
            Level::Fault => Cell::new(BAD, "fault"),
        };
        page.row([level, (*subject).into(), message.into()]);
        if let Some(remedy) = remedy {
            page.row(["", "", &format!("remedy: {remedy}")]);
        }
    }
}
