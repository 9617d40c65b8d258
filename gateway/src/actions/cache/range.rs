//! Serves one range of a stored response (RFC 9110, section 14).

use std::ops::Range;

use bytes::Bytes;
use http::StatusCode;
use http::header::{self, HeaderMap};

use crate::message::headers::text;
use crate::message::{Response, response};

/// Narrows a whole 200 to the range that `request` asks for. Several ranges, or one that cannot be
/// read, get the whole response, as the RFC allows.
pub(super) fn apply(request: &HeaderMap, body: &Bytes, response: &mut Response) {
    let is_same_version = request.get(header::IF_RANGE).is_none_or(|version| {
        let validators =
            [header::ETAG, header::LAST_MODIFIED].map(|name| response.headers().get(name));
        !version.as_bytes().starts_with(b"W/") && validators.contains(&Some(version))
    });
    let range = text(request, &header::RANGE)
        .filter(|_| is_same_version)
        .and_then(|range| parse(range, body.len()));
    let Some(range) = range else { return };
    let served = if range.is_empty() {
        *response = response::empty(StatusCode::RANGE_NOT_SATISFIABLE);
        "*".into()
    } else {
        (*response.status_mut(), *response.body_mut()) =
            (StatusCode::PARTIAL_CONTENT, body.slice(range.clone()).into());
        format!("{}-{}", range.start, range.end - 1)
    };
    let content_range = format!("bytes {served}/{}", body.len()).try_into().expect("digits");
    response.headers_mut().insert(header::CONTENT_RANGE, content_range);
}

/// The range is empty if it lies outside the body.
fn parse(header: &str, length: usize) -> Option<Range<usize>> {
    let (unit, range) = header.split_once('=')?;
    let (first, last) =
        range.trim().split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let number = |text: &str| {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| text.parse().unwrap_or(usize::MAX))
    };
    match (first, last) {
        ("", suffix) => Some(length.saturating_sub(number(suffix)?)..length),
        (first, "") => Some(number(first)?..length),
        (first, last) => {
            let (first, last): (usize, usize) = (number(first)?, number(last)?);
            (first <= last).then(|| first..length.min(last.saturating_add(1)))
        }
    }
}
