//! The properties of a reconcile under the EVPN methods, with networks that change their VNI.

use std::collections::BTreeSet;

use ipnet::IpNet;
use model::{
    evpn::{Domain, Vni, VrfBgpConfig},
    exposure::Exposures,
    method::Method,
    net::{Address, Family, LinkName, Mac, TableId},
};
use planner::{
    naming::{ProviderVeth, VniLink},
    object::{Change, FdbEntry, Isolation, Key, Link, LinkKind, Neighbor, Object, Port, Route},
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    clouds::{Choices, choices, providers},
    model::{Model, parse},
    properties::{config, everything_announced_is_delivered, without_history},
};

const METHODS: &[Method] = &[Method::Vrf, Method::L2vni, Method::Dynamic, Method::RouterVrf];

/// A cloud, and a number for each provider that chooses its domain.
type Cloud = (Choices, [u32; 3]);
type Announced = BTreeSet<(Domain, IpNet)>;

fn cloud() -> impl Strategy<Value = Cloud> {
    (choices(), [0..4u32, 0..4u32, 0..4u32])
}

/// Routed providers may share VNI 100 or 101, and each has a VNI that it uses either way.
fn domain(method: Method, provider: u32, choice: u32) -> Domain {
    let vni = |number| Vni::new(number).unwrap();
    match (method, choice) {
        (Method::Dynamic, 0) => Domain::Underlay,
        (Method::Dynamic | Method::L2vni, 3) => Domain::Bridged(vni(200 + provider)),
        (Method::L2vni, _) => Domain::Bridged(vni(200 + (provider + 1) % 3 + 10 * (choice + 1))),
        (Method::RouterVrf, _) => Domain::Routed(vni(200 + provider + 10 * (choice % 2))),
        (_, 2) => Domain::Routed(vni(200 + provider)),
        _ => Domain::Routed(vni(100 + choice / 3)),
    }
}

/// Only what the method's driver could find.
fn exposures(method: Method, (choices, domains): &Cloud) -> Exposures {
    let mut providers = providers();
    for (provider, at) in providers.iter_mut().zip(0..) {
        provider.domain = domain(method, at, domains[at as usize]);
    }
    let mut all = choices.exposures_on(providers);
    let is_routed = |domain| !matches!(domain, Domain::Bridged(_));
    all.subnets.retain(|subnet| is_routed(subnet.domain));
    all.hosts.retain(|host| is_routed(host.domain));
    let vnis = all.addresses.iter().filter_map(|direct| direct.domain.vni());
    all.vnis = vnis.map(|vni| (vni, VrfBgpConfig::default())).collect();
    if method == Method::RouterVrf {
        all.providers.iter_mut().for_each(|provider| provider.domain = Domain::Underlay);
        all.addresses.iter_mut().for_each(|gateway| _ = gateway.mac.get_or_insert(Mac([2; 6])));
    }
    all
}

fn expected(method: Method, all: &Exposures) -> Announced {
    let mut expected: Announced =
        all.hosts.iter().map(|it| (it.domain, it.address.into())).collect();
    if method != Method::RouterVrf {
        let known = all
            .addresses
            .iter()
            .filter(|it| it.mac.is_some() || !matches!(it.domain, Domain::Bridged(_)));
        expected.extend(known.map(|it| (it.domain, it.address.into())));
        let subnets = all.subnets.iter();
        expected.extend(
            subnets
                .map(|it| (it.domain, if it.announced { it.prefix } else { it.interface.into() })),
        );
    }
    expected.retain(|(domain, _)| *domain != Domain::Underlay);
    expected
}

