//! A restart with other table, link or layout options.

use std::collections::BTreeSet;

use model::{
    exposure::Exposures,
    net::{Address, TableId},
    settings::{BgpSettings, Layout, Layouts},
};
use planner::{
    Plan,
    object::{Link, LinkKind, Object, Route, Rule, TableName},
};

use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    clouds::{choices, prefixes},
    model::{Model, parse},
    properties::{config, without_history},
};

/// Tables 1 and 2 become the bridges', and 7 and 8 are foreign.
fn generate_options() -> impl Strategy<Value = BgpSettings> {
    let (vrfs, nics) = (select(&["bgp-vrf", "vrf-b"]), select(&["bgp-nic", "nic-b"]));
    let tables = (select(&[10, 11, 1, 2, 8, 4179]), select(&[4179, 4180, 1, 7, 10]));
    let layouts = select(&[Layout::Classic, Layout::Compact]);
    let options =
        (vrfs, nics, tables, layouts).prop_map(|(vrf, nic, tables, layout)| BgpSettings {
            vrf: parse(vrf),
            nic: parse(nic),
            vrf_table: TableId(tables.0),
            announcement_table: TableId(tables.1),
            layout,
            ..crate::settings::defaults().bgp
        });
    options.prop_filter("the configuration is refused", |it| it.vrf_table != it.announcement_table)
}

fn plant_foreign_objects(model: &mut Model) -> Vec<Object> {
    let (storage, vrf) = (parse("storage"), parse("management"));
    let objects: [Object; _] = [
        Link::new(storage, LinkKind::Dummy).into(),
        Link::new(vrf, LinkKind::Vrf { table: TableId(8) }).into(),
        Address::new(storage, parse("192.0.2.1/32")).into(),
        TableName { table: TableId(7), name: storage }.into(),
        Route::new(TableId(7), parse("192.0.2.0/24"), storage, None).into(),
        Route::new(TableId(8), parse("192.0.2.0/24"), vrf, None).into(),
        Rule::new(TableId(7), parse("192.0.2.0/24")).into(),
    ];
    objects.map(|object| model.plant(object)).into()
}

/// Makes the daemon's passes. Returns whether the configured layout could be set up.
fn restart(model: &mut Model, bgp: BgpSettings, exposures: &Exposures) -> bool {
    model.settings.bgp = bgp;
    let ownership = model.build_ownership();
    let is_blocked = bgp.layout == Layout::Compact && ownership.is_announcement_table_taken();
    let (old, new) = (Layouts::One(bgp.layout.other()), Layouts::One(bgp.layout));
    let stages = match ownership.holds(bgp.layout.other()) {
        true if is_blocked => vec![old],
        true => vec![old, Layouts::Both, new],
        false => vec![new],
    };
    for layouts in stages {
        model.layouts = layouts;
        model.converge(exposures);
    }
    !is_blocked
}

/// Outside a VRF, the node itself would answer for a guest's address.
fn check_no_address_is_local(model: &Model) {
    for object in model.observed.iter() {
        if let Object::Address(Address { link, .. }) = object
            && link.as_str().contains("nic")
        {
            assert!(model.observed.link(*link).unwrap().master.is_some(), "{object} is local");
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_object_is_orphaned_and_no_foreign_one_is_touched(starts in vec((generate_options(), choices()), 2..5)) {
        let mut model = Model { check: check_no_address_is_local, ..Model::new() };
        let foreign = plant_foreign_objects(&mut model);
        let bare = without_history(&model);
        for (bgp, cloud) in &starts {
            let exposures = cloud.exposures();
            let is_applied = restart(&mut model, *bgp, &exposures);
            prop_assert_eq!(foreign.iter().find(|it| !model.observed.contains(it)), None);
            prop_assert_eq!(model.converge(&exposures), []);

            let ownership = model.build_ownership();
            let announced = ownership.announced(&model.observed);
            let announced = BTreeSet::from_iter(announced.iter().map(|it| it.prefix));
            prop_assert!(!is_applied || announced == prefixes(&exposures), "{:#?}", model.objects());
            let plan = Plan::whole(Some(&exposures), model.get_context(&ownership));
            let desired = Vec::from_iter(plan.desired().objects());
            let orphan = model.observed.iter().find(|object| {
                !matches!(object, Object::Sysctl(_))
                    && !bare.contains(&object.to_string())
                    && !desired.iter().any(|it| it.key() == object.key() && object.satisfies(it))
            });
            prop_assert_eq!(orphan, None, "{:#?}", model.objects());
        }
    }
}
