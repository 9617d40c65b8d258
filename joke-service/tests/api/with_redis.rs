use testkit::{Answer, Redis, wait_for, wait_until};

use crate::Jokes;

fn index(redis: &Redis) -> Vec<String> {
    redis.cli(&["ZRANGE", "randomName:index", "0", "-1"]).lines().map(str::to_owned).collect()
}

/// Asks for jokes until a name has reached Redis, and gives the newest key.
fn tell_until_stored(jokes: &Jokes, redis: &Redis) -> String {
    wait_for("a name is stored", || {
        jokes.tell();
        index(redis).pop().filter(|key| key != "randomName:1")
    })
}

#[test]
#[ignore = "needs redis-server"]
fn a_name_is_kept_for_five_minutes_under_its_own_key_and_the_index_is_pruned() {
    let redis = Redis::start();
    redis.cli(&["ZADD", "randomName:index", "1", "randomName:1"]);
    let key = tell_until_stored(&Jokes::start(&[("REDIS_URL", &redis.url())]), &redis);
    assert!(redis.cli(&["GET", &key]).contains(r#""first_name":"Uma""#));
    assert!((240..=300).contains(&redis.cli(&["TTL", &key]).parse().unwrap()));
    assert!(!index(&redis).contains(&"randomName:1".to_owned()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_new_replica_serves_the_newest_name_that_is_still_there() {
    let redis = Redis::start();
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
    for (age, name) in [(9_000_000, Some("Older")), (5_000_000, Some("Newer")), (1_000_000, None)] {
        let key = format!("randomName:{}", now - age);
        redis.cli(&["ZADD", "randomName:index", &(now - age).to_string(), &key]);
        if let Some(name) = name {
            redis.cli(&["SET", &key, &format!(r#"{{"first_name":"The","last_name":"{name}"}}"#)]);
        }
    }
    let jokes = Jokes::start(&[("REDIS_URL", &redis.url())]);
    jokes.name_api.set(|_| Answer::status(500));
    assert_eq!(jokes.tell(), ["Joke 0: The Newer wins.", "name"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_hung_or_dead_redis_fails_no_request_and_is_used_again_when_it_returns() {
    let mut redis = Redis::start();
    let jokes = Jokes::start(&[("REDIS_URL", &redis.url())]);
    tell_until_stored(&jokes, &redis);
    redis.freeze();
    wait_until("Redis is given up on", || {
        jokes.tell();
        jokes.http.metric("joke_service_circuit_breaker_state", &[r#"name="redis""#]) == Some(3.0)
    });
    redis.kill();
    (0..50).for_each(|_| assert!(jokes.tell()[0].contains("Uma")));
    redis.restart();
    tell_until_stored(&jokes, &redis);
}
