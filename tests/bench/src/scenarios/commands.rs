//! How long `plan`, `check` and `cleanup` take, on a full node and in a large cloud.

use anyhow::Result;

use super::Series;
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Measure::*;
use crate::trial::{Implementation, Kernel, Reach, Step};

pub fn one_shot(bench: &Bench, section: &mut Section) -> Result<()> {
    let sizes = bench.size([(100, 100), (1000, 10)], [(1000, 10_000), (100_000, 200)]);
    let series = sizes.map(|(ports, local)| {
        Series::run(format!("{} ports", count(ports)), &[local], |local| {
            let cloud = Cloud::new(Schema::Northbound, ports, local);
            bench.run(Implementation::Ours, Kernel::Host, cloud, &[Step::Commands(5)])
        })
    });
    section.text(format!("NB, on {}.", bench.kernel(Kernel::Host)?));
    let columns = [
        ("Cold start", ColdStart(Reach::Kernel)),
        ("`plan`, converged", EmptyPlan),
        ("`plan`, bare node", FullPlan),
        ("`check`", Check),
        ("`cleanup`", Cleanup),
        ("`plan --backup`", OfflinePlan),
        ("`audit --backup`", Audit),
        ("The backup", BackupBytes),
    ];
    let series = series.into_iter().collect::<Result<Vec<_>>>()?;
    Series::tabulate(section, &series, "Local addresses", &columns);
    let (ports, local) = sizes[1];
    let audit = Target::AtMost(Unit::Seconds, series[1].at(local).of(Audit)?, 5.0);
    section.target(format!("`audit` of {} ports, with 40 on each chassis", count(ports)), &[audit]);
    Ok(())
}
