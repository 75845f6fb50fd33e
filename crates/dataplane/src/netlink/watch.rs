//! Notices what others do to the kernel's tables.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Instant,
};

use planner::{object::Object, observed::Observed, ownership::Ownership};
use socket2::{SockFilter, SockRef};

use super::{
    carriers::Carriers,
    decode::{self, Gateways, RawLink},
    links::LinkIndexes,
    socket::{DATAGRAM, Message, messages},
};
use crate::Drift;

const RTM_NEWNETCONF: u16 = 80;
const GROUPS: [u32; 10] = [
    libc::RTNLGRP_LINK,
    libc::RTNLGRP_NEIGH,
    libc::RTNLGRP_IPV4_IFADDR,
    libc::RTNLGRP_IPV6_IFADDR,
    libc::RTNLGRP_IPV4_ROUTE,
    libc::RTNLGRP_IPV6_ROUTE,
    libc::RTNLGRP_IPV4_RULE,
    libc::RTNLGRP_IPV6_RULE,
    libc::RTNLGRP_IPV4_NETCONF,
    libc::RTNLGRP_IPV6_NETCONF,
];
/// The receive buffer, in bytes. An overflow costs only a dump.
const BUFFER: usize = 16 << 20;
/// After this many, the loop gets a turn, so that a flood cannot hold up the cloud's changes.
const READS_PER_TURN: usize = 4096;

pub struct Notifications {
    socket: netlink_sys::Socket,
    /// Whether we have changed a link since they were last read to the end.
    pub after_relinking: bool,
}

enum Notification {
    Unexpected(Object),
    AsObserved(Object),
    /// The main table's next hops, or the rules before the agent's, have changed.
    RoutingChanged,
    Nothing,
}

impl Notification {
    fn from_changed_objects(
        changed: impl IntoIterator<Item = Object>,
        ownership: &Ownership,
    ) -> Self {
        let concern = changed.into_iter().find(|object| ownership.is_concerned_with(object));
        concern.map_or(Self::Nothing, Self::Unexpected)
    }
}

impl Notifications {
    pub fn subscribe(our_port: u32, own_routes: bool) -> io::Result<Self> {
        let socket = netlink_sys::Socket::new(libc::NETLINK_ROUTE)?;
        socket.bind_auto()?;
        socket.set_nonblocking(true)?;
        SockRef::from(&socket).attach_filter(&filter(our_port, own_routes))?;
        // Going past `rmem_max` takes a capability that a user namespace does not have.
        rustix::net::sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER).ok();
        GROUPS.into_iter().try_for_each(|group| socket.add_membership(group))?;
        Ok(Self { socket, after_relinking: false })
    }

    /// Readable when [`Self::read_drift`] has something to look at.
    pub fn get_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Reads the pending notifications, and returns those that concern us and contradict `observed`.
    ///
    /// They are never applied to it. The kernel flushes some things silently, so only a dump can
    /// tell what else went.
    ///
    /// Changing a link is the one write of ours that is followed up. The kernel was read again in
    /// the middle of that reconcile, so `observed` may hold damage that the reconcile did not see.
    pub fn read_drift(
        &mut self,
        mut tracker: LinkTracker<'_>,
        observed: &Observed,
        ownership: &Ownership,
    ) -> io::Result<Vec<Drift>> {
        let (mut drift, mut datagram) = (Vec::new(), [0; DATAGRAM]);
        let relinked = self.after_relinking;
        drift.extend(relinked.then_some(Drift::SideEffect));
        for _ in 0..READS_PER_TURN {
            let length = match self.socket.recv(&mut datagram, 0) {
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.after_relinking = false;
                    break;
                }
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                    drift.push(Drift::Unknown);
                    continue;
                }
                Err(error) => return Err(error),
            };
            for message in messages(&datagram[..length]) {
                match message
                    .and_then(|message| tracker.classify_message(&message, observed, ownership))
                {
                    Ok(Notification::Unexpected(object))
                        if ownership.is_expected_side_effect(&object, observed) =>
                    {
                        drift.push(Drift::SideEffect)
                    }
                    Ok(Notification::Unexpected(object)) => drift.push(Drift::Of(object)),
                    Ok(Notification::RoutingChanged) => drift.push(Drift::SideEffect),
                    // The kernel tells of each state that a new link goes through, and not who
                    // caused it, so only the last counts.
                    Ok(Notification::AsObserved(last)) if relinked => {
                        drift.retain(|it| !matches!(it, Drift::Of(it) if it.key() == last.key()));
                    }
                    Ok(_) => {}
                    Err(_) => drift.push(Drift::Unknown),
                }
            }
        }
        Ok(drift)
    }
}

