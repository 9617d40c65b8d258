//! The gateway's own refusals and failures.

use actix_web::ResponseError;
use actix_web::body::MessageBody;
use chassis::Problem;
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::grpc;
use super::response::{self, Response};

/// It reaches the client as a problem document, or as a gRPC status.
#[derive(Clone, Debug)]
pub(crate) struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    problem: Problem,
    /// It may hold an address, so it is for the log and the admin port.
    cause: Option<String>,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Details { problem, cause: None, headers: Vec::new() }))
    }
}

impl Error {
    pub(crate) fn new(status: StatusCode, detail: impl ToString) -> Self {
        let status =
            status.as_u16().try_into().expect("both versions of `http` take the same statuses");
        Problem::new(status, detail).into()
    }

    /// 502: an upstream's response cannot be used.
    pub(crate) fn bad_gateway(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, detail)
            .map(|problem| problem.blaming(upstream::Blame::Upstream))
    }

    pub(crate) fn out_of_memory() -> Self {
        Problem::overloaded("the gateway's memory budget is spent").into()
    }

    pub(crate) fn map(mut self, change: impl FnOnce(Problem) -> Problem) -> Self {
        self.0.problem = change(self.0.problem);
        self
    }

    pub(crate) fn caused_by(mut self, cause: String) -> Self {
        self.0.cause = Some(cause);
        self
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.headers.push((name, value));
        self
    }

    pub(crate) fn status(&self) -> u16 {
        self.0.problem.status_code().as_u16()
    }

    /// The fullest account of it, for an operator.
    pub(crate) fn cause(&self) -> String {
        self.0.cause.clone().unwrap_or_else(|| self.0.problem.to_string())
    }

    /// Even a write that was not sent keeps its id, since the client may have tried it before.
    pub(crate) fn with_retry_advice(self, method: &Method) -> Self {
        if method.is_safe() || !matches!(self.status(), 502..=504) {
            return self;
        }
        let advice = "to try again, send the same request with the same id or idempotency key, never a new one";
        self.map(|problem| problem.advising(advice))
    }

    pub(crate) fn into_response(self, is_grpc: bool) -> Response {
        let Details { problem, headers, .. } = *self.0;
        let (head, body) = problem.error_response().into_parts();
        let status = StatusCode::from_u16(head.status().as_u16()).unwrap_or_default();
        let mut response = response::with_status(status, body.try_into_bytes().unwrap_or_default());
        let converted = head.headers().iter().filter_map(|(name, value)| {
            Some((name.as_str().parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        response.headers_mut().extend(converted.chain(headers));
        if is_grpc { grpc::refusal(response, &problem.to_string()) } else { response }
    }
}
