use std::sync::Arc;

use banking::{GroupCommit, Write, WriteError};
use chassis::{Health, StartError};
use sql::{
    Address, Argument, Connection, Database, Dialect, Error, Limits, Migration, Row, Schema,
};

use crate::account::{Account, Details};

pub(crate) static SCHEMA: Schema = Schema {
    name: "account-service",
    migrations: &[
        Migration {
            sqlite: include_str!("../migrations/1-accounts.sqlite.sql"),
            postgres: include_str!("../migrations/1-accounts.postgres.sql"),
        },
        Migration {
            sqlite: include_str!("../migrations/2-owners.sqlite.sql"),
            postgres: include_str!("../migrations/2-owners.postgres.sql"),
        },
    ],
};

const COLUMNS: &str = "number, account_type, name, address, currency, owner, id";
const MOST_WAITING: usize = 2048;

pub(crate) struct Store {
    pub(crate) reads: Arc<Database>,
    writer: GroupCommit<Change, ()>,
}

enum Change {
    Open(Account),
    /// Each account's number and id.
    MarkInLedger(Vec<(String, String)>),
}

impl Write for Change {
    fn name(&self) -> &str {
        match self {
            Self::Open(account) => &account.details.account_number,
            Self::MarkInLedger(_) => "a mark of the ledger",
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Open(_) => 1,
            Self::MarkInLedger(accounts) => accounts.len(),
        }
    }
}

impl Store {
    pub(crate) async fn open(address: Address, health: &Health) -> Result<Self, StartError> {
        let limits = Limits::SERVICE;
        let reads = banking::open_database(address.clone(), limits, &SCHEMA, health).await?;
        let writes =
            Database::new(address, Limits { connections: 1, ..limits }).with_schema(&SCHEMA);
        let commit = async move |changes: &[Change]| {
            writes.run(async |db| apply(db, changes).await).await.map(|()| vec![(); changes.len()])
        };
        Ok(Self { reads, writer: GroupCommit::start(MOST_WAITING, commit)? })
    }

    /// Stores `account` unless its number is taken. Of replicas that race, exactly one wins.
    pub(crate) async fn insert_if_new(&self, account: Account) -> Result<(), WriteError> {
        self.writer.write(Change::Open(account)).await
    }

    /// Marks each account that has the given number and id.
    pub(crate) async fn mark_in_ledger(
        &self,
        accounts: Vec<(String, String)>,
    ) -> Result<(), WriteError> {
        self.writer.write(Change::MarkInLedger(accounts)).await
    }

    pub(crate) async fn find(&self, number: &str) -> Result<Option<Account>, Error> {
        Ok(self.select("number = $1", &[number.into()]).await?.pop())
    }

    /// The accounts of `owner`, or everybody's.
    pub(crate) async fn list(
        &self,
        owner: Option<&str>,
        after: &str,
        limit: i64,
    ) -> Result<Vec<Account>, Error> {
        let mut values = vec![after.into(), limit.into()];
        values.extend(owner.map(Argument::from));
        let owned = if owner.is_some() { "owner = $3 AND" } else { "" };
        self.select(&format!("{owned} number > $1 ORDER BY number LIMIT $2"), &values).await
    }

    async fn select(&self, filter: &str, values: &[Argument<'_>]) -> Result<Vec<Account>, Error> {
        let sql = format!("SELECT {COLUMNS}, in_ledger FROM accounts WHERE {filter}");
        self.reads.run(async |db| db.fetch(&sql, values, read_account).await).await
    }
}

/// Both statements are safe to repeat, so they need no transaction around them. Each takes its
/// rows in order of number, so that two replicas cannot deadlock.
async fn apply(db: &mut Connection, changes: &[Change]) -> Result<(), Error> {
    let (mut opened, mut marked) = (Vec::new(), Vec::new());
    for change in changes {
        match change {
            Change::Open(account) => opened.push(account_row(account)),
            Change::MarkInLedger(accounts) => marked.extend(accounts),
        }
    }
    let dialect = db.dialect();
    if !opened.is_empty() {
        opened.sort_by_key(|row| row[0]);
        let select = dialect.select_rows("$1", &["TEXT"; 7]);
        let sql = format!("INSERT INTO accounts ({COLUMNS}) {select} ON CONFLICT DO NOTHING");
        db.execute(&sql, &[Argument::json(&opened)?]).await?;
    }
    if !marked.is_empty() {
        let lock = if dialect == Dialect::Postgres { "FOR UPDATE" } else { "" };
        let (numbers, pairs) = (dialect.is_one_of("$1"), dialect.is_one_of("$2"));
        let unmarked = dialect.is_in(&format!(
            "SELECT number FROM accounts WHERE number {numbers} AND in_ledger = 0 \
             AND number || ' ' || id {pairs} ORDER BY number {lock}"
        ));
        let (numbers, pairs): (Vec<_>, Vec<_>) =
            marked.iter().map(|(number, id)| (number, format!("{number} {id}"))).unzip();
        let sql = format!("UPDATE accounts SET in_ledger = 1 WHERE number {unmarked}");
        db.execute(&sql, &[Argument::json(&numbers)?, Argument::json(&pairs)?]).await?;
    }
    Ok(())
}

fn account_row(account: &Account) -> [Option<&str>; 7] {
    let Details { account_number, account_type, account_name, address, currency, owner } =
        &account.details;
    [
        Some(account_number),
        Some(account_type),
        Some(account_name),
        Some(address),
        Some(currency.code()),
        owner.as_deref(),
        Some(&account.account_id),
    ]
}

fn read_account(row: &Row) -> Result<Account, Error> {
    let details = Details {
        account_number: row.get(0)?,
        account_type: row.get(1)?,
        account_name: row.get(2)?,
        address: row.get(3)?,
        currency: row.parse(4)?,
        owner: row.get(5)?,
    };
    Ok(Account { details, account_id: row.get(6)?, in_ledger: row.get::<i64>(7)? != 0 })
}
