//! The response to `explain`: the driver's findings, their dependencies, and the speaker's state.

use std::sync::Arc;

use model::{
    advertisement::{Advertisement, Announcement},
    explain::{Exposure, Finding, Subject},
    inventory::FloatingIp,
    problem::Problem,
};
use planner::{
    Plan,
    dependencies::{Dependency, list_dependencies},
};
use speaker::{Progress, SpeakerClient};

use crate::{
    control::responses::{Explanation, Stage, Step},
    daemon::{api::server::Server, event_loop::Daemon, reconciler::Reconciler},
    health::{check_floating_ips, rib::RibMonitor, view::NodeView},
};

/// The part of a chain that the loop knows.
struct Trace {
    steps: Vec<Step>,
    /// What FRR should have at its end.
    route: Option<Advertisement>,
}

struct PartialExplanation {
    traces: Vec<Trace>,
    notes: Vec<String>,
    speaker_problems: Vec<String>,
    view: Arc<NodeView>,
    floating_ips: Vec<FloatingIp>,
}

fn trace_subject(daemon: &Daemon, subject: &Subject) -> PartialExplanation {
    let Reconciler { host, speaker, .. } = &daemon.reconciler;
    let planner = &host.planner;
    let explain = |chassis| {
        host.databases.query(|driver| driver.explain(subject, chassis, &planner.settings))
    };
    let findings = planner.chassis.as_ref().and_then(explain);
    let mut notes: Vec<_> = host.databases.list_outages().map(|it| it.to_string()).collect();
    match &findings {
        None => notes.push("OVN's database has not been read yet".to_owned()),
        Some(none) if none.is_empty() => {
            notes.push("that address or name is not found in OVN's database".to_owned());
        }
        Some(_) => {}
    }
    let plan = std::cell::LazyCell::new(|| planner.build_plan(host.node.observed()));
    let follow = |finding: &Finding| match &finding.result {
        Ok(exposure) => follow(daemon, finding, exposure, &plan),
        Err(_) => Trace { steps: vec![Step::from(finding)], route: None },
    };
    let traces = findings.iter().flatten().map(follow).collect();
    let status = speaker.get_status();
    let speaker_problems = status.problems.iter().filter(|_| !status.configured);
    PartialExplanation {
        traces,
        notes,
        speaker_problems: speaker_problems.map(ToString::to_string).collect(),
        view: daemon.reconciler.get_view(),
        floating_ips: host.list_floating_ips(),
    }
}

fn follow(daemon: &Daemon, finding: &Finding, exposure: &Exposure, plan: &Plan) -> Trace {
    let Reconciler { host, last_status, .. } = &daemon.reconciler;
    let (planner, observed) = (&host.planner, host.node.observed());
    let mut announcement = exposure.announcement();
    let acted_on =
        planner.exposures.as_ref().is_some_and(|it| it.find_source(announcement).is_some());
    let mut chain = list_dependencies(plan.desired(), announcement, &planner.ownership);
    if let (Exposure::Subnet(subnet), true) = (exposure, chain.is_empty()) {
        announcement = Announcement::new(subnet.domain, subnet.interface);
        chain = list_dependencies(plan.desired(), announcement, &planner.ownership);
    }
    let mut steps = vec![Step::from(finding)];
    if chain.is_empty() {
        let block_reasons = daemon.reconciler.problems().next().is_some();
        let why = match (acted_on, block_reasons) {
            (false, _) => "the row has only just changed; ask again",
            (true, false) => "this method does not announce it on its own",
            (true, true) => {
                "this method does not announce it on its own, or a problem in `status` rules it out"
            }
        };
        steps.push(Step::new(Stage::Node, "nothing announces it", Some(why.to_owned())));
        return Trace { steps, route: None };
    }
    let blocked = last_status.blocked.get(&announcement).map(|it| last_status.describe(it));
    steps.extend(chain.into_iter().map(|need| match need {
        Dependency::Blocked(block_reason) => Step::new(
            Stage::Node,
            "its dataplane objects",
            Some(block_reason.to_problem().to_string()),
        ),
        Dependency::Object(object) if observed.satisfies(object) => {
            Step::new(Stage::Node, object, None)
        }
        Dependency::Object(object) => {
            let unknown_state =
                planner::diff::find_unknown_state(object, observed).map(|it| it.to_problem());
            let problem = last_status.failures.get(object).cloned().or(unknown_state);
            let cause = problem.map(|it| it.to_string()).or(blocked.clone());
            Step::new(Stage::Node, object, cause.or(Some("it is missing".to_owned())))
        }
    }));
    let mut advertisements = plan.desired().list_advertisements().map(|(it, _)| *it);
    Trace { steps, route: advertisements.find(|it| it.announcement == announcement) }
}

