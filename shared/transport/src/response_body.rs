use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use upstream::Fault;

use crate::connection::{Connection, fault_of};
use crate::memory::Reservation;
use crate::pool;

/// The body of a response on a pooled connection, which goes back to the pool when the body ends.
/// A body that is cut short ends in an error.
pub struct ResponseBody {
    incoming: Incoming,
    /// The connection, and how long it may then be idle.
    connection: Option<(Connection, Duration)>,
    _window: Option<Reservation>,
}

impl ResponseBody {
    pub(crate) fn new(
        incoming: Incoming,
        connection: Connection,
        keep_for: Duration,
        window: Option<Reservation>,
    ) -> Self {
        let mut body = Self { incoming, connection: Some((connection, keep_for)), _window: window };
        if body.incoming.is_end_stream() {
            body.release();
        }
        body
    }

    fn release(&mut self) {
        if let Some((connection, keep_for)) = self.connection.take() {
            pool::release(connection, keep_for);
        }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let frame = ready!(Pin::new(&mut self.incoming).poll_frame(task));
        match &frame {
            Some(Ok(frame)) if frame.is_data() && !self.incoming.is_end_stream() => {}
            Some(Err(_)) => self.connection = None,
            _ => self.release(),
        }
        Poll::Ready(frame.map(|frame| frame.map_err(fault_of)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}
