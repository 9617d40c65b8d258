//! CSV and JSON Lines as source and sink.

use std::{collections::HashSet, fs, io::Write, process::Command};

use serde_json::{Value, json};
use testkit::{Answer, Process, TempDir, Upstream, tempdir};

use crate::rig::{echo, keys, workload};

struct Folder(TempDir);

impl Folder {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempdir().unwrap());
        folder.write(name, content);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn command(&self, api: &Upstream, arguments: &str) -> Command {
        let mut command = workload();
        command.arg("run").args(arguments.replace("API", &api.url()).split(' '));
        command.env("API_NUM_RETRIES", "0").current_dir(self.0.path());
        command
    }

    /// Whether it succeeded, and all that it printed.
    fn run(&self, api: &Upstream, arguments: &str) -> (bool, String) {
        let mut process = Process::spawn(&mut self.command(api, arguments));
        (process.wait_for_exit().success(), process.output())
    }

    #[track_caller]
    fn succeeds(&self, api: &Upstream, arguments: &str) -> String {
        let (succeeded, output) = self.run(api, arguments);
        assert!(succeeded, "{output}");
        output
    }

    #[track_caller]
    fn fails(&self, api: &Upstream, arguments: &str, cause: &str) {
        let (succeeded, output) = self.run(api, arguments);
        assert!(!succeeded && output.contains(cause), "should name {cause:?}: {output}");
    }
}

const FIRST_USE: &str = "--input in.csv --url API/users/{id} --output out.jsonl -c 1";

#[test]
fn the_first_use_takes_no_file_and_sends_only_the_named_column() {
    let (folder, api) =
        (Folder::with("in.csv", "id,status,secret\n007,new,x\n007,old,y\n"), Upstream::start(echo));
    let output = folder.succeeds(&api, FIRST_USE);
    assert!(output.lines().next().unwrap().ends_with("sending the columns: id"), "{output}");
    let results = folder.lines("out.jsonl");
    let shown = ["id", "input_status", "status", "body"].map(|name| results[1][name].clone());
    assert_eq!(shown, [json!("007"), json!("old"), json!(200), json!("/users/007")]);
    assert_eq!((results.len(), keys(&api).len()), (2, 2));
}

#[test]
fn a_csv_gives_the_same_requests_however_it_was_saved() {
    let utf16 =
        "\u{feff}id\tname\r\n1\tZoë, A\r\n2\tB\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let saved: [Vec<u8>; 6] = [
        "id,name\n1,\"Zoë, A\"\n2,B".into(),
        "\u{feff}ID;Name\r\n1;Zoë, A\r\n2;B\r\n;\r\n\r\n".into(),
        "Customers, 2027\n\n id | name \n1 | Zoë, A\n\n2 | B\n".into(),
        "Customers,,\n,,\nid,name,\n1,\"Zoë, A\",\n2,B,\n".into(),
        "sep=;\nid;name\n1;Zoë, A\n2;B\n".into(),
        utf16.collect(),
    ];
    for content in saved {
        let (folder, api) = (Folder::with("in.csv", &content), Upstream::start(echo));
        folder.succeeds(&api, &FIRST_USE.replace("{id}", "{id}/{name}"));
        let targets: Vec<_> = api.seen().into_iter().map(|seen| seen.target).collect();
        assert_eq!(targets, ["/users/1/Zo%C3%AB%2C%20A", "/users/2/B"]);
    }
}

#[test]
fn a_bad_file_is_named_by_its_line_before_any_request() {
    let api = Upstream::start(echo);
    for (name, content, cause) in [
        ("in.csv", &b"id,name\n1,a\n2,b,c\n3,d\n"[..], "line 3: it has 3 values"),
        ("in.csv", b"id,name\n1,a\n2,\"b\n3,d\n", "line 3: a quote is opened"),
        ("in.csv", b"id,name\n1,caf\xe9\n", "line 2: it is not UTF-8"),
        ("in.csv", b"id,Id\n1,2\n", "two input columns"),
        ("in.csv", b"", "no header"),
        ("in.jsonl", b"\n", "no object"),
        ("in.jsonl", b"{\"id\":1}\n\n[2]\n", "line 3: each line must be one whole JSON object"),
    ] {
        Folder::with(name, content).fails(&api, &FIRST_USE.replace("in.csv", name), cause);
    }
    let folder = Folder::with("in.csv", "id\n1\n");
    folder.write("out.jsonl", "{\"mine\":true}\n");
    folder.fails(&api, FIRST_USE, "no .run file");
    folder.fails(&api, &FIRST_USE.replace("out.jsonl", "in.csv"), "the file that is read");
    assert_eq!(api.calls(), 0);
}

