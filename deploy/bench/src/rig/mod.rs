//! What every benchmark needs: programs to start, load to offer, and the cost of serving it.

pub(crate) mod nginx;
pub(crate) mod usage;
pub(crate) mod wrk;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use testkit::{Process, free_port};

/// The core of the program that is measured.
pub(crate) const SUBJECT_CORE: usize = 0;
/// The core of the load generator and of the subject's upstreams.
pub(crate) const LOAD_CORE: usize = 1;

/// One of this workspace's programs, from the folder that this one is in.
pub(crate) fn built(name: &str) -> PathBuf {
    let path = std::env::current_exe().expect("this program's path").with_file_name(name);
    assert!(path.exists(), "{} is missing: run `cargo build --release`", path.display());
    path
}

/// A command that runs on one core only.
pub(crate) fn pinned(core: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &core.to_string()]).arg(program);
    command
}

/// A running program, and the port that it listens on.
pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) port: u16,
}

impl Server {
    /// Starts one of our services on a free port, which it learns from `PORT`.
    pub(crate) fn service(command: &mut Command) -> Self {
        let port = free_port();
        Self::on(port, command.env("PORT", port.to_string()))
    }

    /// Starts a program that has been told to listen on `port`.
    pub(crate) fn on(port: u16, command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        process.wait_for_port(port);
        Self { process, port }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Raises the limit on open files, for this process and those that it starts.
pub(crate) fn allow_many_sockets() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("the limit on open files");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("room for the connections");
}
