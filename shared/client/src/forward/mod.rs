//! Passes a request on to one of an upstream's replicas, streaming both bodies.
//!
//! It uses [`wire`](crate::wire) connections in place of awc, whose task and header maps for each
//! request cost more than a proxy can afford. Balancing and failure rules are those of every
//! other call.

mod download;
mod message;
mod miss;
mod upload;

use std::cell::RefCell;
use std::future::poll_fn;
use std::thread::LocalKey;
use std::time::Duration;

pub use ::upstream::join_burst;
pub use download::Download;
use download::{Exchange, Pause};
pub use message::{Content, ForwardError, Incoming, Outgoing};
use miss::Miss;
use resilience::{Attempt, Policy};
pub use upload::UploadError;

use crate::pool::{Pool, Pooled};
use crate::replicas::Choice;
use crate::wire::Connection;
use crate::{Error, Fault, Replicas, Span};

thread_local! {
    static CONNECTIONS: RefCell<Pool<Box<Connection>>> = RefCell::default();
}

impl Pooled for Box<Connection> {
    const POOL: &'static LocalKey<RefCell<Pool<Self>>> = &CONNECTIONS;
}

/// An upstream that requests are passed on to. Each replica gets at most one attempt.
#[derive(Clone, Debug)]
pub struct Forwarder {
    /// Where requests go.
    pub replicas: Replicas,
    /// For requests that are held whole. Only those with a safe method are hedged.
    pub policy: Policy,
    /// For streamed requests. It is apart so that slow callers cannot use up the others' limits.
    pub upload_policy: Policy,
    /// How long a replica has for the head of its answer, once the request has been sent.
    pub timeout: Duration,
}

impl Forwarder {
    /// Sends `request`, failing over and hedging as the policy allows. If every attempt that was
    /// made fails and the last one has an answer, that is the answer.
    pub async fn send(&self, request: &Outgoing<'_>) -> Result<Incoming, ForwardError> {
        use resilience::Error::{DeadlineExceeded, Failed, Rejected, TimedOut};

        let replicas = self.replicas.current(request.deadline).await;
        let streamed = matches!(request.content, Content::Stream { .. });
        let call = match streamed {
            true => self.upload_policy.call().attempt_timeout(None),
            false => self.policy.call().attempt_timeout(Some(self.timeout)),
        };
        let call = call.within(request.deadline).idempotent(request.is_repeatable());
        let call = call
            .hedged(request.method.is_safe() && replicas.len() > 1)
            .max_attempts(replicas.len() as u32);
        let balancer =
            self.replicas.balancer(&replicas, Some(request.scope)).paced_by_caller(streamed);
        let cause = match call
            .run_on(balancer, |choice, attempt| self.attempt(request, choice, attempt))
            .await
        {
            Ok(answer) => return Ok(answer),
            Err(Failed(Miss::Status(answer))) => return Ok(*answer),
            Err(Failed(Miss::Upload(error))) => return Err(ForwardError::Upload(error)),
            Err(Failed(Miss::Fault(fault))) => Failed(fault),
            Err(Failed(Miss::Unwanted)) => Failed(Fault::Disconnected),
            Err(Failed(Miss::TimedOut) | TimedOut) => TimedOut,
            Err(DeadlineExceeded) => DeadlineExceeded,
            Err(Rejected(why)) => Rejected(why),
        };
        Err(ForwardError::Upstream(request.context.enter(|| Error::new(&self.policy, cause))))
    }

    async fn attempt(
        &self,
        request: &Outgoing<'_>,
        choice: Choice<'_>,
        attempt: Attempt,
    ) -> Result<Incoming, Miss> {
        let mut span = request.context.begin_attempt(self.policy.name(), attempt);
        let answer = tokio::select! {
            biased;
            answer = self.exchange(request, choice, attempt, &span) => answer,
            // A replica that has gone silent is not worth the rest of the timeout.
            () = choice.replica.silent.notified(), if choice.has_spare && request.is_repeatable() => Err(Miss::TimedOut),
        };
        match answer {
            Ok(answer) => {
                span.answered(answer.head.status);
                if answer.head.status.as_u16() < 400 {
                    Ok(answer)
                } else {
                    Err(Miss::Status(Box::new(answer)))
                }
            }
            Err(miss) => {
                if let Miss::Fault(fault) = &miss {
                    span.failed(fault.kind(), fault);
                }
                Err(miss)
            }
        }
    }

    async fn exchange(
        &self,
        request: &Outgoing<'_>,
        choice: Choice<'_>,
        attempt: Attempt,
        span: &Span,
    ) -> Result<Incoming, Miss> {
        let (replica, wire) = (choice.replica, |error| Miss::Fault(Fault::from(error)));
        let mut pooled = std::iter::from_fn(|| Box::<Connection>::unpark(replica))
            .find_map(|mut connection| connection.is_reusable().then_some(connection));
        loop {
            let reused = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => Box::pin(open(choice)).await.map_err(wire)?,
            };
            let head = connection
                .begin(request.method, &[replica.prefix(), request.target])
                .map_err(wire)?;
            let mut head = head.host(request.host.unwrap_or(replica.endpoint().host()));
            (request.fields)(&mut head);
            request.context.write_fields(span, attempt, |name, value| head.line(name, value));
            let upload = request.content.follow(head);

            let mut exchange = Exchange {
                replica: replica.clone(),
                connection,
                upload,
                pause: Pause::of(request.idle),
            };
            join_burst().await;
            let head = match poll_fn(|task| exchange.poll_head(task, self.timeout)).await {
                // The server closed an idle connection just as it was reused.
                Err(Miss::Fault(Fault::Disconnected)) if reused && request.is_repeatable() => {
                    continue;
                }
                head => head?,
            };
            let mut body = exchange.into_download()?;
            if body.whole().is_none()
                && let wanted @ 1.. = (request.read_ahead)(&head)
            {
                Box::pin(body.read_ahead(wanted)).await?;
            }
            return Ok(Incoming { head, body });
        }
    }
}

async fn open(choice: Choice<'_>) -> Result<Box<Connection>, crate::wire::WireError> {
    Connection::open_within(choice.replica.endpoint(), choice.connect_timeout).await.map(Box::new)
}
