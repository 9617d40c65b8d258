//! Counts the good requests that a proxy with default settings fails, although a replica would
//! have served them.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use parking_lot::Mutex;
use testkit::{Answer, Http, Seen, Upstream, at_once};

use super::proxies::{Job, Kind};
use super::schedule::offer;
use crate::report::Report;

#[derive(Clone)]
enum Event {
    Good(String),
    Bad(String),
    Stop(usize),
    Resume(usize),
}

type Schedule = Vec<(Duration, Event)>;

/// Every replica runs this application, so a bad URL fails on all of them.
fn application(seen: &Seen) -> Answer {
    let mut segments = seen.target.split('/').skip(1);
    let (kind, number) = (segments.next(), segments.next().and_then(|it| it.parse().ok()));
    let pause = Duration::from_millis(number.unwrap_or(2));
    match kind {
        Some("500") => Answer::status(500),
        Some("503") => Answer::status(503).header("retry-after", "60"),
        Some("hang-up") => Answer::close(),
        Some("hang") => Answer::hang(),
        Some("malformed") => {
            Answer::raw("HTTP/1.1 200 OK\r\ncontent-length: x\r\n\r\n").then_close()
        }
        Some("events") => Answer::script(move |socket| {
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 2\r\n\r\n\n")?;
            std::thread::sleep(pause);
            socket.write_all(b"\n")
        }),
        _ => Answer::text(200, "ok").after(pause),
    }
}

/// `per_second` events for each of `seconds`.
fn steady(
    seconds: std::ops::Range<u32>,
    per_second: u32,
    mut event: impl FnMut(u32) -> Event,
) -> Schedule {
    let numbers = seconds.start * per_second..seconds.end * per_second;
    numbers.map(|number| (Duration::from_secs(1) * number / per_second, event(number))).collect()
}

fn good(path: &str) -> impl FnMut(u32) -> Event {
    move |_| Event::Good(path.into())
}

/// Each kind of traffic, as one schedule for each of its variants.
fn shapes(replicas: usize, quiet_seconds: u32) -> Vec<(String, Vec<Schedule>)> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut mixed = |percent, bad: &dyn Fn(u32) -> String| {
        steady(0..4, 50, |number| {
            if random.u32(..100) < percent {
                Event::Bad(bad(number))
            } else {
                Event::Good("/".into())
            }
        })
    };
    let kinds = ["500", "503", "hang-up", "hang", "malformed"];
    let mut shapes = Vec::from(kinds.map(|kind| {
        let ratios = [5, 50, 90].map(|percent| mixed(percent, &|_| format!("/{kind}")));
        (format!("one URL gives {kind}, in 5%, 50% and 90% of requests"), ratios.into())
    }));
    let distinct =
        mixed(50, &|number| format!("/{}/{number}", kinds[number as usize % kinds.len()]));
    let beside_quick = |slow| [steady(1..2, 200, good(slow)), steady(0..6, 20, good("/"))].concat();
    // Nothing is in flight on a replica as it stops, and a lone one gets no requests while away.
    let restart = |replica: usize| {
        let at = |ms| Duration::from_millis(ms + 2000 * replica as u64);
        let moments = (0..90)
            .map(|tick| 100 + tick * 20)
            .filter(|ms| replicas > 1 || !(900..1600).contains(ms));
        let requests = moments
            .filter(|ms| !(900..1020).contains(ms))
            .map(|ms| (at(ms), Event::Good("/".into())));
        requests
            .chain([(at(1000), Event::Stop(replica)), (at(1500), Event::Resume(replica))])
            .collect::<Vec<_>>()
    };
    let burst = |second| vec![(Duration::from_secs(second), Event::Good("/ok/300".into())); 200];
    let others = [
        ("many distinct bad URLs", vec![distinct]),
        (
            "long polls and event streams beside quick requests",
            vec![beside_quick("/ok/4000"), beside_quick("/events/4000")],
        ),
        (
            "a shift from quick requests to slow",
            vec![[steady(0..3, 100, good("/")), steady(3..6, 100, good("/ok/1500"))].concat()],
        ),
        ("a cold start", vec![burst(0)]),
        ("rolling restarts", vec![(0..replicas).flat_map(restart).collect()]),
        (
            "a burst after a quiet spell",
            vec![[steady(0..1, 50, good("/")), burst(1 + u64::from(quiet_seconds))].concat()],
        ),
    ];
    shapes.extend(others.map(|(name, variants)| (name.to_owned(), variants)));
    shapes
}

/// Gives whether each good request was served.
fn trial(kind: Kind, replicas: usize, schedule: &Schedule) -> Vec<bool> {
    let servers: Vec<_> = (0..replicas).map(|_| Mutex::new(Upstream::start(application))).collect();
    let ports = servers.iter().map(|server| server.lock().address().port()).collect();
    let proxy = kind.start(&Job { replicas: ports, untuned: true, ..Job::default() });
    let (port, waiting) = (proxy.server.port, Mutex::new(Vec::new()));
    let mut schedule = schedule.clone();
    schedule.sort_by_key(|(due, _)| *due);
    let results = offer(&schedule, 240, |event| {
        match event {
            Event::Good(path) => {
                let reply = Http::port(port).request("GET", path).try_send();
                return Some(reply.is_ok_and(|reply| reply.status == 200));
            }
            // Its client stays until the trial ends, so a request that hangs keeps its place.
            Event::Bad(path) => {
                let mut socket = TcpStream::connect(("127.0.0.1", port)).expect("a connection");
                socket
                    .write_all(format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n").as_bytes())
                    .expect("a request");
                waiting.lock().push(socket);
            }
            Event::Stop(replica) => servers[*replica].lock().stop(),
            Event::Resume(replica) => servers[*replica].lock().resume(),
        }
        None
    });
    results.into_iter().filter_map(|(served, _)| served).collect()
}

pub(crate) fn harm(report: &mut Report, quiet_seconds: u32) {
    crate::rig::allow_many_sockets();
    for ((name, on_one), (_, on_three)) in
        shapes(1, quiet_seconds).into_iter().zip(shapes(3, quiet_seconds))
    {
        let runs = [(1, &on_one), (3, &on_three)]
            .map(|run| [Kind::Breakwater, Kind::Nginx].map(|kind| (kind, run)));
        let counts = at_once(4, |number| {
            let (kind, (replicas, variants)) = runs.as_flattened()[number];
            let served =
                at_once(variants.len(), |variant| trial(kind, replicas, &variants[variant]))
                    .concat();
            (served.iter().filter(|served| !**served).count(), served.len())
        });
        let shown = |first: usize| {
            let [(one, of_one), (three, of_three)] = [counts[first], counts[first + 2]];
            format!("{one} of {of_one}; {three} of {of_three}")
        };
        report.judged(
            &format!("Good requests failed, with 1 and 3 replicas: {name}"),
            shown(0),
            format!("nginx {}", shown(1)),
            ("none".into(), counts[0].0 + counts[2].0 == 0),
        );
    }
}
