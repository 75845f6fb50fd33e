//! The probes and the metrics, and the alert rules and the dashboard that go with them.

use std::fs;

use anyhow::{Context, Result, ensure};
use lab::{Agent, Node};
use serde_json::{Value, json};

use super::Operator;
use crate::fixture::{OnePort, WEB};

const PROJECT: &str = "/mnt/shared/project";
const PREFIX: &str = "ovn_bgp_agent_";

pub fn probes_and_metrics_follow_the_node_and_suit_prometheus(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(&agent.set("demote_routes_after", "1"))?;
    let node = &one.lab.nodes[0];
    let operator = Operator { node, agent };
    operator.expect_page("/readyz", 200, &["ok"])?;
    let broken = one.public.port("broken", &["203.0.113.11"])?;
    broken.row.set(json!({"addresses": format!("{} 203.0.113.999", broken.mac)}))?;
    broken.bind(node)?;
    one.expect_agent_reacts()?;
    node.ip(&format!("rule delete to {}", WEB[0]))?;
    let page = operator.expect_metrics(&[
        "ready 1",
        r#"prefixes{state="announced"} 2"#,
        r#"exposures{kind="provider_port"} 2"#,
        r#"skips{reason="malformed",fault="true"} 1"#,
        r#"bgp_peers{state="established"} 1"#,
        r#"database_connected{database="northbound"} 1"#,
        "repairs_total 1",
    ])?;
    ensure!(!page.contains("203.0.113."), "an address is in a label:\n{page}");
    ensure!(!page.contains("reaction_seconds_count 0"), "no reaction was timed");
    suits_prometheus(node, &page)?;

    one.lab.central.nb.server.stop()?;
    operator.expect_page("/readyz", 503, &["northbound database is not current"])?;
    operator.expect_metrics(&[r#"database_connected{database="northbound"} 0"#, "demoted 1"])?;
    one.lab.central.nb.server.start()?;
    node.frr.bgpd.kill()?;
    operator.expect_page("/readyz", 503, &["FRR cannot be reached"])?;
    operator.expect_metrics(&["ready 0", "frr_up 0", "frr_configured 0"])?;
    operator.expect_page("/healthz", 200, &["ok"])?;
    node.frr.start()?;
    operator.expect_page("/readyz", 200, &["ok"]).map(drop)
}

fn suits_prometheus(node: &Node, page: &str) -> Result<()> {
    let read = |path| fs::read_to_string(format!("{PROJECT}/{path}")).context(path);
    let (alerts, manual) =
        (read("deploy/monitoring/alerts.yml")?, read("docs/guides/operating.md")?);
    let (tests, dashboard) =
        (read("deploy/monitoring/alerts.test.yml")?, read("deploy/monitoring/dashboard.json")?);

    // As recording rules, the dashboard's queries meet the real parser.
    let dashboard: Value = dashboard.parse()?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let queries: Vec<_> = targets.filter_map(|target| target["expr"].as_str()).collect();
    ensure!(queries.len() >= panels.len(), "a panel has no query");
    let rule = |(at, query): (usize, &&str)| json!({"record": format!("query{at}"), "expr": query.replace("$__rate_interval", "5m")});
    let rules: Vec<_> = queries.iter().enumerate().map(rule).collect();
    node.write("/run/queries", json!({"groups": [{"name": "all", "rules": rules}]}).to_string())?;
    node.write("/run/metrics", page)?;
    node.sh(&format!(
        "promtool check metrics </run/metrics
        promtool check rules /run/queries
        promtool test rules {PROJECT}/deploy/monitoring/alerts.test.yml"
    ))?;

    ensure!(queries.iter().all(|query| query.contains(PREFIX)), "a query names no metric");
    let variables = dashboard["templating"].to_string();
    for text in queries.into_iter().chain([alerts.as_str(), &variables]) {
        text.split(PREFIX).skip(1).try_for_each(|selector| ensure_selects(selector, page))?;
    }
    for alert in alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        ensure!(tests.contains(&format!("alertname: {alert}\n")), "{alert} is not tested");
        ensure!(manual.contains(&format!("`{alert}`")), "{alert} is not in the runbook");
    }
    for line in page.lines().filter_map(|line| line.strip_prefix("# TYPE ovn_bgp_agent_")) {
        let name = line.split(' ').next().unwrap_or_default();
        ensure!(manual.contains(&format!("`{name}`")), "the manual lacks the metric {name}");
    }
    Ok(())
}

/// `text` starts with a metric's name. That and each label value that it asks for must be real.
fn ensure_selects(text: &str, page: &str) -> Result<()> {
    let end = text.find(|it: char| !it.is_ascii_lowercase() && it != '_').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let is_sample = |line: &&str| line.split(['{', ' ']).next() == Some(&format!("{PREFIX}{name}"));
    let samples: String = page.lines().filter(is_sample).collect();
    ensure!(!samples.is_empty(), "there is no metric {name}");
    let matchers = rest.strip_prefix('{').and_then(|it| it.split('}').next()).unwrap_or_default();
    for (label, values) in matchers.split(", ").filter_map(|it| it.split_once('=')) {
        let label = label.trim_end_matches('!');
        for value in values.trim_matches(['~', '"']).split('|').filter(|_| label != "instance") {
            ensure!(
                samples.contains(&format!("{label}=\"{value}\"")),
                "{name} has no {label} {value}"
            );
        }
    }
    Ok(())
}
