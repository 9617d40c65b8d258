use std::fmt::{Display, Write};
use std::sync::Arc;

use actix_http::header::{self, HeaderMap, HeaderName, HeaderValue};
use actix_http::{Method, Uri};
use awc::http::uri::PathAndQuery;
use bytes::Bytes;
use resilience::{Attempt, Classify, Deadline, Failure, InvalidSetting, LimitedLog, Policy};
use serde::Serialize;
use url::Position;

use upstream::{
    Balancer, BaseUrl, Choice, Context, Plan, Proxy, ReplicaSettings, Replicas, Trust, escape,
};

use crate::transport::{Request, exchange};
use crate::{Error, Fault, REQUEST_ID, Reply};

const LARGEST_REPLY: usize = 2 << 20;
const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("breakwater/", env!("CARGO_PKG_VERSION")));

/// A server that we call, under one policy. Clones share it, and it can be used from any worker.
///
/// Each address of its host is a replica. Attempts go to one that is answering well, and a
/// request that could not be sent moves on to the next without spending an attempt. At most two
/// replicas receive one request.
#[derive(Clone, Debug)]
pub struct Upstream {
    base: Arc<BaseUrl>,
    policy: Policy,
    replicas: Replicas,
    proxy: Option<Arc<Proxy>>,
    failures: Arc<LimitedLog>,
}

impl Upstream {
    /// Errors name the upstream by its policy's name, never by its address.
    pub fn new(base: BaseUrl, policy: Policy) -> Self {
        let replicas = Replicas::of(&base, policy.name(), ReplicaSettings::default());
        Self { base: Arc::new(base), policy, replicas, proxy: None, failures: Arc::default() }
    }

    /// An API outside the stack, which is reached through the proxy that the environment names.
    pub fn third_party(base: BaseUrl, policy: Policy) -> Result<Self, InvalidSetting> {
        let proxy = Proxy::from_env(&base)?;
        Ok(Self::new(base, policy).through(proxy))
    }

    /// Sends every request through `proxy`, which also looks the server's name up.
    #[must_use]
    pub fn through(self, proxy: Option<Proxy>) -> Self {
        let settings = self.replicas.settings().clone();
        Self { proxy: proxy.map(Arc::new), ..self }.with_replicas(settings)
    }

    /// Checks the server's certificate against other authorities than the public ones.
    #[must_use]
    pub fn trusting(self, trust: Trust) -> Self {
        let settings = ReplicaSettings { trust, ..self.replicas.settings().clone() };
        self.with_replicas(settings)
    }

    /// Finds and reaches the replicas behind the URL's host in another way.
    #[must_use]
    pub fn with_replicas(self, settings: ReplicaSettings) -> Self {
        let first_hop = self.proxy.as_deref().map_or(&*self.base, Proxy::url);
        Self { replicas: Replicas::of(first_hop, self.policy.name(), settings), ..self }
    }

    /// The policy, and through it the breaker.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Starts a GET; see [`Upstream::request`].
    pub fn get<'a>(&'a self, path: &'a str) -> Call<'a> {
        self.request(Method::GET, path)
    }

    /// Starts a POST; see [`Upstream::request`].
    pub fn post<'a>(&'a self, path: &'a str) -> Call<'a> {
        self.request(Method::POST, path)
    }

    /// Starts a call. `path` goes under the base URL's own, and values in it need
    /// [`escape`](crate::escape); an empty one means the base URL as it is.
    pub fn request<'a>(&'a self, method: Method, path: &'a str) -> Call<'a> {
        Call {
            upstream: self,
            idempotent: method.is_idempotent(),
            method,
            path,
            query: String::new(),
            headers: Vec::new(),
            body: Ok(None),
            deadline: Context::deadline(),
        }
    }
}

/// One call, being put together. It ends by the deadline of the request in hand.
#[must_use]
pub struct Call<'a> {
    upstream: &'a Upstream,
    method: Method,
    path: &'a str,
    query: String,
    headers: Vec<(HeaderName, HeaderValue)>,
    body: Result<Option<Bytes>, Fault>,
    idempotent: bool,
    deadline: Deadline,
}

