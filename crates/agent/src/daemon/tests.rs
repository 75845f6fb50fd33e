//! The main loop, on fakes and with a clock that only the test advances.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
    time::Duration,
};

use dataplane::Drift;
use model::settings::Layout;
use planner::{
    Planner,
    object::Precedence,
    object::{Change, Object},
};
use tempfile::TempDir;

use super::{
    databases::Databases,
    fakes::{FakeDataplane, SharedWorld, World},
    *,
};
use crate::daemon::{api::readiness::list_readiness_problems, event_loop::Daemon};

const FIRST: &str = "203.0.113.10";
const SECOND: &str = "203.0.113.11";
const MILLIS_PER_SECOND: u64 = 1000;

fn load_config(options: &str) -> Result<config::Loaded, config::Errors> {
    let directory = TempDir::new().unwrap();
    let text = format!("[DEFAULT]\n{options}\n[ovn]\novn_sb_connection = unix:/fake\n");
    std::fs::write(directory.path().join("bgp-agent.conf"), text).unwrap();
    let environment = config::Environment {
        variables: Default::default(),
        home: None,
        etc: directory.path().into(),
        program: "ovn-bgp-agent".into(),
    };
    config::load(&config::Args::parse_from([""; 0]).unwrap(), &environment)
}

struct Fixture {
    daemon: Daemon,
    world: SharedWorld,
    now: Instant,
}

impl Fixture {
    /// Starts a daemon to which no database has answered yet.
    fn start(edit: impl FnOnce(&mut World)) -> Self {
        let now = Instant::now();
        let mut world = World::new(&load_config("").unwrap().config.settings, now);
        edit(&mut world);
        Self::start_in(SharedWorld(Rc::new(RefCell::new(world))), "", now)
    }

    fn start_in(world: SharedWorld, options: &str, now: Instant) -> Self {
        let (config, waker) =
            (load_config(options).unwrap().config, Arc::new(Waker::new().unwrap()));
        let (vswitch, source) = (Box::new(world.clone()), Box::new(world.clone()));
        let host = Host {
            node: Box::new(FakeDataplane::new(world.clone())),
            databases: Databases::new(&config, vswitch, source, &waker).unwrap(),
            planner: Planner::new(config.settings.clone(), config.clear_vrf_routes_on_startup),
            precedence: Default::default(),
        };
        let reconciler =
            Reconciler::new(&config, host, Box::new(world.clone()), Watchdog::default());
        let mut daemon = Daemon::start(config, reconciler, waker, Watchdog::default(), now);
        daemon.set_delivery(true, now);
        Self { daemon, world, now }
    }

    fn start_synchronized(addresses: &[&str]) -> Self {
        let mut fixture = Self::start(|_| ());
        fixture.post(WakeEvent::Vswitch);
        fixture.connect_ovn(addresses);
        fixture
    }

    /// The new daemon has no snapshot of OVN's database.
    fn restart(self, options: &str) -> Self {
        let mut world = self.get_world();
        (world.addresses, world.is_ovn_connected, world.speaker_config) = (None, false, None);
        (world.ovn_status_time, world.attempts) = (self.now, Vec::new());
        drop(world);
        Self::start_in(self.world, options, self.now)
    }

