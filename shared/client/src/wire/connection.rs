use std::fmt::Write;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use actix_codec::{Decoder, Encoder};
use actix_http::body::BodySize;
use actix_http::h1::{ClientCodec, ClientPayloadCodec, Message, MessageType};
use actix_http::{Method, RequestHead, ResponseHead, StatusCode};
use bytes::{Bytes, BytesMut};

use super::socket::Socket;
use super::{CONNECT_TIMEOUT, Endpoint, Head, ReadBuffer, WireError, WriteBuffer, codec_config};

const USUAL_HEAD: usize = 512;

enum Phase {
    Idle(ClientCodec),
    Head(ClientCodec),
    Body(ClientPayloadCodec),
    /// Ended by either side, or broken.
    Over,
}

/// A connection that carries one exchange at a time. It must live on an actix runtime or in a
/// `LocalSet`. It sets no time limit after connecting: put a timeout around `head` and `chunk`.
pub struct Connection {
    socket: Socket,
    phase: Phase,
    /// Whether the codec takes the next answer to be that of a HEAD.
    expects_head: Option<bool>,
    incoming: ReadBuffer,
    outgoing: WriteBuffer,
    write_failed: bool,
}

impl Connection {
    /// Connects, with TLS for an `https` URL. Each address, and the handshake, get two seconds.
    pub async fn open(endpoint: &Endpoint) -> Result<Self, WireError> {
        Self::open_within(endpoint, CONNECT_TIMEOUT).await
    }

    /// Like [`open`](Self::open), giving each address `patience`.
    pub async fn open_within(endpoint: &Endpoint, patience: Duration) -> Result<Self, WireError> {
        Ok(Self {
            socket: endpoint
                .connect(patience)
                .await
                .map_err(|error| WireError::Connect(error.kind()))?,
            phase: Phase::Idle(ClientCodec::new(codec_config())),
            expects_head: None,
            incoming: ReadBuffer::default(),
            outgoing: WriteBuffer::default(),
            write_failed: false,
        })
    }

    /// Keeps the read buffer to about `bytes`, for a caller who holds very many connections.
    pub fn limit_reads(&mut self, bytes: usize) {
        self.incoming.limit_reads(bytes);
    }

