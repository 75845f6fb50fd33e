//! The node and its databases as we see them. Opening one changes nothing and takes no lock.

use std::{
    collections::BTreeSet,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use config::Config;
use dataplane::{Dataplane, Failure, LocalDatabase, Node};
use model::{
    exposure::{Exposures, ProviderAddress, SourceKind},
    inventory::FloatingIp,
    problem::Problem,
};
use ovsdb::Remote;
use planner::{
    Plan, Planner,
    desired::BlockReason,
    diff::DiffOutcome,
    dry_run::DryRun,
    local_ovn::LocalOvn,
    object::{Change, Object},
    precedence::PrecedencePolicy,
    vswitch::Vswitch,
};
use sources::Driver;
use speaker::SpeakerClient;

use super::{
    databases::Databases,
    waker::{WakeEvent, Waker},
};

/// The kernel slows down as its lists grow, so a large batch is made in pieces of this size.
const CHANGES_PER_PROGRESS: usize = 1024;
/// A connection that fails posts no event, so a command has to poll.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const FLOW_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Host {
    pub node: Box<dyn Dataplane>,
    pub databases: Databases,
    pub planner: Planner,
    pub precedence: PrecedencePolicy,
}

/// The results of applying a plan.
pub struct Results {
    pub applied: Vec<Change>,
    pub failures: Vec<Failure>,
    pub outcome: DiffOutcome,
}

impl Host {
    pub(super) fn open(config: &Config, waker: &Arc<Waker>) -> anyhow::Result<Self> {
        let databases = Databases::follow(config, waker)?;
        let local = |remotes| get_local_database(config, remotes);
        let (method, vswitch) = (config.settings.method, local(&config.ovsdb_connection));
        let mut node = Node::open(
            method,
            vswitch,
            ovs_run_directories(config),
            config.sysctl_directory.clone(),
        )
        .context("cannot open netlink")?;
        if method.uses_local_ovn() {
            let waker = Arc::clone(waker);
            node.follow_local_ovn(local(&config.local_northbound), move || {
                waker.post(WakeEvent::Vswitch)
            })?;
        }
        Ok(Self {
            node: Box::new(node),
            databases,
            planner: Planner::new(config.settings.clone(), config.clear_vrf_routes_on_startup),
            precedence: PrecedencePolicy::default(),
        })
    }

    /// Reads the node and the databases once. A part that does not answer within `timeout` stays
    /// unknown.
    pub fn load_snapshot(config: &Config, timeout: Duration) -> anyhow::Result<Self> {
        let (waker, deadline) = (Arc::new(Waker::new()?), Instant::now() + timeout);
        let mut host = Self::open(config, &waker)?;
        loop {
            waker.take();
            let done = host.databases.has_initial_results();
            // Open vSwitch's rows may name OVN's servers, which are then yet to be asked.
            if !host.read_vswitch() && done || Instant::now() > deadline {
                break;
            }
            ipc::wake::wait_for_readable([waker.as_fd()], POLL_INTERVAL)?;
        }
        host.node.await_local_ovn();
        host.node.observe().context("cannot read the kernel")?;
        host.update_ownership();
        host.await_flows()?;
        host.planner.control_plane.bgp =
            speaker::create_client().read_bgp_addresses().ok().flatten();
        host.identify_chassis();
        host.planner.exposures = host.expose();
        Ok(host)
    }

    fn await_flows(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + FLOW_TIMEOUT;
        while self.unread_bridges().count() > self.node.list_flow_errors().len()
            && Instant::now() < deadline
        {
            ipc::wake::wait_for_readable(self.node.list_event_fds().1, POLL_INTERVAL)?;
            self.node.read_flow_events();
            self.node.refresh_flows();
        }
        Ok(())
    }

    /// The provider bridges whose flows are unknown.
    pub fn unread_bridges(&self) -> impl Iterator<Item = model::net::LinkName> {
        let exists = |name| self.planner.vswitch().bridges.contains_key(&name);
        let bridges = self.planner.ownership.bridges().into_iter();
        bridges.filter(move |&name| exists(name) && !self.node.observed().has_flow_dump(name))
    }

    /// Reads Open vSwitch's rows again, and returns whether anything that we use has changed.
    pub(super) fn read_vswitch(&mut self) -> bool {
        let new = self.databases.vswitch().filter(|new| self.planner.vswitch.as_ref() != Some(new));
        let Some(vswitch) = new else { return false };
        self.databases.take_remotes_from(&vswitch);
        self.node.observe_ports(&vswitch);
        self.planner.vswitch = Some(vswitch);
        true
    }

    pub fn update_ownership(&mut self) {
        self.planner.update_ownership(self.node.observed());
        self.follow_bridges();
    }

    pub(super) fn follow_bridges(&mut self) {
        if let Planner { vswitch: Some(vswitch), ownership, .. } = &self.planner {
            self.node.follow_bridges(&ownership.bridges(), vswitch);
        }
    }

    pub(super) fn identify_chassis(&mut self) {
        self.databases.update_control_plane(&mut self.planner.control_plane);
        self.planner.update_chassis(&rustix::system::uname().nodename().to_string_lossy());
    }

