//! The body of a response: data, and perhaps trailers.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use upstream::Fault;

/// A whole body is handed over in pieces of this size, so that its progress can be followed.
const LARGEST_PIECE: usize = 256 << 10;

pub(crate) type Stream = Pin<Box<dyn hyper::body::Body<Data = Bytes, Error = Fault>>>;

/// A body that is cut short ends in an error.
#[derive(Default)]
pub(crate) struct Body {
    /// What has arrived and has not been handed on.
    ahead: Bytes,
    rest: Option<Stream>,
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(whole: T) -> Self {
        Self { ahead: whole.into(), rest: None }
    }
}

impl Body {
    pub(crate) fn streaming(
        ahead: Bytes,
        rest: impl hyper::body::Body<Data = Bytes, Error = Fault> + 'static,
    ) -> Self {
        Self { ahead, rest: Some(Box::pin(rest)) }
    }

    /// What is left of the body, if all of it has arrived.
    pub(crate) fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.ahead)
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let piece = match self.ahead.len() {
            0 => {
                return self
                    .rest
                    .as_mut()
                    .map_or(Poll::Ready(None), |rest| rest.as_mut().poll_frame(task));
            }
            1..=LARGEST_PIECE => std::mem::take(&mut self.ahead),
            _ => self.ahead.split_to(LARGEST_PIECE),
        };
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact());
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.ahead.len() as u64))
    }
}

type NextFrame<D, E> = Option<Result<Frame<D>, E>>;

/// Polls once without a waker, for something that is wanted only if it is there already.
pub(crate) fn frame_at_hand<B: hyper::body::Body + Unpin>(
    body: &mut B,
) -> Poll<NextFrame<B::Data, B::Error>> {
    Pin::new(body).poll_frame(&mut Context::from_waker(std::task::Waker::noop()))
}
