//! The report as one HTML page, with no script and nothing to fetch.

use std::error::Error;

use html_escape::encode_text as escaped;
use plotters::prelude::*;

use super::{Point, Report};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;color:#1c2733;background:#fff;\
    max-width:920px;margin:2em auto;padding:0 1em}h1{font-size:1.3em;overflow-wrap:anywhere}\
    h2{font-size:1em;margin:1.6em 0 0}th{text-align:left;padding-right:2em;vertical-align:top;\
    white-space:nowrap}svg{max-width:100%;height:auto}h2 span{font-weight:400;margin-left:1em}";
const SEA: RGBColor = RGBColor(0x1f, 0x6f, 0xb2);
const AMBER: RGBColor = RGBColor(0xd9, 0x82, 0x00);
const BRICK: RGBColor = RGBColor(0xc0, 0x39, 0x2b);

type Series = (&'static str, RGBColor, fn(&Point) -> Option<f64>);

fn per_second(count: u64, point: &Point) -> Option<f64> {
    Some(count as f64 / (point.to_s - point.from_s)).filter(|rate| rate.is_finite())
}

impl Report {
    /// The page, with plots of rate, latency and errors over time.
    pub fn html(&self, title: &str) -> Result<String, Box<dyn Error>> {
        let title = escaped(title);
        let mut page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title>\
             <meta name=viewport content=\"width=device-width\"><style>{STYLE}</style><h1>{title}</h1><table>"
        );
        for (label, text) in self.lines() {
            page += &format!("<tr><th>{label}<td>{}", escaped(&text));
        }
        page += "</table>";
        let plots: [(&str, &[Series]); 3] = [
            ("Rate", &[("requests a second", SEA, |point| per_second(point.requests, point))]),
            (
                "Latency",
                &[("p50, ms", SEA, |point| point.p50_ms), ("p99, ms", AMBER, |point| point.p99_ms)],
            ),
            ("Errors", &[("failures a second", BRICK, |point| per_second(point.failed, point))]),
        ];
        for (heading, series) in plots {
            let key = |(name, RGBColor(r, g, b), _): &Series| {
                format!("<span style=\"color:rgb({r},{g},{b})\">{name}</span>")
            };
            page += &format!(
                "<h2>{heading}{}</h2>{}",
                series.iter().map(key).collect::<String>(),
                self.plot(series)?
            );
        }
        Ok(page + "</html>\n")
    }

    fn plot(&self, series: &[Series]) -> Result<String, Box<dyn Error>> {
        let points = |(_, _, value): &Series| {
            let level = |point: &Point| {
                value(point).map(|value| [(point.from_s, value), (point.to_s, value)])
            };
            self.timeline.iter().filter_map(level).flatten().collect::<Vec<_>>()
        };
        let highest = series.iter().flat_map(points).map(|(_, value)| value).fold(0.0, f64::max);
        let (seconds, top) =
            (self.total_duration_ms / 1e3, if highest > 0.0 { highest * 1.1 } else { 1.0 });
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (900, 230)).into_drawing_area();
            let mut frame = ChartBuilder::on(&area);
            frame.margin(10).x_label_area_size(40).y_label_area_size(60);
            let mut chart = frame.build_cartesian_2d(0.0..seconds.max(1e-3), 0.0..top)?;
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).y_labels(6);
            mesh.label_style(("sans-serif", 15)).x_desc("seconds").draw()?;
            for one in series {
                chart.draw_series(LineSeries::new(points(one), one.1.stroke_width(2)))?;
            }
            area.present()?;
        }
        Ok(svg)
    }
}
