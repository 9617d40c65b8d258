//! Processes die under load. Then every id is sent again, and the books must be exact.

use std::{
    collections::HashMap,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use serde_json::{Value, json};
use testkit::{Http, Signal, at_once, wait_until};

use crate::{
    bank::{Bank, Replica, program},
    client::{BASE, transfer_body, was_replayed, with},
};

on_both_databases!(killing_the_service_loses_and_doubles_nothing, a_killed_replica_harms_no_other);

const CLIENTS: usize = 16;
const ACCOUNTS: [&str; 5] = ["jpy-0", "jpy-1", "jpy-2", "jpy-3", "jpy-4"];
const OPENING: i64 = 1500;

struct Sent {
    client: usize,
    action: &'static str,
    body: Value,
    /// The status and body, if a final answer came.
    answer: Option<(u16, Value)>,
}

/// A client's next request. Each turn of ten has every kind of write, and follows a hold or a
/// payment with what depends on it.
fn next_request(client: usize, step: usize, random: &mut fastrand::Rng) -> Sent {
    let (id, earlier) = (format!("T{client}-{step}"), format!("T{client}-{}", step.max(1) - 1));
    let mut transfer = |id: &str| {
        let from = random.usize(..5);
        transfer_body(
            id,
            ACCOUNTS[from],
            ACCOUNTS[(from + random.usize(1..5)) % 5],
            random.i64(2..200),
        )
    };
    let own_account = json!({"transactionId": id, "account": format!("jpy-own{client}")});
    let (action, body) = match step % 10 {
        0 => ("newFundTransferRequest", transfer(&id)),
        1 | 4 => ("refund", json!({"transactionId": id, "originalId": earlier, "amount": 1})),
        2 => ("hold", transfer(&id)),
        3 => ("capture", json!({"transactionId": id, "holdId": earlier, "amount": 2})),
        5 => ("hold", with(transfer(&id), "expiresIn", ["20ms", "1h"][step / 10 % 2])),
        6 => ("void", json!({"transactionId": id, "holdId": earlier})),
        7 => (["freeze", "unfreeze"][step / 10 % 2], own_account),
        kind => {
            let transfers = ["a", "b", "c"].map(|part| transfer(&format!("{id}{part}")));
            ("batch", json!({"atomic": kind == 8, "transfers": transfers}))
        }
    };
    Sent { client, action, body, answer: None }
}

/// Runs `trouble` under load on `replicas`. Its argument waits until a replica has given more
/// final answers.
fn under_load(replicas: &[Http], trouble: impl FnOnce(&dyn Fn(usize))) -> Vec<Sent> {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let (stop, answered) = (AtomicBool::new(false), [const { AtomicUsize::new(0) }; 2]);
    let client = |client: usize| {
        let (mut random, replica) =
            (fastrand::Rng::with_seed(client as u64), client % replicas.len());
        let mut all = Vec::new();
        while !stop.load(Relaxed) {
            let mut sent = next_request(client, all.len(), &mut random);
            let request = replicas[replica].request("POST", &format!("{BASE}/{}", sent.action));
            match request.json(&sent.body).try_send() {
                // An independent batch reports a failure within its 200.
                Ok(reply) if reply.status < 500 && !reply.text().contains("same transactionId") => {
                    sent.answer = Some((reply.status, reply.json()));
                    answered[replica].fetch_add(1, Relaxed);
                }
                failed => {
                    assert!(failed.iter().all(|reply| reply.text().contains("same transactionId")));
                    thread::sleep(std::time::Duration::from_millis(50));
                }
            }
            all.push(sent);
        }
        all
    };
    thread::scope(|scope| {
        let load = scope.spawn(|| at_once(CLIENTS, client));
        let stopping = StopOnDrop(&stop);
        trouble(&|replica| {
            let goal = answered[replica].load(Relaxed) + 40;
            wait_until("transfers are answered", || answered[replica].load(Relaxed) >= goal);
        });
        drop(stopping);
        load.join().unwrap().into_iter().flatten().collect()
    })
}

fn funded(bank: &Bank) -> Replica {
    let service = bank.start();
    ACCOUNTS.iter().for_each(|account| service.fund(account, OPENING));
    service
}

fn restart(bank: &Bank, replica: &mut Replica) {
    replica.process.kill();
    *replica = bank.launch(&mut Command::new(program()), replica.http.address().port());
}

/// The transactions and the refusals in a response, without the marks of a replay.
fn results(mut body: Value) -> Vec<Value> {
    let mut results =
        body.get_mut("results").map_or(vec![], |it| it.take().as_array().unwrap().clone());
    results.iter_mut().for_each(|result| drop(result.as_object_mut().unwrap().remove("replayed")));
    if results.is_empty() { vec![body] } else { results }
}

fn assert_exact(bank: &Bank, service: &Replica, sent: &[Sent]) {
    let before_resending = service.pages("getTransactions?limit=1000").concat();
    for batch in sent.iter().filter(|sent| sent.body["atomic"] == true) {
        let transfers = batch.body["transfers"].as_array().unwrap().iter();
        let stored =
            transfers.filter(|it| before_resending.iter().any(|id| it["transactionId"] == **id));
        assert!([0, 3].contains(&stored.count()), "part of {} was stored", batch.body);
    }
    let send_again = |sent: &Sent| {
        let is_stored =
            |(status, body): &&(u16, Value)| *status == 200 || body["code"] == "insufficient_funds";
        let again = service.post(sent.action, &sent.body);
        assert!([200, 422].contains(&again.status), "{again:?}");
        if let Some((status, body)) = sent.answer.as_ref().filter(is_stored) {
            assert!(was_replayed(&again), "{} was answered, and then lost", sent.body);
            assert_eq!((again.status, results(again.json())), (*status, results(body.clone())));
        }
        results(again.json())
    };
    let own = |client| {
        sent.iter().filter(|sent| sent.client == client).flat_map(send_again).collect::<Vec<_>>()
    };
    let posted = at_once(CLIENTS, own).concat().into_iter().filter(|it| it["code"].is_null());
    let posted: HashMap<_, _> = posted.map(|it| (it["transactionId"].clone(), it)).collect();

    let mut tally = [OPENING; 5];
    let moves_money =
        |it: &&Value| ["transfer", "capture", "refund"].iter().any(|kind| it["type"] == *kind);
    for posting in posted.values().filter(moves_money) {
        let place =
            |end: &str| ACCOUNTS.iter().position(|account| posting[end] == *account).unwrap();
        tally[place("accountFrom")] -= posting["amount"].as_i64().unwrap();
        tally[place("accountTo")] += posting["amount"].as_i64().unwrap();
    }
    assert_eq!(ACCOUNTS.map(|account| service.balance(account)), tally);
    let events = service.events("limit=1000");
    let events = events.as_array().unwrap().iter();
    let requested: Vec<_> =
        events.filter(|it| it["type"] != "expiry" && it["type"] != "deposit").collect();
    assert_eq!(requested.len(), posted.len());
    assert!(requested.iter().all(|event| posted.contains_key(&event["transactionId"])));
    bank.assert_audit_passes();
}

fn killing_the_service_loses_and_doubles_nothing(bank: Bank) {
    let mut service = funded(&bank);
    let sent = under_load(&[service.http.clone()], |answers_from| {
        for _ in 0..12 {
            answers_from(0);
            restart(&bank, &mut service);
        }
        answers_from(0);
        bank.assert_audit_passes();
    });
    assert!(sent.iter().any(|sent| sent.answer.is_none()), "the kills reached the clients");
    assert_exact(&bank, &service, &sent);
    let kinds = crate::client::each(&service.events("limit=1000"), "type");
    for kind in ["transfer", "hold", "capture", "void", "refund", "freeze"] {
        assert!(kinds.as_array().unwrap().contains(&kind.into()), "no {kind} was posted");
    }
}

fn a_killed_replica_harms_no_other(bank: Bank) {
    let (steady, mut victim) = (funded(&bank), bank.start());
    let sent = under_load(&[steady.http.clone(), victim.http.clone()], |answers_from| {
        for _ in 0..5 {
            answers_from(1);
            restart(&bank, &mut victim);
            answers_from(0);
        }
    });
    assert_exact(&bank, &victim, &sent);
}

#[test]
#[ignore = "needs postgresql"]
fn killing_postgres_loses_and_doubles_nothing() {
    let mut bank = Bank::on_postgres();
    let service = funded(&bank);
    let sent = under_load(std::slice::from_ref(&service.http), |answers_from| {
        for _ in 0..5 {
            answers_from(0);
            bank.postgres.as_mut().unwrap().restart();
        }
        answers_from(0);
    });
    assert_exact(&bank, &service, &sent);
}

#[test]
#[ignore = "needs postgresql"]
fn a_replica_frozen_mid_batch_holds_the_other_up_only_briefly() {
    let bank = Bank::on_postgres();
    let (steady, victim) = (funded(&bank), bank.start());
    let holds_the_lock = || {
        let stuck = "SELECT pg_sleep(0.4); \
                     SELECT count(*) FROM pg_stat_activity \
                     WHERE backend_xid IS NOT NULL AND state = 'idle in transaction' \
                     AND clock_timestamp() - state_change > '0.3 s'";
        bank.postgres.as_ref().unwrap().query(stuck) == "1"
    };
    let sent = under_load(&[steady.http.clone(), victim.http.clone()], |answers_from| {
        wait_until("the victim is frozen inside a transaction", || {
            victim.process.signal(Signal::SIGCONT);
            answers_from(1);
            victim.process.signal(Signal::SIGSTOP);
            holds_the_lock()
        });
        answers_from(0);
        victim.process.signal(Signal::SIGCONT);
        answers_from(1);
    });
    let unanswered = |sent: &&Sent| sent.answer.is_none();
    assert!(
        sent.iter().filter(unanswered).all(|sent| sent.client % 2 == 1),
        "the other never failed"
    );
    assert_exact(&bank, &steady, &sent);
}
