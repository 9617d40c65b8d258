use std::cell::{Cell, RefCell};

use jiff::Timestamp;

use super::{
    Location,
    backend::Backend,
    call::{Parameter, Query},
    flavor::{Described, Flavor, LOWEST_NUMBER},
    statement::Statement,
};
use crate::{
    Column, Kind, Row, Value,
    run::{Options, Page, Source, StoreError, is_result_column},
};

/// A page of wide rows is cut short here.
const PAGE_BYTES: usize = 16 << 20;
/// Pages start this short and grow, since a database may send all the rows that were asked for at once.
const FIRST_PAGE_ROWS: usize = 64;
const PARAMETERS: [&str; 3] = ["after", "limit", "stale_before"];

/// Where rows come from. One of `table` and `sql` is enough.
#[derive(Clone)]
pub struct SourceSettings {
    /// The database.
    pub location: Location,
    /// Read whole, unless there is `sql`.
    pub table: Option<String>,
    /// A query that takes `:after`, `:limit` and `:stale_before`.
    pub sql: Option<String>,
}

/// A table or a query, paged by its key.
pub struct TableSource {
    backend: Backend,
    settings: SourceSettings,
    key_column: String,
    continuous: bool,
    /// In continuous mode, these columns of the table are results and not inputs.
    picked: Vec<String>,
    plan: Option<Plan>,
    /// The most rows that have been seen to fit a page.
    fitting_rows: usize,
}

struct Plan {
    first: Statement,
    next: Statement,
    outputs: Vec<(String, Kind)>,
    /// The places of the JSON columns, which are read as their text.
    documents: Vec<usize>,
    key: usize,
    key_type: String,
    lowest_key: Value,
    /// In SQLite, a key that is not declared as text may hold numbers, which sort below all text.
    may_hide_numbers: bool,
}

impl TableSource {
    /// Follows the key column and the mode in `options`. Nothing connects until the run starts.
    pub fn new(settings: SourceSettings, options: &Options) -> Self {
        let (key_column, continuous) = (options.key_column.clone(), options.continuous.is_some());
        let backend = Backend::new(&settings.location, false);
        let picked = options.picked.iter().map(|(name, _)| name.to_lowercase()).collect();
        Self {
            backend,
            settings,
            key_column,
            continuous,
            plan: None,
            fitting_rows: FIRST_PAGE_ROWS,
            picked,
        }
    }

    fn own_statement(&self) -> Result<Option<Statement>, StoreError> {
        let Some(sql) = &self.settings.sql else { return Ok(None) };
        let statement = Statement::parse(sql, self.backend.flavor());
        let known = |name: &str| PARAMETERS.iter().any(|known| known.eq_ignore_ascii_case(name));
        if let Some(name) = statement.names().find(|name| !known(name)) {
            return Err(StoreError::Fatal(format!(
                "select.sql gets :after, :limit and :stale_before, not :{name}"
            )));
        } else if !statement.takes("after") || !statement.mentions("ORDER BY") {
            // Text keys follow the database's collation, so their order cannot be checked later.
            let usual = format!("WHERE {0} > :after ORDER BY {0} LIMIT :limit", self.key_column);
            return Err(StoreError::Fatal(format!("select.sql must page its rows, as in {usual}")));
        }
        Ok(Some(statement))
    }

    /// SQLite does not know the type of an expression, so its first values decide.
    async fn kind(&self, column: &Described, rows: &Statement) -> Result<Kind, StoreError> {
        let flavor = self.backend.flavor();
        if let Some(kind) = flavor.kind(&column.type_name) {
            return Ok(kind);
        }
        let rows = rows.render(|name| match &*name.to_ascii_lowercase() {
            "limit" => "1000".into(),
            "after" => LOWEST_NUMBER.to_string(),
            _ => "datetime('now')".into(),
        });
        let sql = format!(
            "SELECT typeof({}) AS found FROM ({rows}) LIMIT 1000",
            flavor.quote(&column.name)
        );
        let types = self.backend.texts(&sql, &[]).await?;
        let only = |allowed: &[&str]| {
            types.iter().any(|it| it != "null") && types.iter().all(|it| allowed.contains(&&**it))
        };
        let kinds =
            [(Kind::Integer, &["null", "integer"][..]), (Kind::Real, &["null", "integer", "real"])];
        Ok(kinds
            .into_iter()
            .find(|(_, allowed)| only(allowed))
            .map_or(Kind::Text, |(kind, _)| kind))
    }

