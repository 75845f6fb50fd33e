//! `explain`.

use std::collections::BTreeSet;

use config::Config;
use model::{explain::Subject, inventory::ChassisRecord};

use super::{
    Exit,
    output::{BAD, Cell, DOUBTFUL, GOOD, Output, Page},
};
use crate::{
    cli,
    commands::cloud::{ANY_CHASSIS, Cloud, simulate_node},
    control,
    control::{
        Request,
        responses::{Explanation, Stage, Step},
    },
};

/// What is missing after the first broken link mostly follows from it, so its cause is left out.
fn write_chain(page: &mut Page, chain: &[Step]) {
    page.gap();
    let mut is_broken = false;
    for Step { stage, ok, message, cause } in chain {
        let (style, mark) = match (ok, is_broken) {
            (true, _) => (GOOD, "ok"),
            (false, false) => (BAD, "BROKEN"),
            (false, true) => (DOUBTFUL, "missing"),
        };
        page.row([Cell::new(style, mark), stage.name().into(), message.into()]);
        if let Some(cause) = cause.as_ref().filter(|_| !is_broken) {
            page.row(["".into(), "".into(), Cell::new(BAD, format!("^ {cause}"))]);
        }
        // Peers stand side by side, and each has a cause of its own.
        is_broken |= !ok && *stage != Stage::Peer;
    }
}

pub fn run(args: &cli::Explain, output: Output) -> anyhow::Result<Exit> {
    let explanation: Explanation = control::send_request(&Request::Explain(args.subject.clone()))?;
    let result = match (explanation.announced, explanation.undeliverable) {
        (true, false) => "is announced by this node",
        (true, true) => "is announced by this node, which cannot deliver its packets",
        (false, _) => "is not announced by this node",
    };
    show(&explanation, result, output)
}

/// Evaluates the rows for each chassis that they place the subject on.
pub fn run_offline(args: &cli::Explain, config: &Config, output: Output) -> anyhow::Result<Exit> {
    let (mut cloud, subject) =
        (Cloud::load(&args.backup, config)?, Subject::from(args.subject.as_str()));
    let mut explain_on = |it: &ChassisRecord| {
        let (planner, _) = simulate_node(
            config,
            &it.id,
            &it.hostname,
            it.bridge_mappings.as_deref().unwrap_or_default(),
        );
        planner
            .chassis
            .map(|chassis| cloud.rows.driver.explain(&subject, &chassis, &planner.settings))
            .unwrap_or_default()
    };
    // From a chassis that hosts nothing, each row's reason names the chassis that does.
    let mappings =
        cloud.inventory.physnets.iter().map(|physnet| format!("{physnet}:br-ex,")).collect();
    let elsewhere = explain_on(&ChassisRecord {
        id: "-".to_owned(),
        hostname: "-".to_owned(),
        bridge_mappings: Some(mappings),
        ..Default::default()
    });
    let names = match &args.chassis {
        Some(name) => vec![name.clone()],
        None => elsewhere
            .iter()
            .filter_map(|it| Some(it.result.as_ref().err()?.find_chassis()?.to_string()))
            .collect(),
    };
    let hosts = Vec::from_iter(
        cloud.chassis.iter().filter(|it| names.contains(&it.id) || names.contains(&it.hostname)),
    );
    if let (Some(name), []) = (&args.chassis, &hosts[..]) {
        anyhow::bail!("no row names the chassis {name:?}");
    }
    let mut findings = Vec::from_iter(
        hosts
            .iter()
            .flat_map(|host| explain_on(host).into_iter().map(|it| (host.hostname.as_str(), it))),
    );
    if hosts.is_empty() {
        findings.extend(elsewhere.into_iter().map(|it| (ANY_CHASSIS, it)));
    }
    let announcers = Vec::from_iter(BTreeSet::from_iter(
        findings.iter().filter(|(_, it)| it.result.is_ok()).map(|(host, _)| *host),
    ));
    let chains = findings.iter().map(|(host, finding)| {
        let step = Step::from(finding);
        vec![Step { message: format!("on chassis {host}: {}", step.message), ..step }]
    });
    let explanation = Explanation {
        subject: args.subject.clone(),
        announced: !announcers.is_empty(),
        undeliverable: false,
        chains: chains.collect(),
        notes: Vec::from_iter(
            findings
                .is_empty()
                .then(|| "that address or name is not found in OVN's database".to_owned()),
        ),
    };
    let result = match announcers[..] {
        [] => "should not be announced".to_owned(),
        _ => format!("should be announced by chassis {}", announcers.join(" and ")),
    };
    show(&explanation, &result, output)
}

fn show(explanation: &Explanation, result: &str, output: Output) -> anyhow::Result<Exit> {
    let is_reachable = explanation.announced && !explanation.undeliverable;
    output.show(explanation, |page| {
        page.line(Cell::new(
            if is_reachable { GOOD } else { BAD },
            format!("{} {result}", explanation.subject),
        ));
        explanation.notes.iter().for_each(|note| page.line(note));
        explanation.chains.iter().for_each(|chain| write_chain(page, chain));
    })?;
    Ok(Exit::success_if(is_reachable))
}