    /// Whether the last exchange is complete and the peer has since neither closed nor spoken.
    /// It makes a system call only if the runtime has seen the socket become readable.
    pub fn is_reusable(&mut self) -> bool {
        self.is_idle() && self.poll_fill(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub(crate) fn is_idle(&self) -> bool {
        let drained = self.incoming.bytes.is_empty() && self.outgoing.is_drained();
        matches!(self.phase, Phase::Idle(_)) && drained && !self.write_failed
    }

    /// Whether some of the answer's body is still to be read.
    pub fn has_body(&self) -> bool {
        matches!(self.phase, Phase::Body(_))
    }

    /// Starts a request for the target that these parts make. `Closed` if it cannot carry one.
    pub fn begin(&mut self, method: &Method, target: &[&str]) -> Result<Head<'_>, WireError> {
        let Phase::Idle(mut codec) = self.take_phase() else { return Err(WireError::Closed) };
        let is_head = method == Method::HEAD;
        if self.expects_head.replace(is_head) != Some(is_head) {
            // The codec learns what answer to expect only by encoding a request. Writing real
            // ones through it would cost a header map each.
            let mut model = RequestHead::default();
            model.method = if is_head { Method::HEAD } else { Method::GET };
            let model = Message::Item((model.into(), BodySize::None));
            codec.encode(model, &mut BytesMut::new()).map_err(|_| WireError::BadTarget)?;
        }
        self.phase = Phase::Head(codec);
        self.outgoing.bytes.reserve(USUAL_HEAD);
        Head::begin(&mut self.outgoing.bytes, method, target)
    }

    /// Sends the request, and waits for the head of the final answer. Interim ones are skipped.
    pub async fn head(&mut self) -> Result<ResponseHead, WireError> {
        poll_fn(|task| self.poll_head(task)).await
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, WireError> {
        poll_fn(|task| self.poll_chunk(task)).await
    }

    /// Queues a piece of a streamed body. An empty one ends a chunked body.
    pub(crate) fn queue(&mut self, piece: &[u8], chunked: bool) {
        if chunked {
            let _ = write!(self.outgoing.bytes, "{:x}\r\n", piece.len());
        }
        self.outgoing.bytes.extend_from_slice(piece);
        self.outgoing.bytes.extend_from_slice(if chunked { b"\r\n" } else { b"" });
    }

    /// Writes what is queued; false if the peer takes no more. That alone is no error, since a
    /// server may answer and close before it has read everything.
    pub(crate) fn poll_send(&mut self, task: &mut Context<'_>) -> Poll<bool> {
        if !self.write_failed && ready!(self.poll_write(task)).is_err() {
            self.write_failed = true;
        }
        Poll::Ready(!self.write_failed)
    }

    fn poll_write(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.socket {
            Socket::Plain(socket) => self.outgoing.poll_drain(socket, task),
            Socket::Tls(socket) => self.outgoing.poll_drain(socket, task),
        }
    }

    pub(crate) fn poll_head(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Result<ResponseHead, WireError>> {
        let _ = self.poll_send(task);
        let error = loop {
            let Phase::Head(codec) = &mut self.phase else { break WireError::Closed };
            let decoded = if self.incoming.bytes.is_empty() {
                Ok(None)
            } else {
                codec.decode(&mut self.incoming.bytes)
            };
            match decoded {
                Ok(Some(head)) if head.status == StatusCode::SWITCHING_PROTOCOLS => {
                    break WireError::BadReply;
                }
                Ok(Some(head)) if head.status.is_informational() => {}
                Ok(Some(head)) => {
                    self.next_phase();
                    return Poll::Ready(Ok(head));
                }
                Ok(None) => match ready!(self.poll_fill(task)) {
                    Ok(1..) => {}
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                        break WireError::Reset;
                    }
                    _ => break WireError::Closed,
                },
                Err(_) => break WireError::BadReply,
            }
        };
        self.phase = Phase::Over;
        Poll::Ready(Err(error))
    }

    pub(crate) fn poll_chunk(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, WireError>> {
        let _ = self.poll_send(task);
        loop {
            if let Poll::Ready(piece) = self.buffered_chunk() {
                return Poll::Ready(piece);
            }
            let read = ready!(self.poll_fill(task));
            if !matches!(read, Ok(1..)) {
                // Only a body with no stated length may end with the connection, and not by a reset.
                let whole = match self.take_phase() {
                    Phase::Body(mut codec) => {
                        read.is_ok() && codec.decode_eof(&mut self.incoming.bytes).is_ok()
                    }
                    _ => false,
                };
                return Poll::Ready(if whole { Ok(None) } else { Err(WireError::CutShort) });
            }
        }
    }

    /// The next piece of the body, if it has been read already.
    pub(crate) fn buffered_chunk(&mut self) -> Poll<Result<Option<Bytes>, WireError>> {
        let Phase::Body(codec) = &mut self.phase else { return Poll::Ready(Ok(None)) };
        match codec.decode(&mut self.incoming.bytes) {
            Ok(None) => Poll::Pending,
            Ok(Some(Some(piece))) => Poll::Ready(Ok(Some(piece))),
            Ok(Some(None)) => {
                self.next_phase();
                Poll::Ready(Ok(None))
            }
            Err(_) => {
                self.phase = Phase::Over;
                Poll::Ready(Err(WireError::BadReply))
            }
        }
    }

    fn next_phase(&mut self) {
        self.phase = match self.take_phase() {
            Phase::Head(codec) if codec.message_type() != MessageType::None => {
                Phase::Body(codec.into_payload_codec())
            }
            Phase::Head(codec) if codec.keep_alive() => Phase::Idle(codec),
            Phase::Body(codec) if codec.keep_alive() => Phase::Idle(codec.into_message_codec()),
            _ => Phase::Over,
        };
    }

    fn take_phase(&mut self) -> Phase {
        std::mem::replace(&mut self.phase, Phase::Over)
    }

    fn poll_fill(&mut self, task: &mut Context<'_>) -> Poll<io::Result<usize>> {
        match &mut self.socket {
            Socket::Plain(socket) => self.incoming.poll_fill(socket, task),
            Socket::Tls(socket) => self.incoming.poll_fill(socket, task),
        }
    }
}
