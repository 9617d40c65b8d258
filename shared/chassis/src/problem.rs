use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpResponse, ResponseError};
use client::Blame;
use serde::Serialize;

const CONTENT_TYPE: &str = "application/problem+json";
/// A detail may quote input, and must not grow with it.
const LONGEST_DETAIL: usize = 500;

/// An error for a caller, rendered as RFC 9457 `application/problem+json`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    status: StatusCode,
    code: &'static str,
    detail: String,
    retry_after: Option<Duration>,
    blame: Option<Blame>,
}

/// An error, as RFC 9457 describes it.
#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Problem)]
pub(crate) struct ProblemBody<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    /// A stable name for the kind of error, for programs to branch on.
    #[schema(example = "insufficient_funds")]
    code: &'a str,
    /// Names the cause.
    detail: &'a str,
}

impl Problem {
    /// `detail` names the cause, and holds no internal address, SQL or secret.
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let (code, detail) = (default_code(status), shortened(detail.to_string()));
        Self { status, code, detail, retry_after: None, blame: None }
    }

    /// 400: the request is malformed.
    pub fn malformed(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// 404.
    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    /// 422: the request is well formed, but a rule refuses it.
    pub fn refused(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    /// 503: something that this service depends on is at fault.
    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).blaming(Blame::Upstream)
    }

    /// 503: this service is shedding load.
    pub fn overloaded(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
            .code("overloaded")
            .blaming(Blame::Overload)
            .retry_after(Duration::from_secs(1))
    }

    /// 504: the request's deadline has passed.
    pub fn out_of_time() -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "the time for this request ran out")
            .code("deadline_exceeded")
    }

    /// Replaces the code that the status implies with a more specific one, in `snake_case`.
    /// Clients branch on it, so a released code never changes.
    #[must_use]
    pub fn code(self, code: &'static str) -> Self {
        Self { code, ..self }
    }

    /// Tells the next hop that this error should not count against this service's breaker.
    #[must_use]
    pub fn blaming(self, blame: Blame) -> Self {
        Self { blame: Some(blame), ..self }
    }

    /// Sets `Retry-After`, rounded up to a second.
    #[must_use]
    pub fn retry_after(self, wait: impl Into<Option<Duration>>) -> Self {
        Self { retry_after: wait.into(), ..self }
    }

    /// Adds a sentence to the detail.
    #[must_use]
    pub fn advising(self, advice: &str) -> Self {
        Self { detail: format!("{}; {advice}", self.detail), ..self }
    }

    /// Says how to try again after a 5xx. A refusal is final, and stays as it is.
    #[must_use]
    pub fn advising_on_failure(self, advice: &str) -> Self {
        if self.status.is_server_error() { self.advising(advice) } else { self }
    }
}

fn default_code(status: StatusCode) -> &'static str {
    match status.as_u16() {
        400 => "malformed_request",
        401 => "unauthorized",
        403 => "forbidden",
        404 => "not_found",
        405 => "method_not_allowed",
        406 => "not_acceptable",
        408 => "request_timeout",
        409 => "conflict",
        413 => "body_too_large",
        414 => "uri_too_long",
        415 => "unsupported_media_type",
        422 => "refused",
        429 => "rate_limited",
        431 => "headers_too_large",
        501 => "not_implemented",
        502 => "upstream_failed",
        503 => "unavailable",
        504 => "upstream_timeout",
        ..=499 => "client_error",
        _ => "internal_error",
    }
}

/// Cuts text that may quote a caller's input down to a size fit for an error.
pub fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_DETAIL {
        let end = text.floor_char_boundary(LONGEST_DETAIL - 100);
        // Parsers put the cause and the position last.
        let resume = text.ceil_char_boundary(text.len() - 90);
        text.replace_range(end..resume, "…");
    }
    text
}

impl From<client::Error> for Problem {
    fn from(error: client::Error) -> Self {
        Self::from(&error)
    }
}

impl<R: upstream::ErrorResponse> From<&upstream::Error<R>> for Problem {
    fn from(error: &upstream::Error<R>) -> Self {
        let status = StatusCode::from_u16(error.status()).unwrap_or(StatusCode::BAD_GATEWAY);
        let code = match error.blame() {
            Blame::Overload => "overloaded",
            Blame::Caller => "deadline_exceeded",
            Blame::Upstream => default_code(status),
        };
        let problem = Self::new(status, error).code(code);
        problem.blaming(error.blame()).retry_after(error.retry_after())
    }
}

/// The problem document.
impl Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let body = ProblemBody {
            r#type: "about:blank",
            title: self.status.canonical_reason().unwrap_or("Error"),
            status: self.status.as_u16(),
            code: self.code,
            detail: &self.detail,
        };
        body.serialize(serializer)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        response.insert_header((header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE)));
        if let Some(wait) = self.retry_after {
            let seconds = wait.as_nanos().div_ceil(1_000_000_000).clamp(1, u32::MAX.into());
            response.insert_header((header::RETRY_AFTER, seconds as u32));
        }
        if let Some(blame) = self.blame {
            response.insert_header((Blame::HEADER, blame.as_str()));
        }
        response.json(self)
    }
}
