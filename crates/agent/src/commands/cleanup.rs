//! `cleanup`: a reconcile that desires nothing, with a pause after its withdrawals.

use std::{
    collections::BTreeSet,
    io,
    io::{BufRead, Write},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use config::Config;
use model::{advertisement::Announcement, problem::Problem};
use planner::{
    Plan,
    desired::BlockReason,
    routing::{RoutingConfig, list_speaker_links},
};
use serde::Serialize;
use speaker::{ConfigPlan, SpeakerClient};

use super::{
    Exit,
    check::python,
    output::Output,
    plan::{
        filter_originated, report,
        report::{Report, Step, UnannouncedPrefix},
    },
};
use crate::{
    cli,
    control::{
        lock::{AlreadyRunning, NodeLock},
        responses::PrefixOrigin,
    },
    daemon,
    daemon::host::Host,
};

/// OVN's database identifies only a few of the Python agent's objects, so the wait is short.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(15);
const SPEAKER_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);
/// For the withdrawals to cross the fabric, and the packets under way to arrive.
const DRAIN: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Response {
    #[serde(flatten)]
    list: Report,
    /// Whether the list was carried out. The problems then say what is left.
    carried_out: bool,
}

/// What is to go.
struct Teardown {
    announcements: BTreeSet<Announcement>,
    routing: RoutingConfig,
    list: Report,
}

pub fn run(args: &cli::Cleanup, config: &Config, output: Output) -> anyhow::Result<Exit> {
    daemon::check_privileges()?;
    let _lock = NodeLock::acquire().map_err(|error| match error.is::<AlreadyRunning>() {
        true => anyhow!("the daemon or another cleanup is running on this node; stop it first"),
        false => error,
    })?;
    if let Some(pid) = python::find()? {
        bail!("the Python agent runs as process {pid}, and would put it all back; stop it first");
    }
    let mut host = Host::load_snapshot(config, DATABASE_TIMEOUT)?;
    if host.planner.vswitch.is_none() {
        let cause =
            host.databases.list_outages().next().map(|it| it.to_string()).unwrap_or_default();
        bail!("only Open vSwitch can tell which tables and flows are ours, and {cause}");
    }
    let mut client = speaker::create_client();
    let Teardown { announcements, routing, mut list } = plan_teardown(&mut host, &mut *client);
    if !output.json {
        output.print(|page| list.write(page))?;
    }
    let carried_out = !list.changes_nothing() && (args.yes || !output.json && is_confirmed()?);
    if carried_out {
        list.problems = remove(&mut host, &mut *client, &announcements, &routing)?;
    }
    let (is_empty, is_clean) = (list.changes_nothing(), list.problems.is_empty());
    let response = Response { list, carried_out };
    output.show(&response, |page| match carried_out {
        true if is_clean => page.line("All that was listed is removed."),
        true => report::write_problems(page, &response.list.problems),
        false if is_empty => {}
        false => page.line("Nothing was removed."),
    })?;
    Ok(Exit::success_if(is_clean && (carried_out || is_empty)))
}

fn plan_teardown(host: &mut Host, client: &mut dyn SpeakerClient) -> Teardown {
    host.planner.prepare_teardown(host.node.observed());
    let (planner, mut observed) = (&host.planner, host.node.observed().clone());
    let announcements = planner.ownership.announced(&observed);
    let (changes, _) = Plan::nothing().dry_run(&planner.ownership, &mut observed);
    let routing = planner.build_teardown_routing_config(&observed);

    let absence = |it: &Announcement| UnannouncedPrefix {
        origin: PrefixOrigin::new(*it, planner.exposures.as_deref()),
        cause: None,
    };
    let spared = planner.ownership.spared();
    let spared = spared.map(|link| format!("link {link} stays, since something not ours needs it"));
    let mut list = Report {
        withdraw: announcements.iter().map(absence).collect(),
        changes: changes.iter().map(Step::from).collect(),
        notes: spared.collect(),
        problems: unreadable(host),
        ..Report::default()
    };
    if planner.exposures.is_none() {
        let note = "without OVN's database, the Python agent's proxy neighbours cannot be told \
                    from yours, and stay";
        list.notes.push(note.to_owned());
    }
    match client.plan_config(&routing) {
        Ok(plan) => list.add_speaker_plan(ConfigPlan { missing_instance: None, ..plan }),
        Err(problem) => list.problems.push(problem),
    }
    Teardown { announcements, routing, list }
}

/// The daemon misses the node's own OVN only once it knows the cloud, which a cleanup need not.
fn unreadable(host: &Host) -> Vec<Problem> {
    let local_ovn =
        host.is_local_ovn_unreadable().then(|| BlockReason::LocalOvnUnknown.to_problem());
    host.list_read_errors().chain(local_ovn).collect::<BTreeSet<_>>().into_iter().collect()
}

fn is_confirmed() -> anyhow::Result<bool> {
    write!(io::stderr(), "\nRemove all this? [y/N] ")?;
    let mut reply = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut reply).context("cannot read the reply")?;
    Ok(matches!(reply.trim_ascii().to_ascii_lowercase().as_slice(), b"y" | b"yes"))
}

/// Returns what went wrong.
fn remove(
    host: &mut Host,
    client: &mut dyn SpeakerClient,
    announcements: &BTreeSet<Announcement>,
    routing: &RoutingConfig,
) -> anyhow::Result<Vec<Problem>> {
    let failures = host.apply_plan(&Plan::withdrawal(), || ())?.failures;
    if let Some(failure) = failures.first() {
        let message = format!("{failure}; nothing else was removed, since that is still announced");
        return Ok(vec![Problem { message, ..failure.to_problem() }]);
    }
    let mut problems = Vec::from_iter(await_withdrawal(announcements, client));
    // Whatever keeps FRR from this is reported with its other lines.
    let context = host.planner.get_context(host.node.observed());
    if client.remove_config(&RoutingConfig::release_links(context)).is_err()
        && client.may_use_links()
    {
        let links: BTreeSet<_> = list_speaker_links(context).collect();
        problems.extend(links.iter().map(|link| {
            let message = format!("link {link} stays, since zebra has not released it");
            Problem::new("link_in_use_by_zebra", message)
                .with_remedy("start bgpd and repeat the cleanup")
        }));
        host.planner.ownership.used_by_speaker = links;
    }
    let failures = host.apply_plan(&Plan::nothing(), || ())?.failures;
    problems.extend(failures.iter().map(|it| it.to_problem()).chain(unreadable(host)));
    problems.extend(client.remove_config(routing).unwrap_or_else(|problem| vec![problem]));
    Ok(problems)
}

/// A prefix may stay because the operator originates it too, so that does not stop the cleanup.
fn await_withdrawal(
    announcements: &BTreeSet<Announcement>,
    client: &mut dyn SpeakerClient,
) -> Option<Problem> {
    let deadline = Instant::now() + SPEAKER_TIMEOUT;
    // An FRR that cannot be reached is reported with its lines.
    while let Some(first) = filter_originated(announcements, client).ok()?.first() {
        if Instant::now() > deadline {
            return Some(Problem::new(
                "prefix_lingering",
                format!("FRR still had {first} after {SPEAKER_TIMEOUT:?}"),
            ));
        }
        thread::sleep(POLL);
    }
    if !announcements.is_empty() {
        thread::sleep(DRAIN);
    }
    None
}
