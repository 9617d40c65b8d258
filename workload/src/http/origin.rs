use std::{
    pin::{Pin, pin},
    time::Duration,
};

use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, Sleep, sleep_until};
use transport::{Connection, Timing};
use upstream::{BaseUrl, Fault};

use super::{
    BodyShare, ClientOptions, Failure, FailureKind, Keep, Request, Response,
    connections::Connections,
};

/// How many kept connections may turn a request away unsent before it fails.
const MOST_STALE_CONNECTIONS: usize = 8;

/// One server, for one thread. Its connections run as local tasks.
pub(crate) struct Origin {
    connections: Connections,
    timeout: Duration,
}

/// A response, with what it took to get it.
pub(crate) struct Received<'a> {
    pub response: Response,
    pub timings: Timings,
    /// The body's part of the memory budget, which should be held for as long as the body is.
    pub _share: BodyShare<'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct Timings {
    /// Present if this request opened its connection.
    pub opening: Option<Timing>,
    /// From handing the request to its connection until the head of the response had come.
    pub first_byte: Duration,
    pub ended: Instant,
}

impl Origin {
    /// `timeout` spans connecting, sending and reading.
    pub(crate) fn new(url: BaseUrl, options: &ClientOptions, timeout: Duration) -> Self {
        Self { connections: Connections::new(url, options, timeout), timeout }
    }

    /// Closes the connections that have been unused for `longest`.
    pub(crate) fn close_idle(&self, longest: Duration) {
        self.connections.close_idle(longest);
    }

    /// A body over `keep.limit` is left out, which the response's `length` shows.
    pub(crate) async fn exchange<'a>(
        &self,
        request: &Request,
        keep: Keep<'a>,
    ) -> Result<Received<'a>, Failure> {
        let began = Instant::now();
        let mut timer = pin!(sleep_until(began + self.timeout));
        let mut limit = ("no whole response", self.timeout);
        let (connection, head, opening, sent) = tokio::select! {
            biased;
            outcome = self.send(request, began) => outcome?,
            () = &mut timer => return Err(timed_out(limit)),
        };
        let head_came = Instant::now();
        if let Some(timeout) = keep.timeout.filter(|time| head_came + *time < timer.deadline()) {
            timer.as_mut().reset(head_came + timeout);
            limit = ("the body did not end", timeout);
        }
        let (head, body) = head.into_parts();
        let (status, headers) = (head.status.as_u16(), head.headers);
        let mut response = Response { status, headers, body: Vec::new(), length: 0 };
        let mut share = BodyShare::default();
        let end = read(body, &mut response, keep, &mut share, timer).await?;
        let ended = Instant::now();
        match end {
            BodyEnd::Whole => self.connections.release(connection, ended.into_std()),
            BodyEnd::OverLimit => drop(connection),
            BodyEnd::TimedOut => return Err(timed_out(limit)),
        }
        let timings = Timings { opening, first_byte: head_came - sent, ended };
        Ok(Received { response, timings, _share: share })
    }

    async fn send(
        &self,
        request: &Request,
        began: Instant,
    ) -> Result<(Connection, http::Response<Incoming>, Option<Timing>, Instant), Failure> {
        let mut stale = 0;
        loop {
            let message = request.to_http()?;
            let (mut connection, opening, sent) = match self.connections.reuse().await {
                Some(connection) => (connection, None, began),
                None => {
                    let (connection, opening) = Box::pin(self.connections.open()).await?;
                    (connection, opening, Instant::now())
                }
            };
            match connection.send(message).await {
                // The server has certainly not processed it, so this is no second copy.
                Err(Fault::Unreachable(_)) if stale < MOST_STALE_CONNECTIONS => stale += 1,
                outcome => return Ok((connection, outcome?, opening, sent)),
            }
        }
    }
}

enum BodyEnd {
    Whole,
    OverLimit,
    TimedOut,
}

async fn read<'a>(
    mut body: Incoming,
    response: &mut Response,
    keep: Keep<'a>,
    share: &mut BodyShare<'a>,
    mut timer: Pin<&mut Sleep>,
) -> Result<BodyEnd, Failure> {
    let declared = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    while !body.is_end_stream() {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = &mut timer => return Ok(BodyEnd::TimedOut),
        };
        let Some(frame) = frame else { break };
        let cut = |error| Failure::new(FailureKind::ShortBody, upstream::with_causes(&error));
        let Ok(piece) = frame.map_err(cut)?.into_data() else { continue };
        response.length += piece.len() as u64;
        if keep.limit == 0 {
            continue;
        }
        let needed = response.body.len() + piece.len();
        if let Some(length) =
            [Some(needed), declared].into_iter().flatten().find(|it| *it > keep.limit)
        {
            (response.length, response.body) = (length as u64, Vec::new());
            return Ok(BodyEnd::OverLimit);
        }
        if needed > response.body.capacity() {
            let room = declared.unwrap_or(needed * 2).clamp(needed, keep.limit);
            if let Some(budget) = keep.budget {
                let mut growing = pin!(budget.grow(share, room));
                if growing.as_mut().now_or_never().is_none() {
                    // The wait is ours, so it does not count against the server's time.
                    let time_left = timer.deadline() - Instant::now();
                    growing.await;
                    timer.as_mut().reset(Instant::now() + time_left);
                }
            }
            response.body.reserve_exact(room - response.body.len());
        }
        response.body.extend_from_slice(&piece);
    }
    Ok(BodyEnd::Whole)
}

fn timed_out((what, limit): (&str, Duration)) -> Failure {
    Failure::new(FailureKind::Timeout, format!("{what} within {limit:?}"))
}
