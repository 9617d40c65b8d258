//! A route that asks several upstreams at once and answers with one JSON object.

mod json;
mod plan;

use actix_http::StatusCode;
use actix_http::header::{self, HeaderName, HeaderValue};
use bytes::Bytes;
use chassis::Problem;
use client::wire::Head;
use client::{Blame, Outgoing};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use futures_util::stream::{FuturesUnordered, StreamExt};
use json::Failure;
pub(crate) use json::fetch_json;
pub(crate) use plan::PartSettings;
use plan::{HoleSource, Part};

use crate::answer::{self, Answer};
use crate::caller::Caller;
use crate::proxy::fields;
use crate::routing::Pattern;

const MISSING_PARTS: HeaderName = HeaderName::from_static("x-missing-parts");

pub(crate) struct Composition {
    /// In the file's order, which is the answer's.
    parts: Vec<Part>,
    /// Each part comes after those whose fields it uses.
    order: Vec<usize>,
}

type Pending<'a> = Shared<LocalBoxFuture<'a, Result<Bytes, Failure>>>;

impl Composition {
    pub(crate) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.scope.as_str())
    }

    /// The first required part to fail ends the request, and the others are dropped.
    pub(crate) async fn serve(&self, caller: &Caller<'_>) -> Result<Answer, Problem> {
        let mut started: Vec<Option<Pending<'_>>> = vec![None; self.parts.len()];
        for &number in &self.order {
            let part = &self.parts[number];
            let needs =
                part.needs().filter_map(|other| Some((other, started[other].clone()?))).collect();
            started[number] = Some(fetch(part, needs, caller).boxed_local().shared());
        }
        let numbered = started.into_iter().flatten().enumerate();
        let mut pending: FuturesUnordered<_> =
            numbered.map(|(number, part)| part.map(move |result| (number, result))).collect();
        let mut values = vec![None; self.parts.len()];
        while let Some((number, result)) = pending.next().await {
            match result {
                Err(failure) if !self.parts[number].optional => {
                    return failed(&self.parts[number], failure);
                }
                result => values[number] = result.ok(),
            }
        }
        Ok(self.assemble(&values))
    }

    fn assemble(&self, values: &[Option<Bytes>]) -> Answer {
        let (mut object, mut missing) = (Vec::new(), Vec::new());
        for (part, value) in self.parts.iter().zip(values) {
            let opening: &[u8] = if object.is_empty() { b"{\"" } else { b",\"" };
            for piece in
                [opening, part.name.as_bytes(), b"\":", value.as_deref().unwrap_or(b"null")]
            {
                object.extend_from_slice(piece);
            }
            missing.extend(value.is_none().then_some(part.name.as_str()));
        }
        object.push(b'}');
        let mut answer = answer::ok(answer::JSON, object);
        // Any part may be private.
        answer.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if !missing.is_empty() {
            answer
                .headers_mut()
                .insert(MISSING_PARTS, missing.join(", ").try_into().expect("names are plain"));
        }
        answer
    }
}

async fn fetch(
    part: &Part,
    needs: Vec<(usize, Pending<'_>)>,
    caller: &Caller<'_>,
) -> Result<Bytes, Failure> {
    let mut known = Vec::new();
    for (number, pending) in needs {
        known.push((number, pending.await?));
    }
    let target = part.target.fill(|hole| match &hole.source {
        HoleSource::Segment(position) => Some(Pattern::value_at(caller.head.uri.path(), *position)),
        HoleSource::Field(other, keys) => {
            json::scalar_at(&known.iter().find(|(number, _)| number == other)?.1, keys)
        }
    });
    let target = target.map_err(|hole| {
        let detail = format!(
            "the part {} needs {}, which is missing or cannot go into a path",
            part.name, hole.name
        );
        Failure::Problem(match hole.source {
            HoleSource::Segment(_) => Problem::malformed(detail),
            HoleSource::Field(..) => {
                Problem::new(StatusCode::BAD_GATEWAY, detail).blaming(Blame::Upstream)
            }
        })
    })?;
    let fields = |head: &mut Head<'_>| {
        fields::write_request(head, caller, applies_to_parts);
        head.field(&header::ACCEPT, &answer::JSON);
    };
    let request = part.upstream.get(caller, &target, &part.scope, &fields);
    let deadline =
        part.timeout.map_or(request.deadline, |timeout| request.deadline.within(timeout));
    fetch_json(&part.upstream, Outgoing { deadline, ..request }).await
}

/// Credentials and language do. What describes the composed answer or the caller's body does not.
fn applies_to_parts(field: &str) -> bool {
    !(matches!(field, "accept" | "accept-encoding" | "range")
        || field.starts_with("if-")
        || field.starts_with("content-"))
}

/// A part's 4xx is the caller's answer, so its 404 stays a 404.
fn failed(part: &Part, failure: Failure) -> Result<Answer, Problem> {
    match failure {
        Failure::Answered(status, mut headers, body) if status.is_client_error() => {
            headers.retain(|name, _| {
                matches!(
                    *name,
                    header::CONTENT_TYPE | header::RETRY_AFTER | header::WWW_AUTHENTICATE
                )
            });
            Ok(answer::with_headers(answer::whole(status, body), headers))
        }
        failure => Err(failure.into_problem(&format!("the part {}", part.name))),
    }
}
