use actix_http::Method;
use actix_http::header::{HeaderName, HeaderValue};
use bytes::BytesMut;

use super::WireError;

/// A request's head, being written straight into its connection's buffer.
#[must_use = "a head is not complete until `end`"]
pub struct Head<'a>(&'a mut BytesMut);

impl<'a> Head<'a> {
    pub(super) fn begin(
        out: &'a mut BytesMut,
        method: &Method,
        target: &[&str],
    ) -> Result<Self, WireError> {
        let escaped = |part: &&str| part.bytes().all(|byte| byte > b' ' && byte != 0x7f);
        if !target.iter().all(escaped) || target.iter().all(|part| part.is_empty()) {
            return Err(WireError::BadTarget);
        }
        for part in [method.as_str(), " "].iter().chain(target).chain(&[" HTTP/1.1\r\n"]) {
            out.extend_from_slice(part.as_bytes());
        }
        Ok(Self(out))
    }

    /// Adds the `Host` field, which every request needs.
    pub fn host(mut self, host: &HeaderValue) -> Self {
        self.line("host", host.as_bytes());
        self
    }

    /// Adds a field. `Content-Length` and `Transfer-Encoding` are left to [`end`](Self::end).
    pub fn field(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.line(name.as_str(), value.as_bytes());
    }

    pub(crate) fn line(&mut self, name: &str, value: &[u8]) {
        for part in [name.as_bytes(), b": ", value, b"\r\n"] {
            self.0.extend_from_slice(part);
        }
    }

    /// Ends the request with this body, if any. It is sent while the answer is awaited.
    pub fn end(self, body: Option<&[u8]>) {
        let out = self.end_with_length(body.map(|body| body.len() as u64));
        out.extend_from_slice(body.unwrap_or_default());
    }

    /// Ends the head of a request whose body follows in pieces: chunked, unless it has a `length`.
    pub(crate) fn end_for_stream(mut self, length: Option<u64>) {
        if length.is_none() {
            self.line("transfer-encoding", b"chunked");
        }
        self.end_with_length(length);
    }

    fn end_with_length(mut self, length: Option<u64>) -> &'a mut BytesMut {
        if let Some(length) = length {
            self.line("content-length", itoa::Buffer::new().format(length).as_bytes());
        }
        self.0.extend_from_slice(b"\r\n");
        self.0
    }
}
