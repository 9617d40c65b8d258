//! The state that outlives a reload, and the reload itself.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use chassis::metrics::Counter;
use chassis::{Service, SettingsError, StartError};
use parking_lot::Mutex;
use resilience::CircuitBreaker;

use crate::admin::{self, Changes};
use crate::cache::Store;
use crate::config::{File, Listeners, Source};
use crate::table::Table;

pub(crate) struct Gateway {
    pub(crate) table: ArcSwap<Table>,
    pub(crate) cache: Arc<Store>,
    pub(crate) changes: Changes,
    /// Held throughout a reload.
    source: Mutex<Source>,
    listeners: Listeners,
    /// Reloads that were applied, and that were refused.
    reloads: [Counter; 2],
}

impl Gateway {
    pub(crate) fn start(
        source: Source,
        file: File,
        service: &Service,
    ) -> Result<Arc<Self>, StartError> {
        let (listeners, changes) = (file.listeners(), Changes::default());
        let table = Table::build(file, &source, None, &changes)?;
        table.take_over_from(None);
        let reloads = |result| {
            service.metrics().counter("reloads", "Reloads of the file", &[("result", result)])
        };
        let gateway = Arc::new(Self {
            table: ArcSwap::from_pointee(table),
            cache: Arc::new(Store::new(listeners.cache_size, service.metrics())),
            changes,
            source: Mutex::new(source),
            listeners,
            reloads: ["applied", "refused"].map(reloads),
        });
        admin::observe(&gateway, service);
        #[cfg(unix)]
        reload_on_hangup(Arc::downgrade(&gateway))?;
        Ok(gateway)
    }

    /// Requests in flight finish under the table that they began with.
    pub(crate) fn reload(&self) -> Result<(), SettingsError> {
        let source = self.source.lock();
        let earlier = self.table.load_full();
        let table = source.read().and_then(|file| {
            if file.listeners() != self.listeners {
                let keys = "listen, admin, workers, max_connections, drain_timeout, cache_size, or whether there is tls";
                return Err(SettingsError::new(source.name(), format!("a change to {keys} needs a restart")));
            }
            Table::build(file, &source, Some(&earlier), &self.changes)
        });
        self.reloads[usize::from(table.is_err())].increment();
        let table =
            Arc::new(table.inspect_err(|error| log::error!("nothing was reloaded: {error}"))?);
        self.table.store(table.clone());
        table.take_over_from(Some(&earlier));
        log::info!("reloaded {}", source.name());
        Ok(())
    }

    /// Every replica's own breaker, and those of its routes that are not closed.
    pub(crate) fn breakers_of_note(&self) -> Vec<CircuitBreaker> {
        let table = self.table.load();
        let mut breakers: Vec<_> =
            table.redis.iter().map(|(_, redis)| redis.breaker().clone()).collect();
        for upstream in table.upstreams.values() {
            for replica in upstream.forwarder.replicas.list().iter() {
                breakers.extend(replica.breaker().cloned());
                breakers.extend(replica.troubled_scopes().into_iter().map(|(_, breaker)| breaker));
            }
        }
        breakers
    }
}

#[cfg(unix)]
fn reload_on_hangup(gateway: Weak<Gateway>) -> Result<(), StartError> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangups =
        signal(SignalKind::hangup()).map_err(|error| StartError::other("SIGHUP", error))?;
    actix_web::rt::spawn(async move {
        while let Some(gateway) = hangups.recv().await.and_then(|()| gateway.upgrade()) {
            // It logs its own failure.
            let _ = gateway.reload();
        }
    });
    Ok(())
}
