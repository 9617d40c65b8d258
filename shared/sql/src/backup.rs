//! A copy of a SQLite database that is in use.

use std::{fs, io, path::Path, time::Duration};

use crate::{Address, Connection, Database, Dialect, Error, Limits, Schema};

/// Copies one moment of the database at `address` to `file`, which must not exist.
///
/// SQLite's backup API starts again after each write by another connection, so beside steady
/// writes it never ends. `VACUUM INTO` reads one snapshot, and holds up no writer.
pub async fn back_up(address: Address, schema: &Schema, file: &Path) -> Result<(), Error> {
    let invalid = |why: String| Error::Invalid(why.into());
    if address.dialect() == Dialect::Postgres {
        return Err(invalid("this copies only SQLite; back PostgreSQL up with pg_dump".into()));
    }
    let failed = |why: io::Error| invalid(format!("{}: {why}", file.display()));
    if file.try_exists().map_err(failed)? {
        return Err(invalid(format!("{} exists, and is never overwritten", file.display())));
    }
    // The copy gets its name only when it is whole, so a crash leaves nothing that looks like one.
    let folder = std::path::absolute(file).map_err(failed)?.with_file_name("");
    let partial =
        tempfile::Builder::new().suffix(".partial").tempfile_in(&folder).map_err(failed)?;
    let copy = async |db: &mut Connection| {
        if schema.version(db).await? == 0 {
            return Err(invalid(format!("it is not a database of {}", schema.name)));
        }
        db.execute("VACUUM INTO $1", &[(&*partial.path().to_string_lossy()).into()]).await
    };
    let limits = Limits { create: false, ..Limits::job(Duration::from_hours(24)) };
    Database::new(address, limits).run(copy).await?;
    partial.as_file().sync_all().map_err(failed)?;
    partial.persist_noclobber(file).map_err(|why| failed(why.error))?;
    if cfg!(unix) {
        fs::File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
    }
    Ok(())
}
