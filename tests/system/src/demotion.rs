//! A node that is cut off from the database, but not from the fabric.
//!
//! ```text
//! cmp1 --- leaf1 --- spine --- leaf2 --- cmp2
//! ```

use anyhow::{Result, ensure};
use lab::{Agent, Frr, Host, Lab, Process, in_parallel, wait_until};

use crate::fixture::{WEB, public_network};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(stale_routes_lose_and_stay_with_an_as_for_each_host),
    once!(stale_routes_lose_and_stay_with_ibgp_up_to_the_leaves),
    once!(stale_routes_lose_and_stay_with_ibgp_throughout).thorough(),
];

const GATEWAY: [&str; 2] = ["203.0.113.2", "2001:db8:1::2"];

/// The AS numbers from left to right.
type Numbers = [u32; 5];

fn stale_routes_lose_and_stay_with_an_as_for_each_host(agent: &Agent) -> Result<()> {
    // Here even the stale node's own leaf takes the longer way.
    cut_off(agent, [65101, 65001, 65000, 65002, 65102], &["spine", "leaf1"])
}

fn stale_routes_lose_and_stay_with_ibgp_up_to_the_leaves(agent: &Agent) -> Result<()> {
    cut_off(&agent.set("kernel_layout", "compact"), [65001, 65001, 65000, 65002, 65002], &["spine"])
}

fn stale_routes_lose_and_stay_with_ibgp_throughout(agent: &Agent) -> Result<()> {
    cut_off(agent, [64999; 5], &["spine", "leaf1"])
}

fn cut_off(agent: &Agent, numbers: Numbers, observers: &[&str]) -> Result<()> {
    let lab = Lab::with_nodes(2)?;
    let (cmp1, cmp2) = (&lab.nodes[0], &lab.nodes[1]);
    let routers = fabric(&lab, numbers)?;
    let observers: Vec<_> =
        routers.iter().filter(|(host, _)| observers.contains(&&*host.name)).collect();
    let expect = |addresses: &[&str], towards: fn(&str) -> &str| {
        let each = observers
            .iter()
            .flat_map(|(host, _)| addresses.iter().map(move |address| (host, address)));
        in_parallel(each, |(host, address)| {
            wait_until(|| reaches(host, address, towards(&host.name)))
        })
    };

    let relay = ["socat", "UNIX-LISTEN:/run/nb.sock,fork,unlink-early", "TCP:198.19.240.1:6641"];
    let relay = Process::new(cmp1, "relay", relay);
    relay.start()?;
    let agent = agent.set("demote_routes_after", "2").set("prefer_new_routes_for", "1");
    let in_as = |number: u32| agent.set("bgp_AS", &number.to_string());
    cmp1.start_agent(&in_as(numbers[0]).set_in("ovn", "ovn_nb_connection", "unix:/run/nb.sock"))?;
    cmp2.start_agent(&in_as(numbers[4]))?;
    let public = public_network(&lab)?;
    public.vm("web", &WEB, cmp1)?;
    let gateway = lab.cloud.router("router", &[])?.gateway(&public, &GATEWAY, &[cmp1])?;
    expect(&[WEB, GATEWAY].concat(), |_| "left")?;
    let leaf1 = &routers[0].1;
    leaf1.vtysh("debug bgp updates in")?;

    relay.kill()?;
    wait_until(|| expect_origin(leaf1, WEB[0], "incomplete"))?;
    gateway.schedule(&[cmp2])?;
    expect(&GATEWAY, |_| "right")?;
    expect(&WEB, |_| "left")?;
    cmp1.expect_status("/demoted", true)?;

    // A restart during the outage must not promote what is stale.
    cmp1.agent.restart()?;
    cmp1.expect_status("/demoted", true)?;
    let log = leaf1.bgpd.log()?;
    let from_cmp1 =
        log.lines().filter(|line| line.contains("198.18.0.1") && line.contains(" rcvd "));
    let promoted = |line: &&str| line.contains("origin i") || line.contains("origin e");
    let harm: Vec<_> = from_cmp1
        .skip_while(|line| !line.contains("origin ?"))
        .filter(|line| promoted(line))
        .collect();
    let withdrawn = |line: &&str| {
        line.contains("198.18.0.1") && (line.contains("withdrawn") || line.contains("DENIED"))
    };
    let withdrawn: Vec<_> =
        log.lines().filter(withdrawn).filter(|line| line.contains(WEB[0])).collect();
    ensure!(
        log.contains("origin ?") && harm.is_empty() && withdrawn.is_empty(),
        "{harm:#?} {withdrawn:#?}"
    );

    relay.start()?;
    wait_until(|| expect_origin(leaf1, WEB[0], "EGP"))?;
    expect(&WEB, |_| "left").map(drop)
}

