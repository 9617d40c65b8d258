//! What a request carries from hop to hop: its id, its place in a trace, and its time left.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry::TraceId;
use opentelemetry::trace::SpanKind;
use resilience::{Attempt, Deadline, Rejected};

use crate::trace::{Parent, write_hex};
use crate::{Span, Tracer};

/// The header that names a request in every log that it passes.
pub const REQUEST_ID: &str = "x-request-id";
/// The header that says how many more milliseconds the client will wait.
pub const TIME_LEFT: &str = "x-time-left-ms";
const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

const LONGEST_ID: usize = 128;
/// Calls end a tenth of the time early, and at most this, so that a fallback can still be served.
const FALLBACK_MARGIN: Duration = Duration::from_millis(50);
/// A handler that overruns is cut off just after its client's own timer has fired. Were it cut
/// off first, a slow service would look like an impatient client and never be counted as slow.
const CUT_OFF_GRACE: Duration = Duration::from_millis(5);

tokio::task_local! {
    static CURRENT: Context;
}

/// The current request. While a handler runs, calls and log lines find it by themselves.
#[derive(Clone, Debug)]
pub struct Context {
    request_id: Bytes,
    /// `None` if the client sent no trace and this process exports none. A parent is then not
    /// invented, because it would override the sampling of the services behind.
    trace: Option<Arc<Trace>>,
    for_calls: Deadline,
    cut_off: Deadline,
}

#[derive(Debug)]
struct Trace {
    parent: Parent,
    state: Vec<u8>,
    tracer: Option<Tracer>,
}

