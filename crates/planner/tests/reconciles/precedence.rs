//! The precedence of announcements, through takeovers, demotions and restarts.

use model::exposure::{Claim, Exposures};
use planner::{
    Plan,
    object::{Change, Precedence},
    precedence::PrecedencePolicy,
    routing::Preference,
};
use proptest::{collection::vec, prelude::*};

use crate::{
    clouds::choices,
    model::Model,
    properties::{config, layouts},
};

const START_TIME: u64 = 1_800_000_000;

fn converge(
    model: &mut Model,
    policy: &mut PrecedencePolicy,
    before: Option<&Exposures>,
    after: &Exposures,
) {
    policy.record_exposures(before.cloned().map(Into::into).as_ref(), after);
    let (ownership, frozen) = (model.build_ownership(), model.clone());
    let context = frozen.get_context(&ownership);
    let plan = Plan::whole(Some(after), context);
    let mut diff = plan.diff(&ownership, &model.observed);
    while let Some(mut batch) = diff.next_batch(&model.observed) {
        policy.apply_to_batch(&mut batch, Some(after), context);
        batch.iter().for_each(|it| model.observed.record(it));
    }
}

fn list_rewrites(
    model: &Model,
    policy: &mut PrecedencePolicy,
    exposures: &Exposures,
) -> Vec<Change> {
    policy.list_rewrites(Some(exposures), model.get_context(&model.build_ownership()))
}

fn has_only(model: &Model, expected: Precedence) -> bool {
    let ownership = model.build_ownership();
    let mut announcing = model.observed.iter().filter(|it| ownership.announcement(it).is_some());
    announcing.all(|it| it.get_precedence() == Some(expected))
}

fn preferences() -> impl Strategy<Value = Preference> {
    proptest::sample::select(&[Preference::Normal, Preference::Stale, Preference::Failing])
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_later_takeover_has_a_lower_metric_and_each_decodes_to_its_age(time in 0_u64..1 << 33, age in 1_u64..100_000) {
        let [earlier, later] = [time, time + age].map(Precedence::new_takeover);
        let [earlier_metric, later_metric] = [earlier, later].map(|it| it.get_metric().unwrap());
        prop_assert_eq!(Precedence::from_metric(earlier_metric).get_age(time + age), Some(age));
        prop_assert!(earlier_metric < 1 << 24);
        let has_wrapped = (time + age) % 8_000_000 < age;
        prop_assert_eq!(later_metric < earlier_metric, !has_wrapped);
    }

    #[test]
    fn precedences_follow_the_policy_and_leave_the_plan_converged(
        layouts in layouts(), cloud in choices(), steps in vec((preferences(), 0_u64..200, any::<bool>()), 1..6),
    ) {
        let (mut model, exposures) = (Model::in_layouts(layouts), cloud.exposures());
        let mut policy = PrecedencePolicy::default();
        policy.now = START_TIME;
        converge(&mut model, &mut policy, Some(&Exposures::default()), &exposures);
        let mut expected = Precedence::new_takeover(START_TIME);
        for (preference, seconds, restarts) in steps {
            prop_assert!(has_only(&model, expected));
            let now = policy.now;
            if restarts {
                policy = PrecedencePolicy::default();
                policy.now = now;
                prop_assert_eq!(list_rewrites(&model, &mut policy, &exposures), []);
            }
            (policy.preference, policy.now) = (Some(preference), now + seconds);
            let objects = model.objects();
            list_rewrites(&model, &mut policy, &exposures).iter().for_each(|it| model.observed.record(it));
            prop_assert_eq!(model.objects(), objects);
            prop_assert_eq!(model.clone().converge(&exposures), []);
            expected = match preference {
                Preference::Failing => Precedence::Demoted,
                _ if expected.get_age(policy.now).is_some_and(|age| age < 300) => expected,
                Preference::Stale => Precedence::Demoted,
                Preference::Normal => Precedence::Normal,
            };
        }
        prop_assert!(has_only(&model, expected));
    }

    #[test]
    fn an_interrupted_rewrite_leaves_nothing_behind(layouts in layouts(), cloud in choices(), count in 0_usize..12) {
        let (mut model, exposures) = (Model::in_layouts(layouts), cloud.exposures());
        model.converge(&exposures);
        let (objects, mut policy) = (model.objects(), PrecedencePolicy::default());
        policy.preference = Some(Preference::Stale);
        list_rewrites(&model, &mut policy, &exposures).iter().take(count).for_each(|it| model.observed.record(it));
        model.converge(&exposures);
        prop_assert_eq!(model.objects(), objects);
    }

    #[test]
    fn only_a_gateway_that_had_another_chassis_is_a_takeover(layouts in layouts(), cloud in choices(), was_unbound: bool) {
        let (mut model, mut exposures) = (Model::in_layouts(layouts), cloud.exposures());
        exposures.addresses.iter_mut().for_each(|it| it.claim = Claim::Gateway("gateway".into()));
        exposures.gateways.insert("gateway".into(), true);
        let before = Exposures { gateways: was_unbound.then(|| ("gateway".into(), false)).into_iter().collect(), ..Exposures::default() };
        converge(&mut model, &mut PrecedencePolicy::default(), Some(&before), &exposures);
        let expected = if was_unbound { Precedence::Normal } else { Precedence::new_takeover(0) };
        prop_assert!(has_only(&model, expected));
    }
}
