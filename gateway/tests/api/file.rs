use chassis::{Background, Env};
use testkit::{Answer, Http, Upstream};

use crate::write;

fn check(yaml: &str) -> Result<String, String> {
    let (_folder, path) = write(yaml, &[]);
    gateway::check(path, Env::default()).map_err(|error| error.to_string())
}

#[test]
fn a_bad_file_is_refused_with_the_key_and_the_cause() {
    let (up, route) = ("servers: ['http://localhost:1']", "path: /a, upstream: up");
    let part = |path| format!("{{upstream: up, path: '{path}'}}");
    for (upstream, route, top, named) in [
        ("servers: []", route, "", "upstreams.up.servers"),
        ("servers: [localhost]", route, "", "upstreams.up.servers[0]: expected a URL"),
        (&format!("{up}, timeot: 1s"), route, "", "unknown field `timeot`"),
        (&format!("{up}, timeout: 0s"), route, "", "upstreams.up.timeout"),
        (
            &format!("{up}, breaker: {{failure_rate: 50}}"),
            route,
            "",
            "upstreams.up.breaker.failure_rate",
        ),
        (&format!("{up}, hedge: {{delay: 1s}}"), route, "", "unknown field `delay`"),
        (&format!("{up}, ca_file: absent.pem"), route, "", "absent.pem"),
        (
            up,
            "path: /a, upstream: down",
            "",
            "routes[0].upstream: `down` is not defined; the names are [up]",
        ),
        (up, "path: /a*, upstream: up", "", "routes[0].path"),
        (up, "path: '/a/:id', upstream: up", "", "write `{id}` for a parameter"),
        (&format!("{up}, budget: {{max_saved: 0}}"), route, "", "upstreams.up.budget.max_saved"),
        (up, "path: /a", "", "either `upstream` or `compose`"),
        (
            up,
            &format!("{route}}}, {{path: /a/, upstream: up"),
            "",
            "routes[1]: takes the same requests as routes[0]",
        ),
        (up, &format!("{route}, rewrite: '/{{id}}'"), "", "routes[0].rewrite"),
        (up, &format!("{route}, max_body: 1 lot"), "", "routes[0].max_body"),
        (up, &format!("{route}, rate_limit: {{burst: 1}}"), "", "exactly one of"),
        (up, &format!("{route}, rate_limit: {{per_minute: 1, by: api_key}}"), "", "needs `auth`"),
        (
            up,
            &format!("{route}, auth: keys"),
            "auth: {keys: {api_keys: {keys: {ann: }}}}",
            "has no keys",
        ),
        (
            up,
            route,
            "auth: {keys: {api_keys: {keys: {ann: hunter2}}}}",
            "auth.keys.api_keys.keys.ann: expected sha256",
        ),
        (
            up,
            route,
            "auth: {a: {jwt: {algorithms: [HS256], issuer: a, audience: b, secret: hunter2}}}",
            "auth.a.jwt.secret",
        ),
        (up, route, "cors: {origins: ['*'], credentials: true}", "yaml: cors.origins"),
        (up, route, "listen: 8080", "HOST:PORT"),
        (up, route, "redis: ${NOT_SET}", "the variable NOT_SET is not set"),
        (
            up,
            &format!("path: /a, compose: {{a: {}, b: {}}}", part("/{b.id}"), part("/{a.id}")),
            "",
            "in a circle",
        ),
        (
            up,
            &format!("path: /a, compose: {{a: {}, a: {}}}", part("/"), part("/")),
            "",
            "defined twice",
        ),
    ] {
        let error =
            check(&format!("upstreams: {{up: {{{upstream}}}}}\nroutes: [{{{route}}}]\n{top}"))
                .unwrap_err();
        assert!(
            error.contains(named) && error.contains("gateway.yaml") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn the_shipped_file_is_valid_with_a_byte_order_mark_and_crlf() {
    let saved = format!("\u{feff}{}", include_str!("../../gateway.yaml").replace('\n', "\r\n"));
    assert!(check(&saved).unwrap().ends_with("9 routes, 7 upstreams"));
}

#[test]
fn the_built_in_file_takes_addresses_and_a_banking_key_from_the_environment() {
    let server = Upstream::start(|seen| Answer::json(200, serde_json::json!(seen.target)));
    let (url, hash) = (
        server.url(),
        format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, b"key"))),
    );
    let upstreams = [
        "TAX_SERVICE",
        "JOKE_SERVICE",
        "TARGET_FINDER",
        "TARGET_ROUTER",
        "ACCOUNT_SERVICE",
        "BANK_RATES",
        "FUND_TRANSFER",
    ]
    .map(|name| format!("{name}_URL"));
    let mut variables = vec![
        ("ADMIN_PORT", "0"),
        ("BANKING_AUTH", "banking"),
        ("BANKING_API_KEY_HASH", &hash),
        ("TRUSTED_PROXIES", "::1, 192.0.2.0/24"),
    ];
    variables.extend(upstreams.iter().map(|name| (name.as_str(), url.as_str())));
    let running = Background::start(&variables, gateway::start).unwrap();
    let gateway = Http::new(running.address());
    assert_eq!(gateway.get("/joke").ok(), "/");
    for path in [
        "/overview/1",
        "/banking/account/a",
        "/banking/rates/a",
        "/banking/fundTransfer/a",
        "/actuator/health",
    ] {
        assert_eq!(gateway.get(path).status, 401);
    }
    let overview = gateway.request("GET", "/overview/1001").header("x-api-key", "key").send().ok();
    assert_eq!(overview["balance"], "/banking/fundTransfer/getBalance/1001");
}

#[test]
fn the_file_for_replicas_has_every_route_and_guard_of_the_built_in_one() {
    let files = [
        include_str!("../../gateway.yaml"),
        include_str!("../../../deploy/compose/replicas.gateway.yaml"),
    ];
    let [built_in, replicas] =
        files.map(|text| yaml_serde::from_str::<serde_json::Value>(text).unwrap());
    for key in ["admin_token", "auth", "docs", "trusted_proxies"] {
        assert_eq!(built_in[key], replicas[key], "{key}");
    }
    for route in built_in["routes"].as_array().unwrap() {
        assert!(replicas["routes"].as_array().unwrap().contains(route), "{route}");
    }
}
