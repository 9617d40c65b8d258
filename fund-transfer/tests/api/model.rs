//! Random requests against a model that is too simple to be wrong.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use testkit::Reply;

use crate::{
    bank::Bank,
    client::{Client, each, transfer_body, was_replayed},
};

on_both_databases!(the_ledger_agrees_with_a_simple_model);

/// These currencies have no decimals. Money rarely reaches the last account, so it gets closed.
const ACCOUNTS: [&str; 5] = ["jpy-0", "krw-1", "jpy-2", "krw-3", "jpy-4"];

#[derive(Clone, Debug, PartialEq)]
enum Request {
    Deposit(usize, i64),
    Withdraw(usize, i64),
    Transfer(Payment),
    Hold(Payment),
    Capture(String, Option<i64>),
    Void(String),
    Refund(String, Option<i64>),
    Change(&'static str, usize),
}

/// The payer, the payee and the amount.
type Payment = (usize, usize, i64);
/// A problem's code, or "ok".
type Code = &'static str;

#[derive(Clone, Default)]
struct Model {
    balances: [i64; 5],
    /// The last change of each account's state.
    states: [&'static str; 5],
    /// Each hold, and the code that says how it ended.
    holds: HashMap<String, (Payment, Option<Code>)>,
    /// Each payment, with the amount that has not been refunded.
    payments: HashMap<String, Payment>,
    stored: HashMap<String, (Request, Code)>,
    events: Vec<String>,
}

fn converted((from, to, amount): Payment) -> i64 {
    if from % 2 == to % 2 { amount } else { amount * 10_345 / 1000 }
}

fn require(holds: bool, code: Code) -> Result<(), Code> {
    if holds { Ok(()) } else { Err(code) }
}

impl Model {
    fn open_holds(&self) -> impl Iterator<Item = Payment> {
        self.holds.values().filter(|hold| hold.1.is_none()).map(|hold| hold.0)
    }

    fn held(&self, account: usize) -> i64 {
        self.open_holds().filter(|hold| hold.0 == account).map(|hold| hold.2).sum()
    }

    /// Whether `cost` can leave the first of `accounts`.
    fn allows(&self, accounts: &[usize], cost: i64) -> Result<(), Code> {
        for account in accounts {
            require(self.states[*account] != "freeze", "account_frozen")?;
            require(self.states[*account] != "close", "account_closed")?;
        }
        require(self.balances[accounts[0]] - self.held(accounts[0]) >= cost, "insufficient_funds")
    }

    fn pay(&mut self, id: &str, payment: Payment) {
        self.balances[payment.0] -= payment.2;
        self.balances[payment.1] += converted(payment);
        self.payments.insert(id.into(), payment);
    }

    fn open_hold(&self, id: &str) -> Result<Payment, Code> {
        let (hold, end) = *self.holds.get(id).ok_or("unknown_transaction")?;
        end.map_or(Ok(hold), Err)
    }

    fn run(&mut self, id: &str, request: &Request) -> Result<(), Code> {
        match *request {
            Request::Deposit(account, amount) | Request::Withdraw(account, amount) => {
                let change = if matches!(request, Request::Deposit(..)) { amount } else { -amount };
                require(amount > 0, "invalid_amount")?;
                self.allows(&[account], -change)?;
                self.balances[account] += change;
            }
            Request::Transfer(payment @ (from, to, amount))
            | Request::Hold(payment @ (from, to, amount)) => {
                require(from != to, "same_account")?;
                require(amount > 0, "invalid_amount")?;
                self.allows(&[from, to], amount)?;
                match request {
                    Request::Hold(_) => drop(self.holds.insert(id.into(), (payment, None))),
                    _ => self.pay(id, payment),
                }
            }
            Request::Capture(ref hold_id, part) => {
                let hold @ (from, to, whole) = self.open_hold(hold_id)?;
                require(part.unwrap_or(whole) <= whole, "amount_exceeds_hold")?;
                self.allows(&[from, to], 0)?;
                self.holds.insert(hold_id.clone(), (hold, Some("hold_captured")));
                self.pay(id, (from, to, part.unwrap_or(whole)));
            }
            Request::Void(ref hold_id) => {
                self.holds.insert(hold_id.clone(), (self.open_hold(hold_id)?, Some("hold_voided")));
            }
            Request::Refund(ref payment_id, part) => {
                let before @ (from, to, left) =
                    *self.payments.get(payment_id).ok_or("unknown_transaction")?;
                let after = (from, to, left - part.unwrap_or(left));
                require(left > 0 && after.2 >= 0, "amount_exceeds_payment")?;
                self.allows(&[to, from], converted(before) - converted(after))?;
                self.balances[to] -= converted(before) - converted(after);
                self.balances[from] += left - after.2;
                self.payments.insert(payment_id.clone(), after);
            }
            Request::Change(change, account) => {
                require(self.states[account] != "close", "account_closed")?;
                let in_use = self.balances[account] != 0
                    || self.open_holds().any(|(from, to, _)| from == account || to == account);
                require(change != "close" || !in_use, "account_not_empty")?;
                self.states[account] = change;
            }
        }
        Ok(())
    }

    /// The code, and whether it is a replay.
    fn apply(&mut self, id: &str, request: &Request) -> (Code, bool) {
        match self.stored.get(id) {
            Some((first, code)) if first == request => return (code, true),
            Some(_) => return ("id_reused", false),
            None => {}
        }
        let code = self.run(id, request).err().unwrap_or("ok");
        if ["ok", "insufficient_funds"].contains(&code) {
            self.stored.insert(id.into(), (request.clone(), code));
        }
        self.events.extend((code == "ok").then(|| id.to_owned()));
        (code, false)
    }

