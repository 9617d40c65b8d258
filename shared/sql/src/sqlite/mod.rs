//! A SQLite connection for async code. Its calls run on the caller's thread or on its own.

mod blocking;
mod checkpoints;
mod thread;

use std::{mem, sync::Arc};

use checkpoints::Checkpoints;
use rusqlite::{Connection, types::Value};
use thread::Thread;
use tokio::sync::mpsc;

use crate::{Argument, Error, Limits, Row, address::SqliteFile, row::Cells};

/// Rows cross between threads in parcels of about this many bytes.
const PARCEL: usize = 64 << 10;
/// SQLite asks whether to go on after this many of its instructions.
const STEPS: i32 = 1000;

pub(crate) struct Sqlite {
    /// None while its thread has it, and after a call that was dropped.
    connection: Option<Box<Connection>>,
    thread: Thread,
    checkpoints: Option<Checkpoints>,
    pub(crate) in_place: bool,
}

impl Sqlite {
    pub(crate) async fn open(file: &SqliteFile, limits: Limits) -> Result<Self, Error> {
        let thread = Thread::start().map_err(|why| Error::Unavailable(why.into()))?;
        let file = file.clone();
        let open = move || {
            let connection = blocking::open(&file, &limits)?;
            let take_over = || Checkpoints::take_over(&connection, file, limits);
            let checkpoints = limits.sqlite_background_checkpoints.then(take_over).transpose()?;
            Ok::<_, Error>((Box::new(connection), checkpoints))
        };
        let (connection, checkpoints) = thread.run(open).await.ok_or_else(lost)??;
        Ok(Self { connection: Some(connection), thread, checkpoints, in_place: false })
    }

    pub(crate) fn after_commit(&mut self) {
        if let (Some(checkpoints), Some(connection)) = (&mut self.checkpoints, &self.connection)
            && let Err(error) = checkpoints.after_commit(connection)
        {
            // The commit itself succeeded. A disk that stays full fails a later one, with a warning.
            log::debug!("the log was not copied into the database: {error}");
        }
    }

    pub(crate) async fn script(&mut self, sql: &str) -> Result<(), Error> {
        let sql = sql.to_owned();
        self.elsewhere(move |connection| blocking::script(connection, &sql)).await
    }

    pub(crate) async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>, Error> {
        let sql = sql.to_owned();
        self.elsewhere(move |connection| blocking::describe(connection, &sql)).await
    }

    pub(crate) async fn for_each(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        mut each: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(connection) = self.connection.as_mut().filter(|_| self.in_place) {
            let mut each = |row: &rusqlite::Row<'_>| each(&Row(Cells::Sqlite(row)));
            return blocking::for_each(connection, sql, arguments, &mut each);
        }
        let (sql, arguments) = (sql.to_owned(), arguments.iter().map(Argument::to_static));
        let (arguments, (sender, mut parcels)) = (arguments.collect::<Vec<_>>(), mpsc::channel(2));
        let sending = self.elsewhere(move |connection| send(connection, &sql, &arguments, &sender));
        let receiving = async {
            while let Some(rows) = parcels.recv().await {
                rows.iter().try_for_each(|cells| each(&Row(Cells::Copied(cells))))?;
            }
            Ok(())
        };
        Box::pin(async { tokio::try_join!(sending, receiving).map(drop) }).await
    }

    async fn elsewhere<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let mut connection = self.connection.take().ok_or_else(lost)?;
        // A statement stops, and lets go of its locks, when its caller has gone. SQLite would
        // forget an interrupt that came before the statement's first step.
        let caller = Arc::new(());
        let watched = Arc::downgrade(&caller);
        connection.progress_handler(STEPS, Some(move || watched.strong_count() == 0))?;
        let ended = self.thread.run(move || (work(&connection), connection)).await;
        let (outcome, mut connection) = ended.ok_or_else(lost)?;
        connection.progress_handler(0, None::<fn() -> bool>)?;
        self.connection = Some(connection);
        outcome
    }
}

fn send(
    connection: &Connection,
    sql: &str,
    arguments: &[Argument<'_>],
    parcels: &mpsc::Sender<Vec<Vec<Value>>>,
) -> Result<(), Error> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    blocking::for_each(connection, sql, arguments, &mut |row| {
        let cells = (0..row.as_ref().column_count()).map(|index| {
            let text = row.get_ref(index)?.as_bytes().map_or(0, <[u8]>::len);
            bytes += size_of::<Value>() + text;
            row.get(index)
        });
        let cells = cells.collect::<Result<_, _>>();
        rows.push(cells.map_err(|why| Error::Corrupt(why.to_string()))?);
        if bytes >= PARCEL {
            bytes = 0;
            parcels.blocking_send(mem::take(&mut rows)).map_err(|_| lost())?;
        }
        Ok(())
    })?;
    if rows.is_empty() { Ok(()) } else { parcels.blocking_send(rows).map_err(|_| lost()) }
}

fn lost() -> Error {
    Error::Disconnected("the connection was given up".into())
}