#[test]
fn json_keeps_its_types_and_picked_fields_their_digits() {
    let rows = "{\"id\":1,\"v\":\"123\"}\n{\"id\":2,\"v\":[1.10],\"late\":true}\n";
    let folder = Folder::with("in.jsonl", rows);
    let api = Upstream::start(|_| {
        Answer::json(200, "{\"a\": {\"n\": 0.10000000000000000001},\n\"v\": [\n1]}")
    });
    folder.write(
        "job.yaml",
        "api: {method: POST, columns: [v, late], headers: {x-key: '${KEY}'}}\n\
         writer: {columns: {n: $.a.n, v: $.v, none: $.b}}",
    );
    let arguments = "--config job.yaml --input in.jsonl --url API --output out.jsonl -c 1";
    assert!(folder.command(&api, arguments).env("KEY", "a: #b").output().unwrap().status.success());
    let seen = api.seen();
    assert_eq!(
        [seen[0].text(), seen[1].text()],
        [r#"{"v":"123","late":null}"#, r#"{"v":[1.10],"late":true}"#]
    );
    assert_eq!(seen[0].header("x-key"), Some("a: #b"));
    let start = r#"{"id":1,"input_v":"123","late":null,"n":0.10000000000000000001,"none":null,"v":[1],"status":200"#;
    assert!(folder.read("out.jsonl").starts_with(start), "{}", folder.read("out.jsonl"));
}

#[test]
fn a_written_csv_holds_no_formula() {
    let folder = Folder::with("in.csv", "id,note\n-1.5,@SUM(A1)\n");
    let api = Upstream::start(|_| Answer::text(200, "=HYPERLINK(\"x\")\nmore"));
    folder.succeeds(&api, &FIRST_USE.replace("jsonl", "csv"));
    let written = folder.read("out.csv");
    assert!(
        written.contains("\n-1.5,'@SUM(A1),200,1,")
            && written.contains(",\"'=HYPERLINK(\"\"x\"\")\nmore\",")
    );
}

#[test]
fn after_kills_and_torn_lines_each_row_has_one_result() {
    const ROWS: usize = 1200;
    let rows: String = (1..=ROWS).map(|id| format!("{id}\n")).collect();
    let torn_lines =
        [("jsonl", ["{\"id\":\"9", "{\"id"]), ("csv", ["9,200,1,1,\"a\nb\n", "9,200,1,1,,,,,,ab"])];
    for (format, torn) in torn_lines {
        let folder = Folder::with("in.csv", format!("id\n{rows}"));
        let api = Upstream::start(|seen| match seen.target.ends_with("00") {
            true => Answer::status(500),
            false => Answer::text(200, "a\n\"b\""),
        });
        let (name, arguments) = (format!("out.{format}"), FIRST_USE.replace("jsonl", format));
        for torn in torn {
            let before = folder.read(&name).len();
            let mut command = folder.command(&api, &format!("{arguments} -r 200"));
            let mut process = Process::spawn(&mut command);
            process.wait_until("more is saved", |_| folder.read(&name).len() > before + 1000);
            folder.fails(&api, &arguments, "another copy");
            process.kill();
            let file = fs::File::options().append(true).open(folder.0.path().join(&name));
            file.unwrap().write_all(torn.as_bytes()).unwrap();
        }
        folder.fails(&api, &arguments, "12 rows failed");
        api.set(echo);
        let before = api.calls();
        folder.succeeds(&api, &format!("{arguments} --retry-failed"));
        let ids: Vec<String> = match format {
            "csv" => {
                let written = folder.read(&name);
                let records = csv::Reader::from_reader(written.as_bytes()).into_records();
                records.map(|record| record.unwrap()[0].to_owned()).collect()
            }
            _ => folder.lines(&name).iter().map(|line| line["id"].to_string()).collect(),
        };
        assert_eq!(
            [ids.len(), ids.iter().collect::<HashSet<_>>().len(), keys(&api).len()],
            [ROWS; 3]
        );
        assert_eq!(api.calls() - before, 12);
    }
}

#[test]
fn a_retry_takes_no_limit_and_one_that_is_stopped_is_finished_later() {
    let rows: String = (1..=8).map(|id| format!("{id}\n")).collect();
    let folder = Folder::with("in.csv", format!("id\n{rows}"));
    let api = Upstream::start(|_| Answer::status(500));
    folder.fails(&api, FIRST_USE, "8 rows failed");
    let (stored, retry) = (folder.read("out.jsonl"), format!("{FIRST_USE} --retry-failed"));
    api.set(echo);
    folder.fails(&api, &format!("{retry} --limit 1"), "cannot be used with --limit");
    assert_eq!((folder.read("out.jsonl"), api.calls()), (stored, 8));
    let mut process = Process::spawn(&mut folder.command(&api, &format!("{retry} -r 2")));
    process.wait_until("a row is sent again", |_| api.calls() > 8);
    process.signal(testkit::Signal::SIGTERM);
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert!(api.calls() < 16);
    folder.succeeds(&api, &retry);
    let results = folder.lines("out.jsonl");
    assert!(results.iter().all(|result| result["status"] == 200));
    assert_eq!((results.len(), api.calls(), keys(&api).len()), (8, 16, 8));
}

#[test]
fn a_dry_run_sends_nothing_a_limit_sends_a_few_and_a_changed_file_is_refused() {
    let (folder, api) = (Folder::with("in.csv", "id\n1\n2\n3\n"), Upstream::start(echo));
    let printed =
        folder.succeeds(&api, &format!("{FIRST_USE} --dry-run --limit 2 -H authorization:sesame"));
    assert!(
        printed.contains("/users/2\n")
            && !printed.contains("/users/3")
            && !printed.contains("sesame")
    );
    assert_eq!((api.calls(), fs::read_dir(folder.0.path()).unwrap().count()), (0, 1));
    for sent in [2, 3] {
        folder.succeeds(&api, &format!("{FIRST_USE} --limit 2"));
        assert_eq!((api.calls(), folder.lines("out.jsonl").len()), (sent, sent));
    }
    folder.write("in.csv", "id\n0\n1\n2\n3\n");
    folder.fails(&api, FIRST_USE, "this command reads a file of 4 rows");
}

#[test]
fn a_line_that_may_be_the_header_or_a_row_is_never_left_out() {
    let api = Upstream::start(echo);
    for (content, cause) in [
        ("id,note\n1,a\n2,b\n3,c, d, e\n", "line 4: it has 4 values"),
        ("id,note\n1,a\n\n3,c, d, e\n4,f\n", "line 4: it has 4 values"),
        ("id,name\n1,a,x\n2,b,y\n3,c,z", "line 2: it has 3 values"),
        ("name\nSmith, John\nDoe, Jane\nRoe, R", "line 2: it has 2 values"),
        ("name\r\nSmith, John\r\nDoe, Jane\r\nRoe, R", "line 2: it has 2 values"),
        ("name\n\nSmith, John\n\nDoe, Jane\n\nRoe, R", "line 3: it has 2 values"),
        ("tags\na;b\nc;d\ne;f", "holds ';', or name every column, or, if `tags` begins a title"),
        ("Customers,,\nid,name,city\n1,a,b\n", "line 1: it may be a title"),
    ] {
        Folder::with("in.csv", content).fails(&api, FIRST_USE, cause);
    }
    assert_eq!(api.calls(), 0);
    for content in [",id\n0,7\n1,8\n", "Customers\r\n\r\nid,name\r\n7,a\r\n8,b\r\n"] {
        let folder = Folder::with("in.csv", content);
        folder.succeeds(&api, FIRST_USE);
        assert_eq!(folder.lines("out.jsonl").len(), 2);
    }
}
