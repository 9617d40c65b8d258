//! A Redis connection that a request can afford to wait for.

use crate::{Breaker, CircuitBreaker, InvalidSetting, LimitedLog, SingleFlight};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisError,
    RedisResult, ServerErrorKind, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use rustls::ClientConfig;
use std::{
    fmt, io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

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
/// timeout, a broken connection or a refusal, uses fail at once for half a second; then one tries
/// again. Each failure is logged with Redis's own reason.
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
    tls: Option<Arc<ClientConfig>>,
    has_connected: AtomicBool,
    last_failure: Mutex<Option<RedisFailure>>,
    failures: LimitedLog,
}

impl Redis {
    /// Checks `url`, and connects to nothing yet. A `rediss://` URL trusts the system's roots.
    pub fn open(url: &str) -> Result<Self, InvalidSetting> {
        Self::open_with_tls(url, None)
    }

    /// Like [`open`](Self::open), where `tls` decides which certificates a `rediss://` URL trusts.
    pub fn open_with_tls(
        url: &str,
        tls: Option<Arc<ClientConfig>>,
    ) -> Result<Self, InvalidSetting> {
        // The URL may hold a password, so the error does not repeat it.
        let invalid = |_| InvalidSetting {
            setting: "redis",
            must_be: "a URL such as redis://127.0.0.1:6379 or rediss://cache.example",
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
            tls,
            has_connected: false.into(),
            last_failure: Mutex::new(None),
            failures: LimitedLog::new(),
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

    /// Why the latest use failed, until one succeeds.
    pub fn failure(&self) -> Option<RedisFailure> {
        self.shared.last_failure.lock().clone()
    }

    /// Whether Redis has ever accepted this process's credentials.
    pub fn has_connected(&self) -> bool {
        self.shared.has_connected.load(Relaxed)
    }

    /// Whether the credentials or the certificate are refused, and have never been accepted.
    /// Waiting will not mend that.
    pub fn is_misconfigured(&self) -> bool {
        !self.has_connected()
            && matches!(self.failure(), Some(RedisFailure::Failed(error)) if denies_access(&error))
    }

    /// Connects now, so that a wrong setting shows before the first request.
    pub async fn connect(&self) -> Result<(), RedisFailure> {
        let connected = self.connection().await.map(drop);
        self.shared.record(connected.as_ref().err());
        connected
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
        let (is_working, is_broken) = match &result {
            Ok(_) => (true, false),
            Err(RedisFailure::Failed(error)) => {
                (concerns_one_key(error), needs_new_connection(error))
            }
            Err(_) => (false, true),
        };
        if connected && is_broken {
            *self.shared.connection.lock() = None;
        }
        if is_working {
            permit.success()
        } else {
            permit.failure()
        }
        self.shared.record(result.as_ref().err());
        result
    }

    /// Connecting runs detached, so a handshake that outlasts one use's timeout serves the next.
    async fn connection(&self) -> Result<MultiplexedConnection, RedisFailure> {
        if let Some(connection) = self.shared.connection.lock().clone() {
            return Ok(connection);
        }
        let shared = self.shared.clone();
        let connect = || async move {
            let mut connection = shared.open_connection().await?;
            // Without a password, the handshake succeeds and every command is refused. An ACL may
            // forbid PING itself, which is no fault.
            if let Err(error) = redis::cmd("PING").exec_async(&mut connection).await
                && error.code() != Some("NOPERM")
            {
                return Err(error);
            }
            shared.has_connected.store(true, Relaxed);
            Ok(shared.connection.lock().insert(connection).clone())
        };
        Ok(self.shared.connecting.run((), connect).await.map_err(|_| RedisFailure::TimedOut)??)
    }
}

impl Shared {
    async fn open_connection(&self) -> RedisResult<MultiplexedConnection> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let info = self.client.get_connection_info();
        let (ConnectionAddr::TcpTls { host, port, .. }, Some(tls)) = (info.addr(), &self.tls)
        else {
            return self.client.get_multiplexed_async_connection_with_config(&config).await;
        };
        // The library takes no TLS configuration, so it is handed the finished stream.
        let socket = tokio::net::TcpStream::connect((&**host, *port)).await?;
        socket.set_nodelay(true)?;
        let name = host.clone().try_into().map_err(io::Error::other)?;
        let stream = tokio_rustls::TlsConnector::from(tls.clone()).connect(name, socket).await?;
        let (connection, driver) =
            MultiplexedConnection::new_with_config(info.redis_settings(), stream, config).await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    fn record(&self, failure: Option<&RedisFailure>) {
        let earlier = std::mem::replace(&mut *self.last_failure.lock(), failure.cloned());
        match failure {
            Some(failure) => self.failures.warn(failure),
            None if earlier.is_some() => log::info!("Redis works again"),
            None => {}
        }
    }
}

/// One key of the wrong type must not take Redis away from all the others.
fn concerns_one_key(error: &RedisError) -> bool {
    error.code() == Some("WRONGTYPE") || error.kind() == ErrorKind::UnexpectedReturnType
}

fn denies_access(error: &RedisError) -> bool {
    let source = std::error::Error::source(error);
    let io = source.and_then(|source| {
        match source.downcast_ref::<Arc<dyn std::error::Error + Send + Sync>>() {
            Some(shared) => shared.downcast_ref::<io::Error>(),
            None => source.downcast_ref(),
        }
    });
    io.and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
        || error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
}

/// READONLY means a failover has left the connection on a replica. NOAUTH means that a password
/// has been set since it was made.
fn needs_new_connection(error: &RedisError) -> bool {
    error.is_io_error()
        || error.code() == Some("NOAUTH")
        || error.is_unrecoverable_error()
        || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
