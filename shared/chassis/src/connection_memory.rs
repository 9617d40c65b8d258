//! Keeps connections, and the buffers that actix reads requests into, within the memory cap.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

/// What a connection costs with its first buffers and a request in progress.
const CONNECTION_BYTES: usize = 24 << 10;
/// The size of actix's first read buffer, and the most that it reads ahead.
const FIRST_BUFFER: usize = 8 << 10;
const LARGEST_BUFFER: usize = 128 << 10;
const CGROUP_LIMITS: [&str; 2] =
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// The shares of a memory cap that connections may take.
#[derive(Clone)]
pub(crate) struct ConnectionMemory {
    cap: usize,
    buffer_bytes: Arc<Semaphore>,
}

impl ConnectionMemory {
    /// The cap is `megabytes`, or else the container's. With neither, nothing is held back.
    pub(crate) fn within(megabytes: Option<u32>) -> Self {
        let read = |file: &&str| std::fs::read_to_string(file).ok()?.trim().parse().ok();
        let cap = megabytes.map(|it| (it as usize) << 20);
        let cap = cap.or_else(|| CGROUP_LIMITS.iter().find_map(read)).unwrap_or(usize::MAX);
        let cap = cap.clamp(16 << 20, Semaphore::MAX_PERMITS);
        Self { cap, buffer_bytes: Arc::new(Semaphore::new(cap / 8)) }
    }

    /// Further connections wait in the listener's queue.
    pub(crate) fn most_connections(&self) -> usize {
        self.cap / 8 * 3 / CONNECTION_BYTES
    }

    pub(crate) fn meter(&self, stream: TcpStream) -> MeteredStream {
        let usage = Usage { memory: self.clone(), has_large_buffer: Rc::default() };
        MeteredStream { stream, usage, unanswered: 0, held: None, waiting: None }
    }
}

/// What one connection takes of the memory.
#[derive(Clone)]
pub(crate) struct Usage {
    memory: ConnectionMemory,
    has_large_buffer: Rc<Cell<bool>>,
}

impl Usage {
    /// actix never shrinks a read buffer, so only closing the connection gives its memory back.
    pub(crate) fn should_close(&self) -> bool {
        let ConnectionMemory { cap, buffer_bytes } = &self.memory;
        self.has_large_buffer.get() && buffer_bytes.available_permits() < cap / 16
    }
}

/// A stream that reads no more of a request than it has memory for. TCP holds the rest back, and
/// the usual time limits end a request that waits too long.
pub(crate) struct MeteredStream {
    stream: TcpStream,
    pub(crate) usage: Usage,
    /// Bytes read since the last write, which may all still be in the read buffer.
    unanswered: usize,
    held: Option<OwnedSemaphorePermit>,
    waiting: Option<BoxFuture<'static, Result<OwnedSemaphorePermit, AcquireError>>>,
}

impl MeteredStream {
    /// Pays for the largest buffer at once, so that no two half-paid requests wait for each other.
    fn poll_pay(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        let budget = &self.usage.memory.buffer_bytes;
        // The buffer grows by doubling, so it can be twice what it holds.
        let acquire =
            || Box::pin(budget.clone().acquire_many_owned(2 * LARGEST_BUFFER as u32)) as _;
        let permit = ready!(self.waiting.get_or_insert_with(acquire).as_mut().poll(task));
        (self.held, self.waiting) = (Some(permit.map_err(io::Error::other)?), None);
        self.usage.has_large_buffer.set(true);
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.unanswered >= FIRST_BUFFER && this.held.is_none() {
            ready!(this.poll_pay(task))?;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut this.stream).poll_read(task, buffer))?;
        this.unanswered = this.unanswered.saturating_add(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(task, bytes));
        self.unanswered = 0;
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
