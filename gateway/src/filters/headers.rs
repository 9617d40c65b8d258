//! `request_headers` and `response_headers`: headers that a route sets or removes.

use std::borrow::Cow;

use chassis::SettingsError;
use http::{HeaderName, HeaderValue};

use super::filter::{Filter, Step};
use crate::config::at;
use crate::config::route::HeaderSettings;
use crate::message::headers::{is_hop_by_hop, text};
use crate::message::{Pattern, RequestContext, Response};

enum Piece {
    Text(String),
    ClientIp,
    CertificateSubject,
    CertificateSha256,
    RequestId,
    Host,
    Scheme,
    Path,
    Identity,
    Claim(String),
    Header(HeaderName),
    Segment(usize),
}

impl Piece {
    fn named(name: &str, pattern: &Pattern, has_auth: bool) -> Result<Self, String> {
        let piece = match (name, name.split_once('.')) {
            ("client.ip", _) => Self::ClientIp,
            ("client.certificate.subject", _) => Self::CertificateSubject,
            ("client.certificate.sha256", _) => Self::CertificateSha256,
            ("request.id", _) => Self::RequestId,
            ("request.host", _) => Self::Host,
            ("request.scheme", _) => Self::Scheme,
            ("request.path", _) => Self::Path,
            ("auth.name", _) => Self::Identity,
            (_, Some(("claim", claim))) => Self::Claim(claim.into()),
            (_, Some(("header", header))) => Self::Header(
                header.parse().map_err(|_| format!("`{header}` is not a header's name"))?,
            ),
            (_, None) => Self::Segment(pattern.parameter(name)?),
            _ => {
                return Err(format!(
                    "`{{{name}}}` is not a placeholder; they are client.ip, client.certificate.subject, client.certificate.sha256, \
                 request.id, request.host, request.scheme, request.path, auth.name, claim.NAME and header.NAME"
                ));
            }
        };
        let needs_auth = matches!(piece, Self::Identity | Self::Claim(_));
        if needs_auth && !has_auth {
            Err(format!("`{{{name}}}` needs `auth` on the route"))
        } else {
            Ok(piece)
        }
    }

    fn proves_identity(&self) -> bool {
        matches!(
            self,
            Self::Identity | Self::Claim(_) | Self::CertificateSubject | Self::CertificateSha256
        )
    }

    fn value<'a>(&'a self, request: &'a RequestContext) -> Option<Cow<'a, str>> {
        let certificate = request.connection.certificate.as_ref();
        Some(match self {
            Self::Text(text) => text.into(),
            Self::ClientIp => request.client.to_string().into(),
            Self::CertificateSubject => certificate?.subject.as_str().into(),
            Self::CertificateSha256 => certificate?.sha256.as_str().into(),
            Self::RequestId => request.request_id.to_str().ok()?.into(),
            Self::Host => request.origin().1?.to_str().ok()?.into(),
            Self::Scheme => request.origin().0.to_str().ok()?.into(),
            Self::Path => request.path().into(),
            Self::Identity => request.identity.as_ref()?.name.as_str().into(),
            Self::Claim(name) => {
                let values = request.identity.as_ref()?.claim_values(name);
                Some(values).filter(|values| !values.is_empty())?.join(",").into()
            }
            Self::Header(name) => text(&request.head.headers, name)?.into(),
            Self::Segment(position) => Pattern::segment_at(request.path(), *position).into(),
        })
    }
}

enum Value {
    Removed,
    Fixed(HeaderValue),
    Filled(Vec<Piece>),
}

