//! Tiny trials that take every step once. They show that the benchmark works, and nothing of speed.

use anyhow::Result;

use super::Series;
use crate::cloud::{Cloud, Providers, Schema};
use crate::launch::Bench;
use crate::report::Section;
use crate::trial::Step::*;
use crate::trial::{Implementation, Kernel, Measure, Reach};

pub fn every_step(bench: &Bench, section: &mut Section) -> Result<()> {
    let cloud = Cloud { behind_gateway: 2, ..Cloud::new(Schema::Northbound, 100, 2) };
    let of_tenants = Cloud { schema: Schema::Southbound, tenants: true, ..cloud };
    let (evpn, ovn) = (Providers::VniEach, Providers::BehindLocalOvn);
    let at_rest = [Queries(1), Idle(1), PeriodicPasses(1), Packets(100), PacketsWithRules(100)];
    let trials = [
        (Kernel::Host, cloud, &[Reactions(1), ForeignUpdates(2), GatewayBesideFloor(1)][..]),
        (
            Kernel::Host,
            of_tenants,
            &[GatewayArrives, MeasureMemory, Reactions(1), KernelAlone, GatewayLeaves],
        ),
        (Kernel::Host, cloud, &[&[Snapshot, Followers(1)], &at_rest[..]].concat()),
        (Kernel::Host, cloud, &[ColdStarts(1), FrrRestarts(1), Commands(1)]),
        (Kernel::Host, Cloud { providers: ovn, ..cloud }, &[GatewayBesideFloor(1)]),
        (Kernel::Full, Cloud { providers: evpn, ..cloud }, &[Reactions(1)]),
    ];
    let (implementation, event) = (Implementation::Ours, crate::loss::Event::GatewayMove(2));
    let trial =
        crate::loss::LossTrial { implementation, schema: cloud.schema, event, run_count: 1 };
    let losses = bench.prepare_loss_trial(trial)?()?;
    anyhow::ensure!(losses[0].from_fabric.is_some(), "the traffic did not recover: {losses:?}");
    let series = [Series::run("Ours".into(), &Vec::from_iter(1..=trials.len()), |number| {
        let (kernel, cloud, steps) = trials[number - 1];
        bench.run(Implementation::Ours, kernel, cloud, steps)
    })?];
    let column = ("Cold start", Measure::ColdStart(Reach::Kernel));
    Series::tabulate(section, &series, "Trial", &[column]);
    section.chart(Series::chart(&series, "smoke", "Trial", column));
    Ok(())
}
