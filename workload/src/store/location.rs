use std::{fmt, path::PathBuf};

/// Where a database is. It prints without its password.
#[derive(Clone)]
pub enum Location {
    /// A file.
    Sqlite(PathBuf),
    /// A PostgreSQL server.
    Postgres(Server),
    /// A ClickHouse server's native port.
    ClickHouse(Server),
}

/// A database on a server.
#[derive(Clone)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Server {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub username: String,
    pub password: String,
}

impl Location {
    /// Whether both name the same database, whoever logs in.
    pub(crate) fn is(&self, other: &Self) -> bool {
        let resolved =
            |file: &PathBuf| file.canonicalize().or_else(|_| std::path::absolute(file)).ok();
        match (self, other) {
            (Self::Sqlite(one), Self::Sqlite(other)) => resolved(one) == resolved(other),
            _ => self.to_string() == other.to_string(),
        }
    }

    /// What stays the same when the database moves to another folder or host.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Sqlite(file) => file.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Postgres(server) | Self::ClickHouse(server) => server.database.clone(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, Server { host, port, database, .. }) = match self {
            Self::Sqlite(file) => return file.display().fmt(out),
            Self::Postgres(server) => ("postgres", server),
            Self::ClickHouse(server) => ("clickhouse", server),
        };
        write!(out, "{scheme}://{host}:{port}/{database}")
    }
}
