use actix_http::StatusCode;
use actix_http::header::{HeaderMap, HeaderName, HeaderValue};

const FAULT: HeaderName = HeaderName::from_static("x-fault");

/// Who is at fault for a 502, 503 or 504, when the service that answers is not.
///
/// It travels in `X-Fault`. Such an answer is neutral for the caller's breaker and is not retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Something that the service depends on.
    Upstream,
    /// The service shed the request to stay healthy.
    Overload,
    /// The caller's own deadline ran out.
    Caller,
}

impl Blame {
    const fn word(self) -> &'static str {
        match self {
            Self::Upstream => "upstream",
            Self::Overload => "overload",
            Self::Caller => "caller",
        }
    }

    /// The field that says so.
    pub fn header(self) -> (HeaderName, HeaderValue) {
        (FAULT, HeaderValue::from_static(self.word()))
    }

    /// What an answer says, if anything.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let said = (502..=504).contains(&status.as_u16()).then(|| headers.get(FAULT))??;
        [Self::Upstream, Self::Overload, Self::Caller]
            .into_iter()
            .find(|blame| said == blame.word())
    }
}
