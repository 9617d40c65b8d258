//! Recomputes the ledger from its postings, in one snapshot.

mod links;
mod totals;

use std::{fmt, sync::Arc, time::Duration};

use sql::{Address, Connection, Database, Error, Limits};

use super::{
    model::Account,
    store::{Reads, SCHEMA},
};

/// A ledger that is wrong everywhere would otherwise fill the memory with findings.
const MOST_LISTED: usize = 10_000;

/// What an audit read and what it found wrong.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    postings: i64,
    entries: u64,
    /// The customers' accounts, as the ledger has them.
    pub accounts: Vec<Arc<Account>>,
    listed: Vec<String>,
    unlisted: u64,
}

impl Audit {
    /// Reads the ledger at `address`, which may be in use. Nothing is created or migrated.
    /// Also gives a way to read what has been committed since.
    pub(crate) async fn run(address: Address) -> Result<(Self, Reads), Error> {
        let limits = Limits {
            create: false,
            sqlite_in_place: true,
            ..Limits::job(Duration::from_hours(24))
        };
        let database = Database::new(address, limits);
        Ok((database.run(Self::read).await?, Reads(database.into())))
    }

    async fn read(db: &mut Connection) -> Result<Self, Error> {
        let mut audit = Self::default();
        db.begin_snapshot().await?;
        match SCHEMA.version(db).await? {
            0 => return Err(Error::Invalid("it holds no ledger".into())),
            format if format < SCHEMA.migrations.len() => {
                let advice = "run `fund-transfer migrate` first";
                return Err(Error::Invalid(format!("it is in format {format}; {advice}").into()));
            }
            _ => {}
        }
        totals::check(db, &mut audit).await?;
        links::check(db, &mut audit).await?;
        db.commit().await?;
        Ok(audit)
    }

    pub(crate) fn report(&mut self, finding: String) {
        if self.listed.len() < MOST_LISTED { self.listed.push(finding) } else { self.unlisted += 1 }
    }

    pub(crate) fn passed(&self) -> bool {
        self.listed.is_empty()
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listed.iter().try_for_each(|finding| writeln!(out, "{finding}"))?;
        if self.unlisted > 0 {
            writeln!(out, "and {} more", self.unlisted)?;
        }
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        let (postings, entries, accounts) = (self.postings, self.entries, self.accounts.len());
        write!(out, "audit {verdict}: {postings} postings, {entries} entries, {accounts} accounts")
    }
}
