//! `check`: each thing is broken in turn, and must be found, with a remedy.

use anyhow::{Context, Result, ensure};
use lab::{Agent, Node, wait_until};
use serde_json::Value;

use crate::fixture::{OnePort, WEB};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(each_fault_is_found_with_its_remedy),
    once!(its_verdict_on_a_filter_is_frrs_own).thorough(),
    once!(certificates_are_read_and_dated).thorough(),
];

const PEER: &str = "198.19.241.1";

/// Checks that the findings which are not `ok` are these: `level subject: part of the text`.
fn expect(node: &Node, agent: &Agent, expected: &[&str]) -> Result<Vec<Value>> {
    let code = if expected.iter().any(|it| it.starts_with("fault")) { 3 } else { 0 };
    let answer = node.command(agent, &["check", "--json"])?.expect(code, &[])?.json()?;
    let mut findings = answer["findings"].as_array().context("no findings")?.clone();
    findings.retain(|finding| finding["level"] != "ok");
    // The lab's frr.conf lacks the agent's lines and has long timers. Other tests cover those warnings.
    findings.retain(|finding| finding["subject"] != "frr.conf" && finding["subject"] != "timers");
    let fits = |(finding, expected): (&Value, &&str)| {
        let text = |key: &str| finding[key].as_str().unwrap_or_default();
        let (head, part) = expected.split_once(": ").unwrap_or_default();
        head == format!("{} {}", text("level"), text("subject"))
            && format!("{}; {}", text("what"), text("remedy")).contains(part)
            && !text("remedy").is_empty()
    };
    let all_fit = findings.len() == expected.len() && findings.iter().zip(expected).all(fits);
    ensure!(all_fit, "expected {expected:#?}, not {:#}", Value::from(findings));
    Ok(findings)
}

fn configure(node: &Node, family: &str, line: &str) -> Result<String> {
    node.frr.vtysh(&format!("configure\nrouter bgp 64999\naddress-family {family}\n{line}"))
}

fn each_fault_is_found_with_its_remedy(agent: &Agent) -> Result<()> {
    let OnePort { lab, port, .. } = OnePort::new()?;
    let (node, bare) = (&lab.nodes[0], lab.nodes[0].state()?);
    let expect = |agent: &Agent, expected: &[&str]| expect(node, agent, expected);
    let subjects = [
        "config",
        "capabilities",
        "sockets",
        "certificates",
        "kernel",
        "forwarding",
        "rp_filter",
        "frr",
        "filters",
        "python agent",
    ];
    let subjects = subjects.map(|subject| format!("ok {subject}"));
    node.command(agent, &["check"])?.expect(0, &subjects.each_ref().map(String::as_str))?;
    node.state()?.ensure_same_as(&bare)?;
    ensure!(
        !node.enter(|| Ok(dataplane::has_link_kind("no-such-kind")?))?,
        "the probe always succeeds"
    );

    expect(&agent.set("bgp_AS", "x"), &["fault config: /run/command.conf:"])?;
    expect(
        &agent.set("bgp_AS", "65001").set("bgp_nick", "a"),
        &["warning config: bgp_nick", "fault frr: bgp_AS is 65001"],
    )?;
    let powerless = agent.under(&["setpriv", "--bounding-set=-net_admin"]);
    expect(
        &powerless,
        &["fault capabilities: AmbientCapabilities", "warning kernel: CAP_NET_ADMIN"],
    )?;

    // The remedies are commands that work.
    node.sh(
        "cd /proc/sys/net; echo 0 > ipv4/conf/br-ex/forwarding; echo 0 > ipv6/conf/all/forwarding
        echo 1 > ipv4/conf/all/rp_filter; echo 1 > ipv6/conf/br-ex/disable_ipv6",
    )?;
    let sysctls = [
        "fault kernel: IPv6 is off",
        "fault forwarding: ipv4/conf/br-ex",
        "fault forwarding: ipv6/conf/all",
        "warning rp_filter: eth0",
    ];
    for finding in expect(agent, &sysctls)? {
        node.sh(finding["remedy"]
            .as_str()
            .and_then(|it| it.split(',').next())
            .unwrap_or_default())?;
    }

    node.frr.vtysh("configure\nip prefix-list nets seq 5 permit 203.0.113.0/24")?;
    configure(
        node,
        "ipv4",
        &format!(
            "neighbor {PEER} prefix-list nets out\nexit\naddress-family ipv6\nno neighbor {PEER} activate"
        ),
    )?;
    wait_until(|| {
        expect(
            agent,
            &[
                "fault filters: prefix-list nets keeps 203.0.113.10/32",
                "fault filters: no peer is activated for ipv6",
            ],
        )
    })?;

    node.frr.stop()?;
    node.sh("mv /run/openvswitch/br-ex.mgmt /run; ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings=physnet1:br-ex,b:br-none")?;
    port.row.set_keys("options", &[("requested-chassis", "cmp1")])?;
    port.row.set_keys("external_ids", &[("neutron:host_id", "cmp1")])?;
    let (flows, frr) = ("fault sockets: the flows of br-ex", "fault frr: start FRR");
    let (mapping, near) = ("fault node: b:br-none", "warning cloud: this node is called");
    expect(agent, &[flows, frr, "fault cloud: announces nothing", mapping, near])?;
    node.ovs.server.stop()?;
    let pathless = agent.under(&["sh", "-c", "PATH=$(dirname $(command -v $0)) exec $0 \"$@\""]);
    let programs = ["fault programs: vtysh", "fault programs: ovs-ofctl"];
    let sockets = ["fault sockets: ovsdb_connection", "fault sockets: ovn_nb_connection", frr];
    expect(&pathless, &[&programs[..], &sockets].concat())?;
    Ok(())
}

