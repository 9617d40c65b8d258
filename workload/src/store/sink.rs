use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    Location,
    backend::{Backend, Cell, Insert, Parameter},
    flavor::{Described, Flavor},
    statement::Statement,
};
use crate::{
    Column, Value,
    run::{Options, RESULT_COLUMNS, Sink, StoreError, TaskResult},
};

/// A row for each run that has been started: its job, its id, and its number within the job.
const RUNS: &str = "workload_runs";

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
            Some(key) => self.index("", &key.name).await,
            None => Ok(()),
        }
    }

    async fn describe(&self) -> Result<Vec<Described>, StoreError> {
        self.backend.describe(&format!("SELECT * FROM {}", self.table)).await
    }

    async fn index(&self, kind: &str, column: &str) -> Result<(), StoreError> {
        if self.flavor == Flavor::ClickHouse {
            return Ok(());
        }
        let name =
            self.flavor.quote(&format!("{column}_of_{}", self.settings.table.replace('.', "_")));
        let sql = format!(
            "CREATE {kind} INDEX IF NOT EXISTS {name} ON {} ({})",
            self.table,
            self.flavor.quote(column)
        );
        match self.backend.execute(&sql).await {
            // Only a table's owner may index it, and a view cannot be.
            Err(StoreError::Fatal(why) | StoreError::Refused(why)) => {
                log::warn!(
                    "make sure that {} has its own {kind} index on {column}: {why}",
                    self.table
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// For a table that could not be read. This fails if that had another cause than its absence.
    async fn create(
        &self,
        table: &str,
        columns: &[Described],
        key: &str,
    ) -> Result<(), StoreError> {
        let columns =
            columns.iter().map(|it| format!("{} {}", self.flavor.quote(&it.name), it.type_name));
        let (columns, engine) = (columns.collect::<Vec<_>>().join(", "), self.flavor.engine(key));
        self.backend.execute(&format!("CREATE TABLE {table} ({columns}) {engine}")).await
    }

    async fn run_id(&self, new_id: &str, afresh: bool) -> Result<String, StoreError> {
        let column = |name: &str, like| Described {
            name: name.into(),
            type_name: self.flavor.result_type(like, false),
        };
        let columns = &[
            column("job", "tag"),
            column("run_id", "tag"),
            column("number", "attempts"),
            column("started", "ts"),
        ];
        let job = [Parameter {
            name: "job",
            value: (&*self.settings.job).into(),
            type_name: &columns[0].type_name,
        }];
        let sql = format!("SELECT run_id AS found FROM {RUNS} WHERE job = :job ORDER BY number");
        let mut runs = match self.backend.texts(&sql, &job).await {
            Err(StoreError::Fatal(_)) => {
                self.create(RUNS, columns, "(job, number)").await.map(|()| Vec::new())?
            }
            runs => runs?,
        };
        let number = Value::Integer(runs.len() as i64 + 1);
        if let Some(latest) = runs.pop().filter(|latest| !afresh || latest == new_id) {
            return Ok(latest);
        }
        let row = [job[0].value.clone(), new_id.into(), number, self.flavor.time(Timestamp::now())];
        let rows = &[row.iter().map(Cell::from).collect()];
        self.backend.insert(Insert { table: RUNS, columns, statement: None, rows }).await?;
        Ok(new_id.into())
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
                self.create(&self.table, &columns, "task_id").await?;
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
        self.index("UNIQUE", "task_id").await?;
        // With the results gone, the old idempotency keys should not be used again.
        self.run_id(new_id, restart || created).await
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
        result.row.values.iter().map(Cell::from).chain(numbers).chain(texts).chain(rest).collect()
    }
}

fn find<'a>(columns: &'a [Described], name: &str) -> Option<&'a Described> {
    columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
}

impl Sink for TableSink {
    async fn connect(&mut self, options: &Options) -> Result<(), StoreError> {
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
