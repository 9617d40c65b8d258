//! The ledger's rules, as a pure function over a batch.

use foldhash::{HashMap, HashSet};
use money::{Currency, Money};

use super::posting::{Instruction, Posting, Record, is_system_account};

/// The stored answer for an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub record: Record,
    /// True if an earlier request made the record.
    pub replayed: bool,
}

/// A refusal that leaves nothing in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this transactionId was already used for a different request")]
    IdReused,
    #[error("the balance of account {0} would overflow")]
    Overflow(String),
    #[error("account {account} holds {held}, not {asked}")]
    OtherCurrency { account: String, held: Currency, asked: Currency },
}

pub type Verdict = Result<Receipt, Refusal>;

impl Record {
    /// The answer to a later request under this record's id.
    pub fn replay(&self, again: &Instruction) -> Verdict {
        if *self.posting.instruction != *again {
            return Err(Refusal::IdReused);
        }
        Ok(Receipt { record: self.clone(), replayed: true })
    }
}

/// The part of the ledger that a batch touches.
#[derive(Debug, Default)]
pub(super) struct Books {
    pub records: Vec<Record>,
    /// An account that has never had a posting is absent.
    pub balances: HashMap<String, Money>,
}

/// What to answer and what to store.
#[derive(Debug, Default)]
pub(super) struct Settlement {
    /// One for each posting of the batch, in its order.
    pub verdicts: Vec<Verdict>,
    pub new_records: Vec<Record>,
    pub new_balances: Vec<(String, Money)>,
}

/// Decides each posting in turn, each seeing the effect of those before it.
pub(super) fn settle(batch: &[Posting], books: Books, now: i64) -> Settlement {
    let Books { records: stored, mut balances } = books;
    let mut records: HashMap<&str, Record> =
        stored.iter().map(|record| (&*record.posting.instruction.id, record.clone())).collect();
    let mut changed = HashSet::default();
    let mut settlement = Settlement::default();
    for posting in batch {
        let verdict = match records.get(&*posting.instruction.id) {
            Some(record) => record.replay(&posting.instruction),
            None => apply(posting, &mut balances).map(|moved| {
                let record = Record { posting: posting.clone(), created_at: now, refused: !moved };
                changed.extend(posting.customers().filter(|_| moved));
                records.insert(&posting.instruction.id, record.clone());
                settlement.new_records.push(record.clone());
                Receipt { record, replayed: false }
            }),
        };
        settlement.verdicts.push(verdict);
    }
    settlement.new_balances =
        changed.into_iter().filter_map(|account| balances.remove_entry(account)).collect();
    settlement
}

/// Changes every balance of the posting or none. False if the payer has too little.
fn apply(posting: &Posting, balances: &mut HashMap<String, Money>) -> Result<bool, Refusal> {
    let mut after = Vec::with_capacity(2);
    for entry in posting.entries().filter(|entry| !is_system_account(&entry.account)) {
        let (account, asked) = (entry.account, entry.money.currency);
        let before =
            balances.get(&*account).copied().unwrap_or(Money { minor: 0, currency: asked });
        if before.currency != asked {
            let held = before.currency;
            return Err(Refusal::OtherCurrency { account: account.into(), held, asked });
        }
        match before.minor.checked_add(entry.money.minor) {
            None => return Err(Refusal::Overflow(account.into())),
            Some(..0) => return Ok(false),
            Some(minor) => after.push((account.into_owned(), Money { minor, ..before })),
        }
    }
    balances.extend(after);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use money::{MAX_MINOR_UNITS, Rate};

    use super::*;
    use crate::ledger::Price;

    fn usd(minor: i64) -> Money {
        Money { minor, currency: Currency::USD }
    }

    fn posting(id: &str, payer: Option<&str>, payee: Option<&str>, minor: i64) -> Posting {
        let instruction = Instruction {
            id: id.into(),
            payer: payer.map(Into::into),
            payee: payee.map(Into::into),
            amount: usd(minor).number(),
            beneficiary: None,
            mode: None,
        };
        let price = Price::new(usd(minor), Rate::ONE, Currency::USD).unwrap();
        Posting { instruction: instruction.into(), price }
    }

    fn holding(account: &str, money: Money) -> Books {
        Books { balances: [(account.to_owned(), money)].into_iter().collect(), records: vec![] }
    }

    #[test]
    fn an_id_twice_in_one_batch_moves_money_once() {
        let batch = [5, 5, 6].map(|minor| posting("D", None, Some("a"), minor));
        let settled = settle(&batch, Books::default(), 0);
        assert_eq!(settled.new_balances, [("a".to_owned(), usd(5))]);
        assert!(settled.verdicts[1].as_ref().unwrap().replayed);
        assert_eq!(settled.verdicts[2], Err(Refusal::IdReused));
    }

    #[test]
    fn too_little_money_is_final_even_after_a_deposit() {
        let spend = posting("W", Some("a"), None, 5);
        let batch = [spend.clone(), posting("D", None, Some("a"), 9), spend];
        let settled = settle(&batch, Books::default(), 0);
        assert!(settled.verdicts[2].as_ref().unwrap().record.refused);
        assert_eq!(settled.new_balances, [("a".to_owned(), usd(9))]);
    }

    #[test]
    fn a_credit_that_would_overflow_debits_nobody() {
        let mut books = holding("rich", usd(i64::MAX - 1));
        books.balances.insert("a".into(), usd(MAX_MINOR_UNITS));
        let settled = settle(&[posting("T", Some("a"), Some("rich"), 2)], books, 0);
        assert_eq!(settled.verdicts, [Err(Refusal::Overflow("rich".into()))]);
        assert!(settled.new_balances.is_empty() && settled.new_records.is_empty());
    }

    #[test]
    fn an_account_never_holds_two_currencies() {
        let books = holding("a", Money { minor: 1, currency: Currency::EUR });
        let settled = settle(&[posting("D", None, Some("a"), 2)], books, 0);
        assert!(matches!(settled.verdicts[0], Err(Refusal::OtherCurrency { .. })));
    }

    #[test]
    fn a_conversion_passes_through_both_exchange_accounts() {
        let price = Price::new(usd(100), "0.9".parse().unwrap(), Currency::EUR).unwrap();
        let conversion = Posting { price, ..posting("T", Some("a"), Some("b"), 100) };
        let entries = conversion.entries().map(|e| format!("{} {}", e.account, e.money.minor));
        assert!(entries.eq(["a -100", "b 90", "exchange:USD 100", "exchange:EUR -90"]));
    }
}
