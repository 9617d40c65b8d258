use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix_rt::System;
use client::{Error, ReplicaSettings, Reply, Upstream};
use resilience::{Breaker, Policy, State};
use testkit::{Answer, ClosedPort, Upstream as Server};

type Records = Arc<Mutex<Vec<SocketAddr>>>;

/// An upstream with one attempt and a touchy breaker, whose name resolves to the records.
fn named(addresses: &[SocketAddr], refresh: Duration) -> (Upstream, Records) {
    let records = Arc::new(Mutex::new(addresses.to_vec()));
    let read = records.clone();
    let resolver = Arc::new(move |_: &str, _| Ok(read.lock().expect("the records").clone()));
    let policy =
        Policy::builder("shop").breaker(Breaker::consecutive(1)).build().expect("a policy");
    let upstream = Upstream::new("http://shop.test".parse().expect("a URL"), policy);
    (upstream.with_replicas(ReplicaSettings { resolver, refresh, ..Default::default() }), records)
}

async fn post(upstream: &Upstream) -> Result<u32, Error> {
    upstream.post("/").json(&1).send(Reply::json).await
}

const LONG: Duration = Duration::from_secs(3600);

#[test]
fn every_address_of_a_name_gets_traffic_under_that_name() {
    let servers = [1, 2, 3].map(|number| Server::start(move |_| Answer::json(200, number)));
    let (upstream, _) = named(&servers.each_ref().map(Server::address), LONG);
    System::new().block_on(async {
        while servers.iter().any(|server| server.calls() < 5) {
            post(&upstream).await.unwrap();
            assert!(servers.iter().map(Server::calls).sum::<usize>() < 20_000);
        }
    });
    assert!(servers.iter().all(|server| server.connections() == 1));
    assert_eq!(servers[0].seen()[0].header("host"), Some("shop.test"));
}

#[test]
fn a_refused_post_moves_on_without_spending_an_attempt_or_opening_the_breaker() {
    let (server, closed) =
        (Server::start(|_| Answer::json(200, 1)), [(); 3].map(|()| ClosedPort::hold()));
    let addresses: Vec<_> =
        closed.iter().map(ClosedPort::address).chain([server.address()]).collect();
    System::new().block_on(async {
        for _ in 0..20 {
            let (upstream, _) = named(&addresses, LONG);
            assert_eq!(post(&upstream).await.unwrap(), 1);
            assert_eq!(upstream.policy().breaker().unwrap().state(), State::Closed);
        }
    });
    assert_eq!(server.calls(), 20);
}

#[test]
fn a_name_with_no_reachable_address_fails_once_for_the_breaker() {
    let closed = [(); 2].map(|()| ClosedPort::hold());
    System::new().block_on(async {
        for addresses in [&closed.each_ref().map(ClosedPort::address)[..], &[]] {
            let (upstream, _) = named(addresses, LONG);
            assert!(
                post(&upstream).await.unwrap_err().to_string().contains("could not be reached")
            );
            assert_eq!(upstream.policy().breaker().unwrap().snapshot().totals.failures, 1);
        }
    });
}

#[test]
fn a_name_is_looked_up_again_and_outlives_a_failed_lookup() {
    let [old, new] = [1, 2].map(|number| Server::start(move |_| Answer::json(200, number)));
    let (upstream, records) = named(&[old.address()], Duration::ZERO);
    System::new().block_on(async {
        assert_eq!(post(&upstream).await.unwrap(), 1);
        *records.lock().unwrap() = vec![new.address()];
        while post(&upstream).await.unwrap() != 2 {
            assert!(old.calls() < 1000);
        }
        records.lock().unwrap().clear();
        for _ in 0..5 {
            assert_eq!(post(&upstream).await.unwrap(), 2);
        }
    });
}
