//! Turns a request's head into its context and its route.

use std::rc::Rc;
use std::time::Instant;

use chassis::Problem;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode, Version};
use resilience::Deadline;
use upstream::{Context, Span, Tracer};

use super::route::Route;
use super::router::Unrouted;
use super::snapshot::Snapshot;
use crate::filters::cors::preflight_method;
use crate::message::headers::{FORWARDED_FOR, host_name, remove_where, text};
use crate::message::{ClientConnection, Error, Notes, RequestContext, grpc};

pub(super) struct Routed<'a> {
    pub(super) request: RequestContext,
    pub(super) route: Result<&'a Route, Error>,
    pub(super) span: Span,
}

impl Snapshot {
    pub(super) fn route(
        &self,
        mut head: Parts,
        connection: Rc<ClientConnection>,
        tracer: Option<&Tracer>,
    ) -> Routed<'_> {
        let began = Instant::now();
        if !self.protected.is_empty() {
            // Servers in the CGI tradition read `_` as `-`.
            let is_same = |one: &str, other: &str| {
                one.len() == other.len() && one.replace('_', "-") == other.replace('_', "-")
            };
            remove_where(&mut head.headers, |name| {
                self.protected.iter().any(|it| is_same(it.as_str(), name.as_str()))
            });
        }
        let route = settle_host(&mut head).and_then(|()| self.find(&head));
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let (trace, span) =
            Context::accept(headers, route.as_ref().ok().and_then(|route| route.deadline), tracer);
        let is_grpc = head.method == Method::POST && grpc::is_grpc(&head.headers);
        let grpc_deadline = is_grpc
            .then(|| grpc::timeout(&head.headers))
            .flatten()
            .map_or(Deadline::NEVER, Deadline::after);
        let is_from_proxy = self.proxies.contains(connection.address);
        let hops = is_from_proxy
            .then(|| head.headers.get_all(&FORWARDED_FOR).into_iter().map(HeaderValue::as_bytes));
        let request = RequestContext {
            client: hops.map_or(connection.address, |hops| {
                self.proxies.client_behind(connection.address, hops)
            }),
            request_id: HeaderValue::from_maybe_shared(trace.request_id().clone())
                .expect("an id is visible ASCII"),
            deadline: trace.calls_end().min(grpc_deadline),
            notes: Rc::new(Notes { wants_every_attempt: self.access_log, ..Notes::default() }),
            identity: None,
            overrides: Vec::new(),
            for_response: Vec::new(),
            head,
            connection,
            is_from_proxy,
            trace,
            began,
            is_grpc,
            grpc_deadline,
        };
        Routed { request, route, span }
    }

    fn find(&self, head: &Parts) -> Result<&Route, Error> {
        let host = host_name(text(&head.headers, &header::HOST).unwrap_or_default());
        let find = |method| self.router.find(host, method, head).map(|route| &self.routes[route]);
        let asked_about = preflight_method(head);
        let preflight = asked_about
            .as_ref()
            .and_then(|method| find(method).ok())
            .filter(|route| route.filters.answers_preflights);
        preflight.map_or_else(|| find(&head.method), Ok).map_err(unrouted)
    }
}

/// Leaves exactly one `Host` header, so that the router and the upstream cannot read different ones.
fn settle_host(head: &mut Parts) -> Result<(), Error> {
    if let Some(authority) = head.uri.authority() {
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        head.headers.insert(header::HOST, HeaderValue::from_str(host).map_err(Problem::malformed)?);
        return Ok(());
    }
    let mut hosts = head.headers.get_all(header::HOST).into_iter();
    let is_plain = |host: &HeaderValue| {
        host.as_bytes().iter().all(|byte| byte.is_ascii_graphic() && !b"/\\@?#".contains(byte))
    };
    match (hosts.next(), hosts.next()) {
        (Some(host), None) if is_plain(host) => Ok(()),
        (None, _) if head.version == Version::HTTP_10 => Ok(()),
        _ => Err(Problem::malformed(
            "the request must have exactly one Host header, with a host name in it",
        )
        .into()),
    }
}

#[cold]
fn unrouted(why: Unrouted) -> Error {
    match why {
        Unrouted::NoRoute => {
            Problem::not_found("no route matches this path").code("no_route").into()
        }
        Unrouted::Ambiguous => Problem::malformed(
            "the path has a dot segment, or an escape that would change its route",
        )
        .into(),
        Unrouted::WrongMethod(allowed) => {
            let allowed: Vec<_> = allowed.iter().map(Method::as_str).collect();
            let error =
                Error::new(StatusCode::METHOD_NOT_ALLOWED, "this path does not take this method");
            error.with_header(
                header::ALLOW,
                allowed.join(", ").try_into().expect("methods are tokens"),
            )
        }
    }
}