impl Call<'_> {
    /// Adds a query parameter, escaped.
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        self.query.push_str(if self.query.is_empty() { "" } else { "&" });
        let _ = write!(self.query, "{}={}", escape(name), escape(&value.to_string()));
        self
    }

    /// Sets a header.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Sends `body` as it is.
    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { body: Ok(Some(body.into())), ..self }
            .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => self.body("application/json", body),
            Err(error) => Self { body: Err(Fault::BadRequest(error.to_string())), ..self },
        }
    }

    /// Declares a POST safe to repeat. Otherwise it is repeated only if it was never sent.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Gives up at `deadline`, if that is sooner. A breaker ignores that.
    pub fn within(self, deadline: Deadline) -> Self {
        Self { deadline: self.deadline.min(deadline), ..self }
    }

    /// Makes the call under the upstream's policy.
    ///
    /// `read` turns a reply of any status into a value, or a fault; it is part of the attempt, so
    /// an answer that makes no sense is retried and counted. [`Reply::json`] is the usual one.
    /// Replies are limited to 2 MiB.
    pub async fn send<T>(self, read: impl Fn(Reply) -> Result<T, Fault>) -> Result<T, Error> {
        let policy = &self.upstream.policy;
        let context = Context::current();
        let call = policy.within(self.deadline).idempotent(self.idempotent);
        let replicas = self.upstream.replicas.current(self.deadline).await;
        let attempt = |choice, attempt| self.attempt(choice, attempt, context.as_ref(), &read);
        let plan = Plan {
            revisits: true,
            can_be_raced: self.method.is_safe() && call.may_race(),
            ..Plan::default()
        };
        let outcome = call.run_on(Balancer::new(&replicas, plan), attempt).await;
        outcome.map_err(|cause| Error::new(policy, cause)).inspect_err(|error| {
            if deserves_a_warning(error) {
                self.upstream.failures.warn(error.with_causes());
            } else {
                log::debug!("{error}");
            }
        })
    }

    async fn attempt<T>(
        &self,
        choice: Choice<'_>,
        attempt: Attempt,
        context: Option<&Context>,
        read: &impl Fn(Reply) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Upstream { base, policy, proxy, .. } = self.upstream;
        // Inside a tunnel, the proxy's credentials would go to the server.
        let relay = proxy.as_deref().filter(|_| base.url().scheme() == "http");
        let span = context.map(|context| context.begin_attempt(policy.name(), attempt));
        let mut span = span.unwrap_or_default();
        let write_headers = |headers: &mut HeaderMap| {
            headers.insert(header::USER_AGENT, USER_AGENT);
            if proxy.is_some() {
                let host = &base.url()[Position::BeforeHost..Position::AfterPort];
                headers.insert(header::HOST, host.parse().expect("an authority is ASCII"));
            }
            if let Some(credentials) = relay.and_then(Proxy::authorization) {
                let value = credentials.parse().expect("Base64 is ASCII");
                headers.insert(header::PROXY_AUTHORIZATION, value);
            }
            for (name, value) in &self.headers {
                headers.insert(name.clone(), value.clone());
            }
            let Some(context) = context else { return };
            let id = HeaderValue::from_maybe_shared(context.request_id().clone());
            headers.insert(REQUEST_ID, id.expect("an id is visible ASCII"));
            context.write_headers(&span, attempt, |name, value| {
                let value =
                    HeaderValue::from_bytes(value).expect("a field that was read or made here");
                headers.insert(HeaderName::from_static(name), value);
            });
        };
        let mut target = base.target(self.path, &self.query);
        if relay.is_some() {
            // awc writes only a URI's path and query, so the whole URL goes in their place.
            target.insert_str(0, &base.url()[..Position::AfterPort]);
        }
        let target = PathAndQuery::try_from(target).map(Uri::from);
        let request = Request {
            method: &self.method,
            origin: base,
            proxy: proxy.as_deref(),
            target: target.map_err(|error| Fault::BadRequest(error.to_string()))?,
            headers: &write_headers,
            body: self.body.as_ref().map_err(Fault::clone)?.as_ref(),
            choice,
            idempotent: self.idempotent,
            largest_reply: LARGEST_REPLY,
        };
        let reply = exchange(request).await.inspect(|reply| span.answered(reply.status.as_u16()));
        reply.and_then(read).inspect_err(|fault| span.failed(fault.kind(), fault))
    }
}

/// Whether an operator should hear of it. A refusal of our own, a client's short deadline and an
/// ordinary 4xx say nothing about the upstream, but refused credentials do.
fn deserves_a_warning(error: &Error) -> bool {
    match error.cause() {
        resilience::Error::Rejected(_) | resilience::Error::DeadlineExceeded => false,
        resilience::Error::Failed(Fault::Status(reply)) => {
            matches!(reply.status.as_u16(), 401 | 403 | 407) || reply.classify() != Failure::Neutral
        }
        resilience::Error::TimedOut | resilience::Error::Failed(_) => true,
    }
}
