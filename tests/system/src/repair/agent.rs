//! The agent is killed, started twice, or stuck.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lab::{Agent, Process, in_parallel, wait_until, wait_until_with_timeout};

use super::{RepairFixture, scenarios};
use crate::faults::{self, kernel::STALE};
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[
    once!(a_killed_or_second_agent_does_no_harm).in_each_layout(),
    once!(killed_before_any_netlink_request_it_converges).in_each_layout().thorough(),
    once!(a_stuck_loop_ends_the_process).in_each_layout().thorough(),
    once!(with_the_default_timers_three_faults_at_once_are_repaired).in_each_layout().thorough(),
];

fn a_killed_or_second_agent_does_no_harm(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    fixture.run_scenarios(scenarios![a_second_agent_refuses_to_start])?;
    kill_all_through_a_pass(&fixture, 5)
}

fn killed_before_any_netlink_request_it_converges(agent: &Agent) -> Result<()> {
    kill_all_through_a_pass(&RepairFixture::new(agent)?, 1)
}

fn a_second_agent_refuses_to_start(fixture: &RepairFixture) -> Result<()> {
    let second = Process::new(fixture.node(), "second", COMMAND);
    second.start()?;
    ensure!(second.wait()?.code() == Some(1), "the second agent did not fail");
    ensure!(second.log()?.contains("already running"), "it said: {}", second.log()?);
    fixture.expect_reaction(&[])?;
    fixture.expect_whole()
}

const COMMAND: [&str; 3] = ["ovn-bgp-agent", "--config-file", Agent::CONFIG];

/// Gives the agent a reconcile with much to add and to remove, and kills it at its first request to
/// the kernel; then at a later one, and so on until a reconcile gets through.
fn kill_all_through_a_pass(fixture: &RepairFixture, stride: usize) -> Result<()> {
    let (node, withdrawals) = (fixture.node(), fixture.lab.leaf.record_withdrawals()?);
    let mut damage = String::from("ovs-ofctl del-flows br-ex cookie=999/-1\n");
    for role in ["the link br-ex.100", "an IPv4 rule", "an IPv6 default route"] {
        damage += &(fixture.node_objects.with_role(role)?.command("delete") + "\n");
    }
    let stale = faults::kernel::stale_announcement(&fixture.node_objects);
    for request in (1..).step_by(stride) {
        node.agent.kill()?;
        stale.inject(node, || node.sh(&damage).map(drop))?;
        let inject = format!("--inject=sendto:signal=KILL:when={request}");
        let strace = ["strace", "--output=/dev/null", "--trace=sendto", &inject];
        let doomed =
            Process::new(node, &format!("agent{request}"), strace.into_iter().chain(COMMAND));
        doomed.start()?;
        let got_through = wait_until(|| {
            let (ended, done) = (!doomed.is_running(), doomed.log()?.contains("in step with OVN"));
            ensure!(ended || done, "the agent has neither died nor finished its pass");
            Ok(done)
        })?;
        drop(doomed);

        let mark = fixture.log_mark()?;
        wait_until(|| {
            // A traced process releases the node a moment after its tracer has ended.
            if !node.agent.is_running() {
                node.agent.start()?;
            }
            ensure!(!fixture.logged(mark, &["in step with OVN"])?.is_empty(), "no pass yet");
            Ok(())
        })?;
        fixture.expect_whole().with_context(|| format!("killed at request {request}"))?;
        let mut lost = withdrawals.seen()?;
        lost.retain(|prefix| !STALE.contains(&prefix.as_str()));
        ensure!(lost.is_empty(), "killed at request {request}, it withdrew {lost:?}");
        if got_through {
            ensure!(request > stride * 2, "the agent was hardly ever killed");
            println!("killed at {} points of a pass", request / stride);
            break;
        }
    }
    Ok(())
}

/// A pipe in the place of `rt_tables` blocks its reader for ever, as a dead file server would.
fn a_stuck_loop_ends_the_process(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    let node = fixture.node();
    node.sh("cd /etc/iproute2; mv rt_tables kept; mkfifo rt_tables")?;
    node.sh(&fixture.node_objects.with_role("an IPv4 sysctl")?.command("delete"))?;
    wait_until_with_timeout(Duration::from_secs(180), || {
        ensure!(!node.agent.is_running(), "the stuck agent still runs");
        Ok(())
    })?;
    ensure!(node.agent.wait()?.code() == Some(1), "the agent did not report failure");
    fixture.expect_log(0, &["ERROR"])?;
    fixture.expect_routes(&[], &[])?;

    node.sh("cd /etc/iproute2; mv kept rt_tables")?;
    node.agent.start()?;
    fixture.expect_whole()
}

/// The one test here that the Python agent can pass, and so the one that compares the two.
fn with_the_default_timers_three_faults_at_once_are_repaired(agent: &Agent) -> Result<()> {
    let fixture = RepairFixture::new(agent)?;
    let node = fixture.node();
    node.start_agent(agent)?;
    fixture.expect_reaction(&[])?;
    let views = [
        ("a rule is deleted", "ip rule | sort"),
        ("our flows are deleted", "ovs-ofctl --no-stats dump-flows br-ex | sort"),
    ];
    let before = in_parallel(views, |(_, view)| node.sh(view))?;
    node.frr.bgpd.kill()?;
    fixture.lab.leaf.expect_routes(&[])?;
    node.frr.start()?;
    let start = Instant::now();
    node.sh(&fixture.node_objects.with_role("an IPv4 rule")?.command("delete"))?;
    node.sh("ovs-ofctl del-flows br-ex cookie=999/-1")?;
    let print = |what| println!("{:>6.1} s  {what}", start.elapsed().as_secs_f32());
    in_parallel(views.iter().zip(&before).map(Some).chain([None]), |view| {
        let Some(((what, view), before)) = view else {
            return fixture.expect_routes(&[], &[]).map(|()| print("bgpd is killed"));
        };
        wait_until_with_timeout(Duration::from_secs(400), || {
            ensure!(node.sh(view)? == *before, "not repaired: {what}");
            Ok(())
        })?;
        print(what);
        Ok(())
    })?;
    Ok(())
}
