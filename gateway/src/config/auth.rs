//! The keys of an auth scheme.

use std::path::PathBuf;
use std::time::Duration;

use jsonwebtoken::Algorithm;
use schemars::JsonSchema;
use serde::Deserialize;
use upstream::BaseUrl;

use super::shapes::{HasShortForm, Named, OneOrMany, Short};
use super::values::{Period, SecretHash};

/// A way to identify a client. It has exactly one of these keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AuthSettings {
    pub(crate) api_keys: Option<ApiKeysSettings>,
    pub(crate) jwt: Option<JwtSettings>,
    pub(crate) forward: Option<ForwardAuthSettings>,
}

/// Keys that are stored as hashes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiKeysSettings {
    /// The header that carries the key (`X-Api-Key`).
    pub(crate) header: Option<String>,
    /// Each key's name, and its hash or its hash and scopes. A key with no hash is left out.
    pub(crate) keys: Named<Option<Short<KeySettings>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeySettings {
    /// The output of `gateway --hash-key`.
    pub(crate) hash: Option<SecretHash>,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
}

impl HasShortForm for KeySettings {
    fn from_short_form(text: String) -> Result<Self, String> {
        Ok(Self { hash: Some(text.try_into()?), scopes: Vec::new() })
    }
}

/// Signed bearer tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JwtSettings {
    /// The algorithms to accept, such as `RS256`.
    #[schemars(with = "Vec<String>")]
    pub(crate) algorithms: Vec<Algorithm>,
    pub(crate) issuer: OneOrMany<String>,
    pub(crate) audience: OneOrMany<String>,
    /// The claim that holds the audience (`aud`).
    pub(crate) audience_claim: Option<String>,
    /// A shared secret of at least 32 bytes.
    pub(crate) secret: Option<String>,
    /// A PEM public key.
    pub(crate) public_key_file: Option<PathBuf>,
    /// Where the issuer publishes its keys.
    #[schemars(with = "Option<String>")]
    pub(crate) jwks_url: Option<BaseUrl>,
    /// The authorities for `jwks_url`.
    pub(crate) ca_file: Option<PathBuf>,
    /// The allowance for clocks that differ (30s).
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub(crate) leeway: Option<Duration>,
}

/// Asks another service about each request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForwardAuthSettings {
    /// A 2xx from this URL lets the request pass. A 3xx or 4xx is sent to the client.
    #[schemars(with = "String")]
    pub(crate) url: BaseUrl,
    /// Headers of its response that go to the upstream. The first is the client's identity.
    #[serde(default)]
    pub(crate) copy_headers: Vec<String>,
    /// How long it may take (10s).
    pub(crate) timeout: Option<Period>,
    /// The authorities for `url`.
    pub(crate) ca_file: Option<PathBuf>,
}
