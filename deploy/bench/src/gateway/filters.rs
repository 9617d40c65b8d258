//! Processor time for a request through each filter, beside nginx where it has the same one.

use super::load::Load;
use super::proxies::{Job, Kind};
use crate::report::{Goal, Report, shown};

/// The hash is that of `key`, and the token is signed with the secret and expires in 2100.
const SCHEMES: &str = "auth: {
    keys: {api_keys: {keys: {a: {hash: 'sha256:2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683', scopes: [read]}}}},
    tokens: {jwt: {algorithms: [HS256], issuer: i, audience: a, secret: a-secret-for-the-benchmark-alone}},
    portal: {forward: {url: 'http://127.0.0.1:ORIGIN/check'}}},";
const HEADERS: &str = "wrk.headers['x-api-key'] = 'key'; wrk.headers['origin'] = 'https://a.test'
    wrk.headers['accept-encoding'] = 'gzip'
    wrk.headers['authorization'] = 'Bearer eyJhbGciOiJIUzI1NiJ9.eyJpc3MiOiJpIiwiYXVkIjoiYSIsInN1YiI6InMiLCJleHAiOjQxMDI0NDQ4MDB9.yMqDBhmNbQxRp7_QSsAW3dr_kPzkmBH7gKjh8EaWUG0'";
const NGINX_HTTP: &str = "limit_req_zone $binary_remote_addr zone=clients:1m rate=1000000r/s;";
/// nginx keeps the connection of a subrequest only if the response has no body.
const NGINX_SERVER: &str = "location = /side { internal; proxy_pass http://origin/check; proxy_http_version 1.1; proxy_set_header Connection ''; }";

/// Each has a name, the keys of our route, and nginx's directives.
const FILTERS: [(&str, &str, Option<&str>); 12] = [
    ("none", "", Some("")),
    (
        "headers",
        "request_headers: {set: {x-client: '{client.ip}'}}, response_headers: {set: {x-frame-options: deny}}",
        Some("proxy_set_header x-client $remote_addr; add_header x-frame-options deny;"),
    ),
    (
        "allow",
        "allow: [10.0.0.0/8, 127.0.0.0/8]",
        Some("allow 10.0.0.0/8; allow 127.0.0.0/8; deny all;"),
    ),
    (
        "rate_limit",
        "rate_limit: {per_second: 1000000}",
        Some("limit_req zone=clients burst=1000000 nodelay;"),
    ),
    (
        "gzip, 20 KB",
        "compress: true",
        Some("gzip on; gzip_comp_level 4; gzip_types text/plain; gzip_proxied any;"),
    ),
    ("mirror", "mirror: {upstream: other}", Some("mirror /side;")),
    ("forward auth", "auth: portal", Some("auth_request /side;")),
    ("API key and scope", "auth: keys, require: {scopes: [read]}", None),
    ("JWT", "auth: tokens", None),
    ("cors", "cors: {origins: ['https://a.test']}", None),
    ("rewrite", "rewrite: /v2/", Some("rewrite ^/(.*) /v2/$1 break;")),
    ("split", "split: [{upstream: origin, weight: 9}, {upstream: other, weight: 1}]", None),
];

/// Runs the rows whose name holds `only`.
pub(crate) fn filters(report: &mut Report, only: &str) {
    let origin = super::origin();
    for (name, ours, nginx) in FILTERS.into_iter().filter(|row| row.0.contains(only)) {
        let job = Job {
            ours: [
                SCHEMES.replace("ORIGIN", &origin.server.port.to_string()),
                String::new(),
                ours.into(),
            ],
            nginx: [NGINX_HTTP, NGINX_SERVER, nginx.unwrap_or_default()].map(str::to_owned),
            ..Job::forward_to(origin.server.port)
        };
        let load = Load::Http1(if name.starts_with("gzip") { "/text" } else { "/small" }, HEADERS);
        let costs = load.costs(&[Kind::Breakwater, Kind::Nginx].map(|kind| kind.start(&job)));
        let measure = format!("Gateway filter: {name}");
        match nginx {
            Some(_) => {
                report.ratio(&measure, costs[0], ("nginx", costs[1]), "µs", Goal::AtMost(1.0))
            }
            None => report.note(
                &measure,
                &shown(costs[0], "µs"),
                &format!("nginx with no filter {}", shown(costs[1], "µs")),
            ),
        }
    }
}
