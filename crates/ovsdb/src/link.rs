//! A connected socket that notices a silent server.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::SocketAddr,
    time::Duration,
};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::{Remote, TlsFiles, failure::Failure, tls};

/// The kernel accepts connections even for a busy server, so a longer wait would only delay the
/// next remote.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const PROBE_ID: &[u8] = br#""probe""#;

/// The files to use with this remote: none unless it is `ssl:`.
pub(crate) fn tls_for<'a>(
    remote: &Remote,
    files: Option<&'a TlsFiles>,
) -> Result<Option<&'a TlsFiles>, Failure> {
    remote.is_ssl().then(|| files.ok_or(Failure::NoTlsFiles)).transpose()
}

pub(crate) fn dial(
    remote: &Remote,
    addresses: &[SocketAddr],
    timeout: Duration,
) -> Result<Socket, Failure> {
    let connect = |domain, address: &SockAddr| {
        let socket = Socket::new(domain, Type::STREAM, None)?;
        socket.connect_timeout(address, timeout.min(CONNECT_TIMEOUT))?;
        Ok::<_, io::Error>(socket)
    };
    if let Some(path) = remote.unix_path() {
        return connect(Domain::UNIX, &SockAddr::unix(path)?).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Failure::SocketDenied,
            _ => Failure::Connect(error),
        });
    }
    let mut error = ErrorKind::AddrNotAvailable.into();
    for &address in addresses {
        match connect(Domain::for_address(address), &address.into()) {
            Ok(socket) => {
                socket.set_tcp_nodelay(true)?;
                return Ok(socket);
            }
            Err(cause) => error = cause,
        }
    }
    Err(Failure::Connect(error))
}

trait Transport: Read + Write {}
impl<T: Read + Write> Transport for T {}

/// Silence is measured by the socket's receive timeout, so that a message costs one system call.
pub(crate) struct Link {
    transport: Box<dyn Transport>,
    socket: Socket,
    /// The silence after which a probe is sent; zero for never.
    probe: Duration,
    /// The silence after which the server is given up; `None` for never.
    timeout: Option<Duration>,
    tick: Option<Duration>,
}

impl Link {
    pub fn new(
        socket: Socket,
        remote: &Remote,
        tls: Option<&TlsFiles>,
        probe: Duration,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        let transport: Box<dyn Transport> = match tls {
            Some(files) => {
                Box::new(tls::handshake(files, remote.get_dns_name(), socket.try_clone()?)?)
            }
            None => Box::new(socket.try_clone()?),
        };
        Ok(Self { transport, socket, probe, timeout: Some(timeout), tick: Some(timeout) })
    }

    pub fn set_timeout(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let probe = Some(self.probe).filter(|probe| !probe.is_zero());
        self.timeout = timeout;
        self.tick = probe.into_iter().chain(timeout).min();
        self.socket.set_read_timeout(self.tick)
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.transport.write_all(message).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                io::Error::new(ErrorKind::TimedOut, "the server has stopped reading")
            }
            _ => error,
        })
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut silence = Duration::ZERO;
        loop {
            match self.transport.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    silence += self.tick.unwrap_or_default();
                    if let Some(timeout) = self.timeout.filter(|&timeout| silence >= timeout) {
                        let cause = format!("the server was silent for {timeout:?}");
                        return Err(io::Error::new(ErrorKind::TimedOut, cause));
                    }
                    self.send(
                        &[br#"{"method":"echo","params":[],"id":"#, PROBE_ID, b"}"].concat(),
                    )?;
                }
                result => return result,
            }
        }
    }
}
