//! The `vrf` method with many provider networks, each with one local VM.

use anyhow::Result;

use super::Series;
use crate::cloud::{Cloud, Providers, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit};
use crate::trial::Family::V4;
use crate::trial::Measure::{AgentLatency, Announce, ColdStart, Memory, Unfinished};
use crate::trial::{CUT_OFF, Implementation, Kernel, Reach, Step};

pub fn one_vni(bench: &Bench, section: &mut Section) -> Result<()> {
    set_up(bench, section, Providers::OneVni, bench.size([2, 10], [15, 150]))
}

pub fn many_vnis(bench: &Bench, section: &mut Section) -> Result<()> {
    set_up(bench, section, Providers::VniEach, bench.size([2, 10], [15, 200]))
}

fn set_up(
    bench: &Bench,
    section: &mut Section,
    providers: Providers,
    sizes @ [_, compared]: [usize; 2],
) -> Result<()> {
    let series = |implementation, sizes: &[usize], steps: &[Step]| {
        Series::run(format!("{implementation:?}"), sizes, |networks| {
            let cloud = Cloud { providers, ..Cloud::new(Schema::Northbound, 100, networks) };
            bench.run(implementation, Kernel::Full, cloud, steps)
        })
    };
    // The Python agent takes up to an hour, so it gets one trial and no further step.
    let all = [
        series(Implementation::Ours, &sizes, &[Step::Reactions(10)])?,
        series(Implementation::Python, &[compared], &[])?,
    ];
    section.text(format!("On {}.", bench.kernel(Kernel::Full)?));
    let columns = [
        ("Set-up", ColdStart(Reach::Kernel)),
        ("At the peer", ColdStart(Reach::Peer)),
        ("Memory", Memory),
        ("One more port", Announce(V4, Reach::Kernel)),
        ("The agent's share", AgentLatency),
    ];
    Series::tabulate(section, &all, "Networks", &columns);
    let [ours, python] = all.each_ref().map(|series| series.at(compared));
    let cut_off = python.get(Unfinished).map(|unfinished| {
        let cut_off = CUT_OFF.as_secs_f64();
        section.text(format!(
            "After {} the Python agent still lacked {unfinished} of the {compared} addresses. It \
             was stopped, and the factors are lower bounds that take this for its time.",
            Unit::Seconds.show(cut_off),
        ));
        cut_off
    });
    for (title, measure) in &columns[..2] {
        let factor = cut_off.map_or_else(|| python.of(*measure), Ok)? / ours.of(*measure)?;
        let what = format!("{title}, {compared} networks: the Python agent over ours");
        section.target(what, &[Target::AtLeast(Unit::Times, factor, 25.0)]);
    }
    Ok(())
}
