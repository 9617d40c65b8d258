//! Fetches JSON and looks into it as text, so that no number passes through a float.

use std::collections::HashMap;

use actix_http::StatusCode;
use actix_http::header::HeaderMap;
use bytes::Bytes;
use chassis::Problem;
use client::{Blame, Incoming, Outgoing, retry_after};
use serde_json::value::RawValue;

use crate::upstream::Upstream;

const LARGEST: usize = 4 << 20;

/// Why there is no JSON.
#[derive(Clone)]
pub(crate) enum Failure {
    Problem(Problem),
    /// The upstream's own answer, which is not a 2xx.
    Answered(StatusCode, HeaderMap, Bytes),
}

impl Failure {
    pub(crate) fn into_problem(self, what: &str) -> Problem {
        match self {
            Self::Problem(problem) => problem,
            Self::Answered(status, headers, _) => {
                let ours = if matches!(status.as_u16(), 503 | 504) {
                    status
                } else {
                    StatusCode::BAD_GATEWAY
                };
                Problem::new(ours, format!("{what} answered {status}"))
                    .blaming(Blame::Upstream)
                    .retry_after(retry_after(&headers))
            }
        }
    }
}

/// One valid JSON value, as the upstream wrote it. A 204 is `null`.
pub(crate) async fn fetch_json(
    upstream: &Upstream,
    request: Outgoing<'_>,
) -> Result<Bytes, Failure> {
    let unusable = |why: &str| {
        let problem = Problem::new(
            StatusCode::BAD_GATEWAY,
            format!("{} answered with {why}", upstream.name()),
        );
        Failure::Problem(problem.blaming(Blame::Upstream))
    };
    let Incoming { head, body } = upstream
        .send(&Outgoing { read_ahead: &|_| LARGEST, ..request })
        .await
        .map_err(Failure::Problem)?;
    let body =
        body.whole().filter(|body| body.len() <= LARGEST).ok_or_else(|| unusable("over 4 MiB"))?;
    match head.status {
        StatusCode::NO_CONTENT => Ok(Bytes::from_static(b"null")),
        status if status.is_success() => {
            let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
            let value: &RawValue =
                serde_json::from_slice(text).map_err(|_| unusable("something other than JSON"))?;
            Ok(body.slice_ref(value.get().as_bytes()))
        }
        status => Err(Failure::Answered(status, head.headers, body.clone())),
    }
}

/// The string, number or boolean that `keys` lead to. A key may be an index into an array.
pub(super) fn scalar_at(json: &[u8], keys: &[String]) -> Option<Vec<u8>> {
    let mut value = str::from_utf8(json).ok()?;
    for key in keys {
        value = match value.starts_with('[') {
            true => serde_json::from_str::<Vec<&RawValue>>(value)
                .ok()?
                .get(key.parse::<usize>().ok()?)
                .copied()?
                .get(),
            false => {
                serde_json::from_str::<HashMap<String, &RawValue>>(value).ok()?.remove(key)?.get()
            }
        };
    }
    match value.as_bytes().first()? {
        b'"' => serde_json::from_str::<String>(value).ok().map(String::into_bytes),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.into()),
    }
}
