//! A machine outside the cloud, which reaches it only over what the leaf has learned.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::ops::Deref;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Host, Process, in_parallel, wait_until};

/// Every guest answers on this TCP and UDP port with its name.
pub const ECHO_PORT: u16 = 8080;

const ATTEMPT: Duration = Duration::from_secs(1);

pub struct Client {
    host: Host,
}

impl Client {
    pub(crate) fn new(leaf: &Host) -> Result<Self> {
        let host = Host::new("client")?;
        leaf.cable("client", &host, "eth0")?;
        leaf.ip("address add 198.19.0.1/24 dev client\naddress add 2001:db8:c::1/64 dev client")?;
        host.ip("link set lo up
            link set eth0 up
            address add 198.19.0.2/24 dev eth0
            address add 2001:db8:c::2/64 dev eth0
            route add default via 198.19.0.1
            route add default via 2001:db8:c::1")?;
        Ok(Self { host })
    }

    /// One ping, which fails unless it is answered.
    pub fn ping(&self, address: &str) -> Result<()> {
        self.run(&["ping", "-n", "-c1", "-W1", address])?;
        Ok(())
    }

    /// One TCP exchange; returns the name of the guest that answered.
    pub fn tcp(&self, address: &str, port: u16) -> Result<String> {
        let peer = SocketAddr::new(address.parse()?, port);
        let answer = self.enter(|| {
            let mut stream = TcpStream::connect_timeout(&peer, ATTEMPT)?;
            stream.set_read_timeout(Some(ATTEMPT))?;
            let mut name = String::new();
            stream.read_to_string(&mut name)?;
            Ok(name)
        });
        answer.with_context(|| format!("no TCP answer from {peer}"))
    }

    /// One UDP exchange; returns the name of the guest that answered.
    pub fn udp(&self, address: &str, port: u16) -> Result<String> {
        let peer = SocketAddr::new(address.parse()?, port);
        let answer = self.enter(|| {
            let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
            socket.set_read_timeout(Some(ATTEMPT))?;
            socket.connect(peer)?;
            socket.send(b"who")?;
            let mut name = [0; 64];
            let length = socket.recv(&mut name)?;
            Ok(String::from_utf8_lossy(&name[..length]).into_owned())
        });
        answer.with_context(|| format!("no UDP answer from {peer}"))
    }

    /// Waits until each address answers a ping.
    pub fn expect_pings(&self, addresses: &[&str]) -> Result<()> {
        in_parallel(addresses, |address| wait_until(|| self.ping(address)))?;
        Ok(())
    }

    /// Starts to ping these addresses, ten times a second.
    pub fn keep_pinging(&self, addresses: &[&str]) -> Result<Pings> {
        self.expect_pings(addresses)?;
        let start = |address| {
            let ping = Process::new(self, &format!("ping-{address}"), ["ping", "-nOi0.1", address]);
            ping.start().map(|()| (address.to_owned(), ping))
        };
        Ok(Pings(addresses.iter().copied().map(start).collect::<Result<_>>()?))
    }

    /// Waits until, at each address, the guest of that name answers over TCP and UDP.
    pub fn expect_guests(&self, guests: &[(&str, &str)]) -> Result<()> {
        in_parallel(guests, |(address, name)| self.expect_service(address, ECHO_PORT, name))?;
        Ok(())
    }

    /// The same for a port that is forwarded or balanced to the guest.
    pub fn expect_service(&self, address: &str, port: u16, guest: &str) -> Result<()> {
        wait_until(|| {
            for answered in [self.udp(address, port)?, self.tcp(address, port)?] {
                ensure!(answered == guest, "{answered} answered at {address}, not {guest}");
            }
            Ok(())
        })
    }
}

/// Any host can ask, a guest too.
impl From<Host> for Client {
    fn from(host: Host) -> Self {
        Self { host }
    }
}

impl Deref for Client {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

/// Pings that run until this is dropped.
pub struct Pings(Vec<(String, Process)>);

impl Pings {
    /// Waits until every request so far, and a later one, has been answered.
    pub fn ensure_none_lost(&self) -> Result<()> {
        for (address, ping) in &self.0 {
            let numbers = |kind: &str| -> Result<BTreeSet<u32>> {
                let log = ping.log()?;
                let lines = log.lines().filter(|line| line.contains(kind));
                let number =
                    |line: &str| line.split_once("icmp_seq=")?.1.split(' ').next()?.parse().ok();
                Ok(lines.filter_map(number).collect())
            };
            let next = numbers("")?.last().map_or(1, |last| last + 1);
            wait_until(|| {
                let answered = numbers(" bytes from ")?;
                let lost: Vec<_> = (1..=next).filter(|sent| !answered.contains(sent)).collect();
                ensure!(lost.is_empty(), "{address} did not answer pings {lost:?}");
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The guest's side of the exchanges. A socket per address, so that replies come from that address.
pub(crate) fn answer_with_name(guest: &Host, address: IpAddr) -> Result<()> {
    let local = SocketAddr::new(address, ECHO_PORT);
    let (tcp, udp) = guest.enter(|| Ok((TcpListener::bind(local)?, UdpSocket::bind(local)?)))?;
    let (tcp_name, udp_name) = (guest.name.clone(), guest.name.clone());
    // A reply that cannot be sent shows as a failure at the client.
    thread::spawn(move || {
        for mut stream in tcp.incoming().flatten() {
            let _ = stream.write_all(tcp_name.as_bytes());
        }
    });
    thread::spawn(move || {
        while let Ok((_, peer)) = udp.recv_from(&mut [0; 64]) {
            let _ = udp.send_to(udp_name.as_bytes(), peer);
        }
    });
    Ok(())
}
