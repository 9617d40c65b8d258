//! One caller's requests, answered in turn, and how long each step may take.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_http::body::BodySize;
use actix_http::error::ParseError;
use actix_http::{Method, Payload, Request, StatusCode, Version};
use chassis::Problem;
use client::Download;
use futures_util::stream;
use tokio::time::{Instant, Sleep};

use super::link::{Link, SMALL_PIECE, Socket};
use super::shift::Shift;
use crate::answer::{self, Answer};
use crate::caller::Peer;

/// Longer than clients keep idle connections, so that they close first and lose no request.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// In a drain, the time for a request that is already on its way to an idle connection.
const LAST_CALL: Duration = Duration::from_millis(500);
/// How long input is read after the last answer, so that the answer is not lost in a reset.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Connection<'a> {
    /// The request's body holds it too, and is read from this same task.
    link: Rc<RefCell<Link>>,
    shift: &'a Shift,
    /// One for every wait, since putting a timer off costs far less than setting one.
    timer: Pin<Box<Sleep>>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(socket: Box<dyn Socket>, shift: &'a Shift) -> Self {
        let timer = Box::pin(tokio::time::sleep(HEAD_TIMEOUT));
        Self { link: Rc::new(RefCell::new(Link::new(socket))), shift, timer }
    }

    /// An error drops the socket with no orderly end, so a truncated body never looks complete.
    pub(super) async fn converse(mut self, peer: &Peer) {
        // Polled once, it will wake this task whatever the task is waiting for.
        let mut shift_ends = pin!(self.shift.ends.notified());
        let _ = poll_fn(|task| Poll::Ready(shift_ends.as_mut().poll(task))).await;
        loop {
            // Boxed, or every idle connection would hold room for an exchange.
            let served = match self.next_request().await {
                Ok(Some(request)) => Box::pin(self.exchange(request, peer)).await,
                Ok(None) => break,
                Err(problem) => Box::pin(self.refuse(problem)).await,
            };
            match served {
                Ok(()) if self.link.borrow().is_persistent() => self.wait_at_most(KEEP_ALIVE),
                Ok(()) => break,
                Err(_) => return,
            }
        }
        self.close().await;
    }

    /// `None` when there will be no other.
    async fn next_request(&mut self) -> Result<Option<Request>, Problem> {
        let mut limit = None;
        poll_fn(|task| {
            let mut link = self.link.borrow_mut();
            if let Poll::Ready(request) = link.poll_request(task) {
                return Poll::Ready(request.map_err(unreadable));
            }
            let begun = link.has_input();
            link.rest();
            drop(link);
            let due = if begun {
                Some(HEAD_TIMEOUT)
            } else {
                self.shift.is_ending().then_some(LAST_CALL)
            };
            if let Some(due) = due.filter(|due| limit.replace(*due) != Some(*due)) {
                self.wait_at_most(due);
            }
            self.timer.as_mut().poll(task).map(|()| {
                let late = "the request's head did not arrive in time";
                if begun { Err(Problem::new(StatusCode::REQUEST_TIMEOUT, late)) } else { Ok(None) }
            })
        })
        .await
    }

    async fn exchange(&mut self, mut request: Request, peer: &Peer) -> io::Result<()> {
        let (version, wants_body) = (request.head().version, request.method() != Method::HEAD);
        if self.link.borrow().has_body() {
            let link = self.link.clone();
            let pieces = stream::poll_fn(move |task| link.borrow_mut().poll_body(task));
            *request.payload() = Payload::Stream { payload: Box::pin(pieces) };
        }
        let mut handler = pin!(self.shift.worker.serve(request, peer));
        let (answer, idle) = self.while_wanted(|task| handler.as_mut().poll(task)).await?;
        // A large body is better written while it is still in the processor's cache.
        if !matches!(answer.body().size, BodySize::Sized(size) if size > SMALL_PIECE as u64) {
            client::join_burst().await;
        }
        self.send(answer, version, wants_body, idle).await?;
        self.skip_unwanted_body();
        Ok(())
    }

    async fn refuse(&mut self, problem: Problem) -> io::Result<()> {
        self.link.borrow_mut().forget_request();
        self.send(answer::refusal(problem), Version::HTTP_11, true, LINGER).await
    }

    async fn send(
        &mut self,
        answer: Answer,
        version: Version,
        wants_body: bool,
        idle: Duration,
    ) -> io::Result<()> {
        let last = self.skip_unwanted_body() || self.shift.is_ending();
        let (head, answer::Body { size, mut content }) = answer.into_parts();
        self.link.borrow_mut().queue_head(head, size, version, last)?;
        let mut more = wants_body && size != BodySize::None;
        while more {
            let piece = match poll_fn(|task| Poll::Ready(content.poll_chunk(task))).await {
                Poll::Ready(piece) => piece,
                Poll::Pending => {
                    self.write(&mut content, idle).await?;
                    self.while_wanted(|task| content.poll_chunk(task)).await?
                }
            };
            let Ok(piece) = piece else {
                self.write(&mut content, idle).await?;
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            more = piece.is_some();
            self.link.borrow_mut().queue_piece(piece, size)?;
            if self.link.borrow().is_full() {
                self.write(&mut content, idle).await?;
            }
        }
        self.write(&mut content, idle).await
    }

    /// Writes what is queued, unless nothing moves for `idle`.
    async fn write(&mut self, rest: &mut Download, idle: Duration) -> io::Result<()> {
        let mut stuck_at = None;
        poll_fn(|task| {
            // A caller may send all of its body before it reads any of the answer.
            let uploaded = rest.pump_upload(task).map_err(io::Error::other)?;
            if let Poll::Ready(written) = self.link.borrow_mut().poll_write(task) {
                return Poll::Ready(written);
            }
            let progress = (self.link.borrow().unsent(), uploaded);
            if stuck_at.replace(progress) != Some(progress) {
                self.wait_at_most(idle);
            }
            self.timer.as_mut().poll(task).map(|()| Err(io::ErrorKind::TimedOut.into()))
        })
        .await
    }

    /// Gives up when the caller leaves, so that no upstream goes on working for nobody.
    fn while_wanted<T>(
        &self,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> impl Future<Output = io::Result<T>> {
        poll_fn(move |task| {
            if let Poll::Ready(result) = work(task) {
                return Poll::Ready(Ok(result));
            }
            self.skip_unwanted_body();
            let left = self.link.borrow_mut().poll_left(task);
            left.map(|()| Err(io::ErrorKind::ConnectionAborted.into()))
        })
    }

    /// True if nobody reads the request's body, and some of it has yet to arrive.
    fn skip_unwanted_body(&self) -> bool {
        let (unwanted, mut link) = (Rc::strong_count(&self.link) == 1, self.link.borrow_mut());
        if unwanted {
            link.skip_body();
        }
        unwanted && link.has_body()
    }

    async fn close(&mut self) {
        let closing = async {
            let shut = poll_fn(|task| self.link.borrow_mut().poll_shutdown(task)).await;
            if shut.is_ok() {
                poll_fn(|task| self.link.borrow_mut().poll_discard(task)).await;
            }
        };
        let _ = tokio::time::timeout(LINGER, closing).await;
    }

    fn wait_at_most(&mut self, limit: Duration) {
        self.timer.as_mut().reset(Instant::now() + limit);
    }
}

fn unreadable(error: ParseError) -> Problem {
    match error {
        ParseError::TooLarge => Problem::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "the request's head is over 96 fields or 128 KiB",
        ),
        error => Problem::malformed(format!("the request is not valid HTTP/1: {error}")),
    }
}
