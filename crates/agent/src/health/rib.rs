//! The checks of the speaker's table and of what it has sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use ipnet::IpNet;
use model::{
    advertisement::{Advertisement, Announcement, Attributes},
    problem::Problem,
};
use speaker::{AddressFamily, Peer, Progress, Rib, RouteState, SpeakerClient};

use crate::health::{
    fault::{Fault, Severity},
    view::NodeView,
};

/// The node is unready once no prefix has reached a peer for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(2);

/// One reading of the speaker's table, compared with the node's announcements.
#[derive(Clone)]
pub struct RibView {
    pub rib: Arc<Rib>,
    announcements: Arc<[Announcement]>,
    /// Programmed, and not in the table.
    pub missing: Arc<[Announcement]>,
    /// In the table although the node no longer has them.
    pub stale: Arc<[Announcement]>,
    /// For each family, the prefixes in the table that no peer was sent.
    unsent: Vec<Problem>,
    pub aggregates: BTreeSet<IpNet>,
    /// Since when there are announcements, and no peer has any of them.
    silent_since: Option<Instant>,
    is_silence_confirmed: bool,
}

impl RibView {
    pub fn is_converged(&self) -> bool {
        self.missing.is_empty() && self.stale.is_empty() && self.unsent.is_empty()
    }

    pub fn list_faults(&self) -> Vec<Fault> {
        let mut faults = check_peers(&self.rib.peers);
        let summarize = |prefixes: &[Announcement], code, fault| {
            Problem::summarize(
                prefixes.iter().map(|it| Problem::new(code, format!("{it} {fault}"))),
            )
        };
        let missing = summarize(
            &self.missing,
            "prefix_missing_from_frr",
            "is programmed, but not in FRR's table",
        );
        let severity =
            if self.is_silence_confirmed { Severity::Unready } else { Severity::Failing };
        faults.extend(
            missing
                .into_iter()
                .chain(self.unsent.clone())
                .map(|it| Fault::new("announcements", severity, it)),
        );
        let stale =
            summarize(&self.stale, "prefix_lingering", "is withdrawn, but still in FRR's table");
        faults.extend(stale.map(|it| Fault::new("announcements", Severity::Failing, it)));
        faults
    }
}

/// A peer that is down is only a degradation while another is established.
pub fn check_peers(peers: &[Peer]) -> Vec<Fault> {
    let severity =
        if peers.iter().any(Peer::is_established) { Severity::Degraded } else { Severity::Failing };
    let down = peers.iter().filter(|it| !it.is_established()).map(
        |Peer { name, state, last_error, .. }| {
            let error =
                last_error.as_ref().map(|it| format!(" (last error: {it})")).unwrap_or_default();
            Problem::new("bgp_peer_down", format!("BGP peer {name} is {state}{error}"))
        },
    );
    let none = peers.is_empty().then(|| {
        Problem::new("no_bgp_peer", "FRR has no BGP peer")
            .with_remedy("add a `neighbor` to `router bgp` in frr.conf")
    });
    down.chain(none).map(|it| Fault::new("peers", severity, it)).collect()
}

struct Reading {
    view: RibView,
    version: Option<u64>,
    time: Instant,
    duration: Duration,
    /// The originated prefixes that are no announcements, and those of them that are the agent's.
    surplus: (Vec<Announcement>, Vec<Announcement>),
}

/// Reads the whole table only when the speaker or the node has changed.
pub struct RibMonitor {
    pub client: Box<dyn SpeakerClient>,
    last: Option<Reading>,
}

impl RibMonitor {
    pub fn new(client: Box<dyn SpeakerClient>) -> Self {
        Self { client, last: None }
    }

