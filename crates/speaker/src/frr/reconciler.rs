//! The thread that keeps FRR configured. It is apart from the loop, so that a hung vtysh delays no
//! address, and FRR gets its lines back even while OVN's database is unreachable.

use std::{
    collections::BTreeSet,
    fmt, io,
    os::fd::AsFd,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use ipc::{
    backoff::Backoff,
    wake::{EventFd, wait_for_readable},
};
use model::{
    advertisement::{AdvertisementChanges, Advertisements},
    evpn::Domain,
    problem::summarize_names,
};
use planner::routing::{EvpnRouting, RoutingConfig};

use super::client::{
    configurator::{Configurator, Error},
    peers, table,
    vtysh_watch::VtyshWatch,
    zebra,
};
use crate::{
    BgpSpeaker, SpeakerConfig, SpeakerStatus,
    frr::config::{ConfigDiff, ConfigError, MAX_STEPS},
};

/// How often we look for a bgpd that is starting. It costs a connect or a read, and no process.
const STARTUP_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long the first reconcile waits for the peers' addresses, which it must not capture.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(1);

pub struct FrrReconciler(Arc<Shared>);

struct Shared {
    spec: Mutex<Option<SpeakerConfig>>,
    /// The configuration that `status` is about.
    last_processed: Mutex<Option<RoutingConfig>>,
    status: Mutex<SpeakerStatus>,
    advertisements: Mutex<Advertisements>,
    spec_changed: EventFd,
}

/// A panic ends the process, so poison needs no handling.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FrrReconciler {
    /// It changes nothing before the first configuration is set. Its thread calls `notify` when the
    /// status changes, and `fail` if it cannot go on.
    pub fn start(
        notify: impl Fn() + Send + 'static,
        fail: fn(fmt::Arguments<'_>) -> !,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            spec: Mutex::default(),
            last_processed: Mutex::default(),
            status: Mutex::default(),
            advertisements: Mutex::default(),
            spec_changed: EventFd::new()?,
        });
        let mut worker = FrrWorker {
            shared: Arc::clone(&shared),
            notify: Box::new(notify),
            frr: Configurator::default(),
            evpn: EvpnRouting::default(),
            backoff: Backoff::default(),
            // Without it, the health check notices a reload.
            vtysh_watch: VtyshWatch::new().ok(),
            configured: None,
            repair_count: 0,
        };
        let (first_read_sender, first_read) = mpsc::channel();
        thread::Builder::new().name("frr".to_owned()).spawn(move || {
            let bgp_addresses = peers::read_bgp_addresses(&mut worker.frr.bgpd).ok().flatten();
            if bgp_addresses.is_some() {
                lock(&worker.shared.status).bgp_addresses = bgp_addresses;
                (worker.notify)();
            }
            first_read_sender.send(()).ok();
            let Err(error) = worker.run();
            fail(format_args!("cannot wait for FRR: {error}"))
        })?;
        first_read.recv_timeout(FIRST_READ_TIMEOUT).ok();
        Ok(Self(shared))
    }
}

impl BgpSpeaker for FrrReconciler {
    fn set_config(&self, spec: SpeakerConfig) {
        let mut held = lock(&self.0.spec);
        if held.as_ref() != Some(&spec) {
            *held = Some(spec);
            self.0.spec_changed.signal();
        }
    }

    fn update_advertisements(&self, changes: AdvertisementChanges) {
        model::advertisement::apply_changes(&mut lock(&self.0.advertisements), &changes);
    }

    fn request_check(&self) {
        self.0.spec_changed.signal();
    }

    fn is_current(&self) -> bool {
        let spec = lock(&self.0.spec);
        spec.as_ref().map(|it| &it.routing) == lock(&self.0.last_processed).as_ref()
    }

    fn get_status(&self) -> SpeakerStatus {
        lock(&self.0.status).clone()
    }
}

struct FrrWorker {
    shared: Arc<Shared>,
    notify: Box<dyn Fn() + Send>,
    frr: Configurator,
    /// The last EVPN configuration whose `no vni` step has run. It shows which VNIs have new links.
    evpn: EvpnRouting,
    backoff: Backoff,
    vtysh_watch: Option<VtyshWatch>,
    /// The last configuration that FRR has had whole.
    configured: Option<RoutingConfig>,
    repair_count: u64,
}

impl FrrWorker {
    fn run(&mut self) -> io::Result<!> {
        loop {
            self.shared.spec_changed.clear();
            let spec = lock(&self.shared.spec).clone();
            let pause = spec.map_or(Duration::MAX, |spec| self.reconcile(&spec));
            // Without a configuration nothing would notice that the connection is closed, and this would spin.
            let bgpd_fd = self.frr.bgpd.get_fd().filter(|_| pause != Duration::MAX);
            // After a rejection, our own run of vtysh must not cut the backoff short.
            let watch = self.vtysh_watch.as_ref().filter(|_| lock(&self.shared.status).configured);
            let spec_fd = self.shared.spec_changed.as_fd();
            wait_for_readable(
                bgpd_fd.into_iter().chain(watch.map(VtyshWatch::arm)).chain([spec_fd]),
                pause,
            )?;
            watch.map(|it| it.wait_until_idle(spec_fd)).transpose()?;
        }
    }

