//! One request, and what the gateway has learned about it.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use resilience::Deadline;
use serde_json::{Map, Value};
use upstream::Replica;

use super::connection::ClientConnection;
use super::headers::{FORWARDED_HOST, FORWARDED_PROTO, host_name, text};

/// A request that is composed has this many attempts at most, and the rest would go unlogged.
const MOST_ATTEMPTS_NOTED: usize = 256;

/// The client's request stays as it was sent. Filters change what the upstream sees through
/// `overrides`.
#[derive(Clone)]
pub(crate) struct RequestContext {
    pub(crate) head: Parts,
    pub(crate) connection: Rc<ClientConnection>,
    /// Whether the connection comes from one of `trusted_proxies`.
    pub(crate) is_from_proxy: bool,
    /// The connection's address or, behind trusted proxies, the address that they report.
    pub(crate) client: IpAddr,
    pub(crate) trace: upstream::Context,
    pub(crate) request_id: HeaderValue,
    pub(crate) began: Instant,
    /// When the head of the response must have come.
    pub(crate) deadline: Deadline,
    pub(crate) is_grpc: bool,
    /// When a gRPC call must have ended.
    pub(crate) grpc_deadline: Deadline,
    pub(crate) identity: Option<Arc<Identity>>,
    /// Headers to set, or to remove, in requests to upstreams. A later entry wins.
    pub(crate) overrides: Vec<(HeaderName, Option<HeaderValue>)>,
    /// Headers that a filter's request phase has left for its response phase.
    pub(crate) for_response: Vec<(HeaderName, HeaderValue)>,
    pub(crate) notes: Rc<Notes>,
}

/// Who a route's auth has found the client to be.
#[derive(Default)]
pub(crate) struct Identity {
    /// An API key's name, or a token's subject.
    pub(crate) name: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) claims: Map<String, Value>,
}

/// What happened on the way, for the log.
#[derive(Default)]
pub(crate) struct Notes {
    /// Without an access log, an attempt that simply succeeds is not worth its cost.
    pub(crate) wants_every_attempt: bool,
    pub(crate) attempts: RefCell<Vec<AttemptNote>>,
    pub(crate) cache: Cell<Option<&'static str>>,
    pub(crate) request_bytes: Cell<u64>,
    /// Whether some of the request's body has been left unread, so the connection cannot go on.
    pub(crate) has_unread_body: Cell<bool>,
    /// How long the client may pause in reading the response.
    pub(crate) idle_timeout: Cell<Option<Duration>>,
}

pub(crate) struct AttemptNote {
    pub(crate) replica: Arc<Replica>,
    /// A status, or a word such as `timeout`.
    pub(crate) outcome: String,
    pub(crate) took: Duration,
}

impl Notes {
    pub(crate) fn add_attempt(&self, attempt: AttemptNote) {
        let mut attempts = self.attempts.borrow_mut();
        if attempts.len() < MOST_ATTEMPTS_NOTED {
            attempts.push(attempt);
        }
    }
}

impl Identity {
    /// The claim called `name` or, failing that, the one that its dots lead to.
    pub(crate) fn claim(&self, name: &str) -> Option<&Value> {
        self.claims.get(name).or_else(|| {
            let mut keys = name.split('.');
            let first = self.claims.get(keys.next()?)?;
            keys.try_fold(first, |value, key| value.get(key))
        })
    }

    /// The claim's value as text, or each of its values if it is a list.
    pub(crate) fn claim_values(&self, name: &str) -> Vec<String> {
        let values = match self.claim(name) {
            Some(Value::Array(values)) => values.iter().collect(),
            other => Vec::from_iter(other),
        };
        let as_text =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        values.into_iter().filter(|value| !value.is_null()).map(as_text).collect()
    }
}

impl RequestContext {
    pub(crate) fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The path and the query.
    pub(crate) fn target(&self) -> &str {
        let target = self.head.uri.path_and_query().map(|target| target.as_str());
        target.filter(|target| target.starts_with('/')).unwrap_or("/")
    }

    /// The name in the `Host` header.
    pub(crate) fn host(&self) -> &str {
        host_name(text(&self.head.headers, &header::HOST).unwrap_or_default())
    }

    /// A header that is believed only from a trusted proxy.
    pub(crate) fn forwarded(&self, name: &HeaderName) -> Option<&HeaderValue> {
        self.is_from_proxy.then(|| self.head.headers.get(name))?
    }

    /// The scheme and the host that the client used.
    pub(crate) fn origin(&self) -> (&HeaderValue, Option<&HeaderValue>) {
        static SCHEMES: [HeaderValue; 2] =
            [HeaderValue::from_static("http"), HeaderValue::from_static("https")];
        let scheme = self
            .forwarded(&FORWARDED_PROTO)
            .unwrap_or(&SCHEMES[usize::from(self.connection.is_https)]);
        (scheme, self.forwarded(&FORWARDED_HOST).or_else(|| self.head.headers.get(header::HOST)))
    }

    /// A copy for work that outlives the request, with no deadline.
    pub(crate) fn detached(&self) -> Self {
        let (deadline, grpc_deadline) = (Deadline::NEVER, Deadline::NEVER);
        Self { trace: self.trace.without_deadline(), deadline, grpc_deadline, ..self.clone() }
    }
}
