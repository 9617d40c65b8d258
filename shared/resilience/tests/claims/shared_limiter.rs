use crate::secs;
use resilience::{Rate, Redis, RedisFailure, SharedLimiter};
use std::time::Instant;

fn limiter(redis: Redis) -> SharedLimiter {
    SharedLimiter::new("test", Rate::new(7, secs(3600)).burst(5), 100, Some(redis))
        .expect("valid settings")
}

/// A busy machine must not look like a dead Redis.
fn patient(url: &str) -> Redis {
    Redis::open(url).expect("a valid URL").with_timeout(secs(30))
}

async fn granted(limiter: &SharedLimiter, key: &str, asked: usize) -> usize {
    let mut granted = 0;
    for _ in 0..asked {
        granted += usize::from(limiter.check(key).await.is_allowed());
    }
    granted
}

async fn until_redis_decides(limiter: &SharedLimiter) {
    let began = Instant::now();
    loop {
        let fallbacks = limiter.fallbacks();
        let _ = limiter.check("probe").await;
        if limiter.fallbacks() == fallbacks {
            return;
        }
        assert!(began.elapsed() < secs(60), "Redis was never used again");
        tokio::time::sleep(crate::ms(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_processes_share_one_bucket() {
    let server = testkit::Redis::start();
    let [one, two] = [(); 2].map(|()| limiter(patient(&server.url())));
    assert_eq!(one.check("key").await.remaining(), 4);
    let (first, second) = tokio::join!(granted(&one, "key", 10), granted(&two, "key", 10));
    assert_eq!((first + second, one.fallbacks() + two.fallbacks()), (4, 0));
    assert!((secs(450)..secs(515)).contains(&two.check("key").await.wait().unwrap()));
    assert!(server.cli(&["pttl", "ratelimit:test:key"]).parse::<i64>().unwrap() > 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_step_back_of_the_redis_clock_changes_no_tokens() {
    let server = testkit::Redis::start();
    let limiter = limiter(patient(&server.url()));
    assert_eq!(granted(&limiter, "key", 2).await, 2);
    server.cli(&["hincrby", "ratelimit:test:key", "at", "86400000000"]);
    assert_eq!(granted(&limiter, "key", 9).await, 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_killed_redis_gives_no_fresh_burst_and_is_used_again() {
    let mut server = testkit::Redis::start();
    let limiter = limiter(patient(&server.url()));
    assert_eq!(granted(&limiter, "key", 3).await, 3);
    server.kill();
    assert_eq!((granted(&limiter, "key", 9).await, limiter.fallbacks()), (2, 9));
    server.restart();
    until_redis_decides(&limiter).await;
    assert_eq!(granted(&limiter, "key", 9).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_hung_redis_is_waited_for_once_and_is_used_again() {
    let server = testkit::Redis::start();
    let redis = Redis::open(&server.url()).unwrap();
    let limiter = limiter(redis.clone());
    until_redis_decides(&limiter).await;
    server.freeze();
    let ping = || {
        redis.run(
            |mut connection| async move { redis::cmd("PING").exec_async(&mut connection).await },
        )
    };
    assert!(matches!(ping().await, Err(RedisFailure::TimedOut)));
    assert!(matches!(ping().await, Err(RedisFailure::Skipped)));
    assert_eq!(granted(&limiter, "key", 9).await, 5);
    server.thaw();
    until_redis_decides(&limiter).await;
}

#[tokio::test]
async fn a_redis_that_never_was_leaves_local_limits() {
    let nobody = testkit::ClosedPort::hold();
    let limiter = limiter(patient(&format!("redis://{}", nobody.address())));
    assert_eq!((granted(&limiter, "key", 9).await, limiter.fallbacks()), (5, 9));
    assert!(
        !Redis::open("http://user:secret@localhost").unwrap_err().to_string().contains("secret")
    );
}
