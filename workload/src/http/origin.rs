use std::{rc::Rc, time::Duration};

use actix_http::{
    Method,
    header::{HOST, HeaderMap, HeaderValue, USER_AGENT},
};
use client::{
    BaseUrl,
    wire::{Connection, Endpoint, WireError},
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Failure, FailureKind, Request};

const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("workload/", env!("CARGO_PKG_VERSION")));
/// A new connection looks the name up again if the last answer is older.
const NAME_LIFETIME: Duration = Duration::from_secs(30);
/// Per address, so that a dead one leaves time for the next.
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// What one thread's connections share for their read buffers.
const READ_BUDGET: usize = 8 << 20;

/// An answer.
#[derive(Debug)]
pub struct Response {
    /// Never 1xx.
    pub status: u16,
    /// As received.
    pub headers: HeaderMap,
    /// The start of the body: as much as is kept.
    pub body: Vec<u8>,
    /// The length of the whole body.
    pub length: u64,
}

impl Response {
    /// The body, with U+FFFD for whatever is not UTF-8.
    pub fn into_text(self) -> String {
        String::from_utf8(self.body)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
    }
}

/// A connection, which is opened when it is needed.
#[derive(Default)]
pub(crate) struct Link(Option<Box<(Connection, Rc<Endpoint>)>>);

/// The server under test, for one thread.
pub(crate) struct Origin {
    url: BaseUrl,
    resolved: Mutex<Option<(Instant, Rc<Endpoint>)>>,
    connections: usize,
    timeout: Duration,
    body_timeout: Option<Duration>,
    kept_bytes: usize,
}

impl Origin {
    /// `timeout` spans connecting, sending and reading. Bodies are counted and dropped.
    pub(crate) fn new(url: BaseUrl, connections: usize, timeout: Duration) -> Self {
        Self {
            url,
            resolved: Mutex::default(),
            connections,
            timeout,
            body_timeout: None,
            kept_bytes: 0,
        }
    }

    /// Keeps the first `kept_bytes` of each body, which must arrive within `body_timeout`.
    pub(crate) fn keeping(self, kept_bytes: usize, body_timeout: Duration) -> Self {
        Self { kept_bytes, body_timeout: Some(body_timeout), ..self }
    }

    pub(crate) async fn exchange(
        &self,
        link: &mut Link,
        request: &Request,
    ) -> Result<Response, Failure> {
        timeout(self.timeout, self.send(link, request))
            .await
            .unwrap_or_else(|_| Err(late("no whole answer", self.timeout)))
    }

    /// The connection goes back to `link` only after a whole answer.
    async fn send(&self, link: &mut Link, request: &Request) -> Result<Response, Failure> {
        let mut open = match link.0.take().and_then(|mut open| open.0.is_reusable().then_some(open))
        {
            Some(open) => open,
            None => Box::pin(self.connect()).await?,
        };
        let (connection, endpoint) = &mut *open;
        write(connection, endpoint, request)?;
        let mut head = connection.head().await?;
        let (status, headers) = (head.status.as_u16(), std::mem::take(&mut head.headers));
        let mut response = Response { status, headers, body: Vec::new(), length: 0 };
        let reading = async {
            while let Some(piece) = connection.chunk().await? {
                let room = self.kept_bytes - response.body.len();
                let kept = &piece[..piece.len().min(room)];
                // A body that comes in pieces gets all its room at once, as growing leaves holes.
                if !response.body.is_empty() {
                    response.body.reserve_exact(room);
                }
                response.body.extend_from_slice(kept);
                response.length += piece.len() as u64;
            }
            Ok::<_, WireError>(())
        };
        match self.body_timeout {
            Some(limit) => {
                timeout(limit, reading).await.map_err(|_| late("the body did not end", limit))??
            }
            None => reading.await?,
        }
        link.0 = Some(open);
        Ok(response)
    }

    async fn connect(&self) -> Result<Box<(Connection, Rc<Endpoint>)>, WireError> {
        let endpoint = {
            let mut resolved = self.resolved.lock().await;
            match &*resolved {
                Some((at, endpoint)) if at.elapsed() < NAME_LIFETIME => endpoint.clone(),
                _ => {
                    let endpoint = Rc::new(Endpoint::resolve(&self.url, Default::default()).await?);
                    resolved.insert((Instant::now(), endpoint)).1.clone()
                }
            }
        };
        let mut connection = Connection::open_within(&endpoint, CONNECT_PATIENCE).await?;
        connection.limit_reads(READ_BUDGET / self.connections.max(1));
        Ok(Box::new((connection, endpoint)))
    }
}

fn late(what: &str, limit: Duration) -> Failure {
    Failure { kind: FailureKind::Timeout, detail: format!("{what} within {limit:?}") }
}

fn write(
    connection: &mut Connection,
    endpoint: &Endpoint,
    request: &Request,
) -> Result<(), Failure> {
    let Request { method, target, headers, body } = request;
    let mut head = connection.begin(method, &[target])?;
    for (name, value) in [(HOST, endpoint.host()), (USER_AGENT, &AGENT)] {
        if headers.iter().all(|(given, _)| given != name) {
            head.field(&name, value);
        }
    }
    for (name, value) in headers {
        let invalid =
            |why| Failure { kind: FailureKind::BadRequest, detail: format!("{name}: {why}") };
        head.field(name, &HeaderValue::from_bytes(value.as_bytes()).map_err(invalid)?);
    }
    head.end((!body.is_empty() || takes_body(method)).then_some(body.as_bytes()));
    Ok(())
}

pub(crate) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}
