//! The checks of the kernel's routing, by its own route lookups in both directions.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::IpAddr,
    sync::Arc,
};

use dataplane::{RouteLookup, RouteResult, read_sysctl};
use model::{
    advertisement::Announcement,
    evpn::Domain,
    net::{Family, LinkName},
    problem::Problem,
};
use planner::object::{Sysctl, SysctlKey};
use speaker::Peer;

use crate::health::{
    fault::{Fault, Severity},
    rib::RibView,
    view::{NodeView, Target},
};

/// How many addresses, and how many links, one check looks up. All are looked up only when one of
/// those results changes, or the inputs do.
const SAMPLE_COUNT: usize = 8;

/// The subject of `check`, and the problem.
type Failure = (&'static str, Problem);

pub struct KernelChecker {
    lookup: RouteLookup,
    failures: BTreeMap<Announcement, Arc<Failure>>,
    /// The view and the uplinks that `failures` is about.
    inputs: Option<(Arc<NodeView>, BTreeSet<LinkName>)>,
    cursor: usize,
}

impl KernelChecker {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            lookup: RouteLookup::open()?,
            failures: BTreeMap::new(),
            inputs: None,
            cursor: 0,
        })
    }

    pub fn check(
        &mut self,
        view: &Arc<NodeView>,
        rib: Option<&RibView>,
        focus: &[Announcement],
    ) -> Vec<Fault> {
        let method = view.settings.method;
        if !method.uses_bridge_tables() && !method.has_vrf_per_router() {
            return Vec::new();
        }
        let uplinks = self.find_uplinks(rib);
        let mut tracer =
            Tracer { lookup: &mut self.lookup, view, uplinks: &uplinks, sysctls: BTreeMap::new() };
        self.cursor += SAMPLE_COUNT;
        let rotate = |count: usize| {
            (self.cursor..).take(count.min(SAMPLE_COUNT)).map(move |index| index % count)
        };
        let find_index =
            |key: &Announcement| view.targets.binary_search_by_key(key, |it| it.announcement).ok();
        let failing =
            self.failures.keys().skip(self.cursor % self.failures.len().max(1)).take(SAMPLE_COUNT);
        let samples = rotate(view.samples.len())
            .map(|index| view.samples[index])
            .chain(rotate(view.targets.len()));
        let samples =
            BTreeSet::from_iter(samples.chain(focus.iter().chain(failing).filter_map(find_index)));
        let has_changed = samples.into_iter().map(|index| &view.targets[index]).any(|it| {
            tracer.trace(it).err().as_ref() != self.failures.get(&it.announcement).map(|it| &**it)
        });
        // Only a rule of others can single out an address, so without one the samples stand for all.
        let is_same_input = self.inputs.as_ref().is_some_and(|(earlier, earlier_uplinks)| {
            *earlier_uplinks == uplinks
                && (Arc::ptr_eq(earlier, view)
                    || earlier.earlier_rules == view.earlier_rules
                        && earlier.announcements == view.announcements)
        });
        if has_changed
            || !is_same_input && !(view.earlier_rules.is_empty() && self.failures.is_empty())
        {
            let mut distinct = BTreeSet::<Arc<Failure>>::new();
            let mut share = |failure: Failure| {
                distinct.get(&failure).cloned().unwrap_or_else(|| {
                    let shared = Arc::new(failure);
                    distinct.insert(Arc::clone(&shared));
                    shared
                })
            };
            self.failures = view
                .targets
                .iter()
                .filter_map(|it| Some((it.announcement, share(tracer.trace(it).err()?))))
                .collect();
        }
        let mut faults = view.group_failures(
            self.failures.iter().map(|(announcement, failure)| (*announcement, &**failure)),
        );
        let advice = tracer
            .list_advice(rib)
            .into_iter()
            .filter(|(_, advice)| faults.iter().all(|it| it.problem.code != advice.code));
        faults.extend(Vec::from_iter(
            advice.map(|(subject, problem)| Fault::new(subject, Severity::Advice, problem)),
        ));
        self.inputs = Some((Arc::clone(view), uplinks));
        faults
    }

    /// Returns the links of the directly connected peers, by which the fabric's packets arrive.
    fn find_uplinks(&mut self, rib: Option<&RibView>) -> BTreeSet<LinkName> {
        let peers = rib.into_iter().flat_map(|it| &it.rib.peers).filter(|it| it.is_established());
        let find_link = |peer: &Peer| match peer
            .name
            .parse()
            .map(|address| self.lookup.find_route(address, None))
        {
            Ok(Ok(RouteResult::Forwarded { link, has_gateway: false })) => Some(link),
            Ok(_) => None,
            Err(_) => peer.name.parse().ok(),
        };
        peers.filter_map(find_link).collect()
    }
}

