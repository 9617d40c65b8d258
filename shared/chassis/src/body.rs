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

/// The default limit on a body, and the size past which one counts as large.
pub const SMALL_BODY: usize = 64 << 10;
/// A body within the read buffer that every connection has takes no more memory.
const READ_BUFFER: usize = 8 << 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a body that has stalled costs for each of its bytes: they are held here, and actix keeps
/// the read buffer that they came through, which grows by doubling.
const SMALL_BODY_WEIGHT: usize = 3;

/// The memory that request bodies share. Small ones have a quarter as much again to themselves, so
/// that a few large uploads cannot shut them out.
#[derive(Clone)]
pub(crate) struct BodyBudget {
    large_kibibytes: Arc<Semaphore>,
    small_kibibytes: Arc<Semaphore>,
    threads: Arc<Semaphore>,
}

impl BodyBudget {
    pub(crate) fn megabytes(megabytes: u32) -> Self {
        // One core stays free for small requests.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
        Self {
            large_kibibytes: Arc::new(Semaphore::new(megabytes as usize * 1024)),
            small_kibibytes: Arc::new(Semaphore::new(megabytes as usize * 256)),
            threads: Arc::new(Semaphore::new(threads.clamp(1, 4))),
        }
    }

    /// Pays for a buffer that grows from `before` bytes to `after`.
    fn draw(&self, before: usize, after: usize) -> Result<OwnedSemaphorePermit, Problem> {
        let (share, bytes, which) = match after {
            ..=SMALL_BODY => {
                (&self.small_kibibytes, (after - before) * SMALL_BODY_WEIGHT, "request")
            }
            _ => (&self.large_kibibytes, after - before, "large"),
        };
        let kibibytes = bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX);
        let spent = |_| Problem::overloaded(format!("too many {which} bodies are in flight"));
        share.clone().try_acquire_many_owned(kibibytes).map_err(spent)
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
        let budget = request.app_data::<BodyBudget>();
        while let Some(chunk) = next_chunk(&mut payload).await? {
            if Some(chunk.len()) == declared && chunk.len() <= SMALL_BODY {
                if let Some(budget) = budget.filter(|_| chunk.len() > READ_BUFFER) {
                    held.push(budget.draw(0, chunk.len())?);
                }
                return Ok(Self { bytes: chunk, _held: held, threads: None });
            }
            let needed = buffer.len() + chunk.len();
            if needed > LIMIT {
                return Err(too_large());
            }
            // Room is paid for as bytes come, so a caller who only declares a size holds none.
            if needed > buffer.capacity() {
                let room = (needed * 2).min(declared.unwrap_or(LIMIT)).max(needed);
                if let Some(budget) = budget {
                    held.push(budget.draw(buffer.capacity(), room)?);
                }
                buffer.reserve_exact(room - buffer.len());
            }
            buffer.extend_from_slice(&chunk);
        }
        let large = budget.filter(|_| buffer.len() > SMALL_BODY);
        let threads = large.map(|budget| budget.threads.clone());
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
            let limit = Context::deadline()
                .time_left()
                .map_or(LONGEST_PAUSE, |left| left.min(LONGEST_PAUSE));
            tokio::time::timeout(limit, payload.next()).await.map_err(|_| {
                Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")
            })?
        }
    };
    chunk.transpose().map_err(|error| Problem::malformed(format!("the body is broken: {error}")))
}
