//! From exposures to the ordered changes that a node needs. Nothing here does I/O or reads a clock.
//!
//! A [method] turns exposures into [desired] [object]s, and a [diff] compares those with the
//! [observed] ones. It changes only what [ownership] shows to be the agent's.

mod apply_order;
pub mod chassis;
pub mod delta;
pub mod dependencies;
pub mod desired;
pub mod diff;
pub mod dry_run;
pub mod layout_migration;
pub mod local_ovn;
pub mod method;
pub mod naming;
pub mod object;
pub mod observed;
pub mod ownership;
mod plan;
mod planner;
pub mod precedence;
pub mod repair;
pub mod retention;
pub mod routing;
pub mod simulation;
pub mod vswitch;

pub use self::{plan::Plan, planner::Planner};
