//! Jokes from a cold start, when both APIs take 150 ms and one has a quota.

use std::time::{Duration, Instant};

use testkit::at_once;

use crate::report::{Report, shown};

const SECONDS: u32 = 10;

pub(super) fn run(report: &mut Report) {
    for rate in [5, 1000] {
        let stack = super::stack(&[]);
        for api in ["names", "jokes"] {
            stack
                .http(5001)
                .request("PUT", &format!("/faults/{api}/slow?delay_ms=150"))
                .body("")
                .send()
                .ok();
        }
        let (callers, start) = (rate.min(400), Instant::now() + Duration::from_millis(500));
        let answers = at_once(callers as usize, |caller| {
            let http = stack.http(9090);
            let ask = |number: u32| {
                // Latency counts from when the request was due, so a stall cannot hide.
                let due = start + Duration::from_secs(1) * number / rate;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                let reply = http.get("/");
                let fresh =
                    reply.header("x-from-cache").is_some_and(|parts| !parts.contains("joke"));
                (due.elapsed(), reply.status == 200 && fresh)
            };
            (caller as u32..rate * SECONDS).step_by(callers as usize).map(ask).collect::<Vec<_>>()
        });
        let mut answers = answers.concat();
        answers.sort();
        let p95 = answers[answers.len() * 95 / 100].0.as_secs_f64() * 1e3;
        let bad = answers.iter().filter(|(_, good)| !good).count();
        report.judged(
            &format!("Jokes at {rate} requests/s, 150 ms upstreams"),
            format!("p95 {}; {bad} failed or stale", shown(p95, "ms")),
            String::new(),
            ("p95 under 165 ms; none".into(), p95 < 165.0 && bad == 0),
        );
    }
}
