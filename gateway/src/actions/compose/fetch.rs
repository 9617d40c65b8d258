//! Fetches one JSON value.

use bytes::Bytes;
use http::StatusCode;
use http::header::{self, HeaderMap};
use serde_json::value::RawValue;
use std::sync::Arc;
use transport::MemoryBudget;
use upstream::{Blame, parse_retry_after};

use crate::message::Error;
use crate::message::headers::text;
use crate::upstream::{Buffering, Outgoing, Upstream};

const LARGEST: usize = 4 << 20;

/// Why there is no JSON.
#[derive(Clone)]
pub(in crate::actions) enum NoJson {
    Error(Error),
    /// The upstream's own response, which is not a 2xx.
    Answered(StatusCode, Box<HeaderMap>, Bytes),
}

impl From<Error> for NoJson {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl NoJson {
    pub(in crate::actions) fn into_error(self, what: &str) -> Error {
        match self {
            Self::Error(error) => error,
            Self::Answered(status, headers, _) => {
                let ours = if matches!(status.as_u16(), 503 | 504) {
                    status
                } else {
                    StatusCode::BAD_GATEWAY
                };
                let wait = headers
                    .get(header::RETRY_AFTER)
                    .and_then(|wait| parse_retry_after(wait.as_bytes()));
                Error::new(ours, format!("{what} answered {status}"))
                    .map(|problem| problem.blaming(Blame::Upstream).retry_after(wait))
            }
        }
    }
}

/// One valid JSON value as the upstream wrote it, with the response's headers. A 204 is `null`.
pub(in crate::actions) async fn fetch_json(
    upstream: &Arc<Upstream>,
    outgoing: Outgoing<'_>,
    memory: &MemoryBudget,
) -> Result<(Bytes, HeaderMap), NoJson> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::bad_gateway(format!("{} answered with {why}", upstream.name()))
    };
    let forwarded =
        upstream.send(&Outgoing { buffering: &|_| Buffering::Whole(LARGEST), ..outgoing }).await?;
    if forwarded.is_short_of_memory {
        return Err(Error::out_of_memory().into());
    }
    let (head, body) = forwarded.response.into_parts();
    let mut body = body
        .whole()
        .filter(|body| body.len() <= LARGEST)
        .ok_or_else(|| unusable(&"over 4 MiB"))?
        .clone();
    if let Some(coding) =
        text(&head.headers, &header::CONTENT_ENCODING).filter(|_| !body.is_empty())
    {
        let mut decoded = transport::decode(coding, &body, LARGEST)
            .map_err(|error| unusable(&format_args!("a compressed body, and {error}")))?;
        decoded.shrink_to_fit();
        body = memory.reserve(decoded.len()).ok_or_else(Error::out_of_memory)?.attach(decoded);
    }
    match head.status {
        StatusCode::NO_CONTENT => Ok((Bytes::from_static(b"null"), head.headers)),
        status if status.is_success() => {
            let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
            let value: &RawValue =
                serde_json::from_slice(text).map_err(|_| unusable(&"something other than JSON"))?;
            Ok((body.slice_ref(value.get().as_bytes()), head.headers))
        }
        status => Err(NoJson::Answered(status, head.headers.into(), body)),
    }
}