    fn get_world(&self) -> RefMut<'_, World> {
        self.world.0.borrow_mut()
    }

    fn post(&mut self, event: WakeEvent) {
        self.daemon.waker.post(event);
        self.daemon.process_events(self.now);
        self.daemon.process_due_work(self.now);
    }

    fn set_addresses(&mut self, addresses: &[&str], event: WakeEvent) {
        self.get_world().addresses = Some(addresses.iter().map(|it| it.parse().unwrap()).collect());
        self.post(event);
    }

    fn connect_ovn(&mut self, addresses: &[&str]) {
        let mut world = self.get_world();
        (world.is_ovn_connected, world.ovn_status_time) = (true, self.now);
        drop(world);
        self.set_addresses(addresses, WakeEvent::OvnConnection);
    }

    fn disconnect_ovn(&mut self) {
        let mut world = self.get_world();
        (world.is_ovn_connected, world.ovn_status_time) = (false, self.now);
        drop(world);
        self.post(WakeEvent::OvnConnection);
    }

    fn advance_millis(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(due) = self.daemon.timers.next().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.daemon.process_due_work(self.now);
        }
        self.now = end;
    }

    /// Returns the announced addresses, in any layout.
    fn list_announced(&self) -> Vec<String> {
        let announced =
            self.daemon.reconciler.host.planner.ownership.announced(&self.get_world().kernel);
        announced.iter().map(|it| it.prefix.addr().to_string()).collect()
    }

    fn list_layouts(&self) -> Vec<Layout> {
        let ownership = &self.daemon.reconciler.host.planner.ownership;
        [Layout::Classic, Layout::Compact].into_iter().filter(|it| ownership.holds(*it)).collect()
    }

    /// Returns the precedence of [`FIRST`] or else [`SECOND`], as the kernel has it.
    fn get_precedence(&self) -> Option<Precedence> {
        let (ownership, world) = (&self.daemon.reconciler.host.planner.ownership, self.get_world());
        world
            .kernel
            .iter()
            .filter(|it| ownership.announcement(it).is_some())
            .min()?
            .get_precedence()
    }

    fn list_readiness_codes(&self) -> Vec<&'static str> {
        list_readiness_problems(&self.daemon).iter().map(|problem| problem.code).collect()
    }

    fn find_rule(&self) -> Option<Object> {
        self.get_world().kernel.iter().find(|it| matches!(it, Object::Rule(_))).cloned()
    }

    /// Deletes the rule as another program would, and returns the time until it is back.
    fn measure_repair_millis(&mut self) -> u64 {
        let rule = self.find_rule().unwrap();
        self.get_world().kernel.record(&Change::Remove(rule.clone()));
        self.get_world().drift.push(Drift::Of(rule));
        self.daemon.read_drift(self.now).unwrap();
        let is_repaired = |_: &u64| {
            self.advance_millis(10);
            self.find_rule().is_some()
        };
        (1..10_000).find(is_repaired).unwrap() * 10
    }
}

#[test]
fn nothing_is_changed_or_configured_before_the_first_whole_dump() {
    let mut fixture = Fixture::start(|world| world.is_dump_failing = true);
    fixture.post(WakeEvent::Vswitch);
    fixture.connect_ovn(&[FIRST]);
    fixture.advance_millis(120 * MILLIS_PER_SECOND);
    assert_eq!(fixture.get_world().attempts, []);
    assert_eq!(fixture.get_world().speaker_config, None);
    assert!(fixture.list_readiness_codes().contains(&"reconcile_failed"));

    fixture.get_world().is_dump_failing = false;
    fixture.advance_millis(31 * MILLIS_PER_SECOND);
    assert_eq!(fixture.list_announced(), [FIRST]);
}

#[test]
fn nothing_is_withdrawn_before_both_databases_have_answered() {
    let mut fixture = Fixture::start_synchronized(&[FIRST, SECOND]).restart("");
    fixture.connect_ovn(&[SECOND]);
    assert_eq!(fixture.list_announced(), [FIRST, SECOND]);
    fixture.post(WakeEvent::Vswitch);
    assert_eq!(fixture.list_announced(), [SECOND]);

    let mut fixture = fixture.restart("");
    fixture.post(WakeEvent::Vswitch);
    fixture.advance_millis(59 * MILLIS_PER_SECOND);
    assert_eq!(fixture.get_world().attempts, []);
    fixture.advance_millis(600 * MILLIS_PER_SECOND);
    assert_eq!(fixture.list_announced(), [SECOND]);
}

#[test]
fn a_rejected_change_is_retried_with_backoff_and_blocks_only_its_address() {
    let mut fixture = Fixture::start_synchronized(&[FIRST]);
    fixture.get_world().is_rejected = |change| matches!(change, Change::Add(Object::Rule(_)));
    fixture.get_world().attempts.clear();
    fixture.set_addresses(&[FIRST, SECOND], WakeEvent::OvnRows);
    fixture.advance_millis(100 * MILLIS_PER_SECOND);
    let is_rule = |change: &&Change| matches!(change.object(), Object::Rule(_));
    // The first attempt, seven delays from 250 ms to 16 s, and two of 30 s.
    assert_eq!(fixture.get_world().attempts.iter().filter(is_rule).count(), 10);
    assert_eq!(fixture.list_announced(), [FIRST]);
    assert!(fixture.list_readiness_codes().contains(&"prefix_held_back"));

    fixture.get_world().is_rejected = |_| false;
    fixture.advance_millis(31 * MILLIS_PER_SECOND);
    assert_eq!(fixture.list_announced(), [FIRST, SECOND]);
    assert!(!fixture.list_readiness_codes().contains(&"prefix_held_back"));
}

