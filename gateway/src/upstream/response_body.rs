//! Reads as much of an upstream's response as is wanted, and streams the rest.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, SizeHint};
use resilience::Deadline;
use tokio::time::{Instant, Sleep};
use transport::ResponseBody;
use upstream::{Activity, Fault, Replica};

use super::outgoing::{Buffering, Forwarded, Outgoing};
use super::service::Upstream;
use super::upload::{Held, Upload};
use super::{DEFAULT_IDLE, DEFAULT_STREAM_IDLE, headers};
use crate::message::body::frame_at_hand;
use crate::message::headers::is_event_stream;
use crate::message::{Body, Response, grpc};

/// A body that is wanted whole only for the cache keeps its client waiting this long at most.
const PROMPT: Duration = Duration::from_secs(5);

/// What was read within the attempt.
#[derive(Default)]
struct Start {
    data: Bytes,
    /// A frame that was read after `data`, and is not part of it.
    next: Option<Frame<Bytes>>,
    is_whole: bool,
    is_short_of_memory: bool,
}

pub(super) async fn receive(
    upstream: &Arc<Upstream>,
    outgoing: &Outgoing<'_>,
    replica: &Arc<Replica>,
    response: http::Response<ResponseBody>,
) -> Result<Forwarded, Fault> {
    let (mut head, mut rest) = response.into_parts();
    let upgrade = (head.status == StatusCode::SWITCHING_PROTOCOLS)
        .then(|| head.headers.get(header::UPGRADE).cloned());
    headers::clean_response(&mut head.headers, head.version);
    head.headers.extend(upgrade.flatten().map(|protocol| (header::UPGRADE, protocol)));
    let mut start = at_hand(&mut rest)?;
    if !start.is_whole
        && let buffering @ (Buffering::IfPrompt(_) | Buffering::Whole(_)) =
            (outgoing.buffering)(&head)
    {
        start = Box::pin(buffer(upstream, buffering, start, &mut rest)).await?;
    }
    let (request, scope) = (outgoing.request, &outgoing.scope.name);
    // Failed responses are judged by their attempt.
    let is_judged = head.status.is_server_error()
        || (request.is_grpc && grpc::status(&head.headers).is_some_and(is_server_fault));
    let body = if start.is_whole {
        if request.is_grpc && !is_judged {
            upstream.replicas.report(replica, Some(scope), true);
        }
        start.data.into()
    } else {
        let is_quiet = request.is_grpc || is_event_stream(&head.headers);
        let idle =
            outgoing.idle.unwrap_or(if is_quiet { DEFAULT_STREAM_IDLE } else { DEFAULT_IDLE });
        request.notes.idle_timeout.set(Some(idle));
        let streamed = Streamed {
            next: start.next,
            rest,
            verdict_for: (!is_judged).then(|| (upstream.clone(), scope.clone())),
            is_grpc: request.is_grpc,
            activity: replica.begin_activity(),
            upload: outgoing.payload.upload().cloned(),
            idle,
            deadline: request.grpc_deadline,
            waiting_since: None,
            timer: None,
        };
        Body::streaming(start.data, streamed)
    };
    Ok(Forwarded {
        response: Response::from_parts(head, body),
        replica: replica.clone(),
        is_short_of_memory: start.is_short_of_memory,
    })
}

fn is_server_fault(grpc_status: u8) -> bool {
    grpc::as_http_status(grpc_status) >= 500
}

/// Most bodies arrive with their head, and then need no stream and no timer.
fn at_hand(rest: &mut ResponseBody) -> Result<Start, Fault> {
    let mut start = Start::default();
    while !rest.is_end_stream() {
        let Poll::Ready(frame) = frame_at_hand(rest) else { return Ok(start) };
        match frame.transpose()?.map(Frame::into_data) {
            None => break,
            Some(Ok(data)) if start.data.is_empty() => start.data = data,
            Some(other) => {
                return Ok(Start {
                    next: Some(other.map_or_else(|trailers| trailers, Frame::data)),
                    ..start
                });
            }
        }
    }
    Ok(Start { is_whole: true, ..start })
}

