//! ClickHouse, on its native protocol. Values travel as text both ways and the server converts
//! them, so any column type will do.

use futures_util::{StreamExt, stream};
use klickhouse::{
    Client, ClientOptions, KlickhouseError, Type,
    block::{Block, BlockInfo},
};
use tokio::{sync::Mutex, time};

use super::{
    Server,
    call::{CALL_LIMIT, Insert, Parameter, Query},
    cell::Cell,
    clickhouse_text::{convert, fits, literal, to_json},
    flavor::{Described, Flavor, bare_type},
};
use crate::{Kind, Value, run::StoreError};

/// Keeps a list of ids under the server's default limit on the size of a query.
const IDS_PER_QUERY: usize = 1000;
const STAGING: &str = "workload_staging";

pub(super) struct ClickHouse {
    server: Server,
    session: Mutex<Option<Client>>,
}

impl From<KlickhouseError> for StoreError {
    fn from(error: KlickhouseError) -> Self {
        let KlickhouseError::ServerException { code, message, .. } = error else {
            return Self::Unavailable(error.to_string());
        };
        match code {
            // Timeouts, too many queries or parts, the network, memory, space, a read-only replica.
            159 | 202 | 209 | 210 | 236 | 241..=243 | 252 | 319 | 394 | 999 => {
                Self::Unavailable(message)
            }
            // Values that do not parse, fit or pass a constraint.
            6 | 26 | 27 | 32 | 38 | 41 | 69 | 70 | 72 | 131 | 349 | 376 | 395 | 469 => {
                Self::Refused(message)
            }
            _ => Self::Fatal(message),
        }
    }
}

impl ClickHouse {
    pub(super) fn new(server: Server) -> Self {
        Self { server, session: Mutex::default() }
    }

