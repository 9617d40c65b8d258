//! Carries the bytes of a WebSocket, or of another upgraded connection, both ways.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::Version;
use http::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;
use transport::{MemoryBudget, Socket};
use upstream::Activity;

use super::websocket::Closer;
use crate::message::headers::{elements, lists};
use crate::message::{Error, Memory, RequestContext};
use crate::telemetry::{Ending, Record};
use crate::upstream::Forwarded;

const LARGEST_READ: usize = 64 << 10;
/// A read of this size is part of every socket's fixed cost, so it needs nothing from the budget.
const SMALLEST_READ: usize = 2 << 10;
/// How long the two sides have to finish a WebSocket's closing handshake.
const CLOSING: Duration = Duration::from_secs(5);

thread_local! {
    /// All of a thread's tunnels read into this, so an idle tunnel holds no buffer.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; LARGEST_READ].into());
}

/// The protocol that a request asks to upgrade to. An upgrade to HTTP/2 or TLS is ignored, since
/// the requests inside it would get past every route's guards.
pub(super) fn requested_protocol(request: &RequestContext) -> Option<&HeaderValue> {
    let headers = &request.head.headers;
    let protocol = headers.get(header::UPGRADE)?;
    let carries_http = elements(headers, &header::UPGRADE).any(|protocol| {
        let name = protocol.split(|byte| *byte == b'/').next().unwrap_or_default();
        ["h2c", "h2", "http", "tls"].iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
    });
    let is_upgrade =
        request.head.version == Version::HTTP_11 && lists(headers, &header::CONNECTION, "upgrade");
    (is_upgrade && !carries_http).then_some(protocol)
}

/// It travels in a 101 response's extensions, and the listener runs it once that has been sent.
#[derive(Clone)]
pub(crate) struct Tunnel {
    client: OnUpgrade,
    upstream: OnUpgrade,
    _activity: Arc<Activity>,
    idle: Duration,
    is_websocket: bool,
    memory: MemoryBudget,
}

impl Tunnel {
    pub(super) fn attach(
        request: &RequestContext,
        forwarded: &mut Forwarded,
        idle: Duration,
        memory: &Memory,
    ) -> Result<(), Error> {
        let response = &mut forwarded.response;
        let ends = request
            .head
            .extensions
            .get::<OnUpgrade>()
            .cloned()
            .zip(response.extensions_mut().remove::<OnUpgrade>());
        let (client, upstream) =
            ends.ok_or_else(|| Error::bad_gateway("the upgrade could not be completed"))?;
        let is_websocket = lists(response.headers(), &header::UPGRADE, "websocket");
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        let _activity = Arc::new(forwarded.replica.begin_activity());
        response.extensions_mut().insert(Self {
            client,
            upstream,
            _activity,
            idle,
            is_websocket,
            memory: memory.buffers.clone(),
        });
        Ok(())
    }

    /// Runs until both sides have closed. When `shutdown` resolves, or nothing has moved for the
    /// idle limit, a WebSocket's client is told that the server is going away.
    pub(crate) async fn run(self, record: &mut Record, shutdown: impl Future<Output = ()>) {
        let [client, upstream] =
            [self.client.await, self.upstream.await].map(|end| Socket::from_upgrade(end.ok()?));
        let (Some(mut client), Some(mut upstream)) = (client, upstream) else { return };
        let mut up = Direction::default();
        let mut down =
            Direction { closer: self.is_websocket.then(Closer::default), ..Direction::default() };
        let (mut shutdown, mut timer) = (pin!(shutdown), pin!(tokio::time::sleep(self.idle)));
        let (mut moved, mut moved_at, mut is_closing) = (0, Instant::now(), false);
        record.ending = Ending::Complete;
        poll_fn(|task| {
            loop {
                let sent = up.poll_copy(task, &mut client, &mut upstream, &self.memory);
                let received = down.poll_copy(task, &mut upstream, &mut client, &self.memory);
                record.request.notes.request_bytes.set(up.bytes);
                record.response_bytes = down.bytes;
                match (sent, received) {
                    (Poll::Ready(Err(_)), _)
                    | (_, Poll::Ready(Err(_)))
                    | (Poll::Ready(_), Poll::Ready(_)) => return Poll::Ready(()),
                    _ if is_closing => return timer.as_mut().poll(task),
                    _ => {}
                }
                if std::mem::replace(&mut moved, up.bytes + down.bytes) != moved {
                    moved_at = Instant::now();
                }
                // Another kind of tunnel cannot be told to close, so it runs until the drain ends.
                if !(self.is_websocket && shutdown.as_mut().poll(task).is_ready()) {
                    ready!(timer.as_mut().poll(task));
                    if moved_at.elapsed() < self.idle {
                        timer.as_mut().reset(moved_at + self.idle);
                        continue;
                    }
                }
                let Some(closer) = &mut down.closer else { return Poll::Ready(()) };
                closer.begin();
                is_closing = true;
                timer.as_mut().reset(Instant::now() + CLOSING);
            }
        })
        .await;
    }
}

#[derive(Default)]
struct Direction {
    /// What the receiving side has not taken yet.
    pending: Bytes,
    has_ended: bool,
    is_shut_down: bool,
    bytes: u64,
    closer: Option<Closer>,
}

impl Direction {
    /// It is ready once `from` has ended and `to` has been told so.
    fn poll_copy(
        &mut self,
        task: &mut Context<'_>,
        from: &mut Socket,
        to: &mut Socket,
        memory: &MemoryBudget,
    ) -> Poll<io::Result<()>> {
        while !self.is_shut_down {
            if self.pending.is_empty()
                && let Some(frame) = self.closer.as_mut().and_then(Closer::take_close_frame)
            {
                self.pending = frame;
            }
            if !self.pending.is_empty() {
                let written = ready!(Pin::new(&mut *to).poll_write(task, &self.pending))?;
                self.pending.advance(written);
                self.bytes += written as u64;
                if self.pending.is_empty() {
                    self.pending = Bytes::new();
                }
            } else if self.has_ended {
                ready!(Pin::new(&mut *to).poll_shutdown(task))?;
                self.is_shut_down = true;
            } else if SCRATCH
                .with_borrow_mut(|scratch| self.poll_piece(task, from, to, scratch, memory))?
                .is_pending()
            {
                ready!(Pin::new(&mut *to).poll_flush(task))?;
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_piece(
        &mut self,
        task: &mut Context<'_>,
        from: &mut Socket,
        to: &mut Socket,
        scratch: &mut [u8],
        memory: &MemoryBudget,
    ) -> Poll<io::Result<()>> {
        let size = if memory.has_room_for(LARGEST_READ) { LARGEST_READ } else { SMALLEST_READ };
        let mut buffer = ReadBuf::new(&mut scratch[..size]);
        ready!(Pin::new(from).poll_read(task, &mut buffer))?;
        self.has_ended = buffer.filled().is_empty();
        let piece =
            self.closer.as_mut().map_or(buffer.filled(), |closer| closer.passable(buffer.filled()));
        if piece.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let written = match Pin::new(to).poll_write(task, piece)? {
            Poll::Ready(written) => written,
            Poll::Pending => 0,
        };
        self.bytes += written as u64;
        if written < piece.len() {
            let rest = piece[written..].to_vec();
            self.pending =
                memory.reserve(rest.len()).unwrap_or_else(|| memory.empty()).attach(rest);
        }
        Poll::Ready(Ok(()))
    }
}