    /// `key > :after` never shows a NULL, nor on a first page of `select.sql` the lowest value.
    async fn refuse_hidden_keys(&self, key: &str, plan: &Plan) -> Result<(), StoreError> {
        let Some(table) = &self.settings.table else { return Ok(()) };
        let (flavor, own) = (self.backend.flavor(), self.settings.sql.is_some());
        let lowest = [Parameter {
            name: "lowest",
            value: plan.lowest_key.clone(),
            type_name: &plan.key_type,
        }];
        let checks = [
            ("IS NULL", "is NULL in a row"),
            ("= :lowest", "is empty in a row, which select.sql would skip"),
        ];
        for (condition, fault) in checks.into_iter().take(1 + usize::from(own)) {
            let sql = format!(
                "SELECT 1 AS found FROM {} WHERE {} {condition} LIMIT 1",
                flavor.table(table),
                flavor.quote(key)
            );
            match self.backend.texts(&sql, &lowest).await {
                Ok(found) if !found.is_empty() => {
                    return Err(StoreError::Fatal(format!("the key column `{key}` {fault}")));
                }
                // A query of one's own may compute its key, which the table then lacks.
                Err(StoreError::Fatal(_) | StoreError::Refused(_)) if own => {}
                other => drop(other?),
            }
        }
        Ok(())
    }

    async fn plan(&mut self) -> Result<Vec<Column>, StoreError> {
        let flavor = self.backend.flavor();
        let (own, table) = (
            self.own_statement()?,
            flavor.table(self.settings.table.as_deref().unwrap_or_default()),
        );
        let all = own
            .clone()
            .unwrap_or_else(|| Statement::parse(&format!("SELECT * FROM {table}"), flavor));
        let unset = |name: &str| match (&*name.to_ascii_lowercase(), flavor) {
            ("limit", _) => "1".into(),
            ("stale_before", Flavor::Postgres | Flavor::ClickHouse) => "now()".into(),
            _ => "NULL".into(),
        };
        let mut described = self.backend.describe(&all.render(unset)).await?;
        if self.continuous {
            if !described.iter().any(|column| column.name.eq_ignore_ascii_case("corr_ts")) {
                return Err(StoreError::Fatal(
                    "in continuous mode, rows must come with their newest corr_ts".into(),
                ));
            }
            described.retain(|column| {
                !is_result_column(&column.name)
                    && !self.picked.contains(&column.name.to_lowercase())
            });
        }
        let mut columns = Vec::new();
        for column in &described {
            let native = Some((flavor, column.type_name.clone()));
            columns.push(Column {
                native,
                ..Column::new(&column.name, self.kind(column, &all).await?)
            });
        }
        // The runner reports a missing key.
        let Some(key) = Column::find(&columns, &self.key_column) else { return Ok(columns) };
        let mut outputs: Vec<_> =
            columns.iter().map(|column| (flavor.quote(&column.name), column.kind)).collect();
        let inputs = outputs.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(", ");
        let [first, next] =
            ["1 = 1".into(), format!("{} > :after", outputs[key].0)].map(|filter| {
                let generated =
                    || flavor.select(&table, &outputs[key].0, &inputs, &filter, self.continuous);
                own.clone().unwrap_or_else(|| Statement::parse(&generated(), flavor))
            });
        // As part of a row's JSON, a document's null would look like SQL's.
        let is_document = |at: &usize| {
            flavor == Flavor::Postgres && ["JSON", "JSONB"].contains(&&*described[*at].type_name)
        };
        let documents: Vec<_> = (0..columns.len()).filter(is_document).collect();
        for at in &documents {
            outputs[*at].0 = format!("CAST({} AS TEXT)", outputs[*at].0);
        }
        outputs.extend(self.continuous.then(|| (flavor.milliseconds("corr_ts"), Kind::Integer)));
        let key_type = described.swap_remove(key).type_name;
        let plan = Plan {
            first,
            next,
            outputs,
            documents,
            may_hide_numbers: own.is_some()
                && flavor == Flavor::Sqlite
                && columns[key].kind == Kind::Text
                && key_type != "TEXT",
            key,
            lowest_key: flavor.lowest(&key_type, columns[key].kind),
            key_type,
        };
        self.refuse_hidden_keys(&columns[key].name, &plan).await?;
        self.plan = Some(plan);
        Ok(columns)
    }