    /// `withdrawn` are the sorted prefixes that the node has lately withdrawn. With `may_lag`, reading
    /// takes at most a tenth of the time.
    pub fn read(
        &mut self,
        node: &NodeView,
        withdrawn: &[Announcement],
        may_lag: bool,
    ) -> Result<RibView, Problem> {
        let mut last = self.last.take();
        let version = self.client.read_version()?;
        let reusable = last.take_if(|last| {
            let is_same = version.is_some()
                && version == last.version
                && (Arc::ptr_eq(&last.view.announcements, &node.announcements)
                    || last.view.announcements == node.announcements);
            // The version does not cover the VRFs' tables, nor every change of a filter.
            let max_age = match (is_same, last.view.is_converged()) {
                (true, true) => (last.duration * 1000).max(Duration::from_secs(15)),
                (true, false) if may_lag => last.duration * 50,
                _ if may_lag => last.duration * 10,
                _ => Duration::ZERO,
            };
            last.time.elapsed() < max_age
        });
        let reading = match reusable {
            Some(reading) => reading,
            None => self.read_table(node, withdrawn, version, last)?,
        };
        Ok(self.last.insert(reading).view.clone())
    }

    fn read_table(
        &mut self,
        node: &NodeView,
        withdrawn: &[Announcement],
        version: Option<u64>,
        last: Option<Reading>,
    ) -> Result<Reading, Problem> {
        let start = Instant::now();
        let domains = BTreeSet::from_iter(
            node.domains.iter().copied().chain(withdrawn.iter().map(|it| it.domain)),
        );
        let rib = self.client.read_rib(&Vec::from_iter(domains))?;
        let (mut missing, mut unsent, mut aggregates) =
            (Vec::new(), BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for &announcement in node.announcements.iter() {
            match rib.routes.get(&announcement) {
                None => missing.push(announcement),
                Some(RouteState::NotSent) => {
                    unsent.entry(AddressFamily::of(announcement)).or_default().push(announcement)
                }
                Some(RouteState::Aggregated(aggregate)) => _ = aggregates.insert(*aggregate),
                Some(RouteState::Sent) => {}
            }
        }
        let is_surplus = |it: &Announcement| {
            node.announcements.binary_search(it).is_err()
                && !node.other_prefixes.contains(&it.prefix)
        };
        let candidates = Vec::from_iter(rib.routes.keys().copied().filter(is_surplus));
        let silent_since = last.as_ref().and_then(|it| it.view.silent_since);
        let surplus = match last
            .map(|it| it.surplus)
            .filter(|(earlier, agents)| *earlier == candidates && agents.is_empty())
        {
            Some(surplus) => surplus,
            None => (
                candidates.clone(),
                self.client.filter_agent_routes(&node.settings.bgp, &candidates)?,
            ),
        };
        let stale = candidates.into_iter().filter(|it| {
            surplus.1.binary_search(it).is_ok() || withdrawn.binary_search(it).is_ok()
        });
        let failure_count = missing.len() + unsent.values().map(Vec::len).sum::<usize>();
        let silent_since = (failure_count > 0 && failure_count == node.announcements.len())
            .then(|| silent_since.unwrap_or(start));
        let view = RibView {
            unsent: unsent
                .into_values()
                .map(|it| self.describe_unsent(node, &it))
                .collect::<Result<_, _>>()?,
            rib: Arc::new(rib),
            announcements: Arc::clone(&node.announcements),
            missing: missing.into(),
            stale: stale.collect(),
            aggregates,
            silent_since,
            is_silence_confirmed: silent_since.is_some_and(|since| start - since >= SILENCE_LIMIT),
        };
        Ok(Reading { view, version, time: Instant::now(), duration: start.elapsed(), surplus })
    }

    /// Gives the cause for the first of `announcements`.
    fn describe_unsent(
        &mut self,
        node: &NodeView,
        announcements: &[Announcement],
    ) -> Result<Problem, Problem> {
        let announcement = announcements[0];
        let attributes = Attributes {
            mac: node.exposures.as_ref().and_then(|it| it.find_provider_address(announcement)?.mac),
        };
        let causes =
            match self.client.trace_advertisement(Advertisement { announcement, attributes })? {
                Progress::Selected { peers, .. } => peers
                    .into_iter()
                    .filter_map(|(peer, cause)| Some(format!("{}: {}", peer.name, cause?)))
                    .collect(),
                Progress::Outranked => vec!["bgpd prefers another path".to_owned()],
                Progress::Absent(cause) => vec![cause.to_owned()],
            };
        let more = match announcements.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let causes = model::problem::summarize_names(causes.iter().map(String::as_str).collect());
        let message = format!("{announcement}{more} is not advertised to any peer: {causes}");
        Ok(Problem::new("prefix_not_sent", message.trim_end_matches([':', ' '])))
    }
}
