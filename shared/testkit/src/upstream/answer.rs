use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

type Script = Box<dyn FnOnce(&mut TcpStream) -> io::Result<()> + Send>;

/// What a scripted upstream does with one request.
pub struct Answer {
    delay: Duration,
    close: bool,
    content: Content,
}

enum Content {
    Response { status: u16, headers: String, body: Vec<u8> },
    Script(Script),
}

impl Answer {
    fn of(content: Content) -> Self {
        Self { delay: Duration::ZERO, close: false, content }
    }

    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::of(Content::Response { status, headers: String::new(), body: body.into() })
    }

    pub fn status(status: u16) -> Self {
        Self::text(status, "")
    }

    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    /// Hands the socket to `script`, for anything that a well-behaved server would not do.
    pub fn script(script: impl FnOnce(&mut TcpStream) -> io::Result<()> + Send + 'static) -> Self {
        Self::of(Content::Script(Box::new(script)))
    }

    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::script(move |socket| socket.write_all(&bytes))
    }

    /// Says nothing until the caller goes away.
    pub fn hang() -> Self {
        Self::script(|socket| io::copy(socket, &mut io::sink()).map(drop))
    }

    /// Closes the connection without a word.
    pub fn close() -> Self {
        Self::raw("").then_close()
    }

    pub fn reset() -> Self {
        Self::script(|socket| socket2::SockRef::from(&*socket).set_linger(Some(Duration::ZERO)))
            .then_close()
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        let Content::Response { headers, .. } = &mut self.content else {
            panic!("a scripted answer writes its own headers");
        };
        headers.push_str(&format!("{name}: {value}\r\n"));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn then_close(self) -> Self {
        Self { close: true, ..self }
    }

    /// Whether the connection can carry another request.
    pub(super) fn write(self, socket: &mut TcpStream, with_body: bool) -> bool {
        std::thread::sleep(self.delay);
        let written = match self.content {
            Content::Script(script) => script(socket),
            Content::Response { status, headers, body } => {
                let length = body.len();
                let head =
                    format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n{headers}\r\n");
                socket.write_all(&[head.as_bytes(), if with_body { &body } else { &[] }].concat())
            }
        };
        written.is_ok() && !self.close
    }
}
