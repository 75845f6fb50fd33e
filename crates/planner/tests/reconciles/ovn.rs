//! Properties of the `ovn` method, on a simulated node with its own OVN.

use std::{collections::BTreeSet, net::IpAddr};

use ::model::{
    exposure::Exposures,
    method::Method,
    settings::{Layout, Layouts, LocalOvnSettings},
};
use planner::{
    Plan,
    object::{Change, Object, Row, RowKind},
    simulation,
};
use proptest::{collection::vec, prelude::*};

use crate::{
    clouds::{Choices, choices, prefixes, providers},
    model::{Model, parse},
    properties::{config, without_history},
};

fn create_node(layout: Layout) -> Model {
    let mut node = Model::in_layouts(Layouts::One(layout));
    node.settings.method = Method::Ovn;
    node.settings.local_ovn = LocalOvnSettings {
        external_nics: vec![parse("eth1")],
        peer_ips: vec![parse("192.0.2.1"), parse("2001:db8:f::1")],
        provider_prefixes: vec![parse("203.0.113.0/24"), parse("2001:db8:1::/64")],
        chassis: "bgp".to_owned(),
    };
    (node.vswitch, node.observed) = simulation::node(&node.settings, "br-ex:br-ex,br-two:br-two");
    providers().iter().for_each(|it| simulation::patch(&mut node.vswitch, it.bridge, &it.localnet));
    // The local ovn-controller creates these for the router's switches.
    for (bridge, switch) in
        [("br-ex", "local1"), ("br-ex", "local1-100"), ("br-two", "local2-200"), ("br-up1", "up1")]
    {
        simulation::patch(&mut node.vswitch, parse(bridge), &format!("{switch}-localnet"));
    }
    node
}

fn list_rows(node: &Model, kind: RowKind) -> impl Iterator<Item = &Row> {
    node.observed.iter().filter_map(move |object| match object {
        Object::Row(row) if row.kind == kind => Some(&**row),
        _ => None,
    })
}

/// Returns whether the uplink hands packets for `address` to the router, and that has a route into OVN.
fn is_delivered(node: &Model, address: IpAddr) -> bool {
    let contains = |text: &str| {
        text.parse::<ipnet::IpNet>().is_ok_and(|it| it.prefix_len() > 1 && it.contains(&address))
    };
    let is_admitted = node.observed.iter().any(|object| {
        matches!(object, Object::Flow(flow) if flow.bridge.as_str() == "br-up1" && flow.match_key().split_once("_dst=").is_some_and(|(_, it)| contains(it)))
    });
    let connected = list_rows(node, RowKind::RouterPort).flat_map(|row| &row.columns["networks"]);
    let routed = list_rows(node, RowKind::StaticRoute).flat_map(|row| &row.columns["ip_prefix"]);
    is_admitted && connected.chain(routed).any(|it| contains(it))
}

fn assert_announced_is_delivered(node: &Model) {
    for prefix in node.announced() {
        assert!(is_delivered(node, prefix.addr()), "{prefix} in {:#?}", node.objects());
    }
}

fn layouts() -> impl Strategy<Value = Layout> {
    proptest::sample::select(&[Layout::Classic, Layout::Compact])
}

fn states() -> impl Strategy<Value = Vec<Exposures>> {
    vec(choices().prop_map(|it| Choices::exposures(&it)), 2..4)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_result_is_idempotent_and_independent_of_earlier_states(layout in layouts(), states in states()) {
        let (mut node, mut fresh) = (create_node(layout), create_node(layout));
        for state in &states {
            node.converge(state);
            prop_assert_eq!(node.announced(), prefixes(state));
            prop_assert_eq!(node.converge(state), []);
        }
        fresh.converge(states.last().unwrap());
        prop_assert_eq!(without_history(&node), without_history(&fresh));
    }

    #[test]
    fn a_rejected_change_blocks_the_prefixes_that_need_it(layout in layouts(), states in states(), rejects_rows: bool) {
        let mut node = create_node(layout);
        node.converge(&states[0]);
        node.is_rejected = match rejects_rows {
            true => |change| matches!(change, Change::Add(Object::Row(_))),
            false => |change| matches!(change, Change::Add(Object::Flow(_))),
        };
        node.converge(&states[1]);
        assert_announced_is_delivered(&node);
        let blocked = BTreeSet::from_iter(node.outcome.blocked.keys().map(|it| it.prefix));
        prop_assert_eq!(blocked, &prefixes(&states[1]) - &node.announced());
    }

    #[test]
    fn a_partial_reconcile_equals_a_full_one(layout in layouts(), before in choices(), other in choices()) {
        let (before, after) = (before.exposures(), before.partly(other).exposures());
        let mut partial = create_node(layout);
        partial.converge(&before);
        let mut full = partial.clone();
        prop_assert_eq!(partial.follow(&before, &after), full.converge(&after));
    }

    #[test]
    fn an_interrupted_reconcile_is_completed_by_the_next(layout in layouts(), states in states(), crash_after in 0..60usize) {
        let mut steady = create_node(layout);
        steady.converge(&states[0]);
        let mut killed = Model { crash_after, ..steady.clone() };
        killed.converge(&states[1]);
        killed.crash_after = usize::MAX;
        killed.converge(&states[1]);
        steady.converge(&states[1]);
        assert_announced_is_delivered(&killed);
        prop_assert_eq!(killed.objects(), steady.objects());
    }

    #[test]
    fn a_teardown_removes_everything_but_foreign_rows(layout in layouts(), state in choices()) {
        let mut node = create_node(layout);
        let name = [("name", ["operator".to_owned()].into())].into();
        node.plant(std::sync::Arc::new(Row { ours: false, ..Row::new(RowKind::Router, None, name) }));
        let before = node.objects();
        node.converge(&state.exposures());
        let ownership = node.build_ownership().for_teardown(&node.observed);
        Plan::nothing().dry_run(&ownership, &mut node.observed);
        prop_assert_eq!(node.objects(), before);
    }
}
