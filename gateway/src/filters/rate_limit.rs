//! `rate_limit`: token buckets for a route.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use chassis::{SettingsError, limit_headers, too_many_requests};
use http::HeaderName;
use resilience::{Decision, Rate, Redis, SharedLimiter, address_key};

use super::filter::{Filter, Step};
use crate::config::route::{By, RateLimitSettings};
use crate::config::{ensure, out_of_range};
use crate::message::{RequestContext, Response};

const MOST_KEYS: usize = 100_000;
static NAMES: [HeaderName; 3] = {
    let [limit, remaining, reset] = chassis::LIMIT_HEADERS;
    [
        HeaderName::from_static(limit),
        HeaderName::from_static(remaining),
        HeaderName::from_static(reset),
    ]
};

#[derive(Clone)]
pub(crate) struct Limit {
    settings: RateLimitSettings,
    pub(crate) limiter: SharedLimiter,
}

fn needs_identity(settings: &RateLimitSettings) -> bool {
    matches!(settings.by, By::Subject | By::ApiKey)
}

fn rates(settings: &RateLimitSettings) -> impl Iterator<Item = (u32, u64, &'static str)> {
    let rates = [
        (settings.per_second, 1, "a second"),
        (settings.per_minute, 60, "a minute"),
        (settings.per_hour, 3600, "an hour"),
    ];
    rates.into_iter().filter_map(|(tokens, seconds, period)| Some((tokens?.get(), seconds, period)))
}

impl Limit {
    async fn spend(&self, request: &RequestContext) -> Decision {
        let key: Cow<'_, str> = match (self.settings.by, &request.identity) {
            (By::Client, _) => address_key(request.client).to_string().into(),
            (By::Subject | By::ApiKey, Some(identity)) => identity.name.as_str().into(),
            _ => "".into(),
        };
        self.limiter.check(&key).await
    }
}

/// The limits of a route that apply at one point of its chain.
pub(super) struct RateLimits(Vec<Limit>);

impl Filter for RateLimits {
    fn describe(&self) -> String {
        let describe = |Limit { settings, .. }: &Limit| {
            let by = match settings.by {
                By::Client => "each address",
                By::All => "all clients together",
                By::Subject | By::ApiKey => "each identity",
            };
            rates(settings)
                .map(|(tokens, _, period)| format!("{tokens} {period} for {by}"))
                .collect::<String>()
        };
        format!("rate_limit: {}", self.0.iter().map(describe).collect::<Vec<_>>().join(", "))
    }

    /// The client is told about the limit that refused it, or else the one with the fewest tokens left.
    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        Step::later(async {
            for limit in &self.0 {
                let decision = limit.spend(request).await;
                let shown = request.for_response.iter().find(|(name, _)| *name == NAMES[1]);
                let shown = shown.and_then(|(_, left)| left.to_str().ok()?.parse::<u64>().ok());
                let values = limit_headers(&decision, SystemTime::now());
                if !decision.is_allowed() || shown.is_none_or(|left| values[1] < left) {
                    request.for_response.retain(|(name, _)| !NAMES.contains(name));
                    request.for_response.extend(NAMES.iter().cloned().zip(values.map(Into::into)));
                }
                if !decision.is_allowed() {
                    return Err(too_many_requests(&decision).into());
                }
            }
            Ok(None)
        })
    }

    fn on_response(&self, request: &RequestContext, response: &mut Response) {
        for (name, value) in request.for_response.iter().filter(|(name, _)| NAMES.contains(name)) {
            response.headers_mut().insert(name, value.clone());
        }
    }
}

/// Builds a snapshot's limits. One that has not changed since the last snapshot keeps its buckets.
pub(crate) struct Limiters<'a> {
    redis: Option<&'a Redis>,
    earlier: Option<&'a HashMap<String, Limit>>,
    pub(crate) built: HashMap<String, Limit>,
}

impl<'a> Limiters<'a> {
    pub(crate) fn new(
        redis: Option<&'a Redis>,
        earlier: Option<&'a HashMap<String, Limit>>,
    ) -> Self {
        Self { redis, earlier, built: HashMap::new() }
    }

    /// The limits that come before the route's auth, and those that need its result.
    pub(super) fn build(
        &mut self,
        route: &str,
        all: &[RateLimitSettings],
        has_names: bool,
    ) -> Result<[Option<RateLimits>; 2], SettingsError> {
        let mut groups = [Vec::new(), Vec::new()];
        for (number, settings) in all.iter().enumerate() {
            ensure(
                has_names || !needs_identity(settings),
                "by",
                "a limit by key or subject needs `auth` on the route, and `copy_headers` in a forward scheme",
            )?;
            let key = if number == 0 { route.to_owned() } else { format!("{route} #{number}") };
            let limit = self.limit(&key, *settings)?;
            self.built.insert(key, limit.clone());
            groups[usize::from(settings.by != By::Client)].push(limit);
        }
        // The shared bucket comes last, so that a client that is refused cannot empty it.
        groups[1].sort_by_key(|limit| limit.settings.by == By::All);
        Ok(groups.map(|limits| (!limits.is_empty()).then_some(RateLimits(limits))))
    }

    fn limit(&self, key: &str, settings: RateLimitSettings) -> Result<Limit, SettingsError> {
        let mut rates = rates(&settings);
        let (Some((tokens, seconds, _)), None) = (rates.next(), rates.next()) else {
            return Err(SettingsError::new(
                "per_minute",
                "give exactly one of `per_second`, `per_minute` and `per_hour`",
            ));
        };
        if let Some(known) = self
            .earlier
            .and_then(|earlier| earlier.get(key))
            .filter(|known| known.settings == settings)
        {
            return Ok(known.clone());
        }
        let rate = Rate {
            burst: settings.burst.map(NonZeroU32::get),
            ..Rate::new(tokens, Duration::from_secs(seconds))
        };
        let limiter =
            SharedLimiter::new(&format!("gateway:{key}"), rate, MOST_KEYS, self.redis.cloned());
        Ok(Limit { settings, limiter: limiter.map_err(out_of_range)? })
    }
}