    /// Returns how long to wait before the next call.
    fn reconcile(&mut self, spec: &SpeakerConfig) -> Duration {
        let before = lock(&self.shared.status).clone();
        let mut status = SpeakerStatus {
            handed_over: before.handed_over,
            bgp_addresses: before.bgp_addresses.clone(),
            ..SpeakerStatus::default()
        };
        let mut is_compared = false;
        let pause = match self.configure(&spec.routing) {
            Ok(ConfigDiff { errors, .. }) => {
                is_compared = !errors.iter().any(ConfigError::stops_diff);
                status.configured = !errors.iter().any(ConfigError::is_blocking);
                status.is_underlay_configured = !errors.iter().any(ConfigError::blocks_underlay);
                status.problems = errors.iter().map(ConfigError::to_problem).collect();
                if let Some(ConfigError::NoInstance(_)) = errors.first() {
                    STARTUP_POLL_INTERVAL
                } else {
                    self.update_bgp_addresses(&mut status);
                    self.verify_routes(spec, &mut status)
                }
            }
            Err(Error::Loading) => return STARTUP_POLL_INTERVAL,
            Err(error @ Error::Unreachable(_)) => {
                (status.problems, self.backoff) = (vec![error.to_problem()], Backoff::default());
                STARTUP_POLL_INTERVAL
            }
            Err(error @ Error::Refused(_)) => {
                status.problems = vec![error.to_problem()];
                self.backoff.next_delay().min(spec.interval)
            }
        };
        // Deleting a link that zebra still uses can crash it.
        status.unused = spec.routing.list_unused_links();
        if !is_compared && !status.unused.is_subset(&before.unused) && zebra::is_running() {
            status.unused = &status.unused & &before.unused;
        }
        for problem in status.problems.iter().filter(|it| !before.problems.contains(it)) {
            tracing::warn!("{problem}");
        }
        if status.configured && !before.configured && !before.problems.is_empty() {
            tracing::info!("FRR has our configuration again");
        }
        status.repair_count = self.repair_count;
        if status != before {
            *lock(&self.shared.status) = status;
            (self.notify)();
        }
        *lock(&self.shared.last_processed) = Some(spec.routing.clone());
        pause
    }

    /// A session's source address is shown only while it is up, so earlier ones are kept.
    fn update_bgp_addresses(&mut self, status: &mut SpeakerStatus) {
        if let Ok(Some(mut addresses)) = peers::read_bgp_addresses(&mut self.frr.bgpd) {
            addresses.local.extend(status.bgp_addresses.iter().flat_map(|it| &it.local));
            status.bgp_addresses = Some(addresses);
        }
    }

    /// Runs the checks that an error in one VNI does not affect. Returns the time until the next ones.
    fn verify_routes(&mut self, spec: &SpeakerConfig, status: &mut SpeakerStatus) -> Duration {
        let mut pause = spec.interval;
        if status.is_underlay_configured {
            pause = pause.min(self.check_handover(spec, status));
        }
        if status.configured {
            self.backoff = Backoff::default();
            return pause;
        }
        pause.min(self.backoff.next_delay())
    }

    fn configure(&mut self, routing: &RoutingConfig) -> Result<ConfigDiff, Error> {
        if let Some(evpn) = &routing.evpn {
            if let Some(release) = evpn.release_since(&self.evpn) {
                match self.converge(&RoutingConfig { evpn: Some(release), ..routing.clone() }) {
                    Err(error @ Error::Refused(_)) => tracing::warn!("{error}"),
                    other => _ = other?,
                }
            }
            self.evpn.clone_from(evpn);
        }
        self.converge(routing)
    }

    fn converge(&mut self, routing: &RoutingConfig) -> Result<ConfigDiff, Error> {
        for _ in 0..MAX_STEPS {
            let diff = self.frr.step(routing)?;
            if diff.script.is_empty() {
                if !diff.errors.iter().any(ConfigError::is_blocking) {
                    self.configured = Some(routing.clone());
                }
                return Ok(diff);
            }
            self.repair_count += u64::from(self.configured.take().as_ref() == Some(routing));
            tracing::info!("configured FRR: {}", summarize_names(diff.script.subjects()));
            tracing::debug!("gave vtysh {:?}", diff.script.to_string());
        }
        Err(Error::Refused(io::Error::other("it keeps changing; is another program writing it?")))
    }

    fn check_handover(&mut self, spec: &SpeakerConfig, status: &mut SpeakerStatus) -> Duration {
        if !spec.awaits_handover || status.handed_over {
            return spec.interval;
        }
        let bgp = &spec.routing.bgp;
        match table::list_prefixes_by_layout(&mut self.frr.bgpd, bgp.vrf) {
            Ok(originated) => {
                let originated = BTreeSet::from_iter(originated);
                status.handed_over = lock(&self.shared.advertisements).keys().all(|it| {
                    it.domain != Domain::Underlay || originated.contains(&(it.prefix, bgp.layout))
                });
            }
            Err(error) => status.problems.push(table::describe_error(error)),
        }
        STARTUP_POLL_INTERVAL * 4
    }
}
