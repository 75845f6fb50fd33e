//! Links, addresses, routes, rules and neighbours, through rtnetlink.

mod carriers;
mod decode;
mod encode;
mod links;
pub mod lock;
pub mod lookup;
pub mod probe;
mod socket;
mod watch;

use std::{io, os::fd::BorrowedFd, time::Instant};

use model::net::Address;
use planner::{
    naming::{IPV6_HELPER_PREFIX, ProviderVeth},
    object::{Change, Object},
    observed::Observed,
    ownership::Ownership,
};

use self::{
    carriers::Carriers,
    decode::{ADDRESS_HEADER, ENTRY_HEADER, LINK_HEADER, NETCONF_HEADER, RawLink},
    links::LinkIndexes,
    socket::Socket,
    watch::{LinkTracker, Notifications},
};
use crate::Drift;

const RTM_GETNETCONF: u16 = 82;
/// A dump starts over when somebody changes its table meanwhile.
const DUMP_ATTEMPTS: usize = 5;

pub struct Kernel {
    socket: Socket,
    notifications: Notifications,
    links: LinkIndexes,
    pub carriers: Carriers,
}

impl Kernel {
    /// Subscribes before anything is dumped, so that no change can fall between the two.
    /// With `own_routes`, it also notices the routes that the kernel derives from addresses.
    pub fn open(own_routes: bool) -> io::Result<Self> {
        let socket = Socket::open()?;
        let notifications = Notifications::subscribe(socket.port(), own_routes)?;
        Ok(Self {
            socket,
            notifications,
            links: LinkIndexes::default(),
            carriers: Carriers::default(),
        })
    }

    /// Readable when [`Self::drift`] has something to read.
    pub fn notifications(&self) -> BorrowedFd<'_> {
        self.notifications.get_fd()
    }

    pub fn drift(&mut self, observed: &Observed, ownership: &Ownership) -> io::Result<Vec<Drift>> {
        let tracker = LinkTracker { links: &mut self.links, carriers: &mut self.carriers };
        self.notifications.read_drift(tracker, observed, ownership)
    }

    pub fn dump(&mut self) -> io::Result<Observed> {
        for _ in 1..DUMP_ATTEMPTS {
            match self.try_dump() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
        self.try_dump()
    }

    fn try_dump(&mut self) -> io::Result<Observed> {
        let mut observed = self.dump_links()?;
        let (socket, links) = (&mut self.socket, &self.links);
        socket.dump(RTM_GETNETCONF, &[0; NETCONF_HEADER], |message| {
            let sysctls = decode::netconf(message.payload(), links);
            observed.extend(sysctls.filter_map(|(sysctl, on)| on.then_some(sysctl)));
            Ok(())
        })?;
        socket.dump(libc::RTM_GETADDR, &[0; ADDRESS_HEADER], |message| {
            let address = decode::address(message.payload(), links)?;
            let is_connected = |it: &Address| {
                IPV6_HELPER_PREFIX.contains(&it.cidr) && decode::has_prefix_route(message.payload())
            };
            observed.connected_helpers.extend(address.filter(is_connected));
            observed.extend(address);
            Ok(())
        })?;
        socket.dump(libc::RTM_GETROUTE, &[0; ENTRY_HEADER], |message| {
            let (table, route) = decode::route(message.payload(), links)?;
            // One of these outlives a VRF that somebody deletes, and must not keep it from returning.
            observed
                .tables_in_use
                .extend((!route.is_some_and(|it| it.is_last_resort())).then_some(table));
            observed.extend(route);
            observed.gateways.extend(decode::decode_gateways(message.payload(), links)?.next_hops);
            Ok(())
        })?;
        let mut position = 0;
        socket.dump(libc::RTM_GETRULE, &[0; ENTRY_HEADER], |message| {
            let ((priority, table), rule) = decode::rule(message.payload(), position)?;
            observed
                .earlier_rules
                .extend(decode::is_earlier_rule(priority).then_some((priority, table)));
            observed.tables_in_use.insert(table);
            observed.extend(rule);
            position += 1;
            Ok(())
        })?;
        observed.extend(self.dump_neighbours(libc::AF_UNSPEC, 0)?);
        if observed.links().any(|link| ProviderVeth::is_inside(link.name)) {
            observed.extend(self.dump_neighbours(libc::AF_BRIDGE, 0)?);
        }
        observed.extend(self.dump_proxies()?);
        Ok(observed)
    }

    fn dump_links(&mut self) -> io::Result<Observed> {
        let mut found = Vec::new();
        self.socket.dump(libc::RTM_GETLINK, &[0; LINK_HEADER], |message| {
            found.extend(RawLink::decode(message.payload())?);
            Ok(())
        })?;
        self.links = LinkIndexes::default();
        let now = Instant::now();
        for link in &found {
            self.carriers.record_state(link.index, link.carrier, now);
            if let Some(name) = link.name {
                self.links.insert(link.index, name);
            }
        }
        self.carriers.retain(|index| self.links.known_name(index).is_some());
        found.iter().map(|link| link.resolve(&self.links).map(Object::from)).collect()
    }

    pub fn dump_proxies(&mut self) -> io::Result<Vec<Object>> {
        self.dump_neighbours(libc::AF_UNSPEC, libc::NTF_PROXY)
    }

    fn dump_neighbours(&mut self, family: i32, flags: u8) -> io::Result<Vec<Object>> {
        const FLAGS_AT: usize = 10;
        let (mut header, mut entries) = ([0; ENTRY_HEADER], Vec::new());
        (header[0], header[FLAGS_AT]) = (family as u8, flags);
        self.socket.dump(libc::RTM_GETNEIGH, &header, |message| {
            if let Some((entry, true)) = decode::neighbour(message.payload(), &self.links)? {
                entries.push(entry);
            }
            Ok(())
        })?;
        Ok(entries)
    }

    /// Makes the changes in order, and returns how each went.
    pub fn apply(
        &mut self,
        changes: &[Change],
        observed: &Observed,
    ) -> io::Result<Vec<io::Result<()>>> {
        let (mut requests, mut origins) = (Vec::new(), Vec::new());
        let mut results = Vec::with_capacity(changes.len());
        for (at, change) in changes.iter().enumerate() {
            self.notifications.after_relinking |= matches!(change.object(), Object::Link(_));
            results.push(encode::requests(change, &self.links, observed).map(|encoded| {
                requests.extend(encoded);
                origins.resize(requests.len(), at);
            }));
        }
        for (request, error) in self.socket.request(requests)? {
            let at = origins[request];
            if results[at].is_ok() && !is_already_gone(&changes[at], &error) {
                results[at] = Err(error);
            }
        }
        // One fails only if its tunnel could not be made, which is reported.
        let refreshes =
            changes.iter().filter_map(|change| encode::build_tunnel_refresh(change, observed));
        self.socket.request(Vec::from_iter(refreshes))?;
        Ok(results)
    }
}

fn is_already_gone(change: &Change, error: &io::Error) -> bool {
    let gone = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AddrNotAvailable)
        || matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV));
    gone && matches!(change, Change::Remove(_))
}
