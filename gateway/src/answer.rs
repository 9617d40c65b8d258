//! A response on its way to the caller.

use actix_http::body::{BodySize, MessageBody};
use actix_http::header::{self, HeaderMap, HeaderValue};
use actix_http::{Response, StatusCode};
use actix_web::ResponseError;
use bytes::Bytes;
use chassis::Problem;
use client::Download;

pub(crate) type Answer = Response<Body>;

pub(crate) struct Body {
    pub(crate) size: BodySize,
    pub(crate) content: Download,
}

/// `size` may differ from the content's, as it does for HEAD.
pub(crate) fn streaming(status: StatusCode, size: BodySize, content: Download) -> Answer {
    let bodiless = matches!(status.as_u16(), 204 | 205 | 304);
    let size = if bodiless { BodySize::None } else { size };
    Response::with_body(status, Body { size, content })
}

pub(crate) fn whole(status: StatusCode, content: Bytes) -> Answer {
    streaming(status, BodySize::Sized(content.len() as u64), content.into())
}

pub(crate) fn ok(content_type: HeaderValue, content: impl Into<Bytes>) -> Answer {
    let mut answer = whole(StatusCode::OK, content.into());
    answer.headers_mut().insert(header::CONTENT_TYPE, content_type);
    answer
}

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) fn with_headers(mut answer: Answer, headers: HeaderMap) -> Answer {
    *answer.headers_mut() = headers;
    answer
}

pub(crate) fn refusal(problem: Problem) -> Answer {
    let (mut head, body) = problem.error_response().into_parts();
    let answer = whole(head.status(), body.try_into_bytes().unwrap_or_default());
    with_headers(answer, std::mem::take(head.headers_mut()))
}
