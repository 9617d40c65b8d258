//! The real process, since these depend on its environment, its limits and its log.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::Value;
use testkit::{
    Answer, Certificate, ClosedPort, Http, Process, Redis, Upstream, clean_command, free_port,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_target-router");

struct Router {
    process: Process,
    http: Http,
    _upstream: Upstream,
}

impl Router {
    fn start(variables: &[(&str, &str)]) -> Self {
        Self::start_with(clean_command(PROGRAM), variables)
    }

    fn start_with(mut command: Command, variables: &[(&str, &str)]) -> Self {
        let (port, upstream) =
            (free_port(), Upstream::start(|_| Answer::json(200, r#"{"args":{}}"#)));
        command.env("PORT", port.to_string()).env("WORKERS", "1").env("TOKENS", "1000000");
        command.env("HTTPBIN_URL", upstream.url()).env("TARGET_FINDER_LINK", upstream.url());
        let mut process = Process::spawn(command.envs(variables.iter().copied()));
        process.wait_for_port(port);
        let http = Http::new(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        Self { process, http, _upstream: upstream }
    }

    /// Sends requests, each of which must be served, until `holds` is true of the health report.
    fn until_health(&mut self, what: &str, holds: impl Fn(u16, &Value) -> bool) {
        self.process.wait_until(what, |_| {
            assert_eq!(self.http.post("/find", r#"{"data":[1,2]}"#).status, 200);
            let ready = self.http.get("/health/ready");
            holds(ready.status, &ready.json())
        });
    }

    fn until_redis_fails(&mut self, readiness: u16, reason: &str) {
        self.until_health(reason, |status, health| {
            status == readiness && health["redis"]["error"].to_string().contains(reason)
        });
    }

    fn until_logged(&mut self, text: &str) {
        self.process.wait_until(text, |process| {
            self.http.post("/find", r#"{"data":[1,2]}"#);
            process.output().lines().any(|line| line.contains("WARN") && line.contains(text))
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_soft_limit_on_open_files_is_raised() {
    let mut shell = clean_command("/bin/sh");
    shell.args(["-c", "ulimit -Sn 64; ulimit -Hn 900; exec \"$0\"", PROGRAM]);
    let router = Router::start_with(shell, &[]);
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", router.process.pid())).unwrap();
    let files = limits.lines().find(|line| line.contains("open files")).unwrap();
    assert_eq!(files.split_whitespace().nth(3), Some("900"));
}

#[test]
fn the_proxy_carries_third_party_calls_and_its_refusal_is_logged() {
    let proxy = Upstream::start(|_| Answer::status(407));
    let mut router =
        Router::start(&[("HTTPBIN_URL", "https://httpbin.test"), ("https_proxy", &proxy.url())]);
    router.until_logged("the proxy refused the tunnel with status 407");
    assert!(proxy.seen().iter().all(|seen| seen.target == "httpbin.test:443"));
}

#[test]
fn a_collector_that_refuses_spans_is_logged_and_gets_the_given_name() {
    let collector = Upstream::start(|_| Answer::status(401));
    let mut router = Router::start(&[
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &(collector.url() + "/spans")),
        ("OTEL_SERVICE_NAME", "router-eu"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ]);
    router.until_logged("the trace collector responded 401");
    assert_eq!(collector.seen()[0].target, "/spans");
    assert!(collector.seen()[0].text().contains("router-eu"));
}

#[test]
fn a_redis_that_is_down_is_logged_and_leaves_the_process_ready() {
    let nobody = ClosedPort::hold();
    let mut router = Router::start(&[("REDIS_URL", &format!("redis://{}", nobody.address()))]);
    router.until_redis_fails(200, "refused");
    router.until_logged("Redis");
}

#[test]
#[ignore = "needs redis-server"]
fn redis_refusals_are_logged_and_shown_and_only_bad_credentials_fail_readiness() {
    let redis = Redis::start();
    redis.cli(&["acl", "setuser", "shop", "on", ">secret", "~*", "+@all", "-@scripting", "-ping"]);
    let url = |login: &str| redis.url().replace("//", &format!("//{login}@"));

    let mut router = Router::start(&[("REDIS_URL", &url("shop:secret"))]);
    router.until_redis_fails(200, "evalsha");
    router.until_logged("evalsha");
    redis.cli(&["acl", "setuser", "shop", "+@all"]);
    router.until_health("Redis is used", |_, health| health["redis"]["status"] == "UP");
    redis.cli(&["config", "set", "maxmemory", "1"]);
    router.until_redis_fails(200, "maxmemory");

    Router::start(&[("REDIS_URL", &url("shop:wrong"))]).until_redis_fails(503, "WRONGPASS");
    redis.cli(&["config", "set", "requirepass", "other"]);
    Router::start(&[("REDIS_URL", &redis.url())]).until_redis_fails(503, "NOAUTH");
}

#[test]
#[ignore = "needs redis-server and openssl"]
fn rediss_works_once_ssl_cert_file_names_the_certificate() {
    let certificate = Certificate::self_signed();
    let (redis, port) = Redis::start_with_tls(&certificate);
    redis.cli(&["acl", "setuser", "shop", "on", ">secret", "~ratelimit:*", "+@all"]);
    let url = ("REDIS_URL", &*format!("rediss://shop:secret@localhost:{port}"));
    Router::start(&[url]).until_redis_fails(503, "certificate");

    let file = certificate.file();
    let mut router = Router::start(&[url, ("SSL_CERT_FILE", file.to_str().unwrap())]);
    router.until_health("a bucket is in Redis", |status, _| {
        status == 200 && redis.cli(&["keys", "*"]).contains("ratelimit:")
    });
}
