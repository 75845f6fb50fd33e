//! Plays Neutron, Nova and Octavia: writes the Northbound rows that Neutron 29 does, and boots guests.

mod balancer;
mod binding;
mod guest;
mod network;
mod port;
mod router;
mod row;
mod vpn;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use serde_json::Value;

use crate::{Central, Node};
pub use balancer::Balancer;
pub use guest::{Migration, Vm};
pub use network::{Network, Segment};
pub use port::Port;
pub use router::{FloatingIp, Gateway, Mode, Router};
pub use row::Row;

#[derive(Clone)]
pub struct Cloud {
    central: Arc<Central>,
    nodes: Vec<Arc<Node>>,
    light: bool,
    serial: Arc<AtomicU32>,
}

impl Cloud {
    pub(crate) fn new(central: &Arc<Central>, nodes: &[Arc<Node>], light: bool) -> Self {
        Self { central: central.clone(), nodes: nodes.to_vec(), light, serial: Arc::default() }
    }

    fn commit(&self, operations: impl IntoIterator<Item = Value>) -> Result<()> {
        self.central.nb.transact(operations)?;
        Ok(())
    }

    fn next(&self) -> u32 {
        self.serial.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The same on every run. They differ early on, because link names are cut from them.
    fn new_id(&self) -> String {
        let serial = self.next();
        format!("{:08x}-0000-4000-8000-{serial:012x}", serial.wrapping_mul(0x9e37_79b1))
    }

    fn new_mac(&self) -> String {
        let [_, a, b, c] = self.next().to_be_bytes();
        format!("fa:16:3e:{a:02x}:{b:02x}:{c:02x}")
    }
}
