use std::io::Read;
use std::sync::Arc;

use chassis::SettingsError;
use http::{HeaderMap, HeaderName};

use super::Denial;
use crate::config::auth::ApiKeysSettings;
use crate::config::{SecretHash, at, ensure};
use crate::message::Identity;

/// SHA-256 is fast, so a key must be too long to guess from its hash.
const SHORTEST_KEY: usize = 16;

pub(crate) fn hash_key_from(input: impl Read) -> Result<String, SettingsError> {
    let key = std::io::read_to_string(input.take(4096)).map_err(at("--hash-key"))?;
    let usable =
        key.trim().len() >= SHORTEST_KEY && key.trim().bytes().all(|byte| byte.is_ascii_graphic());
    ensure(
        usable,
        "--hash-key",
        "a key needs at least 16 visible ASCII characters; try `openssl rand -hex 24`",
    )?;
    Ok(format!("sha256:{}", SecretHash::of(key.trim().as_bytes()).hex()))
}

pub(crate) struct ApiKeys {
    header: HeaderName,
    keys: Vec<(Arc<Identity>, SecretHash)>,
}

impl ApiKeys {
    pub(super) fn build(settings: ApiKeysSettings) -> Result<Self, SettingsError> {
        let header =
            settings.header.as_deref().unwrap_or("x-api-key").parse().map_err(at("header"))?;
        let mut keys = Vec::new();
        for (name, key) in
            settings.keys.0.into_iter().filter_map(|(name, key)| Some((name, key?.0)))
        {
            let is_word = |scope: &String| {
                !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic())
            };
            ensure(
                key.scopes.iter().all(is_word),
                &format!("keys.{name}.scopes"),
                "each must be one word, such as `orders:read`",
            )?;
            let identity = Identity { name, scopes: key.scopes, ..Identity::default() };
            keys.extend(key.hash.map(|hash| (Arc::new(identity), hash)));
        }
        Ok(Self { header, keys })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn header(&self) -> &HeaderName {
        &self.header
    }

    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Arc<Identity>, Denial> {
        let offered =
            headers.get(&self.header).filter(|key| !key.is_empty()).ok_or(Denial::Missing)?;
        let offered = SecretHash::of(offered.as_bytes());
        // Every key is compared, so the time says nothing about which one matched.
        let matching = self.keys.iter().filter(|(_, hash)| hash.equals(&offered));
        let found = matching.fold(None, |_, (identity, _)| Some(identity));
        found.cloned().ok_or(Denial::Invalid("the API key is not known"))
    }
}
