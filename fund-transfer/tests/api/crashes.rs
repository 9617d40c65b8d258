//! Processes die under load. Then every id is sent again, and the books must be exact.

use std::{
    collections::HashSet,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use serde_json::Value;
use testkit::{Http, Signal, at_once, wait_until};

use crate::bank::{BASE, Bank, Replica, program, transfer_body, was_replayed};

on_both_databases!(killing_the_service_loses_and_doubles_nothing, a_killed_replica_harms_no_other);

const CLIENTS: usize = 16;
const ACCOUNTS: [&str; 5] = ["jpy-0", "jpy-1", "jpy-2", "jpy-3", "jpy-4"];
const OPENING: i64 = 500;

struct Sent {
    id: String,
    from: usize,
    to: usize,
    amount: i64,
    /// The status and body, if a final answer came.
    answer: Option<(u16, Vec<u8>)>,
}

impl Sent {
    fn body(&self) -> Value {
        transfer_body(&self.id, ACCOUNTS[self.from], ACCOUNTS[self.to], self.amount)
    }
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
            let (id, from) = (format!("T{client}-{}", all.len()), random.usize(..5));
            let to = (from + random.usize(1..5)) % 5;
            let mut sent = Sent { id, from, to, amount: random.i64(1..200), answer: None };
            let request =
                replicas[replica].request("POST", &format!("{BASE}/newFundTransferRequest"));
            match request.json(sent.body()).try_send() {
                Ok(reply) if reply.status < 500 => {
                    sent.answer = Some((reply.status, reply.body));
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

fn assert_exact(bank: &Bank, service: &Replica, sent: &[Sent]) {
    let posted = at_once(CLIENTS, |client| {
        let share = sent.iter().skip(client).step_by(CLIENTS);
        let send_again = |sent: &&Sent| {
            let again = service.post("newFundTransferRequest", sent.body());
            assert!([200, 422].contains(&again.status), "{again:?}");
            if let Some(answer) = &sent.answer {
                assert!(was_replayed(&again), "{} was answered, and then lost", sent.id);
                assert_eq!((again.status, &again.body), (answer.0, &answer.1));
            }
            again.status == 200
        };
        share.filter(send_again).collect::<Vec<_>>()
    })
    .concat();
    let mut tally = [OPENING; 5];
    for sent in &posted {
        tally[sent.from] -= sent.amount;
        tally[sent.to] += sent.amount;
    }
    assert_eq!(ACCOUNTS.map(|account| service.balance(account)), tally);
    let listed = service.pages("getTransactions?limit=1000").concat();
    assert_eq!(listed.len(), posted.len() + ACCOUNTS.len());
    let listed: HashSet<_> = listed.into_iter().collect();
    assert!(posted.iter().all(|sent| listed.contains(&sent.id)));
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
    let client = |sent: &Sent| sent.id[1..sent.id.find('-').unwrap()].parse::<usize>().unwrap();
    assert!(
        sent.iter().filter(unanswered).all(|sent| client(sent) % 2 == 1),
        "the other never failed"
    );
    assert_exact(&bank, &steady, &sent);
}
