//! The report as one HTML page, with no script and nothing to fetch.

use std::{error::Error, fmt::Display};

use html_escape::encode_text;
use plotters::style::RGBColor;

use super::{
    plot::{self, AMBER, BLUE, Drawn, GREY, RED, Series},
    text::{Table, figure},
};
use crate::load::{Point, Report, Trial};

fn escaped(text: impl Display) -> String {
    encode_text(&text.to_string()).into_owned()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: String = items.into_iter().map(|item| format!("<li>{}", escaped(item))).collect();
    if items.is_empty() { items } else { format!("<ul>{items}</ul>") }
}

fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let row = |(name, value)| format!("<tr><th>{}<td>{}", escaped(name), escaped(value));
    let rows: String = pairs.into_iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("<table>{rows}</table>") }
}

fn grid(table: &Table, is_bad: impl Fn(usize) -> bool) -> String {
    let cells = |tag, row: &[String]| -> String {
        row.iter().map(|it| format!("<{tag}>{}", escaped(it))).collect()
    };
    let [headings, rows @ ..] = &table[..] else { return String::new() };
    let row = |(place, row): (usize, &Vec<String>)| {
        format!("<tr{}>{}", if is_bad(place) { " class=bad" } else { "" }, cells("td", row))
    };
    match rows.iter().enumerate().map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "<div class=scroll><table class=grid><tr>{}{rows}</table></div>",
            cells("th", headings)
        ),
    }
}

/// A section with nothing in it is left out.
fn section(heading: &str, content: String) -> String {
    if content.is_empty() { content } else { format!("<h2>{heading}</h2>{content}") }
}

fn plotted(heading: &str, mut series: Vec<Series>, x_name: &str, with_dots: bool) -> Drawn {
    series.retain(|series| !series.points.is_empty());
    if series.is_empty() {
        return Ok(String::new());
    }
    let key = |Series { name, colour: RGBColor(r, g, b), .. }: &Series| {
        format!("<span style=\"color:rgb({r},{g},{b})\">&#9644; {name}</span>")
    };
    let keys: String = series.iter().map(key).collect();
    Ok(section(&format!("{heading}{keys}"), plot::lines(&series, x_name, with_dots)?))
}

fn per_second(count: u64, point: &Point) -> Option<f64> {
    Some(count as f64 / (point.to_s - point.from_s)).filter(|rate| rate.is_finite())
}

impl Report {
    /// The page. It opens with the verdict and any thresholds that were not met.
    pub fn html(&self, title: &str) -> Result<String, Box<dyn Error>> {
        let (title, style) = (escaped(title), include_str!("page.css"));
        let date = self.started_at.map(|at| at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string());
        let settings = self
            .settings
            .iter()
            .map(|(name, value)| (name, value.as_str().map_or(value.to_string(), Into::into)));
        let has_failures = |place: usize| self.steps[place].failed_requests > 0;
        let histogram = (self.latency.count() > 0).then(|| plot::histogram(&self.latency));
        let parts = [
            self.verdict_box(),
            self.key_figures(),
            self.search_curve()?,
            section("Steps", grid(&self.step_table(), has_failures)),
            section("Some of the failures", list(self.samples())),
            self.over_time()?,
            section("Successful requests by latency", histogram.transpose()?.unwrap_or_default()),
            section("All figures", pairs(self.lines())),
            section("Thresholds", list(self.verdicts())),
            section("Settings", pairs(settings)),
        ];
        Ok(format!(
            "<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title>\
             <meta name=viewport content=\"width=device-width\"><style>{style}</style>\
             <h1>{title}</h1><p class=date>{}</p>{}</html>\n",
            date.unwrap_or_default(),
            parts.concat(),
        ))
    }

    fn verdict_box(&self) -> String {
        let Some(passed) = self.passed else { return String::new() };
        let (class, word) = if passed { ("passed", "Passed") } else { ("failed", "Failed") };
        let found = self.max_rate().map(|found| format!("<p>{found}</p>")).unwrap_or_default();
        let unmet = list(self.verdicts().filter(|verdict| !verdict.met));
        format!("<div class=\"verdict {class}\"><strong>{word}</strong>{found}{unmet}</div>")
    }

    fn key_figures(&self) -> String {
        let failed = self.failed_requests as f64 * 100.0 / self.total_requests.max(1) as f64;
        let latency = |percent| format!("{} ms", figure(self.percentile_ms(percent)));
        let figures = [
            (self.total_requests.to_string(), "requests".into()),
            (format!("{:.1}", self.requests_per_second), "a second".into()),
            (self.failed_requests.to_string(), format!("failed, {failed:.2}%")),
            (latency(50.0), "p50".into()),
            (latency(95.0), "p95".into()),
            (latency(99.0), "p99".into()),
        ];
        let figures =
            figures.map(|(value, name): (_, String)| format!("<div><b>{value}</b>{name}</div>"));
        format!("<div class=figures>{}</div>", figures.concat())
    }

    fn search_curve(&self) -> Drawn {
        let Some(search) = &self.search else { return Ok(String::new()) };
        let curve = |name, colour, time: fn(&Trial) -> Option<f64>| {
            let points = search.trials.iter().filter_map(|trial| Some((trial.rate, time(trial)?)));
            Series { name, colour, points: points.collect() }
        };
        let curves =
            vec![curve("p50, ms", BLUE, |it| it.p50_ms), curve("p99, ms", AMBER, |it| it.p99_ms)];
        let table = grid(&self.trial_table(), |place| !search.trials[place].unmet.is_empty());
        Ok(plotted("Latency against rate", curves, "flows a second", true)? + &table)
    }

    fn over_time(&self) -> Drawn {
        let series = |name, colour, value: &dyn Fn(&Point) -> Option<f64>| {
            let point = |point: &Point| Some((point.from_s.midpoint(point.to_s), value(point)?));
            Series { name, colour, points: self.timeline.iter().filter_map(point).collect() }
        };
        let (has_flows, has_failures) =
            (self.flows != self.total_requests, self.failed_requests > 0);
        let rates = vec![
            series(if has_flows { "target for flows" } else { "target" }, GREY, &|it| {
                it.target_rate
            }),
            series("flows", AMBER, &|it| per_second(it.flows, it).filter(|_| has_flows)),
            series("requests", BLUE, &|it| per_second(it.requests, it)),
            series("failures", RED, &|it| per_second(it.failed, it).filter(|_| has_failures)),
        ];
        let latencies = vec![
            series("p50, ms", BLUE, &|it| it.p50_ms),
            series("p99, ms", AMBER, &|it| it.p99_ms),
        ];
        let with_dots = self.timeline.len() < 5;
        Ok(plotted("Rate a second", rates, "seconds", with_dots)?
            + &plotted("Latency", latencies, "seconds", with_dots)?)
    }
}
