//! A request body that streams from the caller to the upstream.

use std::task::{Context, Poll};

use actix_http::Payload;
use futures_util::StreamExt;

use crate::wire::Connection;

/// Why the caller's body could not be passed on. None of these is the upstream's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UploadError {
    /// It is longer than this.
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(u64),
    /// The caller paused for longer than the idle limit.
    #[error("the body did not arrive in time")]
    Stalled,
    /// The caller left, or broke the framing.
    #[error("the body is incomplete or malformed")]
    Broken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    WaitingForCaller,
    WaitingForUpstream,
    Sent,
    /// The upstream takes no more of it.
    Refused,
}

pub(super) struct Upload {
    /// `None` once it has ended.
    source: Option<Payload>,
    chunked: bool,
    limit: u64,
    pub(super) passed: u64,
    pub(super) stage: Stage,
}

impl Upload {
    pub(super) fn new(source: Payload, length: Option<u64>, limit: u64) -> Self {
        Self {
            source: Some(source),
            chunked: length.is_none(),
            limit,
            passed: 0,
            stage: Stage::WaitingForCaller,
        }
    }

    /// Moves as much as both sides allow. It reads a piece only when the last one is written,
    /// which is the backpressure.
    pub(super) fn pump(
        &mut self,
        connection: &mut Connection,
        task: &mut Context<'_>,
    ) -> Result<(), UploadError> {
        self.stage = loop {
            let source = match (connection.poll_send(task), &mut self.source) {
                (Poll::Pending, _) => break Stage::WaitingForUpstream,
                (Poll::Ready(false), _) => break Stage::Refused,
                (Poll::Ready(true), None) => break Stage::Sent,
                (Poll::Ready(true), Some(source)) => source,
            };
            match source.poll_next_unpin(task) {
                Poll::Pending => break Stage::WaitingForCaller,
                Poll::Ready(Some(Err(_))) => return Err(UploadError::Broken),
                Poll::Ready(Some(Ok(piece))) if piece.is_empty() => {}
                Poll::Ready(Some(Ok(piece))) => {
                    self.passed += piece.len() as u64;
                    if self.passed > self.limit {
                        return Err(UploadError::TooLarge(self.limit));
                    }
                    connection.queue(&piece, self.chunked);
                }
                Poll::Ready(None) => {
                    connection.queue(&[], self.chunked);
                    self.source = None;
                }
            }
        };
        Ok(())
    }
}
