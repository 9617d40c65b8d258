//! Signed JSON Web Tokens (RFC 7519): which keys, algorithms and claims a scheme accepts.

use std::path::PathBuf;
use std::time::Duration;

use actix_http::header::HeaderValue;
use chassis::SettingsError;
use client::{BaseUrl, Trust};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation};
use serde::Deserialize;

use super::jwks::{Jwks, Keys};
use super::key::Key;
use super::{Denial, signatures};
use crate::caller::Identity;
use crate::config::{Source, at, ensure};
use crate::tls;

const LONGEST_TOKEN: usize = 16 << 10;
const LONGEST_SUBJECT: usize = 512;
const SHORTEST_SECRET: usize = 32;
const DEFAULT_LEEWAY: Duration = Duration::from_secs(30);
const MALFORMED: &str = "the token is malformed, or its algorithm is unknown";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    algorithms: Vec<Algorithm>,
    issuer: String,
    audience: String,
    secret: Option<String>,
    public_key_file: Option<PathBuf>,
    jwks_url: Option<BaseUrl>,
    ca_file: Option<PathBuf>,
    #[serde(default, with = "humantime_serde")]
    leeway: Option<Duration>,
}

pub(crate) struct Jwt {
    jwks_url: Option<BaseUrl>,
    /// One for each algorithm, since a validation may not mix families of keys.
    rules: Vec<Validation>,
    keys: KeySource,
}

enum KeySource {
    Fixed(Keys),
    /// With the text of its `ca_file`.
    Published(Jwks, Option<String>),
}

#[derive(Deserialize)]
struct Claims {
    sub: Option<String>,
    /// jsonwebtoken would also take a list of issuers.
    #[serde(rename = "iss")]
    _issuer: Option<String>,
}

impl Jwt {
    pub(super) fn build(
        settings: Settings,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        signatures::install();
        let read = |file: &PathBuf, key| source.read_beside(file).map_err(at(key));
        let keys = match (&settings.secret, &settings.public_key_file, &settings.jwks_url) {
            (Some(secret), None, None) => {
                ensure(secret.len() >= SHORTEST_SECRET, "secret", "must have at least 32 bytes")?;
                KeySource::Fixed([Key::from_secret(secret).map_err(at("secret"))?].into())
            }
            (None, Some(file), None) => {
                let key = Key::from_pem(&read(file, "public_key_file")?)
                    .ok_or("holds no PEM `PUBLIC KEY` for RSA, P-256, P-384 or Ed25519");
                KeySource::Fixed([key.map_err(at("public_key_file"))?].into())
            }
            (None, None, Some(url)) => {
                let pem =
                    settings.ca_file.as_ref().map(|file| read(file, "ca_file")).transpose()?;
                let trust = pem
                    .as_deref()
                    .map_or(Ok(Trust::default()), tls::trust_only)
                    .map_err(at("ca_file"))?;
                let jwks = match earlier
                    .filter(|earlier| earlier.jwks_url == settings.jwks_url)
                    .map(|earlier| &earlier.keys)
                {
                    Some(KeySource::Published(known, trusted)) if *trusted == pem => known.clone(),
                    _ => Jwks::new(url.clone(), trust)?,
                };
                KeySource::Published(jwks, pem)
            }
            _ => {
                return Err(SettingsError::new(
                    "jwks_url",
                    "give exactly one of `secret`, `public_key_file` and `jwks_url`",
                ));
            }
        };
        let fits = |algorithm: &Algorithm| match &keys {
            KeySource::Fixed(keys) => keys[0].suits(*algorithm),
            KeySource::Published(..) => algorithm.family() != AlgorithmFamily::Hmac,
        };
        ensure(
            !settings.algorithms.is_empty() && settings.algorithms.iter().all(fits),
            "algorithms",
            "must list at least one, and only those that fit the key",
        )?;
        ensure(!settings.issuer.is_empty(), "issuer", "must not be empty")?;
        ensure(!settings.audience.is_empty(), "audience", "must not be empty")?;
        let leeway = settings.leeway.unwrap_or(DEFAULT_LEEWAY);
        ensure(leeway <= Duration::from_hours(1), "leeway", "must be at most 1h")?;
        let rules = settings.algorithms.iter().map(|algorithm| {
            let mut rule = Validation::new(*algorithm);
            rule.set_issuer(&[&settings.issuer]);
            rule.set_audience(&[&settings.audience]);
            rule.set_required_spec_claims(&["exp", "iss", "aud"]);
            Validation { leeway: leeway.as_secs(), validate_nbf: true, ..rule }
        });
        Ok(Self { rules: rules.collect(), jwks_url: settings.jwks_url, keys })
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Identity, Denial> {
        let header = Some(token).filter(|token| token.len() <= LONGEST_TOKEN);
        let header = header.and_then(|token| jsonwebtoken::decode_header(token).ok());
        let header = header.ok_or(Denial::Invalid(MALFORMED))?;
        let rule = self.rules.iter().find(|rule| rule.algorithms == [header.alg]);
        let rule = rule.ok_or(Denial::Invalid("the token's algorithm is not allowed"))?;
        let keys = match &self.keys {
            KeySource::Fixed(keys) => keys.clone(),
            KeySource::Published(jwks, _) => jwks.keys(header.kid.as_deref()).await?,
        };
        let named = |key: &Key| key.id.is_none() || header.kid.is_none() || key.id == header.kid;
        let token = keys
            .iter()
            .filter(|key| named(key) && key.suits(header.alg))
            .map(|key| jsonwebtoken::decode::<Claims>(token, &key.material, rule))
            .map(|verdict| verdict.map_err(jsonwebtoken::errors::Error::into_kind))
            .find(|verdict| !matches!(verdict, Err(ErrorKind::InvalidSignature)))
            .unwrap_or(Err(ErrorKind::InvalidSignature));
        identity(token.map_err(explain)?.claims.sub.unwrap_or_default())
    }
}

fn identity(subject: String) -> Result<Identity, Denial> {
    // A header would lose the spaces around a subject, and make it somebody else's.
    let fits = subject.len() <= LONGEST_SUBJECT && subject.trim() == subject;
    let name = HeaderValue::try_from(subject).ok().filter(|_| fits);
    let name = name.ok_or(Denial::Invalid("the token's subject cannot go into a header"))?;
    Ok(Identity { name, secret_field: None })
}

fn explain(error: ErrorKind) -> Denial {
    let claim = match &error {
        ErrorKind::InvalidSignature => return Denial::Invalid("the token's signature is wrong"),
        ErrorKind::ExpiredSignature => "exp",
        ErrorKind::ImmatureSignature => "nbf",
        ErrorKind::InvalidIssuer => "iss",
        ErrorKind::InvalidAudience => "aud",
        ErrorKind::MissingRequiredClaim(claim) => claim,
        _ => "",
    };
    Denial::Invalid(match claim {
        "exp" => "the token has expired, or has no expiry",
        "nbf" => "the token is not valid yet",
        "iss" => "the token is from another issuer",
        "aud" => "the token is for another audience",
        _ => MALFORMED,
    })
}
