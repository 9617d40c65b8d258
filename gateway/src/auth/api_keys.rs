use std::io::Read;

use actix_http::header::{HeaderMap, HeaderName, HeaderValue};
use chassis::SettingsError;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::Denial;
use crate::caller::Identity;
use crate::config::{Named, at, ensure};

/// SHA-256 is fast, so a key must be too long to guess from its hash.
const SHORTEST_KEY: usize = 16;

/// The SHA-256 of a secret, written `sha256:HEX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Hash([u8; 32]);

impl Hash {
    pub(crate) fn of(secret: &[u8]) -> Self {
        Self(digest(&SHA256, secret).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    /// In constant time.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl TryFrom<String> for Hash {
    type Error = &'static str;

    /// The error does not quote the text, which may be the key itself.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes =
            text.strip_prefix("sha256:").and_then(|digits| hex::FromHex::from_hex(digits).ok());
        bytes.map(Self).ok_or("expected sha256:HEX, as `gateway --hash-key` prints it")
    }
}

pub(crate) fn hash_key_from(input: impl Read) -> Result<String, SettingsError> {
    let key = std::io::read_to_string(input.take(4096)).map_err(at("--hash-key"))?;
    let usable =
        key.trim().len() >= SHORTEST_KEY && key.trim().bytes().all(|byte| byte.is_ascii_graphic());
    ensure(
        usable,
        "--hash-key",
        "a key needs at least 16 visible ASCII characters; try `openssl rand -hex 24`",
    )?;
    Ok(format!("sha256:{}", hex::encode(Hash::of(key.trim().as_bytes()).0)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    header: Option<String>,
    /// A key with no hash, as from an unset variable, is left out.
    keys: Named<Option<Hash>>,
}

pub(crate) struct ApiKeys {
    field: HeaderName,
    keys: Vec<(HeaderValue, Hash)>,
}

impl ApiKeys {
    pub(super) fn build(settings: Settings) -> Result<Self, SettingsError> {
        let field =
            settings.header.as_deref().unwrap_or("x-api-key").parse().map_err(at("header"))?;
        let keys = settings
            .keys
            .0
            .into_iter()
            .filter_map(|(name, hash)| Some((name.try_into().ok()?, hash?)));
        Ok(Self { field, keys: keys.collect() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn field(&self) -> &HeaderName {
        &self.field
    }

    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Identity, Denial> {
        let offered = Hash::of(
            headers
                .get(&self.field)
                .filter(|key| !key.is_empty())
                .ok_or(Denial::Missing)?
                .as_bytes(),
        );
        // Every key is compared, so the time says nothing about which one matched.
        let name =
            self.keys.iter().fold(
                None,
                |found, (name, hash)| if hash.equals(&offered) { Some(name) } else { found },
            );
        let name = name.ok_or(Denial::Invalid("the API key is not known"))?;
        Ok(Identity { name: name.clone(), secret_field: Some(self.field.clone()) })
    }
}
