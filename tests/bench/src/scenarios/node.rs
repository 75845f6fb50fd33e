//! What a node pays while nothing changes: per packet, per question, and at rest.

use anyhow::Result;

use super::{Series, cell, driver, within};
use crate::chart::Chart;
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Measure::*;
use crate::trial::{Implementation, Kernel, Query, Step};

/// Adding rules takes the kernel a time that grows with the square of their number.
const MOST_RULES: usize = 10_000;
const DEFAULT_RECONCILE_INTERVAL: f64 = 300.0;

pub fn packets(bench: &Bench, section: &mut Section) -> Result<()> {
    let sizes = bench.size(&[10, 1000][..], &[10, 1000, 10_000, 50_000]);
    let (small, large) = (sizes[0], sizes[sizes.len() - 1]);
    let series = [Series::run("IPv4".into(), sizes, |size| {
        let with_rules = (size <= MOST_RULES).then_some(Step::PacketsWithRules(2000));
        let steps = Vec::from_iter([Step::Packets(25_000)].into_iter().chain(with_rules));
        // As many again are IPv6.
        bench.run(
            Implementation::Ours,
            Kernel::Host,
            Cloud::new(Schema::Northbound, 100, 2 * size),
            &steps,
        )
    })?];
    section.text(format!("On {}.", bench.kernel(Kernel::Host)?));
    let columns = [
        ("Compact", Packet),
        ("Compact, scattered", ScatteredPacket),
        ("Classic", PacketWithRules),
    ];
    Series::tabulate(section, &series, "Addresses", &columns);
    section.chart(Chart {
        name: "packets",
        title: "Sending and forwarding one packet",
        x_title: "Addresses on the node",
        unit: Unit::Seconds,
        lines: columns.map(|(title, measure)| (title.into(), series[0].line(measure).1)).into(),
    });
    let target = within(1.2, Packet, series[0].at(large), series[0].at(small))?;
    section.target(format!("Compact, {} addresses against {small}", count(large)), &[target]);
    Ok(())
}

pub fn answers(bench: &Bench, section: &mut Section) -> Result<()> {
    let (local, rounds) = bench.size((100, 2), (10_000, 7));
    let run = |schema| {
        Series::run(driver(schema).into(), &[local], |size| {
            let cloud = Cloud::new(schema, 1000, size);
            bench.run(Implementation::Ours, Kernel::Host, cloud, &[Step::Queries(rounds)])
        })
    };
    let series = [run(Schema::Northbound)?, run(Schema::Southbound)?];
    section
        .text(format!("A command's time includes its start; on {}.", bench.kernel(Kernel::Host)?));
    Series::tabulate(section, &series, "Addresses", &Query::ALL.map(|it| (it.title(), Query(it))));
    let times = series.iter().flat_map(|it| Query::ALL.map(|asked| it.at(local).get(Query(asked))));
    let slowest = times.flatten().fold(0.0, f64::max);
    section.target("The slowest answer", &[Target::AtMost(Unit::Seconds, slowest, 0.1)]);
    Ok(())
}

pub fn idle(bench: &Bench, section: &mut Section) -> Result<()> {
    let (local, seconds, passes) = bench.size((10, 3, 2), (200, 30, 5));
    let cloud = Cloud::new(Schema::Northbound, 1000, local);
    let steps = [Step::Idle(seconds), Step::PeriodicPasses(passes)];
    let figures = bench.run(Implementation::Ours, Kernel::Host, cloud, &steps)?;
    section
        .text(format!("{local} local VMs, for {seconds} s; on {}.", bench.kernel(Kernel::Host)?));
    let columns = [
        ("CPU between passes", IdleCpu),
        ("Wake-ups a second", IdleWakeUps),
        ("CPU of a periodic pass", PeriodicCpu),
        ("Processes of a periodic pass", PeriodicProcesses),
    ];
    let row = columns.map(|(_, measure)| cell(&figures, measure));
    section.table(&columns.map(|(title, _)| title), &[row.into()]);
    let started = figures.of(IdleProcesses)? * seconds as f64;
    section
        .target("Processes started between passes", &[Target::AtMost(Unit::Count, started, 0.0)]);
    let cpu = figures.of(IdleCpu)? + figures.of(PeriodicCpu)? / DEFAULT_RECONCILE_INTERVAL;
    section.target(
        "Share of a core, with a pass every 300 s",
        &[Target::AtMost(Unit::Fraction, cpu, 0.001)],
    );
    Ok(())
}
