//! How a caller's body is passed on.

use std::cell::Cell;
use std::time::Duration;

use actix_http::Payload;
use actix_http::header;
use bytes::BytesMut;
use chassis::SMALL_BODY;
use client::{Content, UploadError};
use futures_util::{FutureExt, StreamExt};

use crate::caller::{Caller, content_length};

/// A small body of known length is read whole, so that another replica can be given it. Any other
/// is streamed.
pub(crate) async fn of(
    caller: &Caller<'_>,
    payload: Payload,
    limit: u64,
    idle: Duration,
) -> Result<Content, UploadError> {
    let headers = &caller.head.headers;
    match content_length(headers) {
        Some(length) if length > limit => Err(UploadError::TooLarge(limit)),
        Some(length) if length <= SMALL_BODY as u64 => {
            let mut whole = std::pin::pin!(read(payload, length as usize));
            // Most have arrived with their head, and need no timer.
            match whole.as_mut().now_or_never() {
                Some(content) => content,
                None => Box::pin(caller.context.calls_end().within(idle).run(whole))
                    .await
                    .unwrap_or(Err(UploadError::Stalled)),
            }
        }
        None if !headers.contains_key(header::TRANSFER_ENCODING) => Ok(Content::None),
        length => Ok(Content::Stream { source: Cell::new(Some(payload)), length, limit }),
    }
}

async fn read(mut payload: Payload, length: usize) -> Result<Content, UploadError> {
    let mut held = BytesMut::new();
    while held.len() < length {
        match payload.next().await {
            Some(Ok(piece)) if piece.len() == length => return Ok(Content::Whole(piece)),
            Some(Ok(piece)) => held.extend_from_slice(&piece),
            _ => return Err(UploadError::Broken),
        }
    }
    Ok(Content::Whole(held.freeze()))
}
