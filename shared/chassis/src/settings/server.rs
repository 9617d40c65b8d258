use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use super::{Env, SettingsError, TraceSettings};
use crate::logs::{Encoding, Level};

/// The variables that every process reads.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct ServerSettings {
    /// `HOST`: the address to listen on.
    pub host: String,
    /// `PORT`; each service has its own default.
    pub port: Option<u16>,
    /// `WORKERS`: threads that serve requests; one per core unless set.
    pub workers: Option<NonZeroUsize>,
    /// `ENVIRONMENT`: a label on every metric.
    pub environment: String,
    /// `LOG_LEVEL`; `info` unless set.
    pub log_level: Option<Level>,
    /// `LOG_ENCODING`.
    pub log_encoding: Encoding,
    /// `BODY_BUDGET_MB`: memory for all the request bodies in flight.
    pub body_budget_mb: u32,
    /// `MEMORY_LIMIT_MB`: the cap that connections must fit; the container's unless set.
    pub memory_limit_mb: Option<u32>,
    /// `SHUTDOWN_DELAY`: how long to go on serving, with readiness failing, after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub shutdown_delay: Duration,
    /// From the `OTEL_` variables; traces go nowhere unless they name an endpoint.
    #[serde(skip)]
    pub traces: Option<TraceSettings>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: None,
            workers: None,
            environment: "dev".into(),
            log_level: None,
            log_encoding: Encoding::Console,
            body_budget_mb: 128,
            memory_limit_mb: None,
            shutdown_delay: Duration::ZERO,
            traces: None,
        }
    }
}

impl ServerSettings {
    /// Reads them from the environment.
    pub fn from_env(env: &Env) -> Result<Self, SettingsError> {
        Ok(Self { traces: TraceSettings::from_env(env)?, ..env.section("")? })
    }
}
