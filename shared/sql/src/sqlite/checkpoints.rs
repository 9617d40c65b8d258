//! Copies the write-ahead log into the main file while the writer goes on committing.
//!
//! SQLite's own checkpoint runs inside a commit. On a large database it writes pages all over the
//! file, which takes about as long as the commits that filled the log.

use std::thread::{self, JoinHandle};

use rusqlite::Connection;

use super::blocking;
use crate::{Error, Limits, address::SqliteFile};

/// A long log pays, since a page that many commits touch is copied once.
const FULL_LOG: i64 = 48 << 20;
/// Past this the writer waits, so that a slow disk cannot make the log grow without end.
const LONGEST_LOG: i64 = 4 * FULL_LOG;
/// The log starts again only after a pass during which nothing was committed, so the writer makes
/// the last pass itself, once little is left.
const LITTLE_LEFT: i64 = FULL_LOG / 16;

pub(super) struct Checkpoints {
    file: SqliteFile,
    limits: Limits,
    page_bytes: i64,
    pass: Option<JoinHandle<Result<(), Error>>>,
    /// How much the last pass had to copy.
    last_left: i64,
}

impl Checkpoints {
    pub(super) fn take_over(
        connection: &Connection,
        file: SqliteFile,
        limits: Limits,
    ) -> Result<Self, Error> {
        blocking::script(connection, "PRAGMA wal_autocheckpoint = 0")?;
        let page_bytes = connection.query_row("PRAGMA page_size", [], |row| row.get(0))?;
        Ok(Self { file, limits, page_bytes, pass: None, last_left: i64::MAX })
    }

    /// A failure here loses nothing, because the log still has every commit.
    pub(super) fn after_commit(&mut self, connection: &Connection) -> Result<(), Error> {
        let mut sizes = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
        let (logged, copied): (i64, i64) =
            sizes.query_row([], |row| Ok((row.get(1)?, row.get(2)?)))?;
        let (log, left) = (logged * self.page_bytes, (logged - copied) * self.page_bytes);
        if log < FULL_LOG {
            self.last_left = i64::MAX;
            return Ok(());
        }
        match self.pass.take_if(|pass| pass.is_finished() || log > LONGEST_LOG) {
            Some(pass) => pass.join().unwrap_or_else(|_| Err(super::lost()))?,
            None if self.pass.is_some() => return Ok(()),
            None => {}
        }
        let is_gaining = left < std::mem::replace(&mut self.last_left, left);
        if left < LITTLE_LEFT || !is_gaining || log > LONGEST_LOG {
            return copy(connection);
        }
        let (file, limits) = (self.file.clone(), self.limits);
        let pass = move || copy(&blocking::open(&file, &limits)?);
        let pass = thread::Builder::new().name("checkpoint".into()).spawn(pass);
        self.pass = Some(pass.map_err(|why| Error::Unavailable(why.into()))?);
        Ok(())
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.pass.take().map(JoinHandle::join);
    }
}

fn copy(connection: &Connection) -> Result<(), Error> {
    blocking::script(connection, "PRAGMA wal_checkpoint(PASSIVE)")
}
