//! An issuer's published keys, fetched when first needed and followed as they rotate.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chassis::SettingsError;
use client::{BaseUrl, Reply, Trust, Upstream};
use resilience::{Breaker, Cache, Caching, Deadline, Policy, Retry};
use serde::Deserialize;

use super::Denial;
use super::key::Key;
use crate::config::out_of_range;

const FRESH_FOR: Duration = Duration::from_secs(300);
/// How long the last keys serve while the issuer is down.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
/// Tokens with made-up key ids cause at most one fetch in this time.
const SOONEST_REFETCH: Duration = Duration::from_secs(2);
const MOST_KEYS: usize = 64;

pub(super) type Keys = Arc<[Key]>;

struct Unavailable;

#[derive(Clone)]
pub(super) struct Jwks {
    issuer: Upstream,
    usual: Cache<(), Keys, Unavailable>,
    /// It remembers a failure too.
    latest: Cache<(), Option<Keys>, Infallible>,
}

#[derive(Deserialize)]
struct Document {
    keys: Vec<serde_json::Value>,
}

impl Jwks {
    pub(super) fn new(url: BaseUrl, trust: Trust) -> Result<Self, SettingsError> {
        let policy = Policy::builder("the key issuer")
            .attempt_timeout(Duration::from_secs(2))
            .retry(Retry::attempts(2))
            .breaker(Breaker::consecutive(4).open_for(SOONEST_REFETCH).probes(1));
        let usual = Caching::ttl(FRESH_FOR)
            .capacity(8)
            .stale_while_revalidate(FRESH_FOR)
            .stale_on_error(KEPT_FOR);
        Ok(Self {
            issuer: Upstream::new(url, policy.build().map_err(out_of_range)?).trusting(trust),
            usual: usual.build().map_err(out_of_range)?,
            latest: Caching::ttl(SOONEST_REFETCH).capacity(8).build().map_err(out_of_range)?,
        })
    }

    /// The issuer's keys, fetched afresh if none of them is `id`.
    pub(super) async fn keys(&self, id: Option<&str>) -> Result<Keys, Denial> {
        let usual = self.usual.get_local((), Deadline::NEVER, || self.clone().latest()).await;
        let keys = usual.map_err(|_| Denial::Unavailable)?.value;
        if id.is_none() || keys.iter().any(|key| key.id.as_deref() == id) {
            return Ok(keys);
        }
        Ok(self
            .clone()
            .latest()
            .await
            .inspect(|newer| self.usual.insert((), newer.clone()))
            .unwrap_or(keys))
    }

    async fn latest(self) -> Result<Keys, Unavailable> {
        let issuer = self.issuer;
        let fetch = || async move {
            let document = issuer.get("").send(Reply::json::<Document>).await;
            Ok(document.inspect_err(|error| log::warn!("{error}")).ok().map(Document::usable_keys))
        };
        let latest = self.latest.get_local((), Deadline::NEVER, fetch).await;
        latest.ok().and_then(|latest| latest.value).ok_or(Unavailable)
    }
}

impl Document {
    fn usable_keys(self) -> Keys {
        let keys = self.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        keys.filter_map(|key| Key::from_jwk(&key)).take(MOST_KEYS).collect()
    }
}
