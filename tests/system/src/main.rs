//! Tests of the agent on the real components. `cargo xtask system` runs each in a lab of its own.

mod audit;
mod balancers;
mod bursts;
mod chaos;
mod data_path;
mod databases;
mod demotion;
mod evpn;
mod failing_safe;
mod failover;
mod faults;
mod fixture;
mod floating_ips;
mod gateways;
mod guest_filter;
mod harness;
mod hostile;
mod layouts;
mod lifecycle;
mod logging;
mod maintenance;
mod manual;
mod moves;
mod northd;
mod old_stack;
mod one_shot;
mod operating;
mod oslo;
mod ovn_method;
mod ownership;
mod privileges;
mod provider;
mod repair;
mod stretched;
mod takeover;
mod tenants;
mod upgrade;

/// The slowest topics come first, so that parallel labs finish together.
const TOPICS: &[&[harness::Test]] = &[
    databases::TESTS,
    takeover::TESTS,
    ovn_method::TESTS,
    operating::TESTS,
    demotion::TESTS,
    failover::TESTS,
    maintenance::TESTS,
    evpn::repair::TESTS,
    evpn::routed::TESTS,
    evpn::bridged::TESTS,
    evpn::routers::TESTS,
    evpn::dynamic::TESTS,
    evpn::takeover::TESTS,
    upgrade::TESTS,
    guest_filter::TESTS,
    failing_safe::TESTS,
    layouts::TESTS,
    one_shot::methods::TESTS,
    one_shot::plan::TESTS,
    one_shot::check::TESTS,
    one_shot::cleanup::TESTS,
    chaos::TESTS,
    moves::TESTS,
    northd::TESTS,
    gateways::TESTS,
    data_path::TESTS,
    audit::TESTS,
    provider::TESTS,
    tenants::TESTS,
    floating_ips::TESTS,
    balancers::TESTS,
    hostile::TESTS,
    bursts::TESTS,
    repair::kernel::TESTS,
    repair::vswitch::TESTS,
    repair::frr::TESTS,
    repair::redistribution::TESTS,
    repair::agent::TESTS,
    stretched::TESTS,
    manual::TESTS,
    privileges::TESTS,
    ownership::TESTS,
    lifecycle::TESTS,
    logging::TESTS,
    oslo::TESTS,
];

/// What `--old-stack` runs, with the drivers that read the Southbound database.
const ON_OLD_STACK: &[&[harness::Test]] = &[
    old_stack::TESTS,
    gateways::TESTS,
    provider::TESTS,
    tenants::TESTS,
    floating_ips::TESTS,
    balancers::TESTS,
    stretched::TESTS,
];

fn main() -> anyhow::Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().split_first() {
        Some((flag, args)) if flag == "--chaos" => chaos::main(args),
        _ => harness::main(TOPICS, ON_OLD_STACK),
    }
}
