//! What the node's kernel spends on forwarding a packet to a provider bridge.
//!
//! Behind a veth pair a packet is forwarded within the call that sends it, so the time is that of
//! the sender, and includes the sending.

use std::net::{IpAddr, UdpSocket};
use std::time::Instant;

use anyhow::{Result, ensure};
use lab::Signal;

use super::Testbed;
use crate::trial::Measure;

const ROUNDS: usize = 15;
const DISCARD_PORT: u16 = 9;

impl Testbed {
    pub(super) fn packets(&mut self, count: usize) -> Result<()> {
        // The sender's table must not grow with the node's, nor Open vSwitch's work be counted.
        self.lab.leaf.frr.stop()?;
        self.lab.leaf.ip(&format!("route add default via {}", self.node().address))?;
        self.settle()?;
        self.node().vswitchd.signal(Signal::SIGSTOP)?;
        // What waits in the link's queue is in no counter.
        self.node().ip("link set br-ex txqueuelen 1")?;
        self.forward(Measure::Packet, &self.few_targets(), count)?;
        let mut all = self.targets();
        all.sort_by_cached_key(|address| sha1_smol::Sha1::from(address.to_string()).digest());
        self.forward(Measure::ScatteredPacket, &all, count)
    }

    /// Must follow [`Self::packets`].
    pub(super) fn packets_with_rules(&mut self, count: usize) -> Result<()> {
        self.node().agent.stop()?;
        let rule = |address| format!("rule add to {address} table br-ex priority 32000\n");
        let rules: String = self.targets().into_iter().map(rule).collect();
        self.node().ip(&format!("rule delete priority 32000\n{rules}"))?;
        self.forward(Measure::PacketWithRules, &self.few_targets(), count)
    }

    fn targets(&self) -> Vec<IpAddr> {
        self.local_addresses().into_iter().filter(IpAddr::is_ipv4).collect()
    }

    /// Ten, evenly spaced.
    fn few_targets(&self) -> Vec<IpAddr> {
        let all = self.targets();
        all.iter().copied().step_by(all.len().div_ceil(10)).collect()
    }

    fn forward(&mut self, measure: Measure, targets: &[IpAddr], count: usize) -> Result<()> {
        let socket = self.lab.leaf.enter(|| Ok(UdpSocket::bind("0.0.0.0:0")?))?;
        let (mut targets, before) = (targets.iter().cycle(), self.packets_at_bridge()?);
        let mut quickest = f64::INFINITY;
        for _ in 0..ROUNDS {
            let start = Instant::now();
            for &target in targets.by_ref().take(count) {
                socket.send_to(&[0; 18], (target, DISCARD_PORT))?;
            }
            quickest = quickest.min(start.elapsed().as_secs_f64() / count as f64);
        }
        let (sent, arrived) = (ROUNDS * count, self.packets_at_bridge()? - before);
        ensure!(arrived + 1 >= sent, "only {arrived} of {sent} packets reached the bridge");
        self.samples.add(measure, quickest);
        Ok(())
    }

    /// With Open vSwitch stopped, the bridge's link drops nearly all that it is given.
    fn packets_at_bridge(&self) -> Result<usize> {
        let read = |counter| {
            let path = format!("/sys/class/net/br-ex/statistics/{counter}");
            Ok(self.node().read(&path)?.trim().parse::<usize>()?)
        };
        ["tx_packets", "tx_dropped"].into_iter().map(read).sum()
    }
}