fn its_verdict_on_a_filter_is_frrs_own(agent: &Agent) -> Result<()> {
    let OnePort { lab, .. } = OnePort::announced_by(agent)?;
    let node = &lab.nodes[0];
    node.frr.vtysh(
        "configure
        ip prefix-list hosts seq 5 permit 203.0.113.0/24 ge 32
        ipv6 prefix-list hosts seq 5 permit 2001:db8::/32 le 64
        ip prefix-list all seq 5 deny 203.0.113.10/32
        ip prefix-list all seq 10 permit any
        ipv6 prefix-list all seq 5 permit any
        route-map only4 permit 10
        match ip address prefix-list hosts
        route-map not4 deny 10
        match ip address prefix-list hosts
        route-map not4 permit 20
        route-map ghost permit 10
        match ip address prefix-list undefined",
    )?;
    let filters = [
        "prefix-list hosts",
        "prefix-list all",
        "prefix-list undefined",
        "route-map only4",
        "route-map not4",
        "route-map ghost",
        "route-map undefined",
    ];
    for filter in filters {
        let set = |no| {
            ["ipv4", "ipv6"]
                .map(|it| configure(node, it, &format!("{no}neighbor {PEER} {filter} out")))
        };
        set("").into_iter().try_for_each(|done| done.map(drop))?;
        let said = node.command(agent, &["check"])?.expect(3, &[])?.stdout;
        let passed = WEB.into_iter().filter(|it| !said.contains(&format!("{filter} keeps {it}/")));
        lab.leaf
            .expect_routes(&[(node, &Vec::from_iter(passed))])
            .with_context(|| format!("{filter}:\n{said}"))?;
        set("no ").into_iter().try_for_each(|done| done.map(drop))?;
        lab.leaf.expect_routes(&[(node, &WEB)])?;
    }

    node.frr.vtysh("configure\nrouter bgp 64999\nbgp ebgp-requires-policy")?;
    let lacking = "fault filters: (RFC 8212)";
    wait_until(|| expect(node, agent, &[lacking, lacking]))?;
    node.frr.vtysh(
        "configure\nrouter bgp 64999\nno bgp ebgp-requires-policy\nneighbor 198.19.241.3 remote-as 7",
    )?;
    wait_until(|| expect(node, agent, &["warning peers: 198.19.241.3 is"]))?;
    lab.leaf.frr.stop()?;
    wait_until(|| {
        expect(node, agent, &["fault peers: 198.19.241.1 is", "fault peers: 198.19.241.3 is"])
    })?;
    node.frr
        .vtysh("configure\nrouter bgp 64999\nno neighbor 198.19.241.1\nno neighbor 198.19.241.3")?;
    expect(node, agent, &["fault peers: FRR has no BGP peer"])?;
    Ok(())
}

fn certificates_are_read_and_dated(agent: &Agent) -> Result<()> {
    let OnePort { lab, .. } = OnePort::new()?;
    let node = &lab.nodes[0];
    node.sh(r#"cd /tmp
        new() {
            name=$1; shift
            openssl req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -x509v1 \
                -subj /CN=$name -keyout $name.key -out $name.pem "$@"
        }
        new ca -days 900
        signed="-CA ca.pem -CAkey ca.key"
        new good $signed -days 395
        new soon $signed -days 10
        new old $signed -not_before 20200101000000Z -not_after 20210101000000Z"#)?;
    let server = &lab.central.nb.server;
    let command = "ovsdb-server /run/ovn/ovnnb_db.db --remote=punix:/run/ovn/ovnnb_db.sock --remote=pssl:6641 \
                   --private-key=/tmp/good.key --certificate=/tmp/good.pem --ca-cert=/tmp/ca.pem";
    server.set_command(command.split_whitespace().map(String::from).collect());
    server.restart()?;
    node.sh("ovs-vsctl set Open_vSwitch . external_ids:ovn-nb-remote=ssl:198.19.240.1:6641")?;
    let with = |certificate: &str, key: &str| {
        agent
            .set_in("ovn", "ovn_nb_certificate", &format!("/tmp/{certificate}.pem"))
            .set_in("ovn", "ovn_nb_private_key", &format!("/tmp/{key}.key"))
            .set_in("ovn", "ovn_nb_ca_cert", "/tmp/ca.pem")
    };
    node.command(&with("good", "good"), &["check"])?
        .expect(0, &["/tmp/good.pem is valid for 39"])?;
    expect(node, &with("soon", "soon"), &["warning certificates: /tmp/soon.pem is valid for"])?;
    for (certificate, key, cause) in [
        ("old", "old", "has expired"),
        ("good", "soon", "/tmp/soon.key"),
        ("none", "good", "No such file"),
    ] {
        let cause = format!("fault certificates: {cause}");
        expect(node, &with(certificate, key), &["fault sockets: northbound", &cause])?;
    }
    Ok(())
}
