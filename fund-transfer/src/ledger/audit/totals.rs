//! Each account's figures, by its postings, by its entries and by its balance.

use std::collections::BTreeMap;

use money::Currency;
use sql::{Connection, Error};

use super::Audit;
use crate::ledger::{
    model::{Balance, Kind, Name, Posting, State},
    store::tables::{self, BALANCE, HEAD, POSTING},
};

#[derive(Default)]
struct Figures {
    currency: Option<Currency>,
    posted: i128,
    held: i128,
    open_holds: i64,
    state: State,
    entered: i128,
    held_by_entries: i64,
    /// The first entry whose running balance is not the sum so far.
    wrong_entry: Option<i64>,
    stored: Option<Balance>,
}

type Accounts = BTreeMap<Name, Figures>;

pub(super) async fn check(db: &mut Connection, audit: &mut Audit) -> Result<(), Error> {
    let mut accounts = Accounts::new();
    let sql = format!("SELECT {POSTING} FROM postings WHERE seq > 0 ORDER BY seq");
    db.for_each(&sql, &[], |row| {
        tables::read_posting(row).map(|it| replay(&it, &mut accounts, audit))
    })
    .await?;
    let sql =
        "SELECT account, seq, amount, balance, carry, held FROM entries ORDER BY account, seq";
    db.for_each(sql, &[], |row| {
        audit.entries += 1;
        let figures = accounts.entry(row.get::<&str>(0)?.into()).or_default();
        figures.entered += i128::from(row.get::<i64>(2)?);
        figures.held_by_entries = row.get(5)?;
        if figures.entered != tables::read_total(row, 3)? {
            figures.wrong_entry.get_or_insert(row.get(1)?);
        }
        Ok(())
    })
    .await?;
    db.for_each(&format!("SELECT {BALANCE} FROM balances"), &[], |row| {
        let balance = tables::read_balance(row)?;
        audit.accounts.extend(Some(balance.account.clone()).filter(|it| !it.is_system()));
        let figures = accounts.entry(balance.account.number.clone()).or_default();
        figures.currency.get_or_insert(balance.account.currency);
        figures.stored = Some(balance);
        Ok(())
    })
    .await?;
    let head = db.fetch(&format!("SELECT {HEAD} FROM ledger_head"), &[], tables::read_head).await?;
    let (counted, found) = (tables::only_head(head)?.posted, audit.postings);
    if counted != found {
        audit.report(format!("ledger_head counts {counted} postings, but there are {found}"));
    }
    compare(&accounts, audit);
    Ok(())
}

/// Applies a posting, and reports it if the rules should have refused it.
fn replay(posting: &Posting, accounts: &mut Accounts, audit: &mut Audit) {
    audit.postings += 1;
    let Posting { kind, id, .. } = posting;
    for entry in posting.entries() {
        let account = entry.account;
        let mut report =
            |what: &str| audit.report(format!("account {account}: posting {id} {what}"));
        let figures = accounts.entry(account.clone()).or_default();
        if *figures.currency.get_or_insert(entry.currency) != entry.currency {
            report("is in another currency");
        }
        match figures.state {
            State::Closed => report("came after it was closed"),
            State::Frozen if kind.moves_money() || *kind == Kind::Hold => {
                report("came while it was frozen");
            }
            _ => {}
        }
        let was_covered = figures.posted >= figures.held;
        figures.posted += i128::from(entry.amount);
        figures.held += i128::from(entry.held);
        figures.open_holds += entry.open_holds;
        figures.state = kind.new_state().unwrap_or(figures.state);
        if was_covered && figures.posted < figures.held && !account.contains(':') {
            report("took more than was available");
        }
        if *kind == Kind::Close && (figures.posted, figures.open_holds) != (0, 0) {
            report("closed it with money or an open hold");
        }
    }
}

fn compare(accounts: &Accounts, audit: &mut Audit) {
    let mut currencies = BTreeMap::<&str, i128>::new();
    for (account, figures) in accounts {
        let currency = figures.currency.map_or("no currency", Currency::code);
        *currencies.entry(currency).or_default() += figures.entered;
        for difference in figures.differences(currency) {
            audit.report(format!("account {account}: {difference}"));
        }
    }
    for (currency, sum) in currencies.into_iter().filter(|(_, sum)| *sum != 0) {
        audit.report(format!(
            "currency {currency}: its entries sum to {sum} minor units, not to zero"
        ));
    }
}

impl Figures {
    fn differences(&self, currency: &str) -> Vec<String> {
        let Self { posted, held, open_holds, state, entered, held_by_entries, .. } = *self;
        let summed = || format!("its entries sum to {entered} minor units of {currency}");
        let mut found = Vec::new();
        if posted != entered {
            found.push(format!("{}, but its postings to {posted}", summed()));
        }
        if let Some(seq) = self.wrong_entry {
            found.push(format!("its running balance is wrong from entry {seq} on"));
        }
        let Some(stored) = &self.stored else {
            found.push(format!("{}, but it has no balance", summed()));
            return found;
        };
        if stored.total != entered || self.currency != Some(stored.account.currency) {
            let (total, currency) = (stored.total, stored.account.currency);
            found.push(format!("{}, but its balance is {total} of {currency}", summed()));
        }
        if [stored.held, held_by_entries].map(i128::from) != [held; 2]
            || stored.open_holds != open_holds
        {
            found.push(format!(
                "its postings leave {held} minor units held and {open_holds} holds open, but its \
                 balance has {} and {}, and its last entry has {held_by_entries} held",
                stored.held, stored.open_holds
            ));
        }
        if stored.state != state {
            let [implied, stored] = [state, stored.state].map(<&str>::from);
            found.push(format!("its postings leave it {implied}, but it is {stored}"));
        }
        found
    }
}
