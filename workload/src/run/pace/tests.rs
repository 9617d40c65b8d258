use std::collections::VecDeque;

use super::*;

/// Sends for `seconds` on 800 workers, to an API that decides at a time in seconds and responds
/// after 3 ms. Gives what was accepted and refused in each second.
fn simulate(seconds: u64, retry_after: u64, mut accepts: impl FnMut(f64) -> bool) -> Vec<[u32; 2]> {
    let start = Instant::now();
    let (mut pace, mut in_flight) = (Pace::new(start), VecDeque::new());
    let mut counts = vec![[0; 2]; seconds as usize];
    for millisecond in 0..seconds * 1000 {
        let now = start + Duration::from_millis(millisecond);
        let is_due = |(at, _): &mut (Instant, bool)| now - *at >= Duration::from_millis(3);
        while let Some((at, accepted)) = in_flight.pop_front_if(is_due) {
            match accepted {
                true => pace.accepted(),
                false => pace.refused(now, at, Duration::from_secs(retry_after)),
            }
        }
        while in_flight.len() < 800 && pace.wait(now).is_zero() {
            pace.sent(now);
            let accepted = accepts(millisecond as f64 / 1000.0);
            counts[millisecond as usize / 1000][usize::from(!accepted)] += 1;
            in_flight.push_back((now, accepted));
        }
    }
    counts
}

fn window(quota: impl Fn(f64) -> u32, length: f64, offset: f64) -> impl FnMut(f64) -> bool {
    let (mut current, mut used) = (-1.0, 0);
    move |now| {
        let window = ((now + offset) / length).floor();
        used = if window == current { used + 1 } else { 1 };
        current = window;
        used <= quota(now)
    }
}

fn bucket(rate: f64, depth: f64) -> impl FnMut(f64) -> bool {
    let (mut tokens, mut last) = (depth, 0.0);
    move |now| {
        (tokens, last) = ((tokens + (now - last) * rate).min(depth), now);
        let accepted = tokens >= 1.0;
        tokens -= f64::from(u8::from(accepted));
        accepted
    }
}

fn total(counts: &[[u32; 2]], which: usize) -> f64 {
    counts.iter().map(|second| f64::from(second[which])).sum()
}

#[track_caller]
fn assert_near_quota(counts: &[[u32; 2]], quota: f64) {
    assert!(total(counts, 0) >= 0.9 * quota * counts.len() as f64, "too slow: {counts:?}");
    let (accepted, refused) = (total(&counts[1..], 0), total(&counts[1..], 1));
    assert!(refused < 0.1 * (accepted + refused), "too many refusals: {counts:?}");
}

#[test]
fn any_kind_of_quota_is_used_to_90_percent_with_under_10_percent_refused() {
    let mut random = fastrand::Rng::with_seed(429);
    for quota in [20, 200, 200, 200, 200, 3000] {
        let (rate, retry_after) = (f64::from(quota), random.u64(0..2));
        let offset = random.f64();
        assert_near_quota(&simulate(12, retry_after, window(|_| quota, 1.0, offset)), rate);
        for depth in [rate / 10.0, rate, rate * 3.0] {
            assert_near_quota(&simulate(15, retry_after, bucket(rate, depth)), rate);
        }
    }
}

#[test]
fn the_rate_follows_a_quota_up_and_down() {
    let quota = |now| if (10.0..40.0).contains(&now) { 2000 } else { 200 };
    let counts = simulate(60, 1, window(quota, 1.0, 0.3));
    assert_near_quota(&counts[22..39], 2000.0);
    assert_near_quota(&counts[48..], 200.0);
}

#[test]
fn a_long_retry_after_pauses_everything() {
    let counts = simulate(120, 20, window(|_| 1000, 20.0, 0.0));
    assert!(total(&counts, 0) >= 3000.0 && total(&counts[1..], 1) < 100.0, "{counts:?}");
}

#[test]
fn refusals_that_ignore_the_rate_do_not_starve_the_run() {
    let mut random = fastrand::Rng::with_seed(7);
    let counts = simulate(40, 0, |_| random.f64() > 0.1);
    assert!(total(&counts[30..], 0) > total(&counts[2..12], 0) / 2.0, "{counts:?}");
}

#[test]
fn an_api_that_refuses_everything_is_asked_rarely() {
    assert!(total(&simulate(120, 0, |_| false)[10..], 1) < 15.0);
}