impl Context {
    /// Reads an incoming request's headers, whose names are in lower case, and starts its span.
    /// The client can shorten `limit` but never lengthen it.
    pub fn accept<'a>(
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        limit: Option<Duration>,
        tracer: Option<&Tracer>,
    ) -> (Self, Span) {
        let (mut id, mut inherited, mut state, mut asked) = (None, None, Vec::new(), None);
        for (name, value) in headers {
            match name {
                REQUEST_ID => id = id.or(is_usable_id(value).then_some(value)),
                TRACEPARENT => inherited = inherited.or(Parent::parse(value)),
                TRACESTATE if state.is_empty() => state.extend(value),
                TRACESTATE => state.extend(b",".iter().chain(value)),
                TIME_LEFT => asked = asked.or(parse_milliseconds(value)),
                _ => {}
            }
        }
        let span = tracer.map(|tracer| tracer.start(String::new(), SpanKind::Server, inherited));
        let span = span.unwrap_or_default();
        let parent = span.as_parent().or(inherited);
        let state = if inherited.is_some() { state } else { Vec::new() };
        let (for_calls, cut_off) = match asked.into_iter().chain(limit).min() {
            None => (Deadline::NEVER, Deadline::NEVER),
            Some(time) => {
                let cut_off = Deadline::after(time + CUT_OFF_GRACE);
                (cut_off.earlier_by(CUT_OFF_GRACE + FALLBACK_MARGIN.min(time / 10)), cut_off)
            }
        };
        let context = Self {
            request_id: id.map_or_else(|| new_id(parent), Bytes::copy_from_slice),
            trace: parent.map(|parent| Arc::new(Trace { parent, state, tracer: tracer.cloned() })),
            for_calls,
            cut_off,
        };
        (context, span)
    }

    /// Runs a handler in this context. `None` if its time ran out, and it was dropped.
    pub fn serve<T>(self, handler: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        let cut_off = self.cut_off;
        CURRENT.scope(self, async move { cut_off.run(handler).await.ok() })
    }

    /// The context of the running handler, if there is one.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// When the running handler's calls must end; never, outside a handler.
    pub fn deadline() -> Deadline {
        CURRENT.try_with(|context| context.for_calls).unwrap_or(Deadline::NEVER)
    }

    /// Wraps work that others share, or that outlives the running handler. It stays in that
    /// request's trace, but is free of its deadline.
    pub fn detach<T>(work: impl Future<Output = T>) -> impl Future<Output = T> {
        let context = CURRENT.try_with(Self::without_deadline);
        async move {
            let Ok(context) = context else { return work.await };
            CURRENT.scope(context, work).await
        }
    }

    /// The client's `X-Request-Id`, or a new one. It is visible ASCII.
    pub fn request_id(&self) -> &Bytes {
        &self.request_id
    }

    /// The trace that the request belongs to, whether or not this process exports it.
    pub fn trace_id(&self) -> Option<TraceId> {
        Some(self.trace.as_ref()?.parent.trace)
    }

    /// Whether `name` is one of the headers that each attempt gets from its context.
    pub fn writes(name: &str) -> bool {
        matches!(name, REQUEST_ID | TIME_LEFT | TRACEPARENT | TRACESTATE)
    }

    /// When this request's calls must end.
    pub fn calls_end(&self) -> Deadline {
        self.for_calls
    }

    /// The same request and trace, with no deadline.
    #[must_use]
    pub fn without_deadline(&self) -> Self {
        Self { for_calls: Deadline::NEVER, cut_off: Deadline::NEVER, ..self.clone() }
    }

    /// Runs `work`, such as writing a log line, in this context.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }

    /// Starts the span of one attempt on `upstream`.
    pub fn begin_attempt(&self, upstream: &str, attempt: Attempt) -> Span {
        let mut span = self.span(upstream);
        if attempt.number() > 1 {
            span.set("http.request.resend_count", || i64::from(attempt.number() - 1));
            span.set("breakwater.hedge", || attempt.is_hedge());
        }
        span
    }

    /// Gives `write` the headers that carry the trace and the time left to the next hop. The
    /// caller adds [`Self::request_id`], which needs no copy.
    pub fn write_headers(
        &self,
        span: &Span,
        attempt: Attempt,
        mut write: impl FnMut(&'static str, &[u8]),
    ) {
        if let Some(trace) = &self.trace {
            write(TRACEPARENT, &span.as_parent().unwrap_or(trace.parent).header());
            if !trace.state.is_empty() {
                write(TRACESTATE, &trace.state);
            }
        }
        if let Some(left) = attempt.time_left() {
            let millis = u32::try_from(left.as_micros().div_ceil(1000)).unwrap_or(u32::MAX);
            write(TIME_LEFT, itoa::Buffer::new().format(millis).as_bytes());
        }
    }

    /// Shows in the trace that a call to `upstream` was refused before it started.
    pub(crate) fn note_refusal(&self, upstream: &str, why: Rejected) {
        let kind = match why {
            Rejected::BreakerOpen { .. } => "breaker_open",
            Rejected::Overloaded => "overloaded",
            Rejected::RateLimited { .. } => "rate_limited",
            Rejected::NoTarget => "no_replica",
        };
        self.span(upstream).failed(kind, why);
    }

    fn span(&self, upstream: &str) -> Span {
        match self.trace.as_deref() {
            Some(Trace { tracer: Some(tracer), parent, .. }) => {
                tracer.start(upstream.to_owned(), SpanKind::Client, Some(*parent))
            }
            _ => Span::default(),
        }
    }
}

/// The trace's id if there is a trace, so that one search finds both the logs and the spans.
fn new_id(parent: Option<Parent>) -> Bytes {
    let id = parent.map_or_else(|| fastrand::u128(1..).into(), |parent| parent.trace);
    let mut digits = [0; 32];
    write_hex(&id.to_bytes(), &mut digits);
    Bytes::from_owner(digits)
}

fn is_usable_id(id: &[u8]) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.iter().all(u8::is_ascii_graphic)
}

fn parse_milliseconds(value: &[u8]) -> Option<Duration> {
    Some(Duration::from_millis(str::from_utf8(value).ok()?.parse::<u32>().ok()?.into()))
}
