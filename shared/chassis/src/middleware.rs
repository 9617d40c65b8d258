//! What surrounds every request: its context, its deadline, its span and its metrics.

use std::cell::OnceCell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, ResourceMap, ServiceRequest, ServiceResponse};
use actix_web::error::InternalError;
use actix_web::http::{ConnectionType, Method, StatusCode, Uri, header};
use actix_web::middleware::Next;
use actix_web::{Error, ResponseError};
use client::{Blame, Context, REQUEST_ID, Span, Tracer};

use crate::Problem;
use crate::connection_memory::Usage;
use crate::metrics::{HttpMetrics, method_label};
use crate::unread_body::UnreadBodyGuard;

/// nginx's convention for a caller who left before the answer.
const CALLER_LEFT: u16 = 499;
const UNMATCHED: &str = "unmatched";

/// One per worker.
pub(crate) struct RequestMiddleware {
    pub(crate) metrics: HttpMetrics,
    pub(crate) tracer: Option<Tracer>,
    pub(crate) deadline: Duration,
    pub(crate) routes: OnceCell<ResourceMap>,
}

impl RequestMiddleware {
    pub(crate) async fn around(
        &self,
        mut request: ServiceRequest,
        next: Next<BoxBody>,
    ) -> Result<ServiceResponse, Error> {
        if !matches!(request.parts_mut().1, Payload::None) {
            // actix calls a handler before it has decoded the body, even one that came with the
            // head. Giving way once spares nearly every small request the timers of waiting for it.
            client::join_burst().await;
        }
        // Probes and scrapes would bury the real traces.
        let routine = request.path().starts_with("/health/") || request.path() == "/metrics";
        let tracer = self.tracer.as_ref().filter(|_| !routine);
        let headers =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let (context, span) = Context::accept(headers, Some(self.deadline), tracer);
        let mut record = Record {
            middleware: self,
            routes: self.routes.get_or_init(|| request.resource_map().clone()),
            method: request.method().clone(),
            uri: request.uri().clone(),
            started: Instant::now(),
            span,
            endpoint: None,
            status: None,
        };
        let (head, payload) = request.parts_mut();
        let unread = UnreadBodyGuard::hold(head.headers(), payload);
        let request_id = header::HeaderValue::from_maybe_shared(context.request_id().clone());
        let request_id = request_id.expect("an id is visible ASCII");
        let served = in_a_burst(context.serve(async { next.call(request).await }));
        let Some(answer) = served.await else {
            record.status = Some(StatusCode::GATEWAY_TIMEOUT);
            let problem = out_of_time(record.started.elapsed() < self.deadline.mul_f32(0.9));
            let mut response = problem.error_response();
            response.headers_mut().insert(REQUEST_ID, request_id);
            return Err(InternalError::from_response(problem, response).into());
        };
        let mut response = answer.inspect_err(|error| {
            record.status = Some(error.as_response_error().status_code());
        })?;
        record.status = Some(response.status());
        record.endpoint = response.request().match_pattern();
        if response.status().is_client_error() {
            response = explain_routing_error(response);
        }
        response.headers_mut().insert(REQUEST_ID, request_id);
        if response.request().conn_data().is_some_and(Usage::should_close) {
            response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
        }
        if let Some(unread) = unread {
            let (request, answer) = response.into_parts();
            response = ServiceResponse::new(request, unread.attach(answer));
        }
        Ok(response)
    }
}

/// Handlers that had to wait tend to wake together, and their answers are cheaper written together.
async fn in_a_burst<T>(handler: impl Future<Output = T>) -> T {
    let (mut handler, mut polls) = (pin!(handler), 0_u32);
    let counted = poll_fn(|task| {
        polls = polls.saturating_add(1);
        handler.as_mut().poll(task)
    });
    let answer = counted.await;
    if polls > 1 {
        client::join_burst().await;
    }
    answer
}

fn out_of_time(by_the_callers_limit: bool) -> Problem {
    let problem = Problem::out_of_time();
    if by_the_callers_limit { problem.blaming(Blame::Caller) } else { problem }
}

/// actix answers an unknown path or method with no body.
fn explain_routing_error(response: ServiceResponse) -> ServiceResponse {
    let detail = match response.status() {
        _ if response.headers().contains_key(header::CONTENT_TYPE) => return response,
        StatusCode::NOT_FOUND => "there is nothing at this path",
        StatusCode::METHOD_NOT_ALLOWED => "this path does not take this method",
        _ => return response,
    };
    let mut explained = Problem::new(response.status(), detail).error_response();
    for (name, value) in response.headers() {
        explained.headers_mut().append(name.clone(), value.clone());
    }
    response.into_response(explained)
}

/// Records when dropped, so that a request whose caller left is counted too.
struct Record<'a> {
    middleware: &'a RequestMiddleware,
    routes: &'a ResourceMap,
    method: Method,
    uri: Uri,
    started: Instant,
    span: Span,
    endpoint: Option<String>,
    status: Option<StatusCode>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let endpoint = self.endpoint.take().or_else(|| self.routes.match_pattern(self.uri.path()));
        let endpoint = endpoint.as_deref().unwrap_or(UNMATCHED);
        let status = self.status.map_or(CALLER_LEFT, |status| status.as_u16());
        let method = method_label(self.method.as_str());
        self.middleware.metrics.record(endpoint, method, status, self.started.elapsed(), None);
        self.span.served(method, endpoint, status);
    }
}
