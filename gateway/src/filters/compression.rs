//! `compress`: zstd, Brotli or gzip for responses that are text.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use hyper::body::{Body as _, Frame};
use transport::{Coding, Encoder, MemoryBudget, Reservation};
use upstream::Fault;

use super::filter::Filter;
use crate::message::headers::{elements, lists, media_type};
use crate::message::{Body, Memory, RequestContext, Response};

/// A shorter body fits in one packet anyway.
const SHORTEST: u64 = 512;
/// A whole body up to this size is compressed at once, so that it keeps a `Content-Length`.
const LARGEST_AT_ONCE: usize = 64 << 10;

pub(super) struct Compression(MemoryBudget);

impl Compression {
    pub(super) fn new(memory: &Memory) -> Self {
        Self(memory.buffers.clone())
    }
}

/// Event streams are left alone, since some clients and proxies hold compressed data back.
fn is_compressible(headers: &HeaderMap) -> bool {
    let kind = media_type(headers).to_ascii_lowercase();
    let (family, subtype) = kind.split_once('/').unwrap_or_default();
    let format = subtype.rsplit('+').next().unwrap_or_default();
    let is_text = (family == "text" && subtype != "event-stream")
        || matches!(
            format,
            "json"
                | "xml"
                | "javascript"
                | "x-javascript"
                | "x-ndjson"
                | "yaml"
                | "wasm"
                | "ttf"
                | "otf"
        );
    is_text
        && !headers.contains_key(header::CONTENT_ENCODING)
        && !lists(headers, &header::CACHE_CONTROL, "no-transform")
}

/// The coding with the highest weight in `Accept-Encoding`. Among equals, the cheapest wins.
fn negotiate(request: &HeaderMap) -> Option<Coding> {
    let weight_of = |wanted: &str| {
        elements(request, &header::ACCEPT_ENCODING).find_map(|element| {
            let element = str::from_utf8(element).ok()?;
            let (name, weight) = element.split_once(';').unwrap_or((element, "q=1"));
            let weight =
                || weight.split_once('=').and_then(|(_, weight)| weight.trim().parse::<f32>().ok());
            name.trim().eq_ignore_ascii_case(wanted).then(|| weight().unwrap_or_default())
        })
    };
    let offers = [Coding::Gzip, Coding::Brotli, Coding::Zstd].into_iter().filter_map(|coding| {
        let wildcard = || weight_of("*").filter(|_| coding == Coding::Gzip);
        Some((coding, weight_of(coding.name()).or_else(wildcard).filter(|weight| *weight > 0.0)?))
    });
    offers.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(coding, _)| coding)
}

impl Filter for Compression {
    fn describe(&self) -> String {
        "compress: zstd, br or gzip".into()
    }

    fn on_response(&self, request: &RequestContext, response: &mut Response) {
        if !is_compressible(response.headers()) || response.status() == StatusCode::PARTIAL_CONTENT
        {
            return;
        }
        if !lists(response.headers(), &header::VARY, "accept-encoding") {
            response
                .headers_mut()
                .append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
        }
        let length = response.body().size_hint().exact();
        let is_worth_it =
            request.head.method != Method::HEAD && length.is_none_or(|length| length >= SHORTEST);
        let Some(coding) = negotiate(&request.head.headers).filter(|_| is_worth_it) else { return };
        // With no memory for an encoder, the response goes out as it is.
        let Some(reservation) = self.0.reserve(coding.encoder_bytes()) else { return };
        let Ok(mut encoder) = Encoder::new(coding, length) else { return };
        *response.body_mut() =
            match response.body().whole().filter(|whole| whole.len() <= LARGEST_AT_ONCE) {
                Some(whole) => {
                    let Ok(whole) = encoder
                        .write(whole, false)
                        .and_then(|start| Ok([start, encoder.finish()?].concat()))
                    else {
                        return;
                    };
                    whole.into()
                }
                None => {
                    let source = std::mem::take(response.body_mut());
                    let compressed = Compressed {
                        source,
                        encoder: Some(encoder),
                        is_flushed: true,
                        trailers: None,
                        _reservation: reservation,
                    };
                    Body::streaming(Bytes::new(), compressed)
                }
            };
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
        [header::CONTENT_LENGTH, header::ACCEPT_RANGES]
            .iter()
            .for_each(|name| drop(headers.remove(name)));
        // A strong tag promises these very bytes.
        let strong = headers.get(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
        if let Some(weak) =
            strong.and_then(|tag| HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat()).ok())
        {
            headers.insert(header::ETAG, weak);
        }
    }
}

/// Whenever its source pauses it flushes, so that nothing that has arrived is held back.
struct Compressed {
    source: Body,
    encoder: Option<Encoder>,
    is_flushed: bool,
    trailers: Option<Frame<Bytes>>,
    _reservation: Reservation,
}

impl hyper::body::Body for Compressed {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let this = self.get_mut();
        while let Some(mut encoder) = this.encoder.take() {
            let frame = Pin::new(&mut this.source).poll_frame(task)?;
            let is_pending = frame.is_pending();
            let output = match frame.map(|frame| frame.map(Frame::into_data)) {
                Poll::Pending if this.is_flushed => Ok(Vec::new()),
                Poll::Pending => encoder.write(&[], true),
                Poll::Ready(Some(Ok(data))) => encoder.write(&data, false),
                Poll::Ready(end) => {
                    this.trailers = end.and_then(Result::err);
                    return Poll::Ready(Some(
                        encoder
                            .finish()
                            .map(|rest| Frame::data(rest.into()))
                            .map_err(Fault::unusable),
                    ));
                }
            };
            (this.encoder, this.is_flushed) = (Some(encoder), is_pending);
            match output.map_err(Fault::unusable)? {
                output if !output.is_empty() => {
                    return Poll::Ready(Some(Ok(Frame::data(output.into()))));
                }
                _ if is_pending => return Poll::Pending,
                _ => {}
            }
        }
        Poll::Ready(this.trailers.take().map(Ok))
    }
}
