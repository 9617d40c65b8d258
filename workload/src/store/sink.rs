use std::collections::HashSet;

use super::{
    Location,
    backend::{Backend, Insert, Parameter},
    cell::Cell,
    flavor::{Described, Flavor},
    runs::run_id,
    statement::Statement,
};
use crate::{
    Column, Value,
    run::{Options, RESULT_COLUMNS, Sink, StoreError, TaskResult},
};

/// Where results go.
pub struct SinkSettings {
    /// The database.
    pub location: Location,
    /// Created if it is missing.
    pub table: String,
    /// An insert that takes each column as `:name`, in place of the generated one.
    pub sql: Option<String>,
    /// Names the work. A run resumes the latest run of the same job.
    pub job: String,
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
    /// Whether the inputs were read from this very table.
    continuous: bool,
}

impl TableSink {
    /// Nothing connects until the run starts.
    pub fn new(settings: SinkSettings) -> Self {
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
            continuous: false,
        }
    }

    /// For continuous mode: adds the result columns that the table lacks, and an index on `key`.
    async fn adopt(&self, key: &str) -> Result<(), StoreError> {
        let present = self.describe().await?;
        for name in RESULT_COLUMNS.into_iter().filter(|name| find(&present, name).is_none()) {
            let column_type = self.flavor.result_type(name, true);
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
            // Only a table's owner may index it, and a view cannot be.
            Err(StoreError::Fatal(why) | StoreError::Refused(why)) => {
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
        let inputs =
            inputs.iter().map(|column| (&*column.name, self.flavor.input_type(column.kind).into()));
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
        // With the results gone, the old idempotency keys should not be used again.
        run_id(&self.backend, &self.settings.job, new_id, restart || created).await
    }

    fn cells<'a>(&self, result: &'a TaskResult) -> Vec<Cell<'a>> {
        let text = |text: Option<&'a str>| text.map_or(Cell::Null, |text| Cell::Text(text.into()));
        let time = |time| match self.flavor.time(time) {
            Value::Integer(seconds) => Cell::Integer(seconds),
            other => Cell::Text(other.text().into_owned().into()),
        };
        let numbers = [result.status.into(), result.attempts, result.elapsed_ms]
            .map(|number| Cell::Integer(number.into()));
        let texts = [result.body.as_deref(), result.error.as_deref(), Some(&result.tag)].map(text);
        let rest = [time(result.ts), time(result.corr_ts), text(Some(&result.task_id))];
        let read_from = self.continuous.then_some(self.flavor);
        let inputs = result.row.values.iter().zip(&self.columns);
        let inputs = inputs.map(|(value, column)| Cell::input(value, &column.type_name, read_from));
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
        let connected = match options.continuous {
            Some(_) => self.adopt(&options.key_column).await,
            None => self.backend.execute("SELECT 1").await,
        };
        connected.map_err(|error| error.at(&self.settings.location))
    }

    async fn open(
        &mut self,
        inputs: &[Column],
        new_id: &str,
        restart: bool,
    ) -> Result<String, StoreError> {
        self.prepare(inputs, new_id, restart)
            .await
            .map_err(|error| error.at(&self.settings.location))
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
        self.backend.insert(Insert { table, columns, statement, rows: &rows }).await
    }
}
