//! The JSON keys, metrics and exit codes of a running agent, against `testdata/golden`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use lab::Agent;
use serde_json::Value;

use super::Operator;
use crate::fixture::{OnePort, WEB};

const GOLDEN: &str = include_str!("../../../../testdata/golden/runtime-names.txt");

/// Keys whose values come from a fixed set.
const ENUMERATED_KEYS: [&str; 6] = ["action", "kind", "level", "stage", "state", "subject"];

fn collect_paths(value: &Value, path: &str, names: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, field)| collect_paths(field, &format!("{path}.{key}"), names));
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| collect_paths(item, &format!("{path}[]"), names));
        }
        Value::String(text)
            if ENUMERATED_KEYS.iter().any(|key| path.ends_with(&format!("[].{key}"))) =>
        {
            names.insert(format!("{path} = {text}"));
        }
        _ => _ = names.insert(path.to_owned()),
    }
}

pub fn json_keys_metrics_and_exit_codes_match_the_golden_file(agent: &Agent) -> Result<()> {
    let agent = &agent.set("denied_prefixes", "2001:db8::/32").set("denied_networks", "unknown");
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let (operator, mut names) = (Operator { node, agent }, BTreeSet::new());
    let mut record = |command: &[&str], exit_code, texts: &[&str]| {
        let answer = operator.expect(&[command, &["--json"]].concat(), exit_code, texts)?;
        collect_paths(&answer.json()?, command[0], &mut names);
        anyhow::Ok(())
    };
    operator.expect(&["status"], 4, &[])?;
    operator.expect(&["status", "--no-such-flag"], 2, &[])?;
    record(&["plan"], 3, &[])?;
    node.start_agent(agent)?;
    record(&["explain", WEB[0]], 0, &[])?;
    record(&["explain", WEB[1]], 3, &[])?;
    record(&["status"], 3, &["\"announced\""])?;
    record(&["check"], 3, &[])?;
    record(&["audit"], 0, &[])?;
    let metrics = operator.expect_page("/metrics", 200, &[])?;
    node.agent.expect_logged("in step with OVN")?;
    node.agent.expect_logged(&format!("announced {}/32", WEB[0]))?;
    node.agent.stop()?;
    record(&["cleanup"], 3, &[])?;

    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let series = samples.filter_map(|line| Some(line.rsplit_once(' ')?.0));
    names.extend(series.map(|it| it.replace(env!("CARGO_PKG_VERSION"), "VERSION")));
    let actual: String = names.iter().map(|name| format!("{name}\n")).collect();
    ensure!(actual == GOLDEN, "the public names are now:\n{actual}(end of names)");
    Ok(())
}
