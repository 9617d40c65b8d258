use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Executor, PgConnection, SqlSafeStr, Statement, TypeInfo,
    postgres::PgConnectOptions,
};

use crate::{Argument, Error, Limits, Row, postgres_options, row::Cells};

pub(crate) struct Postgres(PgConnection);

impl Postgres {
    pub(crate) async fn open(options: &PgConnectOptions, limits: &Limits) -> Result<Self, Error> {
        let mut connection = Self(postgres_options::for_connecting(options)?.connect().await?);
        let millis = |limit: Duration| limit.as_millis().min(i32::MAX as u128);
        let settings = format!(
            "SET synchronous_commit = on; SET lock_timeout = {}; SET statement_timeout = {};
             SET idle_in_transaction_session_timeout = {}; SET client_min_messages = error;
             SET default_transaction_isolation = 'read committed'; SET TIME ZONE 'UTC';
             SET jit = off; SET extra_float_digits = 2",
            millis(limits.lock_wait),
            millis(limits.call),
            millis(limits.idle_in_transaction),
        );
        connection.script(&settings).await?;
        if !limits.scans {
            let indexed = "SET enable_seqscan = off; SET enable_bitmapscan = off; \
                           SET plan_cache_mode = force_generic_plan";
            connection.script(indexed).await?;
        }
        Ok(connection)
    }

    pub(crate) async fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.0.execute(AssertSqlSafe(sql)).await?;
        Ok(())
    }

    pub(crate) async fn for_each(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        mut each: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for argument in arguments {
            query = match argument {
                Argument::Null => query.bind(None::<&str>),
                Argument::Integer(value) => query.bind(value),
                Argument::Real(value) => query.bind(value),
                Argument::Text(value) => query.bind(&**value),
                Argument::Integers(values) => query.bind(values),
                Argument::Texts(values) => query.bind(values),
            };
        }
        let mut rows = query.fetch(&mut self.0);
        while let Some(row) = rows.try_next().await? {
            each(&Row(Cells::Postgres(&row)))?;
        }
        Ok(())
    }

    pub(crate) async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>, Error> {
        let statement = self.0.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
        let columns = statement.columns().iter();
        Ok(columns.map(|it| (it.name().into(), it.type_info().name().into())).collect())
    }
}