    /// The code of each transfer, or only that of the one that stops an atomic batch.
    fn apply_batch(&mut self, atomic: bool, transfers: &[(String, Payment)]) -> Vec<Code> {
        let was_refused =
            |(id, _): &(String, _)| self.stored.get(id).is_some_and(|it| it.1 != "ok");
        if atomic && transfers.iter().any(was_refused) {
            return vec!["insufficient_funds"];
        }
        let (before, mut codes) = (self.clone(), Vec::new());
        for (id, payment) in transfers {
            let (code, _) = self.apply(id, &Request::Transfer(*payment));
            if atomic && code != "ok" {
                let refusal = self.stored.remove_entry(id).filter(|_| code == "insufficient_funds");
                *self = before;
                self.stored.extend(refusal);
                return vec![code];
            }
            codes.push(code);
        }
        codes
    }
}

fn body(id: &str, (from, to, amount): Payment) -> Value {
    transfer_body(id, ACCOUNTS[from], ACCOUNTS[to], amount)
}

fn send(client: &Client, id: &str, request: &Request) -> Reply {
    match *request {
        Request::Deposit(account, amount) => client.cash("deposit", id, ACCOUNTS[account], amount),
        Request::Withdraw(account, amount) => {
            client.cash("withdraw", id, ACCOUNTS[account], amount)
        }
        Request::Transfer(payment) => client.post("newFundTransferRequest", body(id, payment)),
        Request::Hold(payment) => client.post("hold", body(id, payment)),
        Request::Capture(ref hold, part) => client.capture(id, hold, part),
        Request::Void(ref hold) => client.void(id, hold),
        Request::Refund(ref payment, part) => client.refund(id, payment, part),
        Request::Change(change, account) => client.change(change, id, ACCOUNTS[account]),
    }
}

fn random_request(random: &mut fastrand::Rng, sent: &[(String, Request)]) -> Request {
    let [from, to] = [(); 2].map(|()| random.usize(..41) / 10);
    let amount = random.i64(-1..12) * 10_i64.pow(random.u32(..4));
    let part = random.bool().then(|| random.i64(1..300));
    let mut recent = |fits: fn(&Request) -> bool| {
        let mut fitting = sent.iter().rev().filter(|(_, request)| fits(request));
        fitting.nth(random.usize(..3)).map_or("absent".into(), |(id, _)| id.clone())
    };
    let hold = recent(|it| matches!(it, Request::Hold(_)));
    let payment = recent(|it| matches!(it, Request::Transfer(_) | Request::Capture(..)));
    match random.u8(..40) {
        0..5 => Request::Deposit(from, amount % 999),
        5..8 => Request::Withdraw(from, amount),
        8..16 => Request::Transfer((from, to, amount)),
        16..22 => Request::Hold((from, to, amount)),
        22..27 => Request::Capture(hold, part),
        27..29 => Request::Void(hold),
        29..35 => Request::Refund(payment, part),
        35 => Request::Change("freeze", from),
        36..39 => Request::Change("unfreeze", from),
        _ if sent.len() < 100 => Request::Change("close", 4),
        _ => Request::Change("close", random.usize(..5)),
    }
}

fn code_of(result: &Value) -> &str {
    result["code"].as_str().unwrap_or("ok")
}

fn the_ledger_agrees_with_a_simple_model(bank: Bank) {
    let service = bank.start();
    let (mut random, mut model) = (fastrand::Rng::with_seed(2027), Model::default());
    let (mut sent, mut codes) = (Vec::<(String, Request)>::new(), BTreeSet::new());
    for step in 0..1000 {
        let fresh = random_request(&mut random, &sent);
        let (id, request) = match (random.choice(&sent).cloned(), random.u8(..10)) {
            (Some(earlier), 0) => earlier,
            (Some((id, earlier)), 1)
                if std::mem::discriminant(&earlier) != std::mem::discriminant(&fresh) =>
            {
                (id, fresh)
            }
            (_, 2) => {
                // Neighbouring batches share some ids.
                let transfer = |id: usize| {
                    (
                        format!("b{id}"),
                        (id % 4, (id + 1 + id / 4 % 3) % 4, (id * id % 700 + 1) as i64),
                    )
                };
                let (atomic, transfers) =
                    (random.bool(), (step / 5..step / 5 + 4).map(transfer).collect::<Vec<_>>());
                let bodies: Vec<_> =
                    transfers.iter().map(|(id, payment)| body(id, *payment)).collect();
                let response = service.batch(atomic, &bodies).json();
                let results = response["results"]
                    .as_array()
                    .map_or(vec![code_of(&response)], |it| it.iter().map(code_of).collect());
                assert_eq!(results, model.apply_batch(atomic, &transfers), "{bodies:?}");
                continue;
            }
            _ => (format!("id{step}"), fresh),
        };
        let (reply, expected) = (send(&service, &id, &request), model.apply(&id, &request));
        assert_eq!(
            (code_of(&reply.json()), was_replayed(&reply)),
            expected,
            "{id} {request:?}: {reply:?}"
        );
        codes.insert(expected.0);
        sent.push((id, request));
    }
    for (account, name) in ACCOUNTS.iter().enumerate() {
        let (balance, held) = (model.balances[account], model.held(account));
        assert_eq!(service.figures(name), [balance, held, balance - held]);
        assert_eq!(service.get(&format!("getStatement/{name}")).ok()["closingBalance"], balance);
    }
    assert_eq!(each(&service.events(""), "transactionId"), json!(model.events));
    assert!(model.events.len() > 300, "only {} were posted", model.events.len());
    assert_eq!(codes.len(), 13, "some rule was never met: {codes:?}");
    bank.assert_audit_passes();
}
