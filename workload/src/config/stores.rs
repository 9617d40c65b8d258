//! Where rows come from and where results go.

use chassis::SettingsError;

use super::keys::Keys;
use crate::{
    files::{DataFile, Format},
    run::Options,
    run_history::Identity,
    store::{Location, Server, SinkSettings, SourceSettings},
};

/// Where rows come from.
#[derive(Clone)]
pub enum SourceChoice {
    /// A table or a query.
    Table(SourceSettings),
    /// A CSV or JSON Lines file.
    File(DataFile),
}

/// Where results go.
#[derive(Clone)]
pub enum SinkChoice {
    /// A table.
    Table(SinkSettings),
    /// A CSV or JSON Lines file.
    File(DataFile),
}

#[derive(Clone, Copy)]
enum Backend {
    Sqlite,
    File(Format),
    /// With its usual port, and the usual name of its database and user.
    Server(fn(Server) -> Location, u16, &'static str),
}

#[derive(Clone)]
enum Place {
    Database(Location),
    File(DataFile),
}

/// One side's settings, as they were written.
pub(super) struct Side {
    place: Option<Place>,
    table: Option<String>,
    sql: Option<String>,
}

impl Side {
    pub(super) fn source(keys: &mut Keys) -> Result<Self, SettingsError> {
        Self::read(keys, "provider.source", "provider.select")
    }

    pub(super) fn sink(keys: &mut Keys) -> Result<Self, SettingsError> {
        Self::read(keys, "writer.sink", "writer.insert")
    }

    fn read(keys: &mut Keys, section: &str, prefix: &str) -> Result<Self, SettingsError> {
        let (place, sql_key) = (place(keys, section)?, format!("{prefix}_sql_path"));
        let (table, sql) = (keys.text(&format!("{prefix}_table")), keys.file_text(&sql_key)?);
        if sql.is_some() && matches!(place, Some(Place::File(_))) {
            return Err(keys.error(&sql_key, "SQL does not apply to a CSV or JSON Lines file"));
        }
        Ok(Self { place, table, sql })
    }
}

fn place(keys: &mut Keys, section: &str) -> Result<Option<Place>, SettingsError> {
    let key = |name: &str| format!("{section}.credentials.{name}");
    let postgres = Backend::Server(Location::Postgres, 5432, "postgres");
    let clickhouse = Backend::Server(Location::ClickHouse, 9000, "default");
    let backends = [
        ("sqlite", Backend::Sqlite),
        ("pg", postgres),
        ("postgres", postgres),
        ("ch", clickhouse),
        ("clickhouse", clickhouse),
        ("csv", Backend::File(Format::Csv)),
        ("jsonl", Backend::File(Format::JsonLines)),
    ];
    let backend_key = format!("{section}.backend");
    let backend = keys.optional_choice(&backend_key, &backends)?;
    let [host, username, password] =
        ["host", "username", "password"].map(|name| keys.text(&key(name)));
    let port = keys.optional(&key("port"))?;
    // The default would make a SQLite file named for the server's database, and fill that.
    if backend.is_none() && (port.is_some() || [&host, &username, &password] != [&None; 3]) {
        return Err(keys.error(&backend_key, "must be set, as the credentials are a server's"));
    }
    Ok(match backend.unwrap_or(Backend::Sqlite) {
        Backend::Sqlite => keys.path(&key("database")).map(Location::Sqlite).map(Place::Database),
        Backend::File(format) => {
            keys.path(&key("database")).map(|path| Place::File(DataFile { path, format }))
        }
        Backend::Server(kind, usual_port, usual_name) => Some(Place::Database(kind(Server {
            host: host.unwrap_or("localhost".into()),
            port: port.unwrap_or(usual_port),
            database: keys.text(&key("database")).unwrap_or(usual_name.into()),
            username: username.unwrap_or(usual_name.into()),
            password: password.unwrap_or_default(),
        }))),
    })
}

/// Checks the two sides against each other and the mode. A file's identity is known only once it
/// has been read, so it is left empty here.
pub(super) fn pair(
    keys: &Keys,
    source: Side,
    sink: Side,
    options: &Options,
) -> Result<(SourceChoice, SinkChoice, Identity), SettingsError> {
    let missing = |key| keys.error(key, "must be set");
    let continuous = options.continuous.is_some();
    let from = source.place.ok_or_else(|| missing("provider.source.credentials.database"))?;
    let to = sink.place.or_else(|| continuous.then(|| from.clone()));
    let to = to.ok_or_else(|| missing("writer.sink.credentials.database"))?;
    let written = sink.table.or_else(|| source.table.clone().filter(|_| continuous));
    let read = source.table.or_else(|| written.clone().filter(|_| continuous));
    let sink = match to {
        Place::File(file) => SinkChoice::File(file),
        Place::Database(location) => {
            let table = written.ok_or_else(|| missing("writer.insert_table"))?;
            SinkChoice::Table(SinkSettings { location, table, sql: sink.sql })
        }
    };
    let source = match from {
        Place::File(file) => SourceChoice::File(file),
        Place::Database(_) if read.is_none() && source.sql.is_none() => {
            return Err(missing("provider.select_table"));
        }
        Place::Database(location) => {
            SourceChoice::Table(SourceSettings { location, table: read, sql: source.sql })
        }
    };
    check_mode(&source, &sink, continuous).map_err(|why| keys.error("mode", why))?;
    let identity = identity(&source, &sink, options);
    Ok((source, sink, identity))
}

fn check_mode(source: &SourceChoice, sink: &SinkChoice, continuous: bool) -> Result<(), String> {
    let (from, to) = match (source, sink) {
        (SourceChoice::Table(from), SinkChoice::Table(to)) => (from, to),
        _ if continuous => {
            return Err("continuous mode needs a table, and cannot use a file".into());
        }
        (SourceChoice::File(from), SinkChoice::File(to))
            if from
                .path
                .canonicalize()
                .is_ok_and(|path| to.path.canonicalize().ok() == Some(path)) =>
        {
            return Err("the results cannot go into the file that is read".into());
        }
        _ => return Ok(()),
    };
    let read = from.table.as_deref().unwrap_or_default();
    if continuous == (read == to.table && from.location.is(&to.location)) {
        return Ok(());
    }
    let needs =
        if continuous { "continuous mode needs one table" } else { "two-table mode needs two" };
    let (source_at, table, sink_at) = (&from.location, &to.table, &to.location);
    Err(format!("{needs}, but it reads {read} in {source_at} and writes {table} in {sink_at}"))
}

/// The job's text is stored, and must stay as format 1 wrote it.
fn identity(source: &SourceChoice, sink: &SinkChoice, options: &Options) -> Identity {
    let (key, tag) = (options.key_column.to_lowercase(), &options.tag);
    let (table, sink_at) = match sink {
        SinkChoice::Table(to) => (&*to.table, to.location.clone()),
        SinkChoice::File(to) => ("file", Location::Sqlite(to.path.clone())),
    };
    let (job, source) = match source {
        SourceChoice::File(_) => (format!("{table} <- file #{tag}"), String::new()),
        SourceChoice::Table(SourceSettings { location, table: read, .. }) => {
            let (name, read) = (location.name(), read.as_deref().unwrap_or_default());
            (format!("{table} <- {name} {read} by {key} #{tag}"), location.seen_from(&sink_at))
        }
    };
    Identity { job, source, source_moved: false }
}
