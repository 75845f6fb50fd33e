//! The [`Dataplane`] of a Linux node with Open vSwitch.

use std::{
    collections::BTreeSet, fs::File, io, io::Write, os::fd::BorrowedFd, path::PathBuf,
    time::Instant,
};

use model::{method::Method, net::LinkName};
use planner::{
    local_ovn::LocalOvn,
    naming::ProviderVeth,
    object::{Change, Object, SysctlKey},
    observed::Observed,
    ownership::Ownership,
    vswitch::Vswitch,
};

use crate::{
    Dataplane, Drift, Failure,
    fdb::BridgeFdb,
    flows::{Bridges, FlowEvent},
    local_ovn::LocalNorthbound,
    netlink::Kernel,
    ports::{LocalDatabase, Ports},
    rt_tables::RtTables,
};

/// The kernel and the flows, with a copy of what they hold.
pub struct Node {
    kernel: Kernel,
    rt_tables: RtTables,
    sysctls: PathBuf,
    bridges: Bridges,
    ports: Ports,
    fdb: BridgeFdb,
    /// Only with the `ovn` method.
    local_ovn: Option<LocalNorthbound>,
    /// Whether its rows changed during a reconcile, which may have planned with the older ones.
    has_unprocessed_rows: bool,
    observed: Observed,
    is_observed: bool,
}

#[derive(PartialEq)]
enum Channel {
    Netlink,
    Files,
    Ports,
    BridgeFdb,
    Rows,
    Flows(LinkName),
}

impl Channel {
    fn of(change: &Change) -> Self {
        match change.object() {
            Object::Flow(flow) => Self::Flows(flow.bridge),
            Object::Port(_) => Self::Ports,
            Object::FdbEntry(entry) if !ProviderVeth::is_inside(entry.link) => Self::BridgeFdb,
            Object::Row(_) => Self::Rows,
            Object::Sysctl(it) if it.key == SysctlKey::NoProxyDelay => Self::Netlink,
            Object::TableName(_) | Object::Sysctl(_) => Self::Files,
            _ => Self::Netlink,
        }
    }
}

impl Node {
    /// `ovs_run_directories` are where ovs-vswitchd may keep its sockets, the likeliest first.
    /// Nothing is [observed](Dataplane::observe) yet.
    pub fn open(
        method: Method,
        vswitch: LocalDatabase,
        ovs_run_directories: Vec<PathBuf>,
        sysctls: PathBuf,
    ) -> io::Result<Self> {
        Ok(Self {
            kernel: Kernel::open(method.has_vrf_per_router())?,
            ports: Ports::new(vswitch),
            rt_tables: RtTables::default(),
            sysctls,
            fdb: BridgeFdb { run_directories: ovs_run_directories.clone() },
            local_ovn: None,
            has_unprocessed_rows: false,
            bridges: Bridges::new(ovs_run_directories),
            observed: Observed::default(),
            is_observed: false,
        })
    }

    /// Starts to follow the node's own OVN. After `notify`, [observe it](Dataplane::observe_local_ovn).
    pub fn follow_local_ovn(
        &mut self,
        database: LocalDatabase,
        notify: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        self.local_ovn = Some(LocalNorthbound::follow(database, notify)?);
        Ok(())
    }

    /// One that cannot be read counts as absent. Adding it again is harmless, or tells why not.
    fn observe_fdb(&mut self) {
        if self.local_ovn.is_some() {
            let bridges = self.observed.list_dumped_bridges().into_iter();
            self.observed
                .set_bridge_fdb(bridges.flat_map(|it| self.fdb.dump(it).unwrap_or_default()));
        }
    }

    /// Works on the bridges, and records the flows that they then show.
    fn with_bridges<T>(&mut self, work: impl FnOnce(&mut Bridges) -> T) -> T {
        let (known, result) = (self.observed.list_dumped_bridges(), work(&mut self.bridges));
        self.bridges.observe(&mut self.observed);
        // A switch that has restarted has lost these too.
        if self.observed.list_dumped_bridges() != known {
            self.observe_fdb();
        }
        result
    }

    /// Makes all of the changes or none, and observes the result.
    fn transact(&mut self, channel: Channel, changes: &[Change]) -> io::Result<()> {
        match (channel, &self.local_ovn) {
            (Channel::Flows(bridge), _) => {
                self.with_bridges(|bridges| bridges.apply(bridge, changes))
            }
            (_, Some(local_ovn)) => {
                self.has_unprocessed_rows = true;
                local_ovn.apply(changes, &mut self.observed)
            }
            (_, None) => Err(io::Error::other("the node's own OVN is not followed")),
        }
    }

    fn write(&self, object: &Object) -> io::Result<()> {
        match object {
            Object::TableName(line) => self.rt_tables.append(line),
            Object::Sysctl(switch) => {
                let path = self.sysctls.join(switch.path());
                let written =
                    File::options().write(true).open(&path).and_then(|mut it| it.write_all(b"1"));
                written.map_err(|error| {
                    let remedy = match error.kind() {
                        io::ErrorKind::ReadOnlyFilesystem => "; see sysctl_directory",
                        _ => "",
                    };
                    io::Error::new(error.kind(), format!("{}: {error}{remedy}", path.display()))
                })
            }
            _ => Err(io::Error::new(io::ErrorKind::Unsupported, "this is not kept in a file")),
        }
    }
}

