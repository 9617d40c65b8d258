use crate::{Connection, Dialect, Error};

/// Shared by all schemas, since they also share the table of versions.
const MIGRATION_LOCK: i64 = 0x6277_5f6d_6967_7261;

/// One step of a schema. Once released it never changes; a change is a further step.
#[derive(Debug)]
pub struct Migration {
    /// The step for SQLite.
    pub sqlite: &'static str,
    /// The step for PostgreSQL.
    pub postgres: &'static str,
}

/// A named list of migrations. Its version is the number of them that have run.
#[derive(Debug)]
pub struct Schema {
    /// Tells apart schemas that share a database.
    pub name: &'static str,
    /// Oldest first.
    pub migrations: &'static [Migration],
}

impl Schema {
    /// The version in the database; an error if that is newer than this program.
    /// It only reads, so a role that may not change the schema can ask.
    pub async fn version(&self, connection: &mut Connection) -> Result<usize, Error> {
        let table = match connection.dialect() {
            Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'schema_versions'",
            Dialect::Postgres => {
                "SELECT 1 FROM pg_class WHERE relname = 'schema_versions' AND pg_table_is_visible(oid)"
            }
        };
        if connection.fetch(table, &[], |_| Ok(())).await?.is_empty() {
            return Ok(0);
        }
        let sql = "SELECT version FROM schema_versions WHERE name = $1";
        let stored = connection.fetch(sql, &[self.name.into()], |row| row.get(0)).await?;
        let (found, known) = (stored.first().copied().unwrap_or(0_i64), self.migrations.len());
        let version = usize::try_from(found).ok().filter(|version| *version <= known);
        version.ok_or(Error::NewerSchema { name: self.name, found, known })
    }

    /// Runs the missing steps in one transaction, under a lock, so replicas may start together.
    pub(crate) async fn migrate(&self, connection: &mut Connection) -> Result<(), Error> {
        connection.begin_exclusive(MIGRATION_LOCK).await?;
        connection
            .script(
                "CREATE TABLE IF NOT EXISTS schema_versions \
                 (name TEXT PRIMARY KEY, version BIGINT NOT NULL)",
            )
            .await?;
        let applied = self.version(connection).await?;
        for (version, step) in (1_i64..).zip(self.migrations).skip(applied) {
            let script = match connection.dialect() {
                Dialect::Sqlite => step.sqlite,
                Dialect::Postgres => step.postgres,
            };
            log::info!("migrating the {} database to version {version}", self.name);
            connection.script(script).await?;
            let record = "INSERT INTO schema_versions VALUES ($1, $2) \
                          ON CONFLICT (name) DO UPDATE SET version = excluded.version";
            connection.execute(record, &[self.name.into(), version.into()]).await?;
        }
        connection.commit().await
    }
}
