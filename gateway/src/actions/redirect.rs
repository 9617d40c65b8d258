//! Sends the client to another URL.

use chassis::{Problem, SettingsError};
use http::StatusCode;

use crate::config::route::RedirectSettings;
use crate::config::{at, ensure};
use crate::message::{Error, Pattern, RequestContext, Response, Template, Value, path, response};

pub(super) struct Redirect {
    /// The scheme and the host, or nothing for a path on this site.
    origin: String,
    target: Template<usize>,
    fragment: String,
    pattern: Pattern,
    status: StatusCode,
}

impl Redirect {
    pub(super) fn build(
        settings: &RedirectSettings,
        pattern: &Pattern,
    ) -> Result<Self, SettingsError> {
        let status = settings.status.unwrap_or(308);
        ensure(
            matches!(status, 301..=303 | 307 | 308),
            "status",
            "must be 301, 302, 303, 307 or 308",
        )?;
        let (to, fragment) =
            settings.to.split_at(settings.to.find('#').unwrap_or(settings.to.len()));
        let after_scheme = ["http://", "https://"]
            .iter()
            .find(|scheme| to.starts_with(**scheme))
            .map(|scheme| scheme.len());
        let path_start = after_scheme.map_or(0, |start| {
            to[start..].find(['/', '?']).map_or(to.len(), |slash| start + slash)
        });
        let (origin, target) = to.split_at(path_start);
        ensure(
            origin.is_empty() || origin.parse::<upstream::BaseUrl>().is_ok(),
            "to",
            "must be a path or an http(s) URL",
        )?;
        let slash = if origin.is_empty() || target.starts_with('/') { "" } else { "/" };
        let target = [slash, target.strip_suffix('*').unwrap_or(target)].concat();
        Ok(Self {
            origin: origin.into(),
            target: Template::parse(&target, |name| pattern.parameter(name)).map_err(at("to"))?,
            fragment: fragment.into(),
            pattern: pattern.clone(),
            status: status.try_into().map_err(at("status"))?,
        })
    }

    fn location(&self, request: &RequestContext) -> Option<String> {
        let path = request.path();
        let filled = self
            .target
            .fill(|position| Some(Value::Segment(Pattern::segment_at(path, *position))))
            .ok()?;
        let target = path::extended(&filled, self.pattern.rest_of(path), request.head.uri.query());
        // Browsers read `//host` and `/\host` as another site, which a client must not be able to name.
        Some(format!("{}/{}{}", self.origin, target.trim_start_matches(['/', '\\']), self.fragment))
    }

    pub(super) fn serve(&self, request: &RequestContext) -> Result<Response, Error> {
        let location = self
            .location(request)
            .and_then(|location| http::HeaderValue::from_bytes(location.as_bytes()).ok());
        Ok(response::redirect(
            self.status,
            location.ok_or_else(|| Problem::malformed("the path cannot go into a redirect"))?,
        ))
    }

    pub(super) fn describe(&self, request: &RequestContext) -> String {
        format!(
            "redirect: {} to {}",
            self.status.as_u16(),
            self.location(request).unwrap_or_default()
        )
    }
}
