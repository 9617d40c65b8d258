//! What a client that the gateway has named may do.

use serde_json::{Value, json};

use crate::{
    bank::Bank,
    client::{each, transfer_body, was_replayed},
};

on_both_databases!(
    a_client_reads_and_spends_only_its_own_accounts,
    one_clients_id_neither_replays_blocks_nor_reveals_anothers,
    only_the_payee_captures_voids_and_refunds,
    an_id_that_two_payers_have_used_needs_their_name,
);

const ALICE: &str = "usd-1-alice";
const BOB: &str = "usd-2-bob";
const SHOP: &str = "usd-3-shop";

fn a_client_reads_and_spends_only_its_own_accounts(bank: Bank) {
    let service = bank.start();
    let (alice, admin) =
        (service.named("alice", "bank:administrator"), service.named("ops", "a bank:admin"));
    [ALICE, BOB, "usd-4"].iter().for_each(|account| admin.fund(account, 10));
    for other in [BOB, "usd-4"] {
        for read in ["getBalance/", "getTxnForAccount/", "getStatement/", "getEvents?account="] {
            alice.get(&format!("{read}{other}")).assert_code(403, "forbidden");
            alice.get(&format!("{read}{ALICE}")).ok();
            admin.get(&format!("{read}{other}")).ok();
        }
        for refused in [
            alice.transfer("X", other, ALICE, 1),
            alice.hold("X", other, ALICE, 1),
            alice.cash("withdraw", "X", other, 1),
            alice.change("close", "X", other),
            alice.batch(
                true,
                &[transfer_body("X", ALICE, other, 1), transfer_body("Y", other, ALICE, 1)],
            ),
        ] {
            refused.assert_code(403, "forbidden");
        }
    }
    for refused in [
        alice.cash("deposit", "X", ALICE, 1),
        alice.change("freeze", "X", ALICE),
        alice.change("unfreeze", "X", ALICE),
        alice.get("getTransactions"),
        alice.get("getEvents"),
        alice.get("getBalance/funding:USD"),
        alice.get("getBalance/usd-5-bob"),
        service.named("", "").get("getBalance/usd-4"),
    ] {
        refused.assert_code(403, "forbidden");
    }
    assert_eq!(alice.transfer("T", ALICE, BOB, 1).ok()["madeBy"], "alice");
    alice.cash("withdraw", "W", ALICE, 9).ok();
    alice.change("close", "C", ALICE).ok();
    service.transfer("T", BOB, "usd-4", 1).ok();
    let makers = json!(["ops", "ops", "ops", "alice", "alice", "alice", null]);
    assert_eq!(each(&admin.events(""), "madeBy"), makers);
}

fn one_clients_id_neither_replays_blocks_nor_reveals_anothers(bank: Bank) {
    let service = bank.start();
    let [alice, bob, eve] = ["alice", "bob", "eve"].map(|name| service.named(name, ""));
    [ALICE, BOB].iter().for_each(|account| service.fund(account, 10));
    let probes = || {
        let by_name = json!({"transactionId": "R", "originalId": "T", "madeBy": "alice"});
        [
            eve.get("getTransaction/T"),
            eve.get("getTransaction/T?madeBy=alice"),
            eve.transfer("T", ALICE, SHOP, 1),
            eve.refund("R", "T", Value::Null),
            eve.post("refund", by_name),
        ]
        .map(|reply| (reply.status, reply.text()))
    };
    let before = probes();
    let first = alice.transfer("T", ALICE, SHOP, 1);
    assert_eq!(probes(), before);

    for (client, amount) in [(&bob, 2), (&service.named("ops", "bank:admin"), 3), (&*service, 4)] {
        let own = client.transfer("T", BOB, SHOP, amount);
        assert!(!was_replayed(&own));
        assert_eq!(client.get("getTransaction/T").ok(), own.ok());
    }
    assert_eq!(alice.transfer("T", ALICE, SHOP, 1).body, first.body);
    assert_eq!(service.balance(SHOP), 10);
}

fn only_the_payee_captures_voids_and_refunds(bank: Bank) {
    let service = bank.start();
    let [alice, shop, eve] = ["alice", "shop", "eve"].map(|name| service.named(name, ""));
    service.fund(ALICE, 30);
    ["H1", "H2", "H3"].iter().for_each(|id| drop(alice.hold(id, ALICE, SHOP, 10).ok()));
    alice.capture("C", "H1", 0.01).assert_code(403, "forbidden");
    alice.void("V", "H1").assert_code(403, "forbidden");
    eve.void("V", "H1").assert_code(422, "unknown_transaction");
    assert_eq!(shop.get("getTransaction/H1").ok()["state"], "open");

    let capture = shop.capture("C", "H1", 8).ok();
    assert_eq!([&capture["madeBy"], &capture["originalMadeBy"]], ["shop", "alice"]);
    assert!(was_replayed(&shop.capture("C", "H1", 8)));
    shop.void("V", "H2").ok();
    service.named("ops", "bank:admin").void("V", "H3").ok();
    let by_name = json!({"transactionId": "R", "originalId": "C", "madeBy": "shop"});
    alice.post("refund", by_name).assert_code(403, "forbidden");
    shop.refund("R", "C", 3).ok();
    assert_eq!(alice.figures(ALICE), [25, 0, 25]);
}

fn an_id_that_two_payers_have_used_needs_their_name(bank: Bank) {
    let service = bank.start();
    let [alice, bob, shop] = ["alice", "bob", "shop"].map(|name| service.named(name, ""));
    [ALICE, BOB].iter().for_each(|account| service.fund(account, 10));
    alice.hold("H", ALICE, SHOP, 1).ok();
    bob.hold("H", BOB, "usd-9", 2).ok();
    let first = shop.capture("C1", "H", Value::Null);
    assert_eq!(first.ok()["accountFrom"], ALICE);

    service.hold("H", BOB, SHOP, 3).ok();
    assert_eq!(shop.capture("C1", "H", Value::Null).body, first.body);
    shop.capture("C2", "H", Value::Null).assert_code(422, "ambiguous_id");
    shop.get("getTransaction/H").assert_code(422, "ambiguous_id");
    service.named("ops", "bank:admin").void("V", "H").assert_code(422, "ambiguous_id");
    assert_eq!(shop.get("getTransaction/H?madeBy=alice").ok()["state"], "captured");
    let operators = json!({"transactionId": "C2", "holdId": "H", "madeBy": ""});
    assert_eq!(shop.post("capture", operators).ok()["amount"], 3);
}
