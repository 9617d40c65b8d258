//! One attempt on one replica.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Request, StatusCode, Uri};
use resilience::{Attempt, Classify, Failure};
use transport::{Protocol, SendOptions};
use upstream::{Blame, Choice, ErrorResponse, Fault, Replica, Span};

use super::outgoing::{Forwarded, Outgoing};
use super::service::Upstream;
use super::{headers, response_body};
use crate::message::{AttemptNote, grpc};

/// What the attempts of one request share.
pub(super) struct Call<'a> {
    pub(super) upstream: &'a Arc<Upstream>,
    pub(super) outgoing: &'a Outgoing<'a>,
    /// The client gets it if no other replica does better.
    pub(super) failed_response: RefCell<Option<Forwarded>>,
    pub(super) may_have_arrived: Cell<bool>,
}

/// A status that fails its attempt.
#[derive(Debug)]
pub(super) struct FailedStatus {
    pub(super) status: u16,
    pub(super) blame: Option<Blame>,
    pub(super) is_retried: bool,
}

impl fmt::Display for FailedStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(out)
    }
}

impl Classify for FailedStatus {
    fn classify(&self) -> Failure {
        // A replica that sheds, or sends a 4xx, is healthy, but another may have room.
        let is_healthy = self.blame.is_some() || self.status < 500;
        match (self.is_retried, is_healthy) {
            (true, true) => Failure::Throttled(Duration::ZERO),
            (true, false) => Failure::Transient,
            (false, true) => Failure::Neutral,
            (false, false) => Failure::Permanent,
        }
    }
}

impl ErrorResponse for FailedStatus {
    fn is_server_fault(&self) -> bool {
        self.status >= 500 && matches!(self.blame, None | Some(Blame::Overload))
    }

    fn retry_after(&self) -> Option<Duration> {
        None
    }
}

