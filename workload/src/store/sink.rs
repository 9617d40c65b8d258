use std::collections::HashSet;

use super::{
    Location,
    backend::Backend,
    call::{Insert, Parameter},
    cell::Cell,
    failures::FailureLog,
    flavor::{Described, Flavor},
    leases,
    lock::RunLock,
    runs::run_id,
    statement::Statement,
};
use crate::{
    Column, Identity, Kind, Value,
    run::{Options, RESULT_COLUMNS, Sink, StoreError, TaskResult},
};

/// Where results go.
#[derive(Clone)]
pub struct SinkSettings {
    /// The database.
    pub location: Location,
    /// Created if it is missing.
    pub table: String,
    /// An insert that takes each column as `:name`, in place of the generated one.
    pub sql: Option<String>,
}

/// A result table, with a unique `task_id`.
pub struct TableSink {
    backend: Backend,
    flavor: Flavor,
    settings: SinkSettings,
    /// Quoted.
    table: String,
    statement: Option<Statement>,
    /// The inputs and then the result columns, with their types in the table.
    columns: Vec<Described>,
    inputs: Vec<Column>,
    continuous: bool,
    identity: Identity,
    /// Whether other workers write the same run.
    shared: bool,
    lock: Option<RunLock>,
    /// Present if the table itself cannot tell which results failed.
    failures: Option<FailureLog>,
}

impl TableSink {
    /// Nothing connects until the run starts.
    pub fn new(settings: SinkSettings, identity: Identity) -> Self {
        let backend = Backend::new(&settings.location, true);
        let flavor = backend.flavor();
        let statement = settings.sql.as_deref().map(|sql| Statement::parse(sql, flavor));
        Self {
            backend,
            flavor,
            table: flavor.table(&settings.table),
            settings,
            statement,
            columns: Vec::new(),
            inputs: Vec::new(),
            continuous: false,
            identity,
            shared: false,
            lock: None,
            failures: None,
        }
    }

    /// Lets other shared sinks work on the same run.
    pub(crate) fn shared(self) -> Self {
        Self { shared: true, ..self }
    }

    /// For continuous mode: adds the result columns that the table lacks, and an index on `key`.
    async fn adopt(&self, options: &Options) -> Result<(), StoreError> {
        let (present, key) = (self.describe().await?, &options.key_column);
        let results = RESULT_COLUMNS.map(|name| (name, self.flavor.result_type(name, true)));
        let picked = options
            .picked
            .iter()
            .map(|(name, _)| (&**name, self.flavor.input_type(&Column::new(name, Kind::Mixed))));
        for (name, column_type) in picked.chain(results).filter(|it| find(&present, it.0).is_none())
        {
            let name = self.flavor.quote(name);
            self.backend
                .execute(&format!("ALTER TABLE {} ADD COLUMN {name} {column_type}", self.table))
                .await?;
        }
        match find(&present, key) {
            Some(key) => self.index(&key.name, false).await,
            None => Ok(()),
        }
    }

    async fn describe(&self) -> Result<Vec<Described>, StoreError> {
        self.backend.describe(&format!("SELECT * FROM {}", self.table)).await
    }

