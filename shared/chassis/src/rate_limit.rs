//! A token bucket as middleware.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::HeaderName;
use actix_web::middleware::Next;
use actix_web::web::Data;
use actix_web::{Error, ResponseError};
use resilience::{Decision, Rate, Redis, SharedLimiter, address_key};
use serde::Deserialize;

use crate::settings::flag;
use crate::{Env, Problem, Service, StartError, TrustedProxies};

const MOST_CLIENTS: usize = 100_000;

/// Who shares a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// One bucket for everyone.
    All,
    /// One for each IPv4 address or IPv6 /64.
    Client,
}

/// The variables that set a limit; a service may read them under a prefix.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct RateLimitSettings {
    /// `TOKENS`: how deep a bucket is; 10 unless set.
    pub tokens: Option<NonZeroU32>,
    /// `REQUESTS`: how many tokens come back each minute; 30 unless set.
    pub requests: Option<NonZeroU32>,
    /// `RATE_LIMIT_BY`; `all` unless set.
    pub rate_limit_by: Option<Scope>,
    /// `DEBUG_RATE_LIMITS`: every request spends a token and is refused.
    #[serde(default, deserialize_with = "flag")]
    pub debug_rate_limits: bool,
}

/// The state of [`RateLimit::enforce`], which finds it in the app's data.
pub struct RateLimit {
    limiter: SharedLimiter,
    scope: Scope,
    proxies: TrustedProxies,
    refuse_all: bool,
    /// When the emptiest bucket is full again, in Unix milliseconds.
    full_at: AtomicU64,
}

impl RateLimit {
    /// Replicas of `service` that share `redis` share the buckets. `TRUSTED_PROXIES` in `env`
    /// says whose `X-Forwarded-For` to believe.
    pub fn new(
        service: &Service,
        settings: RateLimitSettings,
        env: &Env,
        redis: Option<Redis>,
    ) -> Result<Data<Self>, StartError> {
        #[derive(Deserialize)]
        struct Proxies {
            #[serde(default)]
            trusted_proxies: TrustedProxies,
        }

        let tokens = settings.tokens.map_or(10, NonZeroU32::get);
        let per_minute = settings.requests.map_or(30, NonZeroU32::get);
        let rate = Rate::per_minute(per_minute).burst(tokens);
        let limiter = SharedLimiter::new(service.name(), rate, MOST_CLIENTS, redis)?;
        let observed = limiter.clone();
        let help = "Decisions made locally because Redis did not answer";
        service.metrics().observe_count("rate_limit_fallbacks", help, move || observed.fallbacks());
        let limit = Arc::new(Self {
            limiter,
            scope: settings.rate_limit_by.unwrap_or(Scope::All),
            proxies: env.section::<Proxies>("")?.trusted_proxies,
            refuse_all: settings.debug_rate_limits,
            full_at: AtomicU64::new(0),
        });
        actix_web::rt::spawn(log_recovery(Arc::downgrade(&limit), tokens, per_minute));
        Ok(limit.into())
    }

    /// The middleware: `resource.wrap(from_fn(RateLimit::enforce))`.
    pub async fn enforce(
        limit: Data<Self>,
        request: ServiceRequest,
        next: Next<BoxBody>,
    ) -> Result<ServiceResponse, Error> {
        let key = match limit.scope {
            Scope::All => String::new(),
            Scope::Client => address_key(limit.proxies.client_of(request.request())).to_string(),
        };
        let decision = limit.limiter.check(&key).await;
        let decided_at = SystemTime::now();
        limit.full_at.fetch_max(unix_millis(decided_at + decision.reset()), Ordering::Relaxed);
        let mut response = if decision.is_allowed() && !limit.refuse_all {
            next.call(request).await?
        } else {
            request.into_response(too_many_requests(&decision).error_response())
        };
        const NAMES: [HeaderName; 3] = {
            let [limit, remaining, reset] = LIMIT_HEADERS;
            [
                HeaderName::from_static(limit),
                HeaderName::from_static(remaining),
                HeaderName::from_static(reset),
            ]
        };
        for (name, value) in NAMES.into_iter().zip(limit_headers(&decision, decided_at)) {
            response.headers_mut().insert(name, value.into());
        }
        Ok(response)
    }
}

/// 429, with the time until the next token.
pub fn too_many_requests(decision: &Decision) -> Problem {
    let detail = format!("the rate limit of {} requests at a time is spent", decision.limit());
    Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        .retry_after(decision.wait().unwrap_or_default())
}

/// The headers that tell a client about its rate limit.
pub const LIMIT_HEADERS: [&str; 3] =
    ["x-rate-limit-limit", "x-rate-limit-remaining", "x-rate-limit-reset"];

/// The values of [`LIMIT_HEADERS`].
pub fn limit_headers(decision: &Decision, decided_at: SystemTime) -> [u64; 3] {
    [
        decision.limit().into(),
        decision.remaining().into(),
        unix_millis(decided_at + decision.reset()),
    ]
}

fn unix_millis(time: SystemTime) -> u64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_micros().div_ceil(1000) as u64
}

/// A bucket refills by arithmetic, with no timer, so nothing else would show it happening.
async fn log_recovery(limit: Weak<RateLimit>, tokens: u32, per_minute: u32) {
    let mut last_missing = 0;
    while let Some(full_at) = limit.upgrade().map(|limit| limit.full_at.load(Ordering::Relaxed)) {
        let wait = full_at.saturating_sub(unix_millis(SystemTime::now()));
        let missing = wait.saturating_mul(per_minute.into()).div_ceil(60_000);
        if missing < last_missing {
            log::info!(
                "rate limit: recovered to {} of {tokens} tokens",
                u64::from(tokens).saturating_sub(missing)
            );
        }
        last_missing = missing;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
