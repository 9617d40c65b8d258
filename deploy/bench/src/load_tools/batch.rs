//! One `workload run` over a new table, timed from the start of the process to its end.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Write},
    process::Command,
    time::{Duration, Instant},
};

use sql::{Address, Database, Limits};
use testkit::{ClickHouse, Postgres, Process};

use crate::rig::{built, usage};

#[derive(Clone, Copy, Debug)]
pub(super) enum Store {
    Sqlite,
    Postgres,
    ClickHouse,
}

/// Runs SQL and gives what it prints. It owns the server, if there is one.
type Query = Box<dyn Fn(&str) -> String>;

pub(super) struct Watched {
    pub(super) seconds: f64,
    pub(super) peak_megabytes: f64,
}

pub(super) fn watch(command: &mut Command) -> Watched {
    let (started, mut process, mut peak_megabytes) =
        (Instant::now(), Process::spawn(command), 0.0_f64);
    while process.exit_status().is_none() {
        peak_megabytes = peak_megabytes.max(usage::megabytes(process.pid(), "VmHWM"));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(process.wait_for_exit().success());
    Watched { seconds: started.elapsed().as_secs_f64(), peak_megabytes }
}

pub(super) fn run(store: Store, rows: u64, api_port: u16, large: bool) -> Watched {
    let folder = testkit::tempdir().expect("a folder for the data");
    let file = folder.path().join("data.db");
    let with_key = "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO items";
    let (place, fill, query): (_, _, Query) = match store {
        Store::Sqlite => (
            ("DATABASE", file.display().to_string()),
            format!(
                "{with_key} WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows}) \
                 SELECT i, 'name ' || i FROM n"
            ),
            Box::new(move |sql| {
                let database =
                    Database::new(Address::sqlite(&file), Limits::job(Duration::from_mins(1)));
                let counts =
                    database.run(async |db| db.fetch(sql, &[], |row| row.get::<i64>(0)).await);
                let counts = actix_web::rt::System::new().block_on(counts).expect("SQLite");
                counts.iter().map(i64::to_string).collect()
            }),
        ),
        Store::Postgres => {
            let server = Postgres::start();
            let fill =
                format!("{with_key} SELECT i, 'name ' || i FROM generate_series(1, {rows}) i");
            (("PORT", server.port().to_string()), fill, Box::new(move |sql| server.query(sql)))
        }
        Store::ClickHouse => {
            let server = ClickHouse::start();
            let fill = format!(
                "CREATE TABLE items ENGINE = MergeTree ORDER BY id \
                 AS SELECT number AS id, concat('name ', toString(number)) AS name FROM numbers({rows})"
            );
            (("PORT", server.port().to_string()), fill, Box::new(move |sql| server.query(sql)))
        }
    };
    query(&fill);
    let mut command = Command::new(built("workload"));
    command.arg("run").envs([("API_HOST", "127.0.0.1"), ("API_PORT", &api_port.to_string())]);
    command.envs([("PROVIDER_SELECT_TABLE", "items"), ("WRITER_INSERT_TABLE", "results")]);
    for side in ["PROVIDER_SOURCE", "WRITER_SINK"] {
        command.env(format!("{side}_BACKEND"), format!("{store:?}"));
        command.env(format!("{side}_CREDENTIALS_{}", place.0), &place.1);
    }
    let watched = watch(command.env("API_ENDPOINT", if large { "/large" } else { "/" }));
    let kept = if large { 200_000 } else { 100 };
    let stored = query(&format!(
        "SELECT count(*) FROM results WHERE status = 200 AND length(body) = {kept}"
    ));
    assert_eq!(stored, rows.to_string(), "every row has its result");
    watched
}

pub(super) fn run_files(rows: usize, url: &str) -> Watched {
    let folder = testkit::tempdir().expect("a folder for the data");
    let mut input = BufWriter::new(File::create(folder.path().join("in.csv")).expect("a file"));
    let lines = (1..=rows).map(|id| format!("{id},name {id}"));
    let mut lines = std::iter::once("id,name".to_owned()).chain(lines);
    lines
        .try_for_each(|line| writeln!(input, "{line}"))
        .and_then(|()| input.flush())
        .expect("rows");
    let mut command = Command::new(built("workload"));
    command.args(["run", "--input", "in.csv", "--output", "out.jsonl", "--url", url]);
    let watched = watch(command.current_dir(&folder));
    let output = BufReader::new(File::open(folder.path().join("out.jsonl")).expect("the results"));
    let stored =
        output.lines().map_while(Result::ok).filter(|line| line.contains(r#""status":200"#));
    assert_eq!(stored.count(), rows, "every row has its result");
    watched
}