struct Tracer<'a> {
    lookup: &'a mut RouteLookup,
    view: &'a NodeView,
    uplinks: &'a BTreeSet<LinkName>,
    /// The values read during this check.
    sysctls: BTreeMap<(Family, LinkName, &'static str), Option<u32>>,
}

impl Tracer<'_> {
    fn trace(&mut self, target: &Target) -> Result<(), Failure> {
        let (family, guest) = (target.get_family(), target.announcement.prefix.addr());
        if target.announcement.domain != Domain::Underlay {
            // In the other methods' VRFs, the agent enables forwarding itself.
            return if self.view.settings.method.has_vrf_per_router() {
                self.check_forwarding(family, target.bridge)
            } else {
                Ok(())
            };
        }
        self.check_forwarding(family, target.link)?;
        for client in
            self.view.list_client_addresses(family).into_iter().filter(|_| target.is_programmed)
        {
            // A link that has just been deleted is the reconciler's concern.
            let Ok(reply) = self.lookup.find_route(client, Some((guest, target.link))) else {
                continue;
            };
            let RouteResult::Forwarded { link: exit, .. } = reply else {
                return Err(self.explain_lost_reply(target, client));
            };
            for &uplink in self.uplinks.iter().chain(self.uplinks.is_empty().then_some(&exit)) {
                match self.lookup.find_route(guest, Some((client, uplink))) {
                    Ok(RouteResult::Forwarded { link, .. }) if link == target.link => {}
                    Ok(result) => return Err(self.explain_lost_request(target, uplink, result)),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// IPv4 goes by the link that a packet enters by, and IPv6 only by `all`.
    fn check_forwarding(&mut self, family: Family, link: LinkName) -> Result<(), Failure> {
        let links =
            [link].into_iter().chain(self.uplinks.iter().copied()).filter(|_| family == Family::V4);
        let mut links = links.chain((family == Family::V6).then_some(LinkName::ALL));
        let Some(link) = links.find(|it| self.read(family, *it, "forwarding") == Some(0)) else {
            return Ok(());
        };
        let link = if self.read(family, LinkName::ALL, "forwarding") == Some(0) {
            LinkName::ALL
        } else {
            link
        };
        let path = Sysctl { link, family, key: SysctlKey::Forwarding }.path();
        let problem = Problem::new(
            "forwarding_disabled",
            format!("{path} is off, so guests get no {family} packets"),
        );
        Err((
            "forwarding",
            problem.with_remedy(format!("sysctl -w {path}=1, and put that in /etc/sysctl.d")),
        ))
    }

    fn explain_lost_reply(&mut self, target: &Target, client: IpAddr) -> Failure {
        if !matches!(self.lookup.find_route(client, None), Ok(RouteResult::Forwarded { .. })) {
            let message = match self.view.settings.return_path_addresses.contains(&client) {
                true => format!("the node has no route to {client} of return_path_addresses"),
                false => {
                    format!("the node has no {} default route for the replies", target.get_family())
                }
            };
            let remedy = "accept one from the fabric or add one; if there must be none, list your clients in return_path_addresses";
            return ("routing", Problem::new("no_return_route", message).with_remedy(remedy));
        }
        match self.lookup.find_route(target.announcement.prefix.addr(), None) {
            // rp_filter drops the reply too, as a consequence.
            Ok(result) if !matches!(result, RouteResult::Forwarded { link, .. } if link == target.link) => {
                self.explain_diversion(result, "packets for it")
            }
            _ => self.explain_diversion(RouteResult::Dropped, "its replies"),
        }
    }

    fn explain_lost_request(
        &mut self,
        target: &Target,
        uplink: LinkName,
        result: RouteResult,
    ) -> Failure {
        let own = self.lookup.find_route(target.announcement.prefix.addr(), None);
        let has_route =
            matches!(own, Ok(RouteResult::Forwarded { link, .. }) if link == target.link);
        match self.check_rp_filter(uplink) {
            Err(failure)
                if has_route
                    && result == RouteResult::Dropped
                    && target.get_family() == Family::V4 =>
            {
                failure
            }
            _ => self.explain_diversion(result, "packets for it"),
        }
    }

    fn explain_diversion(&self, result: RouteResult, packets: &str) -> Failure {
        let message = match result {
            RouteResult::Forwarded { link, .. } => format!("the kernel routes {packets} to {link}"),
            RouteResult::Local => format!("the node itself receives {packets}"),
            RouteResult::Dropped => format!("the kernel drops {packets}"),
        };
        let priorities = BTreeSet::from_iter(
            self.view.earlier_rules.iter().map(|(priority, _)| priority.to_string()),
        );
        let remedy = match model::problem::summarize_names(
            priorities.iter().map(String::as_str).collect(),
        ) {
            none if none.is_empty() => "`ip route get` shows the kernel's choice".to_owned(),
            priorities => {
                format!("see each `ip rule` before the agent's, at priority {priorities}")
            }
        };
        ("routing", Problem::new("route_diverted", message).with_remedy(remedy))
    }

    /// The kernel takes the greater of the link's value and that of `all`. On a link without an
    /// IPv4 address, loose mode acts as strict.
    fn check_rp_filter(&mut self, link: LinkName) -> Result<(), Failure> {
        let mode = match self.read(Family::V4, link, "rp_filter").max(self.read(
            Family::V4,
            LinkName::ALL,
            "rp_filter",
        )) {
            Some(1) => "is strict",
            Some(2) if !self.view.links_with_ipv4.contains(&link) => {
                "is loose, which without an IPv4 address acts as strict,"
            }
            _ => return Ok(()),
        };
        let message = format!(
            "rp_filter {mode} on {link}, and drops a packet whose reply would leave by another link"
        );
        let remedy = format!(
            "sysctl -w net/ipv4/conf/all/rp_filter=0 net/ipv4/conf/{link}/rp_filter=0, and put that in /etc/sysctl.d"
        );
        Err(("rp_filter", Problem::new("rp_filter_strict", message).with_remedy(remedy)))
    }

    /// Returns what does no harm to any present prefix.
    fn list_advice(&mut self, rib: Option<&RibView>) -> Vec<Failure> {
        let forwarding =
            Family::BOTH.map(|family| self.check_forwarding(family, LinkName::ALL).err());
        let mut advice = Vec::from_iter(forwarding.into_iter().flatten());
        advice.extend(self.uplinks.iter().filter_map(|it| self.check_rp_filter(*it).err()));
        for aggregate in rib.into_iter().flat_map(|it| &it.aggregates) {
            if matches!(self.lookup.find_route(aggregate.network(), None), Ok(RouteResult::Dropped))
            {
                let message = format!(
                    "the blackhole route of the aggregate {aggregate} cuts local guests off from those on other nodes"
                );
                advice.push((
                    "routing",
                    Problem::new("aggregate_blackhole", message)
                        .with_remedy("keep it out of the kernel with `ip protocol bgp route-map`"),
                ));
            }
        }
        advice
    }

    fn read(&mut self, family: Family, link: LinkName, name: &'static str) -> Option<u32> {
        *self
            .sysctls
            .entry((family, link, name))
            .or_insert_with(|| read_sysctl(&format!("net/{family}/conf/{link}/{name}")))
    }
}