/// What FRR would announce in a VNI because of an object.
fn announcement(model: &Model, object: &Object) -> Option<(Domain, IpNet)> {
    match object {
        Object::Route(route) if model.settings.method != Method::RouterVrf => {
            let vni = Vni::new(route.table.0).ok().filter(|vni| vni.get() >= 100)?;
            (route.protocol == Route::BOOT).then_some((Domain::Routed(vni), route.to))
        }
        Object::Address(it) => Some((Domain::Routed(VniLink::Loopback.vni_of(it.link)?), it.cidr)),
        Object::Neighbor(it) => {
            Some((Domain::Bridged(VniLink::Bridge.vni_of(it.link)?), it.address.into()))
        }
        _ => None,
    }
}

fn announced(model: &Model) -> Announced {
    model.observed.iter().filter_map(|object| announcement(model, object)).collect()
}

/// Whether a packet gets from the tunnel to a provider's bridge, and its answer only back there.
fn is_programmed(model: &Model, object: &Object, domain: Domain, to: IpNet) -> Option<()> {
    let (observed, vni, family) = (&model.observed, domain.vni()?, Family::of(to.addr()));
    let [vrf, bridge, tunnel] =
        [VniLink::Vrf, VniLink::Bridge, VniLink::Vxlan].map(|it| it.name(vni));
    let member = |name, master| observed.link(name).filter(|it| it.up && it.master == master);
    member(vrf, None).and(member(bridge, Some(vrf))).and(member(tunnel, Some(bridge)))?;

    let ingress = match object {
        Object::Neighbor(Neighbor { mac, .. }) => observed.iter().find_map(|it| match it {
            Object::FdbEntry(entry) if entry.mac == *mac => member(entry.link, Some(bridge)),
            _ => None,
        }),
        _ => observed.iter().find_map(|it| match it {
            Object::Route(route) if route.table == vni.table() && route.to.contains(&to) => {
                member(route.link?, Some(vrf))
            }
            _ => None,
        }),
    }?;
    let port = match ingress.kind {
        LinkKind::Veth { peer } => member(peer, None)?.name,
        _ => ingress.name,
    };
    observed.at(Key::Port(port)).next()?;

    let protocol = if family == Family::V4 { ",ip," } else { ",ipv6," };
    let mac = ingress.mac.map(|mac| mac.to_string()).unwrap_or_default();
    let mut flows =
        observed.iter().filter(|it| matches!(it, Object::Flow(_))).map(Object::to_string);
    let returns = matches!(domain, Domain::Bridged(_))
        || flows.any(|flow| flow.contains(protocol) && flow.contains(&mac));
    let isolated = observed.contains(&Isolation { link: vrf, family }.into())
        || observed.contains(&Route::last_resort(vni.table(), family).into());
    (returns && isolated).then_some(())
}

fn everything_announced_is_programmed(model: &Model) {
    everything_announced_is_delivered(model);
    for object in model.observed.iter() {
        if let Some((domain, to)) = announcement(model, object) {
            let programmed = is_programmed(model, object, domain, to).is_some();
            assert!(programmed, "{object} is unwired in {:#?}", model.objects());
        }
    }
}

pub fn node(method: Method) -> Model {
    let mut model = Model::new();
    model.settings.method = method;
    model.settings.evpn.local_ip = Some(parse("192.0.2.100"));
    model
}

/// Passes, between which Open vSwitch numbers the new ports and makes or deletes their links.
fn settle(model: &mut Model, cloud: &Cloud) -> Exposures {
    let all = exposures(model.settings.method, cloud);
    for _ in 0..if model.settings.method == Method::RouterVrf { 3 } else { 1 } {
        model.converge(&all);
        follow_ports(model);
    }
    all
}

