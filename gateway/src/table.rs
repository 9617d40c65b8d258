//! Everything that one version of the file says. A reload builds a new table and swaps it in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use actix_http::Method;
use chassis::{SettingsError, TrustedProxies};
use resilience::Redis;
use rustls::sign::CertifiedKey;

use crate::admin::{Access, Changes};
use crate::auth::Scheme;
use crate::config::{File, Named, Source, at, ensure, out_of_range, under};
use crate::cors::Cors;
use crate::docs::Docs;
use crate::limit::{Limit, Limits};
use crate::route::{Route, Shared};
use crate::routing::{Conditions, Pattern, Router};
use crate::upstream::Upstream;

pub(crate) struct Table {
    pub(crate) router: Router,
    pub(crate) routes: Vec<Route>,
    pub(crate) upstreams: Named<Arc<Upstream>>,
    pub(crate) proxies: TrustedProxies,
    pub(crate) access_log: bool,
    pub(crate) admin: Access,
    pub(crate) certificate: Option<Arc<CertifiedKey>>,
    pub(crate) redis: Option<(String, Redis)>,
    pub(crate) limits: HashMap<String, Limit>,
    auth: Named<Arc<Scheme>>,
}

impl Table {
    /// Takes from `earlier` the replicas, breakers, buckets and keys that the file still describes.
    /// It starts nothing and changes nothing, so a file that fails here has no effect.
    pub(crate) fn build(
        file: File,
        source: &Source,
        earlier: Option<&Self>,
        changes: &Changes,
    ) -> Result<Self, SettingsError> {
        Self::assemble(file, source, earlier, changes)
            .map_err(|error| SettingsError::new(source.name(), error))
    }

    fn assemble(
        file: File,
        source: &Source,
        earlier: Option<&Self>,
        changes: &Changes,
    ) -> Result<Self, SettingsError> {
        let (mut upstreams, mut auth) = (Named::default(), Named::default());
        for (name, settings) in file.upstreams.0 {
            let earlier = earlier.and_then(|table| table.upstreams.find(&name).ok());
            let upstream = Upstream::build(&name, settings, source, earlier, changes)
                .map_err(under(format!("upstreams.{name}")))?;
            upstreams.0.push((name, upstream));
        }
        for (name, settings) in file.auth.0 {
            let earlier = earlier.and_then(|table| table.auth.find(&name).ok());
            let scheme = Scheme::build(settings, source, earlier.map(Arc::as_ref))
                .map_err(under(format!("auth.{name}")))?;
            auth.0.push((name, Arc::new(scheme)));
        }
        let same_redis =
            earlier.filter(|table| table.redis.as_ref().map(|(url, _)| url) == file.redis.as_ref());
        let redis = match same_redis {
            Some(table) => table.redis.clone(),
            None => file
                .redis
                .map(|url| chassis::settings::open_redis(&url).map(|redis| (url, redis)))
                .transpose()
                .map_err(out_of_range)?,
        };

        let limits = Limits::new(
            redis.as_ref().map(|(_, redis)| redis),
            same_redis.map(|table| &table.limits),
        );
        file.cors.as_ref().map(Cors::build).transpose().map_err(under("cors"))?;
        let mut shared = Shared { upstreams: &upstreams, auth: &auth, cors: file.cors, limits };
        let (mut router, mut routes) = (Router::default(), Vec::new());
        for (number, settings) in file.routes.iter().enumerate() {
            let key = format!("routes[{number}]");
            let (route, pattern, conditions) =
                Route::build(settings, &mut shared).map_err(under(&key))?;
            router.add(&pattern, conditions, number).map_err(rival).map_err(at(key))?;
            routes.push(route);
        }
        let limits = shared.limits.built;
        if let Some(path) = file.docs.filter(|path| path != "off") {
            ensure(!path.contains('{'), "docs", "must be a plain path")?;
            let name = format!("{}/*", path.trim_end_matches('/'));
            let pattern = Pattern::parse(&name).map_err(at("docs"))?;
            let conditions =
                Conditions { host: None, methods: Some(vec![Method::GET, Method::HEAD]) };
            router.add(&pattern, conditions, routes.len()).map_err(rival).map_err(at("docs"))?;
            routes.push(Route::of_docs(name, Docs::new(pattern, &upstreams, &file.routes)));
        }

        // A variable can hold a whole list.
        let proxies = file
            .trusted_proxies
            .iter()
            .flat_map(|entry| entry.split(','))
            .filter(|entry| !entry.trim().is_empty());
        Ok(Self {
            proxies: proxies
                .map(str::to_owned)
                .collect::<Vec<_>>()
                .try_into()
                .map_err(at("trusted_proxies"))?,
            admin: Access::new(file.admin_token.as_deref(), file.admin_hosts),
            certificate: file.tls.map(|tls| tls.load(source)).transpose().map_err(under("tls"))?,
            access_log: file.access_log,
            router,
            routes,
            upstreams,
            redis,
            limits,
            auth,
        })
    }

    /// Starts the health checks of upstreams that are new, and forgets routes that are gone.
    pub(crate) fn take_over_from(&self, earlier: Option<&Self>) {
        let scopes: HashSet<_> = self.routes.iter().flat_map(Route::scopes).collect();
        for upstream in self.upstreams.values() {
            let replicas = &upstream.forwarder.replicas;
            replicas
                .list()
                .iter()
                .for_each(|replica| replica.retain_scopes(|scope| scopes.contains(scope)));
            let known = earlier.and_then(|table| table.upstreams.find(upstream.name()).ok());
            if !known.is_some_and(|known| Arc::ptr_eq(known, upstream)) {
                known.inspect(|known| known.forwarder.replicas.stop_checking());
                replicas.check_health(upstream.health_check());
            }
        }
    }
}

fn rival(number: usize) -> String {
    format!("takes the same requests as routes[{number}]")
}
