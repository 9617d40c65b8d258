use banking::{GroupCommit, WriteError};
use chassis::StartError;
use sql::{Address, Argument, Database, Error, Limits, Migration, Row, Schema};

use crate::account::Account;

static SCHEMA: Schema = Schema {
    name: crate::NAME,
    migrations: &[Migration {
        sqlite: include_str!("../migrations/1-accounts.sqlite.sql"),
        postgres: include_str!("../migrations/1-accounts.postgres.sql"),
    }],
};

const COLUMNS: &str = "number, type, name, address, currency";
const MOST_WAITING: usize = 2048;

pub(crate) struct Store {
    pub(crate) reads: Database,
    writer: GroupCommit<Account, ()>,
}

impl Store {
    pub(crate) async fn open(address: Address) -> Result<Self, StartError> {
        let (reads, writes) = banking::open_database(address, Limits::SERVICE, &SCHEMA).await?;
        let commit = async move |batch: &[Account]| insert(&writes, batch).await;
        Ok(Self {
            reads,
            writer: GroupCommit::start(MOST_WAITING, |account| &account.account_number, commit)?,
        })
    }

    /// Stores `account` unless its number is taken. Of replicas that race, exactly one wins.
    pub(crate) async fn insert_if_new(&self, account: Account) -> Result<(), WriteError> {
        self.writer.write(account).await
    }

    pub(crate) async fn find(&self, number: &str) -> Result<Option<Account>, Error> {
        Ok(self.select("number = $1", &[number.into()]).await?.pop())
    }

    pub(crate) async fn list(&self, after: &str, limit: i64) -> Result<Vec<Account>, Error> {
        self.select("number > $1 ORDER BY number LIMIT $2", &[after.into(), limit.into()]).await
    }

    async fn select(&self, filter: &str, values: &[Argument<'_>]) -> Result<Vec<Account>, Error> {
        let sql = format!("SELECT {COLUMNS} FROM accounts WHERE {filter}");
        self.reads.run(async |db| db.fetch(&sql, values, read_account).await).await
    }
}

async fn insert(database: &Database, batch: &[Account]) -> Result<Vec<()>, Error> {
    let mut rows: Vec<_> = batch.iter().map(account_row).collect();
    // In one order, so that two replicas' batches cannot deadlock.
    rows.sort_by_key(|row| row[0]);
    let select = database.dialect().select_rows("$1", &["TEXT"; 5]);
    let sql = format!("INSERT INTO accounts ({COLUMNS}) {select} ON CONFLICT DO NOTHING");
    let rows = [Argument::json(&rows)?];
    database.run(async |db| db.execute(&sql, &rows).await).await?;
    Ok(vec![(); batch.len()])
}

fn account_row(account: &Account) -> [&str; 5] {
    let Account { account_number, account_type, account_name, address, currency } = account;
    [account_number, account_type, account_name, address, currency.code()]
}

fn read_account(row: &Row) -> Result<Account, Error> {
    Ok(Account {
        account_number: row.get(0)?,
        account_type: row.get(1)?,
        account_name: row.get(2)?,
        address: row.get(3)?,
        currency: row.parse(4)?,
    })
}
