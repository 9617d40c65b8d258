//! Keeps the list of replicas in step with DNS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use resilience::{Deadline, InvalidSetting, LimitedLog, SingleFlight};
use tokio::task::AbortHandle;

use super::clock::{self, Seconds};
use super::replica::Replica;
use super::settings::ReplicaSettings;
use crate::{BaseUrl, Endpoint};

const MOST_REPLICAS_PER_NAME: usize = 256;
const LOOKUP_LIMIT: Duration = Duration::from_secs(30);
/// How long a call waits for a name with no known address, and for one with old addresses.
const WAIT_FOR_FIRST: Duration = Duration::from_secs(2);
const WAIT_FOR_NEWER: Duration = Duration::from_millis(100);
/// The least pause between lookups, in seconds, when a name is unknown or a replica unreachable.
const SOONEST: f64 = 0.25;

type List = Arc<Vec<Arc<Replica>>>;

/// A set of replicas that is never empty: a name with no address is one that cannot be reached.
#[derive(Clone, Debug)]
pub struct Replicas(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    name: String,
    servers: Vec<BaseUrl>,
    settings: ReplicaSettings,
    list: ArcSwap<Vec<Arc<Replica>>>,
    has_names: bool,
    looked_up: Seconds,
    lookup: SingleFlight<(), ()>,
    lookup_failures: LimitedLog,
    pub(super) checks: Mutex<Option<AbortHandle>>,
}

impl Replicas {
    /// Names are looked up on first use. A replica that `earlier` has too keeps its health, its
    /// breakers and its connections, unless the settings for those have changed.
    pub fn new(
        name: &str,
        servers: &[BaseUrl],
        settings: ReplicaSettings,
        earlier: Option<&Self>,
    ) -> Result<Self, InvalidSetting> {
        if servers.is_empty() {
            return Err(InvalidSetting {
                setting: "servers",
                must_be: "a list of at least one URL",
            });
        }
        settings.breaker.as_ref().map_or(Ok(()), resilience::Breaker::validate)?;
        let earlier = earlier.filter(|earlier| settings.fits(earlier.settings())).map(Self::list);
        Ok(Self::assemble(name, servers, settings, &earlier.unwrap_or_default()))
    }

    /// The replicas of one server.
    pub fn of(server: &BaseUrl, name: &str, settings: ReplicaSettings) -> Self {
        Self::assemble(name, std::slice::from_ref(server), settings, &[])
    }

    fn assemble(
        name: &str,
        servers: &[BaseUrl],
        settings: ReplicaSettings,
        earlier: &[Arc<Replica>],
    ) -> Self {
        let mut seen = foldhash::HashSet::default();
        let servers: Vec<_> =
            servers.iter().filter(|server| seen.insert(*server)).cloned().collect();
        let shared = Shared {
            name: name.to_owned(),
            has_names: servers
                .iter()
                .any(|server| server.socket().is_none() && server.literal_address().is_err()),
            servers,
            settings,
            list: ArcSwap::default(),
            looked_up: Seconds::default(),
            lookup: SingleFlight::new(LOOKUP_LIMIT),
            lookup_failures: LimitedLog::new(),
            checks: Mutex::new(None),
        };
        shared.publish(
            shared.servers.iter().map(|server| server.literal_address().into_iter().collect()),
            earlier,
        );
        Self(Arc::new(shared))
    }

