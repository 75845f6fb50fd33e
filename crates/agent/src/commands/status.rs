//! `status`: once, until the node is empty, or change by change.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use super::{
    Exit,
    output::{BAD, BOLD, Cell, DOUBTFUL, GOOD, Output, Page},
};
use crate::{
    cli,
    control::{
        self, NoDaemon, Request,
        responses::{Connection, Peer, PrefixOrigin, State, Status},
    },
};

const POLL: Duration = Duration::from_millis(500);

pub fn run(args: &cli::Status, output: Output) -> anyhow::Result<Exit> {
    if args.wait_empty {
        return wait_until_empty(args.timeout, output);
    }
    let status = send_request()?;
    output.show(&status, |page| write(page, &status))?;
    if args.watch {
        let Err(error) = watch(&status, output);
        return Err(error);
    }
    Ok(Exit::success_if(status.problems.is_empty()))
}

fn send_request() -> anyhow::Result<Status> {
    control::send_request(&Request::Status)
}

/// Meanwhile it reports what remains on standard error.
pub fn wait_until_empty(timeout_seconds: Option<u32>, output: Output) -> anyhow::Result<Exit> {
    let (start, limit) = (Instant::now(), timeout_seconds.map(|it| Duration::from_secs(it.into())));
    let mut reported = None;
    loop {
        let (response, is_late) =
            (send_request(), limit.is_some_and(|limit| start.elapsed() >= limit));
        match response {
            Ok(status) if status.is_empty() || is_late => {
                output.show(&status, |page| {
                    write(page, &status);
                    page.list("LOCAL PORTS", &status.local_ports);
                })?;
                return Ok(Exit::success_if(status.is_empty()));
            }
            Ok(status) => {
                let counts @ (prefix_count, port_count) =
                    (status.prefixes.len(), status.local_ports.len());
                if reported.replace(counts) != Some(counts) && !output.json {
                    writeln!(
                        io::stderr(),
                        "waiting: prefixes {prefix_count}, local ports {port_count}"
                    )
                    .ok();
                }
                thread::sleep(POLL);
            }
            Err(error) if is_late || !error.is::<control::Busy>() => return Err(error),
            _ => thread::sleep(POLL),
        }
    }
}

/// It outlasts a restart of the daemon.
fn watch(first: &Status, output: Output) -> anyhow::Result<!> {
    let (mut before, mut answered) = (list_facts(first), true);
    loop {
        thread::sleep(POLL);
        let response = send_request().map_err(|error| match error.is::<NoDaemon>() {
            true => "the daemon is not running".to_owned(),
            false => format!("{error:#}"),
        });
        let time = chrono::Local::now().format("%H:%M:%S").to_string();
        let answered_before = std::mem::replace(&mut answered, response.is_ok());
        let status = match response {
            Ok(status) => status,
            Err(why) if answered_before => {
                let notice = serde_json::json!({ "error": why });
                output.show(&notice, |page| page.row([time.into(), Cell::new(BAD, &why)]))?;
                continue;
            }
            Err(_) => continue,
        };
        let now = list_facts(&status);
        if now == before && answered_before {
            continue;
        }
        output.show(&status, |page| {
            if !answered_before {
                page.row([&time, "the daemon answers again"]);
            }
            let ended = before.difference(&now).map(|fact| (DOUBTFUL, '-', fact));
            for (style, sign, fact) in
                ended.chain(now.difference(&before).map(|it| (BOLD, '+', it)))
            {
                page.row([(&time).into(), Cell::new(style, format!("{sign} {fact}"))]);
            }
        })?;
        before = now;
    }
}

