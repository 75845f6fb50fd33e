//! `status` and `explain` on a node that is broken in one place after another.

use anyhow::{Result, ensure};
use lab::{Agent, Driver, Lab, Process, Signal, wait_until};
use serde_json::{Value, json};

use super::Operator;
use crate::fixture::{OnePort, WEB};
use crate::privileges::unprivileged;

const PEER: &str = "198.19.241.1";

pub fn status_and_explain_name_each_broken_link(agent: &Agent) -> Result<()> {
    let one = OnePort::in_lab(Lab::light_for(agent)?)?;
    let operator = Operator { node: &one.lab.nodes[0], agent };
    operator.expect(&["status"], 4, &["no ovn-bgp-agent is running"])?;
    operator.expect(&["explain"], 2, &["ADDRESS|PORT"])?;
    one.lab.start_agents(agent)?;
    one.expect_announced()?;
    all_is_well(&one, operator)?;
    rows_are_at_fault(&one, operator)?;
    the_node_is_at_fault(&one, operator)?;
    frr_is_at_fault(&one, operator)?;

    let central = &one.lab.central;
    let database = if agent.driver == Driver::Northbound { &central.nb } else { &central.sb };
    database.server.stop()?;
    operator.expect(&["status"], 3, &["state not ready", "bound not current for"])?;
    operator.expect(&["explain", WEB[0]], 3, &["bound database is not current"]).map(drop)
}

fn all_is_well(one: &OnePort, operator: Operator) -> Result<()> {
    let (id, network) = (&one.port.id, &one.public.row.uuid);
    let row = format!("{}/32 provider port {id} public announced", WEB[0]);
    let peer = format!("{PEER} leaf 64998 Established");
    let text = operator.expect(&["status"], 0, &["state ready", &row, &peer, "ipv4 1, ipv6 1"])?;
    let status = operator.expect(&["status", "--json"], 0, &[])?.json()?;
    let prefix = json!({
        "prefix": format!("{}/128", WEB[1]), "vni": null, "kind": "provider port", "source": id,
        "network": format!("neutron-{network}"), "network_name": "public", "port": null,
        "fixed_ip": null, "state": "announced", "undeliverable": false, "cause": null,
    });
    ensure!(status["prefixes"][1] == prefix && status["problems"] == json!([]), "{status}");

    let sent = format!("ok peer sent to {PEER}");
    operator.expect(&["explain", WEB[0]], 0, &["is announced", "br-ex", &sent])?;
    operator.expect(&["explain", &format!("{}/128", WEB[1])], 0, &["is announced"])?;
    operator.expect(&["explain", &"x".repeat(9000)], 1, &["longer than 8192 bytes"])?;
    let by_port = operator.expect(&["--json", "explain", id], 0, &[])?.json()?;
    ensure!(by_port["chains"].as_array().map(Vec::len) == Some(2), "{by_port}");

    ensure!(!text.stdout.contains('\x1b'), "a pipe got colour");
    let on_terminal = "[ -d /dev/pts ] || { mkdir /dev/pts; mount -t devpts devpts /dev/pts; }
        script -qec 'ovn-bgp-agent status' /dev/null";
    ensure!(operator.node.sh(on_terminal)?.contains("\x1b[32m"), "a terminal got no colour");

    let stranger = operator.agent.under(&["setpriv", "--reuid=nobody"]);
    operator.node.command(&stranger, &["status"])?.expect(1, &["only root and its own user"])?;
    let plainly = "echo '\"status\"' | $AS socat - ABSTRACT-CONNECT:ovn-bgp-agent || true";
    let reply = |user| operator.node.sh(&format!("AS='setpriv --reuid={user}'; {plainly}"));
    ensure!(reply("root")?.contains(WEB[0]), "root got no answer");
    ensure!(reply("nobody")?.is_empty(), "the daemon answered another user");
    Ok(())
}

