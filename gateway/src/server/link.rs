//! The bytes to and from one caller. It keeps no time.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_codec::{Decoder, Encoder};
use actix_http::body::BodySize;
use actix_http::error::{ParseError, PayloadError};
use actix_http::h1::{Codec, Message, MessageType};
use actix_http::{ConnectionType, Request, Response, Version};
use bytes::{Buf, Bytes};
use client::wire::{ReadBuffer, WriteBuffer, codec_config};
use tokio::io::{AsyncRead, AsyncWrite};

/// A piece up to this size is copied, to leave with its neighbours in one write.
pub(super) const SMALL_PIECE: usize = 16 << 10;
const USUAL_ANSWER: usize = 1 << 10;
/// How much of the next requests is read while one is being answered.
const READ_AHEAD: usize = 64 << 10;

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin {}

impl<Io: AsyncRead + AsyncWrite + Unpin> Socket for Io {}

pub(super) struct Link {
    socket: Box<dyn Socket>,
    /// It frames an answer for the last request that it decoded, so it gets one at a time.
    codec: Codec,
    incoming: ReadBuffer,
    outgoing: WriteBuffer,
    owes_continue: bool,
    /// The codec would go on past a fault in a body, and find a request in the rest of it.
    body_is_broken: bool,
}

impl Link {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        Self {
            socket,
            codec: Codec::new(codec_config()),
            incoming: ReadBuffer::default(),
            outgoing: WriteBuffer::default(),
            owes_continue: false,
            body_is_broken: false,
        }
    }

    /// Whether bytes have been read that no request has taken yet.
    pub(super) fn has_input(&self) -> bool {
        !self.incoming.bytes.is_empty()
    }

    /// Whether some of the request's body is still to be taken.
    pub(super) fn has_body(&self) -> bool {
        self.codec.message_type() == MessageType::Payload
    }

    pub(super) fn is_persistent(&self) -> bool {
        self.codec.keep_alive() && self.codec.message_type() == MessageType::None
    }

    /// `None` when the caller has closed the connection.
    pub(super) fn poll_request(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Result<Option<Request>, ParseError>> {
        loop {
            // Some clients end a body with a line break (RFC 9112, section 2.2).
            let blank =
                self.incoming.bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count();
            self.incoming.bytes.advance(blank);
            // Even on no input, the decoder would clear its table of fields.
            if self.has_input()
                && let Some(Message::Item(request)) = self.codec.decode(&mut self.incoming.bytes)?
            {
                self.owes_continue = request.head().expect();
                return Poll::Ready(Ok(Some(request)));
            }
            if !ready!(self.poll_more(task)) {
                return Poll::Ready(Ok(None));
            }
        }
    }

    /// The next piece of the request's body. Nothing is read until it is wanted, so a request that
    /// is refused by its head gets no `100 Continue`.
    pub(super) fn poll_body(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, PayloadError>>> {
        if std::mem::take(&mut self.owes_continue) {
            self.outgoing.bytes.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        if self.unsent() > 0 {
            // A failure here shows in the read.
            let _ = self.poll_write(task);
        }
        loop {
            if let Poll::Ready(piece) = self.buffered_piece() {
                return Poll::Ready(piece);
            }
            if !ready!(self.poll_more(task)) {
                return Poll::Ready(Some(Err(PayloadError::Incomplete(None))));
            }
        }
    }

    fn buffered_piece(&mut self) -> Poll<Option<Result<Bytes, PayloadError>>> {
        if !self.has_body() {
            return Poll::Ready(None);
        }
        if !self.body_is_broken {
            match self.codec.decode(&mut self.incoming.bytes) {
                Ok(None) => return Poll::Pending,
                Ok(Some(Message::Chunk(piece))) => return Poll::Ready(piece.map(Ok)),
                _ => self.body_is_broken = true,
            }
        }
        Poll::Ready(Some(Err(PayloadError::EncodingCorrupted)))
    }

    /// Passes over as much of an unwanted body as has been read already.
    pub(super) fn skip_body(&mut self) {
        while let Poll::Ready(Some(Ok(_))) = self.buffered_piece() {}
    }

    /// Ready once the caller has left. While a body is open, its reader finds that out.
    pub(super) fn poll_left(&mut self, task: &mut Context<'_>) -> Poll<()> {
        while !self.has_body() && self.incoming.bytes.len() < READ_AHEAD {
            if !ready!(self.poll_more(task)) {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// False at the end of the input.
    fn poll_more(&mut self, task: &mut Context<'_>) -> Poll<bool> {
        self.incoming.poll_fill(&mut self.socket, task).map(|read| matches!(read, Ok(1..)))
    }

    /// Forgets the last request, so that the next answer is framed as if for a plain GET.
    pub(super) fn forget_request(&mut self) {
        self.codec = Codec::new(codec_config());
    }

    pub(super) fn queue_head(
        &mut self,
        mut head: Response<()>,
        size: BodySize,
        version: Version,
        last: bool,
    ) -> io::Result<()> {
        // After CONNECT or a request for a WebSocket, the codec would announce chunks and not frame them.
        let unframed = self.codec.message_type() == MessageType::Stream
            || (version == Version::HTTP_10 && size == BodySize::Stream);
        if last || unframed || self.codec.upgrade() {
            head.head_mut().no_chunking(unframed);
            head.head_mut().set_connection_type(ConnectionType::Close);
        }
        self.owes_continue = false;
        self.outgoing.bytes.reserve(USUAL_ANSWER);
        self.codec.encode(Message::Item((head, size)), &mut self.outgoing.bytes)
    }

    /// Queues a piece of a body of this `size`, or its end. Write first if [`Self::is_full`].
    pub(super) fn queue_piece(&mut self, piece: Option<Bytes>, size: BodySize) -> io::Result<()> {
        match (size, piece) {
            // To the codec, an empty piece ends the body.
            (_, Some(piece)) if piece.is_empty() => {}
            (BodySize::Stream, piece) => {
                self.codec.encode(Message::Chunk(piece), &mut self.outgoing.bytes)?
            }
            (_, Some(piece)) if piece.len() > SMALL_PIECE => self.outgoing.large_piece = piece,
            (_, piece) => self.outgoing.bytes.extend_from_slice(&piece.unwrap_or_default()),
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.unsent() > SMALL_PIECE
    }

    pub(super) fn unsent(&self) -> usize {
        self.outgoing.unsent()
    }

    pub(super) fn poll_write(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outgoing.poll_drain(&mut self.socket, task)
    }

    /// Gives back the buffers between two requests, so that an idle connection holds none.
    pub(super) fn rest(&mut self) {
        if !self.has_input() {
            (self.incoming, self.outgoing) = Default::default();
        }
    }

    pub(super) fn poll_shutdown(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(task)
    }

    /// Reads and drops the input until it ends.
    pub(super) fn poll_discard(&mut self, task: &mut Context<'_>) -> Poll<()> {
        while ready!(self.poll_more(task)) {
            self.incoming.bytes.clear();
        }
        Poll::Ready(())
    }
}
