//! W3C trace context, and the spans of requests and attempts.

use std::fmt::Display;
use std::sync::Arc;

use opentelemetry::global::{BoxedSpan, BoxedTracer, ObjectSafeTracer};
use opentelemetry::trace::{
    Span as _, SpanContext, SpanKind, Status, TraceContextExt, TraceState, Tracer as _,
};
use opentelemetry::{KeyValue, SpanId, TraceFlags, TraceId, Value};

/// A position in a trace: what `traceparent` carries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parent {
    pub(crate) trace: TraceId,
    span: SpanId,
    flags: TraceFlags,
}

impl Parent {
    pub(crate) fn parse(header: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(header).ok()?.split('-');
        let mut hex = |digits: usize| {
            let lower_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let part =
                parts.next().filter(|part| part.len() == digits && part.bytes().all(lower_hex));
            u128::from_str_radix(part?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        (version != 0xff && trace != 0 && span != 0).then(|| Self {
            trace: trace.into(),
            span: (span as u64).into(),
            flags: TraceFlags::new(flags as u8),
        })
    }

    pub(crate) fn header(self) -> [u8; 55] {
        let mut header = [b'-'; 55];
        write_hex(&[0], &mut header[..2]);
        write_hex(&self.trace.to_bytes(), &mut header[3..35]);
        write_hex(&self.span.to_bytes(), &mut header[36..52]);
        write_hex(&[self.flags.to_u8()], &mut header[53..]);
        header
    }
}

pub(crate) fn write_hex(bytes: &[u8], digits: &mut [u8]) {
    hex::encode_to_slice(bytes, digits).expect("room for two digits a byte");
}

/// Starts spans that are exported.
#[derive(Clone, Debug)]
pub struct Tracer(Arc<BoxedTracer>);

impl Tracer {
    /// Wraps an SDK's tracer.
    pub fn new(tracer: impl ObjectSafeTracer + Send + Sync + 'static) -> Self {
        Self(Arc::new(BoxedTracer::new(Box::new(tracer))))
    }

    pub(crate) fn start(&self, name: String, kind: SpanKind, parent: Option<Parent>) -> Span {
        let mut within = opentelemetry::Context::new();
        if let Some(Parent { trace, span, flags }) = parent {
            let parent = SpanContext::new(trace, span, flags, true, TraceState::NONE);
            within = within.with_remote_span_context(parent);
        }
        let unanswered = kind == SpanKind::Client;
        let span = self.0.span_builder(name).with_kind(kind).start_with_context(&*self.0, &within);
        Span { exported: Some(span), unanswered }
    }
}

/// A span, which ends when dropped. Where traces are not exported it is empty and costs nothing.
#[derive(Debug, Default)]
pub struct Span {
    exported: Option<BoxedSpan>,
    /// An attempt that times out, or loses to a hedge, is simply dropped.
    unanswered: bool,
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.unanswered {
            self.failed("no_answer", "it was given up before an answer came");
        }
    }
}

impl Span {
    pub(crate) fn as_parent(&self) -> Option<Parent> {
        let own = self.exported.as_ref()?.span_context();
        Some(Parent { trace: own.trace_id(), span: own.span_id(), flags: own.trace_flags() })
    }

    /// Sets an attribute. `value` is called only if the span is exported.
    pub fn set<V: Into<Value>>(&mut self, key: &'static str, value: impl FnOnce() -> V) {
        if let Some(span) = &mut self.exported {
            span.set_attribute(KeyValue::new(key, value()));
        }
    }

    /// Records the status of the answer.
    pub fn answered(&mut self, status: u16) {
        self.unanswered = false;
        self.set("http.response.status_code", || i64::from(status));
    }

    /// Marks the span as failed; `kind` is one of a few fixed words.
    pub fn failed(&mut self, kind: &'static str, cause: impl Display) {
        self.unanswered = false;
        self.set("error.type", || kind);
        if let Some(span) = &mut self.exported {
            span.set_status(Status::error(cause.to_string()));
        }
    }

    /// Names a request's span after its route, and records how it was answered.
    pub fn served(&mut self, method: &'static str, route: &str, status: u16) {
        let Some(span) = &mut self.exported else { return };
        span.update_name(format!("{method} {route}"));
        self.set("http.request.method", || method);
        self.set("http.route", || route.to_owned());
        self.answered(status);
        if status >= 500 {
            self.failed("status", status);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-000102030405060708090a0b0c0d0e0f-0001020304050607-01";

    #[test]
    fn a_traceparent_survives_reading_and_writing() {
        assert_eq!(Parent::parse(VALID.as_bytes()).unwrap().header(), VALID.as_bytes());
    }

    #[test]
    fn a_malformed_traceparent_is_ignored() {
        let zero_span = VALID.replace("-0001020304050607-", "-0000000000000000-");
        for text in [&VALID[1..], &VALID[..54], &VALID.to_uppercase(), &zero_span, ""] {
            assert!(Parent::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
