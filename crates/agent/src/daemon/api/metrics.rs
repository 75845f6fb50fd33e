//! The metrics. No label has more values than the program has names for, whatever the cloud's size.

use std::{
    collections::BTreeMap,
    sync::atomic::AtomicU64,
    time::{Duration, Instant, SystemTime},
};

use model::exposure::Skip;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::snapshot::StatusSnapshot;
use crate::{
    control::responses::State,
    daemon::api::{
        server::{MetricsPage, Server},
        snapshot::collect_snapshot,
    },
    health::fault::Severity,
    lock,
};

/// However many scrape, the loop and bgpd are asked no more often than this.
const CACHE_TTL: Duration = Duration::from_secs(2);

type LabelSet = Vec<(&'static str, String)>;

pub fn get_metrics(server: &Server) -> MetricsPage {
    let mut last = lock(&server.metrics_cache);
    if let Some((_, page)) = last.as_ref().filter(|(applied, _)| applied.elapsed() < CACHE_TTL) {
        return page.clone();
    }
    let page = collect_snapshot(server).and_then(|snapshot| {
        let mut text = String::new();
        let MetricsBuilder(registry) = MetricsBuilder::new(&snapshot, server.start_time);
        encode(&mut text, &registry).map_err(|error| error.to_string())?;
        Ok(text.into())
    });
    last.insert((Instant::now(), page)).1.clone()
}

struct MetricsBuilder(Registry);

impl MetricsBuilder {
    fn new(snapshot: &StatusSnapshot, started: SystemTime) -> Self {
        let mut builder = Self(Registry::with_prefix("ovn_bgp_agent"));
        builder.add_process(snapshot, started);
        builder.add_prefixes(snapshot);
        builder.add_health(snapshot);
        builder.add_connections(snapshot);
        builder.add_work(snapshot);
        builder
    }

    fn add_process(&mut self, snapshot: &StatusSnapshot, started: SystemTime) {
        let build = vec![
            ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ("driver", snapshot.config.driver.to_string()),
            ("method", snapshot.config.method_name()),
            ("layout", snapshot.config.settings.bgp.layout.to_string()),
        ];
        self.gauges("build_info", "The version and the mode of operation", [(build, 1)]);
        let started = started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.gauge("start_time_seconds", "When the daemon started", started.as_secs());
        self.gauge("ready", "Whether /readyz succeeds", snapshot.ready.into());
        self.gauge("demoted", "Whether this node's routes are demoted", snapshot.demoted.into());
        self.gauge(
            "drained",
            "Whether the node is out of gateway service",
            snapshot.drained.into(),
        );
        self.gauge(
            "local_ports",
            "Interfaces of guests on the node",
            snapshot.local_ports.len() as u64,
        );
        let help = "Whether the last reload succeeded, or there was none";
        self.gauge("config_reload_successful", help, snapshot.reloaded.into());
    }

    fn add_prefixes(&mut self, snapshot: &StatusSnapshot) {
        let count = |state| snapshot.prefixes.iter().filter(|it| it.1 == state).count() as u64;
        let states = State::ALL.map(|state| (label("state", state.name()), count(state)));
        self.gauges("prefixes", "Prefixes of the agent's, by how far they have come", states);

        let exposures = snapshot.exposures.clone().unwrap_or_default();
        let sources = (exposures.addresses.iter().map(|it| &it.source))
            .chain(exposures.subnets.iter().map(|it| &it.source))
            .chain(exposures.hosts.iter().map(|it| &it.source))
            .chain(exposures.stretched.iter().map(|it| &it.source));
        let mut kinds = BTreeMap::new();
        sources.for_each(|source| *kinds.entry(source.kind).or_default() += 1);
        let kinds = kinds.into_iter().map(|(kind, count)| (label("kind", kind.into()), count));
        self.gauges("exposures", "Addresses and subnets that are reached through this node", kinds);

        let mut reasons = BTreeMap::<(&str, bool), u64>::new();
        for Skip { reason, .. } in &exposures.skipped {
            *reasons.entry((reason.into(), reason.is_fault())).or_default() += 1;
        }
        let skips = reasons.into_iter().map(|((reason, is_fault), count)| {
            (vec![("reason", reason.to_owned()), ("fault", is_fault.to_string())], count)
        });
        self.gauges("skips", "Rows of this node's that are not exposed", skips);
    }

    fn add_health(&mut self, snapshot: &StatusSnapshot) {
        self.gauge(
            "undeliverable_prefixes",
            "Prefixes whose packets are lost on this node",
            snapshot.list_undeliverable().len() as u64,
        );
        let is_delivering = snapshot.faults.iter().all(|it| it.severity != Severity::Outage);
        self.gauge(
            "delivering",
            "Whether the node can deliver what it announces",
            is_delivering.into(),
        );
        let mut codes = BTreeMap::new();
        snapshot.problems.iter().for_each(|it| *codes.entry(it.code).or_default() += 1);
        self.gauges(
            "problems",
            "Problems in the status, by code",
            codes.into_iter().map(|(code, count)| (label("code", code), count)),
        );
        self.counter(
            "rewritten_routes",
            "Routes that the BGP speaker had missed or kept",
            snapshot.totals.counters.rewritten_routes,
        );
    }

    fn add_connections(&mut self, snapshot: &StatusSnapshot) {
        let each = |value: fn(&ovsdb::Status) -> u64| {
            snapshot
                .databases
                .each_ref()
                .map(|(name, status)| (label("database", name), value(status)))
        };
        let help = "Whether the copy of a database is current";
        self.gauges("database_connected", help, each(|it| it.remote.is_some().into()));
        let help = "Connections that could not be made, or were lost";
        self.counters("database_failures", help, each(|it| it.counters.failures));
        self.counters("database_updates", "Transactions received", each(|it| it.counters.updates));

        self.gauge("frr_up", "Whether bgpd answers", snapshot.peers.is_some().into());
        self.gauge(
            "frr_configured",
            "Whether FRR has the agent's lines",
            snapshot.frr_configured.into(),
        );
        let states = [("established", true), ("down", false)].map(|(state, up)| {
            let peers = snapshot.peers.iter().flatten().filter(|peer| peer.is_established() == up);
            (label("state", state), peers.count() as u64)
        });
        self.gauges("bgp_peers", "Peers of FRR's default instance", states);
    }

    fn add_work(&mut self, snapshot: &StatusSnapshot) {
        let totals = &snapshot.totals;
        let depths = ["cloud", "plan", "dump"].map(|scope| label("depth", scope));
        self.counters(
            "passes",
            "Passes, by how much they read anew",
            depths.into_iter().zip(totals.reconciles),
        );
        self.counter("changes", "Changes made on the node", totals.counters.changes);
        self.counter(
            "change_failures",
            "Changes that the node refused",
            totals.counters.change_failures,
        );
        self.counter(
            "repairs",
            "Passes that undid somebody else's change",
            totals.counters.repairs,
        );
        let help = "Objects whose last change was refused";
        self.gauge("failing_objects", help, snapshot.failing_objects as u64);
        let help = "From the arrival of a database update to the node's last change for it";
        self.0.register("reaction_seconds", help, totals.reactions.clone());
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (LabelSet, u64)>,
    ) {
        let family = Family::<LabelSet, Gauge<u64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (LabelSet, u64)>,
    ) {
        let family = Family::<LabelSet, Counter>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

fn label(name: &'static str, value: &str) -> LabelSet {
    vec![(name, value.to_owned())]
}
