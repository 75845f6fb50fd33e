//! The `ovn` method: a gateway's addresses arrive, beside the floor.

use anyhow::Result;

use super::cell;
use crate::cloud::{Cloud, Providers, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Measure::{Arrival, FloorArrival};
use crate::trial::{Implementation, Kernel, Reach, Step};

pub fn arrival(bench: &Bench, section: &mut Section) -> Result<()> {
    let (behind_gateway, rounds) = bench.size((10, 1), (1000, 5));
    let providers = Providers::BehindLocalOvn;
    let cloud = Cloud { behind_gateway, providers, ..Cloud::new(Schema::Northbound, 100, 2) };
    let steps = [Step::GatewayBesideFloor(rounds)];
    let figures = bench.run(Implementation::Ours, Kernel::Host, cloud, &steps)?;
    let (size, kernel) = (count(behind_gateway), bench.kernel(Kernel::Host)?);
    section.text(format!("A gateway with {size} floating IPs; on {kernel}."));
    let columns = super::failover::COLUMNS;
    let row = columns.map(|(_, measure)| cell(&figures, measure));
    section.table(&columns.map(|(title, _)| title), &[row.into()]);
    let ratio = figures.of(Arrival(Reach::Kernel))? / figures.of(FloorArrival(Reach::Kernel))?;
    section.target("Arrival against the floor", &[Target::AtMost(Unit::Times, ratio, 2.0)]);
    Ok(())
}
