use model::{
    net::{Address, Mac, TableId, VlanId},
    settings::{Layout, Layouts},
};
use planner::{
    Plan,
    dependencies::{Dependency, list_dependencies},
    object::{
        Change, Flow, Link, LinkKind, Neighbor, Object, Proxy, Route, Rule, RuleForm, TableName,
    },
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::{
    clouds::{Choices, choices, prefixes},
    model::{Model, VRF_TABLE, parse},
};

pub fn everything_announced_is_delivered(model: &Model) {
    for prefix in model.announced() {
        assert!(model.delivers(prefix.addr()), "{prefix} is unwired in {:#?}", model.objects());
    }
}

/// Sysctls are never reset, so those of a link that stays tell of the past.
pub fn without_history(model: &Model) -> Vec<String> {
    model.objects().into_iter().filter(|object| !object.starts_with("sysctl")).collect()
}

/// One near miss for each rule of ownership.
fn plant_foreign_objects(model: &mut Model) -> Vec<Object> {
    let (bridge, nic, table) = (parse("br-ex"), parse("bgp-nic"), TableId(7));
    let static_route = |route| Route { protocol: 4, ..route };
    let flow = "cookie=0x3e8, priority=900,ip,in_port=77 actions=drop";
    let vlan = LinkKind::Vlan {
        parent: bridge,
        id: VlanId::new(7).unwrap(),
        protocol: Default::default(),
    };
    let objects: [Object; _] = [
        TableName { table, name: bridge }.into(),
        TableName { table: TableId(1), name: parse("storage") }.into(),
        Link::new(parse("br-ex.7"), vlan).into(),
        Link::new(parse("other"), LinkKind::Dummy).into(),
        Address::new(bridge, parse("169.254.169.254/32")).into(),
        Address::new(bridge, parse("169.254.9.9/16")).into(),
        Address::new(nic, parse("192.0.2.1/24")).into(),
        Address::new(parse("other"), parse("169.254.1.1/32")).into(),
        static_route(Route::new(table, parse("192.0.2.0/24"), bridge, None)).into(),
        static_route(Route::new(VRF_TABLE, parse("192.0.2.9/32"), nic, None)).into(),
        Route::new(VRF_TABLE, parse("192.0.2.8/32"), parse("other"), None).into(),
        Route::new(TableId(1), parse("203.0.113.1/32"), bridge, None).into(),
        Rule::new(TableId(1), parse("192.0.2.1/32")).into(),
        Rule::new(table, parse("0.0.0.0/0")).into(),
        Rule { form: RuleForm::Other, ..Rule::new(table, parse("192.0.2.2/32")) }.into(),
        Neighbor { link: bridge, address: parse("203.0.113.254"), mac: Mac([2; 6]) }.into(),
        Neighbor { link: parse("other"), address: parse("203.0.113.1"), mac: Mac([2; 6]) }.into(),
        Proxy { link: bridge, address: parse("2001:db8:1::ffff"), marked: false }.into(),
        Flow::parse(bridge, flow).unwrap().into(),
    ];
    objects.map(|object| model.plant(object)).into()
}

const REFUSALS: [fn(&Change) -> bool; 7] = [
    |change| matches!(change, Change::Add(Object::Rule(_))),
    |change| matches!(change, Change::Add(Object::Route(route)) if route.via.is_some()),
    |change| matches!(change, Change::Add(Object::Route(route)) if route.to.addr().is_ipv6()),
    |change| matches!(change, Change::Add(Object::Link(link)) if link.name.as_str().contains('.')),
    |change| matches!(change, Change::Add(Object::Link(link)) if link.name.as_str() == "bgp-vrf"),
    |change| matches!(change, Change::Add(Object::Flow(_))),
    |change| matches!(change, Change::Update(_)),
];

pub fn layouts() -> impl Strategy<Value = Layouts> {
    proptest::sample::select(&[CLASSIC, COMPACT, Layouts::Both])
}

const CLASSIC: Layouts = Layouts::One(Layout::Classic);
const COMPACT: Layouts = Layouts::One(Layout::Compact);

pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(179),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_node_depends_on_the_last_state_and_not_on_the_way_there(layouts in layouts(), states in vec(choices(), 2..5)) {
        let (mut travelled, mut fresh) = (Model::in_layouts(layouts), Model::in_layouts(layouts));
        let states: Vec<_> = states.iter().map(Choices::exposures).collect();
        states.iter().for_each(|state| _ = travelled.converge(state));
        let last = states.last().unwrap();
        fresh.converge(last);
        prop_assert_eq!(travelled.announced(), prefixes(last));
        prop_assert_eq!(without_history(&travelled), without_history(&fresh));
    }

    #[test]
    fn a_chain_is_whole_exactly_when_its_prefix_is_announced(
        layouts in proptest::sample::select(&[CLASSIC, COMPACT]),
        is_rejected in proptest::sample::select(&REFUSALS),
        state in choices(),
    ) {
        let (mut model, state) = (Model { is_rejected, ..Model::in_layouts(layouts) }, state.exposures());
        model.converge(&state);
        let (ownership, observed) = (model.build_ownership(), &model.observed);
        let context = model.get_context(&ownership);
        let (plan, announced) = (Plan::whole(Some(&state), context), ownership.announced(observed));
        for expected in plan.list_announcements() {
            let chain = list_dependencies(plan.desired(), expected, &ownership);
            let holds = |need: &Dependency<'_>| matches!(need, Dependency::Object(it) if observed.satisfies(it));
            prop_assert_eq!(chain.iter().all(holds), announced.contains(&expected), "{:#?}", chain);
            // The link that is marked is the cause, and never the announcement that it blocks.
            if let Some(Dependency::Object(first)) = chain.iter().find(|need| !holds(need)) {
                let causes = [Change::Add((*first).clone()), Change::Update((*first).clone())];
                prop_assert!(causes.iter().any(is_rejected), "{} in {:#?}", first, chain);
            }
        }
    }

    #[test]
    fn a_second_pass_changes_nothing(layouts in layouts(), states in vec(choices(), 1..4)) {
        let mut model = Model::in_layouts(layouts);
        for state in states.iter().map(Choices::exposures) {
            model.converge(&state);
            prop_assert_eq!(model.converge(&state), []);
        }
    }

    #[test]
    fn no_prefix_of_the_changes_leaves_an_address_announced_but_unprogrammed(layouts in layouts(), states in vec(choices(), 2..4)) {
        let mut model = Model { check: everything_announced_is_delivered, ..Model::in_layouts(layouts) };
        states.iter().for_each(|state| _ = model.converge(&state.exposures()));
    }

    #[test]
    fn a_host_that_stays_is_never_withdrawn(before in choices(), after in choices()) {
        let (mut model, after) = (Model::new(), after.exposures());
        model.converge(&before.exposures());
        for change in model.converge(&after) {
            if let Change::Remove(Object::Address(address)) = change {
                prop_assert!(!prefixes(&after).contains(&address.cidr));
            }
        }
    }

    #[test]
    fn a_change_of_layout_withdraws_nothing_and_leaves_nothing(cloud in choices(), forwards: bool) {
        let (old, new) = if forwards { (CLASSIC, COMPACT) } else { (COMPACT, CLASSIC) };
        let cloud = cloud.exposures();
        let mut model = Model { check: everything_announced_is_delivered, ..Model::in_layouts(old) };
        for layouts in [old, Layouts::Both, new] {
            model.layouts = layouts;
            let made = model.converge(&cloud);
            prop_assert!(layouts != Layouts::Both || !made.iter().any(|it| matches!(it, Change::Remove(_))));
            prop_assert_eq!(model.announced(), prefixes(&cloud));
        }
        let mut fresh = Model::in_layouts(new);
        fresh.converge(&cloud);
        prop_assert_eq!(model.objects(), fresh.objects());
    }

    #[test]
    fn foreign_objects_survive(layouts in layouts(), states in vec(choices(), 1..4)) {
        let mut model = Model::in_layouts(layouts);
        let foreign = plant_foreign_objects(&mut model);
        for state in states.iter().map(Choices::exposures) {
            model.converge(&state);
            prop_assert_eq!(model.announced(), prefixes(&state));
            prop_assert_eq!(foreign.iter().find(|object| !model.observed.contains(object)), None);
        }
    }

    #[test]
    fn a_departure_withdraws_first_and_leaves_only_what_is_foreign(layouts in layouts(), cloud in choices(), crowded: bool) {
        let mut model = Model::in_layouts(layouts);
        let foreign = if crowded { plant_foreign_objects(&mut model) } else { Vec::new() };
        let bare = model.objects();
        model.converge(&cloud.exposures());
        let ownership = model.build_ownership().for_teardown(&model.observed);

        let (withdrawals, _) = Plan::withdrawal().dry_run(&ownership, &mut model.observed);
        prop_assert!(withdrawals.iter().all(|it| ownership.announcement(it.object()).is_some()));
        prop_assert_eq!(model.announced().len(), 0);
        Plan::nothing().dry_run(&ownership, &mut model.observed);
        prop_assert_eq!(foreign.iter().find(|object| !model.observed.contains(object)), None);
        let stays = |it: &String| {
            let carries_foreign = crowded && it.starts_with("link bgp-");
            bare.contains(it) || it.starts_with("rt_tables") || carries_foreign
        };
        prop_assert_eq!(without_history(&model).into_iter().find(|it| !stays(it)), None);
    }

    #[test]
    fn a_pass_over_the_difference_does_what_a_whole_one_would(layouts in layouts(), before in choices(), other in choices()) {
        let (before, after) = (before.exposures(), before.partly(other).exposures());
        let mut narrow = Model::in_layouts(layouts);
        narrow.converge(&before);
        let mut whole = narrow.clone();
        prop_assert_eq!(narrow.follow(&before, &after), whole.converge(&after));
    }

    #[test]
    fn killed_at_any_point_the_next_agent_ends_up_the_same(layouts in layouts(),
        before in choices(), after in choices(), crash_after in 0..60usize,
    ) {
        let (mut steady, after) = (Model::in_layouts(layouts), after.exposures());
        steady.converge(&before.exposures());
        let mut killed = Model { crash_after, ..steady.clone() };
        killed.converge(&after);
        killed.crash_after = usize::MAX;
        killed.converge(&after);
        steady.converge(&after);
        prop_assert_eq!(killed.objects(), steady.objects());
    }

    #[test]
    fn what_cannot_be_programmed_is_blocked_with_a_reason(
        before in choices(), after in choices(), refusal in 0..REFUSALS.len(), fresh: bool,
    ) {
        let (mut model, after) = (Model::new(), after.exposures());
        if !fresh {
            model.converge(&before.exposures());
        }
        model.is_rejected = REFUSALS[refusal];
        model.converge(&after);
        everything_announced_is_delivered(&model);
        let blocked: Vec<_> = model.outcome.blocked.keys().map(|it| it.prefix).collect();
        prop_assert_eq!(blocked, Vec::from_iter(&prefixes(&after) - &model.announced()));

        model.is_rejected = |_| false;
        model.converge(&after);
        prop_assert_eq!(model.announced(), prefixes(&after));
    }
}
