//! FRR. [config] computes its lines without I/O, [client] talks to its daemons, and the
//! [reconciler] keeps it configured.

mod client;
pub mod config;
mod policy;
pub mod reconciler;
mod redistribution;

use std::{
    collections::BTreeMap,
    io, thread,
    time::{Duration, Instant},
};

use ipnet::IpNet;
use model::{
    advertisement::{Advertisement, Announcement},
    control_plane::BgpAddresses,
    evpn::Domain,
    net::Family,
    problem::Problem,
    settings::{BgpSettings, Layout},
};
use planner::{repair::HeldMetrics, routing::RoutingConfig};

pub use self::client::advertised::parse_route_key;
use self::client::{
    configurator::{Configurator, Error},
    peers, table, zebra,
};
use crate::{
    AddressFamily, ConfigPlan, ConfigProblem, Peer, Progress, Rib, SpeakerClient,
    frr::{
        client::{bgpd::Bgpd, vty::Vty},
        config::startup,
        peers::Neighbor,
        table::PathState,
    },
};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);
const REMOVAL_RETRY_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Frr(Configurator);

fn describe_unreachable(error: io::Error) -> Problem {
    Error::Unreachable(error).to_problem().with_remedy(
        "start FRR with bgpd=yes in /etc/frr/daemons, and share /run/frr with the agent",
    )
}

impl SpeakerClient for Frr {
    fn read_bgp_addresses(&mut self) -> Result<Option<BgpAddresses>, Problem> {
        peers::read_bgp_addresses(&mut self.0.bgpd).map_err(describe_unreachable)
    }

    fn list_peers(&mut self) -> Result<Vec<Peer>, Problem> {
        let neighbors = peers::list_neighbors(&mut self.0.bgpd).map_err(table::describe_error)?;
        Ok(neighbors.into_iter().map(|(peer, _)| peer).collect())
    }

    fn list_originated_prefixes(&mut self, domain: Domain) -> Result<Vec<IpNet>, Problem> {
        let paths = table::list_originated_prefixes(&mut self.0.bgpd, domain)
            .map_err(table::describe_error)?;
        Ok(paths.into_iter().map(|(prefix, _)| prefix).collect())
    }

    fn read_version(&mut self) -> Result<Option<u64>, Problem> {
        peers::read_version(&mut self.0.bgpd).map_err(table::describe_error)
    }

    fn read_rib(&mut self, domains: &[Domain]) -> Result<Rib, Problem> {
        client::advertised::read_rib(&mut self.0.bgpd, domains).map_err(table::describe_error)
    }

    fn filter_agent_routes(
        &mut self,
        bgp: &BgpSettings,
        candidates: &[Announcement],
    ) -> Result<Vec<Announcement>, Problem> {
        let underlay = Vec::from_iter(
            candidates.iter().filter(|it| it.domain == Domain::Underlay).map(|it| it.prefix),
        );
        let prefixes = match underlay[..] {
            [] => Default::default(),
            _ => redistribution::list_agent_prefixes(&mut self.0.bgpd, bgp, &underlay)
                .map_err(table::describe_error)?,
        };
        // zebra also announces the neighbours that the kernel learns on a VNI's bridge.
        let is_agents = |it: &&Announcement| match it.domain {
            Domain::Underlay => prefixes.contains(&it.prefix),
            Domain::Routed(_) => true,
            Domain::Bridged(_) => false,
        };
        Ok(candidates.iter().filter(is_agents).copied().collect())
    }

    fn read_metrics(&mut self, bgp: &BgpSettings, announcements: &[Announcement]) -> HeldMetrics {
        redistribution::read_metrics(bgp, announcements)
    }

    fn repair_redistribution(&mut self, bgp: &BgpSettings) -> Result<(), Problem> {
        match bgp.layout {
            Layout::Classic => redistribution::repair_import(&mut self.0.bgpd, bgp)
                .map_err(|error| Error::Refused(error).to_problem()),
            Layout::Compact => Ok(()),
        }
    }

    fn trace_advertisement(&mut self, advertisement: Advertisement) -> Result<Progress, Problem> {
        trace(&mut self.0.bgpd, advertisement).map_err(table::describe_error)
    }

    fn check_outbound_policy(
        &mut self,
        announcements: &[Announcement],
    ) -> Result<Vec<ConfigProblem>, Problem> {
        let neighbors = peers::list_neighbors(&mut self.0.bgpd).map_err(describe_unreachable)?;
        let config = self.0.bgpd.call(|vty| vty.running_config()).map_err(describe_unreachable)?;
        let mut by_family = BTreeMap::<_, Vec<_>>::new();
        announcements
            .iter()
            .for_each(|it| by_family.entry(AddressFamily::of(*it)).or_default().push(it.prefix));
        Ok(by_family
            .iter()
            .flat_map(|(family, prefixes)| {
                policy::check_family(&config, &neighbors, *family, prefixes)
            })
            .collect())
    }

