//! Failures of a whole node, and the settings that decide how soon OVN notices one.

use anyhow::{Result, ensure};

use crate::{Lab, Node, Process, Signal, in_parallel, wait_until};

impl Node {
    /// Stops every daemon. The links stay up and the BGP session is not closed, as after a hang.
    pub fn freeze(&self) -> Result<()> {
        self.list_daemons().try_for_each(|it| it.signal(Signal::SIGSTOP))
    }

    pub fn thaw(&self) -> Result<()> {
        self.list_daemons().try_for_each(|it| it.signal(Signal::SIGCONT))
    }

    /// Freezes the node, and also stops what its kernel would go on forwarding.
    pub fn crash(&self) -> Result<()> {
        self.freeze()?;
        self.write("/proc/sys/net/ipv4/ip_forward", "0")?;
        self.write("/proc/sys/net/ipv6/conf/all/forwarding", "0")
    }

    pub fn recover(&self) -> Result<()> {
        self.forward()?;
        self.thaw()
    }

    fn list_daemons(&self) -> impl Iterator<Item = &Process> {
        let daemons =
            [&self.vswitchd, &self.controller, &self.frr.bgpd, &self.frr.zebra, &self.agent];
        daemons.into_iter().filter(|it| it.is_running())
    }
}

impl Lab {
    /// Waits until BFD is up on every tunnel that has it, and each node has such a tunnel.
    pub fn expect_bfd_up(&self) -> Result<()> {
        let check = |node: &Node| {
            let states =
                node.sh("ovs-vsctl --bare --columns=bfd_status find Interface bfd:enable=true")?;
            let mut sessions = states.lines().filter(|it| !it.is_empty()).peekable();
            let is_up = |it: &str| it.contains(" state=up") && it.contains("remote_state=up");
            ensure!(
                sessions.peek().is_some() && sessions.all(is_up),
                "BFD on {}:\n{states}",
                node.name
            );
            Ok(())
        };
        in_parallel(&self.nodes, |node| wait_until(|| check(node))).map(drop)
    }
}
