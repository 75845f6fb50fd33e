//! What the health checks need of the node, copied so that they can run outside the event loop.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use model::{
    advertisement::Announcement,
    evpn::Domain,
    exposure::Exposures,
    net::{Family, LinkName, TableId},
    problem::Problem,
    settings::Settings,
};
use planner::{
    Planner,
    object::{Flow, Object},
    observed::Observed,
    vswitch::Vswitch,
};

use crate::health::fault::{Fault, Severity};

pub struct NodeView {
    /// With the effective tables in `bgp`.
    pub settings: Settings,
    pub exposures: Option<Arc<Exposures>>,
    pub vswitch: Vswitch,
    /// What the node has the speaker announce, sorted.
    pub announcements: Arc<[Announcement]>,
    /// Those, and what is about to be announced, sorted.
    pub targets: Vec<Target>,
    /// The index in `targets` of one target for each link and family.
    pub samples: Vec<usize>,
    /// What the speaker may originate in the agent's VRFs without being in `announcements`.
    pub other_prefixes: BTreeSet<IpNet>,
    pub bridges: BTreeMap<LinkName, BridgeView>,
    pub links_with_ipv4: BTreeSet<LinkName>,
    pub earlier_rules: BTreeSet<(u32, TableId)>,
    /// The configured VNIs, and the underlay if the method uses it.
    pub domains: Vec<Domain>,
}

/// An announcement, and where its packets enter OVN.
#[derive(Clone, Copy)]
pub struct Target {
    pub announcement: Announcement,
    pub bridge: LinkName,
    pub link: LinkName,
    pub patch_ofport: Option<u16>,
    pub is_programmed: bool,
}

pub struct BridgeView {
    pub mtu: Option<u32>,
    /// The operator's flows in table 0, the highest priority first. `None` while they are unknown.
    pub flows: Option<Vec<Flow>>,
}

impl Target {
    pub fn get_family(&self) -> Family {
        Family::of(self.announcement.prefix.addr())
    }
}

impl NodeView {
    /// `announcements` and `pending` must be sorted.
    pub fn new(
        planner: &Planner,
        observed: &Observed,
        announcements: Arc<[Announcement]>,
        pending: &[Announcement],
    ) -> Self {
        let (vswitch, exposures) = (planner.vswitch(), planner.exposures.as_deref());
        let mut ports = BTreeMap::new();
        let mut build_target = |announcement: Announcement, is_programmed| {
            let provider = exposures?.find_provider(announcement)?;
            let find_port = || {
                (
                    provider.link(),
                    vswitch
                        .ofport(provider.bridge, &vswitch.get_patch_port_name(&provider.localnet)),
                )
            };
            let (link, patch_ofport) = *ports.entry(&provider.localnet).or_insert_with(find_port);
            Some(Target {
                announcement,
                bridge: provider.bridge,
                link,
                patch_ofport,
                is_programmed,
            })
        };
        let all =
            announcements.iter().map(|it| (*it, true)).chain(pending.iter().map(|it| (*it, false)));
        let mut targets =
            Vec::from_iter(all.filter_map(|(it, is_programmed)| build_target(it, is_programmed)));
        targets.sort_by_key(|it| it.announcement);
        let mut samples = BTreeMap::new();
        for (index, target) in targets.iter().enumerate() {
            samples
                .entry((target.link, target.get_family(), target.is_programmed))
                .or_insert(index);
        }
        let build_bridge = |bridge: LinkName| {
            let flows = observed.get_flows(bridge).map(|flows| {
                let mut flows = Vec::from_iter(
                    flows
                        .iter()
                        .filter(|it| {
                            it.table == 0
                                && !planner.ownership.owns(&(*it).clone().into(), observed)
                        })
                        .cloned(),
                );
                flows.sort_by_key(|it| std::cmp::Reverse(it.priority));
                flows
            });
            (bridge, BridgeView { mtu: observed.link(bridge).and_then(|it| it.mtu), flows })
        };
        let links_with_ipv4 = observed.iter().filter_map(|object| match object {
            Object::Address(it) if it.cidr.addr().is_ipv4() => Some(it.link),
            _ => None,
        });
        let mut domains = BTreeSet::from_iter(
            planner.settings.method.uses_underlay().then_some(Domain::Underlay),
        );
        domains.extend(announcements.chunk_by(|a, b| a.domain == b.domain).map(|it| it[0].domain));
        Self {
            settings: Settings {
                bgp: planner.ownership.get_bgp_settings(),
                ..planner.settings.clone()
            },
            exposures: planner.exposures.clone(),
            vswitch: vswitch.clone(),
            announcements,
            targets,
            samples: samples.into_values().collect(),
            other_prefixes: planner::repair::list_other_prefixes(planner.get_context(observed)),
            bridges: vswitch.mappings.iter().map(|it| build_bridge(it.bridge)).collect(),
            links_with_ipv4: links_with_ipv4.collect(),
            earlier_rules: observed.earlier_rules.clone(),
            domains: domains.into_iter().collect(),
        }
    }

    /// Returns the client addresses of `family` that guests must be able to answer.
    pub fn list_client_addresses(&self, family: Family) -> Vec<IpAddr> {
        // Reserved addresses, which only a default route leads to.
        let default = match family {
            Family::V4 => IpAddr::from([192, 0, 0, 8]),
            Family::V6 => IpAddr::from([0x2001, 2, 0, 0, 0, 0, 0, 1]),
        };
        let configured = Vec::from_iter(
            self.settings
                .return_path_addresses
                .iter()
                .copied()
                .filter(|it| Family::of(*it) == family),
        );
        if configured.is_empty() { vec![default] } else { configured }
    }

    /// Returns one fault for each distinct problem of `failures`, which must be sorted. It is an
    /// outage if no prefix of some link and family is spared.
    pub fn group_failures<'a>(
        &self,
        failures: impl Iterator<Item = (Announcement, &'a (&'static str, Problem))>,
    ) -> Vec<Fault> {
        let mut by_problem = BTreeMap::<_, Vec<_>>::new();
        failures.for_each(|(announcement, problem)| {
            by_problem.entry(problem).or_default().push(announcement)
        });
        let build_fault =
            |((subject, problem), announcements): (&(&'static str, Problem), Vec<Announcement>)| {
                let mut is_lost = BTreeMap::new();
                for target in &self.targets {
                    *is_lost.entry((target.link, target.get_family())).or_insert(true) &=
                        announcements.binary_search(&target.announcement).is_ok();
                }
                let severity = if is_lost.values().any(|it| *it) {
                    Severity::Outage
                } else {
                    Severity::Failing
                };
                let prefixes =
                    Problem::summarize(announcements.iter().map(|it| Problem::new("", it)))
                        .map(|it| it.message);
                let message = format!(
                    "{} cannot be reached: {}",
                    prefixes.unwrap_or_default(),
                    problem.message
                );
                Fault::new(subject, severity, Problem { message, ..problem.clone() })
                    .affecting(announcements)
            };
        by_problem.into_iter().map(build_fault).collect()
    }
}
