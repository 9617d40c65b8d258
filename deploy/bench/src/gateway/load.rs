//! The kinds of load that a proxy's processor time is measured under.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use testkit::{Answer, Upstream};

use super::proxies::Proxy;
use crate::rig::usage::cpu_per_request;
use crate::rig::wrk::Wrk;
use crate::rig::{LOAD_CORE, median, pinned};

const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Load<'a> {
    /// A path, and Lua for wrk.
    Http1(&'a str, &'a str),
    Tls,
    /// Full handshakes that offer these groups, with one request on each connection.
    NewTls(&'a str),
    Http2,
    Grpc,
    /// Each message goes to the server and comes back.
    WebSocket,
}

pub(super) const SMALL: Load<'_> = Load::Http1("/small", "");

impl Load<'_> {
    /// Microseconds of each proxy's processor time for one request. They take turns, so that a
    /// slow moment hits them alike.
    pub(super) fn costs(self, proxies: &[Proxy]) -> Vec<f64> {
        let measure =
            |proxy: &Proxy| cpu_per_request(proxy.server.process.pid(), || self.offer(proxy));
        let rounds: Vec<Vec<f64>> =
            (0..ROUNDS).map(|_| proxies.iter().map(measure).collect()).collect();
        (0..proxies.len())
            .map(|proxy| median(rounds.iter().map(|round| round[proxy]).collect()))
            .collect()
    }

    /// Gives the number of requests, all of which succeeded.
    fn offer(self, proxy: &Proxy) -> u64 {
        let (plain, secure) =
            (proxy.server.url("/small"), format!("https://127.0.0.1:{}/small", proxy.tls_port));
        let wrk = |url, script: &str| {
            Wrk { seconds: 1, script: script.into(), ..Wrk::new(url) }.run_clean().requests
        };
        match self {
            Self::Http1(path, script) => wrk(proxy.server.url(path), script),
            Self::Tls => wrk(secure, ""),
            Self::NewTls(groups) => {
                h2load(&["--h1", "-n400", "-c400", "--groups", groups, &secure])
            }
            Self::Http2 => h2load(&["-D1", "-c8", "-m8", &plain]),
            Self::Grpc => {
                let folder = testkit::tempdir().expect("a folder");
                let message = folder.path().join("message");
                std::fs::write(&message, b"\0\0\0\0\x05hello").expect("a message");
                let data = format!("--data={}", message.display());
                let headers = ["-Hcontent-type: application/grpc", "-Hte: trailers"];
                h2load(&[
                    "-D1",
                    "-c8",
                    "-m8",
                    &data,
                    headers[0],
                    headers[1],
                    &proxy.server.url("/grpc"),
                ])
            }
            Self::WebSocket => {
                exchange_messages(proxy.server.port).expect("every message comes back")
            }
        }
    }
}

fn h2load(arguments: &[&str]) -> u64 {
    let output = pinned(LOAD_CORE, "h2load").args(arguments).output().expect("taskset on PATH");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains(" 0 failed") && printed.contains(" 0 4xx, 0 5xx"),
        "h2load: {printed}"
    );
    let count = printed
        .split_once("status codes: ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    count.filter(|count| *count > 0).expect("h2load's count of responses")
}

/// Accepts a WebSocket, and then sends every byte back.
pub(super) fn echo_server() -> Upstream {
    let head = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
        sec-websocket-accept: ICX+Yqv66kxgM0FcWaLWlFLwTAI=\r\n\r\n";
    Upstream::start(move |seen| match seen.target == "/health" {
        true => Answer::status(200),
        false => Answer::script(move |socket| {
            socket.write_all(head.as_bytes())?;
            io::copy(&mut &*socket, &mut &*socket).map(drop)
        })
        .then_close(),
    })
}

pub(super) fn skip_head(from: &mut impl BufRead) -> io::Result<String> {
    let mut lines = from.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    lines.find(|line| line.as_ref().map_or(true, String::is_empty)).transpose()?;
    Ok(first)
}

pub(super) fn open_websocket(port: u16) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    let key = "sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==";
    let head = format!(
        "GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n{key}\r\n\r\n"
    );
    socket.write_all(head.as_bytes())?;
    assert!(skip_head(&mut BufReader::new(&socket))?.contains(" 101 "));
    Ok(socket)
}

fn exchange_messages(port: u16) -> io::Result<u64> {
    let mut sockets = (0..64).map(|_| open_websocket(port)).collect::<io::Result<Vec<_>>>()?;
    // This is a masked binary frame of 100 bytes.
    let mut frame = [[0x82, 0x80 | 100].as_slice(), &[0; 104]].concat();
    let (began, mut messages) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(1) {
        sockets.iter_mut().try_for_each(|socket| socket.write_all(&frame))?;
        sockets.iter_mut().try_for_each(|socket| socket.read_exact(&mut frame))?;
        messages += sockets.len() as u64;
    }
    Ok(messages)
}
