//! Figures as text: tables, targets with their result, and their place in the page.

use std::fmt::Write;

use anyhow::{Context, Result};

use crate::chart::{BarChart, Chart};
use crate::trial::Measure;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    Times,
    Fraction,
    Count,
}

impl Unit {
    pub fn of(measure: Measure) -> Self {
        use Measure::*;
        match measure {
            Memory | PeakMemory | BackupBytes | SnapshotBytes | UpdateBytes => Self::Bytes,
            IdleCpu => Self::Fraction,
            Unfinished | IdleWakeUps | IdleProcesses | PeriodicProcesses => Self::Count,
            _ => Self::Seconds,
        }
    }

    pub fn show(self, value: f64) -> String {
        const KIB: f64 = 1024.0;
        let scales: &[_] = match self {
            Self::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")],
            Self::Bytes => {
                &[(KIB * KIB * KIB, " GiB"), (KIB * KIB, " MiB"), (KIB, " KiB"), (1.0, " B")]
            }
            Self::Times => &[(1.0, "×")],
            Self::Fraction => &[(0.01, "%")],
            Self::Count => &[(1.0, "")],
        };
        let fitting = scales.iter().find(|(scale, _)| value >= *scale);
        let (scale, suffix) = fitting.unwrap_or(&scales[scales.len() - 1]);
        format!("{}{suffix}", number(value / scale))
    }
}

/// To three digits, or whole and with its thousands marked.
fn number(value: f64) -> String {
    if value >= 99.95 || value == 0.0 {
        return count(value.round() as usize);
    }
    let decimals = (2.0 - value.abs().log10().floor()) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn count(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A figure, and the bound that it should keep.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(Unit, f64, f64),
    AtMost(Unit, f64, f64),
}

impl Target {
    pub fn is_met(self) -> bool {
        match self {
            Self::AtLeast(_, figure, bound) => figure >= bound,
            Self::AtMost(_, figure, bound) => figure <= bound,
        }
    }

    /// The figure, and the bound.
    fn texts(self) -> [String; 2] {
        let (words, unit, figure, bound) = match self {
            Self::AtLeast(unit, figure, bound) => ("at least", unit, figure, bound),
            Self::AtMost(unit, figure, bound) => ("at most", unit, figure, bound),
        };
        [unit.show(figure), format!("{words} {}", unit.show(bound))]
    }
}

/// All that a scenario has to say.
#[derive(Default)]
pub struct Section {
    blocks: Vec<String>,
    targets: Vec<Vec<String>>,
    pub charts: Vec<Chart>,
    pub bar_charts: Vec<BarChart>,
    pub missed: usize,
}

impl Section {
    pub fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(text.into() + "\n");
    }

    pub fn table(&mut self, head: &[impl AsRef<str>], rows: &[Vec<String>]) {
        self.blocks.push(table(head, rows));
    }

    pub fn chart(&mut self, chart: Chart) {
        self.text(format!("![{}]({})", chart.title, chart.path()));
        self.charts.push(chart);
    }

    pub fn bar_chart(&mut self, chart: BarChart) {
        self.text(format!("![{}](charts/{}.svg)", chart.title, chart.name));
        self.bar_charts.push(chart);
    }

    /// It is met if any of the alternatives is.
    pub fn target(&mut self, what: impl Into<String>, alternatives: &[Target]) {
        let met = alternatives.iter().any(|target| target.is_met());
        self.missed += usize::from(!met);
        let (figures, bounds): (Vec<_>, Vec<_>) =
            alternatives.iter().map(|target| target.texts().into()).unzip();
        let result = if met { "met" } else { "**missed**" };
        self.targets.push(vec![
            what.into(),
            figures.join(", "),
            bounds.join(", or "),
            result.into(),
        ]);
    }

    pub fn markdown(&self) -> String {
        let head = ["Measure", "Figure", "Target", "Verdict"];
        let targets = (!self.targets.is_empty()).then(|| table(&head, &self.targets));
        Vec::from_iter(self.blocks.iter().cloned().chain(targets)).join("\n")
    }
}

/// Padded, so that it reads as well on a terminal.
fn table(head: &[impl AsRef<str>], rows: &[Vec<String>]) -> String {
    let head: Vec<_> = head.iter().map(|cell| cell.as_ref().to_owned()).collect();
    let width = |at: usize| rows.iter().chain([&head]).map(|row| row[at].chars().count()).max();
    let widths: Vec<_> = (0..head.len()).filter_map(width).collect();
    let rule = widths.iter().map(|width| "-".repeat(*width)).collect();
    let mut text = String::new();
    for row in [&head, &rule].into_iter().chain(rows) {
        for (cell, width) in row.iter().zip(&widths) {
            _ = write!(text, "| {cell:width$} ");
        }
        text += "|\n";
    }
    text
}

/// The page, with this text between the scenario's marks.
pub fn splice(page: &str, scenario: &str, text: &str) -> Result<String> {
    let (begin, end) = (format!("<!-- bench {scenario} -->\n"), "<!-- end -->");
    let parts =
        page.split_once(&begin).and_then(|(head, rest)| Some((head, rest.split_once(end)?.1)));
    let (head, tail) = parts.with_context(|| format!("the page has no marks for {scenario}"))?;
    Ok(format!("{head}{begin}{text}{end}{tail}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_and_a_fitting_unit() {
        assert_eq!(Unit::Seconds.show(0.000_123_4), "123 µs");
        assert_eq!(Unit::Seconds.show(41.26), "41.3 s");
        assert_eq!(Unit::Bytes.show(45.0 * 1048576.0), "45 MiB");
        assert_eq!(Unit::Times.show(1204.4), "1,204×");
        assert_eq!(Unit::Times.show(10.0), "10×");
        assert_eq!(Unit::Fraction.show(0.000_25), "0.025%");
        assert_eq!(Unit::Count.show(0.0), "0");
    }

    #[test]
    fn a_target_is_missed_only_if_every_alternative_is() {
        let (slow, steady) =
            (Target::AtMost(Unit::Seconds, 0.003, 0.002), Target::AtMost(Unit::Times, 2.0, 3.0));
        let mut section = Section::default();
        section.target("either", &[slow, steady]);
        section.target("only", &[slow]);
        section.target("no figure", &[Target::AtLeast(Unit::Times, f64::NAN, 3.0)]);
        let verdicts: Vec<_> = section.targets.iter().map(|row| row[3].as_str()).collect();
        assert_eq!(verdicts, ["met", "**missed**", "**missed**"]);
    }

    #[test]
    fn a_run_replaces_only_its_own_part_of_the_page() {
        let page =
            "<!-- bench a -->\nold\n<!-- end -->\nprose\n<!-- bench b -->\nold\n<!-- end -->\n";
        assert_eq!(splice(page, "a", "new\n").unwrap(), page.replacen("old", "new", 1));
        assert!(splice(page, "c", "").is_err());
    }
}