    /// Only a session whose work ended cleanly is kept.
    async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<T, KlickhouseError>,
    ) -> Result<T, StoreError> {
        let mut session = self.session.lock().await;
        let attempt = async {
            let client = match session.take().filter(|client| !client.is_closed()) {
                Some(client) => client,
                None => self.connect().await?,
            };
            let outcome = work(&client).await?;
            // To the library, a broken connection looks like the end of an answer. Only a further
            // answer on the same connection shows that the last one was whole.
            let mut answered = false;
            read(&client, "SELECT '1'", |_| answered = true).await?;
            *session = answered.then_some(client);
            answered
                .then_some(outcome)
                .ok_or(StoreError::Unavailable("the connection was lost".into()))
        };
        let late = || Err(StoreError::Unavailable(format!("no answer within {CALL_LIMIT:?}")));
        time::timeout(CALL_LIMIT, attempt).await.unwrap_or_else(|_| late())
    }

    async fn connect(&self) -> Result<Client, KlickhouseError> {
        let Server { host, port, database, username, password } = self.server.clone();
        let options =
            ClientOptions { username, password, default_database: database, ..Default::default() };
        let connect = || Client::connect((&*host, port), options.clone());
        let client = connect().await?;
        // The library reads only LZ4, and a server's default may be ZSTD.
        match client.execute("SET network_compression_method = 'lz4'").await {
            // A read-only user may change no setting, and can still work if LZ4 is the default.
            Err(KlickhouseError::ServerException { .. }) => connect().await,
            outcome => outcome.map(|()| client),
        }
    }

    pub(super) async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        self.run(async |client| client.execute(sql).await).await
    }

    pub(super) async fn describe(&self, sql: &str) -> Result<Vec<Described>, StoreError> {
        let mut columns = Vec::new();
        let keep = |row: Vec<Option<String>>| {
            let mut cells = row.into_iter().map(Option::unwrap_or_default);
            columns.extend(
                cells
                    .next()
                    .zip(cells.next())
                    .map(|(name, type_name)| Described { name, type_name }),
            );
        };
        self.run(async |client| read(client, &format!("DESCRIBE TABLE ({sql})"), keep).await)
            .await?;
        Ok(columns)
    }

    pub(super) async fn query(
        &self,
        query: &Query<'_>,
        each: &dyn Fn(Vec<Value>),
    ) -> Result<(), StoreError> {
        let inner = query.statement.render(|name| {
            query
                .parameters
                .iter()
                .find(|parameter| parameter.name.eq_ignore_ascii_case(name))
                .map_or("NULL".into(), typed)
        });
        let outputs = query.outputs.iter().enumerate();
        let outputs: Vec<_> = outputs
            .map(|(at, (output, _))| {
                format!("CAST(toString({output}) AS Nullable(String)) AS workload_{at}")
            })
            .collect();
        let sql = format!("SELECT {} FROM ({inner})", outputs.join(", "));
        let convert = |row: Vec<Option<String>>| {
            let value = |(cell, (_, kind)): (Option<String>, &(String, Kind))| match cell {
                None => Value::Null,
                Some(text) if *kind == Kind::Json => Value::Json(to_json(&text)),
                // `nan` and `inf` are no JSON.
                Some(text) if matches!(kind, Kind::Text | Kind::Uuid) || text.contains('n') => {
                    Value::Text(text)
                }
                Some(number) => Value::from_json(&number),
            };
            each(row.into_iter().zip(query.outputs).map(value).collect());
        };
        self.run(async |client| read(client, &sql, convert).await).await
    }

    pub(super) async fn held(
        &self,
        table: &str,
        ids: &[&str],
        suffix: &str,
    ) -> Result<Vec<String>, StoreError> {
        let mut held = Vec::new();
        for ids in ids.chunks(IDS_PER_QUERY) {
            let list = ids.iter().map(|id| literal(id)).collect::<Vec<_>>().join(", ");
            let sql = format!("SELECT task_id FROM {table} WHERE task_id IN ({list}) {suffix}");
            self.run(async |client| {
                read(client, &sql, |row| held.extend(row.into_iter().flatten())).await
            })
            .await?;
        }
        Ok(held)
    }

    /// The rows go to a temporary table as one block, and the statement selects from there. So
    /// even a user's `insert.sql` is one insert, and no value is ever part of its text.
    pub(super) async fn insert(&self, insert: &Insert<'_>) -> Result<(), StoreError> {
        let Insert { table, columns, statement, rows } = *insert;
        refuse_what_would_wrap(insert)?;
        let staged = |at: usize| convert(&format!("workload_{at}"), &columns[at].type_name);
        let head = match statement {
            Some(statement) => as_select(&statement.render(|name| {
                columns
                    .iter()
                    .position(|column| column.name.eq_ignore_ascii_case(name))
                    .map_or("NULL".into(), staged)
            })),
            None => {
                let names: Vec<_> =
                    columns.iter().map(|column| Flavor::ClickHouse.quote(&column.name)).collect();
                let values: Vec<_> = (0..columns.len()).map(staged).collect();
                format!("INSERT INTO {table} ({}) SELECT {}", names.join(", "), values.join(", "))
            }
        };
        let names = || (0..columns.len()).map(|at| format!("workload_{at}"));
        let cell = |cell: &Cell<'_>| match cell {
            Cell::Null => klickhouse::Value::Null,
            Cell::Integer(number) => klickhouse::Value::String(number.to_string().into()),
            Cell::Real(number) => klickhouse::Value::String(number.to_string().into()),
            Cell::Text(text) => klickhouse::Value::String(text.as_bytes().into()),
        };
        let block = Block {
            info: BlockInfo::default(),
            rows: rows.len() as u64,
            column_types: names().map(|name| (name, Type::Nullable(Type::String.into()))).collect(),
            column_data: names()
                .enumerate()
                .map(|(at, name)| (name, rows.iter().map(|row| cell(&row[at])).collect()))
                .collect(),
        };
        let definition =
            names().map(|name| name + " Nullable(String)").collect::<Vec<_>>().join(", ");
        self.run(async |client| {
            client.execute(format!("CREATE TEMPORARY TABLE {STAGING} ({definition})")).await?;
            let fill = format!("INSERT INTO {STAGING} FORMAT Native");
            let mut answer = client.insert_native_raw(fill, stream::iter([block]), None).await?;
            while answer.next().await.transpose()?.is_some() {}
            let mut changed = None;
            if let Some(sql) = find_changed(columns) {
                read(client, &sql, |row| changed = row.into_iter().flatten().next()).await?;
            }
            if changed.is_none() {
                client.execute(format!("{head} FROM {STAGING}")).await?;
            }
            client.execute(format!("DROP TABLE {STAGING}")).await.map(|()| changed)
        })
        .await?
        .map_or(Ok(()), |column| Err(StoreError::Refused(format!("a value does not fit {column}"))))
    }
}