/// A socket filter that drops, in the kernel, what follows from our own writes: their echo, the
/// kernel's routes for our addresses, and FRR's routes.
fn filter(our_port: u32, own_routes: bool) -> [SockFilter; 13] {
    const TYPE_AT: u32 = 4;
    const SENDER_AT: u32 = 12;
    const TABLE_AT: u32 = 20;
    const PROTOCOL_AT: u32 = 21;
    const RTPROT_ZEBRA: u32 = 11;
    const RTPROT_BGP: u32 = 186;
    let load = |size, at| SockFilter::new((libc::BPF_LD | size | libc::BPF_ABS) as u16, 0, 0, at);
    let if_equal = |value, skip, else_skip| {
        SockFilter::new((libc::BPF_JMP | libc::BPF_JEQ) as u16, skip, else_skip, value)
    };
    let keep = |bytes| SockFilter::new(libc::BPF_RET as u16, 0, 0, bytes);
    // A filter loads big-endian, and netlink writes in the host's order.
    [
        load(libc::BPF_W, SENDER_AT),
        if_equal(our_port.to_be(), 10, 0),
        load(libc::BPF_H, TYPE_AT),
        if_equal(libc::RTM_NEWROUTE.to_be().into(), 1, 0),
        if_equal(libc::RTM_DELROUTE.to_be().into(), 0, 6),
        load(libc::BPF_B, TABLE_AT),
        if_equal(libc::RT_TABLE_LOCAL.into(), 5, 0),
        load(libc::BPF_B, PROTOCOL_AT),
        if_equal(libc::RTPROT_KERNEL.into(), if own_routes { 2 } else { 3 }, 0),
        if_equal(RTPROT_ZEBRA, 2, 0),
        if_equal(RTPROT_BGP, 1, 0),
        keep(u32::MAX),
        keep(0),
    ]
}

/// What link notifications keep current.
pub struct LinkTracker<'a> {
    pub links: &'a mut LinkIndexes,
    pub carriers: &'a mut Carriers,
}

impl LinkTracker<'_> {
    fn classify_message(
        &mut self,
        message: &Message<'_>,
        observed: &Observed,
        ownership: &Ownership,
    ) -> io::Result<Notification> {
        let (payload, kind, links) = (message.payload(), message.message_type(), &*self.links);
        let report = match kind {
            libc::RTM_NEWLINK | libc::RTM_DELLINK => {
                return self.classify_link_message(message, observed, ownership);
            }
            libc::RTM_NEWADDR | libc::RTM_DELADDR => {
                decode::address(payload, links)?.map(|it| (it.into(), kind == libc::RTM_NEWADDR))
            }
            libc::RTM_NEWROUTE | libc::RTM_DELROUTE => {
                // A routing daemon's routes come and go too often to cost a dump each.
                let Gateways { next_hops, is_static } = decode::decode_gateways(payload, links)?;
                let is_change = |next_hop| match kind {
                    libc::RTM_NEWROUTE => !observed.gateways.contains(next_hop),
                    _ => is_static && observed.gateways.contains(next_hop),
                };
                if next_hops.iter().any(is_change) {
                    return Ok(Notification::RoutingChanged);
                }
                decode::route(payload, links)?.1.map(|it| (it.into(), kind == libc::RTM_NEWROUTE))
            }
            // A known rule is also drift, because the kernel now has it twice.
            libc::RTM_NEWRULE | libc::RTM_DELRULE => {
                let ((priority, _), rule) = decode::rule(payload, 0)?;
                return Ok(match decode::is_earlier_rule(priority) {
                    true => Notification::RoutingChanged,
                    false => Notification::from_changed_objects(rule, ownership),
                });
            }
            libc::RTM_NEWNEIGH | libc::RTM_DELNEIGH => decode::neighbour(payload, links)?
                .map(|(entry, lasts)| (entry, lasts && kind == libc::RTM_NEWNEIGH)),
            RTM_NEWNETCONF => {
                decode::netconf(payload, links).next().map(|(it, on)| (it.into(), on))
            }
            _ => None,
        };
        let Some((object, present)) = report else { return Ok(Notification::Nothing) };
        // The kernel does not say who changed an IPv6 address.
        let agrees = match present {
            _ if ownership.is_temporary(&object, observed) => true,
            true => observed.contains(&object),
            false if matches!(object, Object::Address(_)) => !observed.contains(&object),
            false => observed.at(object.key()).next().is_none(),
        };
        Ok(if agrees {
            Notification::AsObserved(object)
        } else {
            Notification::from_changed_objects([object], ownership)
        })
    }

    /// Guests' tap devices come and go all day, and must cost no dump.
    fn classify_link_message(
        &mut self,
        message: &Message<'_>,
        observed: &Observed,
        ownership: &Ownership,
    ) -> io::Result<Notification> {
        let Some(raw) = RawLink::decode(message.payload())? else {
            return Ok(Notification::Nothing);
        };
        let present = message.message_type() == libc::RTM_NEWLINK;
        let now = Object::from(raw.resolve(&*self.links)?);
        let before = self.links.known_name(raw.index).and_then(|name| observed.link(name));
        let before = before.map(|link| Object::from(*link));
        match present {
            true => self.carriers.record_state(raw.index, raw.carrier, Instant::now()),
            false => self.carriers.retain(|index| index != raw.index),
        }
        match raw.name.filter(|_| present) {
            Some(name) => self.links.insert(raw.index, name),
            None => self.links.remove(raw.index),
        }
        if before.as_ref() == present.then_some(&now) {
            return Ok(Notification::AsObserved(now));
        }
        Ok(Notification::from_changed_objects(before.into_iter().chain([now]), ownership))
    }
}
