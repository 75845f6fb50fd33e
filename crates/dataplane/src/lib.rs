//! Observes and changes the node: its kernel, Open vSwitch and the local OVN. It decides nothing.

mod drain;
mod fdb;
mod flows;
mod local_ovn;
mod netlink;
mod node;
mod ports;
mod rt_tables;
mod sysctl;

use std::{collections::BTreeSet, io, os::fd::BorrowedFd, time::Instant};

use model::{net::LinkName, problem::Problem};
use planner::{
    object::{Change, Object},
    observed::Observed,
    ownership::Ownership,
    vswitch::Vswitch,
};

pub use self::{
    drain::set_drained,
    flows::{FlowEvent, counter::FlowCounter},
    netlink::{
        lock::NamespaceLock,
        lookup::{RouteLookup, RouteResult},
        probe::has_link_kind,
    },
    node::Node,
    ports::LocalDatabase,
    rt_tables::rt_tables_path,
    sysctl::read_sysctl,
};

/// Where the planner's objects live. It keeps a copy of them, and reports what others change.
pub trait Dataplane {
    fn observed(&self) -> &Observed;

    /// Until this holds, [`Self::observed`] is empty because nothing is known, and no plan may use it.
    fn is_observed(&self) -> bool;

    /// Reads the kernel again, and records the flows as the bridges last showed them.
    fn observe(&mut self) -> io::Result<()>;

    /// Makes the changes in order, and appends to `applied` those that succeed.
    ///
    /// After an error it is unknown which did, so [observe](Self::observe) again.
    fn apply_changes(
        &mut self,
        changes: &[Change],
        applied: &mut Vec<Change>,
    ) -> io::Result<Vec<Failure>>;

    /// What others have done to the kernel that concerns `ownership`.
    fn read_drift(&mut self, ownership: &Ownership) -> io::Result<Vec<Drift>>;

    /// Which of these proxy entries are gone. The kernel sends no notification for those.
    fn list_lost_proxies(&mut self, expected: &[Object]) -> io::Result<Vec<Drift>>;

    /// If a link has got its carrier back since the last call, when it had lost it.
    fn take_carrier_gap(&mut self) -> Option<Instant>;

    /// Records the ports, as Open vSwitch's database shows them.
    fn observe_ports(&mut self, vswitch: &Vswitch);

    /// Returns whether the local OVN's rows may have changed since a reconcile last began.
    fn observe_local_ovn(&mut self) -> bool;

    /// Waits a few seconds for the local OVN's rows, for a command that reads only once.
    fn await_local_ovn(&mut self);

    /// Returns what becomes readable before [`Self::read_drift`], and then before [`Self::read_flow_events`].
    fn list_event_fds(&self) -> (BorrowedFd<'_>, Vec<BorrowedFd<'_>>);

    /// Monitors the flows of `bridges`, and of no others.
    fn follow_bridges(&mut self, bridges: &BTreeSet<LinkName>, vswitch: &Vswitch);

    /// Returns whether [`Self::refresh_flows`] has anything to dump.
    fn read_flow_events(&mut self) -> bool;

    /// Dumps the flows that may have changed, and returns the bridges where they had.
    fn refresh_flows(&mut self) -> Vec<(LinkName, FlowEvent)>;

    /// Makes the next refresh dump every bridge.
    fn invalidate_flows(&mut self);

    fn are_bridges_connected(&self) -> bool;

    fn reconnect_bridges(&mut self);

    /// Returns the cause for each bridge whose flows cannot be read.
    fn list_flow_errors(&self) -> Vec<(LinkName, &str)>;
}

/// A sign that the node is no longer as observed.
#[derive(Debug)]
pub enum Drift {
    Of(Object),
    /// A change that is no damage has effects that only a dump can show.
    SideEffect,
    /// Notifications were lost.
    Unknown,
}

/// A change that was not made.
#[derive(Debug, thiserror::Error)]
#[error("cannot {change}: {cause}")]
pub struct Failure {
    pub change: Change,
    pub cause: io::Error,
}

impl Failure {
    pub fn to_problem(&self) -> Problem {
        Problem::new("change_failed", self)
    }
}
