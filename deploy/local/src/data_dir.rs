use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::plan::Ports;

/// Locked while a stack runs. It also tells a second terminal where that stack is.
const OFFSET_FILE: &str = "port-offset";

/// The folder of one running stack.
pub(crate) struct DataDir {
    pub(crate) path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub(crate) fn claim(path: &Path, ports: Ports) -> Result<Self, Error> {
        let unusable = |cause: io::Error| Error::DataDir(path.into(), cause);
        fs::create_dir_all(path.join("tax-service")).map_err(unusable)?;
        let mut lock = File::options()
            .create(true)
            .append(true)
            .open(path.join(OFFSET_FILE))
            .map_err(unusable)?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::DataDirInUse(path.into()),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        lock.set_len(0).and_then(|()| writeln!(lock, "{}", ports.offset)).map_err(unusable)?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    pub(crate) fn offset_in(path: &Path) -> Option<u16> {
        fs::read_to_string(path.join(OFFSET_FILE)).ok()?.trim().parse().ok()
    }
}
