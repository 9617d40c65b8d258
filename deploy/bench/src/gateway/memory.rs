//! Memory under many connections and under huge bodies.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::proxies::{Job, Kind, PEERS};
use crate::report::{Goal, Report, shown};
use crate::rig::usage::megabytes;

const IDLE_CONNECTIONS: usize = 5000;
const GIBIBYTE: u64 = 1 << 30;

fn skip_head(from: &mut impl BufRead) -> io::Result<String> {
    let mut lines = from.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    lines.find(|line| line.as_ref().map_or(true, String::is_empty)).transpose()?;
    Ok(first)
}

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
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("the limit on open files");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("room for the connections");
    let origin = super::origin();
    let job = Job::forward_to(origin.server.port);
    let idle = |kind: Kind| {
        let proxy = kind.start(&job);
        let used_once = |_| exchange(proxy.server.port, "GET /small", 0, 100).expect("an answer");
        let _held: Vec<_> = (0..IDLE_CONNECTIONS).map(used_once).collect();
        megabytes(proxy.server.process.pid(), "VmRSS")
    };
    report.figure(
        "Gateway: memory with 5,000 idle connections",
        idle(Kind::Breakwater),
        "MB",
        Goal::AtMost(100.0),
    );
    report.note(
        "The peers",
        "",
        &PEERS.map(|kind| format!("{} {}", kind.name(), shown(idle(kind), "MB"))).join(", "),
    );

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
