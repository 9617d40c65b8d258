use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use crate::meter::Meter;

/// Any error, as hyper takes it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The body of a request. The default is none.
#[derive(Default)]
pub struct RequestBody {
    whole: Bytes,
    stream: Option<Pin<Box<dyn Body<Data = Bytes, Error = BoxError>>>>,
    meter: Option<Arc<Meter>>,
}

impl From<Bytes> for RequestBody {
    /// hyper writes no `Content-Length` for an empty body, so add that header where it is needed.
    fn from(whole: Bytes) -> Self {
        Self { whole, stream: None, meter: None }
    }
}

impl RequestBody {
    /// A body that is sent as it comes.
    pub fn streaming(stream: impl Body<Data = Bytes, Error = BoxError> + 'static) -> Self {
        Self { whole: Bytes::new(), stream: Some(Box::pin(stream)), meter: None }
    }

    /// Holds the next piece back while the socket takes no more, so that hyper queues only one.
    pub(crate) fn pace_by(&mut self, meter: &Arc<Meter>) {
        self.meter = self.stream.is_some().then(|| meter.clone());
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        // The blocked write wakes this same task, and hyper then asks again.
        if self.meter.as_ref().is_some_and(|meter| meter.is_write_blocked()) {
            return Poll::Pending;
        }
        if let Some(stream) = &mut self.stream {
            return stream.as_mut().poll_frame(task);
        }
        let whole = std::mem::take(&mut self.whole);
        Poll::Ready((!whole.is_empty()).then(|| Ok(Frame::data(whole))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.as_ref().map_or(self.whole.is_empty(), |stream| stream.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let whole = || SizeHint::with_exact(self.whole.len() as u64);
        self.stream.as_ref().map_or_else(whole, |stream| stream.size_hint())
    }
}
