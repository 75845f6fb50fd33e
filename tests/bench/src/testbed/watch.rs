//! Stops the clock when a kernel says that addresses have come or gone.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lab::Host;
use netlink_packet_core::{NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::address::AddressAttribute;
use netlink_packet_route::route::{RouteAddress, RouteAttribute, RouteMessage, RouteProtocol};
use netlink_sys::{Socket, SocketAddr};
use nix::libc::{
    NETLINK_ROUTE, RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_IFADDR, RTMGRP_IPV6_ROUTE,
};

use crate::cloud::FIRST_VNI;

const SILENCE: Duration = Duration::from_secs(300);

/// The kind of object that announces an address, or shows that it was.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Address,
    /// In the compact layout's table or a VNI's, whose numbers are above any bridge's.
    Route,
    LearnedRoute,
}

impl Sign {
    fn groups(self) -> u32 {
        match self {
            Self::Address => (RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR) as u32,
            _ => (RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE) as u32,
        }
    }

    /// The address, and whether it has come.
    fn read(self, datagram: &[u8]) -> Result<Option<(IpAddr, bool)>> {
        let NetlinkPayload::InnerMessage(message) = NetlinkMessage::deserialize(datagram)?.payload
        else {
            return Ok(None);
        };
        let added = matches!(message, Message::NewAddress(_) | Message::NewRoute(_));
        let address = match message {
            Message::NewAddress(it) | Message::DelAddress(it) => {
                it.attributes.iter().find_map(|attribute| match attribute {
                    AddressAttribute::Address(address) => Some(*address),
                    _ => None,
                })
            }
            Message::NewRoute(it) | Message::DelRoute(it) if self.is(&it) => destination(&it),
            _ => None,
        };
        Ok(address.map(|address| (address, added)))
    }

    fn is(self, route: &RouteMessage) -> bool {
        let high = |it: &_| matches!(it, RouteAttribute::Table(table) if *table >= FIRST_VNI);
        match route.header.protocol {
            RouteProtocol::Bgp => self == Self::LearnedRoute,
            _ => self == Self::Route && route.attributes.iter().any(high),
        }
    }
}

fn destination(route: &RouteMessage) -> Option<IpAddr> {
    route.attributes.iter().find_map(|attribute| match *attribute {
        RouteAttribute::Destination(RouteAddress::Inet(address)) => Some(address.into()),
        RouteAttribute::Destination(RouteAddress::Inet6(address)) => Some(address.into()),
        _ => None,
    })
}

pub struct Watch {
    name: String,
    events: Receiver<Result<(IpAddr, bool, Instant)>>,
    /// Whether each address is there, and since when that is so.
    states: HashMap<IpAddr, (bool, Instant)>,
}

impl Watch {
    pub fn start(host: &Host, sign: Sign) -> Result<Self> {
        let socket = host.enter(|| Ok(Socket::new(NETLINK_ROUTE)?))?;
        rustix::net::sockopt::set_socket_recv_buffer_size_force(&socket, 256 << 20)?;
        socket.bind(&SocketAddr::new(0, sign.groups()))?;
        let (sender, events) = mpsc::channel();
        let mut datagram = [0; 8192];
        let mut next = move || loop {
            let length = socket.recv(&mut datagram, 0)?;
            let now = Instant::now();
            if let Some((address, added)) = sign.read(&datagram[..length])? {
                return Ok((address, added, now));
            }
        };
        thread::spawn(move || while sender.send(next()).is_ok() {});
        Ok(Self { name: host.name.clone(), events, states: HashMap::new() })
    }

    /// Waits until all the addresses are there, or all gone, and returns when that came about.
    pub fn until(&mut self, addresses: &[IpAddr], present: bool) -> Result<Instant> {
        self.follow(addresses, present, Duration::MAX)?;
        let times = addresses.iter().filter_map(|address| Some(self.states.get(address)?.1));
        times.max().context("none of these addresses was ever there")
    }

    /// Waits likewise, but for no longer than `limit`, and returns how many are still awaited.
    pub fn follow(
        &mut self,
        addresses: &[IpAddr],
        present: bool,
        limit: Duration,
    ) -> Result<usize> {
        let start = Instant::now();
        let is_done =
            |address: &&IpAddr| self.states.get(address).is_some_and(|it| it.0) == present;
        let mut pending: HashSet<_> = addresses.iter().filter(|it| !is_done(it)).collect();
        while let Some(&example) = pending.iter().next()
            && start.elapsed() < limit
        {
            // Sleeping between looks keeps this thread from competing with what it times.
            thread::sleep(Duration::from_millis(5));
            let first = self.events.recv_timeout(SILENCE).with_context(|| {
                format!("{} still awaits {} addresses, such as {example}", self.name, pending.len())
            })?;
            for event in [first].into_iter().chain(self.events.try_iter()) {
                let (address, added, time) = event?;
                let state = self.states.entry(address).or_insert((added, time));
                if state.0 != added {
                    *state = (added, time);
                }
                if added == present {
                    pending.remove(&address);
                }
            }
        }
        Ok(pending.len())
    }
}