fn follow_ports(model: &mut Model) {
    let ports: Vec<Port> = model.observed.ports().collect();
    let is_left = |it: &&Link| {
        VniLink::Vlan.vni_of(it.name).is_some() && ports.iter().all(|port| port.name != it.name)
    };
    for link in Vec::from_iter(model.observed.links().filter(is_left).copied()) {
        model.observed.record(&Change::Remove(link.into()));
    }
    for Port { bridge, name, internal, .. } in ports {
        let Some((_, vni)) = VniLink::parse(name) else { continue };
        let ofports = &mut model.vswitch.bridges.get_mut(&bridge).unwrap().ofports;
        ofports.insert(name.to_string(), vni.get() as u16);
        if internal && model.observed.link(name).is_none() {
            model.plant(Link { up: false, ..Link::new(name, LinkKind::Other) });
        }
        let inside = if internal { name } else { VniLink::VethInside.name(vni) };
        if let Some(&link) = model.observed.link(inside) {
            let mac = Some(Mac([2, 0, 0, 0, 1, vni.get() as u8]));
            model.observed.record(&Change::Update(Link { mac, ..link }.into()));
        }
    }
}

/// An operator's own EVPN, under names of the same form.
fn plant_foreign_objects(model: &mut Model) -> Vec<Object> {
    let link = |name: &str, kind, master: Option<&str>| Link {
        master: master.map(parse),
        ..Link::new(parse(name), kind)
    };
    let tunnel = LinkKind::Vxlan { id: 7700, local: None, port: 4789, learning: false };
    let (bridge, table): (LinkName, _) = (parse("br-77"), TableId(77));
    let port = |name| Port { bridge: parse("br-ex"), name, tag: None, internal: false, row: None };
    let objects: [Object; _] = [
        link("vrf-77", LinkKind::Vrf { table: TableId(7700) }, None).into(),
        link("br-77", LinkKind::Bridge, Some("vrf-77")).into(),
        link("vxlan-77", tunnel, Some("br-77")).into(),
        link("br-78", LinkKind::Bridge, None).into(),
        link("vrf-blue", LinkKind::Vrf { table }, None).into(),
        link("lo-79", LinkKind::Dummy, Some("vrf-blue")).into(),
        link("vrf01234567-89a", LinkKind::Dummy, None).into(),
        Address::new(bridge, parse("192.0.2.77/32")).into(),
        Route::new(table, parse("192.0.2.78/32"), bridge, None).into(),
        Route::last_resort(table, Family::V4).into(),
        FdbEntry { link: parse("vxlan-77"), mac: Mac([2; 6]) }.into(),
        port(parse("eth1")).into(),
        port(parse("vlan-77")).into(),
    ];
    objects.map(|object| model.plant(object)).into()
}

