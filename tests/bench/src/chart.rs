//! Line charts with logarithmic axes, and bar charts, as SVG.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

use crate::report::Unit;

/// Okabe and Ito's, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
];
const FONT: (&str, u32) = ("sans-serif", 16);

pub struct Chart {
    pub name: &'static str,
    pub title: &'static str,
    pub x_title: &'static str,
    pub unit: Unit,
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

impl Chart {
    /// From the directory of the page.
    pub fn path(&self) -> String {
        format!("charts/{}.svg", self.name)
    }

    pub fn draw(&self, docs: &Path) -> Result<()> {
        // Bytes are drawn in MiB, so that the axis has round numbers.
        let scale = if matches!(self.unit, Unit::Bytes) { 1048576.0 } else { 1.0 };
        let y_label = |y: &f64| match self.unit {
            Unit::Bytes => format!("{} MiB", Unit::Count.show(*y)),
            unit => unit.show(*y * 1.000_001),
        };
        let range = |of: fn(&(f64, f64)) -> f64| {
            let values = self.lines.iter().flat_map(|(_, points)| points).map(of);
            values.clone().reduce(f64::min).zip(values.reduce(f64::max)).context("it has no point")
        };
        let ((left, right), (low, high)) = (range(|point| point.0)?, range(|point| point.1)?);
        let (low, high) = ((low / scale).log10().floor(), (high / scale).log10().ceil());

        let path = docs.join(self.path());
        let canvas = SVGBackend::new(&path, (760, 360)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let (plot, legend) = canvas.split_horizontally(550);
        let mut chart = ChartBuilder::on(&plot)
            .caption(self.title, ("sans-serif", 20))
            .margin(15)
            .x_label_area_size(45)
            .y_label_area_size(80)
            .build_cartesian_2d(
                (left / 1.5..right * 1.5).log_scale(),
                (10f64.powf(low)..10f64.powf(high)).log_scale(),
            )?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(FONT)
            .x_labels(6)
            .y_labels(7)
            .x_desc(self.x_title)
            .x_label_formatter(&|x| Unit::Count.show(*x))
            .y_label_formatter(&y_label)
            .draw()?;
        for (((name, points), colour), y) in self.lines.iter().zip(COLOURS).zip((60..).step_by(24))
        {
            let points = points.iter().map(|&(x, y)| (x, y / scale));
            chart.draw_series(
                LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3),
            )?;
            legend.draw(&PathElement::new([(0, y + 6), (20, y + 6)], colour.stroke_width(3)))?;
            legend.draw(&Text::new(name.as_str(), (28, y), FONT))?;
        }
        Ok(canvas.present()?)
    }
}

/// Three horizontal bars for each label. The values are seconds.
pub struct BarChart {
    pub name: &'static str,
    pub title: &'static str,
    pub series: [&'static str; 3],
    pub bars: Vec<(&'static str, [f64; 3])>,
}

impl BarChart {
    pub fn draw(&self, docs: &Path) -> Result<()> {
        const GROUP_HEIGHT: i32 = 36;
        const LEFT: i32 = 270;
        const WIDTH: f64 = 420.0;
        let values = self.bars.iter().flat_map(|(_, it)| *it).filter(|it| it.is_finite());
        let (largest, path) =
            (values.fold(0.001, f64::max), docs.join(format!("charts/{}.svg", self.name)));
        let canvas =
            SVGBackend::new(&path, (760, 50 + (GROUP_HEIGHT as usize * self.bars.len()) as u32))
                .into_drawing_area();
        canvas.fill(&WHITE)?;
        canvas.draw(&Text::new(self.title, (10, 10), ("sans-serif", 20)))?;
        for ((name, colour), x) in self.series.iter().zip(COLOURS).zip((LEFT..).step_by(130)) {
            canvas.draw(&Rectangle::new([(x, 14), (x + 20, 24)], colour.filled()))?;
            canvas.draw(&Text::new(*name, (x + 26, 12), FONT))?;
        }
        for ((label, values), top) in self.bars.iter().zip((45..).step_by(GROUP_HEIGHT as usize)) {
            canvas.draw(&Text::new(*label, (10, top + 8), FONT))?;
            for ((value, colour), y) in values.iter().zip(COLOURS).zip((top..).step_by(10)) {
                let right = LEFT + (value.min(largest) / largest * WIDTH) as i32;
                canvas.draw(&Rectangle::new([(LEFT, y), (right + 1, y + 9)], colour.filled()))?;
                canvas.draw(&Text::new(
                    format!("{:.0} ms", value * 1000.0),
                    (right + 5, y),
                    ("sans-serif", 12),
                ))?;
            }
        }
        Ok(canvas.present()?)
    }
}
