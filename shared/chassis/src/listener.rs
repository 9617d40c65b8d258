use std::io;
use std::net::{TcpListener, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

use crate::StartError;

const BACKLOG: i32 = 4096;

/// Binds the first address that `host` resolves to.
pub fn listen(host: &str, port: u16) -> Result<TcpListener, StartError> {
    bind(host, port)
        .map_err(|cause| StartError::Listen { address: format!("{host}:{port}"), cause })
}

fn bind(host: &str, port: u16) -> io::Result<TcpListener> {
    let address = (host, port).to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    // Connections inherit both. actix has no limit of its own for a caller that stops reading.
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(std::time::Duration::from_secs(60)))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
