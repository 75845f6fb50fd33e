//! A gateway with many floating IPs arrives, beside the floor.

use anyhow::Result;

use super::{Column, Series, driver};
use crate::chart::Chart;
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Measure::{Arrival, Departure, FloorArrival, Reconfigured};
use crate::trial::{Implementation, Kernel, Reach, Step};

pub const COLUMNS: [Column; 5] = [
    ("Arrives", Arrival(Reach::Kernel)),
    ("Floor", FloorArrival(Reach::Kernel)),
    ("At the peer", Arrival(Reach::Peer)),
    ("Floor at the peer", FloorArrival(Reach::Peer)),
    ("Leaves", Departure(Reach::Kernel)),
];

pub fn gateway(bench: &Bench, section: &mut Section) -> Result<()> {
    let sizes = bench.size(&[10, 100][..], &[100, 1000, 10_000]);
    let largest = &sizes[sizes.len() - 1..];
    let series = |layout, kernel, schema, sizes: &[usize], steps: &[Step]| {
        Series::run(format!("{layout}, {}", driver(schema)), sizes, |behind_gateway| {
            let cloud = Cloud { behind_gateway, ..Cloud::new(schema, 100, 2) };
            bench.run(Implementation::Ours, kernel, cloud, steps)
        })
    };
    let (rounds, once) = (Step::GatewayBesideFloor(bench.size(1, 5)), Step::GatewayBesideFloor(1));
    // In a guest, FRR and Open vSwitch take many minutes over 10,000 rules and addresses.
    let alone = [Step::KernelAlone, once];
    let all = [
        series("Compact", Kernel::Host, Schema::Northbound, sizes, &[rounds])?,
        series("Compact", Kernel::Host, Schema::Southbound, largest, &[rounds])?,
        series("Classic", Kernel::Full, Schema::Northbound, &[bench.size(10, 500)], &[once])?,
        series("Classic, kernel alone", Kernel::Full, Schema::Northbound, largest, &alone)?,
    ];
    let (host, full) = (bench.kernel(Kernel::Host)?, bench.kernel(Kernel::Full)?);
    section.text(format!("Compact on {host}, and classic on {full}."));
    Series::tabulate(section, &all, "Floating IPs", &COLUMNS);
    let line = |(title, measure): &(&str, _)| (title.to_string(), all[0].line(*measure).1);
    section.chart(Chart {
        name: "failover",
        title: "A gateway arrives, in the compact layout",
        x_title: "Floating IPs",
        unit: Unit::Seconds,
        lines: COLUMNS[..4].iter().map(line).collect(),
    });

    let kernel = all.iter().map(|series| (series, Reach::Kernel, "", 2.0));
    let peer = all[..2].iter().map(|series| (series, Reach::Peer, " at the peer", 1.5));
    for (series, reach, place, bound) in kernel.chain(peer) {
        let (size, figures) = &series.points[series.points.len() - 1];
        let ratio = figures.of(Arrival(reach))? / figures.of(FloorArrival(reach))?;
        let what = format!("{}: {} against the floor{place}", series.name, count(*size));
        section.target(what, &[Target::AtMost(Unit::Times, ratio, bound)]);
    }
    Ok(())
}

pub fn frr_restart(bench: &Bench, section: &mut Section) -> Result<()> {
    let (local, rounds) = bench.size((10, 2), (200, 7));
    let cloud = Cloud::new(Schema::Northbound, 1000, local);
    let figures =
        bench.run(Implementation::Ours, Kernel::Host, cloud, &[Step::FrrRestarts(rounds)])?;
    section.text(format!("{local} local VMs; on {}.", bench.kernel(Kernel::Host)?));
    let target = Target::AtMost(Unit::of(Reconfigured), figures.of(Reconfigured)?, 1.0);
    section.target("FRR has the agent's lines again", &[target]);
    Ok(())
}
