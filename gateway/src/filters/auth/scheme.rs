use std::sync::Arc;

use chassis::SettingsError;
use http::HeaderName;

use super::api_keys::ApiKeys;
use super::forward::ForwardAuth;
use super::jwt::Jwt;
use crate::config::auth::AuthSettings;
use crate::config::under;
use crate::upstream::Environment;

/// One entry under the file's `auth` key.
pub(crate) enum Scheme {
    ApiKeys(ApiKeys),
    Jwt(Box<Jwt>),
    Forward(Box<ForwardAuth>),
}

impl Scheme {
    pub(crate) fn build(
        name: &str,
        settings: AuthSettings,
        environment: &Environment<'_>,
        earlier: Option<&Arc<Self>>,
    ) -> Result<Self, SettingsError> {
        match (settings.api_keys, settings.jwt, settings.forward, earlier.map(Arc::as_ref)) {
            (Some(keys), None, None, _) => {
                ApiKeys::build(keys).map(Self::ApiKeys).map_err(under("api_keys"))
            }
            (None, Some(jwt), None, earlier) => {
                let earlier = if let Some(Self::Jwt(jwt)) = earlier { Some(&**jwt) } else { None };
                Jwt::build(jwt, environment.source, earlier)
                    .map(|jwt| Self::Jwt(jwt.into()))
                    .map_err(under("jwt"))
            }
            (None, None, Some(forward), _) => ForwardAuth::build(name, forward, environment)
                .map(|it| Self::Forward(it.into()))
                .map_err(under("forward")),
            _ => Err(SettingsError::new(
                "api_keys",
                "give exactly one of `api_keys`, `jwt` and `forward`",
            )),
        }
    }

    /// The headers that it sets for the upstream, besides the identity and the scopes.
    pub(crate) fn headers(&self) -> &[HeaderName] {
        match self {
            Self::Forward(forward) => &forward.copied,
            _ => &[],
        }
    }
}