impl Call<'_> {
    /// A gRPC call that has a deadline is not cut short by the default timeout.
    pub(super) fn timeout(&self) -> Option<Duration> {
        let has_deadline = self.outgoing.request.grpc_deadline.instant().is_some();
        (self.upstream.settings.timeout.is_some() || !has_deadline)
            .then_some(self.upstream.limits.timeout)
    }

    pub(super) async fn attempt(
        &self,
        choice: Choice<'_>,
        attempt: Attempt,
    ) -> Result<Forwarded, Fault<FailedStatus>> {
        let (outgoing, upload) = (self.outgoing, self.outgoing.payload.upload());
        let span = outgoing.request.trace.begin_attempt(self.upstream.name(), attempt);
        let mut note = Note {
            call: self,
            replica: choice.replica,
            attempt,
            span,
            began: Instant::now(),
            is_written: false,
        };
        let can_move_on =
            choice.has_spare && outgoing.is_repeatable() && self.upstream.has_health_check();
        let interrupted = || async {
            match upload {
                Some(upload) => upload.upstream_stalls(self.timeout()).await,
                // A replica that has gone silent is not worth the rest of the timeout.
                None => choice.replica.falls_silent().await,
            }
        };
        let mut interruption = (upload.is_some() || can_move_on).then(|| Box::pin(interrupted()));
        let result = tokio::select! {
            biased;
            result = self.exchange(choice, attempt, &note.span) => result,
            Some(()) = futures_util::future::OptionFuture::from(interruption.as_mut()) => Err(Fault::TimedOut),
        };
        let forwarded = result.map_err(|fault| match (upload, fault) {
            // Servers hang up on a body that is slow or large, which is no sign of ill health.
            (Some(upload), fault @ Fault::Disconnected(_)) if !upload.is_sent() => {
                Fault::BadRequest(format!("it {fault}, while the body was still being sent"))
            }
            (_, fault) => fault,
        });
        let forwarded = forwarded.inspect_err(|fault| note.failed(fault)).map_err(Fault::widen)?;
        let failure = self.failure_of(&forwarded);
        note.answered(
            forwarded.response.status(),
            failure.is_some() || forwarded.response.body().whole().is_none(),
        );
        match failure {
            None => Ok(forwarded),
            Some(failure) => {
                self.failed_response.replace(Some(forwarded));
                Err(Fault::Status(Box::new(failure)))
            }
        }
    }

    fn failure_of(&self, forwarded: &Forwarded) -> Option<FailedStatus> {
        let (status, headers) =
            (forwarded.response.status().as_u16(), forwarded.response.headers());
        let grpc_status = self.outgoing.request.is_grpc.then(|| grpc::status(headers)).flatten();
        let status = grpc_status.map_or(status, grpc::as_http_status);
        let is_listed =
            self.upstream.settings.retry_on.as_ref().map(|listed| listed.contains(&status));
        if status < 500 && is_listed != Some(true) {
            return None;
        }
        let blame = Blame::of(status, headers.get(Blame::HEADER).map(HeaderValue::as_bytes));
        // Where the replica blames its own upstream or the client, a sibling would say the same.
        let is_retried = is_listed.unwrap_or(true) && matches!(blame, None | Some(Blame::Overload));
        Some(FailedStatus { status, blame, is_retried })
    }

    async fn exchange(
        &self,
        choice: Choice<'_>,
        attempt: Attempt,
        span: &Span,
    ) -> Result<Forwarded, Fault> {
        let (outgoing, endpoint) = (self.outgoing, choice.replica.endpoint());
        let uri = self
            .uri(endpoint.url().prefix())
            .map_err(|error| Fault::BadRequest(error.to_string()))?;
        let options = SendOptions {
            connect_timeout: choice.connect_timeout,
            repeatable: outgoing.is_repeatable(),
            upgrade: outgoing.upgrade.is_some(),
        };
        // Only an HTTP/2 server can turn away a request whose body it has begun to receive.
        let keeps_body = self.upstream.settings.protocol != Protocol::Http1;
        let request = || {
            let mut headers = self.headers(attempt, span);
            let mut request = Request::new(outgoing.payload.for_attempt(&mut headers, keeps_body)?);
            (*request.method_mut(), *request.uri_mut()) = (outgoing.method.clone(), uri.clone());
            *request.headers_mut() = headers;
            Some(request)
        };
        let response = self.upstream.connector.send(endpoint, options, request).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS && outgoing.upgrade.is_none() {
            return Err(Fault::unusable("an upgrade that was not asked for"));
        }
        response_body::receive(self.upstream, outgoing, choice.replica, response).await
    }

    fn uri(&self, prefix: &str) -> Result<Uri, http::uri::InvalidUri> {
        let request = self.outgoing.request;
        match (self.outgoing.target, request.head.uri.path_and_query()) {
            (None, Some(own)) if prefix.is_empty() && own.as_str().starts_with('/') => {
                Ok(own.clone().into())
            }
            (target, _) => {
                let target = [prefix, target.unwrap_or_else(|| request.target())].concat();
                http::uri::PathAndQuery::try_from(target).map(Uri::from)
            }
        }
    }

    fn headers(&self, attempt: Attempt, span: &Span) -> HeaderMap {
        let (outgoing, request) = (self.outgoing, self.outgoing.request);
        let mut headers = headers::for_upstream(request);
        if self.upstream.settings.preserve_host
            && let Some(host) = request.head.headers.get(header::HOST)
        {
            headers.insert(header::HOST, host.clone());
        }
        request.trace.write_headers(span, attempt, |name, value| {
            const TIME_LEFT: HeaderName = HeaderName::from_static(upstream::TIME_LEFT);
            let name =
                if name == upstream::TIME_LEFT { TIME_LEFT } else { HeaderName::from_static(name) };
            headers.insert(
                name,
                HeaderValue::from_bytes(value).expect("a value that was read or made here"),
            );
        });
        if let Some(left) = request.grpc_deadline.time_left() {
            headers.insert(&grpc::TIMEOUT, grpc::timeout_header(left));
        }
        if let Some(protocol) = outgoing.upgrade {
            headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
            headers.insert(header::UPGRADE, protocol.clone());
        }
        (outgoing.edit_headers)(&mut headers);
        headers::apply_overrides(request, &mut headers);
        headers
    }
}

/// Notes how an attempt ended, even if it is dropped for a timeout or a faster rival.
struct Note<'a> {
    call: &'a Call<'a>,
    replica: &'a Arc<Replica>,
    attempt: Attempt,
    span: Span,
    began: Instant,
    is_written: bool,
}

impl Note<'_> {
    /// An attempt that simply succeeded is noted only for the access log.
    fn answered(&mut self, status: StatusCode, may_fail: bool) {
        self.span.answered(status.as_u16());
        self.is_written = true;
        if may_fail
            || self.attempt.number() > 1
            || self.call.outgoing.request.notes.wants_every_attempt
        {
            self.write(status.as_str(), true);
        }
    }

    fn failed(&mut self, fault: &Fault) {
        self.span.failed(fault.kind(), fault);
        self.write(fault.kind(), !fault.is_unsent());
    }

    fn write(&mut self, outcome: &str, may_have_arrived: bool) {
        self.is_written = true;
        self.call.may_have_arrived.update(|earlier| earlier || may_have_arrived);
        let note = AttemptNote {
            replica: self.replica.clone(),
            outcome: outcome.into(),
            took: self.began.elapsed(),
        };
        self.call.outgoing.request.notes.add_attempt(note);
    }
}

impl Drop for Note<'_> {
    fn drop(&mut self) {
        if !self.is_written {
            self.write(
                if self.attempt.deadline().has_passed() { "timeout" } else { "cancelled" },
                true,
            );
        }
    }
}
