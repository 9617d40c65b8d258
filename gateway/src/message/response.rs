//! Responses that the gateway makes itself.

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue, LOCATION};

use super::body::Body;

pub(crate) type Response = http::Response<Body>;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) fn with_status(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}

pub(crate) fn empty(status: StatusCode) -> Response {
    with_status(status, Body::default())
}

pub(crate) fn ok(content_type: HeaderValue, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub(crate) fn redirect(status: StatusCode, location: HeaderValue) -> Response {
    let mut response = empty(status);
    response.headers_mut().insert(LOCATION, location);
    response
}
