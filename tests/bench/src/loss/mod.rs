//! The packets that an event loses, on nodes with real OVN. Each trial repeats one event.

mod events;
mod meter;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cloud::Schema;
use crate::trial::Implementation;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LossTrial {
    pub implementation: Implementation,
    pub schema: Schema,
    pub event: Event,
    pub run_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    Reload,
    GracefulRestart,
    /// `frr.conf` lacks the agent's lines.
    BareReload,
    AgentRestart,
    /// With this many floating IPs.
    GatewayMove(u16),
    GatewayCrash(Circumstance),
    Migration,
    AbortedMigration,
    VipFailover,
    FloatingIpMove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Circumstance {
    LinkUp,
    LinkDown,
    NorthdStopped,
    DatabasesStopped,
}

/// The seconds of traffic that one run lost. `None` if flows were still dead at its timeout.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub from_fabric: Option<f64>,
    /// That of a stream that never leaves OVN.
    pub inside_ovn: Option<f64>,
}

/// Returns fewer runs than `trial.run_count` if the traffic did not recover.
pub fn run(trial: LossTrial) -> Result<Vec<Loss>> {
    events::Site::new(trial)?.repeat_event()
}
