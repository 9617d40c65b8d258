//! What clients see while one of three replicas misbehaves.

use std::time::Duration;

use testkit::{Answer, Http, Seen, Upstream};

use super::proxies::{Job, Kind, PEERS};
use super::schedule;
use crate::report::{Report, shown};

const PER_SECOND: u32 = 300;
const HEALTHY_REQUESTS: u32 = PER_SECOND;
const FAULTY_REQUESTS: u32 = 4 * PER_SECOND;
/// Enough that a request never waits for a caller, whatever the proxy does.
const CALLERS: usize = 160;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Fault {
    /// One replica says nothing
    Hang,
    /// One replica takes 300 ms
    Slow,
    /// One replica answers 500
    Crash,
    /// One replica answers 503
    Error,
    /// One replica resets its connections
    Reset,
    /// No replica is at fault, but one request in twenty takes 200 ms on any of them
    Tail,
}

fn healthy(seen: &Seen) -> Answer {
    Answer::text(200, "ok").after(Duration::from_millis(if seen.target == "/long" {
        200
    } else {
        5
    }))
}

impl Fault {
    fn answer(self, seen: &Seen) -> Answer {
        match self {
            Self::Hang => Answer::hang(),
            Self::Slow => Answer::text(200, "ok").after(Duration::from_millis(300)),
            Self::Crash => Answer::status(500),
            Self::Error => Answer::status(503),
            Self::Reset => Answer::reset(),
            Self::Tail => healthy(seen),
        }
    }

    fn description(self) -> &'static str {
        [
            "a replica hangs",
            "a replica slows to 300 ms",
            "a replica answers 500",
            "a replica answers 503",
            "a replica resets",
            "1 request in 20 takes 200 ms",
        ][self as usize]
    }
}

struct Outcome {
    failures: usize,
    worst_ms: f64,
    calls_per_request: f64,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "{} failed, worst {}, {:.3}x calls",
            self.failures,
            shown(self.worst_ms, "ms"),
            self.calls_per_request
        )
    }
}

/// Gives each request's success, and its latency.
fn offer(
    proxy: &Http,
    requests: u32,
    path_of: impl Fn(u32) -> &'static str,
) -> Vec<(bool, Duration)> {
    let planned = |number| (Duration::from_secs(1) * number / PER_SECOND, path_of(number));
    schedule::offer(&Vec::from_iter((0..requests).map(planned)), CALLERS, |path| {
        proxy.request("GET", path).try_send().is_ok_and(|reply| reply.status == 200)
    })
}

fn trial(kind: Kind, timeout_ms: u32, fault: Fault) -> Outcome {
    let replicas = [(); 3].map(|()| Upstream::start(healthy));
    let ports = replicas.iter().map(|replica| replica.address().port()).collect();
    let proxy = kind.start(&Job { replicas: ports, guarded: Some(timeout_ms), ..Job::default() });
    let client = Http::port(proxy.server.port);
    let calls =
        || replicas.iter().flat_map(Upstream::seen).filter(|seen| seen.target != "/health").count();

    offer(&client, HEALTHY_REQUESTS, |_| "/");
    let before = calls();
    replicas[0].set(move |seen| fault.answer(seen));
    let results = offer(&client, FAULTY_REQUESTS, |number| {
        if fault == Fault::Tail && number % 20 == 0 { "/long" } else { "/" }
    });
    Outcome {
        failures: results.iter().filter(|(succeeded, _)| !succeeded).count(),
        worst_ms: results
            .iter()
            .map(|(_, latency)| latency.as_secs_f64() * 1000.0)
            .fold(0.0, f64::max),
        calls_per_request: (calls() - before) as f64 / f64::from(FAULTY_REQUESTS),
    }
}

pub(crate) fn faults(report: &mut Report, fault: Fault) {
    let peers = |timeout_ms| {
        PEERS.map(|kind| format!("{}: {}", kind.name(), trial(kind, timeout_ms, fault))).join("; ")
    };
    let ours = trial(Kind::Breakwater, 1000, fault);
    let frugal = ours.failures == 0 && ours.calls_per_request <= 1.1;
    let goal = match fault {
        Fault::Tail => ("no failure, at most 1.1x calls".to_owned(), frugal),
        _ => (
            "no failure, under 25 ms, at most 1.1x calls".to_owned(),
            frugal && ours.worst_ms < 25.0,
        ),
    };
    report.judged(
        &format!("Gateway: {}", fault.description()),
        ours.to_string(),
        peers(1000),
        goal,
    );
    report.note("The peers with a 50 ms timeout", "", &peers(50));
}
