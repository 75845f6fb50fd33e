//! What happens to the node's own OVN.

use std::sync::Arc;

use anyhow::Result;
use lab::{LocalOvn, wait_until};

use super::Fault;

pub fn database_restart(local: &Arc<LocalOvn>) -> Fault {
    outage("the local database restarts", local, |_| Ok(()))
}

pub fn database_wipe(local: &Arc<LocalOvn>) -> Fault {
    outage("the local database comes back empty", local, |local| local.nb.wipe()).withdrawing(true)
}

fn outage(name: &str, local: &Arc<LocalOvn>, meanwhile: fn(&LocalOvn) -> Result<()>) -> Fault {
    let (stopping, starting) = (local.clone(), local.clone());
    Fault::outage(
        name,
        move |_| stopping.nb.server.kill().and_then(|_| meanwhile(&stopping)),
        move |_| starting.nb.server.start(),
    )
}

/// ovn-northd 25.03 can crash on the BFD rows that this leaves, so its supervisor's part is played.
pub fn router_deletion(local: &Arc<LocalOvn>) -> Fault {
    let local = local.clone();
    Fault::outage(
        "the local router is deleted",
        |node| node.sh("ovn-nbctl lr-del bgp-router").map(drop),
        move |node| {
            wait_until(|| node.sh("ovn-nbctl lrp-list bgp-router"))?;
            local.daemons[0].restart()
        },
    )
    .withdrawing(true)
}

pub fn damage() -> Vec<Fault> {
    let faults = [
        ("the local router loses its routes", "ovn-nbctl lr-route-del bgp-router"),
        ("the MAC bindings are deleted", "ovn-nbctl --all destroy Static_MAC_Binding"),
        ("an uplink's flows are deleted", "ovs-ofctl del-flows br-up1 cookie=999/-1"),
    ];
    faults.map(|(name, script)| Fault::script(name, script).withdrawing(true)).into()
}
