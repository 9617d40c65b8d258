use std::{
    fmt,
    path::{Path, PathBuf},
};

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

impl Server {
    pub(super) fn postgres_address(&self) -> sql::Address {
        sql::Address::postgres(
            &self.host,
            self.port,
            &self.database,
            &self.username,
            &self.password,
        )
    }
}

/// The file's real path. The file itself need not exist yet.
fn resolved(file: &Path) -> PathBuf {
    let in_real_folder = || {
        let whole = std::path::absolute(file).ok()?;
        Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?))
    };
    file.canonicalize().ok().or_else(in_real_folder).unwrap_or(file.into())
}

impl Location {
    /// Whether both name the same database, whoever logs in.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sqlite(one), Self::Sqlite(other)) => resolved(one) == resolved(other),
            _ => self.to_string() == other.to_string(),
        }
    }

    /// Where it is, in words that stay true when it moves together with `sink`.
    pub(crate) fn seen_from(&self, sink: &Self) -> String {
        match (self, sink) {
            _ if self.is(sink) => "the database of the results".into(),
            (Self::Sqlite(file), Self::Sqlite(results)) => {
                let (file, results) = (resolved(file), resolved(results));
                let folder = results.parent().unwrap_or(&results);
                let common =
                    file.iter().zip(folder).take_while(|(one, other)| one == other).count();
                let up = folder.iter().skip(common).map(|_| "..".as_ref());
                up.chain(file.iter().skip(common)).collect::<PathBuf>().display().to_string()
            }
            (Self::Sqlite(file), _) => resolved(file).display().to_string(),
            _ => self.to_string(),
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
