//! Databases to read and write, and the command to run on them.

use std::{collections::HashSet, process::Command};

use sql::{Address, Database, Limits};
use testkit::{Answer, ClickHouse, Postgres, Process, Seen, TempDir, Upstream, tempdir};

pub(crate) enum Db {
    Sqlite(TempDir),
    Postgres(Postgres),
    ClickHouse(ClickHouse),
}

impl Db {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(tempdir().unwrap())
    }

    pub(crate) fn postgres() -> Self {
        Self::Postgres(Postgres::start())
    }

    pub(crate) fn clickhouse() -> Self {
        Self::ClickHouse(ClickHouse::start())
    }

    pub(crate) fn pick<T>(&self, [sqlite, postgres, clickhouse]: [T; 3]) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::Postgres(_) => postgres,
            Self::ClickHouse(_) => clickhouse,
        }
    }

    /// Runs a statement, and gives the one text column of its rows.
    pub(crate) fn sql(&self, sql: &str) -> Vec<String> {
        let printed = match self {
            Self::Postgres(server) => server.query(sql),
            Self::ClickHouse(server) if sql.starts_with("SELECT") => {
                server.query(&format!("{sql} FORMAT TSVRaw"))
            }
            Self::ClickHouse(server) => server.query(sql),
            Self::Sqlite(folder) => {
                let database =
                    Database::new(Address::sqlite(folder.path().join("data.db")), Limits::SERVICE);
                let rows = database.run(async |db| db.fetch(sql, &[], |row| row.get(0)).await);
                return actix_rt::System::new().block_on(rows).unwrap();
            }
        };
        printed.lines().map(Into::into).collect()
    }

    /// Rows as `a|b|c`, with `-` for NULL.
    pub(crate) fn rows(&self, columns: &str, rest: &str) -> Vec<String> {
        let text = self.pick(["CAST(_ AS TEXT)", "CAST(_ AS TEXT)", "toString(_)"]);
        let cells = columns
            .split(", ")
            .map(|column| format!("coalesce({}, '-')", text.replace('_', column)));
        self.sql(&format!("SELECT {} FROM {rest}", cells.collect::<Vec<_>>().join(" || '|' || ")))
    }

    pub(crate) fn count(&self, rest: &str) -> usize {
        self.rows("count(*)", rest)[0].parse().unwrap()
    }

    /// A table `items` of ids from 1 to `count`, each with a name.
    pub(crate) fn with_items(self, count: usize) -> Self {
        let columns = self.pick([
            "(id INTEGER, name TEXT)",
            "(id INT, name VARCHAR(99))",
            "(id UInt64, name String) ENGINE = MergeTree ORDER BY id",
        ]);
        self.sql(&format!("CREATE TABLE items {columns}"));
        let values: Vec<_> = (1..=count).map(|id| format!("({id}, 'n{id}')")).collect();
        self.sql(&format!("INSERT INTO items VALUES {}", values.join(",")));
        self
    }

    fn variables(&self, prefix: &str) -> Vec<(String, String)> {
        let place = match self {
            Self::Sqlite(folder) => {
                ("DATABASE", folder.path().join("data.db").display().to_string())
            }
            Self::Postgres(server) => ("PORT", server.port().to_string()),
            Self::ClickHouse(server) => ("PORT", server.port().to_string()),
        };
        let backend = self.pick(["sqlite", "pg", "clickhouse"]).into();
        vec![
            (format!("{prefix}_BACKEND"), backend),
            (format!("{prefix}_CREDENTIALS_{}", place.0), place.1),
        ]
    }
}

pub(crate) fn workload() -> Command {
    testkit::clean_command(env!("CARGO_BIN_EXE_workload"))
}

/// `workload run` from `items` to `results`, with quick retries.
pub(crate) struct Job {
    command: Command,
    folder: TempDir,
}

impl Job {
    /// With nothing set but where the servers are.
    pub(crate) fn bare(db: &Db, api: &Upstream) -> Self {
        let mut command = workload();
        command.arg("run").envs(db.variables("PROVIDER_SOURCE")).envs(db.variables("WRITER_SINK"));
        command.env("API_PORT", api.address().port().to_string());
        Self { command, folder: tempdir().unwrap() }
    }

    pub(crate) fn new(source: &Db, api: &Upstream, sink: &Db) -> Self {
        let mut job = Self::bare(source, api);
        job.command
            .env_remove("WRITER_SINK_CREDENTIALS_DATABASE")
            .envs(sink.variables("WRITER_SINK"));
        job.with(&[
            ("API_HOST", "127.0.0.1"),
            ("API_MAX_WAIT_TIME", "5ms"),
            ("PROVIDER_SELECT_TABLE", "items"),
            ("WRITER_INSERT_TABLE", "results"),
            ("FETCHER_MAX_WORKERS", "8"),
            ("LOG_ENCODING", "console"),
        ])
    }

    pub(crate) fn with(mut self, variables: &[(&str, &str)]) -> Self {
        self.command.envs(variables.iter().copied());
        self
    }

    /// Points `variable` at a file that holds `text`.
    pub(crate) fn with_file(mut self, variable: &str, text: &str) -> Self {
        let path = self.folder.path().join(variable);
        std::fs::write(&path, text).unwrap();
        self.command.env(variable, path);
        self
    }

    pub(crate) fn arg(mut self, arg: &str) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn start(&mut self) -> Process {
        Process::spawn(&mut self.command)
    }

    #[track_caller]
    pub(crate) fn succeeds(&mut self) {
        let mut process = self.start();
        assert!(process.wait_for_exit().success());
    }

    #[track_caller]
    pub(crate) fn fails(&mut self, cause: &str) {
        let mut process = self.start();
        assert_eq!(process.wait_for_exit().code(), Some(1));
        assert!(process.output().contains(cause), "should name {cause:?}");
    }
}

pub(crate) fn echo(seen: &Seen) -> Answer {
    Answer::text(200, seen.target.clone())
}

/// The `id` in a request's query.
pub(crate) fn id_of(seen: &Seen) -> usize {
    seen.target
        .split(['?', '&'])
        .find_map(|field| field.strip_prefix("id="))
        .unwrap()
        .parse()
        .unwrap()
}

pub(crate) fn keys(api: &Upstream) -> HashSet<String> {
    api.seen().iter().map(|seen| seen.header("idempotency-key").unwrap().into()).collect()
}

/// The most memory that a process has had, while it lives.
#[cfg(target_os = "linux")]
pub(crate) fn peak_kilobytes(process: &Process) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    peak.trim_end_matches("kB").trim().parse().ok()
}

/// An HTTPS server that responds to each request with 200 and closes. Gives its port.
pub(crate) fn serve_tls(certificate: &testkit::Certificate) -> u16 {
    use std::io::{Read, Write};

    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

    let chain = vec![CertificateDer::from_pem_file(certificate.file()).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certificate.key_file()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(upstream::crypto_provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = std::sync::Arc::new(config.with_single_cert(chain, key).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut tls = rustls::StreamOwned::new(connection, socket);
            if tls.read(&mut [0; 4096]).is_ok() {
                _ = tls.write_all(
                    b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
                );
            }
        }
    });
    port
}
