//! Joins the reports of tests that ran side by side.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::{Point, Report, stats::Stats, timeline::MOST_POINTS};

#[derive(Debug, thiserror::Error)]
pub(crate) enum MergeError {
    #[error("{0} has no histograms or start time; run the test again with this release")]
    TooOld(String),
    #[error("{0} and {1} are the same report")]
    Repeated(String, String),
}

/// Each report comes with a name for errors. The result has not been judged.
pub(crate) fn merge(reports: &[(String, Report)]) -> Result<Report, MergeError> {
    let mut timed: Vec<(Timestamp, &Report)> = Vec::new();
    for (name, report) in reports {
        let started = report.started_at.ok_or_else(|| MergeError::TooOld(name.clone()))?;
        let is_same = |(at, other): &(_, &Report)| {
            *at == started && other.total_duration_ms == report.total_duration_ms
        };
        if let Some(earlier) = timed.iter().position(is_same) {
            return Err(MergeError::Repeated(reports[earlier].0.clone(), name.clone()));
        }
        timed.push((started, report));
    }
    let started_at = timed.iter().map(|(at, _)| *at).min().unwrap_or_default();
    let offset =
        |(at, report): (Timestamp, _)| (at.duration_since(started_at).as_secs_f64(), report);
    let timed: Vec<(f64, &Report)> = timed.into_iter().map(offset).collect();
    let last_end = |seconds: fn(&Report) -> f64| {
        let ends = timed.iter().map(|(offset, report)| offset + seconds(report));
        Duration::try_from_secs_f64(ends.fold(1e-6, f64::max)).unwrap_or(Duration::MAX)
    };
    let elapsed = last_end(|report| report.total_duration_ms / 1e3);
    let span =
        last_end(|report| report.total_requests as f64 / report.requests_per_second).max(elapsed);
    let (mut total, mut steps) = (Stats::default(), IndexMap::<String, Stats>::new());
    for (_, report) in &timed {
        total.add(&report.to_stats());
        for (name, step) in &report.steps {
            steps.entry(name.clone()).or_default().add(&step.to_stats());
        }
    }
    let mut settings = timed.first().map(|(_, first)| first.settings.clone()).unwrap_or_default();
    settings.retain(|name, value| {
        timed.iter().all(|(_, other)| other.settings.get(name) == Some(value))
    });
    settings.insert("mergedReports".into(), timed.len().into());
    Ok(Report {
        started_at: Some(started_at),
        settings,
        stopped_early: timed.iter().any(|(_, report)| report.stopped_early),
        missed_requests: timed.iter().map(|(_, report)| report.missed_requests).sum(),
        steps: steps.into_iter().map(|(name, it)| (name, Report::new(it, elapsed, span))).collect(),
        timeline: timeline(&timed, elapsed.as_secs_f64()),
        ..Report::new(total, elapsed, span)
    })
}

/// Each point goes to the stretch that holds its middle. Stretches are several points long, so that
/// one point more or less does not show as a spike.
fn timeline(timed: &[(f64, &Report)], seconds: f64) -> Vec<Point> {
    let points = || {
        timed.iter().flat_map(|(offset, report)| report.timeline.iter().map(move |it| (offset, it)))
    };
    let longest = points().map(|(_, point)| point.to_s - point.from_s).fold(0.0, f64::max);
    let count = ((seconds / (longest * 5.0)) as usize).clamp(1, MOST_POINTS);
    let (length, mut merged) = (seconds / count as f64, vec![Point::default(); count]);
    for (offset, point) in points() {
        let place = ((offset + point.from_s.midpoint(point.to_s)) / length) as usize;
        let stretch = &mut merged[place.min(count - 1)];
        let share = point.target_rate.map(|rate| rate * (point.to_s - point.from_s) / length);
        let target_rate =
            stretch.target_rate.into_iter().chain(share).reduce(|one, other| one + other);
        *stretch = Point { target_rate, ..stretch.merged(*point) };
    }
    for (place, stretch) in merged.iter_mut().enumerate() {
        (stretch.from_s, stretch.to_s) = (place as f64 * length, (place + 1) as f64 * length);
    }
    merged
}
