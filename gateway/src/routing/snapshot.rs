//! Everything that one version of the file says. A reload builds a new snapshot and swaps it in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chassis::{SettingsError, TrustedProxies};
use http::HeaderName;
use resilience::Redis;

use super::explain::run_test;
use super::gateway::Resources;
use super::listeners::Listeners;
use super::route::Route;
use super::router::Router;
use crate::actions::{self, Docs};
use crate::config::{Config, Named, ProcessSettings, SecretHash, at, out_of_range, under};
use crate::filters;
use crate::filters::auth::Scheme;
use crate::filters::cors::Cors;
use crate::filters::rate_limit::{Limit, Limiters};
use crate::upstream::{Environment, Upstream};

pub(crate) struct Snapshot {
    pub(super) router: Router,
    pub(crate) routes: Vec<Route>,
    pub(crate) upstreams: Named<Arc<Upstream>>,
    pub(crate) listeners: Listeners,
    pub(crate) process: ProcessSettings,
    pub(super) proxies: TrustedProxies,
    /// The headers that auth sets, which no client may send.
    pub(super) protected: Vec<HeaderName>,
    pub(crate) access_log: bool,
    pub(crate) admin_token: Option<SecretHash>,
    pub(crate) admin_hosts: Vec<String>,
    pub(crate) redis: Option<(String, Redis)>,
    pub(crate) limits: HashMap<String, Limit>,
    /// How many of the file's `tests` have passed.
    pub(crate) tests: usize,
    auth: Named<Arc<Scheme>>,
}

impl Snapshot {
    /// Takes from `earlier` the replicas, breakers, buckets and keys that the file still describes.
    /// It starts nothing, so a file that fails here has no effect.
    pub(crate) fn build(
        mut config: Config,
        resources: &Resources,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        let Resources { source, memory, changes, cache } = resources;
        let environment = Environment { source, memory, changes };
        let (mut upstreams, mut auth) = (Named::default(), Named::default());
        for (place, name, settings) in std::mem::take(&mut config.upstreams) {
            let earlier = earlier.and_then(|snapshot| snapshot.upstreams.find(&name).ok());
            let upstream =
                Upstream::build(&name, settings, &environment, earlier).map_err(place.blame())?;
            upstreams.0.push((name, upstream));
        }
        for (place, name, settings) in std::mem::take(&mut config.auth) {
            let earlier = earlier.and_then(|snapshot| snapshot.auth.find(&name).ok());
            let scheme =
                Scheme::build(&name, settings, &environment, earlier).map_err(place.blame())?;
            auth.0.push((name, Arc::new(scheme)));
        }
        let file = &config.file;
        let same_redis = earlier
            .filter(|snapshot| snapshot.redis.as_ref().map(|(url, _)| url) == file.redis.as_ref());
        let open = |url: &String| {
            Ok((url.clone(), chassis::settings::open_redis(url).map_err(out_of_range)?))
        };
        let redis = same_redis.map_or_else(
            || file.redis.as_ref().map(open).transpose(),
            |snapshot| Ok(snapshot.redis.clone()),
        );
        let redis = redis.map_err(config.blame())?;
        file.cors
            .as_ref()
            .map(Cors::build)
            .transpose()
            .map_err(under("cors"))
            .map_err(config.blame())?;

        let mut for_filters = filters::Shared {
            auth: &auth,
            cors: file.cors.as_ref(),
            limiters: Limiters::new(
                redis.as_ref().map(|(_, redis)| redis),
                same_redis.map(|snapshot| &snapshot.limits),
            ),
            memory,
            protected: auth.values().flat_map(|scheme| scheme.headers()).cloned().collect(),
        };
        let (router, routes) = build_routes(
            &config,
            &mut for_filters,
            &actions::Shared { upstreams: &upstreams, store: cache, memory },
        )?;
        // A variable can hold a whole list.
        let proxies = file
            .trusted_proxies
            .iter()
            .flat_map(|entry| entry.split(','))
            .filter(|entry| !entry.trim().is_empty());
        let proxies = TrustedProxies::try_from(proxies.map(str::to_owned).collect::<Vec<_>>());
        let snapshot = Self {
            proxies: proxies.map_err(at("trusted_proxies")).map_err(config.blame())?,
            listeners: Listeners::build(file, source, earlier.map(|earlier| &earlier.listeners))
                .map_err(config.blame())?,
            process: file.process(),
            admin_token: file
                .admin_token
                .as_ref()
                .filter(|token| !token.is_empty())
                .map(|token| SecretHash::of(token.as_bytes())),
            admin_hosts: file.admin_hosts.clone(),
            access_log: file.access_log,
            protected: for_filters
                .protected
                .into_iter()
                .filter(|name| !is_standard_credential(name))
                .collect(),
            limits: for_filters.limiters.built,
            tests: config.tests.len(),
            router,
            routes,
            upstreams,
            redis,
            auth,
        };
        for (place, test) in &config.tests {
            run_test(&snapshot, test).map_err(place.blame())?;
        }
        Ok(snapshot)
    }

