//! Records one request when its response has ended, however it ends.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chassis::metrics::method_label;
use upstream::Span;

use super::failures::{Attempt, Failure};
use super::recorder::Recorder;
use crate::message::{Busy, RequestContext, grpc};

pub(super) const UNMATCHED: &str = "unmatched";
/// This is nginx's convention for a client that left before the response had ended.
const CLIENT_LEFT: u16 = 499;

/// How a response ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Complete,
    ClientLeft,
    /// The upstream's body was cut short or stalled.
    Truncated,
}

/// It records when it is dropped, so that a request whose client left is counted too.
pub(crate) struct Record {
    pub(crate) request: RequestContext,
    pub(crate) route: Option<Arc<str>>,
    /// The status that was sent.
    pub(crate) status: Option<u16>,
    pub(crate) grpc_status: Option<u8>,
    pub(crate) response_bytes: u64,
    pub(crate) ending: Ending,
    /// Why the gateway itself refused or failed the request.
    pub(crate) cause: Option<String>,
    recorder: Rc<Recorder>,
    span: Span,
    _busy: Busy,
}

impl Record {
    pub(crate) fn begin(recorder: Rc<Recorder>, request: RequestContext, span: Span) -> Box<Self> {
        recorder.in_flight.add(1);
        Box::new(Self {
            _busy: request.connection.hold(),
            request,
            route: None,
            status: None,
            grpc_status: None,
            response_bytes: 0,
            ending: Ending::ClientLeft,
            cause: None,
            recorder,
            span,
        })
    }

    /// The status that says how the request went, which may differ from the one that was sent.
    fn effective_status(&self) -> u16 {
        match (self.grpc_status, self.ending, self.status) {
            (Some(status), ..) => grpc::as_http_status(status),
            (_, Ending::Truncated, _) => 502,
            (_, Ending::Complete, Some(status)) => status,
            _ => CLIENT_LEFT,
        }
    }

    fn route(&self) -> &str {
        self.route.as_deref().unwrap_or(UNMATCHED)
    }

    fn attempts(&self) -> Vec<Attempt> {
        let attempts = self.request.notes.attempts.borrow();
        let attempts = attempts.iter().map(|attempt| Attempt {
            replica: attempt.replica.name().to_owned(),
            outcome: attempt.outcome.clone(),
            duration_ms: milliseconds(attempt.took),
        });
        attempts.collect()
    }

    fn failure(&self, status: u16, took: Duration) -> Failure {
        let request = &self.request;
        let from_upstream = || match self.grpc_status {
            Some(status) => format!("the upstream ended the call with gRPC status {status}"),
            None => format!("the response had status {status}"),
        };
        Failure {
            at: SystemTime::now(),
            request_id: request.request_id.to_str().unwrap_or_default().to_owned(),
            method: method_label(request.head.method.as_str()),
            host: format!("{:.255}", request.host()),
            path: format!("{:.512}", request.path()),
            route: self.route().to_owned(),
            status,
            duration_ms: milliseconds(took),
            cause: self.cause.clone().unwrap_or_else(from_upstream),
            attempts: self.attempts(),
        }
    }

    /// The query is left out, since it may hold a secret.
    fn log(&self, level: log::Level, status: u16, took: Duration) {
        let (request, notes) = (&self.request, &self.request.notes);
        let attempts = self.attempts();
        let attempts =
            attempts.iter().map(|it| format!("{} {} {}ms", it.replica, it.outcome, it.duration_ms));
        let (client, method, path) = (request.client, request.head.method.as_str(), request.path());
        let outcome = match self.ending {
            Ending::Truncated => "truncated",
            Ending::ClientLeft if status == CLIENT_LEFT => "client_left",
            _ if status >= 500 => "failed",
            _ => "complete",
        };
        let or_none = |text: String| Some(text).filter(|text| !text.is_empty());
        request.trace.enter(|| {
            log::log!(
                target: "access",
                level,
                client:% = client,
                method = &method[..method.len().min(32)],
                host = format!("{:.255}", request.host()).as_str(),
                path = format!("{path:.2048}").as_str(),
                protocol:? = request.head.version,
                route = self.route(),
                status = status,
                sent_status = self.status.filter(|sent| *sent != status),
                grpc_status = self.grpc_status,
                outcome = outcome,
                duration_ms = milliseconds(took),
                request_bytes = notes.request_bytes.get(),
                bytes = self.response_bytes,
                identity = request.identity.as_ref().map(|identity| identity.name.as_str()),
                cache = notes.cache.get(),
                attempts = or_none(attempts.collect::<Vec<_>>().join(", ")).as_deref(),
                cause = self.cause.as_deref();
                "{client} {method:.32} {path:.2048} {status} {:.1}ms", milliseconds(took)
            );
        });
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

impl Drop for Record {
    fn drop(&mut self) {
        let (status, took) = (self.effective_status(), self.request.began.elapsed());
        let method = method_label(self.request.head.method.as_str());
        let route = self.route.as_deref().unwrap_or(UNMATCHED);
        let bytes = [self.request.notes.request_bytes.get(), self.response_bytes];
        self.recorder.requests.record(route, method, status, took, Some(bytes));
        self.recorder.in_flight.add(-1);
        self.span.served(method, route, status);
        let shared = &self.recorder.shared;
        let is_own_failure = status >= 500 && self.cause.is_some();
        if status >= 500 {
            shared.failures.add(self.failure(status, took));
        }
        if self.request.notes.wants_every_attempt {
            self.log(
                if is_own_failure { log::Level::Warn } else { log::Level::Info },
                status,
                took,
            );
        } else if is_own_failure
            && let Some(left_out) = shared.failure_log.admit(std::time::Instant::now())
        {
            self.log(log::Level::Warn, status, took);
            if left_out > 0 {
                log::warn!(
                    "{left_out} more requests failed since the last such line; GET /failures has the latest"
                );
            }
        }
    }
}
