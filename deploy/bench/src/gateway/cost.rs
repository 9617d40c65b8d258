//! Processor time for each request.

use super::proxies::{Job, Kind, PEERS};
use crate::report::{Goal, Report, shown};
use crate::rig::usage::cpu_per_request;
use crate::rig::wrk::Wrk;
use crate::rig::{Server, median};

const ROUNDS: usize = 9;

/// Microseconds for each proxy. They take turns, so that a slow moment hits them alike.
fn costs(proxies: &[&Server], path: &str) -> Vec<f64> {
    let measure = |proxy: &&Server| {
        let load = Wrk { seconds: 1, ..Wrk::new(proxy.url(path)) };
        cpu_per_request(proxy.process.pid(), || load.run_clean().requests)
    };
    let rounds: Vec<Vec<f64>> =
        (0..ROUNDS).map(|_| proxies.iter().map(measure).collect()).collect();
    (0..proxies.len())
        .map(|proxy| median(rounds.iter().map(|round| round[proxy]).collect()))
        .collect()
}

pub(crate) fn cost(report: &mut Report) {
    let origin = super::origin();
    let job = Job::forward_to(origin.server.port);

    let all: Vec<_> =
        [Kind::Breakwater].iter().chain(&PEERS).map(|kind| kind.start(&job)).collect();
    for (measure, path, most) in
        [("CPU per proxied request", "/small", 1.0), ("CPU per 100 KB answer", "/large", 1.2)]
    {
        let costs = costs(&all.iter().map(|proxy| &proxy.server).collect::<Vec<_>>(), path);
        let mut peers: Vec<_> =
            PEERS.iter().map(|kind| kind.name()).zip(costs[1..].iter().copied()).collect();
        peers.sort_by(|one, other| one.1.total_cmp(&other.1));
        report.ratio(&format!("Gateway: {measure}"), costs[0], peers[0], "µs", Goal::AtMost(most));
        let others: Vec<_> = peers[1..]
            .iter()
            .map(|(name, cost)| format!("{name} {}", shown(*cost, "µs")))
            .collect();
        report.note("The other peers", "", &others.join(", "));
    }
    drop(all);

    let composing = Kind::Breakwater.start(&Job { composes: true, ..job.clone() });
    let composed = costs(&[&composing.server, &crate::floor::start()], "/four");
    report.ratio(
        "Gateway: CPU for four parts composed",
        composed[0],
        ("5 x floor =", 5.0 * composed[1]),
        "µs",
        Goal::AtMost(1.5),
    );
    drop(composing);

    let caching = Job { cache: true, ..job.clone() };
    let [ours, nginx] = [Kind::Breakwater, Kind::Nginx].map(|kind| kind.start(&caching));
    let hits = costs(&[&ours.server, &nginx.server, &crate::floor::start()], "/small");
    report.ratio(
        "Gateway: CPU per cache hit",
        hits[0],
        ("nginx", hits[1]),
        "µs",
        Goal::AtMost(0.65),
    );
    report.note("A bare actix handler", "", &shown(hits[2], "µs"));

    let routed =
        [999, 0].map(|extra_routes| Kind::Breakwater.start(&Job { extra_routes, ..job.clone() }));
    let routed = costs(&routed.each_ref().map(|proxy| &proxy.server), "/service-777/42/details");
    report.ratio(
        "Gateway: CPU with 1,000 routes",
        routed[0],
        ("one route", routed[1]),
        "µs",
        Goal::AtMost(1.1),
    );
}
