//! Requests that arrive together, at two replicas that started together on one database.

use std::{io::Write, net::TcpStream};

use serde_json::{Value, json};
use testkit::{at_once, wait_until};

use crate::{
    bank::Bank,
    client::{BASE, each, transfer_body, was_replayed, with},
};

on_both_databases!(
    opposite_transfers_at_once_all_succeed,
    a_replica_that_has_long_written_alone_notices_another_and_a_replay,
    only_as_many_win_as_the_balance_covers,
    one_id_sent_by_many_is_posted_once_on_a_first_posting,
    a_request_that_the_database_refuses_spoils_no_other,
    a_hold_ends_once_however_many_try,
    holds_and_transfers_never_spend_the_same_money,
    racing_refunds_never_exceed_their_payment,
    overlapping_atomic_batches_each_move_all_or_nothing,
    nothing_is_posted_between_a_freeze_and_its_end_or_after_a_close,
    a_client_that_leaves_is_wholly_served_or_not_at_all,
);

fn opposite_transfers_at_once_all_succeed(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    let accounts = ["usd-a", "usd-b"];
    accounts.iter().for_each(|account| replicas[0].fund(account, 1000));
    at_once(16, |client| {
        let (from, to) = (accounts[client % 2], accounts[1 - client % 2]);
        for turn in 0..20 {
            replicas[client / 8].transfer(&format!("T{client}-{turn}"), from, to, 1).ok();
        }
    });
    assert_eq!(accounts.map(|account| replicas[1].balance(account)), [1000, 1000]);
    assert!(bank.assert_audit_passes().contains("322 postings"));
}

fn only_as_many_win_as_the_balance_covers(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 100);
    let race =
        |client: usize| replicas[client % 2].transfer(&format!("T{client}"), "usd-a", "usd-b", 30);
    let (won, lost): (Vec<_>, Vec<_>) =
        at_once(48, race).into_iter().partition(|r| r.status == 200);
    lost.iter().for_each(|reply| reply.assert_problem(422, "insufficient funds"));
    assert_eq!(won.len(), 3);
    assert_eq!([replicas[0].balance("usd-a"), replicas[0].balance("usd-b")], [10, 90]);
    bank.assert_audit_passes();
}

fn one_id_sent_by_many_is_posted_once_on_a_first_posting(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    let deposit = |client: usize| {
        replicas[client % 2].cash("deposit", &format!("D{}", client / 8), "usd-new", 7)
    };
    let replies = at_once(32, deposit);
    assert!(replies.iter().all(|reply| reply.status == 200));
    assert_eq!(replies.iter().filter(|reply| !was_replayed(reply)).count(), 4);
    assert_eq!(replicas[0].balance("usd-new"), 28);
}

fn a_request_that_the_database_refuses_spoils_no_other(bank: Bank) {
    let service = bank.start();
    let veto = match bank.postgres {
        Some(_) => "ALTER TABLE entries ADD CHECK (amount <> 1300)",
        None => {
            "CREATE TRIGGER veto BEFORE INSERT ON entries WHEN new.amount = 1300 \
             BEGIN SELECT RAISE(ABORT, 'unlucky'); END"
        }
    };
    bank.sql(veto).unwrap();
    at_once(32, |client| {
        for turn in 0..5 {
            let id = format!("D{client}-{turn}");
            match client % 8 {
                0 => service
                    .cash("deposit", &id, "usd-a", 13)
                    .assert_problem(422, "database refused"),
                _ => drop(service.cash("deposit", &id, "usd-a", 1).ok()),
            }
        }
    });
    assert_eq!(service.balance("usd-a"), 28 * 5);
    let count = |name| service.http.metric(&format!("fund_transfer_ledger_{name}_total"), &[]);
    assert!(count("commits").unwrap() < count("requests").unwrap(), "requests shared commits");
    bank.assert_audit_passes();
}

