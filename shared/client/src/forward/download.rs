//! An exchange in progress, which becomes the body of the answer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_http::ResponseHead;
use bytes::{Bytes, BytesMut};
use tokio::time::{Instant, Sleep};

use super::upload::{Stage, Upload};
use super::{Miss, UploadError};
use crate::pool::Pooled;
use crate::wire::{Connection, WireError, joined};
use crate::{Fault, Replica};

/// The body of an upstream's answer. A body that is cut short ends in an error.
pub struct Download {
    /// Read already, and not yet handed on.
    ahead: Bytes,
    rest: Option<Box<Exchange>>,
}

pub(super) struct Exchange {
    pub(super) replica: Arc<Replica>,
    pub(super) connection: Box<Connection>,
    pub(super) upload: Option<Box<Upload>>,
    pub(super) pause: Pause,
}

/// Limits how long both directions stand still. It has no timer until they do.
pub(super) struct Pause {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    running: bool,
}

impl Pause {
    pub(super) fn of(limit: Duration) -> Self {
        Self { limit, timer: None, running: false }
    }

    fn poll_expired(&mut self, task: &mut Context<'_>, limit: Duration) -> Poll<()> {
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit)));
        if !std::mem::replace(&mut self.running, true) {
            timer.as_mut().reset(Instant::now() + limit);
        }
        timer.as_mut().poll(task)
    }
}

impl Exchange {
    /// For a streamed request, `timeout` starts once the body has been sent.
    pub(super) fn poll_head(
        &mut self,
        task: &mut Context<'_>,
        timeout: Duration,
    ) -> Poll<Result<ResponseHead, Miss>> {
        let stage = self.pump(task)?;
        if let Poll::Ready(head) = self.connection.poll_head(task) {
            self.pause.running = false;
            let sent = stage.is_none_or(|stage| stage == Stage::Sent);
            let miss =
                |error: WireError| if sent { Miss::Fault(error.into()) } else { Miss::Unwanted };
            return Poll::Ready(head.map_err(miss));
        }
        let limit = match stage {
            None => return Poll::Pending,
            Some(Stage::Sent | Stage::Refused) => timeout,
            Some(_) => self.pause.limit,
        };
        self.pause.poll_expired(task, limit).map(|()| Err(stalled(stage)))
    }

    fn poll_chunk(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Miss>> {
        let stage = self.pump(task)?;
        let Poll::Ready(piece) = self.connection.poll_chunk(task) else {
            return self.pause.poll_expired(task, self.pause.limit).map(|()| Err(stalled(stage)));
        };
        self.pause.running = false;
        Poll::Ready(piece.map_err(|error| Miss::Fault(error.into())))
    }

    fn pump(&mut self, task: &mut Context<'_>) -> Result<Option<Stage>, Miss> {
        let Some(upload) = &mut self.upload else { return Ok(None) };
        let before = (upload.passed, upload.stage);
        upload.pump(&mut self.connection, task).map_err(Miss::Upload)?;
        self.pause.running &= before == (upload.passed, upload.stage);
        Ok(Some(upload.stage))
    }

    /// A body that came with its head frees the connection at once.
    pub(super) fn into_download(mut self) -> Result<Download, Miss> {
        let mut ahead = Bytes::new();
        while let Poll::Ready(piece) = self.connection.buffered_chunk() {
            match piece.map_err(|error| Miss::Fault(error.into()))? {
                Some(piece) => ahead = joined(ahead, piece),
                None => {
                    self.finish();
                    return Ok(ahead.into());
                }
            }
        }
        Ok(Download { ahead, rest: Some(Box::new(self)) })
    }

    fn finish(self) {
        let sent = self.upload.is_none_or(|upload| upload.stage == Stage::Sent);
        if sent && self.connection.is_idle() {
            self.connection.park(&self.replica);
        }
    }
}

fn stalled(stage: Option<Stage>) -> Miss {
    if stage == Some(Stage::WaitingForCaller) {
        Miss::Upload(UploadError::Stalled)
    } else {
        Miss::TimedOut
    }
}

impl From<Bytes> for Download {
    fn from(whole: Bytes) -> Self {
        Self { ahead: whole, rest: None }
    }
}

impl Download {
    /// What is left of the body, if all of it has arrived.
    pub fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.ahead)
    }

    /// The next piece, or `None` at the end.
    pub fn poll_chunk(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Fault>> {
        if !self.ahead.is_empty() {
            return Poll::Ready(Ok(Some(std::mem::take(&mut self.ahead))));
        }
        let piece = ready!(self.poll_rest(task));
        // No breaker hears of it: a server also gives up on a caller who reads too slowly.
        if let (Err(Miss::Fault(_)), Some(exchange)) = (&piece, &self.rest) {
            exchange.replica.disfavour();
        }
        Poll::Ready(piece.map_err(|_| Fault::Disconnected))
    }

    /// Passes on more of the request's body, as [`Self::poll_chunk`] does, and gives the bytes so
    /// far. After an error, the download must be dropped.
    pub fn pump_upload(&mut self, task: &mut Context<'_>) -> Result<u64, Fault> {
        let Some(exchange) = &mut self.rest else { return Ok(0) };
        exchange.pump(task).map_err(|_| Fault::Disconnected)?;
        Ok(exchange.upload.as_ref().map_or(0, |upload| upload.passed))
    }

    fn poll_rest(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Miss>> {
        let Some(exchange) = &mut self.rest else { return Poll::Ready(Ok(None)) };
        let piece = ready!(exchange.poll_chunk(task))?;
        if let Some(exchange) = self.rest.take_if(|_| piece.is_none()) {
            exchange.finish();
        }
        Poll::Ready(Ok(piece))
    }

    /// Reads on until the body is whole or more than `limit` bytes are held. Nothing is lost.
    pub(super) async fn read_ahead(&mut self, limit: usize) -> Result<(), Miss> {
        let mut held = BytesMut::from(&self.ahead[..]);
        while held.len() <= limit {
            let Some(piece) = std::future::poll_fn(|task| self.poll_rest(task)).await? else {
                break;
            };
            held.extend_from_slice(&piece);
        }
        self.ahead = held.freeze();
        Ok(())
    }
}
