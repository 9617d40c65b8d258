//! What the gateway says about each request, and how much memory it takes for them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use testkit::{
    Answer, Http, Process, TempDir, Upstream, exchange, free_port, wait_for, wait_until,
};

use crate::{ALL, Gateway, echo, file, read_until, write};

/// The gateway as a process, for its log and its memory.
struct Binary {
    process: Process,
    public: Http,
    admin: Http,
    _folder: TempDir,
}

impl Binary {
    fn start(yaml: &str) -> Self {
        let (port, admin) = (free_port(), free_port());
        let (folder, path) =
            write(&format!("listen: 127.0.0.1:{port}\nadmin: 127.0.0.1:{admin}\n{yaml}"), &[]);
        let mut command = Command::new(env!("CARGO_BIN_EXE_gateway"));
        let mut process =
            Process::spawn(command.arg("--config").arg(path).env("LOG_ENCODING", "json"));
        process.wait_for_port(admin);
        Self { process, public: Http::port(port), admin: Http::port(admin), _folder: folder }
    }

    fn logged(&self, path: &str) -> Value {
        wait_for("a log line", || {
            let output = self.process.output();
            let mut lines =
                output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["path"] == path)
        })
    }
}

fn cut_short() -> Answer {
    Answer::script(|socket| {
        socket.write_all(b"HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n")?;
        // More than the sockets hold, so that the head has gone to the client before the cut.
        socket.write_all(&[b"4000000\r\n".as_slice(), &vec![b'x'; 32 << 20]].concat())
    })
    .then_close()
}

#[test]
fn the_access_log_explains_a_failover_and_a_truncated_body() {
    let mut gone = echo();
    gone.stop();
    let server = Upstream::start(|seen| {
        if seen.target == "/cut" { cut_short() } else { Answer::text(200, "hello") }
    });
    let gateway = Binary::start(&format!("access_log: true\n{}", file(&[&gone, &server], "", ALL)));
    let line = (0..).find_map(|number| {
        gateway.public.request("PUT", &format!("/{number}?secret")).body("abc").send();
        Some(gateway.logged(&format!("/{number}")))
            .filter(|line| line.to_string().contains("unreachable"))
    });
    let line = line.unwrap();
    let fields =
        ["route", "status", "bytes", "request_bytes", "outcome"].map(|name| line[name].to_string());
    assert_eq!(fields, ["\"/*\"", "200", "5", "3", "\"complete\""]);
    assert!(line["attempts"].as_str().unwrap().contains(&format!("{} 200", server.address())));

    exchange(gateway.public.address(), "GET /cut HTTP/1.1\r\nhost: a\r\n\r\n");
    let line = gateway.logged("/cut");
    assert_eq!((&line["outcome"], &line["sent_status"]), (&"truncated".into(), &200.into()));
    assert_eq!(gateway.admin.metric("gateway_http_requests_total", &["502"]), Some(1.0));
    assert!(!gateway.process.output().contains("secret"));
}

#[test]
fn a_failure_is_logged_and_listed_with_the_access_log_off() {
    let server = Upstream::start(|_| Answer::close());
    let gateway = Binary::start(&file(&[&server], "", ALL));
    let request =
        gateway.public.request("GET", "/a?token=secret").header("authorization", "secret");
    let reply = request.send();
    let id = reply.header("x-request-id").unwrap();
    assert!(gateway.logged("/a")["cause"].as_str().unwrap().contains("closed the connection"));
    let listed = gateway.admin.get(&format!("/failures?request_id={id}"));
    assert_eq!(
        (&listed.ok()[0]["status"], &listed.ok()[0]["attempts"][0]["outcome"]),
        (&502.into(), &"disconnected".into())
    );
    assert!(!listed.text().contains("secret"));
    assert_eq!(gateway.admin.get("/failures?request_id=other").text(), "[]");
}

#[test]
fn a_stream_is_in_flight_until_its_body_ends() {
    let (finish, finished) = std::sync::mpsc::channel::<()>();
    let finished = std::sync::Mutex::new(Some(finished));
    let server = Upstream::start(move |_| {
        let finished = finished.lock().unwrap().take().unwrap();
        Answer::script(move |socket| {
            socket.write_all(b"HTTP/1.1 200 X\r\ncontent-length: 6\r\n\r\nab\n")?;
            let _ = finished.recv();
            socket.write_all(b"cd\n")
        })
    });
    let gateway = Gateway::plain(&server);
    let metric =
        |name: &str| gateway.admin.metric(&format!("gateway_http_{name}"), &[]).unwrap_or_default();
    let mut socket = gateway.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n");
    read_until(&mut socket, "ab\n");
    assert_eq!((metric("requests_in_flight"), metric("requests_total")), (1.0, 0.0));
    drop(finish);
    wait_until("it is recorded", || {
        metric("requests_total") == 1.0 && metric("requests_in_flight") == 0.0
    });
    assert_eq!(metric("response_bytes_total"), 6.0);
}

#[test]
#[cfg(target_os = "linux")]
fn slow_clients_cannot_take_the_process_past_its_budget() {
    let server = Upstream::start(|seen| {
        let size = if seen.target == "/part" { 4 << 20 } else { 1 << 20 };
        Answer::json(200, format!("\"{}\"", "x".repeat(size - 100)))
            .header("cache-control", "max-age=60")
    });
    let parts = "{a: {upstream: up, path: /part}, b: {upstream: up, path: /part}}";
    let routes = format!(
        "{{path: /*, upstream: up, cache: true}}, {{path: /both, compose: {parts}}}, {{path: /ping, respond: {{}}}}"
    );
    let gateway = Binary::start(&format!(
        "memory_budget: 48MiB\ncache_size: 8MiB\n{}",
        file(&[&server], "", &routes)
    ));
    let peak_megabytes = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", gateway.process.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap().to_owned();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    };
    gateway.public.get("/both");
    let before = peak_megabytes();
    // Held whole, the responses to these would take 520 MB.
    let paths = (0..200).map(|number| format!("/{number}")).chain((0..40).map(|_| "/both".into()));
    let open = |path| {
        let mut socket = TcpStream::connect(gateway.public.address()).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
        socket
    };
    let mut readers: Vec<_> = paths.map(open).collect();
    for (number, reader) in readers.iter_mut().enumerate() {
        let mut status = [0; 12];
        reader.read_exact(&mut status).unwrap();
        // A response that does not fit is streamed, but a composed one has to be refused.
        assert!(status.ends_with(b"200") || (number >= 200 && status.ends_with(b"503")));
    }
    assert_eq!(gateway.public.get("/ping").status, 200);
    assert!(peak_megabytes() - before < 80, "from {before} to {} MB", peak_megabytes());
    drop(readers);
    wait_until("the memory is given back", || {
        gateway.admin.metric("gateway_memory_reserved_bytes", &[]).is_some_and(|bytes| bytes < 16e6)
    });
}
