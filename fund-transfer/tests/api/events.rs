use std::thread;

use serde_json::{Value, json};
use testkit::{Signal, at_once, wait_until};

use crate::{
    bank::Bank,
    client::{each, next_link, transfer_body},
};

on_both_databases!(
    the_feed_has_every_change_and_no_refusal,
    a_reader_sees_every_change_once_and_in_order_while_replicas_write,
);

fn the_feed_has_every_change_and_no_refusal(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 10);
    service.hold("H", "usd-1", "usd-2-shop", 5).ok();
    service.transfer("X", "usd-1", "usd-3", 6).assert_code(422, "insufficient_funds");
    service.capture("C", "H", 4).ok();
    service.change("freeze", "F", "usd-1").ok();
    let all = service.events("limit=3");
    assert_eq!(each(&all, "type"), json!(["deposit", "hold", "capture", "freeze"]));
    assert_eq!(each(&all, "cursor"), json!([1, 2, 3, 4]));
    assert_eq!(
        service.named("shop", "").events("account=usd-2-shop&limit=1"),
        json!([all[1], all[2]])
    );
    assert_eq!(service.get("getEvents?after=4&wait=20ms").ok(), json!([]));
    service.get("getEvents?after=5").assert_code(409, "cursor_ahead");
    service.get("getEvents?after=-1").assert_problem(400, "after");
    service.get("getEvents?wait=forever").assert_problem(400, "wait");
}

fn a_reader_sees_every_change_once_and_in_order_while_replicas_write(bank: Bank) {
    let replicas = at_once(3, |_| bank.start());
    replicas[0].fund("usd-1", 1000);
    let seen = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (mut next, mut seen) = ("getEvents?limit=7&wait=5".to_owned(), Vec::new());
            wait_until("the reader has every event", || {
                let page = replicas[2].get(&next);
                seen.extend(page.ok().as_array().unwrap().iter().cloned());
                next = next_link(&page).unwrap();
                seen.len() > 240
            });
            Value::from(seen)
        });
        at_once(8, |client| {
            for turn in 0..10 {
                let transfer =
                    |part| transfer_body(&format!("{client}-{turn}{part}"), "usd-1", "usd-2", 1);
                replicas[client % 2].batch(turn % 2 == 0, &["a", "b", "c"].map(transfer)).ok();
            }
        });
        reader.join().unwrap()
    });
    assert_eq!(each(&seen, "cursor"), json!((1..=241).collect::<Vec<_>>()));
    assert_eq!(seen, replicas[0].events(""));
    let times: Vec<String> = serde_json::from_value(each(&seen, "createdAt")).unwrap();
    assert!(times.is_sorted());
}

#[test]
fn a_long_poll_ends_with_a_page_at_its_deadline_and_at_a_shutdown() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    let hasty = service.request("GET", "getEvents?wait=1h").header("x-time-left-ms", "1000");
    assert_eq!(hasty.send().ok(), json!([]));
    thread::scope(|scope| {
        let poll = scope.spawn(|| service.get("getEvents?wait=1h&account=usd-waiting"));
        let has_begun =
            || bank.accounts.seen().iter().any(|seen| seen.target.ends_with("usd-waiting"));
        wait_until("the poll has begun", has_begun);
        service.process.signal(Signal::SIGTERM);
        assert_eq!(poll.join().unwrap().ok(), json!([]));
    });
}