    /// The replicas as last looked up.
    pub fn list(&self) -> List {
        self.0.list.load_full()
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &ReplicaSettings {
        &self.0.settings
    }

    /// The replicas for a call. An ageing list is renewed in the background; a call waits, briefly,
    /// only if the list is much too old or has shown itself wrong.
    pub async fn current(&self, deadline: Deadline) -> List {
        let list = self.list();
        if !self.0.has_names {
            return list;
        }
        let (age, refresh) =
            (clock::now() - self.0.looked_up.get(), self.0.settings.refresh.as_secs_f64());
        let unknown = list
            .iter()
            .map(|replica| replica.endpoint())
            .all(|endpoint| endpoint.addresses().is_empty() && endpoint.url().socket().is_none());
        let wrong = unknown || list.iter().all(|replica| replica.is_unreachable());
        if age < if wrong { SOONEST.min(refresh) } else { refresh } {
            return list;
        }
        let shared = self.0.clone();
        let lookup = self.0.lookup.run((), || shared.look_up());
        if wrong || age > 2.0 * refresh {
            let _ = Box::pin(
                deadline.within(if unknown { WAIT_FOR_FIRST } else { WAIT_FOR_NEWER }).run(lookup),
            )
            .await;
        }
        self.list()
    }

    /// Reports what became known only at the end of a response's body, such as a gRPC status or
    /// that the body was cut short.
    pub fn report(&self, replica: &Replica, scope: Option<&str>, succeeded: bool) {
        match succeeded {
            true => replica.record_success(scope),
            false => replica.record_lone_failure(&self.list(), scope, clock::now()),
        }
    }
}

impl Shared {
    async fn look_up(self: Arc<Self>) {
        // Calls that have addresses stop waiting for a slow resolver once it has been asked.
        if self.looked_up.get().is_finite() {
            self.looked_up.set(clock::now());
        }
        let addresses = self.servers.iter().cloned().map(|server| {
            let shared = self.clone();
            tokio::task::spawn_blocking(move || match server.literal_address() {
                _ if server.socket().is_some() => Vec::new(),
                Ok(address) => vec![address],
                Err((host, port)) => {
                    (shared.settings.resolver)(host, port).unwrap_or_else(|error| {
                        let name = &shared.name;
                        shared
                            .lookup_failures
                            .warn(format_args!("{name}: DNS for {host}: {error}"));
                        Vec::new()
                    })
                }
            })
        });
        let addresses = join_all(addresses).await;
        self.publish(addresses.into_iter().map(Result::unwrap_or_default), &self.list.load());
        self.looked_up.set(clock::now());
    }

    /// A server with no `addresses` keeps the replicas that it had: the resolver may be what failed.
    fn publish(&self, addresses: impl Iterator<Item = Vec<SocketAddr>>, earlier: &[Arc<Replica>]) {
        let mut list = Vec::new();
        for (server, addresses) in self.servers.iter().zip(addresses) {
            let known = || earlier.iter().filter(|replica| replica.endpoint().url() == server);
            if addresses.is_empty() && known().next().is_some() {
                list.extend(known().cloned());
                continue;
            }
            for addresses in hosts(addresses) {
                let same =
                    known().find(|known| known.endpoint().addresses().first() == addresses.first());
                let new = || self.new_replica(server, addresses, list.iter().chain(earlier));
                list.push(same.cloned().unwrap_or_else(new));
            }
        }
        self.list.store(Arc::new(list));
    }

    /// Two servers may share an address, as two sites behind one ingress do.
    fn new_replica<'a>(
        &self,
        server: &BaseUrl,
        addresses: Vec<SocketAddr>,
        mut others: impl Iterator<Item = &'a Arc<Replica>>,
    ) -> Arc<Replica> {
        let endpoint = Endpoint::new(server.clone(), addresses, self.settings.trust.clone(), None);
        let mut name = match endpoint.addresses().first() {
            Some(address) => format!("{}@{address}", self.name),
            None if server.socket().is_some() => format!("{}@{server}", self.name),
            None => format!("{}@{}", self.name, server.authority()),
        };
        if others.any(|other| other.name() == name && self.servers.contains(other.endpoint().url()))
        {
            name = format!("{name} ({server})");
        }
        Arc::new(Replica::new(name, endpoint, &self.settings))
    }
}

/// Groups a name's addresses by replica. A name with both families, such as `localhost`, has a
/// replica for each IPv4 address, which falls back on an IPv6 one.
fn hosts(mut addresses: Vec<SocketAddr>) -> Vec<Vec<SocketAddr>> {
    addresses.sort();
    addresses.dedup();
    let (first, second) = match addresses.split_at(addresses.partition_point(SocketAddr::is_ipv4)) {
        ([], []) => return vec![Vec::new()],
        ([], v6) => (v6, &[][..]),
        both => both,
    };
    let mut fallbacks = second.iter().cycle();
    let host = |address| std::iter::once(address).chain(fallbacks.next()).copied().collect();
    first.iter().take(MOST_REPLICAS_PER_NAME).map(host).collect()
}
