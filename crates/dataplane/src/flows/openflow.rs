//! A non-blocking OpenFlow connection to a bridge.

use std::{
    io,
    io::{Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
};

use model::net::LinkName;
use planner::vswitch::OpenFlow;

const HEADER_LEN: usize = 8;

const HELLO: u8 = 0;

const ECHO_REQUEST: u8 = 2;

const ECHO_REPLY: u8 = 3;

fn message(version: OpenFlow, kind: u8, body: &[&[u8]]) -> Vec<u8> {
    let body = body.concat();
    let length = (HEADER_LEN + body.len()) as u16;
    [&[version as u8, kind][..], &length.to_be_bytes(), &[0, 0, 0, 1], &body].concat()
}

fn hello(version: OpenFlow) -> Vec<u8> {
    const VERSION_BITMAP: [u8; 4] = [0, 1, 0, 8];
    message(version, HELLO, &[&VERSION_BITMAP, &(1u32 << version as u8).to_be_bytes()])
}

pub struct Connection {
    stream: UnixStream,
    unread: Vec<u8>,
    pub version: OpenFlow,
}

impl Connection {
    pub fn open(socket: &Path, protocols: &[OpenFlow]) -> io::Result<Self> {
        // Open vSwitch before 3.0 has flow monitors in no version between 1.0 and 1.4.
        let preferred = [OpenFlow::V10, OpenFlow::V14, OpenFlow::V15, OpenFlow::V13];
        let version = preferred.into_iter().find(|version| protocols.contains(version));
        let version = version.or(protocols.first().copied()).unwrap_or(OpenFlow::V10);
        let mut stream = ipc::socket::connect_nonblocking(socket)?;
        stream.write_all(&hello(version))?;
        Ok(Self { stream, unread: Vec::new(), version })
    }

    /// Sends a statistics request, whose type number changed after OpenFlow 1.0.
    pub fn send_statistics_request(&mut self, body: &[&[u8]]) -> io::Result<()> {
        let kind = if self.version == OpenFlow::V10 { 16 } else { 18 };
        self.stream.write_all(&message(self.version, kind, body))
    }

    /// Calls `handle` with the type and the body of each pending message, apart from hellos and echoes.
    pub fn read_messages(&mut self, mut handle: impl FnMut(u8, &[u8])) -> io::Result<()> {
        match (&self.stream).take(1 << 20).read_to_end(&mut self.unread) {
            Ok(0..0x10_0000) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let mut rest = &self.unread[..];
        while let [version, kind, high, low, ..] = *rest {
            let length = usize::from(u16::from_be_bytes([high, low])).max(HEADER_LEN);
            let Some((message, after)) = rest.split_at_checked(length) else { break };
            match kind {
                HELLO => {}
                ECHO_REQUEST => {
                    self.stream.write_all(&[&[version, ECHO_REPLY], &message[2..]].concat())?
                }
                _ => handle(kind, &message[HEADER_LEN..]),
            }
            rest = after;
        }
        self.unread = rest.to_vec();
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Returns the management socket of `bridge`. If none exists, the likeliest path gives the error.
pub fn find_socket(run_directories: &[PathBuf], bridge: LinkName) -> Option<PathBuf> {
    run_directories.iter().map(|it| it.join(format!("{bridge}.mgmt"))).min_by_key(|it| !it.exists())
}
