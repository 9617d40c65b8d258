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

pub(crate) struct Store(pub(crate) Database);

impl Store {
    pub(crate) async fn open(address: Address) -> Result<Self, Error> {
        let database = Database::new(address, Limits::SERVICE).with_schema(&SCHEMA);
        database.start().await?;
        Ok(Self(database))
    }

    /// Stores `account` unless its number is taken. Of replicas that race, exactly one wins.
    pub(crate) async fn insert_if_new(&self, account: &Account) -> Result<(), Error> {
        let Account { account_number, account_type, account_name, address, currency } = account;
        let values = [account_number, account_type, account_name, address, currency.code()];
        let values = values.map(Argument::from);
        let sql = format!(
            "INSERT INTO accounts ({COLUMNS}) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING"
        );
        self.0.run(async |db| db.execute(&sql, &values).await).await
    }

    pub(crate) async fn find(&self, number: &str) -> Result<Option<Account>, Error> {
        Ok(self.select("number = $1", &[number.into()]).await?.pop())
    }

    pub(crate) async fn list(&self, after: &str, limit: i64) -> Result<Vec<Account>, Error> {
        self.select("number > $1 ORDER BY number LIMIT $2", &[after.into(), limit.into()]).await
    }

    async fn select(&self, filter: &str, values: &[Argument<'_>]) -> Result<Vec<Account>, Error> {
        let sql = format!("SELECT {COLUMNS} FROM accounts WHERE {filter}");
        self.0.run(async |db| db.fetch(&sql, values, read_account).await).await
    }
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
