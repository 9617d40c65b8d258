//! A request body that streams from the client to an upstream.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use hyper::body::{Body, Frame, Incoming};
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep};
use transport::{BoxError, Reservation};

use crate::message::{Busy, Error, Memory, Notes, RequestContext};

/// An HTTP/2 server can turn a request away unprocessed after this much of it has been sent.
const MOST_KEPT: usize = 4 << 20;

/// Why the client's body could not be passed on. None of these is the upstream's fault.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum UploadError {
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the body did not arrive in time")]
    Stalled,
    #[error("the body is incomplete or malformed")]
    Broken,
}

impl From<UploadError> for Error {
    fn from(error: UploadError) -> Self {
        let status = match error {
            UploadError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            UploadError::Stalled => StatusCode::REQUEST_TIMEOUT,
            UploadError::Broken => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

/// The start of a body, within the memory budget.
pub(super) struct Held {
    pub(super) bytes: Vec<u8>,
    pub(super) trailers: Option<HeaderMap>,
    reservation: Reservation,
    budget: transport::MemoryBudget,
}

impl Held {
    pub(super) fn new(memory: &Memory) -> Self {
        let budget = memory.buffers.clone();
        Self { bytes: Vec::new(), trailers: None, reservation: budget.empty(), budget }
    }

    /// Makes room for `total` bytes, if the budget allows.
    pub(super) fn make_room(&mut self, total: usize) -> bool {
        let fits = self.reservation.grow_to(total);
        if fits {
            self.bytes.reserve_exact(total.saturating_sub(self.bytes.len()));
        }
        fits
    }

    /// Adds `piece` in any case. False means that it is past the budget, and must be the last.
    pub(super) fn push(&mut self, piece: &[u8]) -> bool {
        let total = self.bytes.len() + piece.len();
        let fits =
            total <= self.bytes.capacity() || self.make_room(total.max(self.bytes.len() * 2));
        self.bytes.reserve_exact(piece.len());
        self.bytes.extend_from_slice(piece);
        fits
    }

    pub(super) fn take(&mut self) -> Bytes {
        std::mem::replace(&mut self.reservation, self.budget.empty())
            .attach(std::mem::take(&mut self.bytes))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    WaitingForClient,
    WaitingForUpstream,
    Sent,
}

/// The attempts of one request share it, and the newest may read it.
pub(crate) struct Upload {
    pub(super) length: Option<u64>,
    source: RefCell<Incoming>,
    /// Everything that has been read from the client, for as long as `is_replayable`.
    held: RefCell<Held>,
    is_replayable: Cell<bool>,
    keeps: Cell<bool>,
    readers: Cell<u32>,
    stage: Cell<Stage>,
    sent: Notify,
    /// When a piece last moved, in either direction.
    pub(super) last_progress: Cell<Instant>,
    pub(super) error: Cell<Option<UploadError>>,
    limit: u64,
    idle: Duration,
    notes: Rc<Notes>,
    busy: Cell<Option<Busy>>,
}

impl Upload {
    pub(super) fn new(
        request: &RequestContext,
        source: Incoming,
        held: Held,
        length: Option<u64>,
        limit: u64,
        idle: Duration,
    ) -> Rc<Self> {
        Rc::new(Self {
            length,
            source: source.into(),
            held: held.into(),
            is_replayable: true.into(),
            keeps: false.into(),
            readers: 0.into(),
            stage: Stage::WaitingForUpstream.into(),
            sent: Notify::new(),
            last_progress: Instant::now().into(),
            error: None.into(),
            limit,
            idle,
            notes: request.notes.clone(),
            busy: Some(request.connection.hold()).into(),
        })
    }

    /// Reads the body from its start, if that is still possible.
    pub(super) fn reader(self: &Rc<Self>, keep: bool) -> Option<Reader> {
        if !self.is_replayable.get() {
            return None;
        }
        self.readers.update(|count| count + 1);
        self.keeps.set(keep);
        self.advance(Stage::WaitingForUpstream);
        let held = self.held.borrow();
        let (start, trailers) = (Bytes::copy_from_slice(&held.bytes), held.trailers.clone());
        Some(Reader {
            upload: self.clone(),
            number: self.readers.get(),
            start,
            trailers,
            timer: None,
        })
    }

    /// Frees the copy once it can no longer be needed.
    pub(super) fn stop_keeping(&self) {
        self.keeps.set(false);
        if self.is_replayable.replace(false) {
            drop(self.held.borrow_mut().take());
        }
    }

    pub(super) fn is_sent(&self) -> bool {
        self.stage.get() == Stage::Sent
    }

    fn advance(&self, stage: Stage) {
        self.stage.set(stage);
        self.last_progress.set(Instant::now());
        if stage == Stage::Sent {
            self.busy.take();
            self.sent.notify_waiters();
        }
    }

    /// Resolves when the upstream stops taking the body, or has had all of it for `timeout`.
    pub(super) async fn upstream_stalls(&self, timeout: Option<Duration>) {
        loop {
            let due = match (self.stage.get(), timeout) {
                (Stage::Sent, None) => return std::future::pending().await,
                (Stage::Sent, Some(timeout)) => self.last_progress.get() + timeout,
                (Stage::WaitingForUpstream, _) => self.last_progress.get() + self.idle,
                // The reader has a timer of its own for the client.
                (Stage::WaitingForClient, _) => Instant::now() + self.idle,
            };
            if due <= Instant::now() {
                return;
            }
            let _ = tokio::time::timeout_at(due, self.sent.notified()).await;
        }
    }

    fn pass(&self, frame: Frame<Bytes>) -> Result<Frame<Bytes>, UploadError> {
        let length = frame.data_ref().map_or(0, Bytes::len);
        self.notes.request_bytes.update(|bytes| bytes + length as u64);
        if self.notes.request_bytes.get() > self.limit {
            return Err(UploadError::TooLarge(self.limit));
        }
        let is_kept = self.keeps.get() && {
            let mut held = self.held.borrow_mut();
            held.trailers = frame.trailers_ref().cloned();
            held.bytes.len() + length <= MOST_KEPT
                && frame.data_ref().is_none_or(|data| held.push(data))
        };
        if !is_kept {
            self.stop_keeping();
        }
        let is_last = frame.is_trailers() || self.source.borrow().is_end_stream();
        self.advance(if is_last { Stage::Sent } else { Stage::WaitingForUpstream });
        Ok(frame)
    }
}

/// One attempt's view of an [`Upload`].
pub(super) struct Reader {
    upload: Rc<Upload>,
    number: u32,
    start: Bytes,
    trailers: Option<HeaderMap>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Reader {
    fn poll_client(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, UploadError>>> {
        let upload = &*self.upload;
        let frame = Pin::new(&mut *upload.source.borrow_mut()).poll_frame(task);
        match frame {
            Poll::Ready(Some(frame)) => {
                return Poll::Ready(Some(
                    frame.map_err(|_| UploadError::Broken).and_then(|frame| upload.pass(frame)),
                ));
            }
            Poll::Ready(None) => {
                upload.advance(Stage::Sent);
                return Poll::Ready(None);
            }
            Poll::Pending if upload.stage.get() != Stage::WaitingForClient => {
                upload.advance(Stage::WaitingForClient)
            }
            Poll::Pending => {}
        }
        let due = upload.last_progress.get() + upload.idle;
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
        timer.as_mut().reset(due);
        ready!(timer.as_mut().poll(task));
        Poll::Ready(Some(Err(UploadError::Stalled)))
    }
}

impl Body for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.number != self.upload.readers.get() {
            return Poll::Ready(Some(Err("another attempt has taken the body over".into())));
        }
        if !self.start.is_empty() {
            let start = std::mem::take(&mut self.start);
            if self.is_end_stream() {
                self.upload.advance(Stage::Sent);
            }
            return Poll::Ready(Some(Ok(Frame::data(start))));
        }
        if let Some(trailers) = self.trailers.take() {
            self.upload.advance(Stage::Sent);
            return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
        }
        let frame = ready!(self.poll_client(task));
        Poll::Ready(frame.map(|frame| {
            frame.inspect_err(|error| self.upload.error.set(Some(*error))).map_err(Into::into)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty()
            && self.trailers.is_none()
            && self.upload.source.borrow().is_end_stream()
    }
}
