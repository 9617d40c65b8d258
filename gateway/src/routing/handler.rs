//! One request's way down and back: router, filters, action, and the filters in reverse.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chassis::Problem;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::gateway::Gateway;
use super::listeners::ListenerConfig;
use super::prepare::Routed;
use super::route::Route;
use super::snapshot::Snapshot;
use crate::message::headers::{REQUEST_ID, host_name, text};
use crate::message::{ClientConnection, Error, RequestContext, Response, response};
use crate::telemetry::{Record, Recorder};

/// Requests count their use of the snapshot in the `Rc`, and not in a number that workers share.
type LocalSnapshot = Rc<Arc<Snapshot>>;

/// Each worker has one.
pub(crate) struct Handler {
    gateway: Arc<Gateway>,
    pub(crate) recorder: Rc<Recorder>,
    snapshot: RefCell<LocalSnapshot>,
}

impl Handler {
    pub(crate) fn new(gateway: &Arc<Gateway>) -> Self {
        let snapshot = Rc::new(gateway.snapshot.load_full()).into();
        Self { gateway: gateway.clone(), recorder: gateway.telemetry.recorder().into(), snapshot }
    }

    pub(crate) fn snapshot(&self) -> LocalSnapshot {
        let (current, mut held) = (self.gateway.snapshot.load(), self.snapshot.borrow_mut());
        if !Arc::ptr_eq(&held, &current) {
            *held = Rc::new(Arc::clone(&current));
        }
        held.clone()
    }

    /// Gives the response, and the record that must live until its body has ended. A body that the
    /// route does not read is left in `body`.
    pub(crate) async fn handle(
        &self,
        head: Parts,
        body: &mut Option<Incoming>,
        connection: Rc<ClientConnection>,
        listener: &ListenerConfig,
    ) -> (Response, Box<Record>) {
        let snapshot = self.snapshot();
        let Routed { request, route, span } =
            snapshot.route(head, connection, self.recorder.tracer());
        let mut record = Record::begin(self.recorder.clone(), request, span);
        let mut response = match (self.before_routes(&snapshot, &record.request, listener), route) {
            (Some(result), _) => {
                record.route = Some("listener".into());
                settle(result, &mut record)
            }
            (None, Err(error)) => settle(Err(error), &mut record),
            (None, Ok(route)) => follow(route, &mut record, body).await,
        };
        response.headers_mut().insert(&REQUEST_ID, record.request.request_id.clone());
        (response, record)
    }

    /// Answers a request with `error`, without following its route.
    pub(crate) fn refuse(
        &self,
        head: Parts,
        connection: Rc<ClientConnection>,
        error: Error,
    ) -> (Response, Box<Record>) {
        let snapshot = self.snapshot();
        let Routed { request, span, .. } = snapshot.route(head, connection, self.recorder.tracer());
        let mut record = Record::begin(self.recorder.clone(), request, span);
        (settle(Err(error), &mut record), record)
    }

    /// A plain listener answers ACME challenges, and may send everything else to HTTPS.
    fn before_routes(
        &self,
        snapshot: &Snapshot,
        request: &RequestContext,
        listener: &ListenerConfig,
    ) -> Option<Result<Response, Error>> {
        if listener.tls.is_some() {
            return None;
        }
        if let Some(proof) =
            snapshot.listeners.acme.iter().find_map(|acme| acme.challenges.response(request.path()))
        {
            return Some(Ok(response::ok(
                HeaderValue::from_static("application/octet-stream"),
                proof,
            )));
        }
        // Behind a proxy that has ended TLS, a redirect would go round for ever.
        (listener.redirects_to_https && request.origin().0 != "https").then(|| {
            let host = request
                .origin()
                .1
                .and_then(|host| host.to_str().ok())
                .map(host_name)
                .filter(|host| !host.is_empty());
            let host =
                host.ok_or_else(|| Problem::malformed("a redirect to HTTPS needs a Host header"))?;
            let port = Some(self.gateway.https_port.load(Relaxed))
                .filter(|port| *port != 443)
                .map(|port| format!(":{port}"));
            let location =
                format!("https://{host}{}{}", port.unwrap_or_default(), request.target());
            Ok(response::redirect(
                StatusCode::PERMANENT_REDIRECT,
                HeaderValue::from_bytes(location.as_bytes()).map_err(Problem::malformed)?,
            ))
        })
    }
}

async fn follow(route: &Route, record: &mut Record, body: &mut Option<Incoming>) -> Response {
    record.route = Some(route.name.clone());
    let (passed, verdict) = route.filters.on_request(&mut record.request).await;
    let result = match verdict.transpose().or_else(|| ends_here(&mut record.request)) {
        Some(result) => result,
        None => route.action.run(&record.request, body).await,
    };
    let mut response = settle(result, record);
    route.filters.on_response(passed, &record.request, &mut response);
    response
}

/// Applies what RFC 9110 asks of a proxy for three methods.
fn ends_here(request: &mut RequestContext) -> Option<Result<Response, Error>> {
    match request.head.method {
        Method::CONNECT | Method::TRACE => Some(Err(Error::new(
            StatusCode::NOT_IMPLEMENTED,
            "the gateway passes on neither CONNECT nor TRACE",
        ))),
        Method::OPTIONS => {
            let hops = text(&request.head.headers, &header::MAX_FORWARDS)
                .and_then(|hops| hops.parse::<u32>().ok());
            request.overrides.extend(
                hops.map(|hops| (header::MAX_FORWARDS, Some(hops.saturating_sub(1).into()))),
            );
            (hops == Some(0) || request.path() == "*")
                .then(|| Ok(response::empty(StatusCode::NO_CONTENT)))
        }
        _ => None,
    }
}

fn settle(result: Result<Response, Error>, record: &mut Record) -> Response {
    result.unwrap_or_else(|error| {
        record.cause = Some(error.cause());
        error.with_retry_advice(&record.request.head.method).into_response(record.request.is_grpc)
    })
}
