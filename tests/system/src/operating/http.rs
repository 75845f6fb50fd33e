//! The agent in a place that is not made for it: rude clients, a taken port, a container's `/proc`.

use std::io::{Read, Write};
use std::net::TcpListener;

use anyhow::{Result, ensure};
use lab::{Agent, Signal};

use super::{HTTP, Operator};
use crate::fixture::OnePort;

pub fn bad_clients_a_busy_port_and_read_only_sysctls_stop_nothing(agent: &Agent) -> Result<()> {
    let one = OnePort::new()?;
    let node = &one.lab.nodes[0];
    let operator = Operator { node, agent };
    let container = "mkdir -p /run/host; mount --bind /proc/sys /run/host
        mount --bind -o ro /proc/sys /proc/sys; exec \"$@\"";
    let contained = agent.under(&["unshare", "--mount", "sh", "-ec", container, "sh"]);
    node.start_agent(&contained.set("http_listen", "off"))?;
    operator.expect(&["status"], 3, &["Read-only file system", "see sysctl_directory"])?;
    ensure!(node.sh("ss -Hltnp")?.matches("ovn-bgp-agent").count() == 0, "it listens though off");

    let squatter = node.enter(|| Ok(TcpListener::bind(HTTP)?))?;
    node.start_agent(&contained.set("sysctl_directory", "/run/host"))?;
    node.agent.expect_logged("http_listen")?;
    one.expect_announced()?;
    ensure!(node.read("/proc/sys/net/ipv4/conf/br-ex/proxy_arp")? == "1\n", "no proxy ARP");
    drop(squatter);
    operator.expect_page("/readyz", 200, &["ok"])?;

    let half_a_request = |_| {
        let mut stream = operator.connect()?;
        stream.write_all(b"GET /metrics HT")?;
        Ok(stream)
    };
    let mut slow = (0..60).map(half_a_request).collect::<Result<Vec<_>>>()?;
    operator.expect_page("/healthz", 200, &["ok"])?;
    one.expect_agent_reacts()?;
    for (request, status) in [
        (format!("GET /{}", "x".repeat((8 << 10) - 5)), 431),
        ("\x00\x01 nonsense\r\n\r\n".to_owned(), 400),
        ("POST /metrics HTTP/1.1\r\n\r\n".to_owned(), 501),
        ("GET /other HTTP/1.0\r\n\r\n".to_owned(), 404),
        ("HEAD /readyz?verbose HTTP/1.1\r\n\r\n".to_owned(), 200),
    ] {
        let (got, _) = operator.send(&request)?;
        ensure!(got == status, "{request:.30?} got {got}, not {status}");
    }

    node.frr.bgpd.signal(Signal::SIGSTOP)?;
    operator.expect_metrics(&["frr_up 0", r#"prefixes{state="unverified"} 2"#])?;
    node.frr.bgpd.signal(Signal::SIGCONT)?;
    for stream in &mut slow {
        let ended = stream.read(&mut [0]);
        let is_reset = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ConnectionReset;
        ensure!(matches!(ended, Ok(0)) || ended.as_ref().is_err_and(is_reset), "kept: {ended:?}");
    }
    Ok(())
}
