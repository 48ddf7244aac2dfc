//! Load over time, one panel for each policy.

use std::path::Path;

use plotters::prelude::*;

use crate::simulation::{CAPACITY, CLIENTS, OUTAGE, Report, SLOT};

const SECONDS_SHOWN: f64 = 80.0;
const LOAD: RGBColor = RGBColor(31, 100, 170);
const LIMIT: RGBColor = RGBColor(200, 60, 40);
const DOWN: RGBColor = RGBColor(232, 232, 232);

pub fn draw(file: &Path, reports: &[(&str, Report)]) -> anyhow::Result<()> {
    let page = SVGBackend::new(file, (900, 900)).into_drawing_area();
    page.fill(&WHITE)?;
    let title = format!("Calls in each {SLOT:?} (log scale), by second. Grey: the outage. Red: the server's capacity.");
    let page = page.margin(8, 4, 4, 4).titled(&title, ("sans-serif", 19))?;
    for (panel, (name, report)) in page.split_evenly((reports.len().div_ceil(2), 2)).iter().zip(reports) {
        let (floor, ceiling) = (0.7, f64::from(CLIENTS) * 1.5);
        let caption = format!("{name}: {} calls, all served in {:.0?}", report.calls(), report.all_served_after);
        let mut chart = ChartBuilder::on(panel)
            .caption(caption, ("sans-serif", 17))
            .margin(10)
            .x_label_area_size(20)
            .y_label_area_size(40)
            .build_cartesian_2d(0.0..SECONDS_SHOWN, (floor..ceiling).log_scale())?;
        let whole = |number: &f64| format!("{number:.0}");
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(("sans-serif", 14))
            .y_labels(4)
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .draw()?;
        chart.draw_series([Rectangle::new([(0.0, floor), (OUTAGE.as_secs_f64(), ceiling)], DOWN.filled())])?;
        let steps = (0..).zip(&report.load).flat_map(|(slot, calls)| {
            [slot, slot + 1].map(|edge| ((SLOT * edge).as_secs_f64(), f64::from(*calls).max(floor)))
        });
        chart.draw_series(AreaSeries::new(steps.filter(|(second, _)| *second <= SECONDS_SHOWN), floor, LOAD))?;
        chart.draw_series(LineSeries::new([0.0, SECONDS_SHOWN].map(|second| (second, f64::from(CAPACITY))), LIMIT))?;
    }
    Ok(page.present()?)
}
