//! A blocking rtnetlink socket that sends in batches and never takes a partial dump for a whole.

use std::io;

use netlink_packet_core::{
    DefaultMessage, DoneBuffer, Emitable, ErrorBuffer, ErrorMessage, NLM_F_ACK, NLM_F_DUMP,
    NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkBuffer, NetlinkHeader, NetlinkMessage,
    NetlinkMessagePayload, Parseable,
};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_sys::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

/// The kernel queues an error for each request that it refuses, and drops those that do not fit
/// the receive buffer. This many always fit.
const BATCH: usize = 128;
/// The kernel fills at most 32 KiB per datagram, unless one message is larger.
pub const DATAGRAM: usize = 64 << 10;

pub struct Request {
    pub message: RouteNetlinkMessage,
    pub flags: u16,
}

pub struct Socket {
    socket: netlink_sys::Socket,
    port: u32,
    sequence: u32,
    received: Vec<u8>,
}

pub type Message<'a> = NetlinkBuffer<&'a [u8]>;

/// The messages in one datagram.
pub fn messages(mut datagram: &[u8]) -> impl Iterator<Item = io::Result<Message<'_>>> {
    std::iter::from_fn(move || {
        let whole = std::mem::take(&mut datagram);
        let message = (!whole.is_empty()).then(|| NetlinkBuffer::new(whole))?;
        Some(message.map_err(io::Error::other).inspect(|message| {
            let length = (message.length() as usize).next_multiple_of(4);
            datagram = whole.get(length..).unwrap_or_default();
        }))
    })
}

impl Socket {
    pub fn open() -> io::Result<Self> {
        let socket = netlink_sys::Socket::new(libc::NETLINK_ROUTE)?;
        let port = socket.bind_auto()?.port_number();
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        Ok(Self { socket, port, sequence: 0, received: vec![0; DATAGRAM] })
    }

    pub fn get_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// What the notifications of our own writes carry as their sender.
    pub fn port(&self) -> u32 {
        self.port
    }

    /// Calls `each` with every message of a dump. `header` is the request's family header.
    ///
    /// Fails with [`io::ErrorKind::Interrupted`] if the table changed so that entries may be missing.
    pub fn dump(
        &mut self,
        kind: u16,
        header: &[u8],
        mut each: impl FnMut(&Message<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.append(DefaultMessage::new(kind, header.into()), NLM_F_DUMP, &mut bytes)?;
        self.socket.send(&bytes, 0)?;

        // Read to the end whatever happens: the kernel refuses a new dump while one is open.
        let (sequence, mut result) = (self.sequence, Ok(()));
        loop {
            for message in messages(self.receive()?) {
                let message = message?;
                if message.sequence_number() != sequence {
                    continue;
                }
                if message.flags() & NLM_F_DUMP_INTR != 0 {
                    result = Err(io::ErrorKind::Interrupted.into());
                }
                match message.message_type().into() {
                    libc::NLMSG_DONE => return result.and(decode_dump_status(&message)),
                    libc::NLMSG_ERROR => return result.and(decode_ack(&message)),
                    _ => result = result.and_then(|()| each(&message)),
                }
            }
        }
    }

    /// Makes the requests in order, and returns those that failed, by position.
    ///
    /// After an error it is unknown which were made.
    pub fn request(&mut self, requests: Vec<Request>) -> io::Result<Vec<(usize, io::Error)>> {
        let (count, first) = (requests.len(), self.sequence.wrapping_add(1));
        let (mut bytes, mut failures) = (Vec::new(), Vec::new());
        for (at, Request { message, flags }) in requests.into_iter().enumerate() {
            // Requests are handled in order, so one acknowledgement ends a whole batch.
            let ends_batch = (at + 1) % BATCH == 0 || at + 1 == count;
            self.append(message, flags | if ends_batch { NLM_F_ACK } else { 0 }, &mut bytes)?;
            if ends_batch {
                self.socket.send(&bytes, 0)?;
                bytes.clear();
                self.collect_failures(first, &mut failures)?;
            }
        }
        Ok(failures)
    }

    /// Sends a request that has one reply, and returns what `decode` makes of its payload, or the kernel's error.
    pub fn query<T>(
        &mut self,
        request: RouteNetlinkMessage,
        decode: impl FnOnce(&[u8]) -> T,
    ) -> io::Result<io::Result<T>> {
        let mut bytes = Vec::new();
        self.append(request, 0, &mut bytes)?;
        self.socket.send(&bytes, 0)?;
        let message = messages(self.receive()?).next().ok_or(io::ErrorKind::UnexpectedEof)??;
        if i32::from(message.message_type()) == libc::NLMSG_ERROR {
            decode_ack(&message)
                .map_or_else(|error| Ok(Err(error)), |()| Err(io::ErrorKind::InvalidData.into()))
        } else {
            Ok(Ok(decode(message.payload())))
        }
    }

    fn append(
        &mut self,
        request: impl NetlinkMessagePayload,
        flags: u16,
        bytes: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.sequence = self.sequence.wrapping_add(1);
        let header = NetlinkHeader::new(NLM_F_REQUEST | flags, self.sequence, 0);
        NetlinkMessage::new(header, request.into()).emit(bytes).map_err(io::Error::other)
    }

    fn collect_failures(
        &mut self,
        first: u32,
        failures: &mut Vec<(usize, io::Error)>,
    ) -> io::Result<()> {
        let last = self.sequence.wrapping_sub(first);
        loop {
            for message in messages(self.receive()?) {
                let message = message?;
                let at = message.sequence_number().wrapping_sub(first);
                if at > last {
                    continue;
                }
                failures.extend(decode_ack(&message).err().map(|error| (at as usize, error)));
                if at == last {
                    return Ok(());
                }
            }
        }
    }

    fn receive(&mut self) -> io::Result<&[u8]> {
        let length = self.socket.recv(&mut self.received, 0)?;
        Ok(&self.received[..length])
    }
}

/// An acknowledgement or an error, with the kernel's own explanation if it gave one.
fn decode_ack(message: &Message<'_>) -> io::Result<()> {
    let reply = ErrorBuffer::new(message.payload(), message.flags())
        .and_then(|reply| ErrorMessage::parse(&reply))
        .map_err(io::Error::other)?;
    let error = reply.to_io();
    match reply.extended_ack_message() {
        _ if reply.is_ack() => Ok(()),
        Some(text) => Err(io::Error::new(error.kind(), format!("{text}: {error}"))),
        None => Err(error),
    }
}

fn decode_dump_status(message: &Message<'_>) -> io::Result<()> {
    match DoneBuffer::new(message.payload()).map_err(io::Error::other)?.code() {
        None | Some(0..) => Ok(()),
        Some(code) => Err(io::Error::from_raw_os_error(-code)),
    }
}
