//! One request to an upstream, with all its attempts.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use chassis::Problem;
use upstream::Holder;

use super::admission::{CallError, Work};
use super::attempt::Call;
use super::outgoing::{Forwarded, Outgoing};
use super::service::Upstream;
use crate::message::{Error, grpc};

impl Upstream {
    /// Sends `outgoing`, failing over and hedging as the settings allow. If no attempt succeeds but
    /// one got a response, that response is the result.
    pub(crate) async fn send(
        self: &Arc<Self>,
        outgoing: &Outgoing<'_>,
    ) -> Result<Forwarded, Error> {
        let began = Instant::now();
        let call = Call {
            upstream: self,
            outgoing,
            failed_response: RefCell::new(None),
            may_have_arrived: Cell::new(false),
        };
        let result =
            self.run(&call).await.or_else(|error| call.failed_response.take().ok_or(error));
        let upload = outgoing.payload.upload();
        if let Some(upload) = upload {
            upload.stop_keeping();
            let is_refused = !result.as_ref().is_ok_and(|it| it.response.status().as_u16() < 400);
            outgoing.request.notes.has_unread_body.set(is_refused && !upload.is_sent());
        }
        let result = result.map_err(|cause| match upload.and_then(|upload| upload.error.get()) {
            Some(error) => error.into(),
            None => self.explain(&call, cause),
        });
        let status = result.as_ref().map_or_else(Error::status, |forwarded| {
            let (status, headers) = (forwarded.response.status(), forwarded.response.headers());
            let grpc_status = outgoing.request.is_grpc.then(|| grpc::status(headers)).flatten();
            grpc_status.map_or(status.as_u16(), grpc::as_http_status)
        });
        self.traffic.record(began.elapsed(), status >= 500);
        result
    }

    async fn run(&self, call: &Call<'_>) -> Result<Forwarded, CallError> {
        let (outgoing, request) = (call.outgoing, call.outgoing.request);
        let replicas = self.replicas.current(outgoing.deadline).await;
        let work = Work {
            holder: Holder {
                route: self.has_several_routes.load(Relaxed).then_some(&*outgoing.scope.route),
                client: resilience::address_key(request.client),
                path: request.path(),
            },
            scope: &outgoing.scope.name,
            deadline: outgoing.deadline,
            timeout: call.timeout(),
            is_streamed: outgoing.payload.upload().is_some(),
            is_repeatable: outgoing.is_repeatable(),
            is_read: outgoing.method.is_safe() && outgoing.upgrade.is_none(),
            reports_later: request.is_grpc,
            sticky: self.sticky_key(request),
        };
        let attempt = |choice, attempt| call.attempt(choice, attempt);
        self.limits.run(&self.places, &replicas, work, attempt).await
    }

    #[cold]
    fn explain(&self, call: &Call<'_>, cause: CallError) -> Error {
        let error =
            call.outgoing.request.trace.enter(|| upstream::Error::new(&self.limits.policy, cause));
        // Shedding and a spent round of probes have no known end, but are short.
        let soon = (error.status() == 503).then_some(Duration::from_secs(1));
        let mut problem = Problem::from(&error).retry_after(error.retry_after().or(soon));
        if !call.outgoing.method.is_safe() {
            let outcome = if call.may_have_arrived.get() {
                "the outcome is unknown"
            } else {
                "nothing was sent"
            };
            problem = problem.advising(outcome);
        }
        Error::from(problem).caused_by(error.with_causes())
    }
}
