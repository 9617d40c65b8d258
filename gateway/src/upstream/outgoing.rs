//! A request for an upstream, and what comes back.

use std::sync::Arc;
use std::time::Duration;

use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method};
use resilience::Deadline;
use upstream::Replica;

use super::payload::Payload;
use crate::message::{RequestContext, Response};

/// One kind of work on an upstream, on which its replicas are compared.
#[derive(Clone)]
pub(crate) struct Scope {
    /// Such as `GET /items/*`.
    pub(crate) name: Arc<str>,
    /// The route, whose requests share one claim to the upstream's places.
    pub(crate) route: Arc<str>,
}

impl Scope {
    pub(crate) fn new(method: &str, route: &str) -> Self {
        Self { name: format!("{method} {route}").into(), route: route.into() }
    }
}

/// How much of a response's body to read within the attempt, where a broken one can still be
/// fetched from another replica.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Buffering {
    None,
    /// Up to this many bytes, unless they are slow to come. The rest is then streamed.
    IfPrompt(usize),
    /// Up to this many bytes, for as long as the attempt may take.
    Whole(usize),
}

pub(crate) struct Outgoing<'a> {
    pub(crate) request: &'a RequestContext,
    pub(crate) method: &'a Method,
    /// The escaped path and query, if they are not the client's. They go under the server's path.
    pub(crate) target: Option<&'a str>,
    /// Changes the headers, before the route's filters do.
    pub(crate) edit_headers: &'a dyn Fn(&mut HeaderMap),
    pub(crate) payload: Payload,
    pub(crate) scope: &'a Scope,
    /// When to stop waiting for the head. It counts against no replica.
    pub(crate) deadline: Deadline,
    /// How long the response's body may pause, if the route says.
    pub(crate) idle: Option<Duration>,
    pub(crate) buffering: &'a dyn Fn(&Parts) -> Buffering,
    /// The protocol to ask for in `Upgrade`.
    pub(crate) upgrade: Option<&'a HeaderValue>,
}

impl<'a> Outgoing<'a> {
    /// A GET on behalf of `request`, whose response is streamed.
    pub(crate) fn get(
        request: &'a RequestContext,
        target: Option<&'a str>,
        scope: &'a Scope,
    ) -> Self {
        Self {
            request,
            method: &Method::GET,
            target,
            edit_headers: &|_| {},
            payload: Payload::None,
            scope,
            deadline: request.deadline,
            idle: None,
            buffering: &|_| Buffering::None,
            upgrade: None,
        }
    }

    pub(super) fn is_repeatable(&self) -> bool {
        self.method.is_idempotent() && self.payload.upload().is_none()
    }
}

/// An upstream's response, of any status.
pub(crate) struct Forwarded {
    pub(crate) response: Response,
    pub(crate) replica: Arc<Replica>,
    /// Whether buffering stopped because the memory budget is spent.
    pub(crate) is_short_of_memory: bool,
}
