//! Cold starts: from starting the process on an unprogrammed node, to its last announcement.

use std::net::IpAddr;
use std::time::Instant;

use anyhow::{Result, ensure};
use lab::wait_until;

use super::Testbed;
use crate::trial::{CUT_OFF, Implementation, Measure, Reach};

impl Testbed {
    pub(super) fn cold_start(&mut self) -> Result<()> {
        let addresses = self.local_addresses();
        self.writer = None;
        self.settle()?;
        let server = self.server_process()?;
        let (server_before, start) = (server.cpu(), Instant::now());
        self.node().start_agent(&self.agent)?;
        let unfinished = self.kernel.follow(&addresses, true, CUT_OFF)?;
        if unfinished > 0 {
            self.samples.add(Measure::Unfinished, unfinished as f64);
            return self.note_memory();
        }
        self.samples.add(Measure::ColdStartServerCpu, server.cpu() - server_before);
        self.samples.add(Measure::ColdStartCpu, self.agent_processes()?.cpu());
        self.time(start, &addresses, true, Measure::ColdStart)?;
        if self.peer.is_none() {
            self.await_evpn_routes(&addresses)?;
            self.samples.add(Measure::ColdStart(Reach::Peer), start.elapsed().as_secs_f64());
        }
        // Under EVPN the Python agent may go on working for longer than anybody would wait.
        if !(self.trial.cloud.is_evpn() && self.trial.implementation == Implementation::Python) {
            self.settle()?;
        }
        self.note_memory()
    }

    /// Another cold start of ours, for which the node is unprogrammed first.
    pub(super) fn start_afresh(&mut self) -> Result<()> {
        self.node().agent.stop()?;
        self.node().command(&self.agent, &["cleanup", "--yes"])?.expect(0, &[])?;
        self.await_withdrawal(&self.local_addresses())?;
        self.outdate_snapshot()?;
        self.cold_start()
    }

    fn await_evpn_routes(&self, addresses: &[IpAddr]) -> Result<()> {
        wait_until(|| {
            let routes = self.lab.leaf.frr.show_bgp("l2vpn evpn route type prefix")?;
            let lacking = addresses.iter().find(|it| !routes.contains(&format!("[32]:[{it}]")));
            ensure!(lacking.is_none(), "the peer has no EVPN route to {lacking:?}");
            Ok(())
        })
    }
}