#[test]
fn repairs_of_a_flapping_object_slow_down_until_it_is_stable() {
    let mut fixture = Fixture::start_synchronized(&[FIRST]);
    let delays = Vec::from_iter((0..13).map(|_| fixture.measure_repair_millis()));
    assert_eq!(delays, [&[20; 10][..], &[250, 500, 1000]].concat());
    fixture.advance_millis(11 * MILLIS_PER_SECOND);
    assert_eq!(fixture.measure_repair_millis(), 20);
}

#[test]
fn routes_are_demoted_after_the_timeout_and_promoted_once_the_rows_are_applied() {
    let mut fixture = Fixture::start_synchronized(&[FIRST, SECOND]);
    fixture.disconnect_ovn();
    fixture.advance_millis(59 * MILLIS_PER_SECOND);
    assert_eq!(fixture.get_precedence(), Some(Precedence::Normal));
    fixture.advance_millis(MILLIS_PER_SECOND);
    assert_eq!(fixture.get_precedence(), Some(Precedence::Demoted));
    assert_eq!(fixture.list_announced(), [FIRST, SECOND]);

    fixture.get_world().is_vswitch_readable = false;
    let mut fixture = fixture.restart("");
    fixture.connect_ovn(&[SECOND]);
    assert_eq!(fixture.get_precedence(), Some(Precedence::Demoted));
    fixture.advance_millis(60 * MILLIS_PER_SECOND);
    assert_eq!(fixture.get_precedence(), Some(Precedence::Demoted));

    fixture.get_world().is_vswitch_readable = true;
    fixture.post(WakeEvent::Vswitch);
    assert_eq!(fixture.list_announced(), [SECOND]);
    assert_eq!(fixture.get_precedence(), Some(Precedence::Normal));
}

#[test]
fn the_old_layout_stays_until_the_speaker_has_every_prefix_from_the_new_one() {
    let mut fixture = Fixture::start_synchronized(&[FIRST]).restart("kernel_layout = compact");
    fixture.post(WakeEvent::Vswitch);
    fixture.connect_ovn(&[FIRST]);
    assert_eq!(fixture.list_layouts(), [Layout::Classic]);

    fixture.get_world().speaker_status.is_underlay_configured = true;
    fixture.post(WakeEvent::Speaker);
    fixture.advance_millis(600 * MILLIS_PER_SECOND);
    assert_eq!(fixture.list_layouts(), [Layout::Classic, Layout::Compact]);
    assert!(fixture.get_world().speaker_config.clone().unwrap().awaits_handover);
    assert_eq!(fixture.get_world().advertisements.len(), 1);

    fixture.get_world().speaker_status.handed_over = true;
    fixture.post(WakeEvent::Speaker);
    assert_eq!(fixture.list_layouts(), [Layout::Compact]);
    assert_eq!(fixture.list_announced(), [FIRST]);
}

#[test]
fn a_reload_applies_the_lists_and_a_failed_one_changes_nothing() {
    let mut fixture = Fixture::start_synchronized(&[FIRST, SECOND]);
    for (options, is_error) in
        [(format!("denied_prefixes = {FIRST}/32"), false), ("bgp_AS = x".into(), true)]
    {
        fixture.daemon.reload(load_config(&options), fixture.now);
        fixture.daemon.process_due_work(fixture.now);
        assert_eq!(fixture.list_announced(), [SECOND]);
        assert_eq!(fixture.daemon.reload_error.is_some(), is_error);
    }
}

#[test]
fn a_hung_speaker_delays_no_address_and_makes_the_node_unready() {
    let mut fixture = Fixture::start_synchronized(&[FIRST]);
    fixture.get_world().speaker_status.configured = true;
    assert_eq!(fixture.list_readiness_codes(), [""; 0]);
    fixture.get_world().is_speaker_hung = true;
    fixture.set_addresses(&[SECOND], WakeEvent::OvnRows);
    assert_eq!(fixture.list_announced(), [SECOND]);
    assert_eq!(fixture.list_readiness_codes(), ["frr_update_pending"]);
}

#[test]
fn routes_are_demoted_and_not_withdrawn_while_the_node_cannot_deliver() {
    let mut fixture = Fixture::start_synchronized(&[FIRST]);
    for (is_working, millis, expected) in [
        (false, 2900, Precedence::Normal),
        (true, 5000, Precedence::Normal),
        (false, 3000, Precedence::Demoted),
        (true, 0, Precedence::Normal),
    ] {
        fixture.daemon.set_delivery(is_working, fixture.now);
        fixture.advance_millis(millis);
        assert_eq!(fixture.get_precedence(), Some(expected));
        assert_eq!(fixture.list_announced(), [FIRST]);
    }
}
