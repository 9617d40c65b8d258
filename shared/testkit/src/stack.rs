use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};

use crate::{Http, Process, TempDir, clean_command, free_port, tempdir};

/// Every port that the launcher uses, before its offset.
const PORTS: [u16; 12] = [4040, 5001, 5051, 5052, 5056, 8080, 8081, 8082, 8083, 8090, 8099, 9090];

/// The whole stack under the `breakwater` launcher, on ports and in a folder of its own.
pub struct Stack {
    pub launcher: Process,
    pub folder: TempDir,
    pub offset: u16,
    program: PathBuf,
}

impl Stack {
    pub fn start(program: impl AsRef<Path>, variables: &[(&str, &str)]) -> Self {
        Self::start_in(tempdir().expect("a folder"), program, variables)
    }

    /// `folder` is the launcher's working directory.
    pub fn start_in(
        folder: TempDir,
        program: impl AsRef<Path>,
        variables: &[(&str, &str)],
    ) -> Self {
        // Two stacks that start together could both find the same ports free.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = Self::free_offset();
        let mut command = clean_command(program.as_ref());
        command.args(["--port-offset", &offset.to_string()]).current_dir(folder.path());
        let mut launcher = Process::spawn(command.envs(variables.iter().copied()));
        launcher
            .wait_until("the stack is up", |launcher| launcher.output().contains("Ctrl-C stops"));
        Self { launcher, folder, offset, program: program.as_ref().into() }
    }

    /// Puts the stack above `free_port`'s range and below the kernel's. Offsets are multiples of
    /// 128, and no two ports are a multiple apart, so a stack never takes a port that another has paused.
    pub fn free_offset() -> u16 {
        let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let offsets = std::iter::repeat_with(|| (149 + free_port() % 35) * 128);
        let mut free =
            offsets.take(100).filter(|offset| PORTS.iter().all(|port| is_free(port + offset)));
        free.next().expect("free ports for a stack")
    }

    /// A client for what usually listens on `port`.
    pub fn http(&self, port: u16) -> Http {
        Http::port(port + self.offset)
    }

    /// Runs the launcher as from a second terminal in the same folder.
    pub fn try_run(&self, words: &[&str]) -> Output {
        let output =
            Command::new(&self.program).args(words).current_dir(self.folder.path()).output();
        output.expect("the launcher runs")
    }

    /// Like `try_run`, for a command that must succeed. Gives what it printed.
    pub fn run(&self, words: &[&str]) -> String {
        let output = self.try_run(words);
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The name, port and process id of each service that is running.
    pub fn processes(&self) -> Vec<(String, u16, u32)> {
        let row = |line: &str| {
            let mut cells = line.split_whitespace();
            Some((
                cells.next()?.to_owned(),
                cells.next()?.parse().ok()?,
                cells.next()?.parse().ok()?,
            ))
        };
        self.run(&["status"]).lines().filter_map(row).collect()
    }

    pub fn pid(&self, name: &str) -> Option<u32> {
        self.processes().into_iter().find(|(running, ..)| running == name).map(|(.., pid)| pid)
    }
}
