//! Forward auth: another service, such as a single sign-on portal, decides on each request.

use std::sync::Arc;
use std::time::Duration;

use chassis::{Problem, SettingsError};
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::config::auth::ForwardAuthSettings;
use crate::config::upstream::{Server, UpstreamSettings};
use crate::config::{Period, at};
use crate::message::headers::{SCOPES, remove_where, text};
use crate::message::{Error, Identity, RequestContext, Response};
use crate::upstream::{Environment, Outgoing, Scope, Upstream};

pub(crate) struct ForwardAuth {
    upstream: Arc<Upstream>,
    target: String,
    scope: Scope,
    pub(super) copied: Vec<HeaderName>,
}

impl ForwardAuth {
    pub(super) fn build(
        name: &str,
        settings: ForwardAuthSettings,
        environment: &Environment<'_>,
    ) -> Result<Self, SettingsError> {
        let root = settings.url.url().origin().ascii_serialization().parse().map_err(at("url"))?;
        let upstream = UpstreamSettings {
            servers: vec![Server(root)],
            timeout: settings.timeout.or(Some(Period(Duration::from_secs(10)))),
            ca_file: settings.ca_file,
            ..UpstreamSettings::default()
        };
        let copied =
            settings.copy_headers.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        Ok(Self {
            upstream: Upstream::build(
                &format!("the auth service {name}"),
                upstream,
                environment,
                None,
            )?,
            target: settings.url.target("", ""),
            scope: Scope::new("GET", name),
            copied: copied.map_err(at("copy_headers"))?,
        })
    }

    /// Gives the client's identity, or the service's refusal. A service that fails lets nobody in.
    pub(super) async fn identify(
        &self,
        request: &mut RequestContext,
    ) -> Result<Result<Identity, Response>, Error> {
        let unavailable = |cause| {
            Error::from(Problem::unavailable("the auth service gave no decision")).caused_by(cause)
        };
        let edit_headers = |headers: &mut HeaderMap| describe_request(request, headers);
        let outgoing = Outgoing {
            edit_headers: &edit_headers,
            ..Outgoing::get(request, Some(&self.target), &self.scope)
        };
        let response = self
            .upstream
            .send(&outgoing)
            .await
            .map_err(|error| unavailable(error.cause()))?
            .response;
        drop(outgoing);
        if response.status().is_server_error() {
            return Err(unavailable(format!(
                "{} answered {}",
                self.upstream.name(),
                response.status()
            )));
        }
        if !response.status().is_success() {
            return Ok(Err(response));
        }
        let headers = response.headers();
        for name in &self.copied {
            let lines: Vec<_> = headers.get_all(name).iter().map(HeaderValue::as_bytes).collect();
            let value = (!lines.is_empty())
                .then(|| HeaderValue::from_bytes(&lines.join(&b", "[..])).ok())
                .flatten();
            request.overrides.push((name.clone(), value));
        }
        request.for_response.extend(
            headers
                .get_all(header::SET_COOKIE)
                .iter()
                .map(|cookie| (header::SET_COOKIE, cookie.clone())),
        );
        let name = self.copied.first().and_then(|name| headers.get(name));
        Ok(Ok(Identity {
            name: name
                .map(|name| String::from_utf8_lossy(name.as_bytes()).into())
                .unwrap_or_default(),
            scopes: text(headers, &SCOPES)
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
            ..Identity::default()
        }))
    }
}

/// These are the headers that Traefik and nginx send, and that portals such as Authelia read.
fn describe_request(request: &RequestContext, headers: &mut HeaderMap) {
    remove_where(headers, |name| {
        name.as_str().starts_with("content-")
            || name.as_str().starts_with("if-")
            || name == header::RANGE
    });
    let ((scheme, host), method) = (request.origin(), request.head.method.as_str().as_bytes());
    let url = [
        scheme.as_bytes(),
        b"://",
        host.map_or(b"", HeaderValue::as_bytes),
        request.target().as_bytes(),
    ]
    .concat();
    let described = [
        ("x-forwarded-method", method),
        ("x-forwarded-uri", request.target().as_bytes()),
        ("x-original-method", method),
        ("x-original-url", &url),
    ];
    for (name, value) in described {
        headers.insert(name, HeaderValue::from_bytes(value).expect("parts of a request's head"));
    }
}
