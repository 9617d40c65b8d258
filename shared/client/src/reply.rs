use std::time::{Duration, SystemTime};

use actix_http::StatusCode;
use actix_http::header::{HeaderMap, RETRY_AFTER};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::Fault;

/// An upstream's whole answer.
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
}

/// The wait that `Retry-After` asks for, given in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
