use std::io;
use std::net::{TcpListener, ToSocketAddrs};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::StartError;

const BACKLOG: i32 = 4096;

/// For actix-web, which has no limit of its own for a caller that stops reading.
pub const STALLED_READER: Option<Duration> = Some(Duration::from_secs(60));

/// Binds the first address that `host` resolves to. On Linux, a caller that takes none of its
/// answer for `stalled_reader` is dropped.
pub fn listen(
    host: &str,
    port: u16,
    stalled_reader: Option<Duration>,
) -> Result<TcpListener, StartError> {
    let bind = || {
        let address = (host, port).to_socket_addrs()?.next();
        let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        #[cfg(unix)]
        socket.set_reuse_address(true)?;
        // Connections inherit these.
        socket.set_tcp_nodelay(true)?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(stalled_reader)?;
        // Or megabytes would queue for a slow reader, and its progress would not show for minutes.
        #[cfg(target_os = "linux")]
        socket.set_tcp_notsent_lowat(256 << 10)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    bind().map_err(|cause| StartError::Listen { address: format!("{host}:{port}"), cause })
}