impl Dataplane for Node {
    fn observed(&self) -> &Observed {
        &self.observed
    }

    fn is_observed(&self) -> bool {
        self.is_observed
    }

    fn observe(&mut self) -> io::Result<()> {
        let mut observed = self.kernel.dump()?;
        self.rt_tables.observe(&mut observed)?;
        self.bridges.observe(&mut observed);
        self.ports.observe(&mut observed);
        let bridges = Vec::from_iter(observed.ports().map(|it| it.bridge));
        crate::sysctl::observe(&mut observed, &bridges);
        (self.observed, self.is_observed) = (observed, true);
        self.has_unprocessed_rows |= self.observe_local_ovn();
        self.observe_fdb();
        Ok(())
    }

    fn apply_changes(
        &mut self,
        changes: &[Change],
        applied: &mut Vec<Change>,
    ) -> io::Result<Vec<Failure>> {
        let mut failures = Vec::new();
        for run in changes.chunk_by(|a, b| Channel::of(a) == Channel::of(b)) {
            let results = match Channel::of(&run[0]) {
                Channel::Netlink => self.kernel.apply(run, &self.observed)?,
                Channel::Files => run.iter().map(|change| self.write(change.object())).collect(),
                Channel::Ports => self.ports.change(run),
                Channel::BridgeFdb => run.iter().map(|change| self.fdb.apply(change)).collect(),
                channel @ (Channel::Flows(_) | Channel::Rows) => {
                    match self.transact(channel, run) {
                        Ok(()) => applied.extend_from_slice(run),
                        Err(cause) => failures.push(Failure { change: run[0].clone(), cause }),
                    }
                    continue;
                }
            };
            for (change, result) in run.iter().zip(results) {
                match result {
                    Ok(()) => {
                        self.observed.record(change);
                        applied.push(change.clone());
                    }
                    Err(cause) => failures.push(Failure { change: change.clone(), cause }),
                }
            }
        }
        if changes.iter().any(|change| Channel::of(change) == Channel::Ports) {
            self.ports.observe(&mut self.observed);
        }
        // A new link has an index to learn, and one that joins a VRF is flushed.
        if changes.iter().any(|change| matches!(change.object(), Object::Link(_))) {
            self.observe()?;
        }
        Ok(failures)
    }

    fn read_drift(&mut self, ownership: &Ownership) -> io::Result<Vec<Drift>> {
        self.kernel.drift(&self.observed, ownership)
    }

    fn list_lost_proxies(&mut self, expected: &[Object]) -> io::Result<Vec<Drift>> {
        let held: Observed = self.kernel.dump_proxies()?.into_iter().collect();
        let lost = expected.iter().filter(|entry| held.at(entry.key()).next().is_none());
        Ok(lost.cloned().map(Drift::Of).collect())
    }

    fn take_carrier_gap(&mut self) -> Option<Instant> {
        self.kernel.carriers.take_gap()
    }

    fn observe_ports(&mut self, vswitch: &Vswitch) {
        self.ports.show(vswitch.ports());
        self.ports.observe(&mut self.observed);
        let bridges = Vec::from_iter(vswitch.bridges.keys().copied());
        crate::sysctl::observe(&mut self.observed, &bridges);
    }

    fn observe_local_ovn(&mut self) -> bool {
        self.local_ovn.as_ref().is_some_and(|it| it.observe(&mut self.observed))
            | std::mem::take(&mut self.has_unprocessed_rows)
    }

    fn await_local_ovn(&mut self) {
        let known = |observed: &Observed| observed.local_ovn() != LocalOvn::Unknown;
        self.local_ovn.iter().for_each(|it| it.observe_until(&mut self.observed, known));
    }

    fn list_event_fds(&self) -> (BorrowedFd<'_>, Vec<BorrowedFd<'_>>) {
        (self.kernel.notifications(), self.bridges.monitors().collect())
    }

    fn follow_bridges(&mut self, bridges: &BTreeSet<LinkName>, vswitch: &Vswitch) {
        self.with_bridges(|it| it.follow(bridges, vswitch));
    }

    fn read_flow_events(&mut self) -> bool {
        self.with_bridges(Bridges::listen)
    }

    fn refresh_flows(&mut self) -> Vec<(LinkName, FlowEvent)> {
        self.with_bridges(Bridges::refresh)
    }

    fn invalidate_flows(&mut self) {
        self.with_bridges(Bridges::invalidate_flows);
    }

    fn are_bridges_connected(&self) -> bool {
        self.bridges.are_connected()
    }

    fn reconnect_bridges(&mut self) {
        self.with_bridges(Bridges::reconnect);
    }

    fn list_flow_errors(&self) -> Vec<(LinkName, &str)> {
        self.bridges.list_connection_errors().collect()
    }
}
