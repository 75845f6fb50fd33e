//! The packets that failures and maintenance lose, beside OVN's own loss and the Python agent's.

use anyhow::{Context, Result};

use super::driver;
use crate::chart::BarChart;
use crate::cloud::Schema;
use crate::launch::Bench;
use crate::loss::Circumstance::*;
use crate::loss::{Event, Loss, LossTrial};
use crate::report::{Section, Target, Unit};
use crate::trial::{Implementation, Kernel};

#[derive(Clone, Copy)]
enum Limit {
    /// For the worst run.
    NoLoss,
    /// For the median, in seconds.
    Absolute(f64),
    AboveOvn(f64),
}

const EVENTS: [(&str, Event, Limit); 14] = [
    ("FRR reload", Event::Reload, Limit::NoLoss),
    ("bgpd restarts gracefully", Event::GracefulRestart, Limit::NoLoss),
    ("FRR reload, lines not in the file", Event::BareReload, Limit::Absolute(1.0)),
    ("Agent restart", Event::AgentRestart, Limit::NoLoss),
    ("Gateway moves, 1 floating IP", Event::GatewayMove(1), Limit::Absolute(0.2)),
    ("Gateway moves, 1,000 floating IPs", Event::GatewayMove(1000), Limit::Absolute(0.2)),
    ("Gateway crash, link up", Event::GatewayCrash(LinkUp), Limit::Absolute(0.6)),
    ("Gateway crash, link down", Event::GatewayCrash(LinkDown), Limit::Absolute(0.6)),
    ("Gateway crash, ovn-northd stopped", Event::GatewayCrash(NorthdStopped), Limit::AboveOvn(0.2)),
    (
        "Gateway crash, databases stopped",
        Event::GatewayCrash(DatabasesStopped),
        Limit::AboveOvn(0.2),
    ),
    ("Live migration", Event::Migration, Limit::AboveOvn(0.15)),
    ("Aborted migration", Event::AbortedMigration, Limit::NoLoss),
    ("VIP failover", Event::VipFailover, Limit::AboveOvn(0.15)),
    ("Floating IP moves", Event::FloatingIpMove, Limit::AboveOvn(0.15)),
];

/// The median and the worst. Flows that stayed dead count as infinite.
fn summarize(losses: impl Iterator<Item = Option<f64>>) -> Option<[f64; 2]> {
    let mut losses = Vec::from_iter(losses.map(|it| it.unwrap_or(f64::INFINITY)));
    losses.sort_by(f64::total_cmp);
    Some([*losses.get(losses.len() / 2)?, *losses.last()?])
}

fn format_cell(summary: Option<[f64; 2]>) -> String {
    let format =
        |it: f64| if it.is_finite() { format!("{:.0}", it * 1000.0) } else { "dead".to_owned() };
    summary.map_or("never reached".to_owned(), |it| it.map(format).join(" / "))
}

pub fn measure_events(bench: &Bench, section: &mut Section) -> Result<()> {
    let (mut rows, mut bars) = (Vec::new(), Vec::new());
    let summarize_fabric = |runs: &[Loss]| summarize(runs.iter().map(|it| it.from_fabric));
    for (title, event, limit) in EVENTS {
        let run = |implementation, run_count| {
            let trial = |schema| LossTrial { implementation, schema, event, run_count };
            // The labs mostly wait, so the two drivers run side by side.
            lab::in_parallel(
                [Schema::Northbound, Schema::Southbound]
                    .map(trial)
                    .map(|it| bench.prepare_loss_trial(it)),
                |run| run?(),
            )
        };
        let ours = run(Implementation::Ours, bench.size(2, 10))?;
        // Without a VRF, FRR has none of the Python agent's own lines to lose.
        let python = match event {
            Event::Reload | Event::GracefulRestart | Event::BareReload => None,
            _ => Some(run(Implementation::Python, bench.size(1, 3))?),
        };
        let own = summarize(ours.iter().flatten().map(|it| it.inside_ovn)).context("no run")?;
        let mut row = vec![title.to_owned()];
        let mut medians = Vec::new();
        for (schema, runs) in [Schema::Northbound, Schema::Southbound].into_iter().zip(&ours) {
            let summary @ [median, worst] = summarize_fabric(runs).context("no run")?;
            let (figure, bound) = match limit {
                Limit::NoLoss => (worst, 0.0),
                Limit::Absolute(bound) => (median, bound),
                Limit::AboveOvn(margin) => (median, own[0] + margin),
            };
            section.target(
                format!("{title}, {}", driver(schema)),
                &[Target::AtMost(Unit::Seconds, figure, bound)],
            );
            row.push(format_cell(Some(summary)));
            medians.push(median);
        }
        row.push(format_cell(Some(own)));
        row.extend([0, 1].map(|index| {
            python.as_ref().map(|it| format_cell(summarize_fabric(&it[index]))).unwrap_or_default()
        }));
        eprintln!("bench: {}", row.join(" | "));
        rows.push(row);
        bars.push((title, [medians[0], medians[1], own[0]]));
    }
    section.text(format!(
        "Milliseconds of traffic lost, as median / worst; on {}.",
        bench.kernel(Kernel::Host)?
    ));
    section
        .table(&["Event", "Ours, NB", "Ours, SB", "OVN's own", "Python, NB", "Python, SB"], &rows);
    section.bar_chart(BarChart {
        name: "loss",
        title: "Traffic lost, median",
        series: ["Ours, NB", "Ours, SB", "OVN's own"],
        bars,
    });
    Ok(())
}