    pub(super) fn expose(&mut self) -> Option<Arc<Exposures>> {
        let expose = |chassis: &mut _, settings: &_| self.databases.expose(chassis, settings);
        self.planner.compute_exposures(self.node.observed(), expose)
    }

    /// Simulates the reconciles of an agent that starts now.
    pub fn dry_run(&self, client: &mut dyn SpeakerClient) -> DryRun {
        let plan = client.plan_config(&self.planner.build_routing_config(None));
        DryRun::new(
            self.planner.clone(),
            self.node.observed().clone(),
            plan.is_ok_and(|it| it.is_underlay_accepted),
        )
    }

    /// Returns the floating IPs that are exposed here, by address.
    pub fn list_floating_ips(&self) -> Vec<FloatingIp> {
        let is_floating = |it: &&ProviderAddress| {
            matches!(it.source.kind, SourceKind::DistributedFip | SourceKind::CentralizedFip)
        };
        let addresses = BTreeSet::from_iter(
            self.planner
                .exposures
                .iter()
                .flat_map(|it| &it.addresses)
                .filter(is_floating)
                .map(|it| it.address),
        );
        let list = |driver: &mut dyn Driver| {
            driver.list_floating_ips(&|address| addresses.contains(&address))
        };
        let mut floating_ips = if addresses.is_empty() {
            Vec::new()
        } else {
            self.databases.query(list).unwrap_or_default()
        };
        // A port may keep the address of a floating IP that has moved on.
        floating_ips.sort_by_key(|it| (it.address, it.is_port_down));
        floating_ips.dedup_by_key(|it| it.address);
        floating_ips
    }

    /// Gives each announcement its precedence, and returns the changes that failed.
    pub fn rewrite_precedences(&mut self, progress: impl Fn()) -> io::Result<Vec<Failure>> {
        let context = self.planner.get_context(self.node.observed());
        let changes = self.precedence.list_rewrites(self.planner.exposures.as_deref(), context);
        let mut failures = Vec::new();
        for changes in changes.chunks(CHANGES_PER_PROGRESS) {
            progress();
            failures.extend(self.node.apply_changes(changes, &mut Vec::new())?);
        }
        Ok(failures)
    }

    pub fn apply_plan(&mut self, plan: &Plan, progress: impl Fn()) -> io::Result<Results> {
        let (mut applied, mut failures) = (Vec::new(), Vec::new());
        let mut diff = plan.diff(&self.planner.ownership, self.node.observed());
        while let Some(mut batch) = diff.next_batch(self.node.observed()) {
            let exposures = &self.planner.exposures;
            let context = self.planner.get_context(self.node.observed());
            self.precedence.apply_to_batch(&mut batch, exposures.as_deref(), context);
            let is_transaction = batch.iter().all(|it| matches!(it.object(), Object::Row(_)));
            let piece = if is_transaction { batch.len() } else { CHANGES_PER_PROGRESS };
            for changes in batch.chunks(piece) {
                progress();
                failures.extend(self.node.apply_changes(changes, &mut applied)?);
            }
        }
        Ok(Results { applied, failures, outcome: diff.finish() })
    }

    /// What an operator has to correct, whatever the cloud holds.
    pub fn list_config_errors(&self) -> impl Iterator<Item = Problem> {
        let vswitch = self.planner.vswitch.iter().flat_map(Vswitch::list_config_errors);
        let errors =
            vswitch.chain(self.planner.list_config_errors()).chain(self.list_read_errors());
        errors.chain(self.databases.list_config_errors())
    }

    /// The parts of the node that cannot be read.
    pub fn list_read_errors(&self) -> impl Iterator<Item = Problem> {
        let flows = self.node.list_flow_errors().into_iter();
        let flows = flows.map(|(bridge, why)| {
            Problem::new("flows_unreadable", format!("the flows of {bridge} cannot be read: {why}"))
        });
        let is_unreadable = self.planner.exposures.is_some() && self.is_local_ovn_unreadable();
        flows.chain(is_unreadable.then(|| BlockReason::LocalOvnUnknown.to_problem()))
    }

    pub fn is_local_ovn_unreadable(&self) -> bool {
        self.planner.settings.method.uses_local_ovn()
            && self.node.observed().local_ovn() == LocalOvn::Unknown
    }
}

pub fn get_local_database(config: &Config, remotes: &[Remote]) -> LocalDatabase {
    LocalDatabase { remotes: remotes.to_vec(), tls: config.cloud_database().tls.clone() }
}

/// Where `ovs-ofctl` is told to look, then beside the database's socket, then the usual places.
pub fn ovs_run_directories(config: &Config) -> Vec<PathBuf> {
    let sockets = config.ovsdb_connection.iter().filter_map(Remote::unix_path);
    let usual = ["/run/openvswitch", "/usr/local/var/run/openvswitch"].map(Path::new);
    let guesses = sockets.filter_map(Path::parent).chain(usual).map(PathBuf::from);
    std::env::var_os("OVS_RUNDIR").map(PathBuf::from).into_iter().chain(guesses).collect()
}
