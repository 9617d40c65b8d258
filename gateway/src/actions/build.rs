//! Makes a route's action from its keys.

use std::sync::Arc;

use chassis::SettingsError;

use super::action::{Action, Kind, ProxyAction};
use super::cache::{Cached, Store};
use super::compose::Composition;
use super::mirror::Mirror;
use super::proxy::{Proxy, Side};
use super::redirect::Redirect;
use super::respond::Respond;
use crate::config::route::RouteSettings;
use crate::config::{Named, Switch, at, ensure, under};
use crate::message::{Memory, Pattern};
use crate::upstream::{Split, Upstream};

/// What actions refer to by name, or share.
pub(crate) struct Shared<'a> {
    pub(crate) upstreams: &'a Named<Arc<Upstream>>,
    pub(crate) store: &'a Arc<Store>,
    pub(crate) memory: &'a Memory,
}

impl Action {
    /// `name` is the route's name in metrics, and `key` tells it from every other route.
    pub(crate) fn build(
        route: &RouteSettings,
        name: &str,
        key: &str,
        pattern: &Pattern,
        shared: &Shared<'_>,
    ) -> Result<Self, SettingsError> {
        let cache = Switch::resolve(&route.cache, Switch::Off, Default::default);
        let only_for_proxies = [
            ("rewrite", route.rewrite.is_some()),
            ("mirror", route.mirror.is_some()),
            ("idle_timeout", route.idle_timeout.is_some()),
            ("tunnel_idle_timeout", route.tunnel_idle_timeout.is_some()),
            ("max_body", route.max_body.is_some()),
            ("cache", cache.is_some() && route.compose.is_none()),
            ("request_headers", route.request_headers.is_some() && route.compose.is_none()),
        ];
        let split = split(route, shared)?;
        for (key, is_set) in only_for_proxies {
            ensure(
                !is_set || split.is_some(),
                key,
                "applies only to a route with `upstream` or `split`",
            )?;
        }
        // A reload that changes where a route's responses come from must find none of the old ones.
        let origin = |upstreams: &[&Arc<Upstream>]| {
            let sources = upstreams.iter().map(|it| {
                (it.name().to_owned(), it.settings.servers.clone(), it.settings.preserve_host)
            });
            (
                key,
                &route.rewrite,
                &route.compose,
                &route.request_headers,
                &route.auth,
                sources.collect::<Vec<_>>(),
            )
        };
        let kind = match (split, &route.compose, &route.redirect, &route.respond) {
            (Some(split), None, None, None) => {
                let proxy = Arc::new(Proxy::build(route, name, pattern, split, shared.memory)?);
                let sides =
                    proxy.split.0.iter().enumerate().filter_map(|(index, (upstream, _))| {
                        let side = Arc::new(Side { proxy: proxy.clone(), index });
                        Some(Cached::new(cache?, shared.store, side, origin(&[upstream])))
                    });
                let mirror = route
                    .mirror
                    .as_ref()
                    .map(|mirror| Mirror::build(mirror, name, shared.upstreams));
                let (caches, mirror) =
                    (sides.collect(), mirror.transpose().map_err(under("mirror"))?);
                Kind::Proxy(ProxyAction { caches, mirror, proxy, store: shared.store.clone() })
            }
            (None, Some(parts), None, None) => {
                ensure(!parts.0.is_empty(), "compose", "needs at least one part")?;
                let composition = Composition::build(
                    parts,
                    name,
                    pattern,
                    cache,
                    shared.upstreams,
                    shared.memory,
                );
                let composition = Arc::new(composition.map_err(under("compose"))?);
                let upstreams: Vec<_> =
                    composition.upstreams().map(|(upstream, _)| upstream).collect();
                let cached = cache.map(|cache| {
                    Cached::new(cache, shared.store, composition.clone(), origin(&upstreams))
                });
                Kind::Compose(composition, cached)
            }
            (None, None, Some(redirect), None) => {
                Kind::Redirect(Redirect::build(redirect, pattern).map_err(under("redirect"))?)
            }
            (None, None, None, Some(respond)) => {
                Kind::Respond(Respond::build(respond).map_err(under("respond"))?)
            }
            _ => return Err(one_action()),
        };
        Ok(Self(kind))
    }
}

fn one_action() -> SettingsError {
    SettingsError::new(
        "upstream",
        "a route needs either `upstream` or `compose`, or one of `split`, `redirect` and `respond`",
    )
}

fn split(route: &RouteSettings, shared: &Shared<'_>) -> Result<Option<Split>, SettingsError> {
    let side = |name: &str, weight, key: &str| {
        Ok((shared.upstreams.find(name).map_err(at(key))?.clone(), weight))
    };
    let sides: Vec<_> = match (&route.upstream, &route.split) {
        (None, None) => return Ok(None),
        (Some(name), None) => vec![side(name, 1, "upstream")?],
        (None, Some(sides)) => {
            let numbered = sides.iter().enumerate();
            let sides = numbered.map(|(number, it)| {
                side(&it.upstream, it.weight, &format!("split[{number}].upstream"))
            });
            sides.collect::<Result<_, SettingsError>>()?
        }
        (Some(_), Some(_)) => return Err(one_action()),
    };
    ensure(
        sides.iter().any(|(_, weight)| *weight > 0),
        "split",
        "needs at least one weight above zero",
    )?;
    Ok(Some(Split(sides)))
}
