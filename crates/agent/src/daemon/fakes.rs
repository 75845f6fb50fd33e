//! An in-memory dataplane, databases and speaker, which share one [`World`] with the test.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    io,
    net::IpAddr,
    os::fd::{AsFd, BorrowedFd},
    rc::Rc,
    time::Instant,
};

use dataplane::{Dataplane, Drift, Failure, FlowEvent};
use ipc::wake::EventFd;
use model::{
    advertisement::{AdvertisementChanges, Advertisements},
    chassis::Chassis,
    evpn::{Dhcp, Domain},
    exposure::{Exposures, Provider, ProviderAddress, ProviderId, SourceKind},
    net::LinkName,
    settings::Settings,
};
use ovsdb::{Endpoint, Remote, Status};
use planner::{
    object::{Change, Object},
    observed::Observed,
    ownership::Ownership,
    simulation,
    vswitch::Vswitch,
};
use speaker::{BgpSpeaker, SpeakerConfig, SpeakerStatus};

use super::databases::{Source, VswitchSource};

const LOCALNET: &str = "provnet-1";

pub struct World {
    pub kernel: Observed,
    pub is_dump_failing: bool,
    pub is_rejected: fn(&Change) -> bool,
    /// Every change that was attempted, in order.
    pub attempts: Vec<Change>,
    pub drift: Vec<Drift>,
    pub vswitch: Vswitch,
    pub is_vswitch_readable: bool,
    /// The provider addresses on this node, sorted. `None` before the first snapshot.
    pub addresses: Option<Vec<IpAddr>>,
    pub is_ovn_connected: bool,
    pub ovn_status_time: Instant,
    pub speaker_config: Option<SpeakerConfig>,
    pub advertisements: Advertisements,
    pub speaker_status: SpeakerStatus,
    pub is_speaker_hung: bool,
}

impl World {
    /// A node with one flat provider, on which no agent has run.
    pub fn new(settings: &Settings, now: Instant) -> Self {
        let (mut vswitch, kernel) = simulation::node(settings, "physnet1:br-ex");
        vswitch.system_id = Some("id".to_owned());
        simulation::patch(&mut vswitch, "br-ex".parse().unwrap(), LOCALNET);
        Self {
            kernel,
            is_dump_failing: false,
            is_rejected: |_| false,
            attempts: Vec::new(),
            drift: Vec::new(),
            vswitch,
            is_vswitch_readable: true,
            addresses: None,
            is_ovn_connected: false,
            ovn_status_time: now,
            speaker_config: None,
            advertisements: Advertisements::new(),
            speaker_status: SpeakerStatus::default(),
            is_speaker_hung: false,
        }
    }

    fn build_status(&self, is_connected: bool) -> Status {
        Status {
            remote: is_connected.then(|| Endpoint::Unix("/fake".into()).into()),
            since: self.ovn_status_time,
            error: None,
            errors: Default::default(),
            addresses: Vec::new(),
            missing: Vec::new(),
            counters: Default::default(),
        }
    }
}

#[derive(Clone)]
pub struct SharedWorld(pub Rc<RefCell<World>>);

impl VswitchSource for SharedWorld {
    fn get_vswitch(&self) -> Option<Vswitch> {
        let world = self.0.borrow();
        world.is_vswitch_readable.then(|| world.vswitch.clone())
    }

    fn list_guest_ports(&self) -> std::collections::BTreeMap<model::name::Name, bool> {
        Default::default()
    }

    fn status(&self) -> Status {
        let world = self.0.borrow();
        world.build_status(world.is_vswitch_readable)
    }
}

impl Source for SharedWorld {
    fn expose(
        &self,
        chassis: &mut Chassis,
        settings: &Settings,
        _: &dyn VswitchSource,
    ) -> Option<Exposures> {
        let addresses = self.0.borrow().addresses.clone()?;
        let allowed =
            addresses.into_iter().filter(|it| settings.filter.check_prefix((*it).into()).is_ok());
        let direct = allowed.map(|address| ProviderAddress {
            domain: Domain::Underlay,
            address,
            provider: ProviderId(0),
            mac: None,
            announced: true,
            claim: model::exposure::Claim::Port,
            source: SourceKind::ProviderPort.named(&"port".into()),
        });
        let provider = Provider {
            network: "public".into(),
            localnet: LOCALNET.into(),
            physnet: "physnet1".into(),
            bridge: chassis.mappings[0].bridge,
            vlan: None,
            localnet_row: ovsdb::Uuid([0; 16]),
            domain: Domain::Underlay,
            dhcp: Dhcp::default(),
            attributes: Default::default(),
            in_use: true,
            proxied: BTreeSet::new(),
            subnets: BTreeSet::new(),
        };
        Some(Exposures {
            providers: vec![provider],
            addresses: direct.collect(),
            ..Exposures::default()
        })
    }

