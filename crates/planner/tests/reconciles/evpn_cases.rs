//! A VNI that meets what the operator has made.

use model::{
    evpn::{Domain, Vni, VrfBgpConfig},
    exposure::Exposures,
    method::Method,
    net::{Family, TableId},
};
use planner::{
    object::{Change, Isolation, Link, LinkKind, Route},
    routing::{EvpnRouting, RoutingConfig},
};
use speaker::frr::config::{ConfigDiff, ConfigError, FrrState, RunningConfig};

use crate::{
    clouds::{Build, FLAT, VLAN_100, cloud, providers},
    evpn::node,
    model::{Model, parse},
};

type Kind = fn(Vni) -> Domain;

const KINDS: [(Method, Kind); 4] = [
    (Method::Vrf, Domain::Routed),
    (Method::L2vni, Domain::Bridged),
    (Method::Dynamic, Domain::Routed),
    (Method::Dynamic, Domain::Bridged),
];

/// The flat network is in VNI 77, and a VLAN in VNI 100.
fn two_vnis(domain: Kind) -> Exposures {
    let (mut providers, vnis) = (providers(), ["77", "100"].map(parse));
    providers.iter_mut().zip(vnis).for_each(|(provider, vni)| provider.domain = domain(vni));
    let all = cloud(providers).direct("203.0.113.10", FLAT, Some(1));
    let all = all.direct("198.51.100.10", VLAN_100, Some(2));
    Exposures { vnis: vnis.map(|vni| (vni, VrfBgpConfig::default())).into(), ..all }
}

fn compute_diff(model: &Model, all: &Exposures, blocks: &str) -> ConfigDiff {
    let settings = &model.settings;
    let (ownership, mut evpn) = (&model.build_ownership(), EvpnRouting::default());
    evpn.update(all, model.get_context(ownership));
    let config = RunningConfig::parse(&format!("router bgp 64999\n{blocks}"));
    let routing = RoutingConfig {
        bgp: settings.bgp,
        preference: None,
        underlay: None,
        evpn: Some(evpn),
        ra_prefixes: None,
    };
    speaker::frr::config::compute_full_diff(
        &routing,
        &FrrState { bgp: config.clone(), zebra: config, ..FrrState::default() },
    )
}

#[test]
fn a_vni_whose_names_or_table_are_taken_is_refused_and_touches_nothing() {
    let vrf = |table| LinkKind::Vrf { table: TableId(table) };
    let tunnel = LinkKind::Vxlan { id: 7700, local: None, port: 4789, learning: false };
    for (method, domain) in KINDS {
        let mut links = vec![
            ("vrf-77", vrf(7700), "the link vrf-77 is not ours"),
            ("br-77", LinkKind::Bridge, "the link br-77 is not ours"),
            ("vxlan-77", tunnel, "the link vxlan-77 is not ours"),
            ("red", vrf(77), "the routing table of that number"),
        ];
        // Under the other methods this could be the Python agent's.
        links.extend((method == Method::L2vni).then_some((
            "vrf-77",
            vrf(77),
            "vrf-77 is not ours",
        )));
        for (name, kind, reason) in links {
            let (mut model, all) = (node(method), two_vnis(domain));
            model.observed.insert(Link::new(parse(name), kind).into());
            model.observed.insert(Route::last_resort(TableId(77), Family::V4).into());
            let changes = format!("{:?}", model.converge(&all));
            assert!(!changes.contains("-77") && !changes.contains("(77)"), "{name}: {changes}");
            let blocked = Vec::from_iter(model.outcome.blocked.values());
            assert!(
                matches!(blocked[..], [only] if only.to_string().contains(reason)),
                "{blocked:?}"
            );

            let blocks = "vrf vrf-77\n vni 77\nrouter bgp 64999 vrf vrf-77\n";
            let script = compute_diff(&model, &all, blocks).script.to_string();
            assert!(!script.contains("77"), "{name}: {script}");
        }
    }
}

#[test]
fn a_link_of_our_vni_that_lost_its_mark_is_ours_again() {
    for (method, domain) in KINDS {
        let (mut whole, all) = (node(method), two_vnis(domain));
        whole.converge(&all);
        let mut model = whole.clone();
        let bridge = *model.observed.link(parse("br-77")).unwrap();
        model.observed.record(&Change::Remove(bridge.into()));
        model.plant(Link::new(bridge.name, bridge.kind));
        model.converge(&all);
        assert_eq!(model.objects(), whole.objects());

        // Killed between making the first link and marking it.
        let mut model = node(method);
        model.plant(Isolation { link: parse("vrf-77"), family: Family::V4 });
        model.plant(Link::new(parse("vrf-77"), LinkKind::Vrf { table: TableId(77) }));
        model.converge(&all);
        assert_eq!(model.objects(), whole.objects());
    }
}

#[test]
fn a_vni_that_frr_has_in_another_vrf_holds_up_no_other() {
    let (mut model, all) = (node(Method::Vrf), two_vnis(Domain::Routed));
    model.converge(&all);
    let ConfigDiff { script, errors, .. } =
        compute_diff(&model, &all, "vrf red\n vni 77 prefix-routes-only\n");
    assert!(errors.contains(&ConfigError::VniInOtherVrf { vni: parse("77"), vrf: "red".into() }));
    let script = script.to_string();
    assert!(script.contains("vni 100") && !script.contains("vrf-77"), "{script}");
}

#[test]
fn the_bridge_of_an_annotated_flat_network_routes_nothing() {
    let mut model = node(Method::Dynamic);
    model.converge(&Exposures { unrouted_bridges: [parse("br-ex")].into(), ..cloud(Vec::new()) });
    for family in Family::BOTH {
        assert!(model.observed.contains(&Isolation { link: parse("br-ex"), family }.into()));
    }
}
