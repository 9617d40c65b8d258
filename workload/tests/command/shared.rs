//! Several workers on one run.

use std::{
    collections::HashSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, RwLock},
    thread,
    time::{Duration, Instant},
};

use testkit::{Answer, Signal, Upstream, wait_until};

use crate::rig::{Db, Job, echo, id_of, keys};

fn worker(db: &Db, api: &Upstream, name: &str) -> Job {
    let settings = [("FETCHER_LEASE", "2s"), ("API_HEADERS", &*format!("{{x-worker: {name}}}"))];
    Job::new(db, api, db).with(&settings).arg("--shared")
}

#[test]
#[ignore = "needs postgresql"]
fn workers_send_each_row_once_and_keep_to_one_rate() {
    let (db, times) = (Db::postgres().with_items(600), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let api = Upstream::start(move |seen| {
        noted.lock().unwrap().push(Instant::now());
        Answer::status(if id_of(seen) == 7 { 500 } else { 200 })
    });
    let settings = [("FETCHER_RATE", "200"), ("API_NUM_RETRIES", "0"), ("FETCHER_LEASE", "1m")];
    let workers = ["a", "b", "c"].map(|name| worker(&db, &api, name).with(&settings).start());
    for mut worker in workers {
        assert!(!worker.wait_for_exit().success() && worker.output().contains("1 rows failed"));
    }
    assert_eq!((api.calls(), keys(&api).len(), db.count("results")), (600, 600, 600));
    let seen = api.seen();
    assert!(seen.iter().map(|seen| seen.header("x-worker")).collect::<HashSet<_>>().len() > 1);
    let times = times.lock().unwrap();
    assert!(times[599] - times[0] > Duration::from_millis(2500), "three rates would take 1 s");
    assert_eq!(db.count("workload_claims"), 0);
}

#[test]
#[ignore = "needs postgresql"]
fn the_rows_of_a_killed_or_frozen_worker_end_with_one_result() {
    let db = Db::postgres().with_items(300);
    let api = Upstream::start(|seen| match seen.header("x-worker") {
        Some("healthy") => echo(seen),
        _ => echo(seen).after(Duration::from_millis(500)),
    });
    let has_sent = |name| api.seen().iter().any(|seen| seen.header("x-worker") == Some(name));
    let [mut killed, mut frozen] = ["killed", "frozen"].map(|name| worker(&db, &api, name).start());
    wait_until("both have rows", || has_sent("killed") && has_sent("frozen"));
    killed.kill();
    frozen.signal(Signal::SIGSTOP);
    Job::new(&db, &api, &db).fails("another copy");
    worker(&db, &api, "healthy").succeeds();
    assert_eq!(db.count("results"), 300);

    frozen.signal(Signal::SIGCONT);
    assert!(frozen.wait_for_exit().success());
    assert_eq!(db.rows("count(*), count(DISTINCT id)", "results"), ["300|300"]);
    assert!(keys(&api).len() == 300 && api.calls() < 340);
}

/// Relays to `port`, but passes nothing on while `cable` is locked for writing. Gives its own port.
fn relay(port: u16, cable: Arc<RwLock<()>>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let copy = move |mut from: TcpStream, mut to: TcpStream| {
        let cable = cable.clone();
        thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(read @ 1..) = from.read(&mut buffer) {
                drop(cable.read());
                _ = to.write_all(&buffer[..read]);
            }
            _ = to.shutdown(std::net::Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            copy(client.try_clone().unwrap(), server.try_clone().unwrap());
            copy(server, client);
        }
    });
    own_port
}

#[test]
#[ignore = "needs postgresql"]
fn a_worker_that_is_cut_off_loses_its_rows_and_stores_none_twice() {
    let (db, cable) = (Db::postgres().with_items(300), Arc::<RwLock<()>>::default());
    let Db::Postgres(server) = &db else { unreachable!() };
    let port = relay(server.port(), cable.clone()).to_string();
    let api = Upstream::start(|seen| match seen.header("x-worker") {
        Some("healthy") => echo(seen),
        _ => echo(seen).after(Duration::from_millis(500)),
    });
    let ports = ["PROVIDER_SOURCE", "WRITER_SINK"].map(|side| format!("{side}_CREDENTIALS_PORT"));
    let mut cut = worker(&db, &api, "cut").with(&[(&ports[0], &port), (&ports[1], &port)]).start();
    cut.wait_until("it has rows", |_| api.calls() > 0);
    let unplugged = cable.write();
    worker(&db, &api, "healthy").succeeds();
    drop(unplugged);
    assert!(cut.wait_for_exit().success());
    assert_eq!(db.rows("count(*), count(DISTINCT id)", "results"), ["300|300"]);
}
