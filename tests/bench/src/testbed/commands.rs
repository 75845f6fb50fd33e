//! The commands that read the node and the database for themselves.

use std::time::Instant;

use anyhow::Result;

use super::Testbed;
use crate::cloud::{Chassis, Schema};
use crate::trial::Measure;

const BACKUP: &str = "/tmp/backup.db";
/// In the outbound prefix-list, before the entry that lets our prefixes pass.
const OTHER_ENTRIES: usize = 200;

impl Testbed {
    /// It leaves the node with no agent.
    pub(super) fn commands(&mut self, rounds: usize) -> Result<()> {
        let others = (1..=OTHER_ENTRIES)
            .map(|n| format!("ip prefix-list out seq {n} deny 240.{n}.0.0/16 le 32\n"));
        self.node().frr.vtysh(&format!(
            "configure\n{}ip prefix-list out seq 999 permit any
            router bgp 64999\naddress-family ipv4\nneighbor {} prefix-list out out",
            others.collect::<String>(),
            self.node().peer
        ))?;
        let database = if self.trial.cloud.schema == Schema::Northbound { "nb" } else { "sb" };
        let backup = format!("ovsdb-client backup unix:/run/ovn/ovn{database}_db.sock > {BACKUP}");
        self.lab.leaf.sh(&backup)?;
        let size = self.lab.leaf.run(&["stat", "--format=%s", BACKUP])?;
        self.samples.add(Measure::BackupBytes, size.trim().parse()?);

        let (id, host) = (Chassis::HERE.id(), Chassis::HERE.hostname());
        let offline =
            ["plan", "--backup", BACKUP, "--chassis", &id.to_string(), "--hostname", &host];
        let count = self.local_addresses().len();
        let [kept, checked, lost, new] = [
            format!("{count} unchanged"),
            format!("to announce: {count}"),
            format!("{count} to withdraw"),
            format!("{count} to announce"),
        ];
        self.command(rounds, Measure::EmptyPlan, &["plan"], (0, &kept))?;
        self.command(rounds, Measure::Check, &["check"], (0, &checked))?;
        self.node().agent.stop()?;
        self.command(1, Measure::Cleanup, &["cleanup", "--yes"], (0, &lost))?;
        self.command(rounds, Measure::FullPlan, &["plan"], (3, &new))?;
        self.command(rounds, Measure::Audit, &["audit", "--backup", BACKUP], (0, "Findings: 0"))?;
        self.command(rounds, Measure::OfflinePlan, &offline, (3, &new))
    }

    fn command(
        &mut self,
        rounds: usize,
        measure: Measure,
        args: &[&str],
        (code, text): (i32, &str),
    ) -> Result<()> {
        self.settle()?;
        for _ in 0..rounds {
            let start = Instant::now();
            let answer = self.node().command(&self.agent, args)?;
            self.samples.add(measure, start.elapsed().as_secs_f64());
            answer.expect(code, &[text])?;
        }
        Ok(())
    }
}
