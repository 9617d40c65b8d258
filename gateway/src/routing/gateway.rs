//! The state that outlives a reload.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;

use arc_swap::ArcSwap;
use chassis::SettingsError;

use super::snapshot::Snapshot;
use crate::actions::cache::Store;
use crate::config::{ProcessSettings, Source};
use crate::message::Memory;
use crate::telemetry::{Changes, Telemetry};

/// What every snapshot is built on.
pub(crate) struct Resources {
    pub(crate) source: Source,
    pub(crate) memory: Memory,
    pub(crate) changes: Changes,
    pub(crate) cache: Arc<Store>,
}

impl Resources {
    /// Reads the file for the first time. It starts nothing.
    pub(crate) fn load(source: Source) -> Result<(Self, Snapshot), SettingsError> {
        let config = source.read()?;
        let ProcessSettings { memory_budget, cache_size, .. } = config.file.process();
        if memory_budget < 1 << 20 {
            return Err(config.blame()(SettingsError::new(
                "memory_budget",
                "must be at least 1MiB",
            )));
        }
        let resources = Self {
            source,
            memory: Memory::new(memory_budget),
            changes: Changes::default(),
            cache: Store::new(cache_size).into(),
        };
        let snapshot = Snapshot::build(config, &resources, None)?;
        Ok((resources, snapshot))
    }
}

pub(crate) struct Gateway {
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) resources: Resources,
    pub(crate) telemetry: Arc<Telemetry>,
    /// Where `redirect_to_https` leads: the first HTTPS listener's port, or else 443.
    pub(crate) https_port: AtomicU16,
}

impl Gateway {
    pub(crate) fn new(
        resources: Resources,
        snapshot: Snapshot,
        telemetry: Arc<Telemetry>,
    ) -> Arc<Self> {
        Arc::new(Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            resources,
            telemetry,
            https_port: 443.into(),
        })
    }

    /// Starts the first snapshot's health checks and certificate orders on this thread.
    pub(crate) fn start_background_work(&self) {
        self.snapshot.load().take_over_from(None);
    }

    /// Reads the file again. Nothing changes until the result is given to [`Self::apply`].
    pub(crate) fn read_again(&self) -> Result<Snapshot, SettingsError> {
        let (source, earlier) = (&self.resources.source, self.snapshot.load_full());
        let config = source.read()?;
        if config.file.process() != earlier.process {
            let keys =
                "admin, workers, max_connections, drain_timeout, cache_size or memory_budget";
            return Err(SettingsError::new(
                source.name(),
                format!("a change to {keys} needs a restart, or an upgrade with SIGUSR2"),
            ));
        }
        Snapshot::build(config, &self.resources, Some(&earlier))
    }

    /// Requests in flight finish under the snapshot that they began with.
    pub(crate) fn apply(&self, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        let earlier = self.snapshot.swap(snapshot.clone());
        snapshot.take_over_from(Some(&earlier));
    }
}
