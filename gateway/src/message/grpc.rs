//! The parts of gRPC that a proxy must know: its deadline and its statuses.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::body::Body;
use super::response::Response;

pub(crate) static STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
static MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
pub(crate) const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");

pub(crate) const DEADLINE_EXCEEDED: u8 = 4;
pub(crate) const UNAVAILABLE: u8 = 14;
const UNKNOWN: u8 = 2;
/// A timeout has at most eight digits.
const LARGEST_TIMEOUT: u128 = 99_999_999;

/// gRPC-Web is not included, since it carries its status in the body and is plain HTTP to a proxy.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.as_bytes().strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

pub(crate) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(&TIMEOUT)?.to_str().ok()?;
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

/// It is rounded up, so that the upstream never gives up before the client does.
pub(crate) fn timeout_header(left: Duration) -> HeaderValue {
    let units = [(1_000, 'u'), (1_000_000, 'm'), (1_000_000_000, 'S'), (3_600_000_000_000, 'H')];
    let mut counts = units.into_iter().map(|(nanos, unit)| (left.as_nanos().div_ceil(nanos), unit));
    let (count, unit) =
        counts.find(|(count, _)| *count <= LARGEST_TIMEOUT).unwrap_or((LARGEST_TIMEOUT, 'H'));
    format!("{count}{unit}").try_into().expect("digits and a letter")
}

/// The status in a response's headers or trailers.
pub(crate) fn status(headers: &HeaderMap) -> Option<u8> {
    let status = headers.get(&STATUS)?;
    Some(status.to_str().ok().and_then(|status| status.parse().ok()).unwrap_or(UNKNOWN))
}

/// The HTTP status that means the same, as `google.rpc.Code` pairs them. Metrics and blame use it.
pub(crate) fn as_http_status(status: u8) -> u16 {
    match status {
        0 => 200,
        1 => 499,
        3 | 9 | 11 => 400,
        4 => 504,
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        8 => 429,
        12 => 501,
        14 => 503,
        16 => 401,
        _ => 500,
    }
}

pub(crate) fn trailers(status: u8, message: &str) -> HeaderMap {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let message = utf8_percent_encode(message, ESCAPED).to_string();
    let message = message.try_into().expect("escaped text is ASCII");
    HeaderMap::from_iter([(STATUS.clone(), u16::from(status).into()), (MESSAGE.clone(), message)])
}

/// Turns one of the gateway's own error responses into a call that ends at once with a status.
pub(crate) fn refusal(mut response: Response, message: &str) -> Response {
    let status = match response.status().as_u16() {
        400 => 3,
        401 => 16,
        403 => 7,
        404 | 405 | 501 => 12,
        408 | 504 => DEADLINE_EXCEEDED,
        413 | 429 | 431 => 8,
        502 | 503 => UNAVAILABLE,
        _ => UNKNOWN,
    };
    (*response.status_mut(), *response.body_mut()) = (StatusCode::OK, Body::default());
    response.headers_mut().insert(CONTENT_TYPE, MEDIA_TYPE);
    response.headers_mut().extend(trailers(status, message));
    response
}