    /// The number of routes, without the one for `docs`.
    pub(crate) fn written_routes(&self) -> usize {
        self.routes.iter().filter(|route| route.place != "docs").count()
    }

    /// Starts the background work of what is new, and stops that of what is gone.
    pub(super) fn take_over_from(&self, earlier: Option<&Self>) {
        let mut scopes = HashMap::<&str, HashSet<&str>>::new();
        let mut routes = HashMap::<&str, usize>::new();
        for (upstream, its_scopes) in self.routes.iter().flat_map(|route| route.action.upstreams())
        {
            scopes
                .entry(upstream.name())
                .or_default()
                .extend(its_scopes.iter().map(|scope| &*scope.name));
            *routes.entry(upstream.name()).or_default() += 1;
        }
        let is_in = |snapshot: &Self, upstream: &Arc<Upstream>| {
            snapshot.upstreams.values().any(|own| Arc::ptr_eq(own, upstream))
        };
        for gone in earlier
            .iter()
            .flat_map(|earlier| earlier.upstreams.values())
            .filter(|upstream| !is_in(self, upstream))
        {
            gone.replicas.stop_checking();
        }
        for upstream in self.upstreams.values() {
            let is_used = |scope: &str| {
                scopes.get(upstream.name()).is_some_and(|scopes| scopes.contains(scope))
            };
            upstream.replicas.list().iter().for_each(|replica| replica.retain_scopes(is_used));
            upstream.set_route_count(routes.get(upstream.name()).copied().unwrap_or_default());
            if !earlier.is_some_and(|earlier| is_in(earlier, upstream)) {
                upstream.start_checking();
            }
        }
        self.listeners.start_acme();
        self.warnings().iter().for_each(|warning| log::warn!("{warning}"));
    }
}

/// An upstream checks these itself, so a client's own value proves nothing and must still pass.
fn is_standard_credential(name: &HeaderName) -> bool {
    matches!(*name, http::header::AUTHORIZATION | http::header::COOKIE | http::header::HOST)
}

fn build_routes(
    config: &Config,
    filters: &mut filters::Shared<'_>,
    actions: &actions::Shared<'_>,
) -> Result<(Router, Vec<Route>), SettingsError> {
    let (mut router, mut routes) = (Router::default(), Vec::<Route>::new());
    let mut add = |route: Route| {
        for host in route.each_host() {
            router.add(host, &route.pattern, route.conditions.clone(), routes.len()).map_err(
                |rival| match routes.get(rival) {
                    Some(rival) => format!("takes the same requests as {}", rival.place),
                    None => "lists a host twice".to_owned(),
                },
            )?;
        }
        routes.push(route);
        Ok::<_, String>(())
    };
    for (place, settings) in &config.routes {
        let route =
            Route::build(settings, place.to_string(), filters, actions).map_err(place.blame())?;
        add(route).map_err(|reason| place.error(reason))?;
    }
    if let Some(path) = config.file.docs.as_ref().filter(|path| *path != "off") {
        let settings: Vec<_> = config.routes.iter().map(|(_, settings)| settings).collect();
        let route = Route::of_docs(path, |pattern| {
            Docs::new(pattern, actions.upstreams, &settings, actions.memory).into()
        });
        route.and_then(|route| add(route).map_err(at("docs"))).map_err(config.blame())?;
    }
    if routes.is_empty() && !config.file.has_redirect() {
        return Err(config.blame()(SettingsError::new("routes", "needs at least one route")));
    }
    Ok((router, routes))
}
