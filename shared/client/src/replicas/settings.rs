use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use resilience::{Breaker, CircuitBreaker};

use crate::Trust;

/// Turns a host and a port into addresses. It runs on a thread that may block.
pub type Resolver = Arc<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

/// Hears of a change in a replica's health or in one of its breakers: its name, from, and to.
type Listener = Arc<dyn Fn(&str, &'static str, &'static str) + Send + Sync>;

/// How the replicas of an upstream are found, reached and judged.
#[derive(Clone)]
pub struct ReplicaSettings {
    /// The authorities that may sign their certificates.
    pub trust: Trust,
    /// The system's resolver, unless set.
    pub resolver: Resolver,
    /// How often a name is looked up again (5 s).
    pub refresh: Duration,
    /// The breaker of each replica, and of each scope on it. Without one, a failing replica is
    /// only avoided while a better one exists.
    pub breaker: Option<Breaker>,
    /// Called with a name, the old state and the new, when health or a breaker changes.
    pub on_change: Option<Listener>,
}

impl Default for ReplicaSettings {
    fn default() -> Self {
        Self {
            trust: Trust::default(),
            resolver: Arc::new(|host, port| Ok((host, port).to_socket_addrs()?.collect())),
            refresh: Duration::from_secs(5),
            breaker: None,
            on_change: None,
        }
    }
}

impl ReplicaSettings {
    pub(super) fn new_breaker(&self, name: String) -> Option<CircuitBreaker> {
        let breaker = self.breaker.clone()?.build(name).ok()?;
        if let Some(listener) = self.on_change.clone() {
            breaker.on_transition(move |name, change| {
                listener(name, change.from.as_str(), change.to.as_str())
            });
        }
        Some(breaker)
    }

    /// Whether replicas made under `other` can carry on under these.
    pub(super) fn fits(&self, other: &Self) -> bool {
        self.breaker == other.breaker && self.trust == other.trust
    }
}

impl fmt::Debug for ReplicaSettings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ReplicaSettings").field("breaker", &self.breaker).finish_non_exhaustive()
    }
}
