//! A node that the Python agent runs with `exposing_method = vrf` changes hands, and back.

use anyhow::{Result, ensure};
use lab::{Agent, Vtep, wait_until};

use super::{Log, OTHER, OTHER_ROUTER, PUBLIC, PUBLIC_ROUTER, TAGGED, Testbed, expect_exchange};
use crate::fixture::WEB;
use crate::harness::{Test, once};

pub const TESTS: &[Test] = &[once!(from_python_and_back_nothing_is_withdrawn).thorough()];

fn from_python_and_back_nothing_is_withdrawn(agent: &Agent) -> Result<()> {
    const LATE: &str = "203.0.113.11";
    let testbed = &Testbed::new(1)?;
    testbed.explaining(|| {
        let (node, vtep) = (&testbed.lab.nodes[0], &testbed.vtep);
        let far = vtep.route(100)?;
        let public = testbed.annotated("public", None, PUBLIC, ("l3", 100))?;
        let vlan = testbed.annotated("vlan", Some(300), OTHER, ("l3", 100))?;
        for network in [&public, &vlan] {
            network.row.annotate(&[("rt", "['64997:100', '1:2']")])?;
        }
        let vms =
            [(public.vm("web", &WEB, node)?, WEB), (vlan.vm("tagged", &TAGGED, node)?, TAGGED)];
        vms.iter().try_for_each(|(vm, _)| vm.port.expect_up())?;
        let expect_served = |more: &[&str]| {
            let routers = [PUBLIC_ROUTER, OTHER_ROUTER];
            vtep.expect_routes(
                100,
                &[(node, &WEB), (node, &TAGGED), (node, &routers), (node, more)],
            )?;
            vms.iter()
                .try_for_each(|(vm, addresses)| expect_exchange(&far, &Vtep::CLIENT, vm, addresses))
        };
        let run_python = || {
            let (log, python) =
                (Log::from_now(node), Agent::python().set("exposing_method", "vrf"));
            node.start_agent(
                &python.set("evpn_local_ip", &node.address).set("reconcile_interval", "2"),
            )?;
            wait_until(|| {
                let syncs =
                    log.lines_with(&["Running reconciliation loop to ensure routes"])?.len();
                ensure!(syncs >= 2, "the Python agent has begun {syncs} syncs");
                Ok(())
            })?;
            log.ensure_none(&["Unexpected exception"])
        };
        run_python()?;
        expect_served(&[])?;
        node.agent.stop()?;

        let pings = far.keep_pinging(&[WEB, TAGGED].concat())?;
        let records = [testbed.lab.leaf.record_withdrawals()?, vtep.record_withdrawals()?];
        let log = Log::from_now(node);
        testbed.start(&agent.set("exposing_method", "vrf"))?;
        log.node.expect_status("/ready", true)?;
        let late = public.vm("late", &[LATE], node)?;
        expect_served(&[LATE])?;
        pings.ensure_none_lost()?;
        log.ensure_none(&["WARNING"])?;
        // The Python agent also announces its IPv6 helper addresses, which no guest needs.
        let list_withdrawn = |index: usize| -> Result<Vec<String>> {
            Ok(records[index]
                .seen()?
                .into_iter()
                .filter(|it| !it.contains("fd53:d91e:400:7f17:"))
                .collect())
        };
        for index in 0..records.len() {
            let seen = list_withdrawn(index)?;
            ensure!(seen.is_empty(), "the takeover withdrew {seen:?}");
        }

        // The migration guide's step before a rollback.
        let options = agent.set("exposing_method", "vrf").set("evpn_local_ip", &node.address);
        node.reload_agent(&options.set("prefer_new_routes_for", "1"))?;
        wait_until(|| node.command(&options, &["explain", LATE])?.expect(0, &["origin EGP"]))?;
        run_python()?;
        late.stop()?;
        expect_served(&[])?;
        // This also shows that the records can see a withdrawal.
        let seen = list_withdrawn(0)?;
        ensure!(
            seen.len() == 1 && seen.iter().all(|it| it.contains(LATE)),
            "the rollback withdrew {seen:?}"
        );
        Ok(())
    })
}
