//! `cors`: cross-origin requests, as the Fetch standard describes them.

use chassis::SettingsError;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};

use super::filter::{Filter, Step};
use crate::config::route::CorsSettings;
use crate::config::{Period, at, ensure};
use crate::message::headers::remove_where;
use crate::message::{RequestContext, Response, response};

pub(crate) struct Cors {
    /// `None` for any origin.
    origins: Option<Vec<String>>,
    headers: Option<HeaderValue>,
    expose: HeaderValue,
    credentials: bool,
    max_age: HeaderValue,
}

/// The method that a preflight asks about, if `request` is one.
pub(crate) fn preflight_method(request: &Parts) -> Option<Method> {
    let is_preflight =
        request.method == Method::OPTIONS && request.headers.contains_key(header::ORIGIN);
    let method =
        is_preflight.then(|| request.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD))??;
    Method::from_bytes(method.as_bytes()).ok()
}

/// An origin as browsers send it. Apps and extensions have schemes of their own, such as `capacitor`.
fn normalized(origin: &str) -> Option<String> {
    let url = url::Url::parse(origin).ok()?;
    let is_bare =
        matches!(url.path(), "" | "/") && url.query().is_none() && url.username().is_empty();
    let origin = &url[..url::Position::AfterPort];
    (is_bare && url.has_host() && !origin.contains('*')).then(|| origin.to_owned())
}

impl Cors {
    pub(crate) fn build(settings: &CorsSettings) -> Result<Self, SettingsError> {
        let any = settings.origins.iter().any(|origin| origin == "*");
        ensure(!(any && settings.credentials), "origins", "`*` cannot go with `credentials`")?;
        let origin = |text: &String| {
            normalized(text)
                .ok_or(format!("`{text}` is not an origin such as https://shop.example"))
        };
        let origins = (!any).then(|| settings.origins.iter().map(origin).collect::<Result<_, _>>());
        let list = |names: &Vec<String>| HeaderValue::try_from(names.join(", "));
        Ok(Self {
            origins: origins.transpose().map_err(at("origins"))?,
            headers: settings.headers.as_ref().map(list).transpose().map_err(at("headers"))?,
            expose: list(&settings.expose_headers).map_err(at("expose_headers"))?,
            credentials: settings.credentials,
            max_age: Period::or_seconds(settings.max_age, 600).as_secs().into(),
        })
    }
}

impl Filter for Cors {
    fn describe(&self) -> String {
        format!(
            "cors: {}",
            self.origins.as_ref().map_or("any origin".into(), |origins| origins.join(", "))
        )
    }

    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        Step::Now(Ok(
            preflight_method(&request.head).map(|_| response::empty(StatusCode::NO_CONTENT))
        ))
    }

    /// Replaces whatever the upstream said about CORS. A foreign origin gets no permission.
    fn on_response(&self, request: &RequestContext, response: &mut Response) {
        let (sent, headers) = (&request.head.headers, response.headers_mut());
        remove_where(headers, |name| name.as_str().starts_with("access-control-"));
        let allowed = match &self.origins {
            None => Some(HeaderValue::from_static("*")),
            Some(origins) => {
                headers.append(header::VARY, HeaderValue::from_static("Origin"));
                sent.get(header::ORIGIN)
                    .filter(|origin| origins.iter().any(|listed| *origin == listed))
                    .cloned()
            }
        };
        let Some(allowed) = allowed else { return };
        let is_preflight = preflight_method(&request.head).is_some();
        let asked = |name| is_preflight.then(|| sent.get(name).cloned()).flatten();
        let allowed_headers = asked(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|asked| self.headers.clone().unwrap_or(asked));
        let added = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, Some(allowed)),
            (
                header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
                self.credentials.then(|| HeaderValue::from_static("true")),
            ),
            (
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                (!is_preflight && !self.expose.is_empty()).then(|| self.expose.clone()),
            ),
            (header::ACCESS_CONTROL_ALLOW_METHODS, asked(header::ACCESS_CONTROL_REQUEST_METHOD)),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, allowed_headers),
            (header::ACCESS_CONTROL_MAX_AGE, is_preflight.then(|| self.max_age.clone())),
        ];
        headers.extend(added.into_iter().filter_map(|(name, value)| Some((name, value?))));
    }
}
