//! Queries and successes over time, one panel for each policy.

use std::path::Path;

use plotters::prelude::*;

use crate::simulation::{CAPACITY, OUTAGE, Report, SECONDS};

const FLOOR: f64 = 50.0;
const CEILING: f64 = 20_000.0;
const QUERIES: RGBColor = RGBColor(31, 100, 170);
const SUCCESSES: RGBColor = RGBColor(130, 200, 150);
const LIMIT: RGBColor = RGBColor(200, 60, 40);
const DOWN: RGBColor = RGBColor(232, 232, 232);

fn steps(counts: &[u32; SECONDS]) -> impl Iterator<Item = (f64, f64)> {
    (0..).zip(counts).flat_map(|(second, count)| [second, second + 1].map(|x| (x.into(), FLOOR.max((*count).into()))))
}

pub fn draw(file: &Path, reports: &[(&str, Report)]) -> anyhow::Result<()> {
    let page = SVGBackend::new(file, (900, 540)).into_drawing_area();
    page.fill(&WHITE)?;
    let title = "Each second (log scale). Blue: queries. Green: calls that succeed. Red: capacity. Grey: the outage.";
    let page = page.margin(8, 4, 4, 4).titled(title, ("sans-serif", 19))?;
    let end = f64::from(u32::try_from(SECONDS)?);
    for (panel, (name, report)) in page.split_evenly((2, 2)).iter().zip(reports) {
        let mut chart = ChartBuilder::on(panel)
            .caption(name, ("sans-serif", 17))
            .margin(10)
            .set_label_area_size(LabelAreaPosition::Bottom, 20)
            .set_label_area_size(LabelAreaPosition::Left, 50)
            .build_cartesian_2d(0.0..end, (FLOOR..CEILING).log_scale())?;
        let mut axes = chart.configure_mesh();
        axes.disable_mesh().label_style(("sans-serif", 14)).x_labels(5).y_labels(4);
        axes.x_label_formatter(&|x| format!("{x:.0} s")).y_label_formatter(&|y| format!("{y:.0}")).draw()?;
        let outage = [(OUTAGE.start.as_secs_f64(), FLOOR), (OUTAGE.end.as_secs_f64(), CEILING)];
        chart.draw_series([Rectangle::new(outage, DOWN.filled())])?;
        chart.draw_series(AreaSeries::new(steps(&report.successes), FLOOR, SUCCESSES))?;
        chart.draw_series(LineSeries::new([0.0, end].map(|x| (x, f64::from(CAPACITY))), LIMIT))?;
        chart.draw_series(LineSeries::new(steps(&report.queries), QUERIES.stroke_width(2)))?;
    }
    Ok(page.present()?)
}
