//! `cargo xtask demo`: the agent at work, as a client outside the cloud sees it.

use std::env;
use std::fs;
use std::io::{IsTerminal, stdin};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use lab::cloud::{Mode, Segment};
use lab::runner::{Job, Runner};
use lab::{Agent, ECHO_PORT, Host, Lab, Layout, Node, log_tails, wait_until};

use crate::workspace;

const WEB: [&str; 2] = ["203.0.113.10", "2001:db8:1::10"];
const GATEWAY: &str = "203.0.113.2";
const FLOATING: &str = "203.0.113.20";

#[derive(clap::Args)]
pub struct Args {
    /// Keep the lab up afterwards, with a shell in it
    #[arg(long)]
    shell: bool,
    /// compact runs on this machine's kernel; classic may have to build a guest kernel first
    #[arg(long, default_value = "compact")]
    layout: Layout,
    /// Set when this program has started itself inside the lab
    #[arg(long, hide = true)]
    inside: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if args.inside {
        return tell(args).inspect_err(|_| eprint!("{}", log_tails().unwrap_or_default()));
    }
    ensure!(!args.shell || stdin().is_terminal(), "--shell needs a terminal");
    let command = ["xtask", "demo", "--inside", "--layout", args.layout.name()];
    let job = Job::new(command.into_iter().chain(args.shell.then_some("--shell")));
    let compact = args.layout == Layout::Compact;
    let runner = if compact { Runner::for_compact_layout() } else { Runner::new() }?;
    println!("The {} layout, on {}.", args.layout.name(), runner.kernel());
    let job = job.userspace_datapath(compact).share(env::current_exe()?, "xtask");
    workspace::run_with_agent_on(&runner, job, args.shell)
}

fn tell(&Args { shell, layout, .. }: &Args) -> Result<()> {
    println!(
        "
A cloud with no shared layer 2, on real OVN, Open vSwitch and FRR:

                      +-- cmp1   web   {}, {}
    client --- leaf --+          blue  tenant VM, with floating IP {FLOATING}
                (BGP) +-- cmp2   green tenant VM
                      +-- cmp3   their router's gateway, {GATEWAY}",
        WEB[0], WEB[1]
    );
    let step = Step::begin("1. The cloud comes up, with no agent");
    let lab = Lab::with_nodes(3)?;
    let (cloud, client) = (&lab.cloud, &lab.client);
    let (cmp1, cmp2, cmp3) = (&lab.nodes[0], &lab.nodes[1], &lab.nodes[2]);
    let public = cloud.provider_network(
        "public",
        &[Segment::Flat("physnet1")],
        &["203.0.113.0/24", "2001:db8:1::/64"],
    )?;
    let private = cloud.tenant_network("private", &["10.0.0.0/24"])?;
    let gateway =
        cloud.router("router", &[&private])?.gateway(&public, &[GATEWAY], &[cmp3, cmp2, cmp1])?;
    let web = public.vm("web", &WEB, cmp1)?;
    let blue = private.vm("blue", &["10.0.0.11"], cmp1)?;
    let green = private.vm("green", &["10.0.0.12"], cmp2)?;
    let floating = gateway.floating_ip(FLOATING, &blue.port, Mode::Distributed)?;
    for vm in [&web, &blue, &green] {
        vm.port.expect_up()?;
    }
    gateway.expect_on(cmp3)?;
    step.say("the VMs run");
    ensure!(
        lab.leaf.routes()?.is_empty() && client.ping(WEB[0]).is_err(),
        "web is reachable without an agent"
    );
    step.say(&format!("the leaf has no route, and a ping to {} fails", WEB[0]));

    let step = Step::begin("2. ovn-bgp-agent starts on each node");
    lab.start_agents(&Agent::ours().layout(layout))?;
    for (address, node) in [(WEB[0], cmp1), (WEB[1], cmp1), (FLOATING, cmp1), (GATEWAY, cmp3)] {
        step.learn(&lab, address, node)?;
    }
    client.expect_pings(&WEB)?;
    step.say("web answers the client's ping, in IPv4 and IPv6");
    client.expect_service(FLOATING, ECHO_PORT, "blue")?;
    step.say(&format!("blue answers at {FLOATING}"));

    let step = Step::begin("3. The floating IP moves from blue to green");
    floating.move_to(&green.port)?;
    step.learn(&lab, FLOATING, cmp2)?;
    client.expect_service(FLOATING, ECHO_PORT, "green")?;
    step.say(&format!("green answers at {FLOATING}"));

    let step = Step::begin("4. cmp3 loses its uplink, and the gateway fails over");
    lab.leaf.unplug(cmp3)?;
    gateway.expect_on(cmp2)?;
    step.say("OVN's BFD notices, and moves the gateway to cmp2");
    step.learn(&lab, GATEWAY, cmp2)?;
    client.expect_pings(&[GATEWAY])?;
    step.say("the gateway answers the client's ping");

    println!("\nThe leaf's routes now:");
    for (prefix, nodes) in lab.leaf.routes()? {
        println!("    {prefix:<16} via {}", Vec::from_iter(nodes).join(", "));
    }
    if shell {
        lab.leaf.plug(cmp3)?;
        open_shell(&[client, &lab.leaf, cmp1, cmp2, cmp3, &web.guest, &blue.guest, &green.guest])?;
    }
    Ok(())
}

/// A part of the story. Its times count from its beginning.
struct Step(Instant);

impl Step {
    fn begin(title: &str) -> Self {
        println!("\n{title}");
        Self(Instant::now())
    }

    fn say(&self, what: &str) {
        println!("  {:>6.2} s  {what}", self.0.elapsed().as_secs_f32());
    }

    fn learn(&self, lab: &Lab, address: &str, node: &Node) -> Result<()> {
        wait_until(|| {
            let via = lab.leaf.routes()?.remove(address).unwrap_or_default();
            ensure!(via.iter().eq([&node.name]), "the leaf has {address} via {via:?}");
            Ok(())
        })?;
        self.say(&format!("the leaf routes {address} to {}", node.name));
        Ok(())
    }
}

fn open_shell(hosts: &[&Host]) -> Result<()> {
    let mut profile = String::from("PS1='lab# '\n");
    for host in hosts {
        let [net, mount, uts] = host.namespace_paths();
        profile +=
            &format!("alias {}='nsenter --net={net} --mount={mount} --uts={uts}'\n", host.name);
    }
    fs::write("/tmp/profile", profile)?;
    let names: Vec<&str> = hosts.iter().map(|host| host.name.as_str()).collect();
    println!(
        "
The lab stays up until you exit, with cmp3 plugged in again. Logs are in /tmp/logs.
Put a host's name before a command to run it there: {}.
    client ping {FLOATING}
    leaf vtysh -c 'show bgp ipv4'
    cmp1 ip rule
",
        names.join(", ")
    );
    Command::new("bash").args(["--rcfile", "/tmp/profile"]).status()?;
    Ok(())
}
