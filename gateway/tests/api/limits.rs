use testkit::{Redis, at_once, wait_until};

use crate::{Gateway, echo, file};

const LIMITED: &str = "{path: /*, upstream: up, rate_limit: {per_hour: 1, burst: 5}}";

fn passed(gateway: &Gateway, asked: usize, client: impl Fn(usize) -> String) -> usize {
    (0..asked)
        .filter(|turn| gateway.get_with("/", "x-forwarded-for", &client(*turn)).status == 200)
        .count()
}

#[test]
fn of_twenty_at_once_exactly_the_burst_passes() {
    let server = echo();
    let gateway = Gateway::before(&[&server], "", LIMITED);
    let replies = at_once(20, |_| gateway.get("/"));
    assert_eq!(
        (replies.iter().filter(|reply| reply.status == 200).count(), server.calls()),
        (5, 5)
    );
    assert!(replies.iter().all(|reply| reply.header("x-rate-limit-limit") == Some("5")));
    let refused = gateway.get("/");
    refused.assert_problem(429, "rate limit");
    assert!(
        refused.header("retry-after").is_some()
            && refused.header("x-rate-limit-remaining") == Some("0")
    );
}

#[test]
fn a_changing_forwarded_address_gains_nothing() {
    let server = echo();
    assert_eq!(
        passed(&Gateway::before(&[&server], "", LIMITED), 9, |turn| format!("192.0.2.{turn}")),
        5
    );
    let gateway =
        Gateway::start(&format!("trusted_proxies: [127.0.0.1]\n{}", file(&[&server], "", LIMITED)));
    assert_eq!(passed(&gateway, 9, |turn| format!("192.0.2.{turn}, 198.51.100.1")), 5);
    assert_eq!(passed(&gateway, 9, |turn| format!("2001:db8::{turn}")), 5);
    assert_eq!(passed(&gateway, 9, |turn| format!("192.0.2.{turn}")), 9);
}

#[test]
#[ignore = "needs redis-server"]
fn gateways_share_a_limit_through_redis_and_outlast_it() {
    let (server, mut redis) = (echo(), Redis::start());
    let yaml = format!(
        "redis: {}\ntrusted_proxies: [127.0.0.1]\n{}",
        redis.url(),
        file(&[&server], "", LIMITED)
    );
    let [one, two] = [(); 2].map(|()| Gateway::start(&yaml));
    let fallbacks = || {
        [&one, &two].map(|gateway| gateway.admin.metric("gateway_rate_limit_fallbacks_total", &[]))
    };
    // A busy machine can make Redis late, so a round counts only if Redis decided all of it.
    let mut clients = (0u32..).map(|number| std::net::Ipv4Addr::from(number).to_string());
    let mut shares_a_limit = || {
        let (client, before) = (clients.next().unwrap(), fallbacks());
        let total = passed(&one, 4, |_| client.clone()) + passed(&two, 4, |_| client.clone());
        fallbacks() == before && (assert_eq!(total, 5), true).1
    };
    wait_until("Redis decides", &mut shares_a_limit);

    redis.freeze();
    let before = fallbacks();
    assert_eq!(passed(&one, 9, |_| "192.0.2.1".into()), 5);
    assert!(fallbacks()[0] > before[0]);
    redis.restart();
    wait_until("Redis decides again", &mut shares_a_limit);
}

#[test]
fn a_client_that_is_refused_spends_nothing_from_the_shared_limit() {
    let limits = "[{per_hour: 3, by: all}, {per_hour: 2}]";
    let gateway = Gateway::start(&format!(
        "trusted_proxies: [127.0.0.1]\nroutes: [{{path: /, respond: {{}}, rate_limit: {limits}}}]"
    ));
    let from = |last| gateway.get_with("/", "x-forwarded-for", &format!("10.0.0.{last}")).status;
    assert_eq!([1, 1, 1, 1, 2, 2].map(from), [200, 200, 429, 429, 200, 429]);
}
