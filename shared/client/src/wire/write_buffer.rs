use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// What is still to be written to a socket.
#[derive(Default)]
pub struct WriteBuffer {
    /// For a codec to add to.
    pub bytes: BytesMut,
    /// Goes after `bytes`, in the same write, and is not copied.
    pub large_piece: Bytes,
    unflushed: bool,
}

impl WriteBuffer {
    /// The bytes that the socket has not taken.
    pub fn unsent(&self) -> usize {
        self.bytes.len() + self.large_piece.len()
    }

    pub(super) fn is_drained(&self) -> bool {
        self.unsent() == 0 && !self.unflushed
    }

    /// Writes it all, and flushes.
    pub fn poll_drain(
        &mut self,
        socket: &mut (impl AsyncWrite + Unpin),
        task: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unsent() > 0 {
            let written = if self.large_piece.is_empty() {
                let written = ready!(Pin::new(&mut *socket).poll_write(task, &self.bytes))?;
                match written == self.bytes.len() {
                    true => self.bytes.clear(),
                    false => self.bytes.advance(written),
                }
                written
            } else {
                let mut both = (&mut self.bytes).chain(&mut self.large_piece);
                ready!(pin!(socket.write_buf(&mut both)).poll(task))?
            };
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.unflushed = true;
        }
        if self.unflushed {
            // Lets go of the buffer that the piece was read into, so that it can be used again.
            self.large_piece = Bytes::new();
            ready!(Pin::new(socket).poll_flush(task))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }
}
