//! `/target` with a million numbers, beside the time that parsing them takes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use testkit::Http;

use crate::report::{Goal, Report, shown};
use crate::rig::median;

const COUNT: usize = 1_000_000;
const ROUNDS: usize = 9;

#[derive(Deserialize, Serialize)]
struct Search {
    data: Vec<i64>,
    target: i64,
}

/// The JSON of a fresh search, and the status that it should get.
fn draw(shape: &str) -> (String, u16) {
    let mut data: Vec<_> =
        (0..COUNT).map(|_| fastrand::i64(-1_000_000_000..1_000_000_000) * 2).collect();
    match shape {
        "sorted" => data.sort_unstable(),
        "all equal" => data = vec![data[0]; COUNT],
        _ => {}
    }
    let pair = data[fastrand::usize(..COUNT / 2)] + data[fastrand::usize(COUNT / 2..COUNT)];
    // Even numbers never add up to an odd one.
    let (target, status) = if shape == "no pair" { (pair + 1, 400) } else { (pair, 200) };
    (serde_json::to_string(&Search { data, target }).expect("JSON"), status)
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

/// From the first byte sent until the answer, with no copy on this side.
fn time_to_answer(http: &Http, path: &str, (body, status): &(String, u16)) -> f64 {
    let head =
        format!("POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-length: {}\r\n\r\n", body.len());
    let mut status_line = [0; 12];
    let took = milliseconds(|| {
        let mut socket = TcpStream::connect(http.address()).expect("a connection");
        let sent =
            socket.write_all(head.as_bytes()).and_then(|()| socket.write_all(body.as_bytes()));
        sent.and_then(|()| socket.read_exact(&mut status_line)).expect("an answer");
    });
    assert_eq!(String::from_utf8_lossy(&status_line), format!("HTTP/1.1 {status}"));
    took
}

pub(super) fn run(report: &mut Report) {
    let stack = super::stack(&[]);
    let routes = [(8083, "/target"), (8080, "/target"), (4040, "/find")]
        .map(|(port, path)| (stack.http(port), path));
    for shape in ["random", "sorted", "all equal", "no pair"] {
        let rounds = [0; ROUNDS].map(|_| {
            let search = draw(shape);
            let parsing =
                milliseconds(|| drop(serde_json::from_slice::<Search>(search.0.as_bytes())));
            let [direct, gateway, router] =
                routes.each_ref().map(|(http, path)| time_to_answer(http, path, &search));
            [parsing, direct, gateway, router]
        });
        let [parsing, direct, gateway, router] =
            [0, 1, 2, 3].map(|column| median(rounds.map(|round| round[column]).into()));
        let measure = format!(
            "A million numbers, {shape} (gateway: {}; /find: {})",
            shown(gateway, "ms"),
            shown(router, "ms")
        );
        report.ratio(&measure, direct, ("parsing alone", parsing), "ms", Goal::AtMost(2.0));
    }

    let (finder, large, done) = (&routes[0].0, draw("no pair"), AtomicBool::new(false));
    let slowest = std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..40 {
                time_to_answer(finder, "/target", &large);
            }
            done.store(true, Ordering::Relaxed);
        });
        let small = || {
            std::thread::sleep(Duration::from_millis(1));
            milliseconds(|| drop(finder.post("/target", r#"{"data":[1,2],"target":3}"#).ok()))
        };
        std::iter::from_fn(|| (!done.load(Ordering::Relaxed)).then(small)).fold(0.0, f64::max)
    });
    report.figure("Slowest small /target while those run", slowest, "ms", Goal::AtMost(10.0));
}
