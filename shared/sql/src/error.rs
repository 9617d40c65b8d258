use std::{io, time::Duration};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure, sorted by what the caller should do next. Its text may name tables and files, so
/// it is for logs and operators, not for clients.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The connection is gone or could not be made. Try again later.
    #[error("the database cannot be reached: {0}")]
    Disconnected(Cause),
    /// Locked, full, read-only or overloaded. Try again later.
    #[error("the database is unavailable: {0}")]
    Unavailable(Cause),
    /// No answer in time. Try again later.
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    /// These values break a constraint or a limit. Other values would do.
    #[error("the database refused the data: {0}")]
    Refused(Cause),
    /// The statement, the credentials or the file is wrong. Trying again will not help.
    #[error("{0}")]
    Invalid(Cause),
    /// A stored value is not what this program writes.
    #[error("the database holds an unreadable value: {0}")]
    Corrupt(String),
    /// The URL is not understood. It is left out, as it may hold a password.
    #[error("expected sqlite://FILE or postgres://USER:PASSWORD@HOST:PORT/DATABASE")]
    Address,
    /// The migration to this program's schema failed.
    #[error("the {name} database cannot be migrated to version {version}: {cause}")]
    Migration {
        /// The schema's name.
        name: &'static str,
        /// The latest version in this program.
        version: usize,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// A later release has migrated this database.
    #[error(
        "the {name} database is at schema version {found}, from a newer release; \
         this one knows versions up to {known}"
    )]
    NewerSchema {
        /// The schema's name.
        name: &'static str,
        /// The version in the database.
        found: i64,
        /// The latest version in this program.
        known: usize,
    },
}

impl Error {
    /// Whether the same call may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Migration { cause, .. } => cause.is_transient(),
            _ => matches!(self, Self::Disconnected(_) | Self::Unavailable(_) | Self::TimedOut(_)),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let kind = match &error {
            sqlx::Error::Database(cause) if is_refused_login(cause.message()) => Self::Invalid,
            // rustls reports a certificate that it does not trust as invalid data.
            sqlx::Error::Io(cause) if is_bad_certificate(cause) => Self::Invalid,
            sqlx::Error::Database(cause) => by_sql_state(&cause.code().unwrap_or_default()),
            sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => Self::Disconnected,
            _ => Self::Invalid,
        };
        kind(error.into())
    }
}

/// PgBouncer gives all of its errors the code for a protocol violation.
fn is_refused_login(message: &str) -> bool {
    ["authentication failed", "no such database", "no such user", "unsupported startup parameter"]
        .iter()
        .any(|refusal| message.contains(refusal))
}

fn is_bad_certificate(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData && error.to_string().contains("certificate")
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            // Its own text would quote the whole statement.
            rusqlite::Error::SqlInputError { msg, .. } => Self::Invalid(msg.into()),
            _ => by_sqlite_code(error.sqlite_extended_error_code().unwrap_or(0))(error.into()),
        }
    }
}

fn by_sqlite_code(extended: i32) -> fn(Cause) -> Error {
    match extended & 0xff {
        // BUSY, LOCKED, NOMEM, READONLY, INTERRUPT, IOERR, FULL, PROTOCOL
        5..=10 | 13 | 15 => Error::Unavailable,
        // TOOBIG, CONSTRAINT, MISMATCH
        18..=20 => Error::Refused,
        _ => Error::Invalid,
    }
}

fn by_sql_state(state: &str) -> fn(Cause) -> Error {
    match state.as_bytes() {
        // Connection trouble, a server that is stopping or starting, or one that cut us off.
        [b'0', b'8', ..] | [b'5', b'7', b'P', ..] | b"25P03" => Error::Disconnected,
        // Read-only, deadlock, out of resources, lock timeout, cancelled, I/O.
        b"25006" | [b'4', b'0', ..] | [b'5', b'3' | b'5' | b'7' | b'8', ..] => Error::Unavailable,
        // Bad data, a constraint, a size limit, a trigger's RAISE.
        [b'2', b'2' | b'3', ..] | [b'5', b'4', ..] | [b'P', b'0', ..] => Error::Refused,
        _ => Error::Invalid,
    }
}
