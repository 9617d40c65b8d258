//! What a process and its descendants use, from `/proc`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

/// Processor time so far, the kernel's share included. Threads that have ended are not counted.
pub(crate) fn cpu_time(pid: u32) -> Duration {
    let nanoseconds = |thread: PathBuf| {
        fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(family(pid).into_iter().flat_map(threads).filter_map(nanoseconds).sum())
}

/// Runs `load`, which returns how many requests it made, and gives `pid`'s microseconds for each.
pub(crate) fn cpu_per_request(pid: u32, load: impl FnOnce() -> u64) -> f64 {
    let before = cpu_time(pid);
    let requests = load();
    cpu_time(pid).saturating_sub(before).as_secs_f64() * 1e6 / requests as f64
}

/// A field of `/proc/PID/status` in MB: `VmRSS` is resident now, and `VmHWM` at the peak.
pub(crate) fn megabytes(pid: u32, field: &str) -> f64 {
    let kibibytes = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        line.split_whitespace().nth(1)?.parse::<f64>().ok()
    };
    family(pid).into_iter().filter_map(kibibytes).sum::<f64>() * 1024.0 / 1e6
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn family(pid: u32) -> Vec<u32> {
    let lists: String = threads(pid)
        .filter_map(|thread| fs::read_to_string(thread.join("children")).ok())
        .collect();
    let children = lists.split_whitespace().filter_map(|child| child.parse().ok());
    std::iter::once(pid).chain(children.flat_map(family)).collect()
}
