//! Says what would happen to a request, with no network: `--explain`, and the file's `tests`.

use std::net::Ipv4Addr;

use chassis::SettingsError;
use http::{HeaderName, HeaderValue, Request, Uri};

use super::prepare::Routed;
use super::snapshot::Snapshot;
use crate::config::file::TestSettings;
use crate::config::{at, ensure};
use crate::message::{ClientConnection, RequestContext};

const NONE: &str = "none";

fn route<'a>(
    snapshot: &'a Snapshot,
    line: &str,
    headers: &[(String, String)],
) -> Result<Routed<'a>, SettingsError> {
    let (method, url) = line.trim().split_once(' ').unwrap_or(("GET", line));
    let uri = url
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|uri| uri.scheme().is_some() || url.trim().starts_with('/'));
    let uri = uri
        .ok_or("expected a method and a URL, such as `GET https://shop.example/orders`")
        .map_err(at("request"))?;
    let mut head = Request::new(()).into_parts().0;
    let connection = ClientConnection::new(
        Ipv4Addr::LOCALHOST.into(),
        uri.scheme_str() == Some("https"),
        None,
        Default::default(),
    );
    (head.method, head.uri) = (method.to_uppercase().parse().map_err(at("request"))?, uri);
    for (name, value) in headers {
        let name = HeaderName::try_from(name.trim()).map_err(at("headers"))?;
        head.headers.append(name, HeaderValue::try_from(value.trim()).map_err(at("headers"))?);
    }
    head.headers.entry(http::header::HOST).or_insert(HeaderValue::from_static("localhost"));
    Ok(snapshot.route(head, connection, None))
}

/// Each route whose host and path match, in the order in which they are tried.
fn candidates(snapshot: &Snapshot, request: &RequestContext, winner: Option<&str>) -> Vec<String> {
    let (mut lines, mut is_decided) = (Vec::new(), false);
    snapshot.router.search(request.host(), request.path(), &mut |conditions, number| {
        let route = &snapshot.routes[number];
        let verdict = match conditions.mismatch(&request.head) {
            _ if winner == Some(&route.place) => {
                (is_decided = true, "chosen, as the most specific".to_owned()).1
            }
            _ if !conditions.takes_method(&request.head.method) => {
                "does not take this method".into()
            }
            Some(name) => format!("needs another value in {name}"),
            None if is_decided => "is less specific".into(),
            None => "matches".into(),
        };
        lines.push(format!("  {} ({}): {verdict}", route.name, route.place));
        false
    });
    lines
}

pub(crate) fn explain(
    snapshot: &Snapshot,
    line: &str,
    headers: &[(String, String)],
) -> Result<String, SettingsError> {
    let Routed { request, route, .. } = route(snapshot, line, headers)?;
    let candidates =
        candidates(snapshot, &request, route.as_ref().ok().map(|route| route.place.as_str()));
    let mut lines = vec![match &route {
        Ok(route) => format!("Route: {}", route.name),
        Err(error) => format!("No route: {} {}", error.status(), error.cause()),
    }];
    if !candidates.is_empty() {
        lines.push("Routes for this host and path, the most specific first:".into());
        lines.extend(candidates);
    }
    if let Ok(route) = route {
        let filters: Vec<_> = route.filters.describe().collect();
        lines.push(format!("Filters:{}", if filters.is_empty() { " none" } else { "" }));
        lines.extend(filters.iter().map(|line| format!("  {line}")));
        lines.push("Then:".into());
        lines.extend(route.action.describe(&request).iter().map(|line| format!("  {line}")));
    }
    Ok(lines.join("\n"))
}

pub(super) fn run_test(snapshot: &Snapshot, test: &TestSettings) -> Result<(), SettingsError> {
    ensure(
        test.route.is_some() || test.auth.is_some() || test.upstream.is_some(),
        "route",
        "a test needs `route`, `auth` or `upstream`",
    )?;
    let route = route(snapshot, &test.request, &test.headers.0)?.route.ok();
    let failed = |key, expected: &str, found: String| {
        let found = if found.is_empty() { NONE } else { &found };
        Err(SettingsError::new(
            key,
            format!("`{}` should get `{expected}`, and gets `{found}`", test.request),
        ))
    };
    let is_route = |expected: &str| {
        route.map_or(expected == NONE, |route| expected == route.path || expected == &*route.name)
    };
    if let Some(expected) = test.route.as_ref().filter(|expected| !is_route(expected)) {
        return failed(
            "route",
            expected,
            route.map(|route| route.name.to_string()).unwrap_or_default(),
        );
    }
    if let Some(expected) = &test.auth {
        let mut found = route.map(|route| route.auth.clone()).unwrap_or_default();
        let mut wanted: Vec<_> = expected.0.iter().filter(|name| *name != NONE).cloned().collect();
        found.sort();
        wanted.sort();
        if found != wanted {
            return failed("auth", &expected.0.join(", "), found.join(", "));
        }
    }
    let upstreams: Vec<_> = route
        .iter()
        .flat_map(|route| route.action.upstreams())
        .map(|(upstream, _)| upstream.name())
        .collect();
    match &test.upstream {
        Some(expected) if !upstreams.contains(&expected.as_str()) => {
            failed("upstream", expected, upstreams.join(", "))
        }
        _ => Ok(()),
    }
}