impl Value {
    /// Braces around anything but a plain name are text, so a JSON value needs no escaping.
    fn parse(template: &str, pattern: &Pattern, has_auth: bool) -> Result<Self, String> {
        let fixed = HeaderValue::from_bytes(template.as_bytes())
            .map_err(|_| "cannot hold a line break or another control character")?;
        let (mut pieces, mut parts) = (Vec::new(), template.split('{'));
        pieces.push(Piece::Text(parts.next().unwrap_or_default().into()));
        for part in parts {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-:/".contains(c))
            };
            match part.split_once('}').filter(|(name, _)| is_name(name)) {
                Some((name, rest)) => pieces
                    .extend([Piece::named(name, pattern, has_auth)?, Piece::Text(rest.into())]),
                None => pieces.push(Piece::Text(format!("{{{part}"))),
            }
        }
        Ok(if pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
            Self::Fixed(fixed)
        } else {
            Self::Filled(pieces)
        })
    }

    /// A header whose placeholder has no value, or one that is unfit for a header, is removed.
    fn fill(&self, request: &RequestContext) -> Option<HeaderValue> {
        match self {
            Self::Removed => None,
            Self::Fixed(value) => Some(value.clone()),
            Self::Filled(pieces) => {
                let text: Option<String> =
                    pieces.iter().map(|piece| piece.value(request)).collect();
                HeaderValue::from_bytes(text?.as_bytes()).ok()
            }
        }
    }
}

struct Edits(Vec<(HeaderName, Value)>);

impl Edits {
    fn build(
        settings: &HeaderSettings,
        pattern: &Pattern,
        has_auth: bool,
    ) -> Result<Self, SettingsError> {
        let name = |text: &str| match text.parse::<HeaderName>() {
            Ok(name) if is_hop_by_hop(name.as_str()) || name == http::header::CONTENT_LENGTH => {
                Err(format!("`{text}` belongs to the connection, and the gateway writes it itself"))
            }
            name => name.map_err(|_| format!("`{text}` is not a header's name")),
        };
        let removed = settings
            .remove
            .iter()
            .map(|text| Ok((name(text).map_err(at("remove"))?, Value::Removed)));
        let set = settings.set.0.iter().map(|(text, value)| {
            let edit =
                name(text).and_then(|name| Ok((name, Value::parse(value, pattern, has_auth)?)));
            edit.map_err(at(format!("set.{text}")))
        });
        removed.chain(set).collect::<Result<_, _>>().map(Self)
    }

    fn describe(&self) -> String {
        let verb = |value: &Value| if matches!(value, Value::Removed) { "remove" } else { "set" };
        self.0
            .iter()
            .map(|(name, value)| format!("{} {name}", verb(value)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub(super) struct RequestHeaders(Edits);

impl RequestHeaders {
    pub(super) fn build(
        settings: &HeaderSettings,
        pattern: &Pattern,
        has_auth: bool,
        protected: &mut Vec<HeaderName>,
    ) -> Result<Self, SettingsError> {
        let mut edits = Edits::build(settings, pattern, has_auth)?;
        for (name, value) in &edits.0 {
            if matches!(value, Value::Filled(pieces) if pieces.iter().any(Piece::proves_identity)) {
                protected.push(name.clone());
            }
        }
        // Servers in the CGI tradition read `_` as `-`, so the client's twin must go too.
        let twins = edits.0.iter().filter_map(|(name, _)| {
            name.as_str().replace('-', "_").parse().ok().filter(|twin| twin != name)
        });
        let twins: Vec<_> = twins.map(|twin: HeaderName| (twin, Value::Removed)).collect();
        edits.0.splice(..0, twins);
        Ok(Self(edits))
    }
}

impl Filter for RequestHeaders {
    fn describe(&self) -> String {
        format!("request_headers: {}", self.0.describe())
    }

    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        for (name, value) in &self.0.0 {
            let value = value.fill(request);
            request.overrides.push((name.clone(), value));
        }
        Step::NEXT
    }
}

pub(super) struct ResponseHeaders(Edits);

impl ResponseHeaders {
    pub(super) fn build(
        settings: &HeaderSettings,
        pattern: &Pattern,
        has_auth: bool,
    ) -> Result<Self, SettingsError> {
        Edits::build(settings, pattern, has_auth).map(Self)
    }
}

impl Filter for ResponseHeaders {
    fn describe(&self) -> String {
        format!("response_headers: {}", self.0.describe())
    }

    fn on_response(&self, request: &RequestContext, response: &mut Response) {
        let headers = response.headers_mut();
        for (name, value) in &self.0.0 {
            match value.fill(request) {
                // Each cookie has a line of its own, and the application's must stay.
                Some(value) if name == http::header::SET_COOKIE => {
                    headers.append(name, value);
                }
                Some(value) => drop(headers.insert(name, value)),
                None => drop(headers.remove(name)),
            }
        }
    }
}
