//! A socket that keeps hyper's buffers within a memory budget.
//!
//! hyper doubles an HTTP/1 connection's read buffer whenever a read fills it. This socket lets it
//! grow only as far as the budget allows, and otherwise keeps the reads short. A body then flows
//! in smaller pieces, and nothing fails.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::memory::{MemoryBudget, Reservation};
use crate::meter::Meter;
use crate::{LARGEST_HEAD, LARGEST_READ};

/// A socket's own state, with room for a short piece that waits to be written.
const SOCKET_BYTES: usize = 6 << 10;
/// The state of a TLS session, with a record on its way in or out.
const TLS_BYTES: usize = 20 << 10;
/// hyper's first read buffer, which is part of every connection's cost.
const FIRST_READ: usize = 8 << 10;
/// One piece of a body is in the read buffer, one is being handed over, and one is being written.
const PIECES_HELD: usize = 3;
/// A head is held as it was read and again as it is written to the next hop.
const HEAD_COPIES: usize = 2;

/// The budgets that sockets draw on.
#[derive(Clone, Debug)]
pub struct SocketMemory {
    /// What a connection cannot do without.
    pub required: MemoryBudget,
    /// Larger read buffers, which only make bodies faster.
    pub optional: MemoryBudget,
}

impl Default for SocketMemory {
    /// No limit.
    fn default() -> Self {
        Self { required: MemoryBudget::new(usize::MAX), optional: MemoryBudget::new(usize::MAX) }
    }
}

impl SocketMemory {
    /// Pays for a connection whose buffers take `buffer_bytes` before any of them grows.
    pub fn reserve(&self, buffer_bytes: usize, is_tls: bool) -> Option<SocketCost> {
        Some(SocketCost {
            _fixed: self.required.reserve(SOCKET_BYTES + if is_tls { TLS_BYTES } else { 0 })?,
            buffers: self.required.reserve(buffer_bytes)?,
            buffer_bytes,
            reads: self.optional.empty(),
        })
    }
}

/// The memory that one connection has reserved.
pub struct SocketCost {
    _fixed: Reservation,
    buffers: Reservation,
    buffer_bytes: usize,
    reads: Reservation,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A TCP, TLS or Unix stream whose reads are metered.
pub struct Socket {
    stream: Box<dyn Stream>,
    meter: Arc<Meter>,
    /// Bytes that were read once already, and are to be read again first.
    unread: Bytes,
    /// The size of read buffer that is paid for.
    read_size: usize,
    /// Whether a read has filled that buffer, so that hyper has made a larger one.
    is_outgrown: bool,
    cost: SocketCost,
}

impl Socket {
    /// It holds `cost` for as long as it lives.
    pub fn new(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        cost: SocketCost,
    ) -> Self {
        Self {
            stream: Box::new(stream),
            meter: Arc::default(),
            unread: Bytes::new(),
            read_size: FIRST_READ,
            is_outgrown: false,
            cost,
        }
    }

    /// What it shares with the code that runs its connection.
    pub fn meter(&self) -> Arc<Meter> {
        self.meter.clone()
    }

    /// Makes `bytes` the next to be read.
    pub fn unread(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    /// Replaces the size of its buffers, if the budget allows.
    pub fn reserve_buffers(&mut self, bytes: usize) -> bool {
        self.cost.buffer_bytes = bytes;
        self.cost.buffers.grow_to(bytes)
    }

    /// Takes the socket of an upgraded connection back from hyper, whose buffers are then freed.
    pub fn from_upgrade(upgraded: hyper::upgrade::Upgraded) -> Option<Self> {
        let parts = upgraded.downcast::<hyper_util::rt::TokioIo<Self>>().ok()?;
        let mut socket = parts.io.into_inner();
        socket.unread = Bytes::copy_from_slice(&parts.read_buf);
        socket.stop_limiting_reads();
        socket.meter.expect_head(false);
        socket.cost.buffers.shrink_to_nothing();
        Some(socket)
    }

    /// For HTTP/2 and tunnels, whose read buffers do not grow.
    pub fn stop_limiting_reads(&mut self) {
        (self.read_size, self.is_outgrown) = (usize::MAX, false);
        self.cost.reads.shrink_to_nothing();
    }

    fn count(&mut self, bytes: usize) -> io::Result<()> {
        self.is_outgrown |= bytes >= self.read_size && self.read_size < LARGEST_READ;
        let Some(head) = self.meter.read(bytes) else { return Ok(()) };
        // The last read of a head may bring the start of the body too, so it is not counted.
        let certain = (head - bytes).min(LARGEST_HEAD);
        if certain >= FIRST_READ / 2
            && !self.cost.buffers.grow_to(self.cost.buffer_bytes + certain * HEAD_COPIES)
        {
            return Err(io::Error::new(
                io::ErrorKind::OutOfMemory,
                "no memory is left for a large head",
            ));
        }
        Ok(())
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if !this.unread.is_empty() {
            let length = this.unread.len().min(buffer.remaining());
            buffer.put_slice(&this.unread[..length]);
            this.unread.advance(length);
            return Poll::Ready(Ok(()));
        }
        if this.is_outgrown && this.cost.reads.grow_to(this.read_size * 2 * PIECES_HELD) {
            (this.read_size, this.is_outgrown) = (this.read_size * 2, false);
        }
        let before = buffer.filled().len();
        if this.is_outgrown {
            let length = buffer.remaining().min(this.read_size - 1);
            let mut short = ReadBuf::new(buffer.initialize_unfilled_to(length));
            ready!(Pin::new(&mut this.stream).poll_read(task, &mut short))?;
            let read = short.filled().len();
            buffer.advance(read);
        } else {
            ready!(Pin::new(&mut this.stream).poll_read(task, buffer))?;
        }
        Poll::Ready(this.count(buffer.filled().len() - before))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(task, bytes);
        self.meter.wrote(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(task, pieces);
        self.meter.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_flush(task);
        self.meter.set_write_blocked(result.is_pending());
        result
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
