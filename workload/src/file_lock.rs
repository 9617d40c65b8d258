//! A lock that the system releases when its process ends, however that happens.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

pub(crate) struct FileLock {
    path: PathBuf,
    _file: File,
}

impl FileLock {
    /// `None` if another process holds it.
    pub(crate) fn take(path: PathBuf) -> io::Result<Option<Self>> {
        loop {
            let file = File::options().create(true).append(true).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
                // The last holder may have removed the file between the open and the lock.
                Ok(()) if is_at(&file, &path)? => return Ok(Some(Self { path, _file: file })),
                Ok(()) => {}
            }
        }
    }
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let own = file.metadata()?;
    Ok(fs::metadata(path).is_ok_and(|named| named.ino() == own.ino()))
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // A file that is left behind locks nothing.
        _ = fs::remove_file(&self.path);
    }
}

/// `path` with `suffix` after its whole name, beside the real file if `path` is a link.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    name.push(suffix);
    name.into()
}
