//! Listening sockets that systemd, or the gateway that this one replaces, has passed on.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use chassis::{Env, StartError};

use crate::config::Address;

#[derive(Default)]
pub(crate) struct Inherited(Vec<TcpListener>);

impl Inherited {
    pub(crate) fn from_env(env: &Env) -> Result<Self, StartError> {
        if env.get("LISTEN_FDS").is_none() {
            return Ok(Self::default());
        }
        let mut passed = listenfd::ListenFd::from_env();
        let sockets =
            (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).transpose());
        Ok(Self(
            sockets
                .collect::<Result<_, _>>()
                .map_err(|error| StartError::other("LISTEN_FDS", error))?,
        ))
    }

    /// The inherited socket for `address`, or else a new one.
    pub(crate) fn take_or_bind(
        &mut self,
        address: &Address,
        stalled_reader: Option<std::time::Duration>,
    ) -> Result<TcpListener, StartError> {
        let wanted: Vec<_> =
            (address.host.as_str(), address.port).to_socket_addrs().into_iter().flatten().collect();
        // For a bare port, systemd listens on `[::]`, which takes IPv4 too.
        let is_same = |bound: SocketAddr, wanted: &SocketAddr| {
            let are_wildcards = bound.ip().is_unspecified() && wanted.ip().is_unspecified();
            bound.port() == wanted.port() && (bound.ip() == wanted.ip() || are_wildcards)
        };
        let matches = |socket: &TcpListener| {
            socket
                .local_addr()
                .is_ok_and(|bound| wanted.iter().any(|wanted| is_same(bound, wanted)))
        };
        let socket = match self.0.iter().position(matches) {
            Some(position) => self.0.remove(position),
            None => chassis::listen(&address.host, address.port, stalled_reader)?,
        };
        let prepared =
            socket.set_nonblocking(true).and(socket2::SockRef::from(&socket).set_tcp_nodelay(true));
        prepared.map_err(|cause| StartError::Listen { address: address.to_string(), cause })?;
        Ok(socket)
    }

    /// Closes the sockets that the file does not name.
    pub(crate) fn close_unused(self) {
        for address in self.0.iter().filter_map(|socket| socket.local_addr().ok()) {
            log::warn!(
                "the inherited socket on {address} is not in `listen` or `admin`, so it is not served"
            );
        }
    }
}
