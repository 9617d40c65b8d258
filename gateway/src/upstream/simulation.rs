//! Seeded traffic against the default settings, on a paused clock and with no sockets.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use resilience::Deadline;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep};
use upstream::{Fault, Holder, Places, ReplicaSettings, Replicas};

use super::admission::Work;
use super::attempt::FailedStatus;
use super::policy::{Limits, manual_breaker};
use crate::config::upstream::UpstreamSettings;

/// What every replica does with a request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Handling {
    Serves { milliseconds: u64 },
    Status(u16),
    HangsUp,
    Hangs,
    Malformed,
}

use Handling::{Hangs, HangsUp, Malformed, Serves, Status};

struct World {
    limits: Limits,
    places: [Places; 2],
    replicas: Replicas,
    /// A replica that is restarting finishes its requests, and refuses new connections.
    down: Cell<Option<usize>>,
    last_arrival: RefCell<Vec<Instant>>,
    story: RefCell<String>,
}

impl World {
    fn new(count: usize) -> Rc<Self> {
        let url = |number| format!("http://127.0.0.1:{}", 1000 + number).parse().unwrap();
        let settings = ReplicaSettings { breaker: Some(manual_breaker()), ..Default::default() };
        Rc::new(Self {
            limits: Limits::build("up", &UpstreamSettings::default()).unwrap(),
            places: Default::default(),
            replicas: Replicas::new("up", &Vec::from_iter((0..count).map(url)), settings, None)
                .unwrap(),
            down: None.into(),
            last_arrival: vec![Instant::now(); count].into(),
            story: Default::default(),
        })
    }

    async fn request(self: Rc<Self>, handling: Handling, path: String, client: u32, is_read: bool) {
        let (replicas, reached) = (self.replicas.list(), Cell::new(0));
        let has_server = replicas.len() > 1 || self.down.get().is_none();
        let work = Work {
            holder: Holder { route: None, client: Ipv4Addr::from(client).into(), path: &path },
            scope: if is_read { "GET /*" } else { "POST /*" },
            deadline: Deadline::NEVER,
            timeout: Some(self.limits.timeout),
            is_streamed: false,
            is_repeatable: is_read,
            is_read,
            reports_later: false,
            sticky: None,
        };
        let attempt = async |number: usize| {
            if self.down.get() == Some(number) {
                return Err(Fault::connect_failed(ErrorKind::ConnectionRefused));
            }
            reached.update(|count| count + 1);
            self.last_arrival.borrow_mut()[number] = Instant::now();
            sleep(Duration::from_millis(match handling {
                Serves { milliseconds } => milliseconds,
                Hangs => 3_600_000,
                _ => 1,
            }))
            .await;
            match handling {
                Serves { .. } | Hangs => Ok(()),
                Status(status) => Err(Fault::Status(
                    FailedStatus { status, blame: None, is_retried: true }.into(),
                )),
                HangsUp => Err(Fault::disconnected(ErrorKind::UnexpectedEof)),
                Malformed => Err(Fault::unusable("not HTTP")),
            }
        };
        let number_of = |replica| replicas.iter().position(|it| Arc::ptr_eq(it, replica)).unwrap();
        let result = self
            .limits
            .run(&self.places, &replicas, work, |to, _| attempt(number_of(to.replica)))
            .await;
        let story = self.story.borrow();
        assert!(reached.get() <= if is_read { 2 } else { 1 }, "{story}");
        assert!(
            result.is_ok() || !has_server || !matches!(handling, Serves { .. }),
            "{result:?} in {story}"
        );
    }
}

/// A stretch of steady traffic, of which a share is unusual in one way.
#[derive(Debug)]
struct Phase {
    seconds: u64,
    per_second: u64,
    usual: Handling,
    unusual: Handling,
    unusual_percent: u32,
    has_distinct_urls: bool,
    down: Option<usize>,
}

impl Phase {
    fn random(replicas: usize) -> Self {
        let serves = |choices: &[u64]| Serves { milliseconds: *fastrand::choice(choices).unwrap() };
        let long_poll = serves(&[4000, 25_000]);
        let unusual =
            fastrand::choice([Status(500), Status(503), HangsUp, Hangs, Malformed, long_poll])
                .unwrap();
        // Together, the slow requests stay within the stated limit of 4,096 at once.
        let is_slow = unusual == Hangs || unusual == long_poll;
        Self {
            seconds: if is_slow { fastrand::u64(5..70) } else { fastrand::u64(1..6) },
            per_second: fastrand::choice([5, 50, if is_slow { 55 } else { 500 }]).unwrap(),
            usual: serves(&[1, 5, 200, 2000]),
            unusual,
            unusual_percent: fastrand::choice([0, 5, 50, 95]).unwrap(),
            has_distinct_urls: fastrand::bool(),
            down: (fastrand::u8(..3) == 0).then(|| fastrand::usize(..replicas)),
        }
    }

    async fn offer(&self, world: &Rc<World>, requests: &mut JoinSet<()>) {
        world.story.borrow_mut().push_str(&format!("\n{self:?}"));
        world.down.set(self.down);
        for number in 0..self.seconds * self.per_second {
            let (handling, path) = match fastrand::u32(..100) < self.unusual_percent {
                true if self.has_distinct_urls => (self.unusual, format!("/unusual/{number}")),
                true => (self.unusual, "/unusual".into()),
                false => (self.usual, "/".into()),
            };
            requests.spawn_local(world.clone().request(
                handling,
                path,
                fastrand::u32(..50),
                fastrand::u8(..4) > 0,
            ));
            sleep(Duration::from_secs(1) / self.per_second as u32).await;
        }
    }
}

async fn finish(mut requests: JoinSet<()>) {
    while let Some(request) = requests.join_next().await {
        request.unwrap();
    }
}

async fn assert_a_returning_replica_gets_traffic_within_half_a_second() {
    let (world, mut requests, quick) = (World::new(3), JoinSet::new(), Serves { milliseconds: 5 });
    let phase = |seconds, down| Phase {
        seconds,
        per_second: 100,
        usual: quick,
        unusual: Serves { milliseconds: 25_000 },
        unusual_percent: 30,
        has_distinct_urls: false,
        down,
    };
    phase(7, Some(0)).offer(&world, &mut requests).await;
    let (back, resumed) = (Instant::now(), phase(1, None));
    let half =
        tokio::time::timeout(Duration::from_millis(500), resumed.offer(&world, &mut requests));
    assert!(half.await.is_err() && world.last_arrival.borrow()[0] >= back);
    finish(requests).await;
}

/// It is one test, since the replicas' clock must not be shared between paused runtimes.
#[tokio::test(start_paused = true)]
async fn no_request_fails_that_a_replica_would_have_served() {
    let simulation = async {
        for seed in 0..40 {
            fastrand::seed(seed);
            let count = if seed % 2 == 0 { 1 } else { 3 };
            let (world, mut requests) = (World::new(count), JoinSet::new());
            world.story.replace(format!("seed {seed}"));
            for _ in 0..5 {
                Phase::random(count).offer(&world, &mut requests).await;
            }
            world.down.set(None);
            sleep(Duration::from_secs(3600)).await;
            for client in 0..1000 {
                requests.spawn_local(world.clone().request(
                    Serves { milliseconds: 500 },
                    "/".into(),
                    client,
                    true,
                ));
            }
            finish(requests).await;
        }
        assert_a_returning_replica_gets_traffic_within_half_a_second().await;
    };
    LocalSet::new().run_until(simulation).await;
}
