//! Memory under many connections and under huge bodies.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::load::{echo_server, open_websocket, skip_head};
use super::proxies::{Job, Kind, PEERS};
use crate::report::{Goal, Report, shown};
use crate::rig::usage::megabytes;

const IDLE_CONNECTIONS: usize = 5000;
const GIBIBYTE: u64 = 1 << 30;

/// Sends a request with `upload` bytes, and reads `download` bytes of a 200.
fn exchange(port: u16, start: &str, upload: u64, download: u64) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.write_all(
        format!("{start} HTTP/1.1\r\nhost: bench\r\ncontent-length: {upload}\r\n\r\n").as_bytes(),
    )?;
    io::copy(&mut io::repeat(0).take(upload), &mut socket)?;
    let mut answer = BufReader::new(socket);
    assert!(skip_head(&mut answer)?.contains(" 200 "), "{start} failed");
    assert_eq!(io::copy(&mut answer.by_ref().take(download), &mut io::sink())?, download);
    Ok(answer.into_inner())
}

/// Answers the proxy's first request at once, and its second when a whole gibibyte has come.
fn sink(listener: &TcpListener) -> io::Result<()> {
    for length in [0, GIBIBYTE] {
        let mut request = BufReader::new(listener.accept()?.0);
        skip_head(&mut request)?;
        assert_eq!(io::copy(&mut request.by_ref().take(length), &mut io::sink())?, length);
        request
            .get_mut()
            .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")?;
    }
    Ok(())
}

pub(crate) fn memory(report: &mut Report) {
    crate::rig::allow_many_sockets();
    let (origin, echo) = (super::origin(), echo_server());
    let job = Job::forward_to(origin.server.port);
    let tunnels = Job { upgrades: true, ..Job::forward_to(echo.address().port()) };
    let used_once: fn(u16) -> _ = |port| exchange(port, "GET /small", 0, 100);
    for (what, job, open) in
        [("connections", &job, used_once), ("WebSockets", &tunnels, open_websocket)]
    {
        let idle = |kind: Kind| {
            let proxy = kind.start(job);
            let _held: Vec<_> = (0..IDLE_CONNECTIONS)
                .map(|_| open(proxy.server.port).expect("a response"))
                .collect();
            megabytes(proxy.server.process.pid(), "VmRSS")
        };
        let ours = idle(Kind::Breakwater);
        report.judged(
            &format!("Gateway: memory with 5,000 idle {what}"),
            shown(ours, "MB"),
            PEERS.map(|kind| format!("{} {}", kind.name(), shown(idle(kind), "MB"))).join(", "),
            ("under 100 MB".into(), ours < 100.0),
        );
    }
    slow_clients(report, &job);

    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let uploads = Job::forward_to(listener.local_addr().expect("its address").port());
    std::thread::spawn(move || sink(&listener));
    for (direction, job, start, upload) in
        [("download", &job, "GET /huge", 0), ("upload", &uploads, "PUT /", GIBIBYTE)]
    {
        let proxy = Kind::Breakwater.start(job);
        let before = megabytes(proxy.server.process.pid(), "VmHWM");
        exchange(proxy.server.port, start, upload, GIBIBYTE - upload).expect("a whole gibibyte");
        let growth = megabytes(proxy.server.process.pid(), "VmHWM") - before;
        report.figure(
            &format!("Gateway: growth in memory over a 1 GiB {direction}"),
            growth,
            "MB",
            Goal::AtMost(10.0),
        );
    }
}

/// Clients that stop half-way, against the default memory budget.
fn slow_clients(report: &mut Report, job: &Job) {
    let mut job = Job { cache: true, ..job.clone() };
    let part = "{upstream: origin, path: /part}";
    job.ours[1] = format!("{{path: /both, compose: {{a: {part}, b: {part}}}}}, ");
    let unfinished = format!("content-length: 65536\r\n\r\n{}", "x".repeat(65_000));
    for (what, clients, start, rest) in [
        ("5,000 unfinished 64 KiB bodies", 5000, "POST /small", &*unfinished),
        ("700 slow readers of 1 MB", 700, "GET /large", "\r\n"),
        ("60 slow readers of two 4 MB parts", 60, "GET /both", "\r\n"),
    ] {
        let proxy = Kind::Breakwater.start(&job);
        let open = |number| {
            let mut socket = TcpStream::connect(("127.0.0.1", proxy.server.port))?;
            socket
                .write_all(format!("{start}?{number} HTTP/1.1\r\nhost: a\r\n{rest}").as_bytes())
                .map(|()| socket)
        };
        let _held: Vec<_> = (0..clients).map(open).collect();
        std::thread::sleep(std::time::Duration::from_secs(3));
        let peak = megabytes(proxy.server.process.pid(), "VmHWM");
        report.figure(
            &format!("Gateway: peak memory with {what}"),
            peak,
            "MB",
            Goal::AtMost(512.0),
        );
    }
}
