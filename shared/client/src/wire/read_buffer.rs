use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;

/// What has been read from a socket. Reads start small, and grow while they fill the buffer.
pub struct ReadBuffer {
    /// For a codec to take from.
    pub bytes: BytesMut,
    read_size: usize,
    largest_read: usize,
}

impl Default for ReadBuffer {
    fn default() -> Self {
        Self { bytes: BytesMut::new(), read_size: SMALLEST_READ, largest_read: LARGEST_READ }
    }
}

impl ReadBuffer {
    pub(super) fn limit_reads(&mut self, bytes: usize) {
        self.largest_read = bytes.clamp(SMALLEST_READ, LARGEST_READ);
    }

    /// Reads once. Zero is the end of the input.
    pub fn poll_fill(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
        task: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        // Going back to the start of the same memory keeps it in the processor's cache.
        if !self.bytes.try_reclaim(self.read_size)
            && self.bytes.capacity() - self.bytes.len() < self.read_size / 2
        {
            self.bytes.reserve(self.read_size);
        }
        let read = ready!(pin!(socket.read_buf(&mut self.bytes)).poll(task))?;
        if read >= self.read_size {
            self.read_size = self.largest_read.min(self.read_size * 4);
        }
        Poll::Ready(Ok(read))
    }
}
