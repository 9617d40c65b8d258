//! Signed JSON Web Tokens (RFC 7519), checked as RFC 8725 advises.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use actix_http::header::HeaderValue;
use chassis::SettingsError;
use client::{BaseUrl, Trust};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Denial;
use super::jwks::{Jwks, Keys};
use super::key::{Algorithm, Family, Key, unbase64};
use crate::caller::Identity;
use crate::config::{Source, at, ensure};
use crate::tls;

const LONGEST_TOKEN: usize = 16 << 10;
const LONGEST_SUBJECT: usize = 512;
const SHORTEST_SECRET: usize = 32;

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
    settings: Settings,
    keys: KeySource,
}

enum KeySource {
    Fixed(Keys),
    /// With the text of its `ca_file`.
    Published(Jwks, Option<String>),
}

#[derive(Deserialize)]
struct Header {
    alg: Algorithm,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claims {
    iss: Option<String>,
    sub: Option<String>,
    #[serde(default)]
    aud: serde_json::Value,
    exp: Option<f64>,
    nbf: Option<f64>,
}

impl Jwt {
    pub(super) fn build(
        settings: Settings,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        let read = |file: &PathBuf, key| source.read_beside(file).map_err(at(key));
        let keys = match (&settings.secret, &settings.public_key_file, &settings.jwks_url) {
            (Some(secret), None, None) => {
                ensure(secret.len() >= SHORTEST_SECRET, "secret", "must have at least 32 bytes")?;
                KeySource::Fixed([Key::new(Family::Secret, secret.as_bytes().to_vec())].into())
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
                    .filter(|earlier| earlier.settings.jwks_url == settings.jwks_url)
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
            KeySource::Fixed(keys) => keys[0].family == algorithm.family(),
            KeySource::Published(..) => algorithm.family() != Family::Secret,
        };
        ensure(
            !settings.algorithms.is_empty() && settings.algorithms.iter().all(fits),
            "algorithms",
            "must list at least one, and only those that fit the key",
        )?;
        ensure(!settings.issuer.is_empty(), "issuer", "must not be empty")?;
        ensure(!settings.audience.is_empty(), "audience", "must not be empty")?;
        Ok(Self { settings, keys })
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Identity, Denial> {
        const MALFORMED: Denial =
            Denial::Invalid("the token is malformed, or its algorithm is unknown");
        let (signed, signature) =
            token.rsplit_once('.').filter(|_| token.len() <= LONGEST_TOKEN).ok_or(MALFORMED)?;
        let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        let header =
            decode::<Header>(header).filter(|header| header.crit.is_none()).ok_or(MALFORMED)?;
        require(
            self.settings.algorithms.contains(&header.alg),
            "the token's algorithm is not allowed",
        )?;
        let signature = unbase64(signature).ok_or(MALFORMED)?;
        let keys = match &self.keys {
            KeySource::Fixed(keys) => keys.clone(),
            KeySource::Published(jwks, _) => jwks.keys(header.kid.as_deref()).await?,
        };
        let mut candidates = keys
            .iter()
            .filter(|key| key.id.is_none() || header.kid.is_none() || key.id == header.kid);
        require(
            candidates.any(|key| key.verifies(header.alg, signed.as_bytes(), &signature)),
            "the token's signature is wrong",
        )?;
        self.accept(decode(claims).ok_or(MALFORMED)?, SystemTime::now())
    }

    fn accept(&self, claims: Claims, now: SystemTime) -> Result<Identity, Denial> {
        let Settings { issuer, audience, leeway, .. } = &self.settings;
        let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let leeway = leeway.map_or(30.0, |leeway| leeway.as_secs_f64());
        require(
            claims.exp.is_some_and(|end| now < end + leeway),
            "the token has expired, or has no expiry",
        )?;
        require(
            claims.nbf.is_none_or(|start| start <= now + leeway),
            "the token is not valid yet",
        )?;
        require(claims.iss.as_ref() == Some(issuer), "the token is from another issuer")?;
        let audiences =
            claims.aud.as_array().map_or(std::slice::from_ref(&claims.aud), Vec::as_slice);
        require(
            audiences.iter().any(|named| named == audience),
            "the token is for another audience",
        )?;
        // A header would lose the spaces around a subject, and make it somebody else's.
        let subject = Some(claims.sub.unwrap_or_default())
            .filter(|subject| subject.len() <= LONGEST_SUBJECT && subject.trim() == subject);
        let name = subject.and_then(|subject| HeaderValue::try_from(subject).ok());
        Ok(Identity {
            name: name.ok_or(Denial::Invalid("the token's subject cannot go into a header"))?,
            secret_field: None,
        })
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    // serde would also fill a struct from an array, by position.
    serde_json::from_slice(
        &unbase64(part).filter(|json| json.trim_ascii_start().starts_with(b"{"))?,
    )
    .ok()
}

fn require(holds: bool, or_else: &'static str) -> Result<(), Denial> {
    if holds { Ok(()) } else { Err(Denial::Invalid(or_else)) }
}