const REFUSALS: [fn(&Change) -> bool; 6] = [
    |it| matches!(it, Change::Add(Object::Link(Link { kind: LinkKind::Vxlan { .. }, .. }))),
    |it| matches!(it, Change::Add(Object::Link(link)) if link.name.as_str() == "vrf-200"),
    |it| matches!(it, Change::Add(Object::Link(link)) if ProviderVeth::is_inside(link.name)),
    |it| matches!(it, Change::Add(Object::Port(_))),
    |it| matches!(it, Change::Add(Object::Isolation(_) | Object::Flow(_))),
    |it| matches!(it, Change::Update(Object::Link(link)) if link.master.is_some()),
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_node_depends_on_the_last_state_and_not_on_the_way_there(method in select(METHODS), states in vec(cloud(), 2..5)) {
        let (mut travelled, mut fresh) = (node(method), node(method));
        states.iter().for_each(|cloud| _ = settle(&mut travelled, cloud));
        let last = settle(&mut fresh, states.last().unwrap());
        prop_assert_eq!(announced(&travelled), expected(method, &last));
        prop_assert_eq!(without_history(&travelled), without_history(&fresh));
    }

    #[test]
    fn a_second_pass_changes_nothing(method in select(METHODS), states in vec(cloud(), 1..4)) {
        let mut model = node(method);
        for cloud in &states {
            let all = settle(&mut model, cloud);
            prop_assert_eq!(model.converge(&all), []);
        }
    }

    #[test]
    fn no_prefix_of_the_changes_leaves_an_address_announced_but_unprogrammed(method in select(METHODS), states in vec(cloud(), 2..4)) {
        let mut model = Model { check: everything_announced_is_programmed, ..node(method) };
        states.iter().for_each(|cloud| _ = settle(&mut model, cloud));
    }

    #[test]
    fn a_restore_that_changes_every_uuid_changes_nothing(method in select(METHODS), cloud in cloud()) {
        let mut model = node(method);
        let mut all = settle(&mut model, &cloud);
        for _ in 0..2 {
            all.providers.iter_mut().for_each(|provider| provider.localnet_row.0[0] += 1);
            prop_assert_eq!(model.converge(&all), []);
        }
    }

    #[test]
    fn the_new_flows_of_a_bridge_come_together(method in select(METHODS), cloud in cloud()) {
        let mut all = exposures(method, &cloud);
        let mut model = Model::with_bridges(&[("br-ex", &["provnet-flat", "provnet-200"]), ("br-two", &["provnet-100"])]);
        model.settings = node(method).settings;
        for (provider, bridge) in all.providers.iter_mut().zip(["br-ex", "br-two", "br-ex"]) {
            provider.bridge = parse(bridge);
        }
        let bridge = |change: Change| match change.object() {
            Object::Flow(flow) => Some(flow.bridge),
            _ => None,
        };
        prop_assert!(model.converge(&all).into_iter().filter_map(bridge).is_sorted());
    }

    #[test]
    fn foreign_objects_survive(method in select(METHODS), states in vec(cloud(), 1..4)) {
        let mut model = node(method);
        let foreign = plant_foreign_objects(&mut model);
        for cloud in &states {
            let all = settle(&mut model, cloud);
            prop_assert_eq!(announced(&model), expected(method, &all));
            prop_assert_eq!(foreign.iter().find(|object| !model.observed.contains(object)), None);
        }
    }

    #[test]
    fn a_pass_over_the_difference_does_what_a_whole_one_would(method in select(METHODS), before in cloud(), other in choices()) {
        let after = exposures(method, &(before.0.partly(other), before.1));
        let mut narrow = node(method);
        let before = settle(&mut narrow, &before);
        let mut whole = narrow.clone();
        prop_assert_eq!(narrow.follow(&before, &after), whole.converge(&after));
    }

    #[test]
    fn killed_at_any_point_the_next_agent_ends_up_the_same(
        method in select(METHODS), before in cloud(), after in cloud(), crash_after in 0..80usize,
    ) {
        let mut steady = node(method);
        settle(&mut steady, &before);
        let mut killed = Model { crash_after, ..steady.clone() };
        killed.converge(&exposures(method, &after));
        follow_ports(&mut killed);
        killed.crash_after = usize::MAX;
        settle(&mut killed, &after);
        settle(&mut steady, &after);
        prop_assert_eq!(without_history(&killed), without_history(&steady));
    }

    #[test]
    fn what_cannot_be_programmed_is_blocked_with_a_reason(
        method in select(METHODS), before in cloud(), after in cloud(), refusal in 0..REFUSALS.len(),
    ) {
        let mut model = node(method);
        settle(&mut model, &before);
        model.is_rejected = REFUSALS[refusal];
        let all = settle(&mut model, &after);
        everything_announced_is_programmed(&model);
        let blocked = model.outcome.blocked.keys().filter(|it| it.domain != Domain::Underlay);
        let blocked: Announced = blocked.map(|it| (it.domain, it.prefix)).collect();
        prop_assert_eq!(blocked, &expected(method, &all) - &announced(&model));

        model.is_rejected = |_| false;
        settle(&mut model, &after);
        prop_assert_eq!(announced(&model), expected(method, &all));
    }

    #[test]
    fn another_method_takes_away_all_that_is_ours(method in select(METHODS), cloud in cloud()) {
        let (mut model, mut fresh) = (node(method), Model::new());
        settle(&mut model, &cloud);
        model.settings.method = Method::Underlay;
        let plain = cloud.0.exposures();
        model.converge(&plain);
        follow_ports(&mut model);
        fresh.converge(&plain);
        prop_assert_eq!(without_history(&model), without_history(&fresh));
    }
}
