use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::{wait_for, wait_until};

/// A command that inherits no variable, but for the one that tells it where to write coverage.
pub fn clean_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "LLVM_PROFILE_FILE"));
    command
}

/// A child process that is killed when dropped. Its output is shown if the test fails.
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().expect("a file for the output");
        let sink = || output.as_file().try_clone().expect("a second handle");
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        let bytes = std::fs::read(self.output.path()).expect("the output file");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).expect("a live process");
    }

    /// `kill -9`, returning once the process is gone.
    pub fn kill(&mut self) {
        // Both fail only if it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child to ask")
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process exits", || self.exit_status())
    }

    /// Waits for `condition`, and fails at once if the process ends first.
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            assert_eq!(self.exit_status(), None, "the process ended before {what}");
            condition(self)
        });
    }

    pub fn wait_for_port(&mut self, port: u16) {
        self.wait_until("it listens", |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- last output of process {} ---\n{tail}", self.pid());
        }
    }
}
