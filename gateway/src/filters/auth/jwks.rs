//! An issuer's published keys, fetched when first needed and followed as they rotate.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use chassis::SettingsError;
use resilience::{Cache, CacheError, Caching, Deadline};
use serde::Deserialize;
use upstream::{BaseUrl, Fault, Trust, with_causes};

use super::Denial;
use super::key::Key;
use crate::config::out_of_range;
use crate::upstream::fetch;

const FRESH_FOR: Duration = Duration::from_secs(300);
/// How long the last keys serve while the issuer is down.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
/// Tokens with made-up key ids cause at most one fetch in this time.
const SOONEST_REFETCH: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(3);
const MOST_KEYS: usize = 64;

pub(super) type Keys = Arc<[Key]>;

/// Why there are no keys.
type Unavailable = String;

#[derive(Clone)]
pub(super) struct Jwks {
    issuer: Arc<(BaseUrl, Trust)>,
    usual: Cache<(), Keys, Unavailable>,
    /// It remembers a failure too.
    latest: Cache<(), Result<Keys, Unavailable>, Infallible>,
}

#[derive(Deserialize)]
struct Document {
    keys: Vec<serde_json::Value>,
}

impl Jwks {
    pub(super) fn new(url: BaseUrl, trust: Trust) -> Result<Self, SettingsError> {
        let usual = Caching::ttl(FRESH_FOR)
            .capacity(8)
            .stale_while_revalidate(FRESH_FOR)
            .stale_on_error(KEPT_FOR);
        Ok(Self {
            issuer: Arc::new((url, trust)),
            usual: usual.build().map_err(out_of_range)?,
            latest: Caching::ttl(SOONEST_REFETCH).capacity(8).build().map_err(out_of_range)?,
        })
    }

    /// The issuer's keys, fetched afresh if none of them is `id`.
    pub(super) async fn keys(&self, id: Option<&str>) -> Result<Keys, Denial> {
        let usual = self.usual.get_local((), Deadline::NEVER, || self.clone().latest()).await;
        let cause = |error: CacheError<Unavailable>| Denial::Unavailable(error.to_string());
        let keys = usual.map_err(cause)?.value;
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
            let (url, trust) = &*issuer;
            let body = match fetch::get(url, trust, TIMEOUT).await {
                Err(Fault::Disconnected(_) | Fault::Unusable(_)) => {
                    fetch::get(url, trust, TIMEOUT).await
                }
                first => first,
            };
            let document =
                body.and_then(|body| serde_json::from_slice(&body).map_err(Fault::unusable));
            let keys = document.map_err(|fault| format!("the key issuer {}", with_causes(&fault)));
            Ok(keys.map(Document::usable_keys).inspect_err(|cause| log::warn!("{cause}")))
        };
        let latest = self.latest.get_local((), Deadline::NEVER, fetch).await;
        latest.map_err(|error| error.to_string())?.value
    }
}

impl Document {
    fn usable_keys(self) -> Keys {
        let keys = self.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        keys.filter_map(|key| Key::from_jwk(&key)).take(MOST_KEYS).collect()
    }
}
