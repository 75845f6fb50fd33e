//! The questions that the benchmark asks, and the targets that their answers should meet.

mod commands;
mod database;
mod evpn;
mod failover;
mod growth;
mod local_ovn;
mod loss;
mod node;
mod python;
pub mod smoke;

use anyhow::Result;

use crate::chart::Chart;
use crate::cloud::Schema;
use crate::launch::Bench;
use crate::report::{Section, Target, Unit, count};
use crate::trial::{Figures, Measure};

type Scenario = fn(&Bench, &mut Section) -> Result<()>;

pub const SCENARIOS: [(&str, Scenario); 16] = [
    ("loss", loss::measure_events),
    ("python", python::on_host),
    ("classic", python::in_classic_layout),
    ("tenants", python::with_tenants),
    ("ports", growth::ports),
    ("addresses", growth::addresses),
    ("failover", failover::gateway),
    ("restart", failover::frr_restart),
    ("packets", node::packets),
    ("idle", node::idle),
    ("answers", node::answers),
    ("commands", commands::one_shot),
    ("database", database::load),
    ("vlans", evpn::one_vni),
    ("vnis", evpn::many_vnis),
    ("ovn", local_ovn::arrival),
];

/// A measure, and what a table calls it.
type Column = (&'static str, Measure);

fn driver(schema: Schema) -> &'static str {
    match schema {
        Schema::Northbound => "NB",
        Schema::Southbound => "SB",
    }
}

/// Empty if it was not measured.
fn cell(figures: &Figures, measure: Measure) -> String {
    figures.get(measure).map(|value| Unit::of(measure).show(value)).unwrap_or_default()
}

/// That `measure` in one trial is at most so many times that in another.
fn within(bound: f64, measure: Measure, one: &Figures, other: &Figures) -> Result<Target> {
    Ok(Target::AtMost(Unit::Times, one.of(measure)? / other.of(measure)?, bound))
}

/// The same trial at growing sizes.
struct Series {
    name: String,
    points: Vec<(usize, Figures)>,
}

impl Series {
    fn run(
        name: String,
        sizes: &[usize],
        trial: impl Fn(usize) -> Result<Figures>,
    ) -> Result<Self> {
        let points = sizes.iter().map(|&size| Ok((size, trial(size)?)));
        Ok(Self { name, points: points.collect::<Result<_>>()? })
    }

    /// The trial of this size, or else the largest.
    fn at(&self, size: usize) -> &Figures {
        let found = self.points.iter().find(|(other, _)| *other == size);
        &found.unwrap_or(&self.points[self.points.len() - 1]).1
    }

    fn line(&self, measure: Measure) -> (String, Vec<(f64, f64)>) {
        let point =
            |(size, figures): &(usize, Figures)| Some((*size as f64, figures.get(measure)?));
        (self.name.clone(), self.points.iter().filter_map(point).collect())
    }

    /// A row for each trial.
    fn tabulate(section: &mut Section, all: &[Self], size_title: &str, columns: &[Column]) {
        let head = ["", size_title].into_iter().chain(columns.iter().map(|(title, _)| *title));
        let rows = all.iter().flat_map(|series| {
            series.points.iter().map(|(size, figures)| {
                let cells = columns.iter().map(|(_, measure)| cell(figures, *measure));
                [series.name.clone(), count(*size)].into_iter().chain(cells).collect()
            })
        });
        section.table(&Vec::from_iter(head), &Vec::from_iter(rows));
    }

    fn chart(all: &[Self], name: &'static str, x_title: &'static str, column: Column) -> Chart {
        let (title, measure) = column;
        let lines = all.iter().map(|series| series.line(measure)).collect();
        Chart { name, title, x_title, unit: Unit::of(measure), lines }
    }
}
