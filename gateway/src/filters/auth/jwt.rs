//! Signed JSON Web Tokens (RFC 7519): which keys, algorithms and claims a scheme accepts.

use std::time::Duration;

use chassis::SettingsError;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation};
use serde_json::{Map, Value};
use upstream::BaseUrl;

use super::jwks::{Jwks, Keys};
use super::key::Key;
use super::{Denial, signatures};
use crate::config::auth::JwtSettings;
use crate::config::{Source, at, ensure, pem};
use crate::message::Identity;

const LONGEST_TOKEN: usize = 16 << 10;
const LONGEST_SUBJECT: usize = 512;
const SHORTEST_SECRET: usize = 32;
const DEFAULT_LEEWAY: Duration = Duration::from_secs(30);
const MALFORMED: &str = "the token is malformed, or its algorithm is unknown";

pub(crate) struct Jwt {
    jwks_url: Option<BaseUrl>,
    /// One for each algorithm, since a validation may not mix families of keys.
    rules: Vec<Validation>,
    keys: KeySource,
    /// A claim other than `aud` that holds the audience, and the values that it may have.
    other_audience: Option<(String, Vec<String>)>,
}

enum KeySource {
    Fixed(Keys),
    /// With the text of its `ca_file`.
    Published(Jwks, Option<String>),
}

impl Jwt {
    pub(super) fn build(
        settings: JwtSettings,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        signatures::install();
        let public_key =
            source.read_named("public_key_file", settings.public_key_file.as_deref())?;
        let keys = match (&settings.secret, &public_key, &settings.jwks_url) {
            (Some(secret), None, None) => {
                ensure(secret.len() >= SHORTEST_SECRET, "secret", "must have at least 32 bytes")?;
                KeySource::Fixed([Key::from_secret(secret).map_err(at("secret"))?].into())
            }
            (None, Some(public_key), None) => {
                let key = Key::from_pem(public_key)
                    .ok_or("holds no PEM `PUBLIC KEY` for RSA, P-256, P-384 or Ed25519");
                KeySource::Fixed([key.map_err(at("public_key_file"))?].into())
            }
            (None, None, Some(url)) => {
                let pem = source.read_named("ca_file", settings.ca_file.as_deref())?;
                let trust = pem::trust(pem.as_deref())?;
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
        let (issuers, audiences) = (settings.issuer.0, settings.audience.0);
        ensure(!issuers.iter().any(String::is_empty), "issuer", "must not be empty")?;
        ensure(!audiences.iter().any(String::is_empty), "audience", "must not be empty")?;
        let audience_claim = settings.audience_claim.filter(|claim| claim != "aud");
        let leeway = settings.leeway.unwrap_or(DEFAULT_LEEWAY);
        ensure(leeway <= Duration::from_hours(1), "leeway", "must be at most 1h")?;
        let rules = settings.algorithms.iter().map(|algorithm| {
            let mut rule = Validation::new(*algorithm);
            let validate_aud = audience_claim.is_none();
            rule.set_issuer(&issuers);
            rule.set_audience(&audiences);
            rule.set_required_spec_claims(if validate_aud {
                &["exp", "iss", "aud"]
            } else {
                &["exp", "iss"]
            });
            Validation { leeway: leeway.as_secs(), validate_nbf: true, validate_aud, ..rule }
        });
        let rules = rules.collect();
        let other_audience = audience_claim.map(|claim| (claim, audiences));
        Ok(Self { rules, jwks_url: settings.jwks_url, keys, other_audience })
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
            .map(|key| jsonwebtoken::decode::<Map<String, Value>>(token, &key.material, rule))
            .map(|verdict| verdict.map_err(jsonwebtoken::errors::Error::into_kind))
            .find(|verdict| !matches!(verdict, Err(ErrorKind::InvalidSignature)))
            .unwrap_or(Err(ErrorKind::InvalidSignature));
        let identity = identity(token.map_err(explain)?.claims)?;
        let is_ours = |(claim, wanted): &(String, Vec<String>)| {
            identity.claim_values(claim).iter().any(|value| wanted.contains(value))
        };
        if self.other_audience.as_ref().is_none_or(is_ours) {
            Ok(identity)
        } else {
            Err(explain(ErrorKind::InvalidAudience))
        }
    }
}

fn identity(claims: Map<String, Value>) -> Result<Identity, Denial> {
    // jsonwebtoken would also take a list of issuers.
    let name = match (claims.get("sub"), claims.get("iss")) {
        (Some(Value::String(subject)), Some(Value::String(_))) => subject.clone(),
        (None | Some(Value::Null), Some(Value::String(_))) => String::new(),
        _ => return Err(Denial::Invalid(MALFORMED)),
    };
    // A header would lose the spaces around a subject, and make it somebody else's.
    if name.len() > LONGEST_SUBJECT || name.trim() != name {
        return Err(Denial::Invalid("the token's subject cannot go into a header"));
    }
    // Issuers give scopes as one string of words or as a list, in `scope` or in `scp`.
    let scopes = match claims.get("scope").or(claims.get("scp")) {
        Some(Value::String(words)) => words.split_whitespace().collect(),
        // An entry with a space would reach the upstream as two scopes.
        Some(Value::Array(list)) => list
            .iter()
            .filter_map(Value::as_str)
            .filter(|it| !it.contains(char::is_whitespace))
            .collect(),
        _ => Vec::new(),
    };
    Ok(Identity { name, scopes: scopes.into_iter().map(str::to_owned).collect(), claims })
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
