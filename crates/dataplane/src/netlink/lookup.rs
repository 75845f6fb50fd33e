//! Asks the kernel where it would route a packet, as `ip route get` does.

use std::{io, net::IpAddr};

use model::net::LinkName;
use netlink_packet_core::parse_u32;
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    route::{RouteAttribute, RouteMessage},
};

use super::{
    decode::{ENTRY_HEADER, attributes},
    socket::Socket,
};

const RTA_VIA: u16 = 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RouteResult {
    Forwarded {
        link: LinkName,
        has_gateway: bool,
    },
    /// The node itself receives it.
    Local,
    Dropped,
}

pub struct RouteLookup(Socket);

impl RouteLookup {
    pub fn open() -> io::Result<Self> {
        Socket::open().map(Self)
    }

    /// `input` is the packet's source and the link that it enters by, or `None` for the node's own.
    pub fn find_route(
        &mut self,
        destination: IpAddr,
        input: Option<(IpAddr, LinkName)>,
    ) -> io::Result<RouteResult> {
        let (mut message, length) =
            (RouteMessage::default(), ipnet::IpNet::from(destination).prefix_len());
        message.header.address_family =
            if destination.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        message.header.destination_prefix_length = length;
        message.attributes.push(RouteAttribute::Destination(destination.into()));
        if let Some((source, link)) = input {
            message.header.source_prefix_length = length;
            let index = rustix::net::netdevice::name_to_index(self.0.get_fd(), link.as_str())?;
            message
                .attributes
                .extend([RouteAttribute::Source(source.into()), RouteAttribute::Iif(index)]);
        }
        let reply = self.0.query(RouteNetlinkMessage::GetRoute(message), |payload| {
            const TYPE_OFFSET: usize = 7;
            let find = |kind| attributes(payload, ENTRY_HEADER).find(|raw| raw.kind_bare() == kind);
            let index = find(libc::RTA_OIF).and_then(|raw| parse_u32(raw.value()).ok());
            (
                payload.get(TYPE_OFFSET).copied(),
                index,
                find(libc::RTA_GATEWAY).or_else(|| find(RTA_VIA)).is_some(),
            )
        })?;
        Ok(match reply {
            Ok((Some(libc::RTN_UNICAST), Some(index), has_gateway)) => {
                let name = rustix::net::netdevice::index_to_name(self.0.get_fd(), index)?;
                RouteResult::Forwarded {
                    link: name.parse().map_err(io::Error::other)?,
                    has_gateway,
                }
            }
            Ok((Some(libc::RTN_LOCAL), ..)) => RouteResult::Local,
            _ => RouteResult::Dropped,
        })
    }
}
