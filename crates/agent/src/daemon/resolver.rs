//! Resolves the names of OVSDB servers on a thread of its own, so that DNS never delays a reconcile.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::Duration,
};

use ovsdb::Remote;

use super::process;
use crate::lock;

const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// By DNS name. A name that has never resolved has no addresses.
type Cache = Mutex<BTreeMap<String, Vec<IpAddr>>>;

pub struct Resolver {
    remotes: Vec<Remote>,
    requests: Sender<Vec<Remote>>,
    cache: Arc<Cache>,
}

impl Resolver {
    pub fn start(notify: impl Fn() + Send + 'static) -> io::Result<Self> {
        let ((requests, receiver), cache) = (mpsc::channel(), Arc::<Cache>::default());
        let shared = Arc::clone(&cache);
        process::spawn("resolver", move || serve_requests(&receiver, &shared, notify))?;
        Ok(Self { remotes: Vec::new(), requests, cache })
    }

    pub fn set_remotes(&mut self, remotes: Vec<Remote>) {
        if remotes != self.remotes {
            let named = remotes.iter().filter(|remote| remote.get_dns_name().is_some());
            self.requests.send(named.cloned().collect()).ok();
            self.remotes = remotes;
        }
    }

    /// Returns whether every name has been looked up at least once.
    pub fn has_answered(&self) -> bool {
        let cache = lock(&self.cache);
        self.remotes.iter().filter_map(Remote::get_dns_name).all(|name| cache.contains_key(name))
    }

    pub fn list_addresses(&self) -> Vec<IpAddr> {
        let (cache, mut addresses) = (lock(&self.cache), Vec::new());
        for (host, _) in self.remotes.iter().filter_map(Remote::get_host_and_port) {
            addresses.extend(host.parse::<IpAddr>());
            addresses.extend(cache.get(host).into_iter().flatten());
        }
        addresses
    }

    pub fn list_ports(&self) -> impl Iterator<Item = u16> {
        self.remotes.iter().filter_map(|remote| Some(remote.get_host_and_port()?.1))
    }
}

fn serve_requests(requests: &Receiver<Vec<Remote>>, cache: &Cache, notify: impl Fn()) {
    let mut remotes = Vec::new();
    loop {
        let timeout = if remotes.is_empty() { Duration::MAX } else { REFRESH_INTERVAL };
        match requests.recv_timeout(timeout) {
            Ok(requested) => remotes = requested,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        for (name, remote) in remotes.iter().filter_map(|it| Some((it.get_dns_name()?, it))) {
            let resolved = remote.resolve_addresses().unwrap_or_default();
            let mut addresses = Vec::from_iter(resolved.iter().map(SocketAddr::ip));
            addresses.sort_unstable();
            let mut cache = lock(cache);
            let planner = cache.entry(name.to_owned()).or_default();
            // A failed lookup keeps the last known addresses protected.
            if !addresses.is_empty() && addresses != *planner {
                *planner = addresses;
                notify();
            }
        }
    }
}
