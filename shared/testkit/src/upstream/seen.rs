use std::io::{BufRead, Read};

/// A request as a scripted upstream received it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    /// In order of arrival, with names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// How many requests the upstream received before this one.
    pub call: usize,
    /// How many requests this connection carried before this one.
    pub reuse: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// `None` when the connection ends before a whole request has come.
    pub(super) fn read(from: &mut impl BufRead, reuse: usize) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            from.read_until(b'\n', &mut head).ok().filter(|read| *read > 0)?;
        }
        let mut fields = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut fields);
        request.parse(&head).ok()?;
        let headers = request.headers.iter().map(|field| {
            (field.name.to_lowercase(), String::from_utf8_lossy(field.value).into_owned())
        });
        let mut seen = Self {
            method: request.method?.to_owned(),
            target: request.path?.to_owned(),
            headers: headers.collect(),
            body: Vec::new(),
            call: 0,
            reuse,
        };
        if seen.header("transfer-encoding").is_some() {
            read_chunks(from, &mut seen.body)?;
        } else if let Some(length) = seen.header("content-length") {
            read_exactly(from, length.parse().ok()?, &mut seen.body)?;
        }
        Some(seen)
    }
}

fn read_chunks(from: &mut impl BufRead, body: &mut Vec<u8>) -> Option<()> {
    loop {
        let mut line = String::new();
        from.read_line(&mut line).ok()?;
        let size = u64::from_str_radix(line.trim(), 16).ok()?;
        read_exactly(from, size, body)?;
        from.read_line(&mut line).ok()?;
        if size == 0 {
            return Some(());
        }
    }
}

fn read_exactly(from: &mut impl Read, size: u64, body: &mut Vec<u8>) -> Option<()> {
    let read = from.take(size).read_to_end(body).ok()?;
    (read as u64 == size).then_some(())
}
