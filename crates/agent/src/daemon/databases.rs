//! The two databases that we follow: the node's Open vSwitch, and OVN's.

use std::{
    cell::LazyCell,
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use config::{Config, Database, DriverKind};
use model::{
    chassis::Chassis, control_plane::ControlPlane, exposure::Exposures, name::Name,
    problem::Problem, settings::Settings,
};
use ovsdb::{Event, Monitor, Options, Remote, Status, TlsFiles, file::Log};
use planner::vswitch::{Vswitch, VswitchRows};
use sources::{Driver, Northbound, NorthboundEvpn, Southbound, StretchedL2};

use super::{
    resolver::Resolver,
    waker::{WakeEvent, Waker},
};
use crate::lock;

const PROBE: Duration = Duration::from_secs(20);

/// The local Open vSwitch database.
pub(super) trait VswitchSource {
    /// Returns `None` before the first snapshot.
    fn get_vswitch(&self) -> Option<Vswitch>;
    /// See [`VswitchRows::list_guest_ports`].
    fn list_guest_ports(&self) -> BTreeMap<Name, bool>;
    fn status(&self) -> Status;
}

impl VswitchSource for Monitor<VswitchRows> {
    fn get_vswitch(&self) -> Option<Vswitch> {
        self.lock().as_ref().map(Vswitch::new)
    }

    fn list_guest_ports(&self) -> BTreeMap<Name, bool> {
        self.lock().as_ref().map(VswitchRows::list_guest_ports).unwrap_or_default()
    }

    fn status(&self) -> Status {
        Monitor::status(self)
    }
}

/// Where exposures come from: a replica of OVN's database, and the driver that reads it.
pub(super) trait Source {
    /// Sets `chassis.migrating_ports` from `vswitch`, for the same rows that it evaluates.
    fn expose(
        &self,
        chassis: &mut Chassis,
        settings: &Settings,
        vswitch: &dyn VswitchSource,
    ) -> Option<Exposures>;
    /// Calls `query` with the rows, unless there are none yet.
    fn with_driver(&self, query: &mut dyn FnMut(&mut dyn Driver));
    fn is_known(&self) -> bool;
    fn status(&self) -> Status;
    fn set_remotes(&self, remotes: Vec<Remote>);
    fn network_is_back(&self, since: Instant);
}

impl<D: Driver + ovsdb::Replica> Source for Monitor<D> {
    fn expose(
        &self,
        chassis: &mut Chassis,
        settings: &Settings,
        vswitch: &dyn VswitchSource,
    ) -> Option<Exposures> {
        let mut rows = self.lock();
        let rows = rows.as_mut().filter(|rows| rows.is_populated())?;
        chassis.migrating_ports = find_migrating_ports(rows, vswitch);
        Some(rows.expose(chassis, settings))
    }

    fn with_driver(&self, query: &mut dyn FnMut(&mut dyn Driver)) {
        if let Some(rows) = self.lock().as_mut().filter(|rows| rows.is_populated()) {
            query(rows);
        }
    }

    fn is_known(&self) -> bool {
        self.lock().is_some()
    }

    fn status(&self) -> Status {
        Monitor::status(self)
    }

    fn set_remotes(&self, remotes: Vec<Remote>) {
        Monitor::set_remotes(self, remotes);
    }

    fn network_is_back(&self, since: Instant) {
        Monitor::network_is_back(self, since);
    }
}

fn find_migrating_ports(
    driver: &mut dyn Driver,
    vswitch: &dyn VswitchSource,
) -> BTreeMap<Name, bool> {
    let plugged = LazyCell::new(|| vswitch.list_guest_ports());
    let find = |name| plugged.get(&name).map(|is_installed| (name, *is_installed));
    driver.list_migrating_ports().into_iter().filter_map(find).collect()
}

fn monitor<D: Driver + ovsdb::Replica>(
    options: Options,
    notify: Notify,
) -> io::Result<Box<dyn Source>> {
    Ok(Box::new(Monitor::<D>::spawn(options, notify)?))
}

/// The rows of a file.
pub struct Backup {
    pub driver: Box<dyn Driver>,
    pub schema_error: Option<Problem>,
}

fn load<D: Driver + ovsdb::Replica>(bytes: &[u8]) -> Result<Option<Backup>, ovsdb::Error> {
    let log = Log::<D>::open(bytes)?;
    let schema_error = check_schema(&log.list_missing_columns());
    let rows = log.replay()?;
    Ok(rows.is_populated().then(|| Backup { driver: Box::new(rows), schema_error }))
}

fn fetch_rows<D: Driver + ovsdb::Replica>(options: Options) -> anyhow::Result<Backup> {
    let (rows, status) = fetch_snapshot::<D>(options)?;
    Ok(Backup { driver: Box::new(rows), schema_error: check_schema(&status.missing) })
}

fn check_schema(missing_columns: &[(&str, &str)]) -> Option<Problem> {
    missing_columns.contains(&("Logical_Router_Port", "status")).then(|| {
        let message = "this Northbound database lacks Logical_Router_Port.status, which came with OVN \
                       23.09, so no router gateway or address behind one is announced";
        Problem::new("schema_too_old", message).with_remedy("use driver = ovn_bgp_driver")
    })
}

type Notify = Box<dyn Fn(Event) + Send>;

/// The two ways in which the configured driver gets its rows.
struct Reader {
    fetch: fn(Options) -> anyhow::Result<Backup>,
    monitor: fn(Options, Notify) -> io::Result<Box<dyn Source>>,
    load: fn(&[u8]) -> Result<Option<Backup>, ovsdb::Error>,
}

impl Reader {
    fn new(config: &Config) -> Self {
        fn of<D: Driver + ovsdb::Replica>() -> Reader {
            Reader { fetch: fetch_rows::<D>, monitor: monitor::<D>, load: load::<D> }
        }
        match config.driver {
            DriverKind::Northbound if config.settings.method.uses_evpn() => of::<NorthboundEvpn>(),
            DriverKind::Northbound => of::<Northbound>(),
            DriverKind::Southbound | DriverKind::Evpn => of::<Southbound>(),
            DriverKind::StretchedL2 => of::<StretchedL2>(),
        }
    }
}

/// Reads the configured driver's database once.
pub fn fetch_backup(config: &Config, options: Options) -> anyhow::Result<Backup> {
    (Reader::new(config).fetch)(options)
}

/// Returns the first snapshot, or an error once each remote has failed.
pub fn fetch_snapshot<R: ovsdb::Replica>(options: Options) -> anyhow::Result<(R, Status)> {
    let remote_count = options.remotes.len() as u64;
    let monitor = Monitor::<R>::spawn(options, |_| ())?;
    loop {
        let status = monitor.status();
        let rows = monitor.lock().as_mut().map(std::mem::take);
        if let Some(rows) = rows {
            return Ok((rows, monitor.status()));
        }
        if status.counters.failures >= remote_count || status.errors.contains_key("database_empty")
        {
            anyhow::bail!("cannot read {}: {}", R::DATABASE, status.error.unwrap_or_default());
        }
        // A connection that fails posts no event.
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `None` if the database in the file is empty.
pub fn read_backup(config: &Config, bytes: &[u8]) -> Result<Option<Backup>, ovsdb::Error> {
    (Reader::new(config).load)(bytes)
}

pub struct Databases {
    vswitch: Box<dyn VswitchSource>,
    cloud: Box<dyn Source>,
    /// Open vSwitch's and then OVN's.
    remotes: [Vec<Remote>; 2],
    tls: TlsFiles,
    northbound: bool,
    /// Whether the config names OVN's servers. If not, Open vSwitch does.
    configured: bool,
    no_remote: Option<Problem>,
    /// Of all three databases, whether or not we follow them.
    configured_remotes: Vec<Remote>,
    resolver: Resolver,
    /// When the first update arrived that no reconcile has seen.
    updated: Arc<Mutex<Option<Instant>>>,
}

impl Databases {
    pub fn follow(config: &Config, waker: &Arc<Waker>) -> io::Result<Self> {
        let Database { remotes, tls } = config.cloud_database();
        let options = |remotes: &[Remote]| Options {
            remotes: remotes.to_vec(),
            tls: Some(tls.clone()),
            timeout: config.ovsdb_timeout,
            probe: PROBE,
        };
        let (for_vswitch, for_cloud) = (Arc::clone(waker), Arc::clone(waker));
        let vswitch_changed = move |_| for_vswitch.post(WakeEvent::Vswitch);
        let updated = Arc::new(Mutex::new(None));
        let first_update = Arc::clone(&updated);
        let cloud_changed = move |event| {
            for_cloud.post(if event == Event::Changed {
                lock(&first_update).get_or_insert_with(Instant::now);
                WakeEvent::OvnRows
            } else {
                WakeEvent::OvnConnection
            });
        };
        let cloud = (Reader::new(config).monitor)(options(remotes), Box::new(cloud_changed))?;
        let vswitch =
            Monitor::<VswitchRows>::spawn(options(&config.ovsdb_connection), vswitch_changed)?;
        Ok(Self { updated, ..Self::new(config, Box::new(vswitch), cloud, waker)? })
    }

    pub(super) fn new(
        config: &Config,
        vswitch: Box<dyn VswitchSource>,
        cloud: Box<dyn Source>,
        waker: &Arc<Waker>,
    ) -> io::Result<Self> {
        let Database { remotes, tls } = config.cloud_database();
        let configured_remotes =
            [&config.ovsdb_connection, &config.northbound.remotes, &config.southbound.remotes];
        let configured_remotes = Vec::from_iter(configured_remotes.into_iter().flatten().cloned());
        let for_resolver = Arc::clone(waker);
        let mut resolver = Resolver::start(move || for_resolver.post(WakeEvent::Resolver))?;
        resolver.set_remotes(configured_remotes.clone());
        Ok(Self {
            vswitch,
            cloud,
            remotes: [config.ovsdb_connection.clone(), remotes.clone()],
            tls: tls.clone(),
            northbound: config.driver == DriverKind::Northbound,
            configured: !remotes.is_empty(),
            no_remote: None,
            configured_remotes,
            resolver,
            updated: Arc::default(),
        })
    }

    /// `None` before the first snapshot.
    pub fn vswitch(&self) -> Option<Vswitch> {
        self.vswitch.get_vswitch()
    }

    /// `None` before the first snapshot, nor from a database that has been wiped.
    pub fn expose(&self, chassis: &mut Chassis, settings: &Settings) -> Option<Exposures> {
        self.cloud.expose(chassis, settings, &*self.vswitch)
    }

    /// Returns whether a migrating guest's interface has changed since `chassis` was exposed.
    pub fn has_migration_changed(&self, chassis: &Chassis) -> bool {
        let ports = self.query(|driver| find_migrating_ports(driver, &*self.vswitch));
        ports.is_some_and(|it| it != chassis.migrating_ports)
    }

    /// Returns the logical ports that have a guest's interface on this node.
    pub fn list_guest_ports(&self) -> Vec<String> {
        self.vswitch.list_guest_ports().keys().map(ToString::to_string).collect()
    }

    /// Returns `None` whenever [`Self::expose`] does.
    pub fn query<T>(&self, mut query: impl FnMut(&mut dyn Driver) -> T) -> Option<T> {
        let mut result = None;
        self.cloud.with_driver(&mut |driver| result = Some(query(driver)));
        result
    }

    pub fn take_update_time(&self) -> Option<Instant> {
        lock(&self.updated).take()
    }

    /// Open vSwitch's and then OVN's, each with its name.
    pub fn statuses(&self) -> [(&'static str, Status); 2] {
        let cloud = if self.northbound { "northbound" } else { "southbound" };
        [("vswitch", self.vswitch.status()), (cloud, self.cloud.status())]
    }

    /// The remotes of both, and the files for those that use TLS.
    pub fn servers(&self) -> (&[Vec<Remote>; 2], &TlsFiles) {
        (&self.remotes, &self.tls)
    }

    /// Whether each has sent its rows or has failed on every server, so that waiting is of no use.
    pub fn has_initial_results(&self) -> bool {
        let failures = self.statuses().map(|(_, it)| it.counters.failures);
        let [vswitch_failed, cloud_failed] =
            [0, 1].map(|at| failures[at] >= self.remotes[at].len().max(1) as u64);
        let nowhere_to_ask = self.no_remote.is_some() || vswitch_failed && !self.configured;
        (vswitch_failed || self.vswitch().is_some())
            && (cloud_failed || nowhere_to_ask || self.cloud.is_known())
            && self.resolver.has_answered()
    }

    /// Why a copy is not current, for each that is not.
    pub fn list_outages(&self) -> impl Iterator<Item = Problem> + use<> {
        let away = self.statuses().into_iter().filter(|(_, status)| status.remote.is_none());
        away.map(|(name, status)| {
            let why = status.error.as_deref().unwrap_or("no server has sent it yet");
            let message = format!("the copy of the {name} database is not current: {why}");
            Problem::new("database_disconnected", message)
        })
    }

    pub fn get_cloud_status(&self) -> Status {
        self.cloud.status()
    }

    /// Catches up before the fabric hears again of what has moved away meanwhile.
    pub fn network_is_back(&self, since: Instant) {
        self.cloud.network_is_back(since);
    }

    /// Writes the addresses and ports of every known OVSDB server into `control_plane`.
    pub fn update_control_plane(&self, control_plane: &mut ControlPlane) {
        let connected = [self.cloud.status(), self.vswitch.status()].map(|it| it.addresses);
        control_plane.database_addresses =
            connected.into_iter().flatten().chain(self.resolver.list_addresses()).collect();
        control_plane.database_ports = self.resolver.list_ports().collect();
    }

    /// Follows the servers that Open vSwitch names, unless the config names them.
    pub fn take_remotes_from(&mut self, vswitch: &Vswitch) {
        let named = [&vswitch.northbound, &vswitch.southbound].into_iter().flatten();
        let named = named.flat_map(|text| Remote::parse_list(text).unwrap_or_default());
        self.resolver.set_remotes(self.configured_remotes.iter().cloned().chain(named).collect());
        if self.configured {
            return;
        }
        let (option, key, text) = match self.northbound {
            true => ("ovn_nb_connection", "ovn-nb-remote", &vswitch.northbound),
            false => ("ovn_sb_connection", "ovn-remote", &vswitch.southbound),
        };
        let fault = match text.as_deref().map(Remote::parse_list) {
            Some(Ok(remotes)) => {
                self.remotes[1].clone_from(&remotes);
                self.cloud.set_remotes(remotes);
                None
            }
            Some(Err(error)) => Some(format!("is unusable: {error}")),
            None => Some("is not set either".to_owned()),
        };
        self.no_remote = fault.map(|fault| {
            let message =
                format!("[ovn] {option} is not set, and Open vSwitch's external_ids:{key} {fault}");
            Problem::new("no_database_remote", message)
        });
    }

    /// What an operator has to correct. The client reports lost connections itself.
    pub fn list_config_errors(&self) -> impl Iterator<Item = Problem> {
        self.no_remote.clone().into_iter().chain(check_schema(&self.cloud.status().missing))
    }
}
