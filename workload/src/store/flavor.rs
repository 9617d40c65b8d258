//! What the three databases spell differently. Nothing here does I/O.

use jiff::Timestamp;

pub(super) use crate::value::Flavor;
use crate::{Column, Kind, Value};

/// The lowest that every database reads as an integer literal.
pub(super) const LOWEST_NUMBER: i64 = i64::MIN + 1;

/// A column as its database describes it.
#[derive(Clone, Debug)]
pub(super) struct Described {
    pub name: String,
    pub type_name: String,
}

impl Flavor {
    pub(super) fn pick<T>(self, [sqlite, postgres, clickhouse]: [T; 3]) -> T {
        match self {
            Self::Sqlite => sqlite,
            Self::Postgres => postgres,
            Self::ClickHouse => clickhouse,
        }
    }

    pub(super) fn quote(self, name: &str) -> String {
        match self {
            // In double quotes, SQLite would read a misspelt name as a string.
            Self::Sqlite => format!("`{}`", name.replace('`', "``")),
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            Self::ClickHouse => format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`")),
        }
    }

    /// A table's name, perhaps after its schema and a dot.
    pub(super) fn table(self, name: &str) -> String {
        name.split('.').map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// None where the type does not say, as for an expression in SQLite.
    pub(super) fn kind(self, type_name: &str) -> Option<Kind> {
        Some(match bare_type(type_name).to_ascii_uppercase().as_str() {
            "NULL" | "NUMERIC" | "BLOB" if self == Self::Sqlite => return None,
            "BOOLEAN" if self == Self::Sqlite => Kind::Integer,
            "UINT64" => Kind::Unsigned,
            "INTEGER" | "INT2" | "INT4" | "INT8" | "INT16" | "INT32" | "INT64" => Kind::Integer,
            "UINT8" | "UINT16" | "UINT32" => Kind::Integer,
            "REAL" | "FLOAT4" | "FLOAT8" | "FLOAT32" | "FLOAT64" => Kind::Real,
            "BOOL" => Kind::Boolean,
            "UUID" => Kind::Uuid,
            "JSON" | "JSONB" if self == Self::Postgres => Kind::Json,
            name if name.ends_with("[]") => Kind::Json,
            name if ["ARRAY(", "TUPLE(", "MAP("].iter().any(|it| name.starts_with(it)) => {
                Kind::Json
            }
            name if name == "NUMERIC" || name.starts_with("DECIMAL") => Kind::Decimal,
            _ => Kind::Text,
        })
    }

    /// The type of an input column in a new result table: its own, if this database has it.
    pub(super) fn input_type(self, column: &Column) -> String {
        let own = column.native.as_ref().filter(|(flavor, _)| *flavor == self);
        let own = own.and_then(|(_, name)| self.declared(name, column.kind));
        own.unwrap_or_else(|| self.type_for(column.kind).into())
    }

    /// How to declare a column that was described as `name`, if any such database can take it back.
    fn declared(self, name: &str, kind: Kind) -> Option<String> {
        match self {
            Self::Sqlite if ["NULL", "BLOB"].contains(&name) => Some(String::new()),
            Self::Sqlite => Some(name.into()),
            // The driver writes built-in types in capitals. Others may be missing from the sink.
            Self::Postgres if name.contains(char::is_lowercase) => None,
            Self::Postgres => match name.trim_end_matches("[]") {
                "RECORD" | "UNKNOWN" | "VOID" => None,
                "JSON" | "JSONB" if name.ends_with("[]") => None,
                // Without its length, each of these would hold one letter or one bit.
                "CHAR" | "BIT" => Some(name.replace("CHAR", "BPCHAR").replace("BIT", "VARBIT")),
                _ => Some(name.into()),
            },
            // Old servers cannot convert text to a UUID that may be NULL.
            Self::ClickHouse if kind == Kind::Json || name == "UUID" => Some(name.into()),
            Self::ClickHouse => {
                let (name, kept) =
                    (bare_type(name), ["Int", "UInt", "Float", "Decimal", "Date", "Bool", "IPv"]);
                kept.iter()
                    .any(|start| name.starts_with(start))
                    .then(|| format!("Nullable({name})"))
            }
        }
    }

    fn type_for(self, kind: Kind) -> &'static str {
        self.pick(match kind {
            Kind::Integer => ["INTEGER", "BIGINT", "Nullable(Int64)"],
            // With no type, SQLite keeps digits that it could not hold as a number.
            Kind::Unsigned => ["", "NUMERIC", "Nullable(UInt64)"],
            Kind::Decimal => ["", "NUMERIC", "Nullable(String)"],
            Kind::Real => ["REAL", "FLOAT8", "Nullable(Float64)"],
            Kind::Boolean => ["INTEGER", "BOOLEAN", "Nullable(UInt8)"],
            Kind::Json => ["TEXT", "JSONB", "Nullable(String)"],
            Kind::Uuid => ["TEXT", "UUID", "Nullable(String)"],
            Kind::Mixed => ["", "TEXT", "Nullable(String)"],
            Kind::Text => ["TEXT", "TEXT", "Nullable(String)"],
        })
    }

    /// In a table that the user has filled, `shared` with rows that are no results.
    pub(super) fn result_type(self, column: &str, shared: bool) -> String {
        let base = self.pick(match column {
            "status" | "attempts" | "elapsed_ms" => ["INTEGER", "BIGINT", "UInt32"],
            "ts" | "corr_ts" => ["TEXT", "TIMESTAMPTZ", "DateTime"],
            _ => ["TEXT", "TEXT", "String"],
        });
        let nullable = self == Self::ClickHouse && (shared || ["body", "error"].contains(&column));
        if nullable { format!("Nullable({base})") } else { base.into() }
    }

    /// What follows the columns in `CREATE TABLE`. ClickHouse merges rows that share `key`.
    pub(super) fn engine(self, key: &str) -> String {
        self.pick([
            String::new(),
            String::new(),
            format!("ENGINE = ReplacingMergeTree ORDER BY {key}"),
        ])
    }

    /// A query that finds an index of `:table` which starts with `:column`, if there can be one.
    pub(super) fn find_index(self, unique: bool) -> Option<String> {
        self.pick([
            Some(format!(
                "SELECT 1 AS found FROM pragma_index_list(:table) AS list, \
                 pragma_index_info(list.name) AS part WHERE part.seqno = 0 \
                 AND lower(part.name) = lower(:column) AND (list.`unique` OR NOT {unique})"
            )),
            Some(format!(
                "SELECT 1 AS found FROM pg_index JOIN pg_attribute \
                 ON attrelid = indrelid AND attnum = indkey[0] \
                 WHERE indrelid = CAST(:table AS regclass) AND attname = :column \
                 AND indisvalid AND (indisunique OR NOT {unique})"
            )),
            None,
        ])
    }

    /// What follows a search by `task_id` to keep the tasks whose every result has failed.
    pub(super) fn only_failed(self) -> String {
        let status = self.pick([
            "CAST(status AS INTEGER)",
            "CAST(status AS INTEGER)",
            "toInt64OrZero(toString(status))",
        ]);
        let error = self.pick(["error", "CAST(error AS TEXT)", "error"]);
        let failed = format!("{status} = 429 OR {status} >= 500 OR coalesce({error}, '') <> ''");
        format!("GROUP BY task_id HAVING {}({failed})", self.pick(["min", "bool_and", "min"]))
    }

    /// A time as this database's time columns take it. It is UTC.
    pub(super) fn time(self, time: Timestamp) -> Value {
        match self {
            Self::ClickHouse => Value::Integer(time.as_second().clamp(0, u32::MAX.into())),
            _ => {
                let mut text = format!("{time:.3}");
                text.replace_range(10..11, " ");
                text.pop();
                Value::Text(text)
            }
        }
    }

    /// A time expression as Unix milliseconds. SQLite's may be text in any ISO form, or a number.
    pub(super) fn milliseconds(self, time: &str) -> String {
        match self {
            Self::Sqlite => {
                format!("CAST(round(unixepoch({time}, 'auto', 'subsec') * 1000) AS INTEGER)")
            }
            Self::Postgres => format!("CAST(extract(epoch FROM {time}) * 1000 AS BIGINT)"),
            Self::ClickHouse => format!("(toInt64(toUInt32({time})) * 1000)"),
        }
    }

    /// A value below every key of this type, for the first `:after` of a `select.sql`.
    pub(super) fn lowest(self, type_name: &str, kind: Kind) -> Value {
        match (kind, bare_type(type_name).to_ascii_uppercase().as_str()) {
            (Kind::Uuid, _) => "00000000-0000-0000-0000-000000000000".into(),
            (Kind::Text, "DATE" | "TIMESTAMP" | "TIMESTAMPTZ") if self == Self::Postgres => {
                "-infinity".into()
            }
            (Kind::Text, "DATE") if self == Self::ClickHouse => "1970-01-01".into(),
            (Kind::Text, name) if self == Self::ClickHouse && name.starts_with("DATETIME") => {
                "0000000000".into()
            }
            (Kind::Text, _) => "".into(),
            (Kind::Unsigned, _) => Value::Integer(-1),
            _ => Value::Integer(LOWEST_NUMBER),
        }
    }

    /// The rows of `table` that meet `filter`, by key. In continuous mode, each due key's newest.
    pub(super) fn select(
        self,
        table: &str,
        key: &str,
        inputs: &str,
        filter: &str,
        continuous: bool,
    ) -> String {
        let (from, paged) =
            (format!("FROM {table} WHERE {filter}"), format!("ORDER BY {key} LIMIT :limit"));
        if !continuous {
            return format!("SELECT {inputs} {from} {paged}");
        }
        let [newest, stale] = ["corr_ts", ":stale_before"].map(|time| self.milliseconds(time));
        let each_key = match self {
            // The other columns come from the row that holds the maximum.
            Self::Sqlite => format!(
                "SELECT {inputs}, corr_ts, max({newest}) {from} GROUP BY {key} ORDER BY {key}"
            ),
            Self::Postgres => format!(
                "SELECT DISTINCT ON ({key}) {inputs}, corr_ts {from} ORDER BY {key}, corr_ts DESC NULLS LAST"
            ),
            Self::ClickHouse => format!(
                "SELECT {inputs}, corr_ts {from} ORDER BY {key}, corr_ts DESC NULLS LAST LIMIT 1 BY {key}"
            ),
        };
        format!(
            "SELECT {inputs}, corr_ts FROM ({each_key}) AS newest WHERE coalesce({newest} < {stale}, 1 = 1) {paged}"
        )
    }
}

/// A ClickHouse type without the wrappers that do not change its values.
pub(super) fn bare_type(name: &str) -> &str {
    let inner = ["LowCardinality(", "Nullable("]
        .iter()
        .find_map(|wrapper| name.strip_prefix(wrapper)?.strip_suffix(')'));
    inner.map_or(name, bare_type)
}
