//! The page's plots, as SVG.

use std::error::Error;

use plotters::prelude::*;

use crate::load::Distribution;

pub(super) const BLUE: RGBColor = RGBColor(0x1f, 0x6f, 0xb2);
pub(super) const AMBER: RGBColor = RGBColor(0xc2, 0x74, 0x00);
pub(super) const RED: RGBColor = RGBColor(0xc0, 0x39, 0x2b);
pub(super) const GREY: RGBColor = RGBColor(0x7a, 0x86, 0x94);
const SIZE: (u32, u32) = (900, 230);
const BARS: usize = 60;

pub(super) type Drawn = Result<String, Box<dyn Error>>;

pub(super) struct Series {
    pub name: &'static str,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
}

/// Three digits, without the noise of a float.
fn label(value: &f64) -> String {
    let decimals = (2.0 - value.abs().max(1e-3).log10().floor()).max(0.0) as usize;
    let text = format!("{value:.decimals$}");
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// Draws the frame for `x` and `y`, and then whatever `$draw` adds to `$chart`.
macro_rules! plot {
    ($x:expr, $top:expr, $x_name:expr, |$chart:ident| $draw:block) => {{
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            let mut frame = ChartBuilder::on(&area);
            frame.margin(10).margin_right(24).x_label_area_size(42).y_label_area_size(60);
            let top: f64 = $top;
            let mut $chart = frame.build_cartesian_2d($x, 0.0..if top > 0.0 { top * 1.1 } else { 1.0 })?;
            let mut mesh = $chart.configure_mesh();
            mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.07)).axis_style(GREY).y_labels(6);
            mesh.x_label_formatter(&label).y_label_formatter(&label);
            mesh.label_style(("sans-serif", 15)).x_desc($x_name).draw()?;
            $draw
            area.present()?;
        }
        Ok(svg)
    }};
}

pub(super) fn lines(series: &[Series], x_name: &str, with_dots: bool) -> Drawn {
    let all = || series.iter().flat_map(|series| &series.points);
    let (right, top) =
        (all().map(|it| it.0).fold(1e-3, f64::max), all().map(|it| it.1).fold(0.0, f64::max));
    plot!(0.0..right, top, x_name, |chart| {
        for Series { colour, points, .. } in series {
            let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2));
            chart.draw_series(line.point_size(if with_dots { 4 } else { 0 }))?;
        }
    })
}

/// Bars of equal width on a logarithmic scale, where a long tail stays visible.
pub(super) fn histogram(times: &Distribution) -> Drawn {
    let [low, high] = [0.0, 100.0].map(|percent| times.percentile_ms(percent).unwrap_or(1.0));
    let (low, high) = (low / 1.2, high * 1.2);
    let step = (high / low).ln() / BARS as f64;
    let mut counts = [0.0; BARS];
    for (micros, count) in times.buckets() {
        let bar = (micros as f64 / 1e3 / low).ln() / step;
        counts[(bar as usize).min(BARS - 1)] += count as f64;
    }
    let edge = |bar: f64| low * (step * bar).exp();
    let round = (-3..8).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    let mut marks: Vec<_> = round.filter(|mark| (low..high).contains(mark)).collect();
    if marks.len() < 3 {
        marks = [5.0, 17.5, 30.0, 42.5, 55.0].map(edge).into();
    }
    let scale = (low..high).log_scale().with_key_points(marks);
    plot!(scale, counts.into_iter().fold(0.0, f64::max), "milliseconds", |chart| {
        let bars = counts.into_iter().enumerate().filter(|(_, count)| *count > 0.0);
        chart.draw_series(bars.map(|(bar, count)| {
            Rectangle::new(
                [(edge(bar as f64 + 0.08), 0.0), (edge(bar as f64 + 0.92), count)],
                BLUE.filled(),
            )
        }))?;
    })
}
