//! A lock on the network namespace that only a process with `CAP_NET_ADMIN` in it can take.
//!
//! It is a netlink socket in two multicast groups that need that capability. The kernel lists it in
//! `/proc/self/net/netlink` for every process of the namespace, and closes it with its process.

use std::{fs, io};

use netlink_sys::{Socket, SocketAddr};

/// `RTNLGRP_IPV4_MROUTE_R` and `RTNLGRP_IPV6_MROUTE_R`, and no other group.
const GROUP_MASK: u32 = 0x6000_0000;

pub struct NamespaceLock {
    _socket: Socket,
}

impl NamespaceLock {
    /// Returns `None` if another process holds the lock. `id` is a non-zero netlink port id.
    pub fn try_acquire(id: u32) -> io::Result<Option<Self>> {
        let socket = Socket::new(libc::NETLINK_ROUTE)?;
        socket.bind(&SocketAddr::new(id, GROUP_MASK))?;
        let is_only_holder = Self::list_holder_ids()?.into_iter().all(|holder| holder == id);
        Ok(is_only_holder.then_some(Self { _socket: socket }))
    }

    /// Returns more than one id only while a process is failing to acquire the lock.
    pub fn list_holder_ids() -> io::Result<Vec<u32>> {
        let parse_holder = |line: &str| {
            let [_, protocol, id, groups, ..] = Vec::from_iter(line.split_whitespace())[..] else {
                return None;
            };
            let is_lock = protocol.parse() == Ok(libc::NETLINK_ROUTE)
                && u32::from_str_radix(groups, 16) == Ok(GROUP_MASK);
            id.parse().ok().filter(|_| is_lock)
        };
        Ok(fs::read_to_string("/proc/self/net/netlink")?.lines().filter_map(parse_holder).collect())
    }
}
