use std::{
    cell::Cell,
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use super::{
    DataFile,
    encode::Encoder,
    format::ReadError,
    held::{HeldIds, Stored, scan},
};
use crate::{
    Column,
    file_lock::{FileLock, beside},
    run::{Options, Sink, StoreError, TaskResult},
    run_history::{ALREADY_RUNNING, Entry, Identity, OtherSource, choose},
};

/// Results appended to a file. The ids of its runs are kept beside it, in `NAME.run`.
pub struct FileSink {
    file: DataFile,
    identity: Identity,
    retry_failed: bool,
    lock: Option<FileLock>,
    output: Option<Output>,
}

struct Output {
    file: Arc<File>,
    /// The end of the last batch that is on disk.
    length: Cell<u64>,
    encoder: Encoder,
    /// What was there at the start, if the run is resumed.
    held: Option<HeldIds>,
}

#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    OtherSource(#[from] OtherSource),
    #[error("its .run file cannot be read: {0}")]
    History(#[from] serde_json::Error),
    #[error("the list of its results cannot be made: {0}")]
    Index(#[from] rusqlite::Error),
    #[error(
        "it is not empty, and no .run file beside it says which run wrote it; move it, or choose another name"
    )]
    Foreign,
    #[error("it has other columns than this run would write; move it, or choose another name")]
    OtherColumns,
}

impl FileSink {
    /// Nothing is opened until the run starts.
    pub fn new(file: DataFile, identity: Identity) -> Self {
        Self { file, identity, retry_failed: false, lock: None, output: None }
    }

    fn fatal(&self, why: impl std::fmt::Display) -> StoreError {
        StoreError::Fatal(format!("{}: {why}", self.file.path.display()))
    }

    fn output(&self) -> Result<&Output, StoreError> {
        self.output.as_ref().ok_or_else(|| self.fatal("it is not open"))
    }

    fn choose_run(&self, new_id: &str, restart: bool) -> Result<String, OpenError> {
        let (path, record) = (&self.file.path, beside(&self.file.path, ".run"));
        let mut jobs: BTreeMap<String, Vec<Entry>> = match path.metadata() {
            // With the results gone, the old idempotency keys should not be used again.
            Err(_) => BTreeMap::new(),
            Ok(_) if record.exists() => serde_json::from_slice(&fs::read(&record)?)?,
            Ok(output) if output.len() > 0 => return Err(OpenError::Foreign),
            Ok(_) => BTreeMap::new(),
        };
        let history = jobs.entry(self.identity.job.clone()).or_default();
        let chosen = choose(history, &self.identity, new_id, restart)?;
        if !history.contains(&chosen) {
            history.push(chosen.clone());
            replace(&record, |out| Ok(serde_json::to_writer_pretty(out, &jobs)?))?;
        }
        Ok(chosen.run_id)
    }

    fn open_output(&self, columns: &[Column], run_id: &str) -> Result<Output, OpenError> {
        let (path, encoder) = (&self.file.path, Encoder::new(self.file.format, columns));
        let open =
            || File::options().read(true).write(true).create(true).truncate(false).open(path);
        let header = encoder.header()?;
        let mut start = Vec::new();
        open()?.take(header.len() as u64).read_to_end(&mut start)?;
        if !header.starts_with(&start) {
            return Err(OpenError::OtherColumns);
        }
        if self.retry_failed {
            self.remove_failed(run_id)?;
        }
        let (file, mut held) = (open()?, None);
        let mut length = scan(&file, self.file.format, &mut |result| {
            if !result.task_id.starts_with(run_id) {
                return Ok(());
            }
            let ids = held.take().map_or_else(HeldIds::new, Ok).map_err(io::Error::other)?;
            held.insert(ids).add(&result).map_err(io::Error::other)
        })?;
        file.set_len(length)?;
        if length == 0 {
            file.write_all_at(&header, 0)?;
            length = header.len() as u64;
        }
        Ok(Output { file: file.into(), length: length.into(), encoder, held })
    }

    /// A line cannot be replaced where it stands, so the failed ones go before their rows are sent.
    fn remove_failed(&self, run_id: &str) -> Result<(), OpenError> {
        let path = &self.file.path;
        let (mut rest, mut copied) = (BufReader::new(File::open(path)?), 0);
        replace(&beside(path, ""), |out| {
            let mut skip_failed = |Stored { task_id, is_failed, bytes }: Stored<'_>| {
                if is_failed && task_id.starts_with(run_id) {
                    io::copy(&mut (&mut rest).take(bytes.start - copied), out)?;
                    rest.seek_relative((bytes.end - bytes.start).cast_signed())?;
                    copied = bytes.end;
                }
                Ok(())
            };
            scan(&File::open(path)?, self.file.format, &mut skip_failed)?;
            Ok(io::copy(&mut rest, out).map(drop)?)
        })
    }

    fn find(&self, ids: &[&str], only_failed: bool) -> Result<HashSet<String>, StoreError> {
        let Some(held) = &self.output()?.held else { return Ok(HashSet::new()) };
        held.find(ids, only_failed).map_err(|why| self.fatal(why))
    }
}

/// Gives `path` new content in one step, so that a crash leaves the old or the new.
fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<(), OpenError>,
) -> Result<(), OpenError> {
    let draft = beside(path, ".new");
    let mut out = BufWriter::new(File::create(&draft)?);
    if let Ok(old) = path.metadata() {
        out.get_ref().set_permissions(old.permissions())?;
    }
    write(&mut out)?;
    out.flush()?;
    out.get_ref().sync_all()?;
    Ok(fs::rename(draft, path)?)
}

impl Sink for FileSink {
    async fn connect(&mut self, options: &Options) -> Result<(), StoreError> {
        if self.file.path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(self.fatal("results can be resumed only from a regular file"));
        }
        let lock =
            FileLock::take(beside(&self.file.path, ".lock")).map_err(|why| self.fatal(why))?;
        self.lock = Some(lock.ok_or_else(|| self.fatal(ALREADY_RUNNING))?);
        self.retry_failed = options.retry_failed;
        Ok(())
    }

    async fn open(
        &mut self,
        inputs: &[Column],
        new_id: &str,
        restart: bool,
    ) -> Result<String, StoreError> {
        let run_id = self.choose_run(new_id, restart).map_err(|why| self.fatal(why))?;
        self.output = Some(self.open_output(inputs, &run_id).map_err(|why| self.fatal(why))?);
        Ok(run_id)
    }

    async fn held(&self, task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        self.find(task_ids, false)
    }

    async fn failed(&self, task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        self.find(task_ids, true)
    }

    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError> {
        let output = self.output()?;
        let lines = output.encoder.encode(results).map_err(|why| self.fatal(why))?;
        let (file, start) = (output.file.clone(), output.length.get());
        let end = start + lines.len() as u64;
        let append = move || {
            let written = file.write_all_at(&lines, start).and_then(|()| file.sync_data());
            // On a full disk, the part that fitted goes again, and the batch is offered again later.
            written.inspect_err(|_| _ = file.set_len(start))
        };
        match tokio::task::spawn_blocking(append).await.map_err(|why| self.fatal(why))? {
            Ok(()) => {
                output.length.set(end);
                Ok(())
            }
            Err(why) => {
                Err(StoreError::Unavailable(format!("{}: {why}", self.file.path.display())))
            }
        }
    }
}
