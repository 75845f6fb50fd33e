//! What grows with the cloud, and what with the node's own addresses.

use anyhow::Result;

use super::{Column, Series, driver, within};
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Family::V4;
use crate::trial::Measure::*;
use crate::trial::{Implementation, Kernel, Measure, Reach, Step};

const COLD_START: Column = ("Cold start", ColdStart(Reach::Kernel));
const SHARE: Column = ("The agent's share", AgentLatency);
const MEMORY: Column = ("Memory", Memory);
const ANNOUNCE: Column = ("Announce", Announce(V4, Reach::Kernel));
const AT_PEER: Column = ("At the peer", Announce(V4, Reach::Peer));

const MIB: f64 = 1048576.0;

pub fn ports(bench: &Bench, section: &mut Section) -> Result<()> {
    let sizes = bench.size(&[100, 1000][..], &[1000, 10_000, 100_000, 1_000_000]);
    let compared = &sizes[..sizes.len().min(3)];
    let (small, large) = (compared[0], compared[compared.len() - 1]);
    let series = |implementation, schema, sizes: &[usize]| {
        Series::run(format!("{implementation:?}, {}", driver(schema)), sizes, |ports| {
            // A start that takes over a minute is timed once.
            let restarts = if ports > large { 0 } else { bench.size(1, 4) };
            let steps: &[_] = match implementation {
                Implementation::Ours => {
                    &[Step::ColdStarts(restarts), Step::Reactions(bench.size(3, 15))]
                }
                Implementation::Python => &[Step::Reactions(1)],
            };
            bench.run(implementation, Kernel::Host, Cloud::new(schema, ports, 10), steps)
        })
    };
    let all = [
        series(Implementation::Ours, Schema::Northbound, sizes)?,
        series(Implementation::Ours, Schema::Southbound, compared)?,
        series(Implementation::Python, Schema::Northbound, &[small, large])?,
        series(Implementation::Python, Schema::Southbound, &[small, large])?,
    ];
    section.text(format!("10 local VMs; on {}.", bench.kernel(Kernel::Host)?));
    let withdraw = ("Withdraw", Withdraw(V4, Reach::Kernel));
    let cpu = [("The agent's CPU", ColdStartCpu), ("The server's CPU", ColdStartServerCpu)];
    Series::tabulate(section, &all, "Ports", &[COLD_START, cpu[0], cpu[1]]);
    let columns = [MEMORY, ("Peak", PeakMemory), SHARE, ANNOUNCE, withdraw];
    Series::tabulate(section, &all, "Ports", &columns);
    section.chart(Series::chart(&all, "memory", "Ports in the cloud", MEMORY));

    for (ours, python) in all.iter().zip(&all[2..]) {
        let (name, at) = (&ours.name, format!("{} ports", count(large)));
        let (memory, peak) = (ours.at(large).of(Memory)?, ours.at(large).of(PeakMemory)?);
        let factor = Target::AtLeast(Unit::Times, python.at(large).of(Memory)? / memory, 40.0);
        section.target(format!("{name}: the Python agent's memory over ours, {at}"), &[factor]);
        let peak = Target::AtMost(Unit::Bytes, peak, 90.0 * MIB);
        section.target(format!("{name}: peak memory, {at}"), &[peak]);
        let share = within(1.5, AgentLatency, ours.at(large), ours.at(small))?;
        section.target(format!("{name}: share, {at} against {}", count(small)), &[share]);
        tenfold(section, ours, COLD_START)?;
        tenfold(section, ours, MEMORY)?;
    }
    Ok(())
}

pub fn addresses(bench: &Bench, section: &mut Section) -> Result<()> {
    let sizes = bench.size(&[10, 100][..], &[10, 100, 1000, 10_000]);
    let (small, large) = (sizes[0], sizes[sizes.len() - 1]);
    let reactions = Step::Reactions(bench.size(3, 10));
    let repeats = bench.size(1, 4);
    let moves = [Step::GatewayArrives, Step::GatewayLeaves].repeat(repeats);
    let mut all = Vec::new();
    for (tenants, kind) in [(false, "Provider"), (true, "Tenant")] {
        for schema in Schema::BOTH {
            let name = format!("{kind} VMs, {}", driver(schema));
            all.push(Series::run(name, sizes, |size| {
                let (cloud, steps) = match tenants {
                    false => {
                        (Cloud::new(schema, 1000, size), vec![Step::ColdStarts(repeats), reactions])
                    }
                    true => (
                        Cloud { behind_gateway: size, tenants, ..Cloud::new(schema, 1000, 2) },
                        [&moves[..], &[Step::GatewayArrives, Step::MeasureMemory, reactions]]
                            .concat(),
                    ),
                };
                bench.run(Implementation::Ours, Kernel::Host, cloud, &steps)
            })?);
        }
    }
    section.text(format!("1,000 ports elsewhere; on {}.", bench.kernel(Kernel::Host)?));
    let arrival = ("Gateway arrives", Arrival(Reach::Kernel));
    let columns = [COLD_START, arrival, MEMORY, SHARE, ("Its CPU", ReactionCpu), ANNOUNCE, AT_PEER];
    Series::tabulate(section, &all, "Addresses", &columns);
    let title = ("The agent's share when one more port comes up", AgentLatency);
    section.chart(Series::chart(&all, "share", "Addresses on the node", title));

    for series in &all {
        let (quick, steady) = (
            Target::AtMost(Unit::Seconds, series.at(large).of(AgentLatency)?, 0.002),
            within(3.0, AgentLatency, series.at(large), series.at(small))?,
        );
        let what = format!("{}: share at {}, and against {small}", series.name, count(large));
        section.target(what, &[quick, steady]);
        let has_gateway = series.at(large).get(arrival.1).is_some();
        tenfold(section, series, if has_gateway { arrival } else { COLD_START })?;
        tenfold(section, series, MEMORY)?;
    }
    Ok(())
}

/// That no step to ten times the size costs more than twelve times as much.
fn tenfold(section: &mut Section, series: &Series, (title, measure): Column) -> Result<()> {
    let what = format!("{}: {}, worst tenfold step", series.name, title.to_lowercase());
    section.target(what, &[Target::AtMost(Unit::Times, steepest(series, measure)?, 12.0)]);
    Ok(())
}

fn steepest(series: &Series, measure: Measure) -> Result<f64> {
    series.points.array_windows().try_fold(0.0, |worst: f64, [(_, small), (_, large)]| {
        Ok(worst.max(large.of(measure)? / small.of(measure)?))
    })
}