/// Returns the steps from the node to the peers. `problems` are those of the speaker's configuration.
fn trace_route(
    client: &mut dyn SpeakerClient,
    route: Advertisement,
    problems: &[String],
) -> Result<Vec<Step>, Problem> {
    let message = format!("{} in bgpd's table", route.announcement);
    let cause = match client.trace_advertisement(route)? {
        Progress::Selected { attributes, aggregate, peers } => {
            let message = format!("{message}, with {attributes}");
            let aggregate =
                aggregate.map(|it| format!(", within the aggregate {it}")).unwrap_or_default();
            let no_peer = peers
                .is_empty()
                .then(|| Step::new(Stage::Peer, "any", Some("FRR has no BGP peer".to_owned())));
            let peers = peers.into_iter().map(|(peer, cause)| {
                let hostname = peer.hostname.map(|it| format!(" ({it})")).unwrap_or_default();
                Step::new(Stage::Peer, format!("sent to {}{hostname}{aggregate}", peer.name), cause)
            });
            return Ok([Step::new(Stage::Frr, message, None)]
                .into_iter()
                .chain(peers)
                .chain(no_peer)
                .collect());
        }
        Progress::Outranked => "bgpd prefers another path, and sends only that".to_owned(),
        Progress::Absent(_) if !problems.is_empty() => problems.join("; "),
        Progress::Absent(cause) => cause.to_owned(),
    };
    Ok(vec![Step::new(Stage::Frr, message, Some(cause))])
}

pub(super) fn explain(server: &Server, subject: String) -> Result<Explanation, String> {
    let parsed = Subject::from(subject.as_str());
    let PartialExplanation { traces, notes, speaker_problems, view, floating_ips } =
        server.query_loop(move |it| trace_subject(it, &parsed))?;
    let routes = Vec::from_iter(traces.iter().filter_map(|trace| trace.route));
    let focus = Vec::from_iter(routes.iter().map(|it| it.announcement));
    let trace_routes = move |monitor: &mut RibMonitor| {
        routes
            .iter()
            .map(|it| trace_route(&mut *monitor.client, *it, &speaker_problems))
            .collect::<Result<Vec<_>, _>>()
    };
    let mut endings =
        if focus.is_empty() { Ok(Vec::new()) } else { server.health.query_speaker(trace_routes) }
            .map(Vec::into_iter);
    let faults =
        [check_floating_ips(&view, &floating_ips), server.health.list_faults(&view, &focus)]
            .concat();
    let mut explanation = Explanation {
        subject,
        announced: !focus.is_empty(),
        undeliverable: false,
        chains: Vec::new(),
        notes,
    };
    for Trace { mut steps, route } in traces {
        if let Some(Advertisement { announcement, .. }) = route {
            let fip = floating_ips.iter().find(|it| announcement.prefix == it.address.into());
            if let Some(FloatingIp { port, fixed_ip: Some(fixed_ip), .. }) = fip {
                steps[0].message += &format!(", for port {port} (fixed IP {fixed_ip})");
            }
            let causes = Vec::from_iter(
                faults
                    .iter()
                    .filter(|it| it.affects(announcement))
                    .map(|it| it.problem.to_string()),
            );
            steps.push(Step::new(
                Stage::Node,
                "delivery to OVN, and of the replies",
                (!causes.is_empty()).then(|| causes.join("; ")),
            ));
            explanation.undeliverable |= steps.iter().any(|it| !it.ok);
            match &mut endings {
                Ok(endings) => steps.extend(endings.next().unwrap_or_default()),
                Err(problem) => {
                    steps.push(Step::new(Stage::Frr, "bgpd", Some(problem.to_string())))
                }
            }
            explanation.announced &= steps.iter().any(|it| it.stage == Stage::Peer && it.ok);
        }
        explanation.chains.push(steps);
    }
    Ok(explanation)
}