fn a_client_that_leaves_is_wholly_served_or_not_at_all(bank: Bank) {
    let service = bank.start();
    service.fund("usd-a", 100);
    at_once(40, |client| {
        let body = transfer_body(&format!("T{client}"), "usd-a", "usd-b", 1).to_string();
        let request = format!(
            "POST {BASE}/newFundTransferRequest HTTP/1.1\r\nhost: bank\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut socket = TcpStream::connect(service.http.address()).unwrap();
        socket.write_all(request.as_bytes()).unwrap();
        // Leave at every stage of the request's way.
        std::thread::sleep(std::time::Duration::from_micros(400 * client as u64));
    });
    bank.assert_audit_passes();
    for client in 0..40 {
        let id = format!("T{client}");
        wait_until("it is posted", || service.transfer(&id, "usd-a", "usd-b", 1).status == 200);
    }
    assert_eq!([service.balance("usd-a"), service.balance("usd-b")], [60, 40]);
}

fn a_replica_that_has_long_written_alone_notices_another_and_a_replay(bank: Bank) {
    let (lone, other) = (bank.start(), bank.start());
    let write_alone = |round: &str| {
        (0..20).for_each(|turn| {
            drop(lone.cash("deposit", &format!("{round}{turn}"), "usd-a", 1).ok())
        });
    };
    write_alone("a");
    other.cash("withdraw", "W", "usd-a", 20).ok();
    lone.cash("withdraw", "X", "usd-a", 20).assert_problem(422, "insufficient funds");
    write_alone("b");
    assert!(was_replayed(&lone.cash("withdraw", "X", "usd-a", 20)));
    write_alone("c");
    other.cash("deposit", "D", "usd-a", 60).ok();
    lone.cash("withdraw", "Y", "usd-a", 100).ok();
    assert_eq!(lone.balance("usd-a"), 0);
    bank.assert_audit_passes();
}

fn a_hold_ends_once_however_many_try(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 100);
    let mut captured = 0;
    for round in 0..8 {
        // The shortest of these holds expire during the race.
        let (hold, lifetime) = (format!("H{round}"), format!("{}ms", 1 << (2 * round)));
        replicas[0]
            .post("hold", with(transfer_body(&hold, "usd-a", "usd-b", 10), "expiresIn", lifetime))
            .ok();
        at_once(12, |client| {
            let (replica, id) = (&replicas[client % 2], format!("E{round}-{client}"));
            let reply =
                if client < 8 { replica.capture(&id, &hold, 7) } else { replica.void(&id, &hold) };
            assert!(reply.status == 200 || reply.text().contains("has ended"), "{reply:?}");
        });
        let events = replicas[1].events("");
        let ends: Vec<_> =
            events.as_array().unwrap().iter().filter(|it| it["holdId"] == *hold).collect();
        assert_eq!(ends.len(), 1, "{ends:?}");
        captured += if ends[0]["type"] == "capture" { 7 } else { 0 };
    }
    assert_eq!(replicas[1].figures("usd-a"), [100 - captured, 0, 100 - captured]);
    bank.assert_audit_passes();
}

fn holds_and_transfers_never_spend_the_same_money(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 100);
    let statuses = at_once(32, |client| {
        let action = ["hold", "newFundTransferRequest"][client / 2 % 2];
        replicas[client % 2]
            .post(action, transfer_body(&client.to_string(), "usd-a", "usd-b", 30))
            .status
    });
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 3);
    assert_eq!(replicas[1].figures("usd-a")[2], 10);
    bank.assert_audit_passes();
}

fn racing_refunds_never_exceed_their_payment(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 1);
    replicas[0].fund("jpy-b", 1000);
    replicas[0].transfer("T", "usd-a", "jpy-b", 1).ok();
    let replies = at_once(32, |client| replicas[client % 2].refund(&client.to_string(), "T", 0.05));
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    lost.iter().for_each(|reply| reply.assert_code(422, "amount_exceeds_payment"));
    assert_eq!(won.len(), 20);
    assert_eq!([replicas[0].balance("usd-a"), replicas[0].balance("jpy-b")], [1, 1000]);
    bank.assert_audit_passes();
}

fn overlapping_atomic_batches_each_move_all_or_nothing(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 55);
    // Two clients send each order, which is a payment and its fee.
    let statuses = at_once(24, |client| {
        let order = client / 2;
        let payment = transfer_body(&format!("P{order}"), "usd-a", "usd-b", 1);
        let fee = transfer_body(&format!("F{order}"), "usd-a", "usd-c", 9);
        replicas[client % 2].batch(true, &[payment, fee]).status
    });
    assert!(statuses.chunks(2).all(|pair| pair[0] == pair[1]), "{statuses:?}");
    assert_eq!(["usd-a", "usd-b", "usd-c"].map(|it| replicas[0].balance(it)), [5, 5, 45]);
    bank.assert_audit_passes();
}

fn nothing_is_posted_between_a_freeze_and_its_end_or_after_a_close(bank: Bank) {
    let replicas = at_once(2, |_| bank.start());
    replicas[0].fund("usd-a", 1000);
    at_once(7, |client| {
        for turn in 0..20 {
            let (replica, id) = (&replicas[client % 2], format!("{client}-{turn}"));
            let reply = match client {
                0 => replica.change(["freeze", "unfreeze"][turn % 2], &id, "usd-a"),
                1 => replica.change("close", &id, &format!("usd-{turn}")),
                _ => replica.transfer(&id, "usd-a", &format!("usd-{turn}"), 1),
            };
            let codes = [
                Value::Null,
                json!("account_frozen"),
                json!("account_closed"),
                json!("account_not_empty"),
            ];
            assert!(codes.contains(&reply.json()["code"]), "{reply:?}");
        }
    });
    let kinds = each(&replicas[1].events("account=usd-a"), "type");
    assert!(
        kinds.as_array().unwrap().windows(2).all(|it| it[0] != "freeze" || it[1] == "unfreeze")
    );
    for turn in 0..20 {
        let balance = replicas[0].get(&format!("getBalance/usd-{turn}")).ok();
        assert!(balance["state"] == "open" || balance["balance"] == 0, "{balance}");
    }
    bank.assert_audit_passes();
}
