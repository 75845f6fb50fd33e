//! The flows on the provider bridges.

pub mod counter;
mod monitor;
mod ofctl;
mod openflow;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
};

use model::net::LinkName;
use planner::{
    object::{Change, Flow, Object},
    observed::Observed,
    vswitch::{OpenFlow, Vswitch},
};

use self::{monitor::FlowMonitor, ofctl::Ofctl};

pub struct Bridges {
    /// Where ovs-vswitchd may keep its sockets, the likeliest first.
    run_directories: Vec<PathBuf>,
    bridges: BTreeMap<LinkName, Bridge>,
}

#[derive(Clone, Copy, Debug)]
pub enum FlowEvent {
    /// Another program changed them.
    Altered,
    /// The switch came or went.
    KnownOrLost,
}

#[derive(Default)]
struct Bridge {
    protocols: Vec<OpenFlow>,
    connection: Option<(PathBuf, FlowMonitor)>,
    /// As last dumped, with our changes since. Unknown while the switch is unreachable.
    flows: Option<Vec<Flow>>,
    /// Whether the flows may have changed since.
    stale: bool,
    connection_error: Option<String>,
}

impl Bridges {
    pub(crate) fn new(run_directories: Vec<PathBuf>) -> Self {
        Self { run_directories, bridges: BTreeMap::new() }
    }

    /// Follows exactly those of `names` that Open vSwitch has.
    pub fn follow(&mut self, names: &BTreeSet<LinkName>, vswitch: &Vswitch) {
        let protocols = |name: &LinkName| vswitch.protocols(*name).filter(|_| names.contains(name));
        self.bridges.retain(|name, bridge| protocols(name) == Some(&bridge.protocols));
        for (name, protocols) in names.iter().filter_map(|name| Some((*name, protocols(name)?))) {
            let new = || Bridge { protocols: protocols.to_vec(), ..Bridge::default() };
            self.bridges.entry(name).or_insert_with(new);
        }
        self.reconnect();
    }

    /// Whether [`Self::reconnect`] has nothing to do.
    pub fn are_connected(&self) -> bool {
        self.bridges.values().all(|bridge| bridge.connection.is_some())
    }

    pub fn reconnect(&mut self) {
        for (name, bridge) in self.bridges.iter_mut().filter(|(_, it)| it.connection.is_none()) {
            let Some(socket) = openflow::find_socket(&self.run_directories, *name) else {
                continue;
            };
            match FlowMonitor::connect(&socket, &bridge.protocols) {
                Ok(monitor) => bridge.connection = Some((socket, monitor)),
                Err(error) => bridge.connection_error = Some(error.to_string()),
            }
        }
    }

    /// Readable when [`Self::listen`] has something to read.
    pub fn monitors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.bridges
            .values()
            .filter_map(|bridge| Some(bridge.connection.as_ref()?.1.connection.as_fd()))
    }

    /// Reads the monitors, and returns whether a bridge now needs a [refresh](Self::refresh).
    pub fn listen(&mut self) -> bool {
        for bridge in self.bridges.values_mut() {
            match bridge.connection.as_mut().map(|(_, monitor)| monitor.read()) {
                Some(Ok(has_events)) => bridge.stale |= has_events,
                Some(Err(_)) => bridge.disconnect("ovs-vswitchd closed the connection".to_owned()),
                None => {}
            }
        }
        self.bridges.values().any(|bridge| bridge.stale)
    }

    pub fn invalidate_flows(&mut self) {
        self.bridges.values_mut().for_each(|bridge| bridge.stale = true);
    }

    /// Dumps the flows that may have changed, and returns the bridges where they had.
    pub fn refresh(&mut self) -> Vec<(LinkName, FlowEvent)> {
        // One ovs-vswitchd serves every bridge, so after a timeout the others are not waited for.
        let mut timeout = None;
        let stale = self.bridges.iter_mut().filter(|(_, bridge)| bridge.stale);
        let changed = stale.filter_map(|(&name, bridge)| {
            let before = bridge.flows.take();
            timeout.iter().cloned().for_each(|error| bridge.disconnect(error));
            match bridge.ofctl(name).map(|ofctl| ofctl.dump()) {
                Some(Ok(mut flows)) => {
                    flows.sort();
                    (bridge.flows, bridge.connection_error) = (Some(flows), None);
                }
                Some(Err(error)) => {
                    timeout = (error.kind() == io::ErrorKind::TimedOut).then(|| error.to_string());
                    bridge.disconnect(error.to_string());
                }
                None => {}
            }
            bridge.stale = false;
            let both = before.is_some() && bridge.flows.is_some();
            let has_events = if both { FlowEvent::Altered } else { FlowEvent::KnownOrLost };
            (bridge.flows != before).then_some((name, has_events))
        });
        changed.collect()
    }

    pub(crate) fn observe(&self, observed: &mut Observed) {
        let known = self.bridges.iter().filter_map(|(name, it)| Some((*name, it.flows.clone()?)));
        observed.set_flows(known.collect());
    }

    /// Why a bridge's flows are unknown, for each where they are.
    pub fn list_connection_errors(&self) -> impl Iterator<Item = (LinkName, &str)> {
        self.bridges
            .iter()
            .filter_map(|(name, bridge)| Some((*name, bridge.connection_error.as_deref()?)))
    }

    /// Makes one bridge's flow changes together.
    pub(crate) fn apply(&mut self, name: LinkName, changes: &[Change]) -> io::Result<()> {
        let flows = changes.iter().filter_map(|change| match change.object() {
            Object::Flow(flow) => Some((flow, matches!(change, Change::Remove(_)))),
            _ => None,
        });
        let disconnected = || io::Error::new(io::ErrorKind::NotConnected, "ovs-vswitchd is away");
        let bridge = self.bridges.get_mut(&name).ok_or_else(disconnected)?;
        let ofctl = bridge.ofctl(name).ok_or_else(disconnected)?;
        let format_command = |(flow, is_removed): (&Flow, bool)| match is_removed {
            // OpenFlow 1.1 cannot express the guest filter's matches, and deletes in only one table.
            true if flow.cookie == Flow::FILTER_COOKIE && !ofctl.version.has_registers() => {
                format!("delete table={},cookie={}/-1", flow.table, flow.cookie)
            }
            true => flow.delete_command(),
            false => flow.add_command(),
        };
        let written = ofctl.write(&Vec::from_iter(flows.clone().map(format_command)));
        match (&written, &mut bridge.flows) {
            (Ok(()), Some(held)) => {
                let replaced: BTreeSet<_> =
                    flows.clone().map(|(flow, _)| flow.match_key()).collect();
                held.retain(|flow| !replaced.contains(&flow.match_key()));
                held.extend(flows.filter(|(_, removed)| !removed).map(|(flow, _)| flow.clone()));
                held.sort();
            }
            // A switch that died just now is not one that lacks our flows.
            _ => {
                self.invalidate_flows();
                self.refresh();
            }
        }
        written
    }
}

impl Bridge {
    /// Only for a switch that has answered, so that no process waits for one that is starting.
    fn ofctl(&self, bridge: LinkName) -> Option<Ofctl<'_>> {
        let (socket, _) = self.connection.as_ref().filter(|(_, monitor)| monitor.is_answered())?;
        let version = self.protocols.iter().copied().max_by_key(|it| (it.has_registers(), *it))?;
        Some(Ofctl { bridge, socket, version })
    }

    fn disconnect(&mut self, why: String) {
        (self.connection, self.connection_error, self.stale) = (None, Some(why), true);
    }
}
