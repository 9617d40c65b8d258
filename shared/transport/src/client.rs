//! Sends a request on a pooled connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::time::Instant;
use upstream::{CONNECT_TIMEOUT, Endpoint, Fault};

use crate::connect::{Connector, Protocol};
use crate::connection::Connection;
use crate::meter::Meter;
use crate::request_body::RequestBody;
use crate::response_body::ResponseBody;
use crate::{STREAM_WINDOW, pool};

/// How many connections may turn a request away unprocessed before it fails.
const MOST_CONNECTIONS: usize = 4;
/// An HTTP/2 connection that has said nothing for this long when a request is given up may be
/// dead, and would take every later request with it.
const SILENCE: Duration = Duration::from_secs(1);

/// How to send one request.
#[derive(Clone, Copy, Debug)]
pub struct SendOptions {
    /// How long each address has for a new connection.
    pub connect_timeout: Duration,
    /// Whether the request may be sent again although it may have arrived.
    pub repeatable: bool,
    /// Whether it asks for an upgrade, which only HTTP/1.1 can carry.
    pub upgrade: bool,
}

impl Default for SendOptions {
    fn default() -> Self {
        Self { connect_timeout: CONNECT_TIMEOUT, repeatable: false, upgrade: false }
    }
}

impl Connector {
    /// Sends the request that `request` makes, and waits for the head of the final response.
    ///
    /// `request` is called once a connection is ready. It is called again if the server did not
    /// process the request, or closed an idle connection just as a repeatable request was sent on
    /// it. It gives `None` if the body cannot be sent again. A fault for which
    /// [`Fault::is_unsent`] holds means that no copy of the request was processed.
    pub async fn send(
        &self,
        endpoint: &Endpoint,
        options: SendOptions,
        mut request: impl FnMut() -> Option<Request<RequestBody>>,
    ) -> Result<Response<ResponseBody>, Fault> {
        let protocol = if options.upgrade { Protocol::Http1 } else { self.protocol };
        // The request may have crashed the server. A refused connection after that must not make
        // it look unsent, or it would be free to crash every other replica too.
        let (mut lost, mut refused): (Option<Fault>, Option<Fault>) = (None, None);
        for _ in 0..MOST_CONNECTIONS {
            let pooled = lost.is_none().then(|| pool::take(endpoint, protocol, options.repeatable));
            let is_reused = matches!(pooled, Some(Some(_)));
            let connection = match pooled.flatten() {
                Some(connection) => connection,
                None => {
                    let connector = Self { protocol, memory: self.memory.clone() };
                    let opened =
                        Box::pin(pool::open(&connector, endpoint, options.connect_timeout));
                    opened.await.map_err(|fault| lost.take().unwrap_or(fault))?
                }
            };
            let Some(request) = request() else { break };
            match self.exchange(connection, request).await {
                Err(fault @ Fault::Unreachable(_)) => refused = Some(fault),
                Err(fault @ Fault::Disconnected(_)) if is_reused && options.repeatable => {
                    lost = Some(fault)
                }
                Err(fault @ Fault::Exhausted(_)) => return Err(lost.unwrap_or(fault)),
                result => return result,
            }
        }
        Err(lost
            .or(refused)
            .unwrap_or_else(|| Fault::BadRequest("its body cannot be sent again".into())))
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: Request<RequestBody>,
    ) -> Result<Response<ResponseBody>, Fault> {
        let (mut window, mut watch) = (None, None);
        if connection.is_http2() {
            let reserved = self.memory.required.reserve(STREAM_WINDOW as usize);
            window =
                Some(reserved.ok_or_else(|| Fault::connect_failed(io::ErrorKind::OutOfMemory))?);
            let meter = connection.meter().clone();
            watch = Some(SilenceWatch { reads: meter.reads(), meter, began: Instant::now() });
        }
        let response = connection.send(request).await?;
        drop(watch);
        let keep_for = pool::idle_limit(response.headers());
        Ok(response.map(|incoming| ResponseBody::new(incoming, connection, keep_for, window)))
    }
}

struct SilenceWatch {
    meter: Arc<Meter>,
    reads: u64,
    began: Instant,
}

impl Drop for SilenceWatch {
    fn drop(&mut self) {
        if self.meter.reads() == self.reads && self.began.elapsed() > SILENCE {
            self.meter.retire();
        }
    }
}
