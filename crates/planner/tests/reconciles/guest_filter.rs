//! What the guest filter's flows cost. The system tests send packets through them.

use model::exposure::Exposures;
use planner::object::{Change, Flow, Object};

use crate::{
    clouds::{Build, FLAT, cloud, providers},
    model::{Model, parse},
};

fn is_filter_flow(object: &Object) -> bool {
    matches!(object, Object::Flow(flow) if flow.cookie == Flow::FILTER_COOKIE)
}

fn build_guests(count: u8) -> Exposures {
    let add_guest =
        |all: Exposures, host| all.direct(&format!("203.0.113.{host}"), FLAT, Some(host));
    (1..=count).fold(cloud(providers()), add_guest)
}

#[test]
fn the_flows_do_not_depend_on_the_number_of_guests() {
    let mut model = Model::new();
    assert!(model.converge(&build_guests(1)).iter().map(Change::object).any(is_filter_flow));
    assert!(!model.converge(&build_guests(200)).iter().map(Change::object).any(is_filter_flow));
}

#[test]
fn a_new_server_or_exception_changes_only_the_filter() {
    let mut model = Model::new();
    model.converge(&build_guests(1));
    model.control_plane.database_addresses.insert(parse("192.0.2.100"));
    model.settings.guest_allowed_prefixes.push(parse("192.0.2.53/32"));
    let changes = model.converge(&build_guests(1));
    assert_eq!(changes.len(), 2 * model.vswitch.mappings.len(), "{changes:#?}");
    assert!(changes.iter().map(Change::object).all(is_filter_flow));
}