async fn buffer(
    upstream: &Upstream,
    buffering: Buffering,
    start: Start,
    rest: &mut ResponseBody,
) -> Result<Start, Fault> {
    let (limit, deadline) = match buffering {
        Buffering::IfPrompt(limit) => {
            (limit, Deadline::after(PROMPT.min(upstream.limits.timeout / 2)))
        }
        Buffering::Whole(limit) => (limit, Deadline::NEVER),
        Buffering::None => return Ok(start),
    };
    let known =
        start.data.len() + start.next.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
    let expected =
        known.saturating_add(usize::try_from(rest.size_hint().lower()).unwrap_or(usize::MAX));
    let mut held = Held::new(&upstream.memory);
    if expected > limit || !held.make_room(expected) {
        return Ok(Start { is_short_of_memory: expected <= limit, ..start });
    }
    held.push(&start.data);
    let mut next = start.next;
    loop {
        let frame = match next.take() {
            Some(frame) => Ok(Some(frame)),
            None => match deadline.run(rest.frame()).await {
                Ok(frame) => frame.transpose(),
                Err(_) => return Ok(Start { data: held.take(), ..Start::default() }),
            },
        };
        let is_whole = match frame?.map(Frame::into_data) {
            Some(Ok(data)) => {
                let is_short_of_memory = !held.push(&data);
                if is_short_of_memory || held.bytes.len() > limit {
                    return Ok(Start { data: held.take(), is_short_of_memory, ..Start::default() });
                }
                continue;
            }
            // Trailers matter only to a client that gets this very response.
            Some(Err(trailers)) if !matches!(buffering, Buffering::Whole(_)) => {
                next = Some(trailers);
                false
            }
            _ => true,
        };
        return Ok(Start { data: held.take(), next, is_whole, is_short_of_memory: false });
    }
}

/// The rest of a body. It ends in an error if it is cut short or stands still for too long.
struct Streamed {
    next: Option<Frame<Bytes>>,
    rest: ResponseBody,
    /// The upstream and the scope that are still to hear how the body ended.
    verdict_for: Option<(Arc<Upstream>, Arc<str>)>,
    is_grpc: bool,
    activity: Activity,
    upload: Option<Rc<Upload>>,
    idle: Duration,
    deadline: Deadline,
    waiting_since: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Streamed {
    fn report(&mut self, succeeded: bool) {
        let Some((upstream, scope)) = self.verdict_for.take() else { return };
        if !succeeded {
            upstream.traffic.record_late_failure();
        }
        // Any other success was reported with its head.
        if !succeeded || self.is_grpc {
            upstream.replicas.report(self.activity.replica(), Some(&scope), succeeded);
        }
    }

    fn poll_timer(&mut self, task: &mut Context<'_>) -> Poll<()> {
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let since =
            self.upload.as_ref().map_or(since, |upload| since.max(upload.last_progress.get()));
        let due = self.deadline.instant().into_iter().fold(since + self.idle, Instant::min);
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
        timer.as_mut().reset(due);
        timer.as_mut().poll(task)
    }
}

impl hyper::body::Body for Streamed {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let frame = match self.next.take() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => Pin::new(&mut self.rest).poll_frame(task),
        };
        let Poll::Ready(frame) = frame else {
            ready!(self.poll_timer(task));
            // A quiet stream says nothing about its replica.
            self.verdict_for.take().inspect(|(upstream, _)| upstream.traffic.record_late_failure());
            return Poll::Ready(Some(Err(Fault::TimedOut)));
        };
        self.waiting_since = None;
        self.upload.iter().for_each(|upload| upload.last_progress.set(Instant::now()));
        match (&frame, self.upload.as_ref().and_then(|upload| upload.error.get())) {
            (Some(Err(_)), Some(error)) => {
                self.verdict_for = None;
                return Poll::Ready(Some(Err(Fault::BadRequest(error.to_string()))));
            }
            (Some(Err(_)), None) => self.report(false),
            (Some(Ok(frame)), _)
                if self.is_grpc
                    && frame.trailers_ref().and_then(grpc::status).is_some_and(is_server_fault) =>
            {
                self.report(false);
            }
            _ => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_none() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let next = self.next.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len) as u64;
        self.rest
            .size_hint()
            .exact()
            .map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + next))
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        self.report(true);
    }
}
