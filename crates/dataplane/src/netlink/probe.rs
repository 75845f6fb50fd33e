//! Which kinds of link the kernel has.

use std::io;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{InfoKind, LinkAttribute, LinkInfo, LinkMessage},
};

use super::socket::{Request, Socket};

/// Asks for a link with a MAC address of one byte, so that none is made. Only a kernel that has the
/// kind, or can load its module, gets as far as objecting to that. It takes `CAP_NET_ADMIN`.
pub fn has_link_kind(kind: &str) -> io::Result<bool> {
    let mut message = LinkMessage::default();
    message.attributes = vec![
        LinkAttribute::Address(vec![0]),
        LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Other(kind.to_owned()))]),
    ];
    let request = Request {
        message: RouteNetlinkMessage::NewLink(message),
        flags: NLM_F_CREATE | NLM_F_EXCL,
    };
    match Socket::open()?.request(vec![request])?.pop() {
        Some((_, error)) if error.kind() == io::ErrorKind::Unsupported => Ok(false),
        Some((_, error)) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(true),
    }
}