/// All of a status that does not change by the clock alone.
fn list_facts(status: &Status) -> BTreeSet<String> {
    let prefixes = status.prefixes.iter().map(|it| {
        let [prefix, kind, source, _] = it.origin.cells();
        let origin = it.origin.kind.as_ref().map(|_| format!(" ({kind} {source})"));
        format!("{prefix} {}{}", it.state.name(), origin.unwrap_or_default())
    });
    let databases = status.databases.iter();
    let databases =
        databases.filter_map(|it| Some(format!("{} at {}", it.name, it.remote.as_ref()?)));
    let peers = status.peers.iter().flatten().map(|it| format!("peer {} {}", it.name, it.state));
    let flags = [(status.ready, "ready"), (status.demoted, "demoted"), (status.drained, "drained")];
    let flags = flags.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name.to_owned());
    let texts = status.problems.iter().chain(&status.skipped).cloned();
    prefixes.chain(databases).chain(peers).chain(flags).chain(texts).collect()
}

/// The problems come last, where a long table does not scroll them away.
fn write(page: &mut Page, status: &Status) {
    write_summary(page, status);
    if let Some(peers) = status.peers.as_ref().filter(|peers| !peers.is_empty()) {
        page.headings(["PEER", "HOST", "AS", "STATE", "PREFIXES SENT", "LAST ERROR"]);
        peers.iter().for_each(|peer| write_peer(page, peer));
    }
    if status.prefixes.is_empty() {
        page.gap();
        page.line("No prefixes.");
    } else {
        page.headings(PrefixOrigin::HEADINGS.into_iter().chain(["STATE"]));
    }
    for prefix in &status.prefixes {
        let style = match prefix.state {
            _ if prefix.undeliverable => BAD,
            State::Announced => GOOD,
            State::Waiting | State::Unverified => DOUBTFUL,
            State::HeldBack | State::NotSent | State::MissingFromFrr | State::StaleInRib => BAD,
        };
        let undeliverable = if prefix.undeliverable { ", undeliverable" } else { "" };
        let cause = prefix.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let state = Cell::new(style, format!("{}{undeliverable}{cause}", prefix.state.name()));
        page.row(prefix.origin.cells().map(Cell::from).into_iter().chain([state]));
    }
    page.list("SKIPPED", &status.skipped);
    page.list("PROBLEMS", status.problems.iter().map(|problem| Cell::new(BAD, problem)));
}

fn write_summary(page: &mut Page, status: &Status) {
    let Status { version, driver, method, layout, .. } = status;
    let mut field = |name: &str, value: Cell| page.row([Cell::new(BOLD, name), value]);
    field("agent", format!("{version}, {driver}, method {method}, layout {layout}").into());
    if let (Some(chassis), Some(hostname)) = (&status.chassis, &status.hostname) {
        field("chassis", format!("{chassis} on {hostname}").into());
    }
    let demoted = if status.demoted { ", and its routes are demoted" } else { "" };
    field("state", format_flag(status.ready, "ready", &format!("not ready{demoted}")));
    if status.drained {
        field("drained", Cell::new(DOUBTFUL, "yes, until `undrain`"));
    }
    for Connection { name, remote, seconds, .. } in &status.databases {
        let connected = format!("{} for {seconds} s", remote.as_deref().unwrap_or_default());
        field(
            name,
            format_flag(remote.is_some(), &connected, &format!("not current for {seconds} s")),
        );
    }
    field("frr", format_flag(status.frr_configured, "configured", "not configured"));
}

fn write_peer(page: &mut Page, peer: &Peer) {
    let sent: Vec<_> =
        peer.prefixes_sent.iter().map(|(family, count)| format!("{family} {count}")).collect();
    page.row([
        (&peer.name).into(),
        peer.hostname.as_deref().unwrap_or("-").into(),
        peer.asn.map_or("-".to_owned(), |asn| asn.to_string()).into(),
        format_flag(peer.state == "Established", &peer.state, &peer.state),
        sent.join(", ").into(),
        peer.last_error.as_deref().unwrap_or("-").into(),
    ]);
}

fn format_flag(holds: bool, yes: &str, no: &str) -> Cell {
    if holds { Cell::new(GOOD, yes) } else { Cell::new(BAD, no) }
}
