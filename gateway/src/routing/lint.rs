//! Finds routes that no request can reach.

use http::{HeaderValue, Method, Request};

use super::route::Route;
use super::snapshot::Snapshot;
use crate::message::Segment;

/// No real route has this name, so only a parameter or a wildcard takes it.
const UNUSED: &str = "x-0b1e5c7";

impl Snapshot {
    /// Each route is tried with the requests that rivals are least likely to take.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let deepest =
            self.routes.iter().map(|route| route.pattern.segments.len()).max().unwrap_or_default();
        let warning = |(number, route): (usize, &Route)| {
            let reason = self.why_unreachable(number, route, deepest)?;
            Some(format!("{} ({}) can never match: {reason}", route.place, route.name))
        };
        self.routes.iter().enumerate().filter_map(warning).collect()
    }

    fn why_unreachable(&self, number: usize, route: &Route, deepest: usize) -> Option<String> {
        let mut methods =
            route.conditions.methods.clone().unwrap_or_else(|| Vec::from_iter(UNUSED.parse().ok()));
        methods.retain(|method| !matches!(*method, Method::CONNECT | Method::TRACE));
        if methods.is_empty() {
            return Some("the gateway passes on neither CONNECT nor TRACE".into());
        }
        let mut request = Request::new(()).into_parts().0;
        for (name, value) in &route.conditions.headers {
            match HeaderValue::try_from(value) {
                _ if self.protected.contains(name) => {
                    return Some(format!("auth sets {name}, so it is removed from every request"));
                }
                Ok(sendable) if value.trim() == value => {
                    request.headers.append(name, sendable);
                }
                _ => return Some(format!("no request can have that value in {name}")),
            }
        }
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&route.conditions.query)
            .finish();
        let segments = route.pattern.segments.iter().map(|segment| match segment {
            Segment::Fixed(text) => format!("/{}", upstream::escape_bytes(text)),
            Segment::Parameter(_) => format!("/{UNUSED}"),
        });
        let start: String = segments.collect();
        let most_extra =
            if route.pattern.open_ended { deepest + 1 - route.pattern.segments.len() } else { 0 };
        let mut rivals = Vec::new();
        for extra in 0..=most_extra {
            request.uri =
                format!("{start}{}/?{query}", format!("/{UNUSED}").repeat(extra)).parse().ok()?;
            for (host, method) in
                route.each_host().flat_map(|host| methods.iter().map(move |method| (host, method)))
            {
                match self.router.find(
                    &host.unwrap_or_default().replace('*', UNUSED),
                    method,
                    &request,
                ) {
                    Ok(winner) if winner == number => return None,
                    Ok(winner) => rivals.push(self.routes[winner].place.as_str()),
                    Err(_) => rivals.push("the check for ambiguous paths"),
                }
            }
        }
        rivals.sort_unstable();
        rivals.dedup();
        Some(format!("every request for it is taken by {}", rivals.join(" or ")))
    }
}
