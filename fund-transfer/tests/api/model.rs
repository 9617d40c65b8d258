//! Random requests against a model that is too simple to be wrong.

use std::collections::HashMap;

use serde_json::json;

use crate::bank::{Bank, was_replayed};

on_both_databases!(the_ledger_agrees_with_a_simple_model);

const ACCOUNTS: [&str; 4] = ["jpy-1", "jpy-2", "krw-3", "krw-4"];

/// Payer, payee and amount, in currencies that have no decimals.
type Request = (Option<usize>, Option<usize>, i64);

#[derive(Default)]
struct Model {
    balances: [i64; 4],
    answered: HashMap<String, (Request, u16)>,
    posted: Vec<String>,
}

impl Model {
    /// The status, and whether it is a replay.
    fn apply(&mut self, id: &str, request: Request) -> (u16, bool) {
        let (payer, payee, amount) = request;
        match self.answered.get(id) {
            Some((first, status)) if *first == request => return (*status, true),
            Some(_) => return (422, false),
            None if payer == payee || amount <= 0 => return (422, false),
            None => {}
        }
        if payer.is_some_and(|payer| self.balances[payer] < amount) {
            self.answered.insert(id.into(), (request, 422));
            return (422, false);
        }
        let converts = payer.zip(payee).is_some_and(|(payer, payee)| payer / 2 != payee / 2);
        let converted = amount * 10_345 / 1000;
        payer.inspect(|payer| self.balances[*payer] -= amount);
        payee.inspect(|payee| self.balances[*payee] += if converts { converted } else { amount });
        self.answered.insert(id.into(), (request, 200));
        self.posted.insert(0, id.into());
        (200, false)
    }
}

fn the_ledger_agrees_with_a_simple_model(bank: Bank) {
    let service = bank.start();
    let (mut random, mut model) = (fastrand::Rng::with_seed(2027), Model::default());
    let mut sent: Vec<(String, Request)> = Vec::new();
    for step in 0..500 {
        let [payer, payee] = [(); 2].map(|()| Some(random.usize(..4)));
        let amount = random.i64(-1..12) * 10_i64.pow(random.u32(..5));
        let fresh = [(None, payee, amount % 999), (payer, None, amount), (payer, payee, amount)];
        let fresh = fresh[random.usize(..4).min(2)];
        let (id, request) = match (random.choice(&sent).cloned(), random.u8(..8)) {
            (Some(earlier), 0) => earlier,
            (Some((id, _)), 1) => (id, fresh),
            _ => (format!("id{step}"), fresh),
        };
        let reply = match request {
            (Some(from), Some(to), amount) => {
                service.transfer(&id, ACCOUNTS[from], ACCOUNTS[to], amount)
            }
            (Some(from), _, amount) => service.cash("withdraw", &id, ACCOUNTS[from], amount),
            (_, to, amount) => service.cash("deposit", &id, ACCOUNTS[to.unwrap()], amount),
        };
        let expected = model.apply(&id, request);
        assert_eq!((reply.status, was_replayed(&reply)), expected, "{id} {request:?}: {reply:?}");
        sent.push((id, request));
    }
    assert_eq!(json!(ACCOUNTS.map(|account| service.balance(account))), json!(model.balances));
    assert_eq!(service.pages("getTransactions").concat(), model.posted);
    assert!(model.posted.len() > 150 && model.answered.len() > model.posted.len() + 20);
    bank.assert_audit_passes();
}