    /// Looks for the index by its column. A name may be taken by a table that has been renamed.
    async fn index(&self, column: &str, unique: bool) -> Result<(), StoreError> {
        let Some(find) = self.flavor.find_index(unique) else { return Ok(()) };
        let table = self.flavor.pick([self.bare_name(), &self.table, &self.table]);
        let text = |name, text: &str| Parameter { name, value: text.into(), type_name: "TEXT" };
        let parameters = [text("table", table), text("column", column)];
        if !self.backend.texts(&find, &parameters).await?.is_empty() {
            return Ok(());
        }
        let kind = if unique { "unique index" } else { "index" };
        let name = self.flavor.quote(&format!("{column}_{:08x}", fastrand::u32(..)));
        let sql = format!("CREATE {kind} {name} ON {} ({})", self.table, self.flavor.quote(column));
        match self.backend.execute(&sql).await {
            // Only a table's owner may index it, and a view cannot be. Shared workers rely on it.
            Err(StoreError::Fatal(why) | StoreError::Refused(why)) if !self.shared => {
                log::warn!("{} needs its own {kind} on {column}: {why}", self.table);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The table's name without its schema.
    fn bare_name(&self) -> &str {
        self.settings.table.rsplit('.').next().unwrap_or_default()
    }

    /// Without these, a resumed run would repeat its results, or a key never come round again.
    fn check_statement(&self) -> Result<(), StoreError> {
        let Some(statement) = &self.statement else { return Ok(()) };
        let lack = if !statement.takes("task_id") {
            "store :task_id".into()
        } else if self.continuous && !statement.mentions("corr_ts") {
            "store :corr_ts in continuous mode".into()
        } else if !statement.mentions(self.bare_name()) {
            format!("insert into {}, the insert_table", self.settings.table)
        } else {
            return Ok(());
        };
        Err(StoreError::Fatal(format!("insert.sql must {lack}")))
    }

    async fn prepare(
        &mut self,
        inputs: &[Column],
        new_id: &str,
        restart: bool,
    ) -> Result<String, StoreError> {
        self.inputs = inputs.to_vec();
        let inputs = inputs.iter().map(|column| (&*column.name, self.flavor.input_type(column)));
        let results = RESULT_COLUMNS.map(|name| (name, self.flavor.result_type(name, false)));
        let columns = inputs
            .chain(results)
            .map(|(name, type_name)| Described { name: name.into(), type_name });
        let mut columns: Vec<_> = columns.collect();
        if let Some(name) = self
            .statement
            .iter()
            .flat_map(Statement::names)
            .find(|name| find(&columns, name).is_none())
        {
            return Err(StoreError::Fatal(format!(
                "insert.sql takes :{name}, which is not a column"
            )));
        }
        let (present, created) = match self.describe().await {
            Err(StoreError::Fatal(_)) => {
                self.backend.create(&self.table, &columns, "task_id").await?;
                (columns.clone(), true)
            }
            present => (present?, false),
        };
        for column in &mut columns {
            match find(&present, &column.name) {
                Some(found) if self.statement.is_some() => {
                    column.type_name.clone_from(&found.type_name)
                }
                Some(found) => column.clone_from(found),
                None if self.statement.is_some() && column.name != "task_id" => {}
                None => {
                    return Err(StoreError::Fatal(format!(
                        "the table {} has no column `{}`",
                        self.settings.table, column.name
                    )));
                }
            }
        }
        self.columns = columns;
        self.index("task_id", true).await?;
        let is_stored = |name| {
            find(&present, name).is_some()
                && self.statement.as_ref().is_none_or(|it| it.takes(name))
        };
        if !self.continuous && !["status", "error"].into_iter().all(is_stored) {
            self.failures = Some(FailureLog::open(&self.backend).await?);
        }
        for (table, columns) in leases::TABLES.into_iter().filter(|_| self.shared) {
            if !self.backend.exists(table).await? {
                self.backend.execute(&format!("CREATE TABLE {table} ({columns})")).await?;
            }
        }
        // With the results gone, the old idempotency keys should not be used again.
        run_id(&self.backend, &self.identity, new_id, restart || created).await
    }

    fn cells<'a>(&self, result: &'a TaskResult) -> Vec<Cell<'a>> {
        let text =
            |text: Option<&'a str>| text.map_or(Cell::Null, |text| Cell::text(text, self.flavor));
        let time = |time| match self.flavor.time(time) {
            Value::Integer(seconds) => Cell::Integer(seconds),
            other => Cell::Text(other.text().into_owned().into()),
        };
        let numbers = [result.status.into(), result.attempts, result.elapsed_ms]
            .map(|number| Cell::Integer(number.into()));
        let texts = [result.body.as_deref(), result.error.as_deref(), Some(&result.tag)].map(text);
        let rest = [time(result.ts), time(result.corr_ts), text(Some(&result.task_id))];
        let inputs = result.row.values.iter().zip(&self.inputs).zip(&self.columns);
        let inputs = inputs
            .map(|((value, input), to)| Cell::input(value, input, self.flavor, &to.type_name));
        inputs.chain(numbers).chain(texts).chain(rest).collect()
    }
}

fn find<'a>(columns: &'a [Described], name: &str) -> Option<&'a Described> {
    columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
}

impl Sink for TableSink {
    async fn connect(&mut self, options: &Options) -> Result<(), StoreError> {
        self.continuous = options.continuous.is_some();
        self.check_statement()?;
        let connect = async {
            // A retry must not find the lock of the attempt before it.
            self.lock = None;
            let at = &self.settings.location;
            self.lock = Some(RunLock::take(at, &self.identity.job, self.shared).await?);
            match options.continuous {
                Some(_) => self.adopt(options).await,
                None => self.backend.execute("SELECT 1").await,
            }
        };
        connect.await.map_err(|error| error.at(&self.settings.location))
    }

    async fn open(
        &mut self,
        inputs: &[Column],
        new_id: &str,
        restart: bool,
    ) -> Result<String, StoreError> {
        let lock = self.lock.take().ok_or(StoreError::Fatal("it is not connected".into()))?;
        let run_id = lock.alone(self.prepare(inputs, new_id, restart)).await;
        self.lock = Some(lock);
        run_id.map_err(|error| error.at(&self.settings.location))
    }

    async fn watch(&self) -> StoreError {
        match &self.lock {
            Some(lock) => lock.watch().await,
            None => std::future::pending().await,
        }
    }

    async fn failed(&self, task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        let failed = match &self.failures {
            _ if self.continuous => Vec::new(),
            Some(log) => log.failed(&self.backend, task_ids).await?,
            None => self.backend.failed(&self.table, task_ids).await?,
        };
        Ok(failed.into_iter().collect())
    }

    async fn discard(&self, task_ids: &[&str]) -> Result<(), StoreError> {
        self.backend.discard(&self.table, task_ids).await
    }

    async fn finish(&self) {
        if let Backend::Relational(relational) = &self.backend {
            relational.0.finish().await;
        }
    }

    async fn held(&self, task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        Ok(self.backend.held(&self.table, task_ids).await?.into_iter().collect())
    }

    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError> {
        let rows: Vec<_> = results.iter().map(|result| self.cells(result)).collect();
        let (table, columns, statement) = (&self.table, &self.columns, self.statement.as_ref());
        let insert = self.backend.insert(Insert { table, columns, statement, rows: &rows });
        let Some(log) = &self.failures else { return insert.await };
        log.note_failures(&self.backend, results).await?;
        insert.await?;
        log.note_recoveries(&self.backend, results).await
    }
}