    fn with_driver(&self, _: &mut dyn FnMut(&mut dyn sources::Driver)) {}

    fn is_known(&self) -> bool {
        self.0.borrow().addresses.is_some()
    }

    fn status(&self) -> Status {
        let world = self.0.borrow();
        world.build_status(world.is_ovn_connected)
    }

    fn set_remotes(&self, _: Vec<Remote>) {}

    fn network_is_back(&self, _: Instant) {}
}

impl BgpSpeaker for SharedWorld {
    fn set_config(&self, config: SpeakerConfig) {
        self.0.borrow_mut().speaker_config = Some(config);
    }

    fn get_status(&self) -> SpeakerStatus {
        self.0.borrow().speaker_status.clone()
    }

    fn update_advertisements(&self, changes: AdvertisementChanges) {
        model::advertisement::apply_changes(&mut self.0.borrow_mut().advertisements, &changes);
    }

    fn request_check(&self) {}

    fn is_current(&self) -> bool {
        !self.0.borrow().is_speaker_hung
    }
}

pub struct FakeDataplane {
    world: SharedWorld,
    observed: Observed,
    is_observed: bool,
    /// Never readable: the tests call the loop's handlers themselves.
    event_fd: EventFd,
}

impl FakeDataplane {
    pub fn new(world: SharedWorld) -> Self {
        let event_fd = EventFd::new().unwrap();
        Self { world, observed: Observed::default(), is_observed: false, event_fd }
    }
}

impl Dataplane for FakeDataplane {
    fn observed(&self) -> &Observed {
        &self.observed
    }

    fn is_observed(&self) -> bool {
        self.is_observed
    }

    fn observe(&mut self) -> io::Result<()> {
        let world = self.world.0.borrow();
        if world.is_dump_failing {
            return Err(io::ErrorKind::Interrupted.into());
        }
        (self.observed, self.is_observed) = (world.kernel.clone(), true);
        Ok(())
    }

    fn apply_changes(
        &mut self,
        changes: &[Change],
        applied: &mut Vec<Change>,
    ) -> io::Result<Vec<Failure>> {
        let (mut world, mut failures) = (self.world.0.borrow_mut(), Vec::new());
        for change in changes {
            world.attempts.push(change.clone());
            if (world.is_rejected)(change) {
                failures
                    .push(Failure { change: change.clone(), cause: io::ErrorKind::Other.into() });
            } else {
                world.kernel.record(change);
                self.observed.record(change);
                applied.push(change.clone());
            }
        }
        Ok(failures)
    }

    fn read_drift(&mut self, _: &Ownership) -> io::Result<Vec<Drift>> {
        Ok(std::mem::take(&mut self.world.0.borrow_mut().drift))
    }

    fn list_lost_proxies(&mut self, _: &[Object]) -> io::Result<Vec<Drift>> {
        Ok(Vec::new())
    }

    fn take_carrier_gap(&mut self) -> Option<Instant> {
        None
    }

    fn observe_ports(&mut self, _: &Vswitch) {}

    fn observe_local_ovn(&mut self) -> bool {
        false
    }

    fn await_local_ovn(&mut self) {}

    fn list_event_fds(&self) -> (BorrowedFd<'_>, Vec<BorrowedFd<'_>>) {
        (self.event_fd.as_fd(), Vec::new())
    }

    fn follow_bridges(&mut self, _: &BTreeSet<LinkName>, _: &Vswitch) {}

    fn read_flow_events(&mut self) -> bool {
        false
    }

    fn refresh_flows(&mut self) -> Vec<(LinkName, FlowEvent)> {
        Vec::new()
    }

    fn invalidate_flows(&mut self) {}

    fn are_bridges_connected(&self) -> bool {
        true
    }

    fn reconnect_bridges(&mut self) {}

    fn list_flow_errors(&self) -> Vec<(LinkName, &str)> {
        Vec::new()
    }
}