    fn plan_config(&mut self, routing: &RoutingConfig) -> Result<ConfigPlan, Problem> {
        Ok(self
            .0
            .read_diff(routing, config::compute_full_diff)
            .map_err(describe_unreachable)?
            .to_plan())
    }

    fn list_startup_lines(&mut self, routing: &RoutingConfig) -> Result<Vec<String>, Problem> {
        let config = startup::read_file().or_else(|| self.0.bgpd.call(Vty::running_config).ok());
        let router_id = self.0.bgpd.call(Vty::router_id).ok().flatten();
        let plan = startup::list_lines(routing, &config.unwrap_or_default(), router_id).to_plan();
        plan.problems.into_iter().next().map_or(Ok(plan.lines), |it| Err(it.problem))
    }

    fn check_startup_file(&mut self, routing: &RoutingConfig) -> Option<Result<(), Problem>> {
        let config = startup::read_file().filter(|_| routing.underlay.is_some())?;
        let router_id = self.0.bgpd.call(Vty::router_id).ok().flatten();
        let plan = startup::list_missing_lines(routing, config, router_id).to_plan();
        if plan.lines.is_empty() && plan.missing_instance.is_none() {
            return Some(Ok(()));
        }
        let message = format!(
            "{} lacks the agent's lines, so a reload or a restart of FRR withdraws its routes for a moment",
            startup::PATH
        );
        let remedy =
            "put in the lines that `ovn-bgp-agent routing-config` prints, in place of earlier ones";
        Some(Err(Problem::new("frr_conf_incomplete", message).with_remedy(remedy)))
    }

    /// FRR rejects some removals until its daemons have synchronized with each other and the kernel.
    fn remove_config(&mut self, routing: &RoutingConfig) -> Result<Vec<Problem>, Problem> {
        let deadline = Instant::now() + REMOVAL_TIMEOUT;
        loop {
            let error = match self.0.step(routing) {
                Ok(diff) if diff.script.is_empty() => {
                    return Ok(diff.to_plan().problems.into_iter().map(|it| it.problem).collect());
                }
                Ok(_) => Error::Refused(io::Error::other("the removed lines reappear")),
                Err(error) => error,
            };
            if matches!(error, Error::Unreachable(_)) || Instant::now() > deadline {
                return Err(error.to_problem());
            }
            thread::sleep(REMOVAL_RETRY_INTERVAL);
        }
    }

    fn may_use_links(&self) -> bool {
        zebra::is_running()
    }
}

fn trace(bgpd: &mut Bgpd, advertisement: Advertisement) -> io::Result<Progress> {
    let (attributes, is_suppressed, mut recipients) =
        match table::read_path_state(bgpd, advertisement)? {
            PathState::Absent => {
                return Ok(Progress::Absent(
                    "bgpd does not have it; is zebra running, or a route-map in the way?",
                ));
            }
            PathState::NotExported => {
                return Ok(Progress::Absent("its VRF has it, but the EVPN table does not"));
            }
            PathState::Outranked => return Ok(Progress::Outranked),
            PathState::Selected { attributes, is_suppressed, recipients } => {
                (attributes, is_suppressed, recipients)
            }
        };
    let (config, mut announcement) =
        (bgpd.call(|vty| vty.running_config())?, advertisement.announcement);
    let lines = config.list_instance_lines(Some(Family::of(announcement.prefix.addr())));
    let aggregates = lines.filter_map(|line| {
        line.strip_prefix("aggregate-address ")?.split(' ').next()?.parse::<IpNet>().ok()
    });
    let aggregate =
        aggregates.filter(|it| is_suppressed && it.contains(&announcement.prefix)).min();
    if let Some(prefix) = aggregate {
        announcement.prefix = prefix;
        if let PathState::Selected { recipients: more, .. } =
            table::read_path_state(bgpd, Advertisement { announcement, ..advertisement })?
        {
            recipients.extend(more);
        }
    }
    let trace_peer = |it: &Neighbor| {
        (
            it.0.clone(),
            (!recipients.contains(&it.0.name))
                .then(|| policy::explain_unsent(&config, it, announcement)),
        )
    };
    Ok(Progress::Selected {
        attributes,
        aggregate,
        peers: peers::list_neighbors(bgpd)?.iter().map(trace_peer).collect(),
    })
}