fn expect_origin(router: &Frr, address: &str, origin: &str) -> Result<()> {
    let paths = router.show_bgp(&format!("ipv4 unicast {address}/32"))?;
    ensure!(paths.contains(&format!("Origin {origin}")), "{paths}");
    Ok(())
}

/// The only route leads out of `link`, and a ping is answered.
fn reaches(router: &Host, address: &str, link: &str) -> Result<()> {
    let family = if address.contains(':') { "-6" } else { "-4" };
    let route = router.run(&["ip", family, "route", "show", address])?;
    ensure!(
        route.matches(" dev ").count() == 1 && route.contains(link),
        "{} has {route}",
        router.name
    );
    let source = if address.contains(':') { "2001:db8:e::" } else { "198.18.9." };
    let source = format!("{source}{}", if router.name == "spine" { 2 } else { 1 });
    router.run(&["ping", "-n", "-c1", "-W1", "-I", &source, address]).map(drop)
}

/// Cables the two leaves and the spine between the nodes, in place of the lab's own leaf.
fn fabric(lab: &Lab, numbers: Numbers) -> Result<Vec<(Host, Frr)>> {
    let routers = [Host::new("leaf1")?, Host::new("spine")?, Host::new("leaf2")?];
    let chain: [&Host; 5] = [&lab.nodes[0], &routers[0], &routers[1], &routers[2], &lab.nodes[1]];
    for (link, pair) in chain.windows(2).enumerate() {
        pair[0].cable("right", pair[1], "left")?;
        for (host, name, end) in [(pair[0], "right", 1), (pair[1], "left", 2)] {
            host.ip(&format!(
                "link set {name} up
                address add 198.18.{link}.{end}/30 dev {name}
                address add 2001:db8:d:{link}::{end}/64 dev {name}"
            ))?;
        }
    }
    // Each router has a loopback address, which answers find along the chain.
    for (at, host) in chain.iter().enumerate() {
        host.forward()?;
        let routes = (1..=3).map(|router| match at.cmp(&router) {
            std::cmp::Ordering::Equal => {
                format!("address add 198.18.9.{at} dev lo\naddress add 2001:db8:e::{at} dev lo")
            }
            order => {
                let (link, end) = if order.is_lt() { (at, 2) } else { (at - 1, 1) };
                format!(
                    "route add 198.18.9.{router} via 198.18.{link}.{end}
                    route add 2001:db8:e::{router} via 2001:db8:d:{link}::{end}"
                )
            }
        });
        host.ip(&format!("link set lo up\n{}", routes.collect::<Vec<_>>().join("\n")))?;
    }

    in_parallel([(&lab.nodes[0], 0), (&lab.nodes[1], 4)], |(node, at)| {
        node.write(Frr::CONFIG, frr_config(numbers, at))?;
        node.frr.restart()
    })?;
    in_parallel(routers.into_iter().zip(1..), |(host, at)| {
        let frr = Frr::new(&host, &frr_config(numbers, at))?;
        frr.start()?;
        Ok((host, frr))
    })
}

/// With `graceful-shutdown`, as deployments have it, so that local preference decides nothing.
fn frr_config(numbers: Numbers, at: usize) -> String {
    let left = at.checked_sub(1).map(|left| (left, format!("198.18.{left}.1")));
    let right = (at < 4).then(|| (at + 1, format!("198.18.{at}.2")));
    let mut config = format!(
        "frr defaults datacenter
bgp route-map delay-timer 1
route-map nothing deny 10
router bgp {}
 bgp router-id 198.18.9.{}
 bgp graceful-shutdown
 bgp bestpath as-path multipath-relax
",
        numbers[at],
        at + 10
    );
    for (other, peer) in left.into_iter().chain(right) {
        let policy = match at {
            0 | 4 => "route-map nothing in",
            _ if numbers[other] == numbers[at] => "route-reflector-client",
            _ => "activate",
        };
        config += &format!(
            " neighbor {peer} remote-as {}\n neighbor {peer} timers 60 180\n neighbor {peer} timers connect 1\n",
            numbers[other]
        );
        for family in ["ipv4", "ipv6"] {
            config += &format!(
                " address-family {family} unicast
  neighbor {peer} activate
  neighbor {peer} next-hop-self force
  neighbor {peer} {policy}
 exit-address-family
"
            );
        }
    }
    config
}