fn rows_are_at_fault(one: &OnePort, operator: Operator) -> Result<()> {
    operator.expect(&["explain", "203.0.113.99"], 3, &["not found"])?;
    let port = one.public.port("other", &["203.0.113.11"])?;
    operator.expect_broken("203.0.113.11", "ovn", "not bound")?;
    if operator.agent.driver == Driver::Northbound {
        port.bind(operator.node)?;
        let move_to = |host| port.row.set_keys("options", &[("requested-chassis", host)]);
        move_to("cmp1")?;
        let both_names = r#""cmp1", and this node is called "cmp1.example.org""#;
        operator.expect_broken(&port.id, "ovn", both_names)?;
        operator.expect(&["status"], 3, &["PROBLEMS", both_names])?;
        move_to("far\x1b[2J\naway")?;
        operator.expect_broken(&port.id, "ovn", r#"hosted on "far\u{1b}[2J\naway""#)?;
    }
    port.delete()
}

fn the_node_is_at_fault(one: &OnePort, operator: Operator) -> Result<()> {
    const BLOCKED: &str = "203.0.113.13";
    let (node, foreign) = (operator.node, format!("{BLOCKED} dev eth0 table 1 proto static"));
    node.ip(&format!("route add {foreign}"))?;
    let port = one.public.port("blocked", &[BLOCKED])?;
    port.bind(node)?;
    operator.expect_broken(BLOCKED, "node route", "which is not ours, is in the way")?;
    operator.expect(&["status"], 3, &["state not ready", "held_back: route", "announced"])?;
    one.expect_announced()?;
    port.delete()?;
    operator.expect(&["status"], 0, &["state ready"])?;

    let patch = node.sh("ovs-vsctl list-ports br-ex")?;
    let patch = patch.trim();
    node.sh(&format!("ovs-vsctl del-port {patch}"))?;
    operator.expect_broken(WEB[0], "node", "has no ready patch port")?;
    operator.expect(&["status"], 0, &["waiting: bridge br-ex"])?;
    let localnet = patch.trim_start_matches("patch-").trim_end_matches("-to-br-int");
    node.sh(&format!("ovs-vsctl del-port patch-br-int-to-{localnet}"))?;
    node.patch_localnet(localnet, "physnet1")?;
    one.expect_announced()
}

fn frr_is_at_fault(one: &OnePort, operator: Operator) -> Result<()> {
    let frr = &operator.node.frr;
    let configure = |lines: &str| frr.vtysh(&format!("configure\nrouter bgp 64999\n{lines}"));
    configure(&format!("address-family ipv4 unicast\nneighbor {PEER} route-map nothing out"))?;
    one.lab.leaf.expect_routes(&[(operator.node, &WEB[1..])])?;
    operator.expect_broken(WEB[0], "peer", "route-map nothing")?;
    configure(&format!("neighbor {PEER} shutdown"))?;
    operator.expect_broken(WEB[1], "peer", "the session is Idle")?;
    operator.expect(&["status"], 3, &[&format!("BGP peer {PEER} is Idle")])?;

    frr.zebra.signal(Signal::SIGSTOP)?;
    one.public.port("late", &["203.0.113.12"])?.bind(operator.node)?;
    operator.expect_broken("203.0.113.12", "frr", "bgpd does not have it")?;
    operator.expect(&["status"], 3, &["missing_from_frr", "but not in FRR's table"])?;
    frr.bgpd.kill()?;
    operator.expect_broken(WEB[0], "frr", "bgpd.vty")?;
    operator.expect(&["status"], 3, &["frr not configured", "unverified"]).map(drop)
}

pub fn watch_follows_a_node_that_is_emptied(agent: &Agent) -> Result<()> {
    let one = OnePort::announced_by(&unprivileged(agent, ",+net_admin,+dac_override", "nogroup"))?;
    let node = &one.lab.nodes[0];
    let operator = Operator { node, agent };
    let its_own_user = unprivileged(agent, "", "nogroup");
    Operator { node, agent: &its_own_user }.expect(&["status"], 0, &[WEB[0]])?;
    let start = |name, args: &[&str]| {
        let process = Process::new(node, name, node.command_line(agent, args)?);
        process.start().map(|()| process)
    };
    let watch = start("watch", &["status", "--watch"])?;
    let stream = start("stream", &["status", "--watch", "--json"])?;
    watch.expect_logged(WEB[0])?;
    stream.expect_logged(WEB[0])?;
    node.agent.stop()?;
    watch.expect_logged("the daemon is not running")?;
    let impostor = "setpriv --reuid=nobody socat ABSTRACT-LISTEN:ovn-bgp-agent,fork /dev/null";
    let impostor = Process::new(node, "impostor", impostor.split(' '));
    impostor.start()?;
    operator.expect(&["status", "--wait-empty"], 1, &["is held by uid 65534"])?;
    drop(impostor);
    operator.expect(&["status"], 4, &[])?;
    node.agent.start()?;
    watch.expect_logged("the daemon answers again")?;
    operator.expect(&["status"], 0, &[])?;

    // While zebra stands still, bgpd goes on advertising what the node has withdrawn.
    let wait = start("wait", &["status", "--wait-empty"])?;
    node.frr.zebra.signal(Signal::SIGSTOP)?;
    one.port.delete()?;
    watch.expect_logged(&format!("+ {}/32 lingering", WEB[0]))?;
    operator.expect(&["status", "--wait-empty", "--timeout", "1"], 3, &["still in FRR's table"])?;
    one.expect_announced()?;
    ensure!(wait.is_running(), "--wait-empty returned while the leaf had the routes");
    node.frr.zebra.signal(Signal::SIGCONT)?;
    ensure!(wait.wait()?.success(), "--wait-empty failed: {}", wait.log()?);
    one.lab.leaf.expect_routes(&[])?;
    watch.expect_logged(&format!("- {}/32 lingering", WEB[0]))?;
    wait_until(|| {
        let lines = stream.log()?.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
        ensure!(lines.last().is_some_and(|it| it["prefixes"] == json!([])), "{lines:?}");
        Ok(())
    })
}
