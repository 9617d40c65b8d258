//! The calls to SQLite, which block the thread that makes them.

use rusqlite::{
    Batch, Connection, OpenFlags, Statement,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    types::{ToSqlOutput, ValueRef},
};

use crate::{Argument, Error, Limits, address::SqliteFile};

type Each<'a> = &'a mut dyn FnMut(&rusqlite::Row<'_>) -> Result<(), Error>;

pub(super) fn open(file: &SqliteFile, limits: &Limits) -> Result<Connection, Error> {
    let access = match (file.read_only, limits.create) {
        (true, _) => OpenFlags::SQLITE_OPEN_READ_ONLY,
        (false, false) => OpenFlags::SQLITE_OPEN_READ_WRITE,
        (false, true) => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
    };
    let connection =
        Connection::open_with_flags(&file.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(limits.lock_wait)?;
    connection.set_prepared_statement_cache_capacity(32);
    // Otherwise a statement with a bound LIMIT is compiled again for each call.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, !limits.scans)?;
    let page = limits.sqlite_page_bytes;
    if limits.create {
        script(&connection, &format!("PRAGMA page_size = {page}; PRAGMA journal_mode = WAL"))?;
    }
    // On macOS a plain fsync stops at the drive's cache. A long log pays, since a page that many
    // commits touch is copied back once per checkpoint.
    let settings = format!(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = 268435456;
         PRAGMA cache_size = -{}",
        (64 << 20) / page,
        limits.sqlite_cache_bytes >> 10,
    );
    script(&connection, &settings)?;
    Ok(connection)
}

/// Runs each statement in `sql`. Only a lone one stays prepared.
pub(super) fn for_each(
    connection: &Connection,
    sql: &str,
    arguments: &[Argument<'_>],
    each: Each<'_>,
) -> Result<(), Error> {
    match connection.prepare_cached(sql).map_err(Error::from) {
        Ok(mut statement) => run(&mut statement, arguments, each),
        Err(error) if error.is_transient() => Err(error),
        // There are several, or a mistake that this meets again.
        Err(_) => run_all(connection, sql, arguments, each),
    }
}

/// Unlike `execute_batch`, it runs each statement to its end, where a commit can still fail.
pub(super) fn script(connection: &Connection, sql: &str) -> Result<(), Error> {
    run_all(connection, sql, &[], &mut |_| Ok(()))
}

fn run_all(
    connection: &Connection,
    sql: &str,
    arguments: &[Argument<'_>],
    each: Each<'_>,
) -> Result<(), Error> {
    let mut statements = Batch::new(connection, sql);
    while let Some(mut statement) = statements.next()? {
        run(&mut statement, arguments, each)?;
    }
    Ok(())
}

fn run(
    statement: &mut Statement<'_>,
    arguments: &[Argument<'_>],
    each: Each<'_>,
) -> Result<(), Error> {
    // To SQLite, `$2` is a name, and its place is where it first appears.
    let argument_at = |place| {
        let name = statement.parameter_name(place).unwrap_or("?");
        let number = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
        let argument = number.and_then(|number| arguments.get(number.checked_sub(1)?));
        argument.ok_or_else(|| Error::Invalid(format!("{name} has no value").into()))
    };
    let used = (1..=statement.parameter_count()).map(argument_at).collect::<Result<Vec<_>, _>>()?;
    for turn in 0..used.iter().filter_map(|argument| argument.rows()).max().unwrap_or(1) {
        for (place, argument) in (1_usize..).zip(&used) {
            statement.raw_bind_parameter(place, ToSqlOutput::Borrowed(value(argument, turn)))?;
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            each(row)?;
        }
    }
    Ok(())
}

/// A short column is filled with NULL, as PostgreSQL's `unnest` does.
fn value<'a>(argument: &'a Argument<'_>, row: usize) -> ValueRef<'a> {
    match argument {
        Argument::Null => ValueRef::Null,
        Argument::Integer(value) => ValueRef::Integer(*value),
        Argument::Real(value) => ValueRef::Real(*value),
        Argument::Text(value) => ValueRef::Text(value.as_bytes()),
        Argument::Integers(values) => {
            values.get(row).copied().flatten().map_or(ValueRef::Null, ValueRef::Integer)
        }
        Argument::Texts(values) => values.get(row).and_then(Option::as_deref).into(),
    }
}

pub(super) fn describe(connection: &Connection, sql: &str) -> Result<Vec<(String, String)>, Error> {
    // Preparing trusts the schema that was last read, and another connection may have changed it.
    script(connection, "SELECT 1 FROM sqlite_schema LIMIT 0")?;
    let statement = connection.prepare(sql)?;
    let described = |column: rusqlite::Column<'_>| {
        (column.name().into(), type_name(column.decl_type().unwrap_or_default()).into())
    };
    Ok(statement.columns().map(described).collect())
}

/// A declared type's usual name, or `NULL` where only the values can tell.
fn type_name(declared: &str) -> &'static str {
    const WHOLE_NAMES: [(&str, &str); 6] = [
        ("BOOL", "BOOLEAN"),
        ("BOOLEAN", "BOOLEAN"),
        ("DATE", "DATE"),
        ("TIME", "TIME"),
        ("DATETIME", "DATETIME"),
        ("TIMESTAMP", "DATETIME"),
    ];
    /// In the order in which SQLite looks for a column's affinity.
    const PARTS: [(&str, &str); 8] = [
        ("INT", "INTEGER"),
        ("CHAR", "TEXT"),
        ("CLOB", "TEXT"),
        ("TEXT", "TEXT"),
        ("BLOB", "BLOB"),
        ("REAL", "REAL"),
        ("FLOA", "REAL"),
        ("DOUB", "REAL"),
    ];
    let declared = declared.to_ascii_uppercase();
    let whole = WHOLE_NAMES.iter().find(|(name, _)| declared == *name);
    let found = whole.or_else(|| PARTS.iter().find(|(part, _)| declared.contains(part)));
    found.map_or("NULL", |(_, usual)| usual)
}
