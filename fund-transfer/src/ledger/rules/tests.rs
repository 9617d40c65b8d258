use std::sync::Arc;

use banking::Identity;
use money::{Currency, MAX_MINOR_UNITS, Money, Rate};

use super::{Books, Changes, settle};
use crate::ledger::model::{
    Account, Balance, Head, Instruction, Job, Kind, Order, Outcome, Price, Reference, Refusal,
    Terms, Verdict,
};

/// Account `a` pays account `b`.
struct Pair {
    accounts: [Arc<Account>; 2],
    rate: Rate,
}

impl Pair {
    fn new(from: &str, to: &str, rate: &str) -> Self {
        let account = |(number, code): (&str, &str)| {
            let currency = code.parse().unwrap();
            Arc::new(Account { number: number.into(), id: "id".into(), currency, owner: None })
        };
        Self { accounts: [("a", from), ("b", to)].map(account), rate: rate.parse().unwrap() }
    }

    fn money(&self, minor: i64) -> Money {
        Money { minor, currency: self.accounts[0].currency }
    }

    /// A transfer, or a hold of 10 ms. None if the amount cannot be converted.
    fn payment(&self, kind: Kind, id: &str, minor: i64) -> Option<Order> {
        let (source, [payer, payee]) = (self.money(minor), self.accounts.clone());
        let price = Price {
            source,
            target: source.convert(self.rate, payee.currency).ok()?,
            rate: self.rate,
        };
        let instruction = Instruction {
            payer: Some(payer.number.clone()),
            payee: Some(payee.number.clone()),
            amount: Some(source.number()),
            lifetime: (kind == Kind::Hold).then_some(10),
            ..Instruction::new(kind, id.into())
        };
        let terms = Terms::Priced { price, payer: Some(payer), payee: Some(payee) };
        Some(Order { instruction: instruction.into(), terms })
    }

    fn refund(&self, id: &str, minor: i64) -> Order {
        let instruction = Instruction {
            parent: Some(Reference { id: "T".into(), client: None }),
            amount: Some(self.money(minor).number()),
            ..Instruction::new(Kind::Refund, id.into())
        };
        Order {
            instruction: instruction.into(),
            terms: Terms::Inherited { parent_client: "".into() },
        }
    }

    fn books(&self, totals: [i64; 2]) -> Books {
        let balance = |(account, total): (&Arc<Account>, i64)| Balance {
            total: total.into(),
            ..Balance::empty(account.clone())
        };
        books(Head::default(), self.accounts.iter().zip(totals).map(balance).collect())
    }
}

fn books(head: Head, balances: Vec<Balance>) -> Books {
    Books::new(
        head,
        Vec::new(),
        balances.into_iter().map(|it| (it.account.number.clone(), it)).collect(),
    )
}

fn job(orders: impl IntoIterator<Item = Order>) -> [Job; 1] {
    let client = Identity { name: "".into(), admin: true };
    [Job::Post { client, orders: orders.into_iter().collect(), atomic: false }]
}

fn decide(
    books: Books,
    orders: impl IntoIterator<Item = Order>,
    now: i64,
) -> (Vec<Verdict>, Changes) {
    let (mut outcomes, changes) = settle(&job(orders), &[], books, now);
    let Some(Outcome::Decided(verdicts)) = outcomes.pop() else { panic!("{outcomes:?}") };
    (verdicts, changes)
}

#[test]
fn a_credit_that_would_overflow_debits_nobody() {
    let pair = Pair::new("USD", "USD", "1");
    let (verdicts, changes) =
        decide(pair.books([5, i64::MAX - 1]), pair.payment(Kind::Transfer, "T", 2), 0);
    assert_eq!(verdicts[0].as_ref().unwrap_err(), &Refusal::Overflow("b".into()));
    assert!(changes.balances.is_empty() && changes.postings.is_empty());
}

#[test]
fn an_account_never_holds_two_currencies() {
    let (dollars, euros) = (Pair::new("USD", "USD", "1"), Pair::new("USD", "EUR", "1"));
    let (verdicts, _) = decide(euros.books([5, 5]), dollars.payment(Kind::Transfer, "T", 2), 0);
    assert_eq!(verdicts[0].as_ref().unwrap_err(), &Refusal::OtherAccount("b".into()));
}

#[test]
fn a_conversion_passes_through_both_exchange_accounts() {
    let pair = Pair::new("USD", "EUR", "0.9");
    let (_, changes) = decide(pair.books([100, 0]), pair.payment(Kind::Transfer, "T", 100), 0);
    let entries = changes.entries.iter().map(|entry| format!("{} {}", entry.account, entry.amount));
    assert!(entries.eq(["a -100", "b 90", "exchange:USD 100", "exchange:EUR -90"]));
}

#[test]
fn an_expiry_is_dated_when_its_hold_ran_out_and_no_posting_goes_back_in_time() {
    let pair = Pair::new("USD", "USD", "1");
    let (_, held) = decide(pair.books([5, 0]), pair.payment(Kind::Hold, "H", 5), 100);
    let spend = job(pair.payment(Kind::Transfer, "T", 5));
    let (_, spent) = settle(&spend, &held.postings, books(held.head, held.balances), 500);
    let postings =
        spent.postings.iter().map(|posting| (posting.kind, posting.seq, posting.created_at));
    assert!(postings.eq([(Kind::Expiry, 2, 110), (Kind::Transfer, 3, 500)]));

    let (_, late) =
        decide(books(spent.head, spent.balances), pair.payment(Kind::Transfer, "U", 1), 7);
    assert_eq!(late.postings[0].created_at, 500);
}

#[test]
fn however_a_refund_is_split_it_returns_exactly_the_payment_and_never_gains() {
    let (mut random, mut payments) = (fastrand::Rng::with_seed(16), 0);
    for _ in 0..2000 {
        let [from, to] = [(); 2].map(|()| random.choice(["JPY", "USD", "KWD"]).unwrap());
        let rate = format!("{}e-{}", random.u64(1..1_000_000), random.u8(..9));
        let pair = Pair::new(from, to, if from == to { "1" } else { &rate });
        let paid = random.i64(1..=MAX_MINOR_UNITS >> random.clone().u8(..48));
        let Some(payment) = pair.payment(Kind::Transfer, "T", paid) else { continue };
        let mut cuts: Vec<_> = (0..6).map(|_| random.i64(0..=paid)).chain([0, paid]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let parts = cuts.windows(2).map(|cut| pair.refund(&cut[0].to_string(), cut[1] - cut[0]));
        let orders = [payment].into_iter().chain(parts).chain([pair.refund("more", 1)]);
        let (verdicts, changes) = decide(pair.books([paid, 0]), orders, 0);
        assert!(matches!(verdicts.last(), Some(Err(Refusal::OverPayment(..)))));

        let totals = |account| {
            changes
                .entries
                .iter()
                .filter(move |it| &*it.account == account)
                .map(|it| it.total as i64)
        };
        for (back, kept) in totals("a").zip(totals("b")) {
            let worth = pair.money(paid - back).convert(pair.rate, to.parse::<Currency>().unwrap());
            assert!(kept <= worth.map_or(0, |money| money.minor), "{paid} {from} {to} {rate}");
        }
        assert!(
            changes
                .balances
                .iter()
                .all(|it| it.total == if &*it.account.number == "a" { paid.into() } else { 0 })
        );
        payments += 1;
    }
    assert!(payments > 1500, "{payments}");
}
