//! Configures and queries the BGP speaker. Only this crate knows which speaker that is.

pub mod frr;
mod interface;
mod peer;

use std::{fmt, io};

use model::settings::Settings;
use planner::routing::RoutingConfig;

pub use self::{
    interface::{
        BgpSpeaker, ConfigPlan, ConfigProblem, Progress, Rib, RouteState, SpeakerClient,
        SpeakerConfig, SpeakerStatus,
    },
    peer::{AddressFamily, Peer},
};

/// Starts the thread that keeps the speaker configured. It calls `notify` when the status changes,
/// and `fail` if it cannot continue.
pub fn start(
    notify: impl Fn() + Send + 'static,
    fail: fn(fmt::Arguments<'_>) -> !,
) -> io::Result<Box<dyn BgpSpeaker>> {
    Ok(Box::new(frr::reconciler::FrrReconciler::start(notify, fail)?))
}

/// Returns a client, which connects when it is first used.
pub fn create_client() -> Box<dyn SpeakerClient> {
    Box::new(frr::Frr::default())
}

/// Returns the plan for a speaker that an operator has set up and no agent has configured.
pub fn plan_initial_config(routing: &RoutingConfig, settings: &Settings) -> ConfigPlan {
    frr::config::compute_full_diff(routing, &frr::config::FrrState::simulate(settings)).to_plan()
}
