//! A route that passes requests to one upstream.

pub(crate) mod content;
pub(crate) mod fields;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use actix_http::body::BodySize;
use actix_http::header;
use actix_http::{Method, StatusCode};
use chassis::Problem;
use chassis::metrics::{METHOD_LABELS, method_label};
use client::{Content, Incoming, Outgoing, UploadError};

use crate::answer::{self, Answer};
use crate::caller::{Caller, content_length};
use crate::routing::{Pattern, Template};
use crate::upstream::Upstream;

pub(crate) struct Proxy {
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) pattern: Pattern,
    /// Its holes are positions in the request's path.
    pub(crate) rewrite: Option<Template<usize>>,
    /// For each kind of method, the name of its breaker on a replica.
    pub(crate) scopes: Vec<(&'static str, String)>,
    pub(crate) idle: Duration,
}

impl Proxy {
    pub(crate) fn scopes_of(route: &str) -> Vec<(&'static str, String)> {
        METHOD_LABELS.map(|label| (label, format!("{label} {route}"))).into()
    }

    pub(crate) async fn pass(
        &self,
        caller: &Caller<'_>,
        content: Content,
    ) -> Result<Answer, Problem> {
        let target = self.target(caller)?;
        let fields =
            |head: &mut client::wire::Head<'_>| fields::write_request(head, caller, |_| true);
        let request =
            Outgoing { content, ..self.outgoing(caller, &caller.head.method, &target, &fields) };
        Ok(relay(self.upstream.send(&request).await?, &caller.head.method))
    }

    /// A request with no body.
    pub(crate) fn outgoing<'a>(
        &'a self,
        caller: &Caller<'a>,
        method: &'a Method,
        target: &'a str,
        fields: &'a dyn Fn(&mut client::wire::Head<'_>),
    ) -> Outgoing<'a> {
        let label = method_label(method);
        let scope =
            self.scopes.iter().find(|(known, _)| *known == label).map_or("", |(_, scope)| scope);
        Outgoing { method, idle: self.idle, ..self.upstream.get(caller, target, scope, fields) }
    }

    /// The rewritten path, then whatever `*` matched, then the caller's query.
    pub(crate) fn target<'a>(&self, caller: &Caller<'a>) -> Result<Cow<'a, str>, Problem> {
        let Some(rewrite) = &self.rewrite else { return Ok(caller.target().into()) };
        let path = caller.head.uri.path();
        let filled = rewrite.fill(|position| Some(Pattern::value_at(path, *position)));
        let filled =
            filled.map_err(|_| Problem::malformed("a segment of the path is `.` or `..`"))?;
        let (start, own_query) = filled.split_once('?').unwrap_or((&filled, ""));
        let mut target = match self.pattern.rest_of(path) {
            "" => start.to_owned(),
            rest => [start.trim_end_matches('/'), rest].concat(),
        };
        let queries = [own_query, caller.head.uri.query().unwrap_or_default()].into_iter();
        for (query, separator) in queries.filter(|query| !query.is_empty()).zip(["?", "&"]) {
            target.extend([separator, query]);
        }
        Ok(target.into())
    }
}

/// The upstream's answer to `method`, as the caller's.
pub(crate) fn relay(Incoming { mut head, body }: Incoming, method: &Method) -> Answer {
    // With both, the chunks count and the length is a lie (RFC 9112, section 6.3).
    let declared = || {
        content_length(&head.headers)
            .filter(|_| !head.headers.contains_key(header::TRANSFER_ENCODING))
    };
    let size = match body.whole() {
        _ if method == Method::HEAD => declared().map_or(BodySize::None, BodySize::Sized),
        Some(whole) => BodySize::Sized(whole.len() as u64),
        None => declared().map_or(BodySize::Stream, BodySize::Sized),
    };
    if size == BodySize::Stream {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    fields::clean_response(&mut head.headers, head.version);
    answer::with_headers(answer::streaming(head.status, size, body), head.headers)
}

pub(crate) fn upload_problem(error: UploadError) -> Problem {
    let status = match error {
        UploadError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
        UploadError::Stalled => StatusCode::REQUEST_TIMEOUT,
        UploadError::Broken => StatusCode::BAD_REQUEST,
    };
    Problem::new(status, error)
}