/// The server would store 599 in a `UInt8` as 87, and say nothing.
fn refuse_what_would_wrap(insert: &Insert<'_>) -> Result<(), StoreError> {
    let is_stored = |column: &Described| insert.statement.is_none_or(|it| it.takes(&column.name));
    for (at, column) in insert.columns.iter().enumerate().filter(|(_, it)| is_stored(it)) {
        let misfit = |text: &str| !fits(text, &column.type_name);
        if insert.rows.iter().any(|row| match &row[at] {
            Cell::Null => false,
            Cell::Integer(number) => misfit(&number.to_string()),
            Cell::Real(number) => misfit(&number.to_string()),
            Cell::Text(text) => misfit(text),
        }) {
            let Described { name, type_name } = column;
            return Err(StoreError::Refused(format!("a value does not fit {name} {type_name}")));
        }
    }
    Ok(())
}

/// A query for the name of a column in which a staged value would become NULL, or another date.
fn find_changed(columns: &[Described]) -> Option<String> {
    let checks = columns.iter().enumerate().filter_map(|(at, Described { name, type_name })| {
        let (text, bare) = (format!("workload_{at}"), bare_type(type_name));
        let converted = convert(&text, type_name);
        let changed = match bare {
            "Date" => format!("ifNull(toString({converted}), '') != ifNull({text}, '')"),
            _ if bare == "String" || !type_name.contains("Nullable(") || bare.ends_with("))") => {
                return None;
            }
            _ => format!("isNotNull({text}) AND isNull({converted})"),
        };
        Some(format!("{changed}, {}", literal(&format!("{name} {type_name}"))))
    });
    let checks = checks.collect::<Vec<_>>().join(", ");
    (!checks.is_empty()).then(|| {
        format!("SELECT multiIf({checks}, '') AS misfit FROM {STAGING} WHERE misfit != '' LIMIT 1")
    })
}

/// Runs a query whose columns are all text.
async fn read(
    client: &Client,
    sql: &str,
    mut each: impl FnMut(Vec<Option<String>>),
) -> Result<(), KlickhouseError> {
    let mut blocks = client.query_raw(sql, None).await?;
    while let Some(block) = blocks.next().await.transpose()? {
        let mut columns: Vec<_> = block.column_data.into_values().map(Vec::into_iter).collect();
        for _ in 0..block.rows {
            let text = |column: &mut std::vec::IntoIter<_>| match column.next() {
                Some(klickhouse::Value::String(bytes)) => {
                    Some(String::from_utf8_lossy(&bytes).into())
                }
                _ => None,
            };
            each(columns.iter_mut().map(text).collect());
        }
    }
    Ok(())
}

/// The native protocol has no bound parameters for a select, so values are escaped.
fn typed(Parameter { value, type_name, .. }: &Parameter<'_>) -> String {
    match (value, bare_type(type_name)) {
        (Value::Null, _) => "NULL".into(),
        (Value::Integer(seconds), "DateTime") => format!("toDateTime({seconds})"),
        (Value::Integer(number), _) => number.to_string(),
        (_, "String") => literal(&value.text()),
        (_, other) => convert(&literal(&value.text()), other),
    }
}

/// Turns `INSERT ... VALUES (a, b)` into `INSERT ... SELECT a, b`.
fn as_select(insert: &str) -> String {
    let capitals = insert.to_ascii_uppercase();
    let parts = capitals.match_indices("VALUES").find_map(|(at, word)| {
        let list = insert[at + word.len()..].trim().strip_prefix('(')?.strip_suffix(')')?;
        let head = &insert[..at];
        head.ends_with(|last: char| last.is_whitespace() || last == ')').then_some((head, list))
    });
    parts.map_or(insert.into(), |(head, list)| format!("{head} SELECT {list}"))
}