    fn parameters<'a>(
        &self,
        plan: &'a Plan,
        page: Page<'_>,
        time_type: &'a str,
    ) -> [Parameter<'a>; 3] {
        [
            Parameter {
                name: "after",
                value: page.after.unwrap_or(&plan.lowest_key).clone(),
                type_name: &plan.key_type,
            },
            Parameter {
                name: "limit",
                value: i64::try_from(page.limit).unwrap_or(i64::MAX).into(),
                type_name: "BIGINT",
            },
            Parameter {
                name: "stale_before",
                value: self.backend.flavor().time(page.stale_before),
                type_name: time_type,
            },
        ]
    }

    async fn read(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let plan = self.plan.as_ref().ok_or(StoreError::Fatal("the source has no key".into()))?;
        let flavor = self.backend.flavor();
        let time_type = flavor.result_type("ts", false);
        let limit = page.limit.min(self.fitting_rows);
        let parameters = &self.parameters(plan, Page { limit, ..page }, &time_type);
        let (rows, bytes) = (RefCell::new(Vec::new()), Cell::new(0));
        let keep = |mut values: Vec<Value>| {
            let corr_ts = match values.pop_if(|_| self.continuous) {
                Some(Value::Integer(milliseconds)) => {
                    Timestamp::from_millisecond(milliseconds).ok()
                }
                _ => None,
            };
            for at in &plan.documents {
                if let Value::Text(json) = &mut values[*at] {
                    values[*at] = Value::Json(std::mem::take(json));
                }
            }
            let (row, mut rows) = (Row { values, corr_ts }, rows.borrow_mut());
            if bytes.get() < PAGE_BYTES || rows.len() < 2 {
                bytes.update(|bytes| bytes + row.size());
                rows.push(row);
            }
        };
        let statement = if page.after.is_none() { &plan.first } else { &plan.next };
        self.backend.query(Query { statement, parameters, outputs: &plan.outputs }, &keep).await?;
        let rows = rows.take();
        self.fitting_rows = PAGE_BYTES
            .saturating_mul(rows.len())
            .checked_div(bytes.get())
            .map_or(self.fitting_rows, |rows| rows.clamp(2, self.fitting_rows.saturating_mul(8)));
        Ok(rows)
    }
}

impl Source for TableSource {
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError> {
        self.plan().await.map_err(|error| error.at(&self.settings.location))
    }

    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let plan = self.plan.as_ref().filter(|plan| plan.may_hide_numbers && page.after.is_none());
        if let Some(key) = plan.map(|plan| plan.key) {
            let rows = self.read(Page { after: Some(&LOWEST_NUMBER.into()), ..page }).await?;
            if rows.first().is_some_and(|row| !matches!(row.values[key], Value::Text(_))) {
                return Ok(rows);
            }
        }
        self.read(page).await
    }

    async fn total(&mut self) -> Option<u64> {
        let plan = self.plan.as_ref().filter(|_| !self.continuous)?;
        let all_rows = Page { after: None, limit: usize::MAX, stale_before: Timestamp::now() };
        let time_type = self.backend.flavor().result_type("ts", false);
        let parameters = self.parameters(plan, all_rows, &time_type);
        let sql = format!("SELECT count(*) AS found FROM ({}) AS counted", plan.first.text());
        // Without a total the run only shows less, so a failure here does not stop it.
        self.backend.texts(&sql, &parameters).await.ok()?.first()?.parse().ok()
    }
}
