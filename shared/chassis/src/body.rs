use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::http::{StatusCode, header};
use actix_web::web::Bytes;
use actix_web::{FromRequest, HttpRequest};
use client::{Blame, Context};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Problem;

/// The default limit on a body, and the size past which one draws on the process's budget.
pub const SMALL_BODY: usize = 64 << 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What large request bodies share.
#[derive(Clone)]
pub(crate) struct BodyBudget {
    kibibytes: Arc<Semaphore>,
    threads: Arc<Semaphore>,
}

impl BodyBudget {
    pub(crate) fn megabytes(megabytes: u32) -> Self {
        // One core stays free for small requests.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
        Self {
            kibibytes: Arc::new(Semaphore::new(megabytes as usize * 1024)),
            threads: Arc::new(Semaphore::new(threads.clamp(1, 4))),
        }
    }

    fn draw(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.kibibytes.clone().try_acquire_many_owned(bytes.div_ceil(1024).try_into().ok()?).ok()
    }
}

/// A whole request body of at most `LIMIT` bytes. It holds its share of the budget until dropped.
///
/// Refusals: 413 past the limit, 408 when it comes too slowly, 503 when the budget is spent.
pub struct Body<const LIMIT: usize = SMALL_BODY> {
    bytes: Bytes,
    _held: Vec<OwnedSemaphorePermit>,
    /// Present for a large body.
    threads: Option<Arc<Semaphore>>,
}

impl<const LIMIT: usize> Deref for Body<LIMIT> {
    type Target = Bytes;

    fn deref(&self) -> &Bytes {
        &self.bytes
    }
}

impl<const LIMIT: usize> FromRequest for Body<LIMIT> {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(async move { Self::read(&request, payload).await })
    }
}

impl<const LIMIT: usize> Body<LIMIT> {
    pub(crate) async fn read(request: &HttpRequest, mut payload: Payload) -> Result<Self, Problem> {
        let too_large = || {
            let detail = format!("the body is over the limit of {LIMIT} bytes");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let length = request.headers().get(header::CONTENT_LENGTH);
        let declared = length.and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        if declared.is_some_and(|declared| declared > LIMIT) {
            return Err(too_large());
        }
        let (mut buffer, mut held) = (Vec::new(), Vec::new());
        while let Some(chunk) = next_chunk(&mut payload).await? {
            if Some(chunk.len()) == declared && chunk.len() <= SMALL_BODY {
                return Ok(Self { bytes: chunk, _held: held, threads: None });
            }
            let needed = buffer.len() + chunk.len();
            if needed > LIMIT {
                return Err(too_large());
            }
            // Room is paid for as bytes come, so a caller who only declares a size holds none.
            if needed > buffer.capacity() {
                let room = (needed * 2).min(declared.unwrap_or(LIMIT)).max(needed);
                if let Some(budget) = request.app_data::<BodyBudget>().filter(|_| room > SMALL_BODY)
                {
                    let spent = || Problem::overloaded("too many large bodies are in flight");
                    held.push(budget.draw(room - buffer.capacity()).ok_or_else(spent)?);
                }
                buffer.reserve_exact(room - buffer.len());
            }
            buffer.extend_from_slice(&chunk);
        }
        let budget = request.app_data::<BodyBudget>().filter(|_| buffer.len() > SMALL_BODY);
        let threads = budget.map(|budget| budget.threads.clone());
        Ok(Self { bytes: buffer.into(), _held: held, threads })
    }

    /// Runs `work`: in place for a small body, and for a large one on another thread, a few at a
    /// time, so that it holds up no small request.
    pub async fn work_on<T: Send + 'static>(
        &self,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let Some(threads) = self.threads.clone() else { return Ok(work(&self.bytes)) };
        let bytes = self.bytes.clone();
        let done = Context::deadline().run(async {
            let turn = threads.acquire_owned().await;
            actix_web::rt::task::spawn_blocking(move || {
                // Held until the work ends, even if its caller has left.
                let _turn = turn;
                work(&bytes)
            })
            .await
        });
        let failed =
            |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the work on the body failed");
        // Or one caller's large bodies could open a breaker for everyone.
        done.await.map_err(|_| Problem::out_of_time().blaming(Blame::Caller))?.map_err(failed)
    }
}

async fn next_chunk(payload: &mut Payload) -> Result<Option<Bytes>, Problem> {
    // Most bodies have arrived with their head, and need no timer.
    let chunk = match payload.next().now_or_never() {
        Some(chunk) => chunk,
        None => {
            let patience = Context::deadline()
                .time_left()
                .map_or(LONGEST_PAUSE, |left| left.min(LONGEST_PAUSE));
            tokio::time::timeout(patience, payload.next()).await.map_err(|_| {
                Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")
            })?
        }
    };
    chunk.transpose().map_err(|error| Problem::malformed(format!("the body is broken: {error}")))
}
