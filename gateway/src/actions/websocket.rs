//! Follows the frames that an upstream sends on a WebSocket, so that a Close frame can be put
//! between two of them.

use std::io::Cursor;

use bytes::Bytes;
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::coding::{CloseCode, Control, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};

const LONGEST_HEADER: usize = 14;

#[derive(Default)]
pub(super) struct Closer {
    /// The start of a frame's header that was split between two reads.
    header: Vec<u8>,
    payload_left: u64,
    state: State,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Open,
    /// The Close frame goes out as soon as the current frame has ended.
    Closing,
    /// It has gone out, and no data may follow it.
    Closed,
    /// The upstream has sent a Close frame itself, or something that is not a frame.
    NotFollowing,
}

impl Closer {
    pub(super) fn begin(&mut self) {
        if self.state == State::Open {
            self.state = State::Closing;
        }
    }

    fn is_due(&self) -> bool {
        self.state == State::Closing && self.header.is_empty() && self.payload_left == 0
    }

    pub(super) fn take_close_frame(&mut self) -> Option<Bytes> {
        self.is_due().then(|| {
            self.state = State::Closed;
            let mut bytes = Vec::new();
            let frame = Frame::close(Some(CloseFrame {
                code: CloseCode::Away,
                reason: Default::default(),
            }));
            frame.format(&mut bytes).expect("a vector takes every write");
            bytes.into()
        })
    }

    /// The start of `bytes` that may be passed on.
    pub(super) fn passable<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let mut rest = bytes;
        while !rest.is_empty() && !self.is_due() && self.state != State::Closed {
            let used = match self.payload_left {
                _ if self.state == State::NotFollowing => rest.len(),
                0 => self.read_header(rest),
                left => {
                    let used = left.min(rest.len() as u64);
                    self.payload_left -= used;
                    used as usize
                }
            };
            rest = &rest[used..];
        }
        &bytes[..bytes.len() - rest.len()]
    }

    /// Gives how many of `bytes` belong to the header.
    fn read_header(&mut self, bytes: &[u8]) -> usize {
        let (known, added) = (self.header.len(), bytes.len().min(LONGEST_HEADER));
        self.header.extend_from_slice(&bytes[..added]);
        let mut cursor = Cursor::new(&self.header);
        match FrameHeader::parse(&mut cursor) {
            Ok(None) => added,
            Ok(Some((header, length))) if header.opcode != OpCode::Control(Control::Close) => {
                let used = cursor.position() as usize - known;
                self.header.clear();
                self.payload_left = length;
                used
            }
            _ => {
                self.state = State::NotFollowing;
                added
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_close_frame_comes_between_two_frames_however_the_stream_is_cut() {
        let frames = [
            vec![0x81, 2, 1, 2],
            [&[0x82, 126, 1, 0][..], &[7; 256]].concat(),
            vec![0x89, 0],
            vec![0x81, 1, 9],
        ];
        let stream = frames.concat();
        let mut random = fastrand::Rng::with_seed(7);
        for closed_at in 0..stream.len() {
            let (mut closer, mut passed) = (Closer::default(), Vec::new());
            for piece in stream[..closed_at].chunks(random.usize(1..20)) {
                passed.extend(closer.passable(piece));
            }
            closer.begin();
            for piece in stream[closed_at..].chunks(random.usize(1..20)) {
                passed.extend(closer.passable(piece));
            }
            let boundary = [0, 4, 264, 266, 269].into_iter().find(|end| *end >= closed_at).unwrap();
            assert_eq!(
                (&passed[..], closer.take_close_frame().unwrap().as_ref()),
                (&stream[..boundary], &[0x88, 2, 0x03, 0xe9][..])
            );
        }
    }
}
