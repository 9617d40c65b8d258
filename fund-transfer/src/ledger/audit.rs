//! Recomputes the ledger from its entries, in one snapshot.

use std::{collections::BTreeMap, fmt, time::Duration};

use money::Money;
use sql::{Address, Connection, Database, Error, Limits};

use super::{
    posting::is_system_account,
    tables::{self, RECORD, SCHEMA},
};

/// One account's total in one currency, by each of three routes. 128 bits hold any system account.
#[derive(Default)]
struct Totals {
    postings: i128,
    entries: i128,
    balance: i128,
}

/// What an audit read and what it found wrong.
#[derive(Debug, Default)]
pub struct Audit {
    pub postings: u64,
    pub entries: u64,
    pub accounts: u64,
    pub mismatches: Vec<String>,
}

impl Audit {
    /// Reads the ledger at `address`, which may be in use. Nothing is created or migrated.
    pub async fn run(address: Address) -> Result<Self, Error> {
        let limits = Limits {
            create: false,
            sqlite_in_place: true,
            ..Limits::job(Duration::from_hours(24))
        };
        Database::new(address, limits).run(Self::read).await
    }

    async fn read(connection: &mut Connection) -> Result<Self, Error> {
        let mut audit = Self::default();
        let mut books = BTreeMap::<(String, &str), Totals>::new();
        let mut add = |account: String, money: Money, route: fn(&mut Totals) -> &mut i128| {
            let totals = books.entry((account, money.currency.code())).or_default();
            *route(totals) += i128::from(money.minor);
        };
        connection.begin_snapshot().await?;
        SCHEMA.version(connection).await?;
        connection
            .for_each(&format!("SELECT {RECORD} FROM postings WHERE seq > 0"), &[], |row| {
                audit.postings += 1;
                for entry in tables::read_record(row)?.posting.entries() {
                    add(entry.account.into(), entry.money, |totals| &mut totals.postings);
                }
                Ok(())
            })
            .await?;
        connection
            .for_each("SELECT account, amount, currency FROM entries", &[], |row| {
                audit.entries += 1;
                add(row.get(0)?, tables::read_money(row, 1)?, |totals| &mut totals.entries);
                Ok(())
            })
            .await?;
        connection
            .for_each("SELECT account, balance, currency FROM balances", &[], |row| {
                audit.accounts += 1;
                add(row.get(0)?, tables::read_money(row, 1)?, |totals| &mut totals.balance);
                Ok(())
            })
            .await?;
        connection.commit().await?;
        Ok(Self { mismatches: mismatches(&books), ..audit })
    }
}

fn mismatches(books: &BTreeMap<(String, &str), Totals>) -> Vec<String> {
    let mut found = Vec::new();
    let mut currencies = BTreeMap::<&str, i128>::new();
    for ((account, currency), Totals { postings, entries, balance }) in books {
        *currencies.entry(currency).or_default() += entries;
        let summed =
            format!("account {account}: its entries sum to {entries} minor units of {currency}");
        if balance != entries && !is_system_account(account) {
            found.push(format!("{summed}, but its balance is {balance}"));
        }
        if postings != entries {
            found.push(format!("{summed}, but its postings to {postings}"));
        }
    }
    for (currency, sum) in currencies.into_iter().filter(|(_, sum)| *sum != 0) {
        found.push(format!(
            "currency {currency}: its entries sum to {sum} minor units, not to zero"
        ));
    }
    found
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mismatches.iter().try_for_each(|mismatch| writeln!(out, "{mismatch}"))?;
        let verdict = if self.mismatches.is_empty() { "passed" } else { "FAILED" };
        let Self { postings, entries, accounts, .. } = self;
        write!(out, "audit {verdict}: {postings} postings, {entries} entries, {accounts} accounts")
    }
}
