use std::fmt;
use std::time::Duration;

use actix_http::StatusCode;
use actix_http::header::{HeaderMap, RETRY_AFTER};
use bytes::Bytes;
use resilience::{Classify, Failure};
use serde::de::DeserializeOwned;
use upstream::{Blame, ErrorResponse, classify_status, parse_retry_after};

use crate::Fault;

/// An upstream's whole response.
#[derive(Clone, Debug)]
pub struct Reply {
    /// Never 1xx.
    pub status: StatusCode,
    /// As received.
    pub headers: HeaderMap,
    /// As received.
    pub body: Bytes,
}

impl Reply {
    /// The reply, if its status is 2xx.
    pub fn success(self) -> Result<Self, Fault> {
        if self.status.is_success() { Ok(self) } else { Err(Fault::Status(Box::new(self))) }
    }

    /// The body of a 2xx reply, read as JSON whatever its content type claims.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Fault> {
        serde_json::from_slice(&self.success()?.body).map_err(Fault::unusable)
    }

    fn blame(&self) -> Option<Blame> {
        Blame::of(
            self.status.as_u16(),
            self.headers.get(Blame::HEADER).map(|value| value.as_bytes()),
        )
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(out)
    }
}

impl Classify for Reply {
    fn classify(&self) -> Failure {
        classify_status(self.status.as_u16(), self.blame(), self.retry_after())
    }
}

impl ErrorResponse for Reply {
    fn is_server_fault(&self) -> bool {
        self.status.is_server_error() && matches!(self.blame(), None | Some(Blame::Overload))
    }

    fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }
}

/// The wait that `Retry-After` asks for, given in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    parse_retry_after(headers.get(RETRY_AFTER)?.as_bytes())
}
