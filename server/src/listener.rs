use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use socket2::{Domain, Socket, Type};

/// Out of descriptors, a listener stays readable and no event says when one is free.
pub(super) const ACCEPT_RETRY: Duration = Duration::from_millis(10);
pub(super) const LISTENER: Token = Token(usize::MAX);
pub(super) const WAKER: Token = Token(usize::MAX - 1);

/// A listening socket that never blocks.
pub(super) struct Listener(TcpListener);

pub(super) enum Accepted {
    Stream(TcpStream),
    Nobody,
    /// Clients stay in the backlog until a try after [`ACCEPT_RETRY`] succeeds.
    Later,
}

pub(super) fn bind(address: SocketAddr, backlog: i32) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let a second server take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}

impl Listener {
    pub fn new(listener: std::net::TcpListener, registry: &Registry) -> io::Result<Self> {
        // Accepted sockets inherit the option, which saves a call for each.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Self(listener))
    }

    pub fn accept(&self) -> Accepted {
        loop {
            return match self.0.accept().map_err(|error| error.kind()) {
                Ok((stream, _)) => Accepted::Stream(stream),
                Err(ErrorKind::WouldBlock) => Accepted::Nobody,
                Err(ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => continue,
                Err(_) => Accepted::Later,
            };
        }
    }
}

/// Tells a client that there is no room, without waiting for it. `stream` must not block.
pub(super) fn turn_away(mut stream: impl Read + Write, message: &[u8]) {
    // Closing over an unread request would reset the connection, and might lose the message.
    let _ = stream.read(&mut [0; 4096]);
    let _ = stream.write(message);
}

/// Raises this process's soft limit on open descriptors as far as it may go, and returns it.
/// `None` means no limit. Each connection takes one, and the usual limit is 1,024.
pub fn raise_descriptor_limit() -> Option<u64> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Nofile);
        // macOS reports no hard limit, and yet refuses more than OPEN_MAX.
        let current = limit.maximum.or(limit.current.map(|soft| soft.max(10_240)));
        let _ = setrlimit(Nofile, Rlimit { current, ..limit });
        getrlimit(Nofile).current
    }
    #[cfg(not(unix))]
    None
}
