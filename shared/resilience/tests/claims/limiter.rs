use crate::{ms, secs, seeded};
use proptest::{collection::vec, prelude::*};
use resilience::{Clock, KeyedLimiter, Limiter, Rate, address_key};
use std::time::Duration;

#[test]
fn after_an_idle_hour_a_burst_of_five_admits_exactly_five() {
    let ((clock, hands), rate) = (Clock::manual(), Rate::per_second(1).burst(5));
    let (single, keyed) = (
        Limiter::with_clock(rate, clock.clone()).unwrap(),
        KeyedLimiter::with_clock(rate, 10, clock).unwrap(),
    );
    for _ in 0..2 {
        hands.advance(secs(3600));
        let answers = testkit::at_once(20, |_| {
            (single.check().is_allowed(), keyed.check("key").is_allowed())
        });
        assert_eq!(answers.iter().filter(|answer| answer.0).count(), 5);
        assert_eq!(answers.iter().filter(|answer| answer.1).count(), 5);
    }
}

#[test]
fn a_clock_that_steps_back_neither_loses_nor_adds_tokens() {
    let ((clock, hands), rate) = (Clock::manual(), Rate::per_second(1).burst(5));
    let (single, keyed) = (
        Limiter::with_clock(rate, clock.clone()).unwrap(),
        KeyedLimiter::with_clock(rate, 10, clock).unwrap(),
    );
    for (time, asked, granted) in [(1000, 2, 2), (10, 9, 3), (1000, 9, 0), (1001, 9, 1)] {
        hands.set(secs(time));
        assert_eq!((0..asked).filter(|_| single.check().is_allowed()).count(), granted);
        assert_eq!((0..asked).filter(|_| keyed.check("key").is_allowed()).count(), granted);
    }
}

#[test]
fn a_million_keys_neither_grow_memory_nor_free_a_throttled_key() {
    let (clock, hands) = Clock::manual();
    let limiter = KeyedLimiter::with_clock(Rate::per_minute(1), 4096, clock).unwrap();
    assert!(limiter.check("greedy").is_allowed());
    for key in 0..1_000_000u32 {
        hands.advance(Duration::from_micros(10));
        assert!(limiter.check(&key).is_allowed());
        if key % 50_000 == 0 {
            assert!(!limiter.check("greedy").is_allowed());
            assert!(limiter.keys() <= 4096);
        }
    }
}

#[test]
fn an_ipv6_network_is_one_key_and_a_mapped_address_is_its_ipv4() {
    let key = |address: &str| address_key(address.parse().unwrap());
    assert_eq!(key("2001:db8::1"), key("2001:db8::ffff:2"));
    assert_ne!(key("2001:db8::1"), key("2001:db8:0:1::1"));
    assert_eq!(key("::ffff:192.0.2.1"), key("192.0.2.1"));
    assert_ne!(key("::ffff:192.0.2.1"), key("::ffff:192.0.2.2"));
}

#[tokio::test(start_paused = true)]
async fn acquire_paces_calls() {
    let (limiter, began) = (
        Limiter::with_clock(Rate::per_second(10).burst(1), Clock::tokio()).unwrap(),
        tokio::time::Instant::now(),
    );
    for _ in 0..11 {
        limiter.acquire().await;
    }
    assert_eq!(began.elapsed(), secs(1));
}

#[test]
fn the_system_clock_refills_no_faster_than_the_rate() {
    let began = std::time::Instant::now();
    let limiter = Limiter::new(Rate::per_second(50).burst(1)).unwrap();
    for _ in 0..3 {
        testkit::wait_until("a token comes", || limiter.check().is_allowed());
    }
    assert!(began.elapsed() >= ms(39));
}

proptest! {
    #![proptest_config(seeded())]

    /// The model counts its tokens in thousandths, and tops them up at each call.
    #[test]
    fn buckets_agree_with_a_plain_model(
        per_second in proptest::sample::select(vec![1u32, 2, 5, 8, 40, 125, 1000]),
        burst in 1..20u32,
        gaps in vec(prop_oneof![3 => Just(0), 2 => 0..30u64, 1 => 0..3000u64], 0..300),
    ) {
        let ((clock, hands), rate) = (Clock::manual(), Rate::per_second(per_second).burst(burst));
        let single = Limiter::with_clock(rate, clock.clone()).unwrap();
        let keyed = KeyedLimiter::with_clock(rate, 10, clock).unwrap();
        let full = u64::from(burst) * 1000;
        let time_to_earn = |thousandths: u64| ms(thousandths) / per_second;
        let mut held = full;
        for gap in gaps {
            hands.advance(ms(gap));
            held = full.min(held + gap * u64::from(per_second));
            prop_assert_eq!(single.peek(), keyed.peek("key"));
            prop_assert_eq!(u64::from(single.peek().remaining()), held / 1000);
            let wait = (held < 1000).then(|| time_to_earn(1000 - held));
            held -= if wait.is_none() { 1000 } else { 0 };
            let decision = single.check();
            prop_assert_eq!(decision, keyed.check("key"));
            prop_assert_eq!((decision.limit(), decision.wait()), (burst, wait));
            prop_assert_eq!((u64::from(decision.remaining()), decision.reset()), (held / 1000, time_to_earn(full - held)));
        }
    }
}
