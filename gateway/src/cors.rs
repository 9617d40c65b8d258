//! Cross-origin requests, as the Fetch standard describes them.

use actix_http::header::{self, HeaderMap, HeaderValue};
use actix_http::{Method, RequestHead};
use chassis::SettingsError;
use serde::Deserialize;

use crate::config::{Period, at, ensure};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    origins: Vec<String>,
    /// The request fields that a page may set; any, unless listed.
    headers: Option<Vec<String>>,
    #[serde(default)]
    expose_headers: Vec<String>,
    #[serde(default)]
    credentials: bool,
    max_age: Option<Period>,
}

pub(crate) struct Cors {
    /// `None` for any origin.
    origins: Option<Vec<String>>,
    headers: Option<HeaderValue>,
    expose: HeaderValue,
    credentials: bool,
    max_age: HeaderValue,
}

/// The method that a preflight asks about, if `request` is one.
pub(crate) fn preflight_method(request: &RequestHead) -> Option<Method> {
    let is_preflight =
        request.method == Method::OPTIONS && request.headers.contains_key(header::ORIGIN);
    Method::from_bytes(
        is_preflight
            .then(|| request.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD))??
            .as_bytes(),
    )
    .ok()
}

impl Cors {
    pub(crate) fn build(settings: &Settings) -> Result<Self, SettingsError> {
        let any = settings.origins.iter().any(|origin| origin == "*");
        ensure(!(any && settings.credentials), "origins", "`*` cannot go with `credentials`")?;
        let as_browsers_send = |origin: &String| {
            let url = origin
                .parse::<client::BaseUrl>()
                .ok()
                .filter(|url| url.url().path() == "/" && !origin.contains('*'));
            url.map(|url| url.url().origin().ascii_serialization())
                .ok_or(format!("`{origin}` is not an origin such as https://shop.example"))
        };
        let origins =
            (!any).then(|| settings.origins.iter().map(as_browsers_send).collect::<Result<_, _>>());
        let list = |names: &Vec<String>| HeaderValue::try_from(names.join(", "));
        Ok(Self {
            origins: origins.transpose().map_err(at("origins"))?,
            headers: settings.headers.as_ref().map(list).transpose().map_err(at("headers"))?,
            expose: list(&settings.expose_headers).map_err(at("expose_headers"))?,
            credentials: settings.credentials,
            max_age: Period::or_seconds(settings.max_age, 600).as_secs().into(),
        })
    }

    /// Replaces whatever the upstream said about CORS. A foreign origin gets no permission.
    pub(crate) fn describe(&self, request: &RequestHead, preflight: bool, answer: &mut HeaderMap) {
        answer.retain(|name, _| !name.as_str().starts_with("access-control-"));
        let allowed = match &self.origins {
            None => Some(HeaderValue::from_static("*")),
            Some(origins) => {
                answer.append(header::VARY, HeaderValue::from_static("Origin"));
                request
                    .headers
                    .get(header::ORIGIN)
                    .filter(|origin| origins.iter().any(|listed| *origin == listed))
                    .cloned()
            }
        };
        let Some(allowed) = allowed else { return };
        let asked = |name| request.headers.get(name).filter(|_| preflight).cloned();
        let fields = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, Some(allowed)),
            (
                header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
                self.credentials.then(|| HeaderValue::from_static("true")),
            ),
            (
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                (!preflight && !self.expose.is_empty()).then(|| self.expose.clone()),
            ),
            (header::ACCESS_CONTROL_ALLOW_METHODS, asked(header::ACCESS_CONTROL_REQUEST_METHOD)),
            (
                header::ACCESS_CONTROL_ALLOW_HEADERS,
                asked(header::ACCESS_CONTROL_REQUEST_HEADERS)
                    .map(|asked| self.headers.clone().unwrap_or(asked)),
            ),
            (header::ACCESS_CONTROL_MAX_AGE, preflight.then(|| self.max_age.clone())),
        ];
        for (name, value) in fields {
            value.into_iter().for_each(|value| answer.append(name.clone(), value));
        }
    }
}
