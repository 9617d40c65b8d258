//! A route's rate limit.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use chassis::{SettingsError, TrustedProxies};
use resilience::{Decision, Rate, Redis, SharedLimiter, address_key};
use serde::Deserialize;

use crate::caller::Caller;
use crate::config::{ensure, out_of_range};

const MOST_KEYS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    per_second: Option<NonZeroU32>,
    per_minute: Option<NonZeroU32>,
    per_hour: Option<NonZeroU32>,
    burst: Option<NonZeroU32>,
    #[serde(default)]
    by: By,
}

/// Who shares a bucket.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum By {
    #[default]
    Client,
    All,
    /// Whoever the route's auth has identified.
    #[serde(alias = "api_key")]
    Subject,
}

#[derive(Clone)]
pub(crate) struct Limit {
    settings: Settings,
    pub(crate) limiter: SharedLimiter,
}

impl Limit {
    pub(crate) fn needs_identity(&self) -> bool {
        self.settings.by == By::Subject
    }

    pub(crate) async fn spend(&self, caller: &Caller<'_>, proxies: &TrustedProxies) -> Decision {
        let key: Cow<'_, str> = match (self.settings.by, caller.identity) {
            (By::Client, _) => {
                address_key(proxies.client_behind(caller.peer.address, &caller.head.headers))
                    .to_string()
                    .into()
            }
            (By::Subject, Some(identity)) => String::from_utf8_lossy(identity.name.as_bytes()),
            _ => "".into(),
        };
        self.limiter.check(&key).await
    }
}

/// Builds a table's limits. One that has not changed since the last table keeps its buckets.
pub(crate) struct Limits<'a> {
    redis: Option<&'a Redis>,
    earlier: Option<&'a HashMap<String, Limit>>,
    pub(crate) built: HashMap<String, Limit>,
}

impl<'a> Limits<'a> {
    pub(crate) fn new(
        redis: Option<&'a Redis>,
        earlier: Option<&'a HashMap<String, Limit>>,
    ) -> Self {
        Self { redis, earlier, built: HashMap::new() }
    }

    pub(crate) fn build(
        &mut self,
        route: String,
        settings: Settings,
        has_auth: bool,
    ) -> Result<Limit, SettingsError> {
        ensure(
            has_auth || settings.by != By::Subject,
            "by",
            "a limit by key or subject needs `auth` on the route",
        )?;
        let rates =
            [(settings.per_second, 1), (settings.per_minute, 60), (settings.per_hour, 3600)];
        let mut rates = rates.into_iter().filter_map(|(tokens, seconds)| {
            Some(Rate::new(tokens?.get(), Duration::from_secs(seconds)))
        });
        let (Some(rate), None) = (rates.next(), rates.next()) else {
            return Err(SettingsError::new(
                "per_minute",
                "give exactly one of `per_second`, `per_minute` and `per_hour`",
            ));
        };
        let known = self
            .earlier
            .and_then(|earlier| earlier.get(&route))
            .filter(|known| known.settings == settings);
        let limit = match known {
            Some(known) => known.clone(),
            None => {
                let rate = Rate { burst: settings.burst.map(NonZeroU32::get), ..rate };
                let limiter = SharedLimiter::new(
                    &format!("gateway:{route}"),
                    rate,
                    MOST_KEYS,
                    self.redis.cloned(),
                );
                Limit { settings, limiter: limiter.map_err(out_of_range)? }
            }
        };
        self.built.insert(route, limit.clone());
        Ok(limit)
    }
}
