//! A Redis connection that a request can afford to wait for.

use crate::{Breaker, CircuitBreaker, InvalidSetting, SingleFlight};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, IntoConnectionInfo, RedisError, RedisResult,
    ServerErrorKind, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use std::{fmt, sync::Arc, time::Duration};

const TIMEOUT: Duration = Duration::from_millis(75);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const SKIP_FOR: Duration = Duration::from_millis(500);

/// Why [`Redis::run`] gave no value.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RedisFailure {
    /// Redis failed a moment ago, so nothing was sent.
    #[error("Redis is unavailable")]
    Skipped,
    /// No answer came in time. The command may still have run.
    #[error("Redis did not answer in time")]
    TimedOut,
    /// Redis, or the connection to it, gave an error.
    #[error("Redis failed: {0}")]
    Failed(#[from] RedisError),
}

/// One shared connection, opened on first use. Each use takes at most the timeout (75 ms). After a
/// timeout or a broken connection, uses fail at once for half a second; then one reconnects.
#[derive(Clone)]
pub struct Redis {
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    connecting: SingleFlight<(), RedisResult<MultiplexedConnection>>,
    breaker: CircuitBreaker,
}

impl Redis {
    /// Checks `url`, and connects to nothing yet.
    pub fn open(url: &str) -> Result<Self, InvalidSetting> {
        // The URL may hold a password, so the error does not repeat it.
        let invalid = |_| InvalidSetting {
            setting: "redis",
            must_be: "a URL such as redis://127.0.0.1:6379",
        };
        let address = url.into_connection_info().map_err(invalid)?;
        let client =
            Client::open(address.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
                .map_err(invalid)?;
        let breaker = Breaker::consecutive(1).open_for(SKIP_FOR).probes(1).build("redis")?;
        let shared = Shared {
            client,
            connection: Mutex::new(None),
            connecting: SingleFlight::new(CONNECT_TIMEOUT),
            breaker,
        };
        Ok(Self { shared: Arc::new(shared), timeout: TIMEOUT })
    }

    /// The same connection with another limit on each use.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The breaker that is open while Redis is skipped, for health and metrics.
    pub fn breaker(&self) -> &CircuitBreaker {
        &self.shared.breaker
    }

    /// Runs `commands` on the connection, all within the timeout.
    pub async fn run<T, F>(
        &self,
        commands: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, RedisFailure>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let permit = self.shared.breaker.try_acquire().map_err(|_| RedisFailure::Skipped)?;
        let mut connected = false;
        let work = async {
            let connection = self.connection().await?;
            connected = true;
            Ok(commands(connection).await?)
        };
        let result =
            tokio::time::timeout(self.timeout, work).await.unwrap_or(Err(RedisFailure::TimedOut));
        match &result {
            Ok(_) => permit.success(),
            Err(RedisFailure::Failed(error)) if connected && !needs_new_connection(error) => {
                permit.success()
            }
            Err(_) => {
                if connected {
                    *self.shared.connection.lock() = None;
                }
                permit.failure();
            }
        }
        result
    }

    /// Connecting runs detached, so a handshake that outlasts one use's timeout serves the next.
    async fn connection(&self) -> Result<MultiplexedConnection, RedisFailure> {
        if let Some(connection) = self.shared.connection.lock().clone() {
            return Ok(connection);
        }
        let shared = self.shared.clone();
        let connect = || async move {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let connection =
                shared.client.get_multiplexed_async_connection_with_config(&config).await?;
            Ok(shared.connection.lock().insert(connection).clone())
        };
        Ok(self.shared.connecting.run((), connect).await.map_err(|_| RedisFailure::TimedOut)??)
    }
}

/// READONLY means a failover has left the connection on a replica.
fn needs_new_connection(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
