//! What goes wrong on a node. The repair tests try each fault in turn, and the chaos run at random.
//!
//! Every fault leaves a node that the agent can bring back to what it was.

pub mod daemons;
pub mod evpn;
pub mod kernel;
pub mod local_ovn;
mod node_objects;

use std::time::SystemTime;

use anyhow::{Context, Result};
use lab::Node;

pub use node_objects::{NodeObjects, Piece, snapshot};

pub struct Fault {
    pub name: String,
    damage: Step,
    /// What only the operator can do, such as starting a daemon again.
    cure: Option<Step>,
    /// Whether the fabric may lose routes for a moment.
    pub withdraws: bool,
    /// Whether it also takes away what others have put on the provider bridge.
    pub sweeps_bridge: bool,
}

type Call = dyn Fn(&Node) -> Result<()>;

enum Step {
    Script(String),
    Call(Box<Call>),
}

impl Step {
    /// Returns the time from which a repair is possible.
    fn take(&self, node: &Node) -> Result<SystemTime> {
        let start = SystemTime::now();
        match self {
            Self::Script(script) => node.sh(script).map(|_| start),
            Self::Call(call) => call(node).map(|()| SystemTime::now()),
        }
    }
}

impl Fault {
    pub fn script(name: impl Into<String>, script: impl Into<String>) -> Self {
        Self::new(name.into(), Step::Script(script.into()), None)
    }

    fn outage(
        name: &str,
        stop: impl Fn(&Node) -> Result<()> + 'static,
        start: impl Fn(&Node) -> Result<()> + 'static,
    ) -> Self {
        Self::new(name.to_owned(), Step::Call(Box::new(stop)), Some(Step::Call(Box::new(start))))
    }

    fn new(name: String, damage: Step, cure: Option<Step>) -> Self {
        Self { name, damage, cure, withdraws: false, sweeps_bridge: false }
    }

    fn undone_by(self, script: impl Into<String>) -> Self {
        Self { cure: Some(Step::Script(script.into())), ..self }
    }

    pub fn withdrawing(self, withdraws: bool) -> Self {
        Self { withdraws, ..self }
    }

    fn sweeping(self) -> Self {
        Self { sweeps_bridge: true, ..self }
    }

    /// Does the damage, then `meanwhile`, then the operator's part. Returns the time from which
    /// the agent could repair the rest.
    pub fn inject(
        &self,
        node: &Node,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<SystemTime> {
        let damaged = self.damage.take(node).context("cannot do the damage")?;
        meanwhile()?;
        self.cure.as_ref().map_or(Ok(damaged), |cure| cure.take(node).context("cannot undo it"))
    }
}
