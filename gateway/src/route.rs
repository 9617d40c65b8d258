//! One route of the file, checked and ready to serve.

use std::sync::Arc;
use std::time::Duration;

use actix_http::Method;
use chassis::SettingsError;

use crate::auth::Scheme;
use crate::cache::Cached;
use crate::compose::Composition;
use crate::config::{Named, RouteSettings, Switch, at, ensure, under};
use crate::cors::{self, Cors};
use crate::docs::Docs;
use crate::limit::{Limit, Limits};
use crate::proxy::Proxy;
use crate::routing::{Conditions, Pattern, Template};
use crate::upstream::{DEFAULT_IDLE, Upstream};

const DEFAULT_MAX_BODY: u64 = 1 << 30;
const COMPOSITION_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Route {
    /// The host and path as written, for metrics and logs.
    pub(crate) name: String,
    pub(crate) action: Action,
    pub(crate) auth: Option<Arc<Scheme>>,
    pub(crate) limit: Option<Limit>,
    pub(crate) cors: Option<Cors>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) max_body: u64,
}

pub(crate) enum Action {
    Proxy(Arc<Proxy>, Option<Cached>),
    Compose(Composition),
    Docs(Docs),
}

/// What routes refer to by name, or inherit.
pub(crate) struct Shared<'a> {
    pub(crate) upstreams: &'a Named<Arc<Upstream>>,
    pub(crate) auth: &'a Named<Arc<Scheme>>,
    pub(crate) cors: Option<cors::Settings>,
    pub(crate) limits: Limits<'a>,
}

impl Route {
    pub(crate) fn build(
        settings: &RouteSettings,
        shared: &mut Shared<'_>,
    ) -> Result<(Self, Pattern, Conditions), SettingsError> {
        let pattern = Pattern::parse(&settings.path).map_err(at("path"))?;
        let conditions = conditions(settings)?;
        let name = [conditions.host.as_deref().unwrap_or_default(), &settings.path].concat();
        let auth =
            settings.auth.as_ref().map(|name| shared.auth.find(name).and_then(Scheme::usable));
        let auth = auth.transpose().map_err(at("auth"))?;
        // Routes that differ only in method have buckets of their own.
        let bucket = format!(
            "{}{name}",
            conditions
                .methods
                .iter()
                .flatten()
                .map(|method| format!("{method} "))
                .collect::<String>()
        );
        let limit =
            settings.rate_limit.map(|limit| shared.limits.build(bucket, limit, auth.is_some()));
        let cors = match &settings.cors {
            Some(Switch::Off) => None,
            Some(Switch::With(own)) => Some(own),
            Some(Switch::On) => Some(
                shared
                    .cors
                    .as_ref()
                    .ok_or("`true` needs `cors` at the top of the file")
                    .map_err(at("cors"))?,
            ),
            None => shared.cors.as_ref(),
        };
        let route = Self {
            action: action(settings, &name, &pattern, shared.upstreams)?,
            name,
            auth,
            limit: limit.transpose().map_err(under("rate_limit"))?,
            cors: cors.map(Cors::build).transpose().map_err(under("cors"))?,
            deadline: settings
                .deadline
                .map(|deadline| deadline.0)
                .or(settings.compose.as_ref().map(|_| COMPOSITION_DEADLINE)),
            max_body: settings.max_body.map_or(DEFAULT_MAX_BODY, |size| size.0),
        };
        Ok((route, pattern, conditions))
    }

    pub(crate) fn of_docs(name: String, docs: Docs) -> Self {
        let deadline = Some(COMPOSITION_DEADLINE);
        Self {
            name,
            action: Action::Docs(docs),
            auth: None,
            limit: None,
            cors: None,
            deadline,
            max_body: 0,
        }
    }

    /// The names of the breakers that it has on replicas.
    pub(crate) fn scopes(&self) -> Vec<&str> {
        match &self.action {
            Action::Proxy(proxy, _) => {
                proxy.scopes.iter().map(|(_, scope)| scope.as_str()).collect()
            }
            Action::Compose(composition) => composition.scopes().collect(),
            Action::Docs(_) => Vec::new(),
        }
    }
}

fn conditions(settings: &RouteSettings) -> Result<Conditions, SettingsError> {
    let host = settings.host.as_ref().map(|host| host.to_ascii_lowercase());
    let is_name = |host: &str| {
        !host.is_empty()
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let named = host.as_deref().is_none_or(|host| is_name(host.strip_prefix("*.").unwrap_or(host)));
    ensure(named, "host", "must be a name such as api.example.com or *.example.com, with no port")?;
    let parse = |name: &String| {
        Method::from_bytes(name.to_uppercase().as_bytes())
            .map_err(|_| format!("`{name}` is not a method"))
    };
    let listed = settings
        .methods
        .as_ref()
        .map(|names| names.iter().map(parse).collect::<Result<Vec<_>, _>>());
    let mut methods = listed
        .transpose()
        .map_err(at("methods"))?
        .or(settings.compose.as_ref().map(|_| vec![Method::GET]));
    if let Some(methods) = &mut methods {
        ensure(!methods.is_empty(), "methods", "must list at least one, or be left out")?;
        if methods.contains(&Method::GET) && !methods.contains(&Method::HEAD) {
            methods.push(Method::HEAD);
        }
        ensure(
            settings.compose.is_none() || methods.iter().all(Method::is_safe),
            "methods",
            "a composed route only reads",
        )?;
    }
    Ok(Conditions { host, methods })
}

fn action(
    settings: &RouteSettings,
    name: &str,
    pattern: &Pattern,
    upstreams: &Named<Arc<Upstream>>,
) -> Result<Action, SettingsError> {
    let cache = Switch::resolve(&settings.cache, Switch::Off, Default::default);
    match (&settings.upstream, &settings.compose) {
        (Some(upstream), None) => {
            ensure(
                cache.is_none() || settings.auth.is_none(),
                "cache",
                "answers behind `auth` are never shared, so it cannot be on",
            )?;
            let parameter = |name: &str| {
                pattern.position_of(name).ok_or(format!("the route's path has no `{{{name}}}`"))
            };
            let rewrite = settings
                .rewrite
                .as_ref()
                .map(|text| Template::parse(text.strip_suffix('*').unwrap_or(text), parameter));
            let proxy = Proxy {
                upstream: upstreams.find(upstream).map_err(at("upstream"))?.clone(),
                pattern: pattern.clone(),
                rewrite: rewrite.transpose().map_err(at("rewrite"))?,
                scopes: Proxy::scopes_of(name),
                idle: settings.idle_timeout.map_or(DEFAULT_IDLE, |idle| idle.0),
            };
            let origin = (
                name,
                &settings.rewrite,
                &proxy.upstream.settings.servers,
                proxy.upstream.settings.preserve_host,
            );
            let cached = cache.map(|cache| Cached::new(cache, origin));
            Ok(Action::Proxy(Arc::new(proxy), cached))
        }
        (None, Some(parts)) => {
            let plain = cache.is_none()
                && settings.rewrite.is_none()
                && settings.idle_timeout.is_none()
                && settings.max_body.is_none();
            ensure(
                plain,
                "compose",
                "cannot go with `cache`, `rewrite`, `idle_timeout` or `max_body`",
            )?;
            ensure(parts.len() > 0, "compose", "needs at least one part")?;
            Composition::build(parts, name, pattern, upstreams)
                .map(Action::Compose)
                .map_err(under("compose"))
        }
        _ => Err(SettingsError::new("upstream", "a route needs either `upstream` or `compose`")),
    }
}
