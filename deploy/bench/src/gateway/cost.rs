//! Processor time for each request, beside every peer.

use super::load::{Load, SMALL, echo_server};
use super::proxies::{Job, Kind, PEERS};
use crate::report::{Goal, Report, shown};

/// Runs the rows whose name holds `only`.
pub(crate) fn cost(report: &mut Report, only: &str) {
    let (origin, echo) = (super::origin(), echo_server());
    let job = Job::forward_to(origin.server.port);
    let (tls, cache) = (Job { tls: true, ..job.clone() }, Job { cache: true, ..job.clone() });
    let grpc = Job { grpc: true, ..job.clone() };
    let two_workers = Job { two_workers: true, ..job.clone() };
    let tunnels = Job { upgrades: true, ..Job::forward_to(echo.address().port()) };
    // The goals are ratios to the best peer, and to nginx.
    let rows = [
        ("HTTP/1.1", &job, SMALL, 1.0, None),
        ("HTTP/1.1 over TLS", &tls, Load::Tls, 1.0, None),
        ("HTTP/2", &job, Load::Http2, 1.0, Some(0.67)),
        ("gRPC", &grpc, Load::Grpc, 1.0, Some(0.67)),
        ("cache hit, HTTP/1.1", &cache, SMALL, 0.9, None),
        ("cache hit, HTTP/2", &cache, Load::Http2, 1.0, Some(0.33)),
        ("new TLS connection", &tls, Load::NewTls("X25519:P-256:P-384:P-521"), 1.0, None),
        ("new TLS connection, X25519 only", &tls, Load::NewTls("X25519"), 1.0, None),
        ("WebSocket message", &tunnels, Load::WebSocket, 1.0, None),
        ("1 MB response", &job, Load::Http1("/large", ""), 1.0, None),
        ("two workers", &two_workers, SMALL, 1.0, None),
    ];
    for (name, job, load, of_best, of_nginx) in rows.into_iter().filter(|row| row.0.contains(only))
    {
        let peers = if job.cache { &PEERS[..2] } else { &PEERS };
        let all: Vec<_> =
            [Kind::Breakwater].iter().chain(peers).map(|kind| kind.start(job)).collect();
        let costs = load.costs(&all);
        let (ours, nginx) = (costs[0], costs[Kind::Nginx as usize]);
        let best = costs[1..].iter().copied().fold(f64::MAX, f64::min);
        let against = peers
            .iter()
            .zip(&costs[1..])
            .map(|(kind, cost)| format!("{} {}", kind.name(), shown(*cost, "µs")));
        let second_goal = of_nginx.map(|most| format!(", {most}x nginx")).unwrap_or_default();
        report.judged(
            &format!("Gateway CPU: {name}"),
            format!("{} ({:.2}x)", shown(ours, "µs"), ours / best),
            against.collect::<Vec<_>>().join(", "),
            (
                format!("at most {of_best}x the best{second_goal}"),
                ours <= of_best * best && of_nginx.is_none_or(|most| ours <= most * nginx),
            ),
        );
    }
    if "1,000 routes".contains(only) {
        let mut routed = job.clone();
        routed.ours[1] = (0..999)
            .map(|number| format!("{{path: '/service-{number}/{{id}}/*', upstream: origin}}, "))
            .collect();
        let costs = Load::Http1("/service-777/42/details", "")
            .costs(&[&routed, &job].map(|job| Kind::Breakwater.start(job)));
        report.ratio(
            "Gateway CPU: 1,000 routes",
            costs[0],
            ("one route", costs[1]),
            "µs",
            Goal::AtMost(1.1),
        );
    }
    if "four parts composed".contains(only) {
        let mut composing = job;
        let parts =
            ["a", "b", "c", "d"].map(|name| format!("{name}: {{upstream: origin, path: /{name}}}"));
        composing.ours[1] = format!("{{path: /four, compose: {{{}}}}}, ", parts.join(", "));
        let both = [Kind::Breakwater.start(&composing), crate::floor::start().into()];
        let costs = Load::Http1("/four", "").costs(&both);
        let floor = ("5 x floor =", 5.0 * costs[1]);
        report.ratio("Gateway CPU: four parts composed", costs[0], floor, "µs", Goal::AtMost(1.5));
    }
}
