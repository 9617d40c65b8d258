//! Who may use a route: holders of an API key, or of a signed token.

mod api_keys;
mod jwks;
mod jwt;
mod key;
mod signatures;

use std::sync::Arc;

use actix_http::StatusCode;
use actix_http::header::{self, HeaderMap, HeaderValue};
use api_keys::ApiKeys;
pub(crate) use api_keys::{Hash, hash_key_from};
use chassis::{Problem, SettingsError};
use jwt::Jwt;
use serde::Deserialize;

use crate::answer::{self, Answer};
use crate::caller::{Identity, text};
use crate::config::{Source, under};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    api_keys: Option<api_keys::Settings>,
    jwt: Option<jwt::Settings>,
}

pub(crate) enum Scheme {
    ApiKeys(ApiKeys),
    Jwt(Box<Jwt>),
}

pub(crate) enum Denial {
    Missing,
    Invalid(&'static str),
    /// The keys to check it with cannot be had.
    Unavailable,
}

impl Scheme {
    pub(crate) fn build(
        settings: Settings,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        let earlier = match earlier {
            Some(Self::Jwt(jwt)) => Some(&**jwt),
            _ => None,
        };
        match (settings.api_keys, settings.jwt) {
            (Some(keys), None) => {
                ApiKeys::build(keys).map(Self::ApiKeys).map_err(under("api_keys"))
            }
            (None, Some(jwt)) => {
                Ok(Self::Jwt(Box::new(Jwt::build(jwt, source, earlier).map_err(under("jwt"))?)))
            }
            _ => Err(SettingsError::new("api_keys", "give either `api_keys` or `jwt`")),
        }
    }

    /// A scheme whose keys all come from unset variables is an error only where it is used.
    pub(crate) fn usable(self: &Arc<Self>) -> Result<Arc<Self>, String> {
        match &**self {
            Self::ApiKeys(keys) if keys.is_empty() => Err("that scheme has no keys".into()),
            _ => Ok(self.clone()),
        }
    }

    pub(crate) async fn identify(&self, headers: &HeaderMap) -> Result<Identity, Denial> {
        match self {
            Self::ApiKeys(keys) => keys.identify(headers),
            Self::Jwt(jwt) => jwt.identify(bearer_token(headers).ok_or(Denial::Missing)?).await,
        }
    }

    pub(crate) fn refuse(&self, denial: Denial) -> Result<Answer, Problem> {
        let (challenge, detail) = match (self, denial) {
            (_, Denial::Unavailable) => {
                return Err(Problem::unavailable("the keys that check tokens cannot be fetched"));
            }
            (Self::ApiKeys(keys), Denial::Missing) => {
                ("ApiKey", format!("this route needs an API key in {}", keys.field()))
            }
            (Self::ApiKeys(_), Denial::Invalid(why)) => ("ApiKey", why.to_owned()),
            (Self::Jwt(_), Denial::Missing) => {
                ("Bearer", "this route needs one bearer token".to_owned())
            }
            (Self::Jwt(_), Denial::Invalid(why)) => {
                ("Bearer error=\"invalid_token\"", why.to_owned())
            }
        };
        let mut answer = answer::refusal(Problem::new(StatusCode::UNAUTHORIZED, detail));
        answer.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        Ok(answer)
    }
}

/// With two `Authorization` fields there is none: the upstream might read the unchecked one.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, &header::AUTHORIZATION)?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && headers.get_all(header::AUTHORIZATION).len() == 1)
        .then(|| token.trim())
}
