use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

use socket2::{Domain, Socket, Type};

/// A port for a program that cannot be told to use port 0.
///
/// It lies below the kernel's ephemeral range, so no outgoing connection takes it meanwhile.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    let first = std::process::id().wrapping_mul(211);
    std::iter::repeat_with(|| first.wrapping_add(HANDED_OUT.fetch_add(1, Ordering::Relaxed)))
        .map(|turn| 10_000 + (turn % 10_000) as u16)
        .take(10_000)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("a free port between 10000 and 20000")
}

pub(crate) fn bind(port: u16) -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
    socket.set_reuse_address(true).expect("SO_REUSEADDR");
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).expect("a loopback port");
    let address = socket.local_addr().ok().and_then(|address| address.as_socket());
    (socket, address.expect("a bound address"))
}

/// A port that refuses connections, held so that nothing else starts to listen on it.
pub struct ClosedPort {
    _held: Socket,
    address: SocketAddr,
}

impl ClosedPort {
    pub fn hold() -> Self {
        Self::hold_port(0)
    }

    pub(crate) fn hold_port(port: u16) -> Self {
        let (_held, address) = bind(port);
        Self { _held, address }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
