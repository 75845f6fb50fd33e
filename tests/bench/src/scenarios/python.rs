//! Ours and the Python agent, put through the same steps on the same database.

use anyhow::Result;

use super::{Column, cell, driver};
use crate::cloud::{Cloud, Schema};
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::Family::{V4, V6};
use crate::trial::Measure::*;
use crate::trial::{Figures, Implementation, Kernel, Measure, Reach, Step};

const MEASURES: [Column; 16] = [
    ("Cold start", ColdStart(Reach::Kernel)),
    ("Cold start, at the peer", ColdStart(Reach::Peer)),
    ("Memory", Memory),
    ("Announce IPv4", Announce(V4, Reach::Kernel)),
    ("Announce IPv4, at the peer", Announce(V4, Reach::Peer)),
    ("Announce IPv6", Announce(V6, Reach::Kernel)),
    ("Announce IPv6, at the peer", Announce(V6, Reach::Peer)),
    ("Withdraw IPv4", Withdraw(V4, Reach::Kernel)),
    ("Withdraw IPv4, at the peer", Withdraw(V4, Reach::Peer)),
    ("Withdraw IPv6", Withdraw(V6, Reach::Kernel)),
    ("Withdraw IPv6, at the peer", Withdraw(V6, Reach::Peer)),
    ("CPU per foreign update", ForeignUpdateCpu),
    ("Gateway arrives", Arrival(Reach::Kernel)),
    ("Gateway arrives, at the peer", Arrival(Reach::Peer)),
    ("Gateway leaves", Departure(Reach::Kernel)),
    ("Gateway leaves, at the peer", Departure(Reach::Peer)),
];

/// How many times better than the Python agent's Northbound driver ours should be.
const FACTORS: [(Measure, f64); 7] = [
    (ColdStart(Reach::Kernel), 25.0),
    (Memory, 25.0),
    (Announce(V4, Reach::Kernel), 30.0),
    (Withdraw(V4, Reach::Kernel), 40.0),
    (ForeignUpdateCpu, 5.0),
    (Arrival(Reach::Kernel), 500.0),
    (Departure(Reach::Kernel), 50.0),
];

struct Pair {
    schema: Schema,
    ours: Figures,
    python: Figures,
}

impl Pair {
    fn run(bench: &Bench, kernel: Kernel, cloud: Cloud, steps: &[Step]) -> Result<Self> {
        // The Python agent's Southbound driver never ends this one: it fails on a neighbour entry.
        let ends = |step: &&Step| {
            cloud.schema == Schema::Northbound || !matches!(step, Step::GatewayLeaves)
        };
        let its_steps = Vec::from_iter(steps.iter().filter(ends).copied());
        Ok(Self {
            schema: cloud.schema,
            ours: bench.run(Implementation::Ours, kernel, cloud, steps)?,
            python: bench.run(Implementation::Python, kernel, cloud, &its_steps)?,
        })
    }

    fn factor(&self, measure: Measure) -> Result<f64> {
        Ok(self.python.of(measure)? / self.ours.of(measure)?)
    }

    /// A row for each measure that ours has.
    fn tabulate(section: &mut Section, pairs: &[Self]) {
        let titles = |pair: &Self| {
            let driver = driver(pair.schema);
            [format!("Ours, {driver}"), format!("Python, {driver}"), "Factor".to_owned()]
        };
        let row = |(title, measure): Column| {
            let mut row = vec![title.to_owned()];
            for pair in pairs {
                pair.ours.get(measure)?;
                let factor =
                    pair.factor(measure).map(|it| Unit::Times.show(it)).unwrap_or_default();
                row.extend([cell(&pair.ours, measure), cell(&pair.python, measure), factor]);
            }
            Some(row)
        };
        let head = Vec::from_iter([String::new()].into_iter().chain(pairs.iter().flat_map(titles)));
        section.table(&head, &Vec::from_iter(MEASURES.into_iter().filter_map(row)));
    }
}

fn compare(
    bench: &Bench,
    section: &mut Section,
    kernel: Kernel,
    clouds: &[Cloud],
    steps: &[Step],
) -> Result<Vec<Pair>> {
    let Cloud { ports, local, behind_gateway, tenants, .. } = clouds[0];
    section.text(format!(
        "{} ports elsewhere, {local} local VMs, and a gateway with {behind_gateway} {}; on {}.",
        count(ports),
        if tenants { "tenant addresses" } else { "floating IPs" },
        bench.kernel(kernel)?
    ));
    let pairs = clouds.iter().map(|cloud| Pair::run(bench, kernel, *cloud, steps));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    Pair::tabulate(section, &pairs);
    Ok(pairs)
}

fn every_step(rounds: usize) -> [Step; 4] {
    [Step::Reactions(rounds), Step::ForeignUpdates(500), Step::GatewayArrives, Step::GatewayLeaves]
}

pub fn on_host(bench: &Bench, section: &mut Section) -> Result<()> {
    let (ports, local, behind_gateway) = bench.size((1000, 10, 10), (10_000, 200, 500));
    let clouds =
        Schema::BOTH.map(|schema| Cloud { behind_gateway, ..Cloud::new(schema, ports, local) });
    let pairs = compare(bench, section, Kernel::Host, &clouds, &every_step(bench.size(2, 7)))?;
    for (title, measure) in MEASURES {
        if let Some((_, bound)) = FACTORS.iter().find(|(other, _)| *other == measure) {
            let target = Target::AtLeast(Unit::Times, pairs[0].factor(measure)?, *bound);
            section.target(format!("{title}, NB"), &[target]);
        }
    }
    Ok(())
}

pub fn in_classic_layout(bench: &Bench, section: &mut Section) -> Result<()> {
    let (local, behind_gateway) = bench.size((4, 4), (50, 50));
    let cloud = Cloud { behind_gateway, ..Cloud::new(Schema::Northbound, 1000, local) };
    compare(bench, section, Kernel::Full, &[cloud], &every_step(bench.size(1, 3)))?;
    Ok(())
}

pub fn with_tenants(bench: &Bench, section: &mut Section) -> Result<()> {
    let (ports, behind_gateway) = bench.size((1000, 10), (1000, 200));
    let clouds = Schema::BOTH.map(|schema| Cloud {
        behind_gateway,
        tenants: true,
        ..Cloud::new(schema, ports, 10)
    });
    let steps = [Step::GatewayArrives, Step::Reactions(bench.size(2, 5)), Step::GatewayLeaves];
    compare(bench, section, Kernel::Host, &clouds, &steps)?;
    Ok(())
}
