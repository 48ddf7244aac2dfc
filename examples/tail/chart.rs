//! Latency by percentile, one line for each client.

use std::{iter, path::Path};

use plotters::prelude::*;

use retry_examples::long_tail::Report;

/// The axis ends at the latency that one call in this many exceeds.
const RAREST: u32 = 3000;
const COLOURS: [RGBColor; 3] = [RGBColor(200, 60, 40), RGBColor(31, 100, 170), RGBColor(40, 140, 80)];

pub fn draw(file: &Path, reports: &[(&str, Report)]) -> anyhow::Result<()> {
    let page = SVGBackend::new(file, (900, 420)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption("Latency in ms (log scale), by percentile", ("sans-serif", 19))
        .margin(12)
        .x_label_area_size(24)
        .y_label_area_size(50)
        .build_cartesian_2d((2.0..f64::from(RAREST)).log_scale(), (10.0..3000.0).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14))
        .x_labels(4)
        .x_label_formatter(&|one_in: &f64| format!("p{}", 100.0 - 100.0 / one_in))
        .y_label_formatter(&|millis: &f64| format!("{millis:.0}"))
        .draw()?;
    for ((name, report), colour) in reports.iter().zip(COLOURS) {
        let line = colour.stroke_width(2);
        let rarities = iter::successors(Some(2), |calls| Some(calls + calls / 20 + 1).filter(|next| *next <= RAREST));
        let points = rarities.map(|calls| (f64::from(calls), report.one_in(calls).as_secs_f64() * 1000.0));
        chart
            .draw_series(LineSeries::new(points, line))?
            .label(format!("{name}: {:.1}% more requests", report.extra_load))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], line));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).background_style(WHITE).label_font(("sans-serif", 16)).draw()?;
    Ok(page.present()?)
}
