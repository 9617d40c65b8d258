//! A response's body on its way to the client. Its request is recorded when it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use hyper::body::{Frame, SizeHint};
use transport::Reservation;
use upstream::{Fault, with_causes};

use crate::message::{Body, grpc};
use crate::telemetry::{Ending, Record};

#[derive(Default)]
pub(super) struct RecordedBody {
    body: Body,
    record: Option<Box<Record>>,
    hides_length: bool,
    /// Whether hyper has a piece that it has not yet come back from.
    is_waiting: bool,
    /// It is held back for one turn, so that hyper first writes what it has.
    failure: Option<Fault>,
    has_failed: bool,
    _stream: Option<Reservation>,
}

impl RecordedBody {
    pub(super) fn new(
        body: Body,
        mut record: Box<Record>,
        hides_length: bool,
        stream: Option<Reservation>,
    ) -> Self {
        if hyper::body::Body::is_end_stream(&body) {
            record.ending = Ending::Complete;
        }
        Self {
            body,
            record: Some(record),
            hides_length,
            is_waiting: false,
            failure: None,
            has_failed: false,
            _stream: stream,
        }
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        if let Some(record) = self
            .record
            .as_ref()
            .filter(|_| std::mem::replace(&mut self.is_waiting, is_waiting) != is_waiting)
        {
            record
                .request
                .connection
                .waiting_for_client
                .update(|count| if is_waiting { count + 1 } else { count - 1 });
        }
    }

    /// A gRPC client learns of a failure from the trailers. Any other has its response cut off.
    #[cold]
    fn fail(&mut self, fault: Fault) -> Option<Frame<Bytes>> {
        let record = self.record.as_mut()?;
        let cause = match &fault {
            Fault::TimedOut => "the upstream's response stood still for too long".to_owned(),
            Fault::BadRequest(why) => {
                format!("the client's request failed during the response: {why}")
            }
            other => format!("the upstream's response was cut short: it {}", with_causes(other)),
        };
        record.ending = if matches!(fault, Fault::BadRequest(_)) {
            Ending::ClientLeft
        } else {
            Ending::Truncated
        };
        record.cause = Some(cause);
        (self.body, self.has_failed) = (Body::default(), true);
        if !record.request.is_grpc {
            self.failure = Some(fault);
            return None;
        }
        let (status, message) = match record.request.grpc_deadline.has_passed() {
            true => (grpc::DEADLINE_EXCEEDED, "the deadline passed"),
            false => (grpc::UNAVAILABLE, "the upstream's response was cut short"),
        };
        record.grpc_status = Some(status);
        Some(Frame::trailers(grpc::trailers(status, message)))
    }
}

impl hyper::body::Body for RecordedBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let this = self.get_mut();
        this.set_waiting(false);
        let Some(record) = &mut this.record else { return Poll::Ready(None) };
        // Otherwise hyper would queue many pieces for a slow client. The blocked write wakes this task.
        if record.request.head.version != Version::HTTP_2
            && record.request.connection.meter.is_write_blocked()
        {
            return Poll::Pending;
        }
        if let Some(fault) = this.failure.take() {
            return Poll::Ready(Some(Err(fault)));
        }
        let frame = match ready!(Pin::new(&mut this.body).poll_frame(task)).transpose() {
            Ok(frame) => frame,
            Err(fault) => {
                let trailers = this.fail(fault);
                task.waker().wake_by_ref();
                return trailers.map_or(Poll::Pending, |trailers| Poll::Ready(Some(Ok(trailers))));
            }
        };
        let (data, trailers) = (
            frame.as_ref().and_then(Frame::data_ref),
            frame.as_ref().and_then(Frame::trailers_ref),
        );
        record.response_bytes += data.map_or(0, Bytes::len) as u64;
        if record.request.is_grpc {
            record.grpc_status = trailers.and_then(grpc::status).or(record.grpc_status);
        }
        if (data.is_none() || this.body.is_end_stream()) && !this.has_failed {
            record.ending = Ending::Complete;
        }
        this.set_waiting(frame.is_some());
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.hides_length { SizeHint::new() } else { self.body.size_hint() }
    }
}

impl Drop for RecordedBody {
    fn drop(&mut self) {
        self.set_waiting(false);
    }
}
