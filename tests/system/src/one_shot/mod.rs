//! The commands that need no daemon: `plan`, `check` and `cleanup`.

pub mod check;
pub mod cleanup;
pub mod methods;
pub mod plan;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use lab::{Agent, Node, NodeState, wait_until};
use serde_json::Value;

/// One field of each member of a JSON list.
fn fields<'a>(list: &'a Value, name: &'a str) -> impl Iterator<Item = &'a str> {
    list.as_array().into_iter().flatten().filter_map(move |it| it[name].as_str())
}

/// A host route is a bare address, as the leaf shows it.
fn prefixes(list: &Value) -> BTreeSet<String> {
    let bare = |prefix: &str| {
        prefix.trim_end_matches(if prefix.contains(':') { "/128" } else { "/32" }).to_owned()
    };
    fields(list, "prefix").map(bare).collect()
}

fn ensure_prefixes(list: &Value, expected: &[&str]) -> Result<()> {
    let expected: BTreeSet<_> = expected.iter().map(|it| it.to_string()).collect();
    ensure!(prefixes(list) == expected, "expected {expected:?}, not {list:#}");
    Ok(())
}

/// Plans with no daemon running, starts one, and checks that it does just that. Returns the plan.
fn plan_and_start(node: &Node, agent: &Agent) -> Result<Value> {
    let before = node.state()?;
    let plan = node.command(agent, &["plan", "--json"])?.expect(3, &[])?.json()?;
    node.state()?.ensure_same_as(&before)?;

    let from = node.agent.log().unwrap_or_default().len();
    node.start_agent(&agent.set("debug", "true"))?;
    wait_until(|| node.command(agent, &["plan"])?.expect(0, &["Nothing to change."]))?;

    let has_stand_ins = plan["notes"].to_string().contains("stand-ins");
    let comparable = |change: String| {
        let is_stand_in = has_stand_ins && change.starts_with("add flow");
        let blur = |c: char| !(is_stand_in && c.is_ascii_hexdigit());
        // A new link inherits forwarding, and the kernel adds routes for its addresses.
        let by_kernel = change.ends_with("/forwarding=1")
            || change.starts_with("remove route") && change.contains(" dev lo-");
        (!by_kernel).then(|| change.chars().filter(|c| blur(*c)).collect::<String>())
    };
    let steps = fields(&plan["changes"], "action").zip(fields(&plan["changes"], "object"));
    let planned: BTreeSet<_> = steps
        .filter_map(|(action, object)| {
            comparable(format!("{} {object}", action.replace("correct", "update")))
        })
        .collect();
    wait_until(|| {
        let log = node.agent.log()?;
        let messages = log[from..].lines().filter_map(|line| Some(line.split_once("] ")?.1));
        let is_change =
            |it: &&str| ["add ", "update ", "remove "].iter().any(|verb| it.starts_with(verb));
        let made: BTreeSet<_> =
            messages.filter(is_change).filter_map(|it| comparable(it.into())).collect();
        let (missing, unplanned) = (&planned - &made, &made - &planned);
        ensure!(made == planned, "not made: {missing:#?}\nnot foretold: {unplanned:#?}");
        Ok(())
    })?;
    ensure_frr_foretold(&plan["frr"], &node.state()?.changes_since(&before))?;
    Ok(plan)
}

/// Each line that came is in the script, and each that went has a `no` for it or for its block.
fn ensure_frr_foretold(script: &Value, changes: &[String]) -> Result<()> {
    let script: Vec<_> =
        script.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let script: BTreeSet<_> = script.into_iter().map(str::trim).collect();
    // FRR shows an empty block for each VRF that it knows, and none for a link without lines.
    let is_empty_block = |change: &&String| {
        (change[2..].starts_with("frr vrf ") || change.starts_with("- frr interface "))
            && !change.contains('>')
    };
    for change in changes.iter().filter(|change| !is_empty_block(change)) {
        let planned = if let Some(path) = change.strip_prefix("+ frr ") {
            path.split(" > ").all(|line| script.contains(line))
        } else if let Some(path) = change.strip_prefix("- frr ") {
            let mut removed = script.iter().filter_map(|line| line.strip_prefix("no "));
            let reverted =
                path.rsplit_once(" > no ").is_some_and(|(_, line)| script.contains(line));
            reverted || removed.any(|words| path.split(" > ").any(|line| line.starts_with(words)))
        } else {
            true
        };
        ensure!(planned, "{change:?} is not in {script:#?}");
    }
    Ok(())
}

/// Stops the daemon, cleans up, and checks that only what the manual says is left.
fn clean_up(node: &Node, agent: &Agent, bare: &NodeState) -> Result<Value> {
    node.agent.stop()?;
    let answer = node.command(agent, &["cleanup", "--yes", "--json"])?.expect(0, &[])?.json()?;
    ensure!(answer["carried_out"] == true, "{answer:#}");
    expect_bare(node, bare)?;
    node.command(agent, &["cleanup"])?.expect(0, &["Nothing to change."])?;
    Ok(answer)
}

fn expect_bare(node: &Node, bare: &NodeState) -> Result<()> {
    let stays =
        ["+ sysctl ", "+ table ", "[l3mdev-table]", " link br-ex:", "+ address br-ex inet6 fe80:"];
    wait_until(|| {
        let mut left = node.state()?.changes_since(bare);
        left.retain(|line| !stays.iter().any(|it| line.contains(it)));
        ensure!(left.is_empty(), "the node still differs: {left:#?}");
        Ok(())
    })
}
